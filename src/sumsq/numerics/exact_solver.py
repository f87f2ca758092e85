"""The exact tier: solve the exact Gram matrix at whatever precision it takes. Needs no Numba."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq_mat

from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.numerics import ball_arithmetic as balls
from sumsq.numerics.block import ColumnKey, ExactBlock
from sumsq.numerics.exact_moments import ExactMoments
from sumsq.numerics.float32 import needed_tolerances
from sumsq.numerics.solution import Solution, rounded
from sumsq.ratios import Ratio

_SHARP = 2.0**-130  # balls this narrow round correctly to double-double


class BallFactors(NamedTuple):
    basis: np.ndarray
    upper: np.ndarray
    kept: np.ndarray
    norm: np.ndarray
    grain: np.ndarray
    bits: int


def _grain(gram: np.ndarray, roughness: np.ndarray, centred: bool) -> np.ndarray:
    """How much of each column's length is input rounding. Whole floats count from their mean."""
    grain = []
    for j, rough in enumerate(roughness.tolist()):
        squares = gram[j, j]
        if rough < 0 and centred and j:
            squares = squares - gram[0, j] ** 2 / gram[0, 0]
        grain.append(abs(squares.mid()).sqrt() * (ALIAS_TOLERANCE if rough < 0 else rough))
    return np.array(grain, object)


def _eliminate(
    gram: np.ndarray, kept: np.ndarray, grain: np.ndarray, bits: int
) -> BallFactors | None:
    """LDLᵀ as in kernels/ldl.py, or None if the balls have grown too wide."""
    q = len(gram)
    basis, upper, kept = np.full((q, q), arb(0)), np.full((q, q), arb(0)), kept.copy()
    norm = np.array([cell.sqrt() for cell in gram.diagonal()], object)
    for i in range(q):
        earlier = np.flatnonzero(kept[:i])
        factors = upper[earlier, i] / upper[earlier, earlier]
        basis[i, i], upper[i, i:] = arb(1), gram[i, i:]
        for k, factor in zip(earlier, factors, strict=True):
            basis[i, : k + 1] -= basis[k, : k + 1] * factor
            upper[i, i:] -= upper[k, i:] * factor
        pivot, sizes = upper[i, i], np.abs(basis[i, : i + 1])
        spread = np.array([cell.rad() for cell in basis[i, : i + 1]]) @ norm[: i + 1]
        enough = abs(pivot.mid())
        if i < q - 1 and kept[i] and (limit := (sizes @ grain[: i + 1]).mid() ** 2) > enough:
            kept[i], enough = False, limit
        elif i == q - 1 or not kept[i]:
            enough += gram[i, i].mid() * _SHARP**2
        if not (pivot.rad() <= enough * _SHARP and spread**2 <= enough * _SHARP**2):
            return None
        if i < q - 1 and kept[i] and not pivot > 0:
            return None
    return BallFactors(basis, upper, kept, norm, grain, bits)


def factor_exactly(
    gram: np.ndarray, kept: np.ndarray, roughness: np.ndarray | None = None, centred: bool = False
) -> BallFactors:
    """Factor the columns `kept`. With `roughness`, also drop those within rounding of others."""
    bits = 512 + 2 * len(gram)
    while True:
        with balls.precision(bits):
            cells = balls.to_balls(gram)
            grain = _grain(cells, np.zeros(len(gram)) if roughness is None else roughness, centred)
            if factors := _eliminate(cells, kept, grain, bits):
                return factors
        bits *= 2


def rational_matrix(cells: np.ndarray) -> fmpq_mat:
    rows, columns = cells.shape
    return fmpq_mat(rows, columns, [balls.to_rational(cell) for cell in cells.flat])


def independent_columns(gram: np.ndarray) -> np.ndarray:
    """Which columns are not exact combinations of earlier ones."""
    whole = rational_matrix(gram).numer_denom()[0]
    if whole.rank() == len(gram):
        return np.ones(len(gram), bool)
    reduced, _, rank = whole.rref()
    kept = np.zeros(len(gram), bool)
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


def solve_exactly(
    moments: ExactMoments,
    columns: Sequence[ColumnKey],
    ridge: Fraction,
    rational: bool,
    balanced: Callable[[], ExactMoments],
    inputs: Sequence[int | None],
) -> Solution:
    """`balanced` makes the pass that confirms a doubtful rank. `rational` asks for Fractions."""
    centred, p = columns[0] == 0, len(columns) - 1
    root_scale = _scale_for(moments.weight_sum)
    scale = np.array([_scale_for(cell / moments.weight_sum) for cell in moments.gram.diagonal()])
    natural = with_ridge(moments.gram, ridge, centred)
    gram = natural * np.outer(scale, scale * root_scale**2)
    roughness = None if ridge else moments.roughness
    if roughness is not None and roughness[:p].max() > ALIAS_TOLERANCE:
        about_means = gram - np.outer(gram[0], gram[0] / gram[0, 0]) if centred else gram
        norms = np.sqrt(gram.diagonal().astype(float))
        roughness = needed_tolerances(about_means.astype(float), norms, roughness, inputs)
    independent = independent_columns(gram[:p, :p])
    factors = factor_exactly(gram, independent, roughness, centred)
    if (factors.kept != independent).any():
        kept = factor_exactly(balanced().gram, independent, roughness, centred).kept
        factors = factor_exactly(gram, kept)._replace(grain=factors.grain)
    basis, upper, kept, norm, grain, bits = factors

    used = np.flatnonzero(kept)
    with balls.precision(bits):
        variances = np.full(p, arb(0))
        for k in used:
            variances += basis[k, :p] * basis[k, :p] / upper[k, k]
        units = scale[:p] / scale[p]
        unit_se = [
            float(abs(v.mid()).sqrt() * u)
            for v, u in zip(variances, balls.to_balls(units), strict=True)
        ]
        parts = [balls.to_double_double(cells) for cells in (basis, upper, norm, grain)]
        sums = None
        if len(moments.sums):
            totals = np.array([*(moments.sums * scale)[:p], moments.weight_sum]) * root_scale**2
            sums = balls.to_double_double(balls.to_balls(totals))
    if rational:
        working = np.full(p, Fraction(0))
        working[used] = regress_exactly(gram, kept, [p])[:, 0]
        least = gram[p, p] - gram[p, :p] @ working
    else:
        working = -np.array([balls.to_fraction(cell) for cell in basis[p, :p]])
        least = balls.to_fraction(upper[p, p])
    coef = working * units
    rss = least - ridge * sum(coef[int(centred) :] ** 2) * (scale[p] * root_scale) ** 2
    total = gram[p, p] - (gram[0, p] ** 2 / gram[0, 0] if centred else 0)
    rss = min(max(rss, Fraction(0)), total) if len(used) > centred else total
    exact_coef = [value if keep else None for value, keep in zip(coef, kept, strict=True)]
    return Solution(
        columns=columns,
        scale=scale.astype(np.float64),
        root_scale=float(root_scale),
        basis=parts[0],
        upper=parts[1],
        kept=kept,
        norm=parts[2][0],
        grain=parts[3][0],
        coef=np.array([math.nan if c is None else rounded(c) for c in exact_coef]),
        unit_se=np.where(kept, unit_se, np.nan),
        nobs=moments.nobs,
        dropped=moments.dropped,
        weight_sum=moments.weight_sum * root_scale**2,
        log_weights=moments.log_weights,
        rss=rss,
        mss=total - rss,
        digits=15,
        doubt=0.0,
        rss_doubt=0.0,
        exact_coef=exact_coef if rational else None,
        sums=sums,
    )


def leave_one_out(
    moments: ExactMoments, solution: Solution, rows: Sequence[ExactBlock]
) -> list[tuple[np.ndarray, float, float, float]]:
    """For single rows x, in working units: G⁻¹x, residual, 1 - leverage, and the RSS without x."""
    factors = factor_exactly(moments.gram, solution.kept)
    kept, results = np.flatnonzero(solution.kept), []
    with balls.precision(factors.bits):
        units = np.array([arb(scale) * solution.root_scale for scale in solution.scale.tolist()])
        for row in rows:
            ratios = [*row.columns, row.weights or Ratio(np.ones(1, int))]
            *cells, weight = balls.to_balls(np.array([Fraction(int(t[0]), b) for t, b in ratios]))
            parts = factors.basis @ np.array(cells) * weight.sqrt()
            shares = parts[kept] / factors.upper[kept, kept]
            rest = arb(1) - shares @ parts[kept]
            without = (factors.upper[-1, -1] - parts[-1] * parts[-1] / rest) * units[-1] ** 2
            e, complement, rss = balls.to_double_double(
                np.array([parts[-1] * units[-1], rest, without])
            )[0]
            pull = balls.to_double_double(shares @ factors.basis[kept] / units)
            results.append((pull, e, complement, rss if complement else math.nan))
    return results
