"""Two-stage least squares: several regressions among the columns of one problem."""

import dataclasses
import functools
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sumsq.linalg.factorization import Factorization
from sumsq.linalg.least_squares import ExactProblem, RereadableProblem
from sumsq.numerics.block import ColumnKey
from sumsq.numerics.projecting import double_double
from sumsq.numerics.second_stage import Stages, second_stage
from sumsq.numerics.solution import ProjectedColumns, Provenance, Solution

if TYPE_CHECKING:
    from sumsq.numerics.exact_moments import ExactMoments

__all__ = ["ReducedForm", "Stages", "TwoStages", "regress"]


class ReducedForm(NamedTuple):
    """The instrumented columns and then the response, less what the exogenous columns explain.

    Stacked, these two have the same Gram matrix, so every classical test can be read off them.
    """

    explained: np.ndarray  # a row for each instrument: the effects of the first stages
    residual: np.ndarray  # triangular, with no row for a column that the earlier ones explain


class _Subset(NamedTuple):
    columns: Sequence[ColumnKey]
    provenance: Provenance


def _subset(problem: RereadableProblem | ExactProblem, positions: list[int]) -> _Subset:
    model = problem.model
    return _Subset([model.columns[j] for j in positions], model.provenance.take(positions[:-1]))


def regress(problem: RereadableProblem | ExactProblem, positions: list[int]) -> Factorization:
    """The last of these columns on the others."""

    def exact_pass(*, equilibrate: bool = False) -> "ExactMoments":
        return problem.exact_pass(equilibrate=equilibrate).take(positions)

    model = _subset(problem, positions)
    return dataclasses.replace(problem, model=model, exact_pass=exact_pass).solve()


class TwoStages:
    """The problem's columns are the predictors, the instruments and the response."""

    def __init__(self, problem: RereadableProblem | ExactProblem, stages: Stages) -> None:
        self._problem, self._stages = problem, stages
        self._exact_pass = functools.cache(problem.exact_pass)
        self.first = [self._regress([*stages.first_stage, j]) for j in stages.instrumented]
        self.ols = self._regress(stages.structural)
        # y on all the other columns: the last columns of its R are the reduced form.
        self._full_order = [*stages.first_stage, *stages.instrumented, -1]
        self._full = self._regress(self._full_order)._solution

        is_kept, exogenous = self.first[0].kept, stages.predictors - len(stages.instrumented)
        self.instruments = int(is_kept[exogenous:].sum())  # those that add something
        self.is_instrumented = self.ols.kept[stages.instrumented]  # False where it is aliased

    def _regress(self, positions: list[int]) -> Factorization:
        return regress(dataclasses.replace(self._problem, exact_pass=self._exact_pass), positions)

    def reduced_form(self) -> ReducedForm:
        """In the user's units, up to a common factor. Aliased instrumented columns are left out."""
        full, first = self._full, len(self._stages.first_stage)
        last_row = np.zeros(len(full.columns))
        last_row[-1] = float(full.rss) ** 0.5
        r = np.vstack([full.r, last_row])[:, first:] * (full.scale[-1] / full.scale[first:])
        # Row-major, as in a loaded fit, so that saving changes no digit of a test.
        r = np.ascontiguousarray(r[:, np.append(self.is_instrumented, True)])
        stop = int(full.kept[:first].sum())
        return ReducedForm(r[stop - self.instruments : stop], r[stop:])

    def unidentified(self) -> list[int]:
        """The instrumented columns whose first stage adds nothing to those before it."""
        full, first = self._full, len(self._stages.first_stage)
        tolerances = full.rank_tolerance[first:-1] * (full.scale[-1] / full.scale[first:-1])
        left = np.abs(np.linalg.qr(self.reduced_form().explained[:, :-1]).R.diagonal())
        positions = np.array(self._stages.instrumented)[self.is_instrumented]
        return positions[left <= tolerances[self.is_instrumented]].tolist()

    def second(self) -> Factorization:
        """The second stage: from the double-double moments, or exactly if those fall short."""
        problem, ols, solution = self._problem, self.ols._solution, None
        if isinstance(problem, RereadableProblem):
            columns, first_kept = problem.model.columns, self.first[0].kept
            solution = second_stage(problem.moments, columns, self._stages, first_kept, ols)
        if solution is None:
            solution = self._exact_second()
        unit = Fraction(solution.scale[-1] / ols.scale[-1] * solution.root_scale / ols.root_scale)
        return Factorization(
            solution._replace(
                dropped=ols.dropped,
                absorbed=ols.absorbed,
                tss=self.ols.tss * unit**2,
                tss_within=self.ols.tss_within * unit**2,
                projected=self._projected(solution),
            )
        )

    def _exact_second(self) -> Solution:
        from sumsq.numerics.exact_second_stage import projected_moments

        stages, ols, moments = self._stages, self.ols._solution, self._exact_pass(equilibrate=False)
        projected = projected_moments(moments, stages, self.first[0].kept, ols.kept.tolist())
        solution = self._solved_exactly(projected, stages.structural, ols)
        # The same cancellation has cost the reduced form its digits, so it is solved exactly too.
        self._full = self._solved_exactly(
            moments.take(self._full_order), self._full_order, self._full
        )
        digits = min(each.digits for each in (self.ols, *self.first)) if ols.absorbed else 15
        return solution._replace(digits=digits)

    def _solved_exactly(
        self, moments: "ExactMoments", positions: list[int], like: Solution
    ) -> Solution:
        from sumsq.numerics.exact_solver import solve_exactly

        is_rational = like.exact_coef is not None
        solution = solve_exactly(
            moments, _subset(self._problem, positions), Fraction(0), is_rational, like.kept
        )
        units = solution.scale / like.scale * (solution.root_scale / like.root_scale)
        return solution._replace(norm=like.norm * units, rank_tolerance=like.rank_tolerance * units)

    def _projected(self, second: Solution) -> ProjectedColumns:
        """Each predictor as a sum of the problem's columns: itself, or its first stage's fit."""
        stages, columns = self._stages, self._problem.model.columns
        scale = np.empty(len(columns))
        scale[stages.first_stage] = self.first[0]._solution.scale[:-1]
        scale[stages.structural] = second.scale
        as_given = np.eye(len(columns))[stages.structural]
        fitted = double_double(as_given)
        for j, stage in zip(stages.instrumented, self.first, strict=True):
            first = stage._solution
            units = first.scale[:-1] / scale[stages.first_stage] * (scale[j] / first.scale[-1])
            fitted[:, j] = 0.0
            fitted[:, j, stages.first_stage] = -first.l_inverse[:, -1, :-1] * units
        full, lengths = self._full, np.empty(len(columns))
        lengths[self._full_order] = full.column_lengths / full.scale / full.root_scale
        lengths = lengths * scale * second.root_scale
        return ProjectedColumns(columns, scale, lengths, fitted, self.first[0]._solution)
