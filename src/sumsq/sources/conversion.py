"""One column from memory: a list, an array, or a series of pandas, polars or pyarrow.

Each library is asked directly. Through narwhals, taking a column of 100 floats costs 10 to 18 times
as much (55 to 118 µs against 5 to 7), so four columns would triple the time of a small fit.
"""

import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.forks import require_polars
from sumsq.sources.base import ColumnValues, Labels, Numbers, Use
from sumsq.sources.cells import from_cells, from_coded
from sumsq.sources.codes import recode, without_unused
from sumsq.sources.column_request import LABEL_USES, ColumnRequest, row_at
from sumsq.sources.factorize import factorize, plain_level, relabel
from sumsq.sources.libraries import is_a, is_subclass
from sumsq.sources.pandas_metadata import arrow_periods, without_extension
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.times import from_times

_Converter = Callable[[Any, ColumnRequest], ColumnValues]

_PLAIN_NUMBERS = "df?" + np.typecodes["AllInteger"]  # the dtypes that need no converting


def to_column(
    values: Any, name: str, use: Use, exact: bool, notes: ReadingNotes | None = None
) -> ColumnValues:
    return read_rows(sliceable(values, name), ColumnRequest(name, use, exact, notes=notes))


def from_polars(
    series: Any, use: Use, exact: bool, locate: Callable[[int], str] = row_at
) -> ColumnValues:
    return read_rows(series, ColumnRequest(series.name, use, exact, locate))


def sliceable(values: Any, name: str) -> Any:
    """The column without its wrappers and without a copy, as something `read_rows` takes."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    if isinstance(values, list | tuple) or is_a(values, "polars", "Series"):
        return values
    if is_a(values, "pandas", "Series", "Index") and not is_a(values, "pandas", "MultiIndex"):
        values = values.array
    if is_a(values, "pandas.api.extensions", "ExtensionArray"):
        return _unwrap_pandas(values, name)
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        if frequency := getattr(values.type, "freq", None):
            return arrow_periods(values, frequency)
        # Chunks may each declare only some of the levels.
        in_chunks = getattr(values.type, "ordered", False) and hasattr(values, "chunks")
        return values.unify_dictionaries() if in_chunks else values
    if isinstance(values, range) and max(abs(values.start), abs(values.stop)) < 2**53:
        return np.arange(values.start, values.stop, values.step)
    if hasattr(values, "__array__"):
        array = values if is_a(values, "numpy.ma", "MaskedArray") else np.asarray(values)
        if array.ndim == 1 or array.shape[1:] == (1,):
            return array.reshape(len(array))
        found = f"has the shape {array.shape}" if array.ndim else "is a single value"
    elif isinstance(values, Collection) and not isinstance(values, str | bytes | Mapping | Set):
        return list(values)
    else:
        found = f"is of type {type(values).__name__}"
    raise SumsqError(f"Column {name!r} {found}. Give a list or array with one value for each row.")


def holds_objects(values: Any) -> bool:
    """Whether a sliceable column has no type of its own, so that only all its cells can tell."""
    if isinstance(values, np.ndarray):
        return values.dtype.kind == "O"
    if is_a(values, "polars", "Series"):
        return bool(values.dtype == sys.modules["polars"].Object)
    return isinstance(values, list | tuple)


def holds_dates(values: Any) -> bool:
    """Whether a sliceable column holds dates or times, by its type or its first cells."""
    if holds_objects(values):
        values = [cell for cell in values[:1000] if cell is not None][:10]
        return any(hasattr(cell, "toordinal") or type(cell) is np.datetime64 for cell in values)
    if is_a(values, "polars", "Series"):
        if isinstance(values.dtype, sys.modules["polars"].Extension):
            values = without_extension(values[:0])
        return values.dtype.base_type().__name__ in ("Date", "Datetime")
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return str(values.type).startswith(("date", "timestamp"))
    return values.dtype.kind == "M" or is_a(values.dtype, "pandas", "PeriodDtype")


def read_rows(values: Any, request: ColumnRequest) -> ColumnValues:
    """Convert a sliceable column, or a slice of one."""
    kind: type = type(values)
    column = _converter_for(kind)(values, request)
    if request.use not in LABEL_USES:
        return column
    if isinstance(column, Numbers):
        column = factorize(column.values, column.missing)
    if request.use is Use.TEXT:
        column = relabel(column, [str(level) for level in column.levels])
    return column


def read_category(values: Any, request: ColumnRequest, order: Sequence[Any] = ()) -> ColumnValues:
    """Convert a column that is a category whatever its type, unless numbers are asked for."""
    use = Use.CATEGORY if request.use is Use.AUTO else request.use
    column = read_rows(values, request._replace(use=use))
    if not order or not isinstance(column, Labels):
        return column
    codes, found, _ = without_unused(column)
    found = list(map(plain_level, found))
    levels = list(dict.fromkeys([*map(plain_level, order), *found]))
    places = {level: place for place, level in enumerate(levels)}
    return Labels(recode(codes, np.array([places[each] for each in found], np.intp)), levels, True)


@functools.cache
def _converter_for(kind: type) -> _Converter:
    if issubclass(kind, np.ndarray):
        return _read_numpy if kind is np.ndarray else _read_masked
    if issubclass(kind, list | tuple):
        return from_cells
    if is_subclass(kind, "polars", "Series"):
        return _read_polars
    return _read_arrow if is_subclass(kind, "pyarrow", "Array", "ChunkedArray") else _read_pandas


def _native(array: np.ndarray) -> np.ndarray:
    """In this machine's byte order and alignment, which the kernels need."""
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def _read_numpy(array: np.ndarray, request: ColumnRequest) -> ColumnValues:
    array = _native(array)
    if array.dtype.char in _PLAIN_NUMBERS:
        return Numbers(array)
    kind = array.dtype.kind
    if kind == "f":  # float16 and longdouble
        if request.exact or request.wants_labels:
            return from_cells(list(array), request)
        with np.errstate(over="ignore"):
            return Numbers(array.astype(np.float32 if array.itemsize < 4 else np.float64))
    if kind in "Mm":
        return from_times(array, request)
    if kind in "OUT":
        return from_cells(array.tolist(), request)
    raise request.unusable({"c": "complex numbers", "S": "binary data"}.get(kind, "nested values"))


def _read_masked(array: Any, request: ColumnRequest) -> ColumnValues:
    return _read_with_gaps(np.asarray(array.data), np.ma.getmaskarray(array), request)


def _read_with_gaps(array: np.ndarray, missing: np.ndarray, request: ColumnRequest) -> ColumnValues:
    kind = array.dtype.kind
    if kind in "cSV" or not missing.any():
        return _read_numpy(array, request)
    if kind in "iub":
        return Numbers(_native(array), missing)
    array = array.astype(array.dtype if kind in "fMm" else object)
    array[missing] = None  # NaN and NaT, in arrays that have them
    return _read_numpy(array, request)


def _unwrap_pandas(array: Any, name: str) -> Any:
    if is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        return sliceable(array.__arrow_array__(), name)
    if array.dtype.kind in "iufbM" or is_a(array, "pandas", "Categorical"):
        wraps_numpy = is_a(array, "pandas.arrays", "NumpyExtensionArray", "SparseArray")
        return np.asarray(array) if wraps_numpy else array
    return array if is_a(array, "pandas.arrays", "PeriodArray") else np.asarray(array)


def _read_pandas(array: Any, request: ColumnRequest) -> ColumnValues:
    if is_a(array, "pandas", "Categorical"):
        coded = Labels(array.codes, array.categories.tolist(), declared=True)
        return from_coded(coded, request, categorical=True)
    if is_a(array, "pandas.arrays", "PeriodArray"):
        array = array.to_timestamp()
    if array.dtype.kind == "M":
        zone = None if array.tz is None else str(array.tz)
        return from_times(np.asarray(array.tz_convert(None) if zone else array), request, zone)
    if not hasattr(array.dtype, "numpy_dtype"):
        return from_cells(list(array), request)
    values = array.to_numpy(array.dtype.numpy_dtype, na_value=array.dtype.numpy_dtype.type(0))
    return _read_with_gaps(values, array.isna(), request)


def _read_polars(series: Any, request: ColumnRequest) -> ColumnValues:
    dtype = series.dtype
    if dtype.is_float():
        return _read_numpy(series.to_numpy(), request)
    pl = sys.modules["polars"]
    if dtype.is_integer() or dtype == pl.Boolean:
        if str(dtype).endswith("128"):
            return from_cells(series.to_list(), request)
        if not series.null_count():
            return Numbers(series.to_numpy())
        return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    if dtype.is_temporal():
        times = series.cast(pl.Duration("ns")) if dtype == pl.Time else series
        return from_times(times.to_numpy(), request, getattr(dtype, "time_zone", None))
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return from_coded(_code_polars(series, pl), request, categorical=dtype != pl.String)
    if dtype.is_decimal() and not (request.exact or request.wants_labels):
        # Parsing rounds correctly, which dividing by the scale does not.
        return Numbers(series.cast(pl.String).cast(pl.Float64).to_numpy())
    if isinstance(dtype, pl.Extension):
        return _read_polars(without_extension(series), request)
    if dtype.is_nested() or dtype == pl.Binary:
        raise request.unusable(f"values of type {dtype}")
    return from_cells(series.to_list(), request)


def _code_polars(series: Any, pl: Any) -> Labels:
    require_polars()
    declared = series.dtype == pl.Enum
    if declared:
        levels = series.dtype.categories
    else:
        # A mapping of its own: polars' shared one lists the levels of every other column too.
        mapping = pl.Categories.random()
        series = series.cast(pl.String).cast(pl.Categorical(mapping))
        levels = mapping.to_series()
    codes = series.to_physical().cast(pl.Int32)
    codes = codes.fill_null(-1) if codes.has_nulls() else codes  # which runs a query: 0.1 ms
    return Labels(codes.to_numpy(), levels.to_list(), declared)


def _read_arrow(array: Any, request: ColumnRequest) -> ColumnValues:
    pa = sys.modules["pyarrow"]
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    dtype, types = array.type, pa.types
    if types.is_floating(dtype):
        return _read_numpy(array.to_numpy(zero_copy_only=False), request)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if not array.null_count:
            return Numbers(array.to_numpy(zero_copy_only=False))
        filled = array.fill_null(pa.scalar(0).cast(dtype)).to_numpy(zero_copy_only=False)
        return Numbers(filled, array.is_null().to_numpy(zero_copy_only=False))
    if types.is_time(dtype):
        array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(array.type):
        return from_times(array.to_numpy(zero_copy_only=False), request, getattr(dtype, "tz", None))
    categorical = types.is_dictionary(dtype)
    if categorical or dtype in (pa.string(), pa.large_string(), pa.string_view()):
        array = array.dictionary_encode()
        codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        coded = Labels(codes, array.dictionary.to_pylist(), array.type.ordered)
        return from_coded(coded, request, categorical)
    if types.is_decimal(dtype) and not (request.exact or request.wants_labels):
        return _read_arrow(array.cast(pa.string()).cast(pa.float64()), request)
    return from_cells(array.to_pylist(), request)
