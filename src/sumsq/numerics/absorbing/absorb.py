"""Find the effects A to the accuracy that the promise needs, by iterative refinement.

One pass sums the columns by level, the effects are solved for in float64, and a second pass forms
the moments of Z - D·A. That is enough for most data. Otherwise each further round sums what is left
by level, in double-double, and solves for a correction.
"""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, TypeVar

import numpy as np

from sumsq.errors import SumsqError
from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.absorbing.cell_table import Incidence
from sumsq.numerics.absorbing.demeaned import OUT_OF_RANGE, Demeaned, DemeanedRows, DummyRows
from sumsq.numerics.absorbing.dummies import Dummies
from sumsq.numerics.absorbing.effects_rank import EffectsRank, effects_rank
from sumsq.numerics.absorbing.effects_solver import EffectsSolver, Step
from sumsq.numerics.absorbing.level_passes import EffectTable, LevelSums
from sumsq.numerics.absorbing.reduced_system import ReducedSystem
from sumsq.numerics.absorbing.undemeaned import Undemeaned
from sumsq.numerics.block import Block, Weighting
from sumsq.numerics.moments import Moments, RunningMoments
from sumsq.numerics.solution import Provenance
from sumsq.threads import together

S = TypeVar("S")

_FEW_ROWS = 32  # a level with no more needs no compensated sum in the first pass
_MANY_CELLS = 100_000  # from here on, they are sorted while the rows are being read


class RowGoal(float, Enum):
    """The error allowed in a demeaned column, as a share of what the earlier ones leave of it."""

    ROBUST_ERRORS = 1e-10  # for their 9 digits
    INSTRUMENTS = 1e-13  # a weak first stage is a small part of its column
    LEVERAGES = 1e-17  # so are the residuals of heavy rows, and of rows whose leverage is near 1


def absorb(
    rows: DummyRows,
    incidence: Incidence,
    provenance: Provenance,
    goal: RowGoal,
    threads: int | None,
) -> tuple[Demeaned, EffectsRank]:
    """The columns less their effects, to within `goal`, and the rank of the dummies."""
    rounds = _Rounds(rows, incidence, incidence.cells.weights, provenance, threads)
    demeaned = rounds.first()
    if not rounds.solver.has_unequal_weights:
        return rounds.refined(demeaned, goal), rounds.rank

    demeaned = rounds.refined(demeaned, RowGoal.LEVERAGES)
    if demeaned.has_aliased_column():  # which may differ from the others only in light rows
        equal = _Rounds(_Unweighted(rows), incidence, incidence.cells.rows, provenance, threads)
        demeaned.unweighted = equal.refined(equal.first(), RowGoal.ROBUST_ERRORS)
        demeaned = rounds.refined(demeaned, RowGoal.LEVERAGES)
    return demeaned, rounds.rank


class _Rounds:
    """The rounds of refinement. The constructor makes the first pass; `weights` are the cells'."""

    def __init__(
        self,
        rows: DummyRows,
        incidence: Incidence,
        weights: np.ndarray | None,
        provenance: Provenance,
        threads: int | None,
    ) -> None:
        self._rows, self._columns, self._threads = rows, incidence.columns, threads
        self._weight_unit = _unit_of(weights)
        if weights is not None and self._weight_unit != 1:
            weights = weights * self._weight_unit

        def prepare() -> tuple[EffectsSolver, EffectsRank]:
            system = ReducedSystem(incidence, weights, incidence.largest, threads)
            return EffectsSolver(system), effects_rank(system)

        is_large = incidence.cells.dummies.codes.size > _MANY_CELLS and threads != 1
        (self.solver, self.rank), (self._moments, self._sums) = together(
            prepare, lambda: _first_pass(rows, incidence), is_large
        )
        self._before = Undemeaned.of(self._moments, provenance)

    def first(self) -> Demeaned:
        before = self._before
        sum_errors = _FEW_ROWS / 4 * UNIT_ROUNDOFF * before.norm
        step = self._solve(self._sums, sum_errors, enough=np.zeros_like(before.norm))
        effects, per_row = EffectTable.on_grid(self._columns, step.effects)
        # An error of at most r in each row has a length of at most r·√Σw.
        rounding = per_row[: len(before.scale)] * before.scale * math.sqrt(self._moments.weight_sum)
        rows = DemeanedRows(self._rows, effects)
        return Demeaned(rows, before, step.errors + rounding, self._threads)

    def refined(self, demeaned: Demeaned, goal: RowGoal) -> Demeaned:
        """Refine until the errors meet the goal. A stall brings in the next preconditioner."""
        excesses: list[float] = []
        while (excess := demeaned.excess(goal)) > 1:
            # Under unequal weights, a round may only uncover errors that the next one corrects.
            # So they have stalled only once two rounds together gain under one digit.
            has_stalled = len(excesses) > 2 and excess > min(excesses[:-1]) / 10
            if has_stalled and demeaned.excess(RowGoal.ROBUST_ERRORS) <= 1:
                break
            if has_stalled:
                self.solver.escalate()
                excesses.clear()
            excesses.append(excess)
            # The errors are only estimates, so the solver aims well below the goal.
            demeaned = self._next(demeaned, enough=demeaned.errors / demeaned.units / (20 * excess))
        return demeaned

    def _next(self, demeaned: Demeaned, enough: np.ndarray) -> Demeaned:
        sum_errors = UNIT_ROUNDOFF**2 * (8 + self._moments.nobs) * demeaned.lengths / demeaned.units
        step = self._solve(_residual_sums(demeaned.rows), sum_errors, enough)
        rows = DemeanedRows(self._rows, demeaned.rows.effects.plus(step.effects))
        better = Demeaned(rows, self._before, step.errors, self._threads)
        better.unweighted = demeaned.unweighted
        return better

    def _solve(self, sums: np.ndarray, sum_errors: np.ndarray, enough: np.ndarray) -> Step:
        """The solver squares what it is given, so extreme columns and weights are scaled for it."""
        count = len(self._before.scale)
        padded = np.minimum(np.arange(sums.shape[1]), count - 1)  # the sums repeat the last column
        scale = self._before.scale[padded]
        length_unit = math.sqrt(self._weight_unit) / self._before.root_scale
        is_scaled = (scale != 1).any() or self._weight_unit != 1
        if is_scaled:
            sums *= scale * self._weight_unit
        effects, errors = self.solver.solve(
            sums, sum_errors[padded] * length_unit, enough[padded] * length_unit
        )
        if not np.isfinite(errors).all():
            raise SumsqError(OUT_OF_RANGE)
        return Step(effects / scale if is_scaled else effects, errors[:count] / length_unit)


def _unit_of(weights: np.ndarray | None) -> float:
    """A power of two that brings extreme weights near 1."""
    if weights is None:
        return 1.0
    least, largest = float(weights.min()), float(weights.max())
    if not (least > 1e-290 and largest < min(1e290, least * 1e200)):
        raise SumsqError(OUT_OF_RANGE)
    return 1.0 if 1e-30 < largest < 1e30 else 2.0 ** -math.frexp(largest)[1]


def _first_pass(rows: DummyRows, incidence: Incidence) -> tuple[Moments, np.ndarray]:
    """The columns' own sums and squares, and DᵀW·Z."""
    State = tuple[RunningMoments, LevelSums]
    columns = incidence.columns
    is_compensated = np.ones(len(columns.terms), bool)
    if incidence.cells.rows is None and not columns.origins:
        is_compensated[:] = [counts.cells.max() > _FEW_ROWS for counts in incidence.counts]

    def step(state: State | None, block: Block, dummies: Dummies) -> State:
        width = block.columns - 1
        if state is None:
            state = (
                RunningMoments(Moments(block.columns)),
                LevelSums(columns, width, is_compensated),
            )
        running, sums = state
        running.add(block._replace(has_intercept=True), responses=width)
        return running, sums.add(block, dummies, with_lows=False)

    running, sums = rows.fold(step, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return running.total(), sums.rounded()


def _residual_sums(rows: DemeanedRows) -> np.ndarray:
    """DᵀW·(Z - D·A), summed in double-double."""
    columns = rows.effects.columns
    is_compensated = np.ones(len(columns.terms), bool)

    def step(sums: LevelSums | None, block: Block, dummies: Dummies) -> LevelSums:
        sums = sums or LevelSums(columns, block.columns - 1, is_compensated)
        return sums.add(block, dummies, with_lows=True)

    return rows.fold_with_dummies(step, LevelSums.__add__).rounded()


class _Unweighted(NamedTuple):
    """The same rows, with a weight of 1 for each that has any."""

    rows: DummyRows

    def fold(self, step: Callable[[S | None, Block, Dummies], S], merge: Callable[[S, S], S]) -> S:
        return self.rows.fold(
            lambda state, block, dummies: step(state, _unweighted(block), dummies), merge
        )

    def of_sample(self, measure: Callable[[Block, Dummies], S]) -> S:
        return self.rows.of_sample(lambda block, dummies: measure(_unweighted(block), dummies))


def _unweighted(block: Block) -> Block:
    if block.weights is None:
        return block
    return block._replace(weights=np.sign(block.weights), weighting=Weighting.WEIGHTS)
