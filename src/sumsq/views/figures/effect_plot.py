"""One predictor's curve with its band, among the rows or their partial residuals."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sumsq import statistics
from sumsq.design.columns import wanted_by
from sumsq.design.design import Design
from sumsq.formula.tree import Name
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Weighting
from sumsq.questions.curve import noise_along
from sumsq.questions.estimates import LinearEstimates
from sumsq.sources.base import Use
from sumsq.sources.levels import level_text
from sumsq.views.figures import drawing, titles
from sumsq.views.figures.drawing import RED
from sumsq.views.figures.effect_curves import EffectCurves
from sumsq.views.figures.effect_points import (
    STRIP,
    Points,
    curve_count,
    plotted_rows,
    shift_in_strip,
)
from sumsq.views.figures.predictors import Plotted, Predictors
from sumsq.views.figures.scales import AxisScale, shared_transformation, transformation_of

_STEPS = 500
_MOST_BANDS, _MOST_IN_LEGEND = 10, 20
_CALENDAR = (-350_000, 2_500_000)  # days: with margins, within matplotlib's years 1 to 9999


class PlotOptions(NamedTuple):
    interval: str | None = "confidence"
    level: float = 0.95
    scale: str | None = None


def _as_dates(days: np.ndarray) -> np.ndarray:
    return np.rint(np.multiply(days, 86_400e6)).astype(np.int64).view("M8[us]")


class EffectPlot:
    """With no `x`, the response is drawn by row."""

    def __init__(
        self,
        estimate: Estimate,
        design: Design,
        predictors: Predictors,
        x: Plotted | None,
        by: Plotted | None,
        options: PlotOptions,
    ) -> None:
        self.estimate, self.x, self.by, self.options = estimate, x, by, options
        formula = estimate.spec.formula
        self.other_predictors = [
            name for name in predictors.names if name not in (x and x.name, by and by.name)
        ]
        self.is_partial = bool(self.other_predictors or formula.absorbed)
        self.curve_count = curve_count(by)
        self.curves = EffectCurves(estimate, design, x, by)
        self.transformation = None
        if x and x.levels is None and x.name not in estimate.spec.times:
            expressions = [factor.expression for factor in predictors.factors]
            self.transformation = shared_transformation(expressions, x.name)
        along = None if options.scale == "natural" else self.transformation
        rows = plotted_rows(estimate, design, x, by, along, self.is_partial)
        self.cloud, self.least, self.greatest = rows.cloud, rows.least, rows.greatest
        self.points = Points(*rows.cloud.points)
        # Absorbed effects leave the curve's height unknown, so it is measured from one value.
        self.origin: float | None = None
        if formula.absorbed:
            distances = np.abs(self.points.x - (0 if x and x.levels else rows.mean))
            self.origin = float(self.points.x[distances.argmin()])
        if self.is_partial:  # a partial residual is the residual plus the curve
            for level in np.unique(self.points.level).astype(int):
                own = self.points.level == level
                self.points.y[own] += self.curves.at(self.points.x[own], level, self.origin).coef

    def _band(self, x: np.ndarray, found: LinearEstimates) -> np.ndarray:
        """Rows of low and high, which are NaN if there is none."""
        estimate, se = self.estimate, found.se
        if not (self.options.interval and estimate.settings.estimator.has_errors):
            return np.full((2, len(x)), np.nan)
        if self.options.interval == "prediction":
            sigma = estimate.factorization.user_length(estimate.covariance.sigma)
            se = np.hypot(se, sigma * self._noise_at(x))
        return statistics.confidence_limits(found.coef, se, found.df, self.options.level).T

    @property
    def _weights_follow_x(self) -> bool:
        roles, x = self.estimate.settings.roles, self.x
        if not (roles.weights and x) or x.levels or x.name in self.estimate.spec.times:
            return False
        return wanted_by([roles.weights_from or Name(roles.weights)]) == ((x.name, Use.NUMBER),)

    @np.errstate(all="ignore")
    def _noise_at(self, x: np.ndarray) -> np.ndarray | float:
        if self.x and self._weights_follow_x:
            return noise_along(self.x.name, x, self.estimate.settings.roles)
        return float(self.cloud.quantiles([0.5], Points._fields.index("noise"))[0])

    def _scales(self) -> tuple[AxisScale, AxisScale]:
        spec, scale, points = self.estimate.spec, self.options.scale, self.points
        horizontal = AxisScale("Row" if self.x is None else self.x.name)
        if self.x and self.x.name in spec.times and not (self._is_calendar or self.x.levels):
            horizontal = AxisScale(f"{self.x.name} (days)")
        along = None if scale == "natural" else self.transformation
        if along and (scale == "model" or along.is_monotone_over(points.across)):
            horizontal = AxisScale(titles.mathematics(along.node), along, scale)
        response = None if self.origin is not None else transformation_of(spec.plan.response)
        if response and not response.is_monotone_over(points.y):
            response = None
        return horizontal, AxisScale(titles.mathematics(spec.plan.response), response, scale)

    @property
    def _is_calendar(self) -> bool:
        is_within = _CALENDAR[0] < self.least.min() and self.greatest.max() < _CALENDAR[1]
        return bool(self.x and self.x.is_date and is_within)

    def _placed(self, x: np.ndarray, horizontal: AxisScale) -> np.ndarray:
        if horizontal.transformation and horizontal.scale == "model":
            return horizontal.transformation.forward(x)
        return _as_dates(x) if self._is_calendar else x

    def draw(self, axes: Axes) -> list[str]:
        """Returns what the caption must say."""
        x, by, points, (horizontal, vertical) = self.x, self.by, self.points, self._scales()
        colours = np.asarray(drawing.level_colours(self.curve_count)) if by else None
        if colours is not None and by and by.is_nearest:
            colours = drawing.ordered_colours(self.curve_count)
        own = None if colours is None else colours[points.level.astype(int)]
        across = points.across if x and x.levels else self._placed(points.x, horizontal)
        drawing.scatter(axes, self.cloud, own, across, vertical.shown(points.y))
        curves = []  # each has rows of the fit, low and high
        for level in np.flatnonzero(self.least <= self.greatest).tolist():
            colour = RED if colours is None else colours[level]
            if x and x.levels:
                curves.append(self._draw_levels(axes, level, colour, vertical))
            else:
                curves.append(self._draw_curve(axes, level, colour, horizontal, vertical))
        has_band = any(np.isfinite(each[1:]).any() for each in curves)
        reach = [points.y, *curves]
        has_bars = self.estimate.settings.roles.weighting is Weighting.ERRORS
        has_bars &= not self.cloud.thinned
        if has_bars:
            reach.append(np.array([points.y - points.noise, points.y + points.noise]))
            drawing.error_bars(axes, across, vertical.limits_shown(reach[-1], points.y), own)
        self._set_view(axes, horizontal, vertical, np.concatenate([a.ravel() for a in reach]))
        if by and colours is not None and self.curve_count <= _MOST_IN_LEGEND:
            handles = [Line2D([], [], color=colour, linewidth=2) for colour in colours]
            names = [self._value_text(by, level) for level in range(self.curve_count)]
            drawing.legend(axes, by.name, names, handles)
        y_label = vertical.axis_label if self.origin is None else f"Change in {vertical.label}"
        drawing.label(axes, self._title(vertical), horizontal.axis_label, y_label)
        notes = self._notes(has_band, has_bars)
        if any(np.isnan(each[0]).any() for each in curves):
            notes.append("Where the curve is missing, it is undefined or not estimable.")
        return notes

    def _draw_levels(self, axes: Axes, level: int, colour: Any, vertical: AxisScale) -> np.ndarray:
        x = np.unique(self.points.x)
        found = self.curves.at(x, level, self.origin)
        values = np.vstack([found.coef, self._band(x, found)])
        fit = vertical.shown(values[0])
        low, high = vertical.limits_shown(values[1:], self.points.y)
        middles, width = x + shift_in_strip(level, self.curve_count), STRIP / self.curve_count
        axes.bar(middles, high - low, width, low, color=colour, alpha=0.2, linewidth=0, zorder=0.9)
        lines = axes.hlines(
            fit, middles - width / 2, middles + width / 2, color=colour, linewidth=2
        )
        lines.set_path_effects(drawing.halo(self.cloud))
        axes.use_sticky_edges = False
        return values

    def _draw_curve(
        self, axes: Axes, level: int, colour: Any, horizontal: AxisScale, vertical: AxisScale
    ) -> np.ndarray:
        start, stop = self.least[level], self.greatest[level]
        # Steps follow the rows as well, or log(x) would be cut short where it bends most.
        seen = np.quantile(self.points.x, np.linspace(0, 1, _STEPS), method="nearest")
        seen = np.r_[start, seen.clip(start, stop), stop]
        x = np.union1d(np.linspace(start, stop, _STEPS), seen)
        if along := horizontal.transformation:
            first, last = along.forward(np.array([start, stop]))
            even = along.inverse(np.linspace(first, last, _STEPS))
            x = np.union1d(x, even[(start < even) & (even < stop)])
        x, found = self.curves.along(x, seen, level, self.origin)
        values = np.vstack([found.coef, self._band(x, found)])
        if self.curve_count > _MOST_BANDS:
            values[1:] = np.nan
        placed, fit = self._placed(x, horizontal), vertical.shown(values[0])
        low, high = vertical.limits_shown(values[1:], self.points.y)
        drawing.line(axes, placed, fit, self.cloud, colour)
        if np.isfinite(values[1:]).any():
            drawing.band(axes, placed, low, high, self.cloud, colour)
        return values

    def _set_view(
        self, axes: Axes, horizontal: AxisScale, vertical: AxisScale, drawn: np.ndarray
    ) -> None:
        x, y = self.x, self.points.y[np.isfinite(self.points.y)]
        if len(y) and vertical.transformation and vertical.scale is None:
            span, drawn = np.ptp(y), drawn[np.isfinite(vertical.shown(drawn))]
            bottom, top = max(drawn.min(), y.min() - span), min(drawn.max(), y.max() + span)
            if vertical.has_pole:
                bottom = max(bottom, y.min() / 2)
            vertical.apply(axes, "y", bottom, top)
        elif len(y):
            drawing.keep_in_view(axes, vertical.shown(y).min(), vertical.shown(y).max())
            if vertical.has_pole:  # nothing lies below the limit that 1/y approaches
                axes.set_ylim(bottom=max(axes.get_ylim()[0], vertical.shown(np.array([np.inf]))[0]))
        horizontal.apply(axes, "x", self.cloud.low[0], self.cloud.high[0])
        if x is None:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        elif x.levels:
            drawing.level_ticks(axes, list(map(level_text, x.levels)))
        elif self._is_calendar:
            drawing.date_ticks(axes.xaxis)

    @staticmethod
    def _value_text(predictor: Plotted, value: float) -> str:
        """Of a number, or of the level at this place."""
        if predictor.levels:
            value = predictor.levels[int(value)]
            if not predictor.is_nearest:
                return level_text(value)
        if predictor.is_date:
            return level_text(_as_dates(np.array([value]))[0].item())
        return titles.number(value)

    def _title(self, vertical: AxisScale) -> str:
        if not self.is_partial and (equation := titles.equation(self.estimate)):
            return equation
        if self.x is None:
            return f"{vertical.label} by row"
        split = f", by {self.by.name}" if self.by else ""
        if self.is_partial:
            return f"Effect of {self.x.name} on {vertical.label}{split}"
        return f"{vertical.label} {'by' if self.x.levels else 'against'} {self.x.name}{split}"

    def _notes(self, has_band: bool, has_bars: bool) -> list[str]:
        options, by, notes = self.options, self.by, []
        if has_band:
            kind = "intervals" if self.x and self.x.levels else "band"
            note = f"Shaded: the {100 * options.level:g}% {options.interval} {kind}"
            is_weighted = self.estimate.settings.roles.weights and not self._weights_follow_x
            is_typical = options.interval == "prediction" and is_weighted
            notes.append(note + (", for a row of the median weight." if is_typical else "."))
        if has_bars:
            notes.append("Bars: one standard error of each row.")
        if self.is_partial:
            notes.append("Points: partial residuals.")
        if self.x and self.origin is not None:
            origin = self._value_text(self.x, self.origin)
            notes.append(
                f"Changes are from {self.x.name} = {origin}, at the same absorbed effects."
            )
        if self.other_predictors:
            notes.append("Other predictors are at their means or proportions.")
        if by and by.is_nearest:
            notes.append(f"Each row goes with the nearest value of {by.name}.")
        if self.curve_count > _MOST_IN_LEGEND:
            notes.append(f"A line for each of {self.curve_count} levels.")
        return notes + drawing.thinning(self.cloud, shaded=by is None)
