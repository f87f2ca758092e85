"""The columns less their effects, Z - D·A: their rows, their moments, and the errors in those.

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
from sumsq.numerics.absorbing.dummies import Dummies
from sumsq.numerics.absorbing.level_passes import EffectTable
from sumsq.numerics.absorbing.undemeaned import Undemeaned
from sumsq.numerics.block import Block, ColumnKey
from sumsq.numerics.factoring import LDL, decisions_for, factor
from sumsq.numerics.moments import accumulate
from sumsq.numerics.solution import response_rounding

S = TypeVar("S")

OUT_OF_RANGE = "The weights and values span too many magnitudes to absorb effects. Rescale them."

_FLOOR = 1e-26  # of a column's length before demeaning: no error need be less, as in a perfect fit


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
        effects = self.effects
        return self.rows.of_sample(lambda block, dummies: measure(effects.demeaned(block, dummies)))


class Demeaned:
    """The moments of Z - D·A, which the constructor makes a pass for.

    Each array holds a Euclidean length for each column, in the units of those moments. `norm` and
    `spread` are those before demeaning, and `lengths` those after it.
    """

    def __init__(
        self, rows: DemeanedRows, before: Undemeaned, errors: np.ndarray, threads: int | None
    ) -> None:
        """`errors` are those of D·A, in the units of `before`."""
        self.rows, self._threads = rows, threads
        self.moments = moments = accumulate(rows)
        if not moments.in_range:
            raise SumsqError(OUT_OF_RANGE)
        self.unweighted: Demeaned | None = None  # judges the rank, if heavy rows might hide it
        self.units = units = before.units_in(moments)
        self.errors = errors * units
        self.norm = before.norm * units
        self.spread = before.spread * units
        self.rank_tolerance = before.rank_tolerance * units
        self.lengths = np.sqrt(moments.record.diagonal()[1 : moments.dense])

        # The solver wants these two as shares of the columns that it is given.
        lengths = np.where(self.lengths > 0, self.lengths, np.inf)
        subtracting = 16 * len(rows.effects.columns.terms) * UNIT_ROUNDOFF**2 * before.norm
        state = moments.state[:, 1 : moments.dense]
        state[layout.ROUNDING] = self.rank_tolerance / lengths
        state[layout.INPUT_ERROR] = (before.input_error + subtracting) * units / lengths

    @property
    def columns(self) -> range:
        return range(1, self.moments.dense)

    def of_columns(self, values: np.ndarray, columns: Sequence[ColumnKey]) -> np.ndarray:
        return values[self.moments.places(columns) - 1]

    def factor(self, columns: Sequence[ColumnKey], ridge: float = 0.0) -> LDL:
        """The rank and the promise are judged by the columns' sizes before demeaning."""
        decisions = None
        if self.unweighted is not None:
            decisions = decisions_for(self.unweighted.factor(columns).kept)
        order = self.moments.places(columns)
        ldl = factor(self.moments.record, order, False, ridge, decisions, self._threads)
        ldl.norm[:] = self.of_columns(self.norm, columns)
        ldl.rank_tolerance[:] = self.of_columns(self.rank_tolerance, columns)
        ldl.rss_floor = response_rounding(ldl.norm[-1], ldl.rank_tolerance[-1]) ** 2
        ldl.suspects = 0
        ldl.reassess()
        return ldl

    def has_aliased_column(self) -> bool:
        """Whether the effects and the earlier columns explain any, the response included."""
        return not self.factor([*self.columns, -1]).kept.all()

    def fit_errors(self, ldl: LDL, columns: Sequence[ColumnKey]) -> tuple[np.ndarray, float]:
        """The error in what the earlier columns leave of each, and its norm once whitened."""
        errors = np.abs(ldl.l_inverse[0]) @ self.of_columns(self.errors, columns)
        return errors, math.sqrt(errors[:-1] ** 2 @ ldl.inverse_pivots[:-1])

    @np.errstate(all="ignore")
    def excess(self, row_goal: float) -> float:
        """How many times too large the errors are, for any regression among these columns."""
        ldl = self.factor(self.columns)
        errors, whitened = self.fit_errors(ldl, self.columns)
        left = np.sqrt(np.abs(ldl.d_lt[0].diagonal()))
        allowed = np.maximum(row_goal * left, _FLOOR * np.abs(ldl.l_inverse[0]) @ self.norm)
        of_rows = (errors / allowed)[np.append(ldl.kept, self.norm[-1] > 0)]

        least = layout.SMALL_SHARE * self.norm[-1] / self.norm[:-1]
        sizes = np.maximum(np.abs(ldl.l_inverse[0, -1, :-1]), least)
        relative = np.sqrt(ldl.unit_variances[:-1]) * whitened * errors[-1] / sizes
        # That is of the second order in the errors.
        of_coefficients = np.sqrt(relative[ldl.kept & (sizes > 0)] / (layout.COEF_GOAL / 4))
        return float(np.max([*of_rows, *of_coefficients], initial=0.0))
