"""Rows of a model matrix, as views of the arrays that they already lie in."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sumsq.errors import DATA_CHANGED, SumsqError
from sumsq.kernels import layout
from sumsq.threads import spans

S = TypeVar("S")

_DTYPE_CODES = {dtype: code for code, dtype in enumerate(layout.DTYPES)}
_DTYPE_CODES[np.dtype(bool)] = _DTYPE_CODES[np.dtype("u1")]
READABLE_DTYPES = frozenset(_DTYPE_CODES)

_OBJECT_HEAD, _integer_at = object.__basicsize__, ctypes.c_ssize_t.from_address
_NO_SLOTS = np.empty((0, 0), np.int32), np.empty(0, np.int64)
_CHUNK_CELLS = 1 << 18  # a chunk's temporaries stay in cache


def beyond_floats(values: np.ndarray) -> bool:
    """Whether these are integers that float64 might round."""
    is_long = values.dtype.kind in "iu" and values.itemsize == 8
    return is_long and max(int(values.max(initial=0)), -int(values.min(initial=0))) >= 2**53


def _address(array: np.ndarray) -> int:
    """`array.ctypes.data`, at a fifth of the cost. In NumPy's ABI it follows the object's head."""
    return _integer_at(id(array) + _OBJECT_HEAD).value


def _laid_out_alike(high: np.ndarray, low: np.ndarray) -> bool:
    same_strides = low.strides == high.strides or high.size <= 1
    return low.shape == high.shape and low.dtype == high.dtype and same_strides


class BadRow(Exception):
    """A block holds infinity or an impossible weight. Whoever made it knows how to say where."""


class Weighting(IntEnum):
    """What a block's `weights` are."""

    NONE = layout.UNWEIGHTED
    WEIGHTS = layout.WEIGHTS
    ERRORS = layout.ERRORS  # standard deviations σ, so that the weights are 1 / σ²


class ColumnView(NamedTuple):
    """One column, or a matrix of them, read in place. NaN marks a row to drop."""

    high: np.ndarray
    low: np.ndarray | None = None  # what float64 cannot hold, with the strides of `high`
    input_error: float = 0.0  # a bound on the relative error of high + low
    flags: int = 0  # layout.UNSHIFTED and layout.WHOLE_NUMBERS

    def take(self, rows: slice | np.ndarray) -> "ColumnView":
        low = None if self.low is None else self.low[rows]
        return ColumnView(self.high[rows], low, self.input_error, self.flags)


class Cell(NamedTuple):
    """A dummy column: dense column `covariate` at one combination of levels, and 0 elsewhere."""

    covariate: int  # 0, the column of ones, in a term of categories alone
    term: int
    levels: tuple[Any, ...]


class Indicator(NamedTuple):
    """All the dummy columns of one term. Each row is in one cell, so a code stands for them."""

    codes: np.ndarray  # each row's position in `cells`
    cells: Sequence[Cell]


# A dense column by position, where 0 is the column of ones and -1 the response; or a Cell.
ColumnKey = int | Cell


class Block(NamedTuple):
    rows: int
    columns: int  # the dense ones: a column of ones, then `views`, which end with the response
    views: Sequence[ColumnView]
    weights: np.ndarray | None = None
    weighting: Weighting = Weighting.NONE
    indicators: Sequence[Indicator] = ()
    has_intercept: bool = True  # only then may a constant be taken from a column

    def table(self) -> np.ndarray:
        """Addresses for the kernels, valid while this block lives.

        The kernels trust them, and the caller may have reshaped an array in place, so every view
        is checked against the block here.
        """
        views, rows, columns = self.views, self.rows, 1
        if self.weights is not None:
            views, columns = [*views, ColumnView(self.weights)], 0  # which are not a column
            if self.weights.ndim != 1:
                raise SumsqError(DATA_CHANGED)
        fields: list[int] = []
        for high, low, _, _ in views:
            shape, strides, dtype = high.shape, high.strides, _DTYPE_CODES.get(high.dtype)
            if len(shape) == 1:
                width, column_stride = 1, 0
            elif len(shape) == 2:
                width, column_stride = shape[1], strides[1]
            else:
                raise SumsqError(DATA_CHANGED)
            if shape[0] != rows or dtype is None or not (low is None or _laid_out_alike(high, low)):
                raise SumsqError(DATA_CHANGED)
            low_address = 0 if low is None else _address(low)
            fields += _address(high), strides[0], column_stride, width, dtype, low_address
            if layout.CHECK_BOUNDS:
                fields += *byte_bounds(high), *((0, 0) if low is None else byte_bounds(low))
            columns += width
        if columns != self.columns:
            raise SumsqError(DATA_CHANGED)
        return np.fromiter(fields, np.int64, len(fields)).reshape(len(views), layout.VIEW_FIELDS)

    def slots(self, place: Callable[[Cell], int]) -> tuple[np.ndarray, np.ndarray]:
        """For each indicator: the place of every row's cell, and the covariate."""
        if not self.indicators:
            return _NO_SLOTS
        slots = np.empty((len(self.indicators), self.rows), np.int32)
        for line, (codes, cells) in zip(slots, self.indicators, strict=True):
            one_each = codes.shape == line.shape and codes.dtype.kind in "iub"
            if not (one_each and 0 <= cells[0].covariate < self.columns):
                raise SumsqError(DATA_CHANGED)
            # Clipping keeps even the code of a missing row among the cells.
            np.array([place(cell) for cell in cells], np.int32).take(codes, out=line, mode="clip")
        return slots, np.array([each.cells[0].covariate for each in self.indicators], np.int64)

    def take(self, rows: slice | np.ndarray) -> "Block":
        views = [view.take(rows) for view in self.views]
        return Block(
            rows=len(views[0].high),
            columns=self.columns,
            views=views,
            weights=None if self.weights is None else self.weights[rows],
            weighting=self.weighting,
            indicators=[Indicator(codes[rows], cells) for codes, cells in self.indicators],
            has_intercept=self.has_intercept,
        )

    def chunks(self, width: int) -> Iterator[tuple[slice, "Block"]]:
        """Cut the block so that `width` new columns for one chunk take little memory."""
        most = max(_CHUNK_CELLS // width, 1024)
        if self.rows <= most:
            yield slice(0, self.rows), self
            return
        for start, stop in spans(self.rows, -(-self.rows // most)):
            yield slice(start, stop), self.take(slice(start, stop))


def block_of(high: np.ndarray, low: np.ndarray | None = None) -> Block:
    """An unweighted block whose columns are the rows of a matrix."""
    view = ColumnView(high.T, None if low is None else low.T)
    return Block(high.shape[1], len(high) + 1, [view], has_intercept=False)


class Rows(Protocol):
    """Data that can be read again."""

    def fold(self, step: Callable[[S | None, Block], S], merge: Callable[[S, S], S]) -> S:
        """Reduce all blocks to one state. States start as None, and merge in any grouping."""

    def of_sample(self, measure: Callable[[Block], S]) -> S:
        """Measure some of the rows, where they lie."""
