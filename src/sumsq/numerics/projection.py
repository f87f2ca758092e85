"""Linear combinations of a design's columns, formed in double-double."""

import math
from collections.abc import Sequence

import numpy as np

from sumsq.kernels import combine, layout
from sumsq.kernels.panel import ROWS, scratch
from sumsq.numerics.block import BadRow, Block, Cell, ColumnKey, block_of


class Projection:
    """Turns blocks into gains[m] * Σ_j combinations[:, m, j] * scale[j] * columns[j].

    `combinations` has high and low parts on its first axis. Rows that a fit would leave out
    give NaN, and weights play no other part.
    """

    def __init__(
        self,
        columns: Sequence[ColumnKey],
        scale: np.ndarray,
        combinations: np.ndarray,
        gains: np.ndarray | None = None,
    ) -> None:
        self.outputs = combinations.shape[1]
        self._gains = np.ones(self.outputs) if gains is None else np.array(gains, np.float64)
        self._given = columns, scale, combinations
        self._arranged: tuple[np.ndarray, np.ndarray, dict[Cell, int]] | None = None

    def _arrange(self, dense: int) -> tuple[np.ndarray, np.ndarray, dict[Cell, int]]:
        """Order the columns as blocks do: dense ones, cells, and a zero for other cells."""
        columns, scale, combinations = self._given
        cells: dict[Cell, int] = {}
        places = [
            c % dense if isinstance(c, int) else cells.setdefault(c, dense + len(cells))
            for c in columns
        ]
        readers = [c % dense if isinstance(c, int) else c.carrier for c in columns]
        state = np.zeros((layout.STATE_ROWS, dense + layout.TOTALS_CELLS))
        scales = [1.0] * dense
        for reader, own in zip(readers, scale.tolist(), strict=True):
            if reader and abs(math.log(own)) > abs(math.log(scales[reader])):
                scales[reader] = own
        state[layout.SCALE, :dense] = scales
        arranged = np.zeros((2, self.outputs, dense + len(cells) + 1))
        arranged[:, :, places] = combinations * (scale / state[layout.SCALE, readers])
        return state, arranged, cells

    def __call__(self, block: Block, parts: int = 1) -> np.ndarray:
        """An array of parts × outputs × rows. Ask for 2 parts to get the low ones too."""
        if self._arranged is None:
            self._arranged = self._arrange(block.columns)
        state, arranged, cells = self._arranged
        nowhere = block.columns + len(cells)
        slots, carriers = block.slots(lambda cell: cells.get(cell, nowhere))
        out = np.empty((parts, self.outputs, block.rows))
        work = scratch(block.columns, 2 * ROWS)
        if combine.project(
            block.table(), slots, carriers, state, block.weighting, arranged, self._gains, out, work
        ):
            raise BadRow
        return out


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The product of two matrices, each with high and low parts on its first axis."""
    inner = right.shape[1]
    if inner == 0:
        return np.zeros((2, left.shape[1], right.shape[2]))
    right = np.ascontiguousarray(right)
    return Projection(range(1, inner + 1), np.ones(inner), left)(block_of(right[0], right[1]), 2)


def double_double(values: np.ndarray) -> np.ndarray:
    """Floats with low parts of zero."""
    both = np.zeros((2, *values.shape))
    both[0] = values
    return both
