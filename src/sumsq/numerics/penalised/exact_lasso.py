"""The exact tier of a penalised fit: the active-set method in fractions. It needs no Numba."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE
from sumsq.numerics.ball_arithmetic import to_fraction
from sumsq.numerics.exact_moments import ExactMoments
from sumsq.numerics.exact_solver import independent_columns, rational_matrix
from sumsq.numerics.penalised.penalty import Penalty

_ROOT_BITS = 400  # to which a standard deviation is taken
_TIE = Fraction(1, 10**12)  # as in kernels/active_set.py


class ExactSolution(NamedTuple):
    slopes: np.ndarray
    intercept: Fraction
    rss: Fraction
    tss: Fraction
    interchangeable: int  # a column that shows the solution not to be unique, or -1


def _root(number: Fraction) -> Fraction:
    top, bottom = number.as_integer_ratio()
    return Fraction(math.isqrt(top * bottom << 2 * _ROOT_BITS), bottom << _ROOT_BITS)


def _solved(matrix: np.ndarray, active: np.ndarray, right: np.ndarray) -> np.ndarray:
    if not len(active):
        return np.empty(0, object)
    cells = rational_matrix(matrix[np.ix_(active, active)]).solve(rational_matrix(right[:, None]))
    return np.array([to_fraction(cell) for cell in cells.entries()], object)


class _ActiveSet:
    """Minimises ½·bᵀHb - cᵀb + Σ limit·|b|. The active columns are those whose slope is not 0."""

    def __init__(
        self,
        hessian: np.ndarray,
        products: np.ndarray,
        limits: np.ndarray,
        tolerances: np.ndarray,
        positive: bool,
    ) -> None:
        self.hessian, self.products, self.limits = hessian, products, limits
        self.tolerances, self.positive = tolerances, positive
        self.slopes = np.full(len(products), Fraction(0))

    @property
    def active(self) -> np.ndarray:
        return np.flatnonzero(self.slopes)

    def _move(self, direction: np.ndarray, most: Fraction | None) -> bool:
        """Go `most` along it, or until a slope reaches 0. Say whether one did."""
        has_kink = (self.limits > 0) | self.positive
        closing = np.flatnonzero((self.slopes * direction < 0) & has_kink)
        reaches = list(-self.slopes[closing] / direction[closing])
        share = min(reaches if most is None else [*reaches, most])
        self.slopes = self.slopes + share * direction
        return share != most

    def _descend(self) -> None:
        """To the optimum of the active columns."""
        is_blocked = True
        while is_blocked:
            active, target = self.active, self.slopes * 0
            products = self.products[active] - self.limits[active] * np.sign(self.slopes[active])
            target[active] = _solved(self.hessian, active, products)
            is_blocked = self._move(target - self.slopes, Fraction(1))

    def _entering(
        self, j: int, beside: Sequence[int] = ()
    ) -> tuple[np.ndarray, Fraction, Fraction]:
        """The direction that adds column j and keeps the active gradients, and its curvature.

        Last is the length within which that combination of the columns is input rounding.
        """
        active, direction = np.array([*self.active, *beside], int), self.slopes * 0
        direction[active] = -_solved(self.hessian, active, self.hessian[active, j])
        direction[j] = Fraction(1)
        return direction, self.hessian[j] @ direction, np.abs(direction) @ self.tolerances

    def _gradient_and_excess(self) -> tuple[np.ndarray, np.ndarray]:
        gradient = self.products - self.hessian[:, self.active] @ self.slopes[self.active]
        return gradient, (gradient if self.positive else np.abs(gradient)) - self.limits

    def _admit(self, response_norm: Fraction) -> bool:
        """Let in the column that is furthest past its limit. Say whether there was one."""
        gradient, excess = self._gradient_and_excess()
        for j in sorted(np.flatnonzero(excess > 0).tolist(), key=lambda j: -excess[j]):
            direction, curvature, negligible = self._entering(j)
            is_aliased = curvature <= negligible**2 and excess[j] <= 2 * negligible * response_norm
            if not (is_aliased and self.limits[j] == 0):
                most = excess[j] / curvature if curvature else None
                self._move(direction * np.sign(gradient[j]), most)
                return True
        return False

    def solve(self, response_norm: Fraction) -> None:
        self._descend()
        while self._admit(response_norm):
            self._descend()

    def interchangeable(self, response_norm: Fraction) -> int:
        """A column at its limit that could enter with no change to the fit, or -1."""
        gradient, excess = self._gradient_and_excess()
        slack = _TIE * self.limits + (self.limits == 0) * self.tolerances * response_norm
        signs = np.ones(len(gradient), int) if self.positive else np.sign(gradient * self.limits)
        tied: list[int] = []
        for j in np.flatnonzero((self.slopes == 0) & (excess >= -slack)).tolist():
            direction, curvature, negligible = self._entering(j, tied)
            if curvature > negligible**2:
                tied.append(j)
            elif all(signs[j] * direction[i] * signs[i] >= 0 for i in tied):
                return int(j)
        return -1


def solve_in_fractions(
    moments: ExactMoments,
    has_intercept: bool,
    penalty: Penalty,
    rational: bool,
    start: np.ndarray | None = None,
) -> ExactSolution:
    """`rational` takes the penalties as they print. `start` is a guess at the slopes."""
    lasso = Fraction(str(penalty.lasso) if rational else penalty.lasso)
    ridge = Fraction(str(penalty.ridge) if rational else penalty.ridge)
    first, weight_sum = int(has_intercept), moments.weight_sum
    raw = moments.gram[first:, first:]
    sums = moments.gram[0, 1:] if has_intercept else moments.sums
    centred = raw - np.outer(sums, sums / weight_sum)
    gram, p = centred if has_intercept else raw, len(raw) - 1

    variances = centred.diagonal()[:p] / weight_sum
    if not penalty.standardize:
        variances = np.full(p, Fraction(1))
    hessian = gram[:p, :p] + np.diag(ridge * variances)
    limits = np.array([weight_sum * lasso * _root(each) for each in variances], object)
    tolerances = np.full(p, Fraction(0))
    for j, share in enumerate(moments.rounding[first:-1].tolist() if not ridge else ()):
        squares = raw[j, j] if share > 0 else gram[j, j]  # whole numbers count by their spread
        tolerances[j] = Fraction(ALIAS_TOLERANCE if share < 0 else share) * _root(squares)

    search = _ActiveSet(hessian, gram[p, :p], limits, tolerances, penalty.positive)
    if start is not None and len(guessed := np.flatnonzero(np.isfinite(start) & (start != 0))):
        guessed = guessed[independent_columns(hessian[np.ix_(guessed, guessed)])]
        search.slopes[guessed] = list(map(Fraction, start[guessed].tolist()))
    response_norm = _root(gram[p, p])
    search.solve(response_norm)

    used = [*search.active, p]
    residual = np.append(-search.slopes, 1)[used]
    return ExactSolution(
        slopes=search.slopes,
        intercept=sums[used] @ residual / weight_sum * first,
        rss=residual @ gram[np.ix_(used, used)] @ residual,
        tss=gram[p, p],
        interchangeable=search.interchangeable(response_norm),
    )
