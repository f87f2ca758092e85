"""Linear combinations of a model's columns, formed in double-double."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.numerics.block import BadRow, Block, Cell, ColumnKey, block_of


class _Arranged(NamedTuple):
    """The combinations in a block's order: dense columns, cells, and a zero for other cells."""

    state: np.ndarray  # as of a record, with only its scales
    combinations: np.ndarray
    cells: dict[Cell, int]


class Projection:
    """Turns blocks into factors[m] · Σⱼ combinations[m, j] · scale[j] · columns[j], for each m.

    `combinations` is double-double. Rows that a fit would leave out give NaN, and weights play no
    other part. The outputs `in_floats` are summed in float64, which is several times as quick.
    """

    def __init__(
        self,
        columns: Sequence[ColumnKey],
        scale: np.ndarray,
        combinations: np.ndarray,
        factors: np.ndarray | None = None,
        in_floats: np.ndarray | None = None,
    ) -> None:
        self.outputs = combinations.shape[1]
        self._in_floats = np.zeros(self.outputs, bool) if in_floats is None else in_floats
        self._columns, self._scale, self._combinations = columns, scale, combinations
        self._factors = np.ones(self.outputs) if factors is None else np.array(factors, np.float64)
        self._arranged: _Arranged | None = None

    def _arrange(self, dense: int) -> _Arranged:
        cells: dict[Cell, int] = {}
        places, sources = [], []  # of each column, and of the dense column with its values
        for key in self._columns:
            if isinstance(key, int):
                places.append(key % dense)
                sources.append(key % dense)
            else:
                places.append(cells.setdefault(key, dense + len(cells)))
                sources.append(key.covariate)
        state = np.zeros((layout.STATE_ROWS, dense + layout.TOTALS_CELLS))
        scales, combinations = state[layout.SCALE], self._combinations
        scales[:dense] = 1.0
        if np.count_nonzero(self._scale != 1):
            # A dense column that serves several cells is read at the most extreme of their scales.
            for source, scale in zip(sources, self._scale.tolist(), strict=True):
                if source and abs(math.log(scale)) > abs(math.log(scales[source])):
                    scales[source] = scale
            combinations = combinations * (self._scale / scales[sources])
        arranged = np.zeros((2, self.outputs, dense + len(cells) + 1))
        arranged[:, :, np.array(places)] = combinations
        return _Arranged(state, arranged, cells)

    def __call__(self, block: Block, parts: int = 1) -> np.ndarray:
        """An array of parts × outputs × rows. Ask for 2 parts to get the low ones too."""
        if self._arranged is None:
            self._arranged = self._arrange(block.columns)
        state, combinations, cells = self._arranged
        nowhere = block.columns + len(cells)
        slots, covariates = block.slots(lambda cell: cells.get(cell, nowhere))
        out = np.empty((parts, self.outputs, block.rows))
        work = kernels.panel.scratch(block.columns, 2 * kernels.panel.ROWS)
        if kernels.combine.project(
            block.table(), slots, covariates, state, int(block.weighting), combinations,
            self._factors, self._in_floats, out, work,
        ):  # fmt: skip
            raise BadRow
        return out


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The product of two double-double matrices."""
    inner = right.shape[1]
    if inner == 0:
        return np.zeros((2, left.shape[1], right.shape[2]))
    high, low = np.ascontiguousarray(right)
    return Projection(range(1, inner + 1), np.ones(inner), left)(block_of(high, low), parts=2)


def double_double(values: np.ndarray) -> np.ndarray:
    """Floats with low parts of zero."""
    both = np.zeros((2, *values.shape))
    both[0] = values
    return both
