"""A penalised fit as a `Solution`. It has no standard errors, so it keeps no factors."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from sumsq.kernels import layout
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


def _without_factors(
    columns: Sequence[ColumnKey], last_row: np.ndarray, interchangeable: int, **fields: Any
) -> Solution:
    """`interchangeable` counts among the slopes."""
    return Solution(
        columns=columns,
        l_inverse=last_row[:, None],
        d_lt=np.empty((2, 0, 0)),
        kept=np.ones(len(columns) - 1, bool),
        unscaled_se=np.full(len(columns) - 1, np.nan),
        rank_tolerance=layout.ALIAS_TOLERANCE * fields["norm"],
        variance_error=0.0,
        interchangeable=None if interchangeable < 0 else interchangeable + (columns[0] == 0),
        **fields,
    )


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

    # The intercept comes first, and the columns go back to the scales of the record.
    coef = np.roll(path.coef, 1, axis=2)[:, :, 1 - first :]
    norm = np.r_[[math.sqrt(moments.weight_sum)] * first, whole.norms]
    places = moments.places(columns)
    scale = np.where(places >= 0, moments.state[layout.SCALE, places], 1.0)
    ratios = np.r_[[1.0] * first, whole.scale] / scale
    working = coef * (ratios[:-1] / ratios[-1])
    last_rows = np.concatenate([-working, np.zeros((len(coef), 2, 1))], axis=2)
    last_rows[:, 0, -1] = 1.0

    sizes, means = np.abs(path.coef[:, 0, :-1]), np.abs(whole.means[0, :-1])
    errors = np.where(coef[:, 0] != 0, path.error[:, None], 0.0)
    if first:  # it is ȳ - Σ bⱼ·x̄ⱼ
        rounding = 100 * layout.UNIT_ROUNDOFF**2 * (sizes @ means)
        errors[:, 0] = path.error * ((sizes > 0) @ means) + rounding
    against = np.maximum(np.abs(coef[:, 0]), layout.SMALL_SHARE * norm[-1] / norm[:-1])
    relative = np.where(errors > 0, errors / against, 0.0).max(axis=1)
    relative[(path.error == np.inf) | whole.is_doubtful] = np.inf

    total = whole.gram[0, -1, -1]
    rss = np.where(sizes.any(axis=1), np.minimum(path.rss, total), total)
    size = 1 + sizes.sum(axis=1)
    rss_errors = size * (2 * path.error + size * whole.noise) / rss
    rss_errors = np.where((rss_errors > layout.VARIANCE_GOAL) & (total > 0), rss_errors, 0.0)
    return [
        _without_factors(
            columns,
            last_rows[m],
            int(path.interchangeable[m]),
            scale=scale,
            root_scale=moments.root_scale,
            norm=norm / ratios,
            coef=working[m, 0] * (scale[:-1] / scale[-1]),
            nobs=moments.nobs,
            dropped=moments.dropped,
            weight_sum=moments.weight_sum,
            log_weights=moments.log_weights,
            rss=float(rss[m] / ratios[-1] ** 2),
            mss=float((total - rss[m]) / ratios[-1] ** 2),
            digits=digits_for(relative[m]),
            rss_error=float(rss_errors[m]),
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
    return _without_factors(
        columns,
        np.array([high, low]),
        found.interchangeable,
        scale=scale.astype(np.float64),
        root_scale=float(root_scale),
        norm=np.sqrt((moments.gram.diagonal() * (scale * root_scale) ** 2).astype(np.float64)),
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
