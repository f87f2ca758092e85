"""From a user's object to its source. A new kind of source is one entry in `KINDS`."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import SumsqError
from sumsq.sources.base import LazySource, Source
from sumsq.sources.libraries import is_a

_NARWHALS_LIBRARIES = ("narwhals", "modin", "cudf")


class SourceKind(NamedTuple):
    recognises: Callable[[Any], bool]  # must not import the library: `is_a` does not
    source: str  # "module:Class", imported when the first such object arrives


def _is_structured_array(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None and data.ndim == 1


def _is_path(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _is_other_frame(data: Any) -> bool:
    library = type(data).__module__.partition(".")[0]
    if library not in _NARWHALS_LIBRARIES and not hasattr(data, "__narwhals_dataframe__"):
        return False
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        return frame.implementation.is_polars()
    return isinstance(frame, narwhals.DataFrame)


def _is_dask_collection(data: Any) -> bool:
    return "dask" in sys.modules and hasattr(data, "__dask_graph__")


def _is_of_spark(data: Any) -> bool:
    if is_a(data, "pyspark.sql", "DataFrame", "Column"):
        return True
    return is_a(data, "pyspark.pandas", "DataFrame", "Series")


def _instance_of(library: str, *classes: str) -> Callable[[Any], bool]:
    return lambda data: is_a(data, library, *classes)


# The first kind that recognises an object opens it, so the commonest come first.
KINDS = [
    SourceKind(lambda data: isinstance(data, Mapping), "sumsq.sources.frames:DictSource"),
    SourceKind(_instance_of("pandas", "DataFrame"), "sumsq.sources.frames:PandasSource"),
    SourceKind(_instance_of("polars", "DataFrame"), "sumsq.sources.frames:PolarsSource"),
    SourceKind(_instance_of("pyarrow", "Table", "RecordBatch"), "sumsq.sources.frames:ArrowSource"),
    SourceKind(_is_structured_array, "sumsq.sources.frames:StructuredArraySource"),
    SourceKind(_is_other_frame, "sumsq.sources.frames:NarwhalsSource"),
    SourceKind(_is_path, "sumsq.sources.files.source:Files"),
]
# Kinds whose class is a LazySource. They are apart since every y and weights= is tried on them.
LAZY_KINDS = [
    SourceKind(_instance_of("polars", "LazyFrame"), "sumsq.sources.lazy:LazyFrameSource"),
    SourceKind(_is_dask_collection, "sumsq.sources.dask:DaskSource"),
    SourceKind(
        _instance_of("duckdb", "DuckDBPyRelation", "DuckDBPyConnection"),
        "sumsq.sources.duckdb:Relation",
    ),
    SourceKind(_is_of_spark, "sumsq.sources.spark:SparkSource"),
]


@functools.cache
def _imported(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def table_source(data: Any, keep_empty_rows: bool = False) -> Source | None:
    """The source for anything that has named columns, and None for anything else."""
    if isinstance(data, Source):
        return data
    for kind in KINDS + LAZY_KINDS:
        if kind.recognises(data):
            return _imported(kind.source).open(data, keep_empty_rows)
    return None


def open_source(data: Any) -> Source:
    if (source := table_source(data)) is None:
        given = "nothing" if data is None else f"a {type(data).__name__}"
        raise SumsqError(
            f"A formula needs data with named columns, but got {given}. "
            "Pass a data frame, a dict of columns, or the path of a file."
        )
    return source


def extended(source: Source, columns: Mapping[str, Any]) -> Source:
    for name, values in columns.items():
        source = source.with_column(name, values)
    return source


def lazy_class(values: Any) -> type[LazySource] | None:
    """The class of source for values that are yet to be computed, and None for any others."""
    if type(values) is not np.ndarray:
        for kind in LAZY_KINDS:
            if kind.recognises(values):
                return _imported(kind.source)
    return None


def is_lazy(values: Any) -> bool:
    return lazy_class(values) is not None


def collected(values: Any, name: str) -> Any:
    """Values in memory, to be paired with other columns by position."""
    if (lazy := lazy_class(values)) is None:
        return values
    lazy.require_row_order(values, name)
    return lazy.collect(values)


def require_order(columns: Mapping[Any, Any]) -> None:
    """Refuse lazy columns that would be computed one by one, each in an order of its own."""
    for name, values in columns.items():
        if lazy := lazy_class(values):
            lazy.require_row_order(values, str(name))
