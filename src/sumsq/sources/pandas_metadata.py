"""What pandas records in Arrow tables, Parquet and Feather: its index, categories and periods."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import SumsqError

# These names outlive the metadata, in a file that another library has rewritten.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
# Where pandas' name for a unit, now or before version 2.2, is not NumPy's.
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


class PandasMetadata(NamedTuple):
    index_columns: tuple[str, ...] = ()
    categoricals: Mapping[str, bool] = {}  # whether each is ordered
    periods: Mapping[str, str] = {}  # the frequency of each

    @classmethod
    def parse(cls, text: str | bytes | None) -> "PandasMetadata":
        """Metadata that is absent, or is not as pandas writes it, says nothing."""
        if not text:
            return cls()
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads(text)
            categoricals, periods = {}, {}
            for column in stored["columns"]:
                name = column.get("field_name", column["name"])
                if column["pandas_type"] == "categorical":
                    categoricals[name] = column["metadata"]["ordered"]
                elif column["numpy_type"].startswith("period["):
                    periods[name] = column["numpy_type"].removeprefix("period[").removesuffix("]")
            # A RangeIndex is described here, and has no column.
            index = tuple(name for name in stored["index_columns"] if isinstance(name, str))
            return cls(index, categoricals, periods)
        return cls()

    def index_among(self, names: Iterable[str]) -> list[str]:
        return [n for n in names if n in self.index_columns or _UNNAMED_INDEX.fullmatch(n)]

    def restore(self, name: str, column: Any) -> Any:
        """A column of an Arrow table, with the meaning that it had in the frame."""
        pa = sys.modules["pyarrow"]
        # Until pandas has registered its Arrow types, periods come as plain integers.
        if name in self.periods and column.type == pa.int64():
            return arrow_periods(column, self.periods[name])
        if name not in self.categoricals:
            return column
        array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if pa.types.is_dictionary(array.type):
            codes, levels = array.indices, array.dictionary
            if pa.types.is_struct(getattr(levels.type, "storage_type", levels.type)):
                levels = pa.array(arrow_categories(array))
        else:  # Parquet keeps a dictionary only for text
            from pyarrow import compute

            levels = array.drop_null().unique().sort()
            codes = compute.index_in(array, levels)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=True)


def arrow_categories(array: Any) -> list[Any]:
    """The levels of a dictionary array in their order, with intervals as pandas prints them."""
    levels = array.dictionary.to_pylist()
    if levels and isinstance(levels[0], dict):
        closed = getattr(array.dictionary.type, "closed", "right")
        return [_interval_text(level, closed) for level in levels]
    return levels


def arrow_periods(column: Any, frequency: str) -> Any:
    pa = sys.modules["pyarrow"]
    starts = period_starts(column.cast(pa.int64()).fill_null(0).to_numpy(), frequency)
    return pa.array(starts, mask=column.is_null().to_numpy(zero_copy_only=False))


def without_extension(series: Any) -> Any:
    """A polars series of periods as times, of intervals as a category, or else as it is stored."""
    pl = sys.modules["polars"]
    stored, details = series.ext.storage(), series.dtype.ext_metadata()
    if series.dtype.ext_name() == "pandas.period":
        starts = period_starts(stored.fill_null(0).to_numpy(), json.loads(details)["freq"])
        return pl.Series(series.name, starts).set(stored.is_null(), None)
    if series.dtype.ext_name() == "pandas.interval":
        distinct = stored.drop_nulls().unique().sort()
        texts = [_interval_text(each, json.loads(details)["closed"]) for each in distinct]
        return stored.replace_strict(distinct, texts, default=None, return_dtype=pl.Enum(texts))
    return stored


def period_starts(ordinals: np.ndarray, frequency: str) -> np.ndarray:
    """When each period begins. pandas counts periods from the one that holds 1970-01-01."""
    unit, _, last = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_IN:
        months_early = 11 - _MONTHS.index(last or "DEC")  # a fiscal year is named for its end
        starts = (ordinals * _MONTHS_IN[unit] - months_early).astype("M8[M]")
    elif unit == "W":
        starts = np.datetime64("1969-12-22") + 7 * ordinals + _WEEKDAYS.index(last or "SUN")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), ordinals)
    elif (unit := _NUMPY_UNITS.get(unit, unit)) in ("D", "h", "m", "s", "ms", "us", "ns"):
        starts = ordinals.astype(f"M8[{unit}]")
    else:
        raise SumsqError(f"Periods of {frequency!r} are not read. Convert them to timestamps.")
    return starts if unit == "ns" else starts.astype("M8[us]")


def _interval_text(ends: Mapping[str, Any], closed: str) -> str:
    opening = "[" if closed in ("left", "both") else "("
    closing = "]" if closed in ("right", "both") else ")"
    return f"{opening}{ends['left']}, {ends['right']}{closing}"
