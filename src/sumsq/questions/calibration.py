"""Reading a curve backwards: the x at which it gives a reading, with an interval.

The inversion interval holds each x whose prediction interval covers the reading (Fieller, 1954).
"""

import math
from collections.abc import Callable

import numpy as np

from sumsq import distributions
from sumsq.design.design import Design
from sumsq.errors import SumsqError, counted, listed, warn
from sumsq.formula.tree import Name
from sumsq.inference.estimate import Estimate
from sumsq.questions.curve import Curve, data_range, only_column
from sumsq.variants import require_choice

_STEPS = 1024  # across the data, at which the curve is looked at
# Beyond the data the steps grow: first by a tenth, and then faster, to 1e30 times its range.
_BEYOND = np.concatenate([np.geomspace(1e-3, 1e3, 145), np.geomspace(2e3, 1e30, 28)])
_NEAR_ZERO = np.concatenate([np.geomspace(0.5, 1e-6, 20), np.geomspace(1e-7, 1e-100, 32)])
_AT_ONCE = 4096  # readings
_MOST_ITERATIONS = 200


def _roots(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """A root between each a and b, by the Illinois method. `function` takes x and positions."""
    a, b, active = a.copy(), b.copy(), np.arange(len(a))
    if not len(a):
        return b
    at_a, at_b = function(a, active), function(b, active)
    b[at_a == 0], at_b[at_a == 0] = a[at_a == 0], 0.0
    for _ in range(_MOST_ITERATIONS):
        is_open = np.abs(b - a) > 2 * np.spacing(np.abs(b))
        active = np.flatnonzero(is_open & (np.sign(at_a) * np.sign(at_b) < 0))
        if not len(active):
            break
        x = b[active] + (a[active] - b[active]) * (at_b[active] / (at_b[active] - at_a[active]))
        value = function(x, active)
        has_crossed = np.sign(value) != np.sign(at_b[active])
        a[active] = np.where(has_crossed, b[active], a[active])
        at_a[active] = np.where(has_crossed, at_b[active], at_a[active] / 2)
        b[active], at_b[active] = x, value
    return b


class Calibration:
    """The curve is followed beyond the data for as long as it stays defined and monotone."""

    def __init__(
        self, fit: Estimate, rows: Callable[[bool], Design | None], interval: str, level: float
    ) -> None:
        """`rows` gives the design. Unless it is told that they are needed, it may give None."""
        fit.require_errors("calibration intervals")
        require_choice("interval", interval, ("inversion", "wald"))
        distributions.require_level(level)
        self._interval, self._level = interval, level
        self._sigma = fit.factorization.user_length(fit.covariance.sigma)
        if (column := only_column(fit.spec)) is None:
            raise _no_curve(fit)
        self._name, self._curve = column.name, Curve(fit, column)
        self._response = fit.spec.formula.response
        self._range = fit.settings.data_range
        if self._range is None and (design := rows(not self._curve.is_straight)):
            self._range = data_range(fit, design, column)
            if self._range is None:
                raise _no_curve(fit)
        self._follow(*(self._range or _likely_range(fit)))
        self._outside = self._unreached = 0

    def _follow(self, low: float, high: float) -> None:
        """Find the points of the monotone branch, with the curve there and its error."""
        width = (high - low) or abs(high)
        nearest = min(abs(low), abs(high)) or high - low  # the distance from the data to 0
        beyond = [low - width * _BEYOND, high + width * _BEYOND]
        if low > 0 or high < 0:  # where log(x) and 1/x end
            beyond += [math.copysign(nearest, low) * _NEAR_ZERO, np.zeros(1)]
        x = np.unique(np.concatenate([np.linspace(low, high, _STEPS + 1), *beyond]))
        curve, slope = self._curve.at(x), self._curve.slope(x)
        first, last = np.searchsorted(x, [low, high])
        self._sign = np.sign(curve.coef[last] - curve.coef[first]) or np.sign(slope[first])
        with np.errstate(all="ignore"):
            steps, slope = np.diff(curve.coef) * self._sign, slope * self._sign
            # The slope shows a turn between two points, and the step a jump or a pole.
            is_monotone = steps >= -4 * np.spacing(np.abs(curve.coef[1:]))
        within = np.abs(slope[first : last + 1])
        noise = 1e-12 * within[np.isfinite(within)].max(initial=0)
        is_monotone &= ~(slope[:-1] < -noise) & ~(slope[1:] < -noise)
        is_monotone &= (slope[:-1] != 0) | (slope[1:] != 0)
        if not (is_monotone[first:last].all() and self._sign):
            turn = x[first + int(np.argmin(is_monotone[first:last]))] if last > first else low
            raise SumsqError(
                f"The curve turns, is flat or breaks near {self._name} = {turn:.4g}, within the "
                "data, so a reading has no one value. Fit a monotone curve, or a narrower range."
            )
        ends = np.flatnonzero(~is_monotone)
        start = int(ends[ends < first].max(initial=-1)) + 1
        stop = int(ends[ends >= last].min(initial=len(steps))) + 1
        # From here on the curve rises: a falling one, and its readings, are multiplied by -1.
        self._x = x[start:stop]
        self._y = np.maximum.accumulate(curve.coef[start:stop] * self._sign)
        self._se, self._t = curve.se[start:stop], self._critical(curve.df[start:stop])
        self._covered = self._y[first - start], self._y[last - start]
        # An interval that runs to an end of the branch is unbounded, unless the curve ends at 0.
        near_zero = nearest * 1e-7
        is_broken = np.append(~np.isfinite(steps), False)
        self._ends = [
            0.0 if abs(x[start]) <= near_zero and is_broken[start - 1] else -math.inf,
            0.0 if abs(x[stop - 1]) <= near_zero and is_broken[stop - 1] else math.inf,
        ]

    def _critical(self, df: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(df, return_inverse=True)
        return distributions.critical_t(self._level, distinct)[which]

    def invert(
        self, readings: np.ndarray, spread: np.ndarray, awaits_weights: bool
    ) -> dict[str, np.ndarray]:
        """The arguments are the fields of `Readings`."""
        found = np.full((3, len(readings)), np.nan)  # x, and its lower and upper limits
        y, noise = readings * self._sign, spread * self._sigma
        is_reached = (self._y[0] <= y) & (y <= self._y[-1])
        self._unreached += int(np.sum(~is_reached & ~np.isnan(y)))
        tolerance = 1e-12 * (self._covered[1] - self._covered[0])
        is_outside = (y < self._covered[0] - tolerance) | (y > self._covered[1] + tolerance)
        self._outside += int(np.sum(is_outside & is_reached)) if self._range else 0
        reached = np.flatnonzero(is_reached)
        for start in range(0, len(reached), _AT_ONCE):
            own = reached[start : start + _AT_ONCE]
            with np.errstate(all="ignore"):
                found[:, own] = self._solve(y[own], noise[own], awaits_weights)
        return dict(zip(("x", "low", "high"), found, strict=True))

    def _solve(self, y: np.ndarray, noise: np.ndarray, awaits_weights: bool) -> list[np.ndarray]:
        above = np.clip(np.searchsorted(self._y, y), 1, len(self._x) - 1)

        def gap(x: np.ndarray, own: np.ndarray) -> np.ndarray:
            return self._curve.at(x).coef * self._sign - y[own]

        x = _roots(gap, self._x[above - 1], self._x[above])
        at_x = self._curve.at(x)
        if awaits_weights:
            noise = noise * self._curve.spread(x)
        half_width = self._critical(at_x.df) * np.hypot(at_x.se, noise)
        if self._interval == "wald":
            half_width /= np.abs(self._curve.slope(x))
            return [x, x - half_width, x + half_width]
        is_excluded = np.abs(self._y - y[:, None]) > self._t * np.hypot(self._se, noise[:, None])
        is_before = np.arange(len(self._x)) < above[:, None]
        low = self._limit(x, y, noise, is_excluded & is_before, -1)
        high = self._limit(x, y, noise, is_excluded & ~is_before, 1)
        if self._curve.is_straight:  # a slope that may be 0 leaves a second ray, on the other side
            is_unbounded = np.isinf(low) | np.isinf(high)
            low[is_unbounded], high[is_unbounded] = -np.inf, np.inf
        low[np.isnan(half_width)] = high[np.isnan(half_width)] = np.nan
        return [x, low, high]

    def _limit(
        self, x: np.ndarray, y: np.ndarray, noise: np.ndarray, is_excluded: np.ndarray, way: int
    ) -> np.ndarray:
        """Where the prediction interval first stops covering the reading, going one way from x."""
        limits = np.full(len(x), self._ends[way > 0])
        bounded = np.flatnonzero(is_excluded.any(axis=1))
        nearest = np.argmax(is_excluded[bounded, ::way], axis=1)
        outer = nearest if way > 0 else len(self._x) - 1 - nearest
        inner = (np.maximum if way > 0 else np.minimum)(self._x[outer - way], x[bounded])

        def excess(x: np.ndarray, own: np.ndarray) -> np.ndarray:
            curve, rows = self._curve.at(x), bounded[own]
            half_width = self._critical(curve.df) * np.hypot(curve.se, noise[rows])
            return way * (curve.coef * self._sign - y[rows]) - half_width

        limits[bounded] = _roots(excess, self._x[outer], inner)
        return limits

    def warn_of_extrapolation(self) -> None:
        """Once, for all the readings so far."""
        low, high = sorted(each * self._sign for each in self._covered)
        sentences = []
        if self._outside:
            sentences.append(
                f"{self._name} is extrapolated for {counted(self._outside, 'reading')}."
            )
        if self._unreached:
            sentences.append(
                f"It is NaN for {counted(self._unreached, 'reading')} that the curve never reaches."
            )
        if sentences and not isinstance(self._response.expression, Name):
            sentences.append(f"A reading is a value of {self._response.label}, as in the formula.")
        if sentences:
            warn(
                f"Some readings are outside the calibrated range, {low:.6g} to {high:.6g}. "
                f"{' '.join(sentences)} Add standards that cover them, or dilute the samples."
            )


def _likely_range(fit: Estimate) -> tuple[float, float]:
    """For a straight line whose rows are gone: about the x where its error is least."""
    if not fit.spec.formula.intercept or not fit.vcov[-1, -1] > 0:
        return -1.0, 1.0
    centre = -fit.vcov[0, -1] / fit.vcov[-1, -1]
    reach = max(fit.sigma / fit.se[-1], 1e-9 * abs(centre))
    return centre - reach, centre + reach


def _no_curve(fit: Estimate) -> SumsqError:
    return SumsqError(
        "inverse() reads a curve in one numeric column, with no categories, dates or absorbed "
        f"effects, but this model uses {listed(fit.spec.predictors) or 'none'}. Fit one curve at a "
        "time, as fit_groups does."
    )
