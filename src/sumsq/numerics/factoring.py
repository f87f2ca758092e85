"""The double-double LDLᵀ of a Gram matrix, with names for what the kernel leaves behind."""

import math
from collections.abc import Sequence

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.numerics.block import ColumnKey
from sumsq.numerics.moments import NO_INDEX, Moments
from sumsq.numerics.solution import DependencyBounds, Solution, digits_for
from sumsq.threads import ordered_map, usable_cores

_CELLS_PER_THREAD, _ROWS_AT_ONCE = 30_000, 48


class _PerColumn:
    """A row of the kernel's stats, which may be written to."""

    def __init__(self, row: int) -> None:
        self.row = row

    def __get__(self, ldl: "LDL", _: type) -> np.ndarray:
        return ldl.stats[self.row]


class _PerFit:
    """One number among the kernel's stats."""

    def __init__(self, row: int) -> None:
        self.row = row

    def __get__(self, ldl: "LDL", _: type) -> float:
        return ldl.stats.item(self.row, 0)

    def __set__(self, ldl: "LDL", value: float) -> None:
        ldl.stats[self.row] = value


class LDL:
    """kernels/layout.py defines each of these. All errors are bounds."""

    scale = _PerColumn(layout.SCALE)
    shift = _PerColumn(layout.SHIFT)
    norm = _PerColumn(layout.NORM)
    rounding = _PerColumn(layout.ROUNDING)
    rank_tolerance = _PerColumn(layout.RANK_TOLERANCE)
    unit_variances = _PerColumn(layout.UNIT_VARIANCE)
    penalty = _PerColumn(layout.PENALTY)
    gram_error = _PerColumn(layout.GRAM_ERROR)
    input_error = _PerColumn(layout.INPUT_ERROR)
    inverse_pivots = _PerColumn(layout.INVERSE_HIGH)  # 0 for an aliased column

    rank = _PerFit(layout.RANK)
    rss = _PerFit(layout.RSS)
    mss = _PerFit(layout.MSS)
    rss_error = _PerFit(layout.RSS_ERROR)
    rss_floor = _PerFit(layout.RSS_FLOOR)
    whitened_input_error = _PerFit(layout.WHITENED_INPUT_ERROR)
    effect_error = _PerFit(layout.EFFECT_ERROR)
    variance_error = _PerFit(layout.VARIANCE_ERROR)
    variance_allowance = _PerFit(layout.VARIANCE_ALLOWANCE)
    suspects = _PerFit(layout.SUSPECTS)

    def __init__(self, factors: np.ndarray, stats: np.ndarray) -> None:
        self.factors, self.stats = factors, stats
        self.l_inverse, self.d_lt = factors[:2], factors[2:]

    @property
    def shortfall(self) -> int:
        """What keeps this from the promise: RANK_UNCONFIRMED, RSS_SHORT and BOUND_SHORT, or 0."""
        return int(self.stats.item(layout.STATUS, 0))

    @property
    def kept(self) -> np.ndarray:
        return self.stats[layout.INVERSE_HIGH, :-1].astype(bool)

    def reassess(self) -> None:
        """Hold the bounds against the promise again, after a step has changed them."""
        q = self.stats.shape[1]
        kernels.ldl.solve(self.stats, NO_INDEX, False, 0.0, self.factors, self.stats, q, q)

    @np.errstate(all="ignore")  # a bound may be infinite
    def fit_errors(self) -> np.ndarray:
        """Bounds on the length of the error in each column's fit on the earlier ones."""
        weights = np.abs(self.l_inverse[0])
        # The bounds are those of shifted columns, whose intercept differs by at most the shifts.
        gram_error = self.gram_error + np.abs(self.shift) * self.gram_error[0]
        errors = math.sqrt(self.variance_error) * (weights @ gram_error)
        errors = 2 * (errors + weights @ self.input_error)
        errors[-1] = self.effect_error
        return errors

    def _rss_is_negligible(self) -> bool:
        """Within the last digit of y, which keeps the promise even if y is whole numbers."""
        return math.sqrt(self.rss + self.rss_error) <= layout.UNIT_ROUNDOFF * self.norm[-1]

    def solution(self, moments: Moments, columns: Sequence[ColumnKey]) -> Solution:
        stats, kept = self.stats, self.kept
        figures = stats[:, 0].tolist()
        rss, coef_error = figures[layout.RSS], figures[layout.COEF_ERROR]
        rss_error = 0.0
        if int(figures[layout.STATUS]) & layout.RSS_SHORT and not self._rss_is_negligible():
            rss_error = figures[layout.RSS_ERROR] / rss if rss > 0 else math.inf
        digits = digits_for(coef_error)
        is_full_rank = figures[layout.RANK] == len(kept)
        scale, norm = stats[layout.SCALE], stats[layout.NORM]
        rank_tolerance = stats[layout.RANK_TOLERANCE]
        coef, unscaled_se = stats[layout.COEF, :-1], stats[layout.UNIT_SE, :-1]
        mss, variance_error = figures[layout.MSS], figures[layout.VARIANCE_ERROR]
        totals = moments.record[layout.TOTALS - layout.STATE_ROWS].tolist()
        nobs, dropped = int(totals[layout.USED]), int(totals[layout.DROPPED])
        root_scale, log_weights = totals[layout.ROOT_SCALE], totals[layout.LOG_WEIGHTS]
        sums = None if columns[0] == 0 else moments.sums([*columns[:-1], 0])
        bounds = None if is_full_rank else DependencyBounds(self.fit_errors(), self.rounding)
        # By position, since so many keywords would add a twentieth to a small fit.
        return Solution(
            columns, scale, root_scale, self.l_inverse, self.d_lt, kept, norm, rank_tolerance,
            coef, unscaled_se, nobs, dropped, moments.weight_sum, log_weights,
            rss, mss, digits, variance_error, rss_error, None, sums, bounds,
        )  # fmt: skip


def decisions_for(kept: np.ndarray, otherwise: float = layout.KEEP) -> np.ndarray:
    """Drop the predictors that are not `kept`. The others are kept, or left to the rank test."""
    return np.append(np.where(kept, otherwise, layout.DROP), layout.DROP)


def factor(
    record: np.ndarray,
    order: np.ndarray,
    centred: bool = False,
    ridge: float = 0.0,
    decisions: np.ndarray | None = None,
    threads: int | None = 1,
) -> LDL:
    """Factor the columns at the places `order`, with the response last; in bands if it is wide."""
    q, band = len(order), kernels.bands.BAND
    factors, stats = np.zeros((4, q, q)), np.zeros((layout.STAT_ROWS, q))
    if ridge:
        stats[layout.DECISION] = layout.KEEP
    elif decisions is not None:
        stats[layout.DECISION] = decisions
    if q <= 2 * band:
        band = q
    for start in range(0, q, band):
        stop = min(start + band, q)
        kernels.ldl.solve(record, order, centred, ridge, factors, stats, start, stop)
        if stop < q:
            _subtract_band(factors, stats, start, threads)
    return LDL(factors, stats)


def _subtract_band(factors: np.ndarray, stats: np.ndarray, start: int, threads: int | None) -> None:
    bands = kernels.bands
    q, stop = stats.shape[1], start + bands.BAND
    cores = max(1, min(threads or usable_cores(), (q - stop) * q // _CELLS_PER_THREAD))

    def work(turn: int) -> None:
        # Later rows are shorter, so each thread takes some from all along the matrix.
        for first in range(stop + turn * _ROWS_AT_ONCE, q, cores * _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, q)
            bands.subtract_band(factors, stats, start, first, last, bands.room_for(last - first))

    list(ordered_map(work, range(cores), cores))
