"""A least-squares problem, in each of the three ways that its rows may be at hand."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import TYPE_CHECKING, Protocol, SupportsFloat

import numpy as np

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.kernels.layout import RANK_UNCONFIRMED
from sumsq.linalg.factorization import PROMISED_DIGITS, Factorization
from sumsq.numerics import mixed_precision, rank
from sumsq.numerics.block import Rows
from sumsq.numerics.moments import Moments, accumulate
from sumsq.numerics.normal_equations import NormalEquations
from sumsq.numerics.penalised.penalty import Penalty
from sumsq.numerics.precision import raise_precision
from sumsq.numerics.solution import Regression, Solution

if TYPE_CHECKING:
    from sumsq.numerics.exact_moments import ExactMoments
    from sumsq.numerics.penalised.centred import CentredMoments


class ExactPass(Protocol):
    def __call__(self, *, equilibrate: bool = False) -> "ExactMoments":
        """A pass in fractions. With `equilibrate` the rows are made equal in size, not weighted."""


class Aliasing(Enum):
    """Which coefficients to give, where aliased columns let many fit equally well."""

    DROP = auto()
    MINIMUM_NORM = auto()
    MINIMUM_NORM_OF_SLOPES = auto()


@dataclass(slots=True)
class Problem(ABC):
    model: Regression
    aliasing: Aliasing

    @abstractmethod
    def solve(self, ridge: SupportsFloat = 0) -> Factorization:
        """Minimise Σ w·e² + ridge · Σ slope²."""

    @abstractmethod
    def solve_penalised(self, penalties: Sequence[Penalty]) -> list[Factorization]:
        """A fit for each. They may differ in `lasso` or in `ridge`, but in nothing else."""

    def _with_aliasing(self, solution: Solution, exact_gram: np.ndarray | None = None) -> Solution:
        if self.aliasing is Aliasing.DROP or solution.rank == len(solution.kept):
            return solution
        from sumsq.numerics.minimum_norm import minimum_norm

        return minimum_norm(solution, self.aliasing is Aliasing.MINIMUM_NORM_OF_SLOPES, exact_gram)


@dataclass(slots=True)
class RereadableProblem(Problem):
    """Solved from the moments, with further passes only if the error bounds ask for them."""

    moments: Moments
    rows: Rows
    exact_pass: ExactPass
    threads: int | None = None

    def solve(self, ridge: SupportsFloat = 0) -> Factorization:
        equations = NormalEquations(self.moments, self.model, float(ridge), self.threads)
        ldl = equations.factor()
        if shortfall := ldl.shortfall:
            ldl = raise_precision(ldl, equations, self.rows)
            shortfall = ldl.shortfall
        if not shortfall:
            solution = self._with_aliasing(ldl.solution(self.moments, self.model.columns))
            if solution.digits >= PROMISED_DIGITS:
                return Factorization(solution)
        return ExactProblem(self.model, self.aliasing, self.exact_pass).solve(ridge)

    def solve_penalised(
        self, penalties: Sequence[Penalty], centred: "CentredMoments | None" = None
    ) -> list[Factorization]:
        from sumsq.numerics.penalised import penalised_solutions as penalised

        columns, exact_moments = self.model.columns, functools.cache(self.exact_pass)
        solutions = penalised.from_moments(self.moments, columns, penalties, centred)
        for m, solution in enumerate(solutions):
            if solution.digits < PROMISED_DIGITS and len(columns) - 1 <= limits.EXACT_COLUMNS:
                solutions[m] = penalised.from_exact_moments(
                    exact_moments(), columns, penalties[m], rational=False, guess=solution.coef
                )
            elif solution.digits and solution.rss_error:
                solutions[m] = penalised.with_summed_rss(solution, self.moments, self.rows)
        return _if_solved(solutions)


@dataclass(slots=True)
class MixedPrecisionProblem(RereadableProblem):
    """Its `moments` were summed in floats. If refinement is not enough, they are summed again."""

    def solve(self, ridge: SupportsFloat = 0) -> Factorization:
        equations = NormalEquations(self.moments, self.model, float(ridge), self.threads)
        if ldl := mixed_precision.refined_factors(equations, self.rows):
            solution = ldl.solution(self.moments, self.model.columns)
            if solution.digits >= PROMISED_DIGITS:
                return Factorization(solution)
        precise = RereadableProblem(
            self.model,
            self.aliasing,
            accumulate(self.rows),
            self.rows,
            self.exact_pass,
            self.threads,
        )
        return precise.solve(ridge)


@dataclass(slots=True)
class OnePassProblem(Problem):
    """The rows are gone, so the result may fall short of the promise. It says by how much."""

    moments: Moments
    threads: int | None = None
    also_dropped: int = 0  # rows that never reached the moments

    def solve(self, ridge: SupportsFloat = 0) -> Factorization:
        equations = NormalEquations(self.moments, self.model, float(ridge), self.threads)
        ldl = equations.factor()
        if ldl.shortfall & RANK_UNCONFIRMED and rank.has_float32(ldl.rounding):
            ldl = equations.with_rank_of(self.moments.copy(), ldl)
        solution = self._with_aliasing(ldl.solution(self.moments, self.model.columns))
        if ridge and not math.isfinite(solution.rss):
            raise SumsqError(
                "The ridge exceeds a column's sum of squares by more than one pass can hold. "
                "Rescale the column, or use sumsq.fit on the files or frames."
            )
        return Factorization(solution._replace(dropped=solution.dropped + self.also_dropped))

    def solve_penalised(self, penalties: Sequence[Penalty]) -> list[Factorization]:
        from sumsq.numerics.penalised.penalised_solutions import from_moments

        solutions = from_moments(self.moments, self.model.columns, penalties)
        dropped = self.moments.dropped + self.also_dropped
        return _if_solved([each._replace(dropped=dropped) for each in solutions])


@dataclass(slots=True)
class ExactProblem(Problem):
    """Solved from the exact Gram matrix. This needs no Numba."""

    exact_pass: ExactPass
    rational: bool = False  # give the coefficients as fractions, and take a ridge as it prints

    def solve(self, ridge: SupportsFloat = 0) -> Factorization:
        return self.solve_with_moments(ridge)[0]

    def solve_penalised(self, penalties: Sequence[Penalty]) -> list[Factorization]:
        from sumsq.numerics.penalised.penalised_solutions import from_exact_moments

        if self.rational and any(each.lasso and each.standardize for each in penalties):
            raise SumsqError(
                "exact=True conflicts with a standardised lasso, since a standard deviation is no "
                "fraction. Leave exact=True out: the default keeps 14 digits."
            )
        moments, columns = self.exact_pass(), self.model.columns
        return _if_solved(
            [from_exact_moments(moments, columns, p, self.rational) for p in penalties]
        )

    def solve_with_moments(self, ridge: SupportsFloat) -> tuple[Factorization, "ExactMoments"]:
        from sumsq.numerics.exact_solver import solve_exactly

        penalty = Fraction(str(ridge)) if self.rational else Fraction(float(ridge))
        moments = self.exact_pass()
        solution = solve_exactly(
            moments, self.model, penalty, self.rational, lambda: self.exact_pass(equilibrate=True)
        )
        solution = self._with_aliasing(solution, moments.gram if self.rational else None)
        return Factorization(solution), moments


def _if_solved(solutions: Sequence[Solution]) -> list[Factorization]:
    if not all(each.digits for each in solutions):
        raise SumsqError(
            "The columns are too nearly dependent, or too different in size, for this penalty. "
            "Centre and rescale them, or raise the penalty."
        )
    return list(map(Factorization, solutions))
