"""Results as a frame of the library that the data came in.

narwhals.from_dict is not used: it copies a pandas frame's arrays, and takes 1.2 (polars) to 2.6
(pyarrow) times as long for 100 rows of 5 columns.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.sources.base import Labels


def make_table(
    columns: Mapping[str, np.ndarray | Sequence[Any] | Labels], library: str, index: Any = None
) -> Any:
    """A frame that shares the arrays where it can.

    A column given as `Labels` repeats its levels by code, with no Python object for each row.
    It has the type that a list of those levels would have, and is null where the code is -1.
    `index` labels the rows of a pandas frame.
    """
    try:
        table = {"pandas": _pandas, "polars": _polars, "pyarrow": _arrow}[library](columns)
    except UnicodeEncodeError as error:
        raise SumsqError(
            f"{error.object!r:.60} holds half a character, which no table can. It was probably "
            "read in the wrong encoding, so read the data again."
        ) from None
    if library == "pandas" and index is not None:
        # pandas refuses to group or sort by a name that is both a column and a level.
        table.index = index.set_names([None if name in columns else name for name in index.names])
    return table


def _pandas(columns: Mapping[str, Any]) -> Any:
    import pandas as pd

    def convert(column: Any) -> Any:
        if not isinstance(column, Labels):
            return column
        return pd.Series(column.levels).array.take(column.codes, allow_fill=True)

    return pd.DataFrame({name: convert(column) for name, column in columns.items()}, copy=False)


def _polars(columns: Mapping[str, Any]) -> Any:
    import polars as pl

    def convert(name: str, column: Any) -> Any:
        if not isinstance(column, Labels):
            is_objects = isinstance(column, np.ndarray) and column.dtype == object
            return pl.Series(name, column.tolist() if is_objects else column, strict=False)
        codes = pl.Series(column.codes)
        if (column.codes < 0).any():
            codes = codes.clone().scatter(np.flatnonzero(column.codes < 0), None)
        return convert(name, column.levels).gather(codes)

    return pl.DataFrame([convert(name, column) for name, column in columns.items()])


def _arrow(columns: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    def convert(column: Any) -> Any:
        if not isinstance(column, Labels):
            return pa.array(column)
        return pa.array(column.levels).take(pa.array(column.codes, mask=column.codes < 0))

    return pa.table({name: convert(column) for name, column in columns.items()})
