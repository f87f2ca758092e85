"""What a fit keeps of its absorbed effects: enough to predict, and to give residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sumsq import kernels
from sumsq.kernels.layout import NO_SLOPE, UNIT_ROUNDOFF
from sumsq.numerics.absorbing.cell_table import Incidence
from sumsq.numerics.absorbing.conjugate_gradients import weighted_squares
from sumsq.numerics.absorbing.dummies import Dummies, DummyColumns, whole_vectors
from sumsq.numerics.absorbing.effects_rank import most_components
from sumsq.numerics.absorbing.effects_solver import EffectsSolver
from sumsq.numerics.absorbing.level_passes import EffectTable
from sumsq.numerics.absorbing.reduced_system import ReducedSystem
from sumsq.numerics.block import Block, ColumnView
from sumsq.numerics.column_arithmetic import negated, parts_of, plus, times
from sumsq.numerics.projecting import matmul
from sumsq.numerics.solution import Solution

_NOT_ESTIMABLE = 1e-8  # the least share of the null vector that is more than its error


@dataclass(frozen=True)
class EffectValues:
    """The effects on the response, and on each aliased predictor.

    Once both are subtracted from new rows, the coefficients predict them, and the null vectors of
    the predictors tell which rows are estimable, as if the model had no effects.
    """

    table: EffectTable  # with a column for each of `places`
    places: Sequence[int]  # among a block's views: the aliased predictors, and -1

    @classmethod
    def of(
        cls, table: EffectTable, solution: Solution, incidence: Incidence, orders: list[np.ndarray]
    ) -> "EffectValues":
        """`table` has a column for each of the solution's. `orders` sorts each effect's levels."""
        places = [*np.flatnonzero(~solution.kept).tolist(), -1]
        # Those rows of L⁻¹ are the null vectors, and (-b, 1).
        scale = solution.scale / solution.scale[places, None]
        combinations = solution.l_inverse[:, places] * scale
        parts = matmul(combinations, np.array([table.high.T, table.low.T]))
        _normalise(parts[:, -1], table.columns, incidence, orders)
        rows = sorted_rows(table.columns, orders)
        high, low = parts[:, :, rows].transpose(0, 2, 1)
        columns = table.columns
        origins = [columns.origins[term.slope][orders[term.effect]] for term in columns.slope_terms]
        return cls(EffectTable(columns._replace(origins=origins), high, low), places)

    @cached_property
    def _padded(self) -> EffectTable:
        columns, *parts = self.table
        widths = (0, 0), (0, whole_vectors(len(self.places)) - len(self.places))
        return EffectTable(columns, *(np.ascontiguousarray(np.pad(part, widths)) for part in parts))

    def subtracted(self, block: Block, dummies: Dummies) -> Block:
        """The block must have a view for each column."""
        views = list(block.views)
        chosen = [views[place] for place in self.places]
        part = Block(block.rows, len(chosen) + 1, chosen)
        (both,) = self._padded.demeaned(part, dummies).views
        for k, place in enumerate(self.places):
            assert both.low is not None
            views[place] = ColumnView(both.high[:, k], both.low[:, k])
        return block._replace(views=views)

    def of_terms(self) -> list[np.ndarray]:
        """The response's effects for each term. A level's is its intercept, at variables of 0."""
        table = self.table
        parts = np.array([table.high[:, -1], table.low[:, -1]])
        return [
            _at_zero(parts, table.columns, term.effect).high
            if term.slope == NO_SLOPE
            else parts[0, term.columns]
            for term in table.columns.terms
        ]


def sorted_rows(columns: DummyColumns, orders: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([term.start + orders[term.effect] for term in columns.terms])


def _at_zero(parts: np.ndarray, columns: DummyColumns, effect: int) -> ColumnView:
    """a - Σ b·origin, for each level."""
    level, *slopes = columns.of_effect(effect)
    values = ColumnView(*parts[:, level.columns].copy())
    for term in slopes:
        shift = times(
            ColumnView(*parts[:, term.columns].copy()), ColumnView(-columns.origins[term.slope])
        )
        values = plus(values, shift)
    return values


def _normalise(
    parts: np.ndarray, columns: DummyColumns, incidence: Incidence, orders: list[np.ndarray]
) -> None:
    """Make each later effect 0 at its first level in each connected component.

    An earlier effect takes up the difference, so no fitted value changes.
    """
    codes = incidence.cells.dummies.codes
    for effect in range(len(orders) - 1, 0, -1):
        earlier, _ = most_components(incidence, effect)
        _, components = incidence.components(earlier, effect)
        labels, firsts = np.unique(components[orders[effect]], return_index=True)
        references = orders[effect][firsts][np.searchsorted(labels, components)]
        partners = np.empty(incidence.levels[earlier], np.int64)
        partners[codes[earlier]] = codes[effect]

        shifts = _at_zero(parts, columns, effect).take(references)
        for own, change in ((effect, negated(shifts)), (earlier, shifts.take(partners))):
            rows = columns.of_effect(own)[0].columns
            parts[:, rows] = parts_of(plus(ColumnView(*parts[:, rows].copy()), change))


def random_null_vector(incidence: Incidence, threads: int | None) -> np.ndarray:
    """Some v with D·v = 0. With probability 1, a new row d is estimable if and only if dᵀv = 0."""
    system = ReducedSystem(incidence, None, incidence.largest, threads)
    lanes, random = kernels.simd.LANES, np.random.default_rng(0)
    # An aliased slope is free. Each other column is drawn so as to move its rows by about 1.
    first, x = (np.zeros((rows, lanes)) for rows in (len(system.first_inverses), system.size))
    free = _random_column(random, first) * (system.first_inverses == 0)
    if system.others:
        cells = np.concatenate(
            [incidence.counts[system.others[t.effect]].cells for t in system.terms]
        )
        mean_squares = system.diagonal / cells[:, None]
        x = _random_column(random, x) / np.sqrt(np.where(mean_squares > 0, mean_squares, 1.0))
        rounding = 8 * UNIT_ROUNDOFF * np.sqrt(weighted_squares(x, system.diagonal))
        solver = EffectsSolver(system)
        for _ in range(2):  # take from x all that moves a fitted value
            x -= solver.solve_reduced(system.times(x), rounding, 0 * rounding).effects
    vector = system.joined(first, x)
    vector[system.rows_of(system.first)] += system.bases[system.first].old_effects(free)
    return vector[:, 0].copy()


def _random_column(random: np.random.Generator, like: np.ndarray) -> np.ndarray:
    table = np.zeros_like(like)
    table[:, 0] = random.standard_normal(len(table))
    return table


def estimable_levels(
    null_vector: np.ndarray, columns: DummyColumns, dummies: Dummies
) -> np.ndarray:
    """Which rows d have dᵀv = 0, to within the error of the null vector v."""
    rows = dummies.codes.shape[1]
    entries, products, sizes = columns.entries(dummies)[0, :, :rows], np.zeros(rows), np.ones(rows)
    for term in columns.terms:
        part = null_vector[term.columns][dummies.codes[term.effect]]
        if term.slope != NO_SLOPE:
            part *= entries[term.slope]
        products += part
        sizes += np.abs(part)
    return ~(np.abs(products) > _NOT_ESTIMABLE * sizes)
