"""The exact tier: solve the exact Gram matrix at whatever precision it takes. Needs no Numba."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq_mat

from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.numerics import ball_arithmetic as balls
from sumsq.numerics import rank
from sumsq.numerics.exact_moments import WHOLE_FLOATS, ExactMoments
from sumsq.numerics.solution import Regression, Solution, rounded

_NARROW = 2.0**-130  # balls this narrow round correctly to double-double


class BallFactors(NamedTuple):
    """As in `Solution`, but in balls of `bits` bits."""

    l_inverse: np.ndarray
    d_lt: np.ndarray
    kept: np.ndarray
    norm: np.ndarray
    rank_tolerance: np.ndarray
    bits: int
    is_precise: bool  # False if the balls grew too wide, and the rest is unfinished


def _rank_tolerances(gram: np.ndarray, rounding: np.ndarray, centred: bool) -> np.ndarray:
    """How much of each column's length is input rounding."""
    tolerances = []
    for j, share in enumerate(rounding.tolist()):
        squares = gram[j, j]
        if share == WHOLE_FLOATS:
            share = ALIAS_TOLERANCE
            if centred and j:
                squares = squares - gram[0, j] ** 2 / gram[0, 0]
        tolerances.append(abs(squares.mid()).sqrt() * share)
    return np.array(tolerances, object)


def _eliminate(
    gram: np.ndarray, kept: np.ndarray, tolerances: np.ndarray, bits: int
) -> BallFactors:
    """LDLᵀ and the rank test, as in kernels/ldl.py."""
    q = len(gram)
    l_inverse, d_lt, kept = np.full((q, q), arb(0)), np.full((q, q), arb(0)), kept.copy()
    norm = np.array([cell.sqrt() for cell in gram.diagonal()], object)
    is_precise = True
    for i in range(q):
        earlier = np.flatnonzero(kept[:i])
        multipliers = d_lt[earlier, i] / d_lt[earlier, earlier]
        l_inverse[i, i], d_lt[i, i:] = arb(1), gram[i, i:]
        for k, multiplier in zip(earlier, multipliers, strict=True):
            l_inverse[i, : k + 1] -= l_inverse[k, : k + 1] * multiplier
            d_lt[i, i:] -= d_lt[k, i:] * multiplier

        pivot, row = d_lt[i, i], l_inverse[i, : i + 1]
        size = abs(pivot.mid())  # what the radii must be small against
        if i == q - 1 or not kept[i]:  # such a pivot may be exactly 0
            size += gram[i, i].mid() * _NARROW**2
        elif (least := (np.abs(row) @ tolerances[: i + 1]).mid() ** 2) > size:
            kept[i], size = False, least
        elif not pivot > 0:
            is_precise = False
        row_radius = np.array([cell.rad() for cell in row]) @ norm[: i + 1]
        is_precise &= bool(pivot.rad() <= size * _NARROW and row_radius**2 <= size * _NARROW**2)
        if not is_precise:
            break
    return BallFactors(l_inverse, d_lt, kept, norm, tolerances, bits, is_precise)


def factor_exactly(
    gram: np.ndarray, kept: np.ndarray, rounding: np.ndarray | None = None, centred: bool = False
) -> BallFactors:
    """Factor the columns `kept`. With `rounding`, also drop those within rounding of others."""
    rounding = np.zeros(len(gram)) if rounding is None else rounding
    bits = 512 + 2 * len(gram)
    while True:
        with balls.precision(bits):
            cells = balls.to_balls(gram)
            factors = _eliminate(cells, kept, _rank_tolerances(cells, rounding, centred), bits)
        if factors.is_precise:
            return factors
        bits *= 2


def rational_matrix(cells: np.ndarray) -> fmpq_mat:
    rows, columns = cells.shape
    return fmpq_mat(rows, columns, [balls.to_rational(cell) for cell in cells.flat])


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Which columns are not exact combinations of earlier ones. Their Gram matrix serves too."""
    whole, count = rational_matrix(matrix).numer_denom()[0], matrix.shape[1]
    if whole.rank() == count:
        return np.ones(count, bool)
    reduced, _, rank = whole.rref()
    kept = np.zeros(count, bool)
    for line in reduced.tolist()[:rank]:
        kept[next(j for j, cell in enumerate(line) if cell)] = True
    return kept


def regress_exactly(gram: np.ndarray, kept: np.ndarray, targets: Sequence[int]) -> np.ndarray:
    """Fractions, kept × targets: each target's coefficients on the kept columns."""
    used = np.flatnonzero(kept)
    solved = rational_matrix(gram[np.ix_(used, used)]).solve(
        rational_matrix(gram[used][:, targets])
    )
    cells = [balls.to_fraction(cell) for cell in solved.entries()]
    return np.array(cells, object).reshape(len(used), len(targets))


def with_ridge(gram: np.ndarray, ridge: Fraction, centred: bool) -> np.ndarray:
    gram = gram.copy()
    for j in range(int(centred), len(gram) - 1):
        gram[j, j] += ridge
    return gram


def _scale_for(squares: Fraction) -> Fraction:
    """A power of two that brings a length near 1, if it is far from it."""
    exponent = (squares.numerator.bit_length() - squares.denominator.bit_length()) // 2
    return Fraction(2) ** (-max(-1000, min(1000, exponent)) if abs(exponent) > 60 else 0)


def working_scales(moments: ExactMoments) -> tuple[np.ndarray, Fraction]:
    """For each column, and for the roots of the weights."""
    scale = [_scale_for(cell / moments.weight_sum) for cell in moments.gram.diagonal()]
    return np.array(scale), _scale_for(moments.weight_sum)


def _judged_factors(
    gram: np.ndarray,
    sums: np.ndarray,
    rounding: np.ndarray,
    model: Regression,
    equilibrated: Callable[[], ExactMoments],
) -> BallFactors:
    """Factor, and confirm on equilibrated rows any column that is aliased only within rounding."""
    centred = model.columns[0] == 0
    if rank.has_float32(rounding):
        squares = gram.diagonal()
        about_means = squares - sums[:-1] ** 2 / sums[-1]
        norms, spreads = np.sqrt(np.array([squares, about_means], float))
        rounding = rank.capped(rounding, norms, spreads, model.provenance)
    independent = independent_columns(gram[:-1, :-1])
    factors = factor_exactly(gram, independent, rounding, centred)
    if (factors.kept == independent).all():
        return factors
    judged = equilibrated().gram

    def test(rounding: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return factor_exactly(judged, independent & candidates, rounding, centred).kept

    kept = rank.kept_columns(test, rounding, model)
    return factor_exactly(gram, kept)._replace(rank_tolerance=factors.rank_tolerance)


def _unscaled_errors(factors: BallFactors, units: np.ndarray) -> np.ndarray:
    """The roots of the diagonal of L⁻ᵀD⁻¹L⁻¹, times the Fractions `units`."""
    variances = np.full(len(units), arb(0))
    for k in np.flatnonzero(factors.kept):
        row = factors.l_inverse[k, :-1]
        variances += row * row / factors.d_lt[k, k]
    pairs = zip(variances, balls.to_balls(units), strict=True)
    errors = [float(abs(variance.mid()).sqrt() * unit) for variance, unit in pairs]
    return np.where(factors.kept, errors, np.nan)


def solve_exactly(
    moments: ExactMoments,
    model: Regression,
    ridge: Fraction,
    rational: bool,
    rank_by: Callable[[], ExactMoments] | np.ndarray,
) -> Solution:
    """`rank_by` is the equilibrated pass that confirms a rank, or a mask of the columns to keep.

    `rational` asks for Fractions.
    """
    centred, p = model.columns[0] == 0, len(model.columns) - 1
    scale, root_scale = working_scales(moments)
    units = scale[:p] / scale[p]
    gram = with_ridge(moments.gram, ridge, centred) * np.outer(scale, scale * root_scale**2)
    # Σ w·x for each column, and last Σ w.
    sums = moments.gram[0] if centred else moments.sums
    sums = np.array([*sums * scale, moments.weight_sum]) * root_scale**2
    rounding = np.zeros(p + 1) if ridge else moments.rounding
    if isinstance(rank_by, np.ndarray):
        factors = factor_exactly(gram, rank_by)
    else:
        factors = _judged_factors(gram, sums, rounding, model, rank_by)
    kept = factors.kept

    if rational:
        working = np.full(p, Fraction(0))
        working[kept] = regress_exactly(gram, kept, [p])[:, 0]
        loss = gram[p, p] - gram[p, :p] @ working
    else:
        working = -np.array([balls.to_fraction(cell) for cell in factors.l_inverse[p, :p]])
        loss = balls.to_fraction(factors.d_lt[p, p])
    coef = working * units
    penalty = ridge * sum(coef[int(centred) :] ** 2) * (scale[p] * root_scale) ** 2
    total = gram[p, p] - gram[0, p] ** 2 / gram[0, 0] if centred else gram[p, p]
    has_slopes = kept.sum() > centred
    rss = min(max(loss - penalty, Fraction(0)), total) if has_slopes else total
    exact_coef = [value if keep else None for value, keep in zip(coef, kept, strict=True)]

    with balls.precision(factors.bits):
        return Solution(
            columns=model.columns,
            scale=scale.astype(np.float64),
            root_scale=float(root_scale),
            l_inverse=balls.to_double_double(factors.l_inverse),
            d_lt=balls.to_double_double(factors.d_lt),
            kept=kept,
            norm=balls.to_double_double(factors.norm)[0],
            rank_tolerance=balls.to_double_double(factors.rank_tolerance)[0],
            coef=np.array([math.nan if each is None else rounded(each) for each in exact_coef]),
            unscaled_se=_unscaled_errors(factors, units),
            nobs=moments.nobs,
            dropped=moments.dropped,
            weight_sum=sums[-1],
            log_weights=moments.log_weights,
            rss=rss,
            mss=total - rss,
            digits=15,
            variance_error=0.0,
            rss_error=0.0,
            exact_coef=exact_coef if rational else None,
            sums=None if centred else balls.to_double_double(balls.to_balls(np.delete(sums, p))),
        )
