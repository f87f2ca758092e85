"""Rows of a design, as the core sees them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sumsq.errors import DATA_CHANGED, SumsqError
from sumsq.kernels import layout
from sumsq.ratios import Ratio
from sumsq.threads import spans

S = TypeVar("S")

DTYPE_CODES = {dtype: code for code, dtype in enumerate(layout.DTYPES)}
DTYPE_CODES[np.dtype(bool)] = DTYPE_CODES[np.dtype("u1")]

_PIECE_CELLS = 1 << 18  # a piece's temporaries stay in cache


def beyond_floats(values: np.ndarray) -> bool:
    """Whether these are integers that float64 might round."""
    is_long = values.dtype.kind in "iu" and values.itemsize == 8
    return is_long and max(int(values.max(initial=0)), -int(values.min(initial=0))) >= 2**53


def _laid_out_alike(high: np.ndarray, low: np.ndarray) -> bool:
    same_strides = low.strides == high.strides or high.size <= 1
    return low.shape == high.shape and low.dtype == high.dtype and same_strides


class BadRow(Exception):
    """A block holds infinity or an impossible weight. Whoever made it knows how to say where."""


class ColumnView(NamedTuple):
    """One column, or a matrix of them, read in place. NaN marks a row to drop."""

    high: np.ndarray
    low: np.ndarray | None = None  # what float64 cannot hold, with the strides of `high`
    input_error: float = 0.0  # a bound on the relative error of high + low
    flags: int = 0  # layout.UNSHIFTED and layout.WHOLE_NUMBERS

    def take(self, rows: slice | np.ndarray) -> "ColumnView":
        return ColumnView(self.high[rows], None if self.low is None else self.low[rows], *self[2:])


class Cell(NamedTuple):
    """A column that equals dense column `carrier` at some levels, and is zero elsewhere."""

    carrier: int
    term: int
    levels: tuple[Any, ...]


class Indicator(NamedTuple):
    codes: np.ndarray  # each row's position in `cells`
    cells: Sequence[Cell]


# A dense column by position, where 0 is the column of ones and -1 the response; or a Cell.
ColumnKey = int | Cell


class Block(NamedTuple):
    rows: int
    columns: int  # the dense ones: a column of ones, then `runs`, which end with the response
    views: Sequence[ColumnView]
    weights: np.ndarray | None = None
    weighting: int = layout.UNWEIGHTED
    indicators: Sequence[Indicator] = ()
    batch: Any = None  # where the rows came from, for layers above the core

    def table(self) -> np.ndarray:
        """Addresses for the kernels, valid while this block lives.

        The kernels trust them, and the caller may have reshaped an array in place, so every run
        is checked against the block here.
        """
        runs = self.views if self.weights is None else [*self.views, ColumnView(self.weights)]
        lines, columns = [], 1 if self.weights is None else 0  # the weights are not a column
        for high, low, _, _ in runs:
            shape, strides, dtype = high.shape, high.strides, DTYPE_CODES.get(high.dtype)
            if len(shape) == 1:
                shape, strides = (shape[0], 1), (strides[0], 0)
            if len(shape) != 2 or shape[0] != self.rows or dtype is None:
                raise SumsqError(DATA_CHANGED)
            if low is not None and not _laid_out_alike(high, low):
                raise SumsqError(DATA_CHANGED)
            low_address = 0 if low is None else low.ctypes.data
            lines += [high.ctypes.data, *strides, shape[1], dtype, low_address]
            columns += shape[1]
            if layout.CHECK_BOUNDS:
                lines += [*byte_bounds(high), *((0, 0) if low is None else byte_bounds(low))]
        if columns != self.columns or (self.weights is not None and self.weights.ndim != 1):
            raise SumsqError(DATA_CHANGED)
        return np.array(lines, np.int64).reshape(-1, layout.VIEW_FIELDS)

    def slots(self, place: Callable[[Cell], int]) -> tuple[np.ndarray, np.ndarray]:
        """For each indicator: the place of every row's cell, and the carrier."""
        slots = np.empty((len(self.indicators), self.rows), np.int32)
        for line, (codes, cells) in zip(slots, self.indicators, strict=True):
            one_each = codes.shape == line.shape and codes.dtype.kind in "iub"
            if not (one_each and 0 <= cells[0].carrier < self.columns):
                raise SumsqError(DATA_CHANGED)
            # Clipping keeps even the code of a missing row among the cells.
            np.array([place(cell) for cell in cells], np.int32).take(codes, out=line, mode="clip")
        return slots, np.array([each.cells[0].carrier for each in self.indicators], np.int64)

    def take(self, rows: slice | np.ndarray) -> "Block":
        runs = [run.take(rows) for run in self.views]
        return Block(
            len(runs[0].high),
            self.columns,
            runs,
            None if self.weights is None else self.weights[rows],
            self.weighting,
            [Indicator(codes[rows], cells) for codes, cells in self.indicators],
        )

    def root_weights(self, root_scale: float) -> np.ndarray | float:
        """What each row is multiplied by in working units."""
        if self.weights is None:
            return root_scale
        weights = self.weights.astype(np.float64, copy=False)
        return (
            root_scale / weights
            if self.weighting == layout.ERRORS
            else np.sqrt(weights) * root_scale
        )

    def pieces(self, width: int) -> Iterator[tuple[slice, "Block"]]:
        """Cut the block so that `width` new columns for one piece take little memory."""
        most = max(_PIECE_CELLS // width, 1024)
        if self.rows <= most:
            yield slice(0, self.rows), self
            return
        for start, stop in spans(self.rows, -(-self.rows // most)):
            yield slice(start, stop), self.take(slice(start, stop))


def block_of(high: np.ndarray, low: np.ndarray | None = None) -> Block:
    """An unweighted block whose columns are the rows of a matrix, never to be shifted."""
    run = ColumnView(high.T, None if low is None else low.T, flags=layout.UNSHIFTED)
    return Block(high.shape[1], len(high) + 1, [run])


class ExactBlock(NamedTuple):
    """The rows that count, with every column of the model spelled out and the response last."""

    columns: Sequence[Ratio]
    weights: Ratio | None
    dropped: int
    # Per column: 0 if its values are exact, -1 if they are whole floats, else the alias tolerance.
    roughness: Sequence[float]


class Rows(Protocol):
    """Data that can be read again. States start as None, and may merge in any grouping."""

    def fold(self, step: Callable[[Any, Block], S], merge: Callable[[S, S], S]) -> S: ...

    def equilibration(self) -> np.ndarray:
        """`moments.equilibration_of` some of the rows."""
