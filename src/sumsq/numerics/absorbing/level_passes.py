"""What a pass does with a block and its dummies: sum by level, or subtract the effects."""

from typing import NamedTuple

import numpy as np

from sumsq import kernels
from sumsq.errors import DATA_CHANGED, SumsqError
from sumsq.numerics.absorbing.dummies import Dummies, DummyColumns, aligned, whole_vectors
from sumsq.numerics.block import BadRow, Block, ColumnView

_NO_LOWS = np.empty((0, 0))


def _scratch(block: Block, columns: DummyColumns, dummies: Dummies) -> np.ndarray:
    if dummies.codes.shape != (columns.terms[-1].effect + 1, block.rows):
        raise SumsqError(DATA_CHANGED)
    extra = kernels.level_sums.SCRATCH + kernels.level_sums.ROWS * len(columns.terms)
    return kernels.panel.scratch(block.columns, extra)


class LevelSums:
    """DᵀW·Z. The terms that are not compensated are summed in plain float64."""

    def __init__(self, columns: DummyColumns, width: int, is_compensated: np.ndarray) -> None:
        self._columns, self._is_compensated = columns, is_compensated
        # Pages that are never written cost nothing.
        self._high, self._low = aligned(np.zeros, 2, columns.size, whole_vectors(width))

    def add(self, block: Block, dummies: Dummies, with_lows: bool) -> "LevelSums":
        columns = self._columns
        if kernels.level_sums.add_level_sums(
            block.table(), block.columns, int(block.weighting), np.array(columns.terms),
            dummies.codes, columns.entries(dummies), with_lows, self._is_compensated,
            self._high, self._low, _scratch(block, columns, dummies),
        ):  # fmt: skip
            raise BadRow
        return self

    def __add__(self, other: "LevelSums") -> "LevelSums":
        total = LevelSums(self._columns, self._high.shape[1], self._is_compensated)
        np.add(self._high, other._high, out=total._high)
        for rows in self._compensated():
            # Knuth's TwoSum: what the addition above has rounded away.
            one, another, both = self._high[rows], other._high[rows], total._high[rows]
            kept = both - one
            lost = (one - (both - kept)) + (another - kept)
            total._low[rows] = lost + (self._low[rows] + other._low[rows])
        return total

    def _compensated(self) -> list[slice]:
        pairs = zip(self._columns.terms, self._is_compensated, strict=True)
        return [term.columns for term, is_compensated in pairs if is_compensated]

    def rounded(self) -> np.ndarray:
        """The sums in float64, with the last column repeated to fill its vector. Call it once."""
        for rows in self._compensated():
            self._high[rows] += self._low[rows]
        return self._high


class EffectTable(NamedTuple):
    """A: the effect of each column of D on each dense column of a block, but the constant."""

    columns: DummyColumns
    high: np.ndarray
    low: np.ndarray = _NO_LOWS  # empty only if it comes from `on_grid`

    @classmethod
    def on_grid(
        cls, columns: DummyColumns, effects: np.ndarray
    ) -> tuple["EffectTable", np.ndarray]:
        """Round effects, in place, so that each row's add up exactly. That halves a pass.

        Also gives the most that a fitted value has moved, in each column.
        """
        errors = np.zeros(effects.shape[1])
        if columns.origins:
            return cls(columns, effects, np.zeros_like(effects)), errors
        if len(columns.terms) > 1:
            kernels.level_sums.round_to_grid(effects, len(columns.terms), errors)
        return cls(columns, effects), errors

    def plus(self, step: np.ndarray) -> "EffectTable":
        parts = np.zeros((3, 2, step.size))
        parts[0, 0], parts[1, 0] = self.high.ravel(), step.ravel()
        if self.low.size:
            parts[0, 1] = self.low.ravel()
        kernels.combine.elementwise(kernels.combine.ADD, *parts)
        return EffectTable(self.columns, *parts[2].reshape(2, *step.shape).copy())

    def demeaned(self, block: Block, dummies: Dummies) -> Block:
        """Z - D·A, in double-double. The block must have no indicators."""
        columns = self.columns
        if whole_vectors(block.columns - 1) != self.high.shape[1]:
            raise SumsqError(DATA_CHANGED)
        out = aligned(np.empty, 2, block.columns - 1, whole_vectors(block.rows))
        kernels.level_sums.subtract_effects(
            block.table(), np.array(columns.terms), dummies.codes, columns.entries(dummies),
            self.high, self.low, out, _scratch(block, columns, dummies),
        )  # fmt: skip
        high, low = out[:, :, : block.rows]
        return block._replace(views=[ColumnView(high.T, low.T)], has_intercept=False)
