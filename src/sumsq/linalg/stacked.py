"""Many least-squares problems with one model, solved together. Importing this starts Numba."""

from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.layout import StackModel
from sumsq.numerics.moments import NO_EQUILIBRATION
from sumsq.numerics.stacked.grouped import (
    GroupBlock,
    GroupMoments,
    HeldGroupsProblem,
    StreamedGroupsProblem,
)
from sumsq.numerics.stacked.moment_stack import MomentStack
from sumsq.numerics.stacked.multi_response import ResponsesProblem
from sumsq.numerics.stacked.segments import RowGroups, bounds_of, joined_ranges, shares
from sumsq.numerics.stacked.stacked_precision import SHORTFALLS, raise_precision
from sumsq.numerics.stacked.stacked_problem import GATHERED_ROWS, StackedProblem, watched_column
from sumsq.numerics.stacked.windowed import Windowing, WindowsProblem

__all__ = [
    "GATHERED_ROWS", "GroupBlock", "GroupMoments", "HeldGroupsProblem", "MomentStack",
    "ResponsesProblem", "RowGroups", "Solutions", "StackModel", "StackedProblem",
    "StreamedGroupsProblem", "Windowing", "WindowsProblem", "bounds_of", "joined_ranges", "shares",
    "solve_stack", "watched_column",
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
    se: np.ndarray  # classical, or from known errors
    rss: np.ndarray  # this and the MSS share a unit of the fit's own, which no ratio sees
    mss: np.ndarray
    nobs: np.ndarray
    is_zero: np.ndarray  # fits × the model's watched columns
    is_skipped: np.ndarray  # it has too few rows, and NaN for every result
    is_degenerate: np.ndarray  # a coefficient, an error or R² is undefined
    falls_short: np.ndarray  # of the promise, so that it must be solved by itself
    perfect: PerfectFits
    dropped: int  # rows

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
            se=scatter(self.se, np.nan),
            rss=scatter(self.rss, np.nan),
            mss=scatter(self.mss, np.nan),
            nobs=scatter(self.nobs, 0),
            is_zero=scatter(self.is_zero, False),
            is_skipped=scatter(self.is_skipped, True),
            is_degenerate=scatter(self.is_degenerate, False),
            falls_short=scatter(self.falls_short, False),
            perfect=self.perfect._replace(fits=positions[self.perfect.fits]),
            dropped=self.dropped,
        )


def solve_stack(problem: StackedProblem, is_final: bool) -> Solutions:
    """Unless the results are final, take one pass only, and say that every fit falls short."""
    outcomes, dropped = problem.solve_once(NO_EQUILIBRATION)
    is_skipped = outcomes.having(layout.SKIPPED)
    if is_final:
        raise_precision(outcomes, problem)
    falls_short = outcomes.having(SHORTFALLS) if is_final else ~is_skipped
    perfect = np.flatnonzero(outcomes.having(layout.NEAR_PERFECT) & ~falls_short)
    return Solutions(
        coef=outcomes.coef,
        se=outcomes.se,
        rss=outcomes.rss,
        mss=outcomes.mss,
        nobs=outcomes.nobs,
        is_zero=outcomes.is_zero.view(bool),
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
