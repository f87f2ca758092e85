"""The pseudo-inverse's answer: of all coefficients that fit equally well, the shortest."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, fmpq_mat

from sumsq.kernels.layout import SMALL_SHARE, UNIT_ROUNDOFF
from sumsq.numerics import ball_arithmetic as balls
from sumsq.numerics.exact_solver import regress_exactly
from sumsq.numerics.solution import Solution, rounded


class _Dependencies(NamedTuple):
    """Kept × aliased: how the kept columns make each aliased one, in working units."""

    real: np.ndarray  # False for a weight that is only the noise of rounding
    errors: np.ndarray  # bounds on the weights' errors
    settled: bool  # False if only the exact tier can tell a weight from noise


def _dependencies(solution: Solution) -> _Dependencies:
    """Noise in a weight would tie a column to others of wildly different size, so it is dropped."""
    p, kept = len(solution.kept), np.flatnonzero(solution.kept)
    aliased = np.flatnonzero(~solution.kept)
    weights = np.abs(solution.basis[0][np.ix_(aliased, kept)]).T
    large = np.array([np.pad(solution.involved(a), (0, p - a))[kept] for a in aliased.tolist()]).T
    # An error of length e moves a weight by at most e times the root of (XᵀX)⁻¹'s diagonal,
    # where X holds the kept columns before the aliased one.
    variances = np.cumsum(np.c_[np.zeros(len(kept)), solution.contrasts[kept] ** 2], axis=1)
    sensitivity = np.sqrt(variances[:, np.searchsorted(kept, aliased)])
    if solution.row_errors is None or solution.tolerances is None:
        # The exact tier knows what each dependency leaves over, which is the size of the noise.
        noise = 100 * np.sqrt(np.abs(solution.upper[0].diagonal()[aliased]))
        noise += 2.0**-120 * solution.norm[aliased]
        return _Dependencies(large | (weights > sensitivity * noise), 0 * weights, True)

    # Whole numbers have no rounding. Other columns' is about a thousandth of their tolerance.
    rounding = solution.tolerances * solution.norm / 1000
    noise = rounding[aliased] + rounding[kept] @ (weights * large)
    errors = sensitivity * solution.row_errors[aliased]
    unclear = ~large & (weights > sensitivity * noise + errors)
    errors = np.where(large, errors, np.where(noise > 0, 0.0, errors + weights))
    return _Dependencies(large, errors, not unclear.any())


def _shortest(matrix: Any, recipes: np.ndarray, vectors: np.ndarray, free: int) -> np.ndarray:
    """Spread each column of `vectors` over the kept and then the aliased columns.

    Column a of `recipes` makes aliased column a from the kept ones. The first `free` coefficients
    do not count towards the length. `matrix` is python-flint's type for the cells.
    """

    def convert(cells: np.ndarray) -> Any:
        return matrix(*cells.shape, list(cells.flat))

    def plus_identity(square: Any) -> Any:
        for j in range(square.nrows()):
            square[j, j] += 1
        return square

    counted = recipes.copy()
    counted[:free] = 0
    g, t = convert(counted), convert(vectors)
    options = {"algorithm": "approx"} if matrix is arb_mat else {}
    if g.ncols() <= g.nrows():
        aliased = plus_identity(g.transpose() * g).solve(g.transpose() * t, **options)
    else:
        aliased = g.transpose() * plus_identity(g * g.transpose()).solve(t, **options)
    cells = (t - convert(recipes) * aliased).entries() + aliased.entries()
    return np.array(cells, object).reshape(-1, vectors.shape[1])


def _balls(floats: np.ndarray) -> np.ndarray:
    return np.frompyfunc(arb, 1, 1)(floats)


@np.errstate(all="ignore")
def minimum_norm(
    solution: Solution, free_intercept: bool = False, exact_gram: np.ndarray | None = None
) -> Solution:
    """Its `digits` falls below 14 where the dependencies are not known well enough."""
    p = len(solution.kept)
    kept, aliased = np.flatnonzero(solution.kept), np.flatnonzero(~solution.kept)
    if not len(kept):
        zeros: list[Fraction | None] | None = [Fraction(0)] * p if solution.exact_coef else None
        return solution._replace(coef=np.zeros(p), unit_se=np.zeros(p), exact_coef=zeros)
    order, rows = np.r_[kept, aliased], np.r_[kept, p]
    real, errors, settled = _dependencies(solution)
    free = int(free_intercept and solution.columns[0] == 0)
    lengths = np.log2(solution.norm[solution.norm > 0]) - np.log2(solution.scale[solution.norm > 0])
    digits = solution.digits if settled else 0
    with balls.precision(512 + 4 * int(np.ptp(lengths))):
        scale = _balls(solution.scale)
        to_natural = scale[kept, None] / scale[aliased]
        recipes = -balls.from_double_double(solution.basis[:, aliased][:, :, kept]).T
        recipes = np.where(real, recipes * to_natural, np.array(arb(0)))
        vectors = (
            balls.from_double_double(solution.basis[:, rows][:, :, kept]).T * scale[kept, None]
        )
        spread = _shortest(arb_mat, recipes, vectors, free) / scale[order, None]
        basis = solution.basis.copy()
        basis[:, rows[:, None], order] = balls.to_double_double(spread.T)
        if solution.row_errors is not None:
            # Move the weights and the coefficients by their error bounds, and see what follows.
            signs = np.random.default_rng(0).uniform(-2, 2, (len(kept), len(aliased) + 1))
            coef_errors = np.hypot.reduce(solution.contrasts[kept], 1) * solution.row_errors[-1]
            moves = _balls(np.nan_to_num(np.c_[errors, coef_errors] * (signs + np.sign(signs))))
            recipes, vectors = recipes + moves[:, :-1] * to_natural, vectors[:, -1:]
            moved = _shortest(arb_mat, recipes, vectors + moves[:, -1:] * scale[kept, None], free)
            changes = np.abs(balls.to_double_double(moved[:, 0] / scale[order] - spread[:, -1])[0])
            floors = SMALL_SHARE * solution.norm[-1] / solution.norm[order]
            error = np.fmax.reduce(changes / np.fmax(np.abs(basis[0, p, order]), floors), initial=0)
            digits = min(digits, int(-math.log10(min(error + 2 * UNIT_ROUNDOFF, 1.0))))

    units = solution.scale[:p] / solution.scale[p]
    coef = 0.0 - basis[0, p, :p] * units
    contrasts = solution._replace(basis=basis).contrasts
    exact_coef: list[Fraction] = []
    if exact_gram is not None:
        fractions = regress_exactly(exact_gram, solution.kept, [*aliased, p])
        cells = np.frompyfunc(balls.to_rational, 1, 1)(fractions)
        spread = _shortest(fmpq_mat, np.where(real, cells[:, :-1], 0), cells[:, -1:], free)
        exact_coef = [balls.to_fraction(cell) for cell in spread[np.argsort(order), 0]]
        coef = np.array([rounded(value) for value in exact_coef])
    return solution._replace(
        basis=basis,
        coef=coef,
        unit_se=np.hypot.reduce(contrasts, axis=1, initial=0.0) * units,
        digits=digits if exact_coef else min(digits, 14),
        exact_coef=[*exact_coef] or None,
    )
