"""Find the effects A to the accuracy that the promise needs, by iterative refinement.

An error in A moves each demeaned column along the dummies, and so at right angles to all the exact
ones. It enters their Gram matrix only by its square, but robust errors and residuals in full.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np

from sumsq.errors import SumsqError
from sumsq.kernels import layout
from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.absorbing.cell_table import Incidence
from sumsq.numerics.absorbing.dummies import Dummies
from sumsq.numerics.absorbing.effects_rank import EffectsRank, effects_rank
from sumsq.numerics.absorbing.effects_solver import UNEQUAL_WEIGHTS, EffectsSolver
from sumsq.numerics.absorbing.level_passes import EffectTable, LevelSums
from sumsq.numerics.absorbing.reduced_system import ReducedSystem
from sumsq.numerics.absorbing.undemeaned import Undemeaned
from sumsq.numerics.block import Block, ColumnKey
from sumsq.numerics.factoring import LDL, factor
from sumsq.numerics.moments import Moments, RunningMoments, accumulate
from sumsq.numerics.solution import Provenance
from sumsq.threads import together

S = TypeVar("S")

_ROW_GOAL = 1e-10  # for the 9 digits of robust errors
# A weak first stage, and the residuals of heavy rows, are small parts of their columns.
_CAREFUL_ROW_GOAL = 1e-17
_FLOOR = 1e-26  # of a column's length before demeaning, as for a perfect fit
_FIRST_REDUCTION = 3e-13
_FEW_ROWS = 32  # a level with no more needs no compensated sum at first
_MANY_CELLS = 100_000


class DummyRows(Protocol):
    """Data that can be read again, as blocks with no indicators, and their dummies."""

    def fold(
        self, step: Callable[[S | None, Block, Dummies], S], merge: Callable[[S, S], S]
    ) -> S: ...

    def of_sample(self, measure: Callable[[Block, Dummies], S]) -> S: ...


class DemeanedRows(NamedTuple):
    rows: DummyRows
    effects: EffectTable

    def fold(self, step: Callable[[S | None, Block], S], merge: Callable[[S, S], S]) -> S:
        return self.fold_with_dummies(lambda state, block, _: step(state, block), merge)

    def fold_with_dummies(
        self, step: Callable[[S | None, Block, Dummies], S], merge: Callable[[S, S], S]
    ) -> S:
        effects = self.effects  # a step that travels must not hold the rows

        def in_chunks(state: S | None, block: Block, dummies: Dummies) -> S:
            for rows, chunk in block.chunks(block.columns):
                own = dummies.take(rows)
                state = step(state, effects.demeaned(chunk, own), own)
            return cast(S, state)

        return self.rows.fold(in_chunks, merge)

    def of_sample(self, measure: Callable[[Block], S]) -> S:
        demeaned = self.effects.demeaned
        return self.rows.of_sample(lambda *rows: measure(demeaned(*rows)))


class Demeaned:
    """The moments of the demeaned columns. `errors` are the lengths of those in the effects."""

    def __init__(self, rows: DemeanedRows, before: Undemeaned, errors: np.ndarray) -> None:
        self.rows = rows
        self.moments = moments = accumulate(rows)
        if not moments.in_range:
            raise _out_of_range()
        units = before.units_in(moments)
        self.errors, self.norm = errors * units, before.norm * units
        self.rank_tolerance = before.rank_tolerance * units
        self.spread = before.spread * units

        # The solver wants these as shares of the columns that it is given.
        self.lengths = np.sqrt(moments.record.diagonal()[1 : moments.dense])
        lengths = np.where(self.lengths > 0, self.lengths, np.inf)
        subtracting = 16 * len(rows.effects.columns.terms) * UNIT_ROUNDOFF**2 * before.norm
        state = moments.state[:, 1 : moments.dense]
        state[layout.ROUNDING] = self.rank_tolerance / lengths
        state[layout.INPUT_ERROR] = (before.input_error + subtracting) * units / lengths

    def of_columns(self, values: np.ndarray, columns: Sequence[ColumnKey]) -> np.ndarray:
        return values[self.moments.places(columns) - 1]

    def judged(self, ldl: LDL, columns: Sequence[ColumnKey]) -> LDL:
        """Measure some factors against the columns as they were. That settles their rank."""
        ldl.norm[:] = self.of_columns(self.norm, columns)
        ldl.rank_tolerance[:] = self.of_columns(self.rank_tolerance, columns)
        rounded = max(ldl.rank_tolerance[-1] / layout.ALIAS_TOLERANCE, 1e-8 * ldl.norm[-1])
        ldl.rss_floor = (UNIT_ROUNDOFF * min(rounded, ldl.norm[-1])) ** 2
        ldl.suspects = 0
        ldl.reassess()
        return ldl

    def fit_errors(self, ldl: LDL, columns: Sequence[ColumnKey]) -> tuple[np.ndarray, float]:
        """The error in what the earlier columns leave of each, and its norm among the effects."""
        errors = np.abs(ldl.l_inverse[0]) @ self.of_columns(self.errors, columns)
        return errors, math.sqrt(errors[:-1] ** 2 @ ldl.inverse_pivots[:-1])

    @np.errstate(all="ignore")
    def excess(self, row_goal: float, threads: int | None) -> float:
        """How many times too large the errors are, for any regression among these columns."""
        columns = range(1, self.moments.dense)
        ldl = factor(self.moments.record, np.array(columns), threads=threads)
        errors, whitened = self.fit_errors(ldl, columns)
        left = np.sqrt(np.abs(ldl.d_lt[0].diagonal()))
        allowed = np.maximum(row_goal * left, _FLOOR * np.abs(ldl.l_inverse[0]) @ self.norm)
        of_rows = (errors / allowed)[np.append(ldl.kept, self.norm[-1] > 0)]

        least = layout.SMALL_SHARE * self.norm[-1] / self.norm[:-1]
        sizes = np.maximum(np.abs(ldl.l_inverse[0, -1, :-1]), least)
        relative = np.sqrt(ldl.unit_variances[:-1]) * whitened * errors[-1] / sizes
        of_coefficients = np.sqrt(relative[ldl.kept & (sizes > 0)] / (layout.COEF_GOAL / 4))
        return float(np.max([*of_rows, *of_coefficients], initial=0.0))


def _out_of_range() -> SumsqError:
    return SumsqError(
        "The weights and values span too many magnitudes to absorb effects. Rescale them."
    )


def absorb(
    rows: DummyRows,
    incidence: Incidence,
    provenance: Provenance,
    is_instrumented: bool,
    threads: int | None,
) -> tuple[Demeaned, EffectsRank]:
    is_large = incidence.cells.dummies.codes.size > _MANY_CELLS and threads != 1
    (solver, rank), (moments, sums) = together(
        lambda: _solver_and_rank(incidence, threads), lambda: _first_pass(rows, incidence), is_large
    )
    before = Undemeaned.of(moments, provenance)
    # The solver squares what it is given, so it works in the units of those moments.
    columns, width = incidence.columns, sums.shape[1]
    scale = _padded(before.scale, width)
    weight_unit = _weight_unit(incidence)
    length_unit = math.sqrt(weight_unit) / before.root_scale

    def solve(sums: np.ndarray, sum_errors: np.ndarray, reduction: float) -> tuple[np.ndarray, ...]:
        is_scaled = (scale != 1).any() or weight_unit != 1
        if is_scaled:
            sums *= scale * weight_unit
        step = solver.solve(sums, _padded(sum_errors * length_unit, width), reduction)
        if not np.isfinite(step.errors).all():
            raise _out_of_range()
        effects = step.effects / scale if is_scaled else step.effects
        return effects, step.errors[: len(before.norm)] / length_unit

    step, errors = solve(sums, _FEW_ROWS / 4 * UNIT_ROUNDOFF * before.norm, _FIRST_REDUCTION)
    effects, moves = EffectTable.on_grid(columns, step)
    errors = errors + moves[: len(errors)] * before.scale * math.sqrt(moments.weight_sum)
    demeaned = Demeaned(DemeanedRows(rows, effects), before, errors)
    needs_care = is_instrumented or solver.weight_ratio > UNEQUAL_WEIGHTS
    row_goal = _CAREFUL_ROW_GOAL if needs_care else _ROW_GOAL
    excesses: list[float] = []
    while (excess := demeaned.excess(row_goal, threads)) > 1:
        # Under unequal weights, a round may only uncover errors that the next one mends.
        if len(excesses) > 2 and excess > min(excesses[:-1]) / 10:
            if demeaned.excess(_ROW_GOAL, threads) <= 1:
                break
            solver.escalate()
            excesses.clear()
        excesses.append(excess)
        effects = demeaned.rows.effects
        lengths = demeaned.lengths / before.units_in(demeaned.moments)
        sum_errors = _sum_rounding(incidence, demeaned.moments.nobs) * lengths
        reduction = max(0.01 / excess, _FIRST_REDUCTION)
        step, errors = solve(_residual_sums(demeaned.rows), sum_errors, reduction)
        demeaned = Demeaned(DemeanedRows(rows, effects.plus(step)), before, errors)
    return demeaned, rank


def _padded(values: np.ndarray, width: int) -> np.ndarray:
    """As the sums by level are, with the last repeated."""
    return values[np.minimum(np.arange(width), len(values) - 1)]


def _weight_unit(incidence: Incidence) -> float:
    """A power of two that brings extreme weights near 1."""
    weights = incidence.cells.weights
    largest = 1.0 if weights is None else float(weights.max())
    if not 1e-290 < largest < 1e290:
        raise _out_of_range()
    return 1.0 if 1e-30 < largest < 1e30 else 2.0 ** -math.frexp(largest)[1]


def _solver_and_rank(
    incidence: Incidence, threads: int | None
) -> tuple[EffectsSolver, EffectsRank]:
    weights = incidence.cells.weights
    if weights is not None and (unit := _weight_unit(incidence)) != 1:
        weights = weights * unit
    system = ReducedSystem(incidence, weights, incidence.largest, threads)
    if system.others:
        _ = system.sorted_cells  # while the rows are being read
    return EffectsSolver(system), effects_rank(system)


def _sum_rounding(incidence: Incidence, nobs: int) -> float:
    """That of the residuals' sums, relative to their length."""
    if incidence.columns.origins:  # slopes that repeat other effects may do so only to rounding
        return UNIT_ROUNDOFF
    return UNIT_ROUNDOFF**2 * (8 + nobs)


def _first_pass(rows: DummyRows, incidence: Incidence) -> tuple[Moments, np.ndarray]:
    """The columns' own sums and squares, and DᵀW·Z."""
    State = tuple[RunningMoments, LevelSums]
    columns, is_merged = incidence.columns, incidence.cells.is_repeated is not None
    is_compensated = np.ones(len(columns.terms), bool)
    if not (is_merged or columns.origins):
        is_compensated[:] = [counts.cells.max() > _FEW_ROWS for counts in incidence.counts]

    def step(state: State | None, block: Block, dummies: Dummies) -> State:
        width = block.columns - 1
        running, sums = state or (
            RunningMoments(Moments(block.columns)),
            LevelSums(columns, width, is_compensated),
        )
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
