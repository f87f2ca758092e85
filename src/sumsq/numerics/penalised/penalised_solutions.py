"""A penalised fit as a `Solution`. It has no standard errors, so it keeps no factors."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.layout import PathOutcomes
from sumsq.numerics.block import ColumnKey, Rows
from sumsq.numerics.moments import Moments
from sumsq.numerics.penalised.centred import CentredMoments
from sumsq.numerics.penalised.path_solver import ALL_DIGITS, solve_path
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.numerics.residual_pass import sum_residuals
from sumsq.numerics.solution import Solution, digits_for, rounded

if TYPE_CHECKING:
    from sumsq.numerics.exact_moments import ExactMoments


def centred(moments: Moments, columns: Sequence[ColumnKey]) -> CentredMoments:
    """Of a model's columns, which begin with any intercept."""
    has_intercept = columns[0] == 0
    return CentredMoments.of(moments, columns[has_intercept:], has_intercept)


def _without_factors(columns: Sequence[ColumnKey], norm: np.ndarray) -> partial[Solution]:
    """A `Solution` with the fields that no penalty changes."""
    return partial(
        Solution,
        columns=columns,
        d_lt=np.empty((2, 0, 0)),
        kept=np.ones(len(columns) - 1, bool),
        norm=norm,
        rank_tolerance=layout.ALIAS_TOLERANCE * norm,
        unscaled_se=np.full(len(columns) - 1, np.nan),
        variance_error=0.0,
    )


def _among_columns(slope: int, has_intercept: bool) -> int | None:
    return None if slope < 0 else slope + has_intercept


def _relative_errors(path: PathOutcomes, whole: CentredMoments) -> np.ndarray:
    """The largest of any coefficient, for each penalty. The intercept is last."""
    sizes, means = np.abs(path.coef[:, 0]), np.abs(whole.means[0, :-1])
    errors = np.where(sizes > 0, path.error[:, None], 0.0)
    if whole.has_intercept:  # it is ȳ - Σ bⱼ·x̄ⱼ
        rounding = 100 * layout.UNIT_ROUNDOFF**2 * (sizes[:, :-1] @ means)
        errors[:, -1] = path.error * ((sizes[:, :-1] > 0) @ means) + rounding
    norms = whole.norms
    response_norm, norms[-1] = norms[-1], math.sqrt(whole.weight_sum[0, 0])
    against = np.maximum(sizes, layout.SMALL_SHARE * response_norm / norms)
    relative = np.where(errors > 0, errors / against, 0.0).max(axis=1)
    return np.where((path.error == np.inf) | whole.is_doubtful, np.inf, relative)


@np.errstate(all="ignore")
def from_moments(
    moments: Moments,
    columns: Sequence[ColumnKey],
    penalties: Sequence[Penalty],
    whole: CentredMoments | None = None,
) -> list[Solution]:
    """One that could not be solved has 0 digits. `whole` spares centring the moments again.

    The kernel's columns have lengths near 1. `ratios` lead from there to the working units of the
    record, and `scale` from those to the user's.
    """
    whole = whole or centred(moments, columns)
    path, first = solve_path(whole, penalties, ALL_DIGITS), int(whole.has_intercept)
    relative_errors = _relative_errors(path, whole).tolist()

    # The intercept comes first, and the columns go back to the scales of the record.
    coef = path.coef[:, :, np.arange(-first, len(whole.scale) - 1)]
    norm = np.concatenate([[math.sqrt(moments.weight_sum)] * first, whole.norms])
    places = moments.places(columns)
    scale = np.where(places >= 0, moments.state[layout.SCALE, places], 1.0)
    ratios = np.concatenate([[1.0] * first, whole.scale]) / scale
    working = coef * (ratios[:-1] / ratios[-1])
    last_rows = np.zeros((len(coef), 2, 1, len(columns)))
    last_rows[:, :, 0, :-1], last_rows[:, 0, 0, -1] = -working, 1.0
    user_coef = np.ascontiguousarray(working[:, 0] * (scale[:-1] / scale[-1]))

    total, sizes = whole.with_response()[0, -1], np.abs(path.coef[:, 0, :-1]).sum(axis=1)
    rss = np.where(sizes > 0, np.minimum(path.rss, total), total)
    rss_errors = (1 + sizes) * (2 * path.error + (1 + sizes) * whole.noise) / rss
    rss_errors = np.where((rss_errors > layout.VARIANCE_GOAL) & (total > 0), rss_errors, 0.0)
    working_rss, working_mss = (np.array([rss, total - rss]) / ratios[-1] ** 2).tolist()

    solution = partial(
        _without_factors(columns, norm / ratios),
        scale=scale,
        root_scale=moments.root_scale,
        nobs=moments.nobs,
        dropped=moments.dropped,
        weight_sum=moments.weight_sum,
        log_weights=moments.log_weights,
    )
    return [
        solution(
            l_inverse=last_rows[m],
            coef=user_coef[m],
            rss=working_rss[m],
            mss=working_mss[m],
            digits=digits_for(relative_errors[m]),
            rss_error=rss_errors.item(m),
            interchangeable=_among_columns(path.interchangeable.item(m), whole.has_intercept),
        )
        for m in range(len(penalties))
    ]


def with_summed_rss(solution: Solution, moments: Moments, rows: Rows) -> Solution:
    """For a near-perfect fit, whose RSS is what little is left of two large numbers."""
    last_row = solution.l_inverse[:, -1]
    rss = sum_residuals(rows, moments, solution.columns, last_row, rss_only=True).rss
    return solution._replace(rss=rss, rss_error=0.0)


def from_exact_moments(
    moments: "ExactMoments",
    columns: Sequence[ColumnKey],
    penalty: Penalty,
    rational: bool,
    guess: np.ndarray | None = None,
) -> Solution:
    """`rational` asks for Fractions. `guess` is at the coefficients."""
    from sumsq.numerics.exact_solver import working_scales
    from sumsq.numerics.penalised.exact_lasso import solve_in_fractions

    has_intercept = columns[0] == 0
    start = None if guess is None else guess[int(has_intercept) :]
    found = solve_in_fractions(moments, has_intercept, penalty, rational, start)
    coef = [found.intercept] * has_intercept + list(found.slopes)
    scale, root_scale = working_scales(moments)
    last_row = np.append(-np.array(coef) * scale[-1] / scale[:-1], 1)
    high = list(map(rounded, last_row))
    low = [rounded(each - Fraction(part)) for each, part in zip(last_row, high, strict=True)]
    squares_unit = (scale[-1] * root_scale) ** 2
    norm = np.sqrt((moments.gram.diagonal() * (scale * root_scale) ** 2).astype(np.float64))
    return _without_factors(columns, norm)(
        l_inverse=np.array([[high], [low]]),
        interchangeable=_among_columns(found.interchangeable, has_intercept),
        scale=scale.astype(np.float64),
        root_scale=float(root_scale),
        coef=np.array(list(map(rounded, coef))),
        nobs=moments.nobs,
        dropped=moments.dropped,
        weight_sum=moments.weight_sum * root_scale**2,
        log_weights=moments.log_weights,
        rss=found.rss * squares_unit,
        mss=(found.tss - found.rss) * squares_unit,
        digits=15,
        rss_error=0.0,
        exact_coef=coef if rational else None,
    )
