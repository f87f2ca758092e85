"""Least squares with absorbed effects, as that of the demeaned columns (Frisch, Waugh, Lovell)."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, SupportsFloat

import numpy as np

from sumsq.linalg.factorization import Factorization
from sumsq.linalg.least_squares import Aliasing, RereadableProblem
from sumsq.numerics.absorbing.absorb import RowGoal, absorb
from sumsq.numerics.absorbing.cell_table import Incidence, LevelCells, MergedCells
from sumsq.numerics.absorbing.demeaned import Demeaned, DummyRows
from sumsq.numerics.absorbing.dummies import Dummies, DummyColumns, dummy_terms
from sumsq.numerics.absorbing.effect_values import (
    EffectValues,
    estimable_levels,
    random_null_vector,
    sorted_rows,
)
from sumsq.numerics.absorbing.effects_rank import EffectsRank
from sumsq.numerics.absorbing.level_passes import EffectTable
from sumsq.numerics.normal_equations import NormalEquations
from sumsq.numerics.precision import raise_precision
from sumsq.numerics.solution import Regression

if TYPE_CHECKING:
    from sumsq.numerics.exact_moments import ExactMoments

__all__ = [
    "AbsorbedProblem",
    "Absorption",
    "Dummies",
    "DummyColumns",
    "EffectTable",
    "EffectValues",
    "Incidence",
    "LevelCells",
    "MergedCells",
    "RowGoal",
    "absorbed_problem",
    "dummy_terms",
    "estimable_levels",
]


class Absorption(NamedTuple):
    """The effects on each column of a model. It holds no rows but their levels and weights."""

    incidence: Incidence
    effects: EffectTable
    rank: int
    rank_is_exact: bool

    def values(
        self, factorization: Factorization, positions: list[int], orders: list[np.ndarray]
    ) -> EffectValues:
        """For a regression of the columns at `positions`. `orders` sorts each effect's levels."""
        columns, high, low = self.effects
        low = low if low.size else np.zeros_like(high)
        effects = EffectTable(columns, high[:, positions], low[:, positions])
        return EffectValues.of(effects, factorization._solution, self.incidence, orders)

    def null_vector(self, orders: list[np.ndarray]) -> np.ndarray:
        rows = sorted_rows(self.incidence.columns, orders)
        return random_null_vector(self.incidence, None)[rows]


@dataclass(slots=True, kw_only=True)
class AbsorbedProblem(RereadableProblem):
    """The exact tier cannot undo the effects' errors, so `digits` says what the bounds reach."""

    demeaned: Demeaned
    effects_rank: EffectsRank
    dropped: int  # rows with a missing cell

    def solve(self, ridge: SupportsFloat = 0) -> Factorization:
        demeaned, columns = self.demeaned, self.model.columns
        equations = NormalEquations(self.moments, self.model, float(ridge), self.threads)
        ldl = demeaned.factor(columns, float(ridge))
        rank, is_exact = self.effects_rank
        if is_exact and not ridge and self.moments.nobs <= rank + ldl.kept.sum():  # no df are left
            ldl.rss = ldl.rss_error = 0.0
            ldl.reassess()
        if ldl.shortfall:
            ldl = raise_precision(ldl, equations, self.rows)
        errors, whitened = demeaned.fit_errors(ldl, columns)
        ldl.effect_error += whitened * errors[-1]
        ldl.variance_error += whitened**2
        ldl.reassess()
        total = float(demeaned.of_columns(demeaned.spread, columns)[-1]) ** 2
        solution = ldl.solution(self.moments, columns)
        return Factorization(solution._replace(dropped=self.dropped, absorbed=rank, tss=total))


def absorbed_problem(
    rows: DummyRows,
    incidence: Incidence,
    model: Regression,
    dropped: int,
    goal: RowGoal,
    threads: int | None,
) -> tuple[Absorption, AbsorbedProblem]:
    """The model's columns are the dense ones of the blocks, in order."""
    demeaned, rank = absorb(rows, incidence, model.provenance, goal, threads)
    problem = AbsorbedProblem(
        model,
        Aliasing.DROP,
        demeaned.moments,
        demeaned.rows,
        partial(_exact_pass, demeaned),
        threads,
        demeaned=demeaned,
        effects_rank=rank,
        dropped=dropped,
    )
    return Absorption(incidence, demeaned.rows.effects, *rank), problem


def _exact_pass(demeaned: Demeaned, *, equilibrate: bool = False) -> "ExactMoments":
    """`equilibrate` is ignored: under unequal weights, `Demeaned.unweighted` judges the rank."""
    from sumsq.numerics.exact_moments import exact_moments_of

    return exact_moments_of(demeaned.rows)
