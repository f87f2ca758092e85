"""Noticing that the user's data has changed, from a sample of its rows."""

from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.sources.libraries import is_a

_CELLS = 512  # a column of up to this many is compared whole
_QUICKER_WHOLE = 20_000  # up to here, Arrow compares two columns sooner than they can be sampled


def changed_data() -> SumsqError:
    return SumsqError(
        "The data has changed since the fit, or is not the data that was fitted: its values, its "
        "shape or the order of its rows differ. Fit again, or use predict() for new rows."
    )


def unpaired(name: str) -> SumsqError:
    return SumsqError(
        f"{name!r} cannot be paired with the other columns by position: a lazy query that groups, "
        "joins, sorts, samples or calls a function may give its rows in another order at each run. "
        'Put all the columns in one query and name them, as in fit("y ~ x", query, weights="w"). '
        "Or run the query once, into a frame, and take them all from that."
    )


class ArraySample:
    """An array's shape, type and evenly spaced rows, as they were when this was made."""

    __slots__ = "_layout", "_owner", "_rows", "_shape", "_step"

    def __init__(self, array: np.ndarray) -> None:
        self._shape = array.shape
        self._step = step = array.size // _CELLS + 1
        self._rows = (array if step == 1 else array[::step]).copy("K")
        self._owner = owner = array.base
        self._layout = (owner.shape, owner.dtype) if isinstance(owner, np.ndarray) else None

    def matches(self, values: Any) -> bool:
        # The owner comes first: once that is resized, its views point to freed memory.
        owner = self._owner
        if isinstance(owner, np.ndarray) and (owner.shape, owner.dtype) != self._layout:
            return False
        shape = values.shape if hasattr(values, "shape") else (len(values),)
        return shape == self._shape and _same(self._rows, _every(values, self._step))


class ColumnSample:
    """The same for a list, or for one of pandas' own arrays."""

    def __init__(self, values: Any) -> None:
        self._length = len(values)
        self._step = self._length // _CELLS + 1
        rows = values[:: self._step]
        self._rows = rows if isinstance(rows, list | tuple) else rows.copy()

    def matches(self, values: Any) -> bool:
        return len(values) == self._length and _same(self._rows, _every(values, self._step))


class ArrowSample:
    """Arrow's memory is never written to, so its rows are picked only when they are compared."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def matches(self, values: Any) -> bool:
        then, rows = self._values, len(values)
        if rows <= _QUICKER_WHOLE and type(values) is type(then) and then.equals(values):
            return True
        step = rows // _CELLS + 1
        if rows != len(then):
            return False
        if _holds_polars_numbers(then) and _holds_polars_numbers(values):
            then, values = then.to_numpy(), values.to_numpy()  # polars would run a query to sample
        return _same(_every(then, step), _every(values, step))


def _holds_polars_numbers(values: Any) -> bool:
    return is_a(values, "polars", "Series") and values.dtype.is_numeric()


Sample = ArraySample | ColumnSample | ArrowSample


def sample_of(values: Any) -> Sample:
    if isinstance(values, np.ndarray):
        return ArraySample(values)
    if is_a(values, "polars", "Series"):
        return ArrowSample(values.clone())  # the caller may give the series other memory
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return ArrowSample(values)
    return ColumnSample(values)


def _every(values: Any, step: int) -> Any:
    return values if step == 1 else values[::step]


def _same(then: Any, now: Any) -> bool:
    """By value, so that a column may be converted, as from text to a category."""
    if type(then) is type(now) is np.ndarray and then.dtype == now.dtype != object:
        return then.tobytes() == now.tobytes()
    if type(then) is type(now) and hasattr(then, "equals") and then.equals(now):
        return True
    return _cells(then) == _cells(now)


def _cells(values: Any) -> list[Any]:
    """With None for every kind of missing cell, since NaN does not equal itself."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    return [None if type(cell).__name__ == "NAType" or cell != cell else cell for cell in values]
