"""Many least-squares problems with one model, solved together. Importing this starts Numba."""

from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.layout import Meat, StackModel
from sumsq.numerics.moments import NO_EQUILIBRATION
from sumsq.numerics.stacked.grouped import (
    GroupBlock,
    GroupMoments,
    HeldGroupsProblem,
    StreamedGroupsProblem,
)
from sumsq.numerics.stacked.moment_stack import MomentStack
from sumsq.numerics.stacked.multi_response import ResponsesProblem
from sumsq.numerics.stacked.second_pass import MOST_CELLS, RowRanges, robust_errors
from sumsq.numerics.stacked.segments import RowGroups, bounds_of, joined_ranges, shares
from sumsq.numerics.stacked.stacked_precision import SHORTFALLS, raise_precision
from sumsq.numerics.stacked.stacked_problem import GATHERED_ROWS, StackedProblem, baseline_column
from sumsq.numerics.stacked.windowed import WindowsProblem
from sumsq.numerics.stacked.windowing import Span, Windowing

__all__ = [
    "GATHERED_ROWS",
    "MOST_CELLS",
    "GroupBlock",
    "GroupMoments",
    "HeldGroupsProblem",
    "Meat",
    "MomentStack",
    "PerfectFits",
    "ResponsesProblem",
    "RowGroups",
    "RowRanges",
    "Solutions",
    "Span",
    "StackModel",
    "StackedProblem",
    "StreamedGroupsProblem",
    "Windowing",
    "WindowsProblem",
    "baseline_column",
    "bounds_of",
    "joined_ranges",
    "robust_errors",
    "shares",
    "solve_stack",
]  # fmt: skip


class PerfectFits(NamedTuple):
    """The fits whose residuals may be mere rounding, with what it takes to tell noise in them."""

    fits: np.ndarray
    unscaled_se: np.ndarray  # the errors, if σ were 1
    rss: np.ndarray
    response_rounding: np.ndarray  # the length of the rounding of y


class Solutions(NamedTuple):
    """Arrays with a row for each fit, in the user's units. Their names are `Factorization`'s."""

    coef: np.ndarray  # NaN for an aliased column
    coef_low: np.ndarray  # for `StackedCoefficients` alone; undefined where `coef` is NaN
    se: np.ndarray  # classical or from known errors, until robust ones replace them
    rss: np.ndarray  # this and the MSS share a unit of the fit's own, which no ratio sees
    mss: np.ndarray
    residual_norm: np.ndarray  # the root of the RSS
    nobs: np.ndarray
    lacks_baseline: np.ndarray  # fits × categories: it has no row at that one's baseline
    is_skipped: np.ndarray  # it has too few rows, and NaN for every result
    is_degenerate: np.ndarray  # a coefficient, an error or R² is undefined
    falls_short: np.ndarray  # of the promise, so that it must be solved by itself
    perfect: PerfectFits
    dropped: int  # rows
    df_t: np.ndarray | None = None  # of robust errors; otherwise it is `df_resid`

    @property
    def df_resid(self) -> np.ndarray:
        return self.nobs - np.count_nonzero(~np.isnan(self.coef), axis=1)

    def scattered(self, positions: np.ndarray, count: int) -> "Solutions":
        """With fit k at positions[k], among `count`. Any others are skipped."""

        def scatter(values: np.ndarray, fill: float) -> np.ndarray:
            result = np.empty((count, *values.shape[1:]), values.dtype)
            if len(positions) < count:
                result[:] = fill
            result[positions] = values
            return result

        return Solutions(
            coef=scatter(self.coef, np.nan),
            coef_low=scatter(self.coef_low, np.nan),
            se=scatter(self.se, np.nan),
            rss=scatter(self.rss, np.nan),
            mss=scatter(self.mss, np.nan),
            residual_norm=scatter(self.residual_norm, np.nan),
            nobs=scatter(self.nobs, 0),
            lacks_baseline=scatter(self.lacks_baseline, False),
            is_skipped=scatter(self.is_skipped, True),
            is_degenerate=scatter(self.is_degenerate, False),
            falls_short=scatter(self.falls_short, False),
            perfect=self.perfect._replace(fits=positions[self.perfect.fits]),
            dropped=self.dropped,
        )


def solve_stack(problem: StackedProblem, keep_results: bool) -> Solutions:
    """Without `keep_results`, only the counts of rows and the baselines are wanted.

    One pass gives those, and every fit is marked to be solved by itself.
    """
    outcomes, dropped = problem.solve_once(NO_EQUILIBRATION)
    is_skipped = outcomes.having(layout.SKIPPED)
    if keep_results:
        raise_precision(outcomes, problem)
    falls_short = outcomes.having(SHORTFALLS) if keep_results else ~is_skipped
    perfect = np.flatnonzero(outcomes.having(layout.NEAR_PERFECT) & ~falls_short)
    # The rounding of y may overflow in the stack's scales, where a fit's own would hold it.
    falls_short[perfect] = ~np.isfinite(outcomes.rounding[perfect])
    perfect = perfect[~falls_short[perfect]]
    if problem.model.errors_are_known:  # then no test divides by the residuals
        perfect = perfect[:0]
    return Solutions(
        coef=outcomes.coef,
        coef_low=outcomes.coef_low,
        se=outcomes.se,
        rss=outcomes.rss,
        mss=outcomes.mss,
        residual_norm=outcomes.residual_norm,
        nobs=outcomes.nobs,
        lacks_baseline=outcomes.lacks_baseline.view(bool),
        is_skipped=is_skipped,
        is_degenerate=outcomes.having(layout.DEGENERATE),
        falls_short=falls_short,
        perfect=PerfectFits(
            fits=perfect,
            unscaled_se=outcomes.unscaled_se[perfect],
            rss=outcomes.residual_norm[perfect] ** 2,
            response_rounding=outcomes.rounding[perfect],
        ),
        dropped=dropped,
    )
