"""Frames, dicts and paths as sources."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from sumsq.design.spec import array_names
from sumsq.errors import SumsqError
from sumsq.sources.base import Source
from sumsq.sources.frames import frame_source, with_columns
from sumsq.sources.lazy import collected
from sumsq.sources.purpose import is_a


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def require_order(columns: Mapping[Any, Any]) -> None:
    """Refuse Dask columns that would be computed one by one, each in an order of its own."""
    for name, values in columns.items() if "dask" in sys.modules else ():
        if is_dask(values):
            from sumsq.sources import dask

            dask.require_order(str(name), values)


def table_source(data: Any, keep_empty_rows: bool = False) -> Source | None:
    """The source for anything that has named columns."""
    if isinstance(data, Source):
        return data
    if isinstance(data, dict):
        require_order(data)
    if (source := frame_source(data)) is not None:
        return source
    paths = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        from sumsq.sources.files import read

        return read(data, keep_empty_rows=keep_empty_rows)
    if is_dask(data):
        from sumsq.sources.dask import DaskSource

        shape: Any = data.shape if hasattr(type(data), "shape") else ()
        width = shape[1] if shape[1:] else 1
        if not shape or width != width:
            raise SumsqError(
                f"This Dask {type(data).__name__} is not a table with known columns. "
                "Pass a Dask frame, or an array after compute_chunk_sizes()."
            )
        return DaskSource([(data, array_names(width))])
    return None


def extended(source: Source, extra: Mapping[str, Any]) -> Source:
    for name, values in extra.items():
        if is_a(values, "polars", "LazyFrame"):
            frame = collected(values, name)
            values = frame.to_series() if frame.width == 1 else frame
        if is_dask(values) or hasattr(source, "beside"):
            from sumsq.sources.dask import beside

            source = beside(source, name, values)
        else:
            source = with_columns(source, {name: values})
    return source


def open_source(data: Any) -> Source:
    if (source := table_source(data)) is None:
        given = "nothing" if data is None else f"a {type(data).__name__}"
        raise SumsqError(
            f"A formula needs data with named columns, but got {given}. "
            "Pass a data frame, a dict of columns, or the path of a file."
        )
    return source
