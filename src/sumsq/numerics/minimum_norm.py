"""The pseudo-inverse's answer: of all coefficients that fit equally well, the shortest.

Let the aliased columns be the kept ones times Γ, and b the fit on the kept columns alone. All the
fits are (b - Γa, a), and the shortest has a = (I + ΓᵀΓ)⁻¹Γᵀb.
"""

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
    """What is known of Γ, as arrays of kept × aliased in working units."""

    real: np.ndarray  # False for a weight that is only the noise of rounding
    errors: np.ndarray  # bounds on the weights' errors
    settled: bool  # False if only the exact tier can tell a weight from noise


def _dependencies(solution: Solution) -> _Dependencies:
    """Noise in a weight would tie a column to others of wildly different size, so it is dropped."""
    kept, aliased = np.flatnonzero(solution.kept), np.flatnonzero(~solution.kept)
    weights = np.abs(solution.l_inverse[0][np.ix_(aliased, kept)]).T
    large = np.array([solution.explainers(column)[kept] for column in aliased.tolist()]).T
    # An error of length e moves a weight by at most e times the root of (XᵀX)⁻¹'s diagonal,
    # where X holds the kept columns before the aliased one.
    variances = np.cumsum(np.c_[np.zeros(len(kept)), solution.r_inverse[kept] ** 2], axis=1)
    sensitivity = np.sqrt(variances[:, np.searchsorted(kept, aliased)])
    if solution.bounds is None:
        # The exact tier knows what each dependency leaves over, which is the size of the noise.
        noise = 100 * np.sqrt(np.abs(solution.d_lt[0].diagonal()[aliased]))
        noise += 2.0**-120 * solution.norm[aliased]
        return _Dependencies(large | (weights > sensitivity * noise), np.zeros_like(weights), True)

    # Whole numbers have no rounding. Other columns' is about a thousandth of their tolerance.
    rounding = solution.bounds.rounding * solution.norm / 1000
    noise = rounding[aliased] + rounding[kept] @ (weights * large)
    errors = sensitivity * solution.bounds.fit_errors[aliased]
    unclear = ~large & (weights > sensitivity * noise + errors)
    dropped_errors = np.where(noise > 0, 0.0, errors + weights)
    return _Dependencies(large, np.where(large, errors, dropped_errors), not unclear.any())


def _shortest(matrix: Any, gamma: np.ndarray, vectors: np.ndarray, free: int) -> np.ndarray:
    """(b - Γa, a) for each column b of `vectors`, in python-flint's `matrix` type.

    The first `free` coefficients do not count towards the length.
    """

    def convert(cells: np.ndarray) -> Any:
        return matrix(*cells.shape, list(cells.flat))

    def plus_identity(square: Any) -> Any:
        for j in range(square.nrows()):
            square[j, j] += 1
        return square

    counted = gamma.copy()
    counted[:free] = 0
    g, b = convert(counted), convert(vectors)
    options = {"algorithm": "approx"} if matrix is arb_mat else {}
    if g.ncols() <= g.nrows():
        a = plus_identity(g.transpose() * g).solve(g.transpose() * b, **options)
    else:  # the same, through the smaller system
        a = g.transpose() * plus_identity(g * g.transpose()).solve(b, **options)
    cells = (b - convert(gamma) * a).entries() + a.entries()
    return np.array(cells, object).reshape(-1, vectors.shape[1])


class _MinimumNorm:
    """The map from b to the shortest fit. Use it within `balls.precision(bits)`."""

    def __init__(self, solution: Solution, free_intercept: bool) -> None:
        self._solution, self._dependencies = solution, _dependencies(solution)
        self.kept, self._aliased = np.flatnonzero(solution.kept), np.flatnonzero(~solution.kept)
        self._order = np.argsort(np.r_[self.kept, self._aliased])
        self._free = int(free_intercept and solution.has_intercept)
        nonzero = solution.norm > 0
        exponents = np.log2(solution.norm[nonzero]) - np.log2(solution.scale[nonzero])
        self.bits = 512 + 4 * int(np.ptp(exponents))

    def apply(self, vectors: np.ndarray, gamma_moves: np.ndarray | None = None) -> np.ndarray:
        """Balls of kept × m to balls of p × m. Lengths are measured in the user's units."""
        kept, aliased, scale = self.kept, self._aliased, balls.from_floats(self._solution.scale)
        gamma = -balls.from_double_double(self._solution.l_inverse[:, aliased][:, :, kept]).T
        gamma = np.where(self._dependencies.real, gamma, np.array(arb(0)))
        if gamma_moves is not None:
            gamma = gamma + balls.from_floats(gamma_moves)
        gamma = gamma * scale[kept, None] / scale[aliased]
        shortest = _shortest(arb_mat, gamma, vectors * scale[kept, None], self._free)
        return shortest[self._order] / scale[:-1, None]

    def digits(self, basic: np.ndarray, shortest: np.ndarray) -> int:
        """Move Γ and b by their error bounds, and see how many digits of the result stay."""
        solution = self._solution
        if solution.bounds is None:
            return solution.digits
        if not self._dependencies.settled:
            return 0
        sensitivity = np.hypot.reduce(solution.r_inverse[self.kept], axis=1)
        errors = np.c_[self._dependencies.errors, sensitivity * solution.bounds.fit_errors[-1]]
        factors = np.random.default_rng(0).uniform(-2, 2, errors.shape)
        moves = np.nan_to_num(errors * (factors + np.sign(factors)))
        moved = self.apply((basic + balls.from_floats(moves[:, -1]))[:, None], moves[:, :-1])
        changes = np.abs(balls.to_double_double(moved[:, 0] - shortest)[0])
        floors = SMALL_SHARE * solution.norm[-1] / solution.norm[:-1]
        sizes = np.fmax(np.abs(balls.to_double_double(shortest)[0]), floors)
        error = np.fmax.reduce(changes / sizes, initial=0)
        return min(solution.digits, int(-math.log10(min(error + 2 * UNIT_ROUNDOFF, 1.0))))

    def fractions(self, gram: np.ndarray) -> list[Fraction]:
        """The shortest fit of an exact Gram matrix."""
        targets = [*self._aliased, len(gram) - 1]
        fits = regress_exactly(gram, self._solution.kept, targets)
        fits = np.frompyfunc(balls.to_rational, 1, 1)(fits)
        gamma = np.where(self._dependencies.real, fits[:, :-1], 0)
        shortest = _shortest(fmpq_mat, gamma, fits[:, -1:], self._free)
        return [balls.to_fraction(cell) for cell in shortest[self._order, 0]]


@np.errstate(all="ignore")
def minimum_norm(
    solution: Solution, free_intercept: bool = False, exact_gram: np.ndarray | None = None
) -> Solution:
    """Its `digits` falls below 14 where the dependencies are not known well enough."""
    p = len(solution.kept)
    if not solution.rank:
        zeros: list[Fraction | None] | None = [Fraction(0)] * p if solution.exact_coef else None
        return solution._replace(coef=np.zeros(p), unscaled_se=np.zeros(p), exact_coef=zeros)

    # R⁻¹'s columns are mapped as the coefficients are, so that their covariance follows.
    shortest = _MinimumNorm(solution, free_intercept)
    rows, l_inverse = np.r_[shortest.kept, p], solution.l_inverse.copy()
    with balls.precision(shortest.bits):
        basic = balls.from_double_double(l_inverse[:, rows][:, :, shortest.kept]).T
        mapped = shortest.apply(basic)
        l_inverse[:, rows, :p] = balls.to_double_double(mapped.T)
        digits = min(shortest.digits(basic[:, -1], mapped[:, -1]), 14)

    solution = solution._replace(l_inverse=l_inverse, is_minimum_norm=True)
    units = solution.scale[:p] / solution.scale[p]
    unscaled_se = np.hypot.reduce(solution.r_inverse, axis=1, initial=0.0) * units
    if exact_gram is None:
        coef = solution.working_coef * units
        return solution._replace(coef=coef, unscaled_se=unscaled_se, digits=digits)
    fractions = shortest.fractions(exact_gram)
    coef = np.array([rounded(value) for value in fractions])
    return solution._replace(coef=coef, unscaled_se=unscaled_se, exact_coef=[*fractions])


def shortest_change(solution: Solution, change: np.ndarray) -> np.ndarray:
    """A double-double change of the kept coefficients, spread as the minimum norm spreads them."""
    shortest, spread = _MinimumNorm(solution, free_intercept=False), np.zeros_like(change)
    with balls.precision(shortest.bits):
        mapped = shortest.apply(balls.from_double_double(change[:, shortest.kept, None]))
        spread[:, :-1] = balls.to_double_double(mapped[:, 0])
    return spread
