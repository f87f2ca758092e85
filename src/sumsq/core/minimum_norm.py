"""The pseudo-inverse's answer: of all coefficients that fit equally well, the shortest."""

from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, arb_mat, fmpq_mat

from sumsq.core import balls
from sumsq.core.exact import regress_exactly
from sumsq.core.solution import Solution, rounded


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


@np.errstate(all="ignore")
def minimum_norm(
    solution: Solution, free_intercept: bool = False, exact_gram: np.ndarray | None = None
) -> Solution:
    p = len(solution.kept)
    kept, aliased = np.flatnonzero(solution.kept), np.flatnonzero(~solution.kept)
    if not len(kept):
        zeros: list[Fraction | None] | None = [Fraction(0)] * p if solution.exact_coef else None
        return solution._replace(coef=np.zeros(p), unit_se=np.zeros(p), exact_coef=zeros)
    order, rows = np.r_[kept, aliased], np.r_[kept, p]
    # Rounding noise in a recipe would tie a column to others of wildly different size.
    real = np.array([np.pad(solution.involved(a), (0, p - a))[kept] for a in aliased.tolist()]).T
    free = int(free_intercept and solution.columns[0] == 0)
    lengths = np.log2(solution.norm[solution.norm > 0]) - np.log2(solution.scale[solution.norm > 0])
    with balls.precision(512 + 4 * int(np.ptp(lengths))):
        scale = balls.from_twofold(np.array([solution.scale, 0 * solution.scale]))
        recipes = -balls.from_twofold(solution.basis[:, aliased][:, :, kept]).T
        recipes = np.where(real, recipes * scale[kept, None] / scale[aliased], np.array(arb(0)))
        vectors = balls.from_twofold(solution.basis[:, rows][:, :, kept]).T * scale[kept, None]
        spread = _shortest(arb_mat, recipes, vectors, free) / scale[order, None]
        basis = solution.basis.copy()
        basis[:, rows[:, None], order] = balls.to_twofold(spread.T)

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
        digits=solution.digits if exact_coef else min(solution.digits, 14),
        exact_coef=[*exact_coef] or None,
    )
