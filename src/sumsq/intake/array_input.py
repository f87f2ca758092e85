"""Lists, arrays and series as columns."""

import sys
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.linalg import READABLE_DTYPES
from sumsq.sources.base import array_names
from sumsq.sources.opening import collected, is_lazy, lazy_class

_SEQUENCES = list, tuple, range, np.matrix, np.memmap


def as_array(values: Any, name: str, exact: bool = False) -> np.ndarray:
    """An array of one or two dimensions. Cells that are not plain numbers stay as objects."""
    if type(values) is not np.ndarray and not isinstance(values, np.ma.MaskedArray):
        if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
            raise SumsqError(
                f"{name} is a sparse matrix. Pass {name}.toarray(), "
                "or use sumsq.sklearn.LinearRegression."
            )
        try:
            array = np.asarray(values)
        except ValueError:
            raise _ragged(values, name) from None
        if isinstance(values, list | tuple) and (exact or _blurs_types(array)):
            array = np.array(values, object)
        values = array
    if values.ndim not in (1, 2):
        got = f"has {values.ndim} dimensions"
        if values.ndim == 0:
            cell = values.item()
            got = "is missing" if cell is None else f"is of type {type(cell).__name__}"
        raise SumsqError(
            f"{name} {got}. Pass a list or an array with one row for each observation."
        )
    return values


def _blurs_types(array: np.ndarray) -> bool:
    """Whether NumPy may have turned numbers into text, or long integers into floats."""
    if array.dtype.kind == "f" and array.ndim == 2:
        return bool((np.abs(array) >= 2.0**53).any())
    return array.dtype.kind in "US"


def _ragged(rows: Any, name: str) -> SumsqError:
    widths = [len(row) if hasattr(row, "__len__") else None for row in rows]
    odd = next((r for r, width in enumerate(widths) if width != widths[0]), None)
    place = ""
    if odd is not None:
        first, other = (1 if widths[row] is None else widths[row] for row in (0, odd))
        place = f": row 0 has {first} values and row {odd} has {other}"
    return SumsqError(f"{name} is ragged{place}. Give every row the same number of plain values.")


def is_frame(values: Any) -> bool:
    return hasattr(type(values), "columns")  # asking a LazyFrame itself would warn


def is_column(values: Any) -> bool:
    """Whether this is one column of a frame library, whose type NumPy might lose."""
    library = type(values).__module__.partition(".")[0]
    return library in ("pandas", "polars", "pyarrow") and not is_frame(values)


def is_single(value: Any) -> bool:
    """Whether this is one cell, as opposed to a column of them."""
    return (
        value is None
        or np.isscalar(value)
        or isinstance(value, date | timedelta)
        or getattr(value, "shape", None) == ()
    )


def name_of(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name and is_column(values) else default


def columns_of_matrix(values: Any, name: str, exact: bool) -> dict[str, Any]:
    if is_column(values):
        return {name_of(values, "x1"): values}
    matrix = as_array(values, name, exact)
    columns = [matrix] if matrix.ndim == 1 else list(matrix.T)
    return dict(zip(array_names(len(columns)), columns, strict=True))


def responses_of(y: Any, exact: bool) -> dict[Any, Any]:
    """Each response by its key: a frame's column name, or a matrix's column number."""
    if lazy := lazy_class(y):
        if not lazy.is_remote:
            y = collected(y, ", ".join(lazy.open(y).names))
        elif not (is_frame(y) and getattr(y, "ndim", 1) == 2):
            return {"y": y}
    if is_column(y):
        return {name_of(y, "y"): y}
    if isinstance(y, Mapping):
        return dict(y)
    if is_frame(y):
        return {name: y[name] for name in getattr(y, "column_names", None) or y.columns}
    matrix = as_array(y, "y", exact)
    if matrix.ndim == 1 or matrix.shape[1] == 1:
        return {"y": matrix.reshape(-1)}
    return dict(enumerate(matrix.T))


def has_many_responses(X: Any, y: Any) -> bool:
    if type(y) is np.ndarray and y.ndim == 1:
        return False
    if isinstance(X, str) or is_lazy(y):
        return False
    if isinstance(y, list | tuple):
        return len(y) > 0 and isinstance(y[0], list | tuple | np.ndarray) and np.size(y[0]) > 1
    if isinstance(y, Mapping):
        return len(y) > 1
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def is_array_like(values: Any) -> bool:
    """Whether NumPy can take these values with no loss of names, masks or types."""
    return type(values) is np.ndarray or isinstance(values, _SEQUENCES)


def is_readable(array: np.ndarray) -> bool:
    """Whether the kernels can read it in place."""
    return array.dtype in READABLE_DTYPES
