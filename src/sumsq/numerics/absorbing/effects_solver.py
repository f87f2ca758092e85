"""Solves DᵀWD·A = sums in float64, and estimates the length ‖W^½·D·(A - exact A)‖ of its error."""

import math
from typing import NamedTuple

import numpy as np

from sumsq import kernels
from sumsq.errors import SumsqError
from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.absorbing.conjugate_gradients import (
    column_products,
    conjugate_gradients,
    weighted_squares,
)
from sumsq.numerics.absorbing.effects_rank import is_small
from sumsq.numerics.absorbing.preconditioners import (
    ApproximateCholesky,
    DenseFactor,
    Diagonal,
    Preconditioner,
)
from sumsq.numerics.absorbing.reduced_system import ReducedSystem

_UNEQUAL_WEIGHTS = 1e6  # from this ratio on, the light rows need care
_ROUNDING = 16 * UNIT_ROUNDOFF  # of a sum over cells, relative to its terms
_REDUCTION = 3e-13  # of the error, by one solve
_SAFETY = 3.0  # a factor on the estimated error, since that is no bound
_CHEAP_FACTOR = 10**9  # cells × levels²: about 0.1 s
_LAST_STEPS = 20_000  # for approximate Cholesky, if no preconditioner is left to try


class Step(NamedTuple):
    effects: np.ndarray
    errors: np.ndarray  # for each column


def _preconditioners(system: ReducedSystem, weight_ratio: float) -> list[type[Preconditioner]]:
    """In the order to try them."""
    dense: list[type[Preconditioner]] = [DenseFactor] if is_small(system) else []
    if weight_ratio <= _UNEQUAL_WEIGHTS:
        return [Diagonal, ApproximateCholesky, *dense]
    cells = system.incidence.cells.dummies.codes.shape[1]
    is_cheap = cells * system.size**2 < _CHEAP_FACTOR
    return dense if dense and is_cheap else [ApproximateCholesky, *dense]


class EffectsSolver:
    """It keeps to the cheapest preconditioner that has not failed it."""

    def __init__(self, system: ReducedSystem) -> None:
        self.system, weights = system, system.weights
        self.weight_ratio = 1.0 if weights is None else float(weights.max() / weights.min())
        self.has_unequal_weights = self.weight_ratio > _UNEQUAL_WEIGHTS
        self._rounding = _ROUNDING * max(basis.cancellation for basis in system.bases)
        self._kinds = _preconditioners(system, self.weight_ratio)
        if system.others:
            _ = system.sorted_cells  # now, since this may run beside a pass over the rows
            self.escalate()

    def escalate(self) -> None:
        """Go on to the next preconditioner."""
        if not (self._kinds and self.system.others):
            raise self._failure()
        self._precondition = precondition = self._kinds.pop(0)(self.system)
        # How much longer M⁻¹ makes rounding errors, which are like noise in each level's mean.
        diagonal, random = self.system.diagonal, np.random.default_rng(0)
        noise = random.uniform(-1, 1, (len(diagonal), kernels.simd.LANES)) * np.sqrt(diagonal)
        self._amplification = math.sqrt(max(3 * np.mean(noise * precondition(noise)), 1.0))

    def _failure(self) -> SumsqError:
        cause = "their levels are too weakly connected, or their slopes too nearly collinear"
        remedy = "Absorb fewer effects or slopes, and add the rest as terms."
        if self.has_unequal_weights:
            cause = f"the largest weight is {self.weight_ratio:.0e} times the smallest"
            remedy = "Leave out the rows of negligible weight, or cap the weights."
        return SumsqError(f"The absorbed effects did not converge: {cause}. {remedy}")

    def solve(self, sums: np.ndarray, sum_errors: np.ndarray, enough: np.ndarray) -> Step:
        """`sum_errors` are the lengths of each column's rounding, as if it were in the rows.

        It stops at an error that is small `enough`. Going further would chase the rounding of a
        slope that repeats other effects.
        """
        system = self.system
        first_sums, other_sums = system.split(sums)
        squares = weighted_squares(first_sums, system.first_inverses)
        if not system.others:
            effects = system.joined(first_sums, other_sums)
            return Step(effects, sum_errors + self._rounding * np.sqrt(squares))

        squares += weighted_squares(other_sums, system.inverses)
        rounding = sum_errors + self._rounding * np.sqrt(squares)
        x, errors = self.solve_reduced(system.right_side(first_sums, other_sums), rounding, enough)
        return Step(system.joined(first_sums, x), errors)

    def solve_reduced(
        self, right_side: np.ndarray, rounding: np.ndarray, enough: np.ndarray
    ) -> Step:
        """S·x = `right_side`, with one preconditioner after another until it converges."""
        system = self.system
        while True:
            precondition, is_last = self._precondition, not self._kinds
            # A direction that only light rows decide can be this much further off than it seems.
            hidden = 1.0 if precondition.follows_weights else math.sqrt(self.weight_ratio)
            floor = np.maximum(rounding * self._amplification, enough / (_SAFETY * hidden))
            is_unlimited = is_last and isinstance(precondition, ApproximateCholesky)
            solved = conjugate_gradients(
                system.times,
                precondition,
                right_side,
                _REDUCTION / hidden,
                floor,
                _LAST_STEPS if is_unlimited else precondition.most_steps,
                is_patient=not isinstance(precondition, Diagonal),
            )
            if solved:
                break
            self.escalate()

        # The steps' own products are rounded too. Rounding x itself errs only along the dummies.
        step_length = np.sqrt(np.abs(column_products(solved.x, right_side)))
        rounding = rounding + self._rounding * step_length
        size = np.sqrt(weighted_squares(solved.x, system.diagonal))
        errors = solved.residual * hidden + rounding * max(self._amplification, hidden)
        return Step(solved.x, _SAFETY * solved.understatement * errors + self._rounding * size)
