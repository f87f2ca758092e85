"""Tables in memory as sources: frames, dicts of columns, and structured arrays."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sumsq.errors import SumsqError, counted
from sumsq.sources.base import (
    Batch,
    Part,
    Request,
    Source,
    Wrapper,
)
from sumsq.sources.changes import ArrowSample
from sumsq.sources.columns import Table
from sumsq.sources.lazy import Query
from sumsq.sources.purpose import is_a
from sumsq.sources.series import sliceable

_NARWHALS_LIBRARIES = ("narwhals", "modin", "cudf")


def frame_source(data: Any) -> Source | None:
    """The source for a table in memory, or None if `data` is not one."""
    if isinstance(data, Mapping):
        return _Dict(data)
    if isinstance(data, np.ndarray):
        return _Records(data) if data.dtype.names and data.ndim == 1 else None
    if is_a(data, "pandas", "DataFrame"):
        return _Pandas(data)
    if is_a(data, "polars", "DataFrame"):
        return _Polars(data)
    if is_a(data, "polars", "LazyFrame"):
        return Query(data)
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return _Arrow(data)
    library = type(data).__module__.partition(".")[0]
    if library in _NARWHALS_LIBRARIES or hasattr(data, "__narwhals_dataframe__"):
        return _through_narwhals(data)
    return None


def with_columns(source: Source, extra: Mapping[str, Any]) -> Source:
    """`source` plus columns from memory, which `find` knows but `names` does not list."""
    if not extra:
        return source
    if isinstance(source, Query):
        source.require_order(next(iter(extra)))
    return _Extended(source, _Dict(extra))


def column_source(name: str, values: Any) -> Source:
    """A single column as a table. That of a pandas series gives its results in pandas."""
    source = _Dict({name: values})
    if is_a(values, "pandas", "Series"):
        source.library = "pandas"
    return source


def index_of(source: Source) -> Any:
    """The pandas index of a source's rows, or None if they have none."""
    if isinstance(source, Table | _Extended):
        return first_index(thing for _, thing in source.indexed())
    return source.index() if hasattr(source, "index") else None


def first_index(things: Iterable[Any]) -> Any:
    indexes = (thing.index for thing in things if is_a(thing, "pandas", "Series", "DataFrame"))
    return next(indexes, None)


def require_same_index(**things: Any) -> None:
    """Refuse pandas inputs that pandas would align differently from their order."""
    _require_same_index(things.items())


def _require_same_index(things: Iterable[tuple[Any, Any]]) -> None:
    if "pandas" not in sys.modules:
        return
    indexed = [pair for pair in things if is_a(pair[1], "pandas", "Series", "DataFrame")]
    for name, thing in indexed[1:]:
        first_name, first = indexed[0]
        if len(thing) == len(first) and not thing.index.equals(first.index):
            raise SumsqError(
                f"The pandas indexes of {first_name!r} and {name!r} disagree, so it is unclear "
                "which rows belong together. Align them with .reindex(), or pass .to_numpy() "
                "to pair the rows by position."
            )
        _require_same_length(first_name, len(first), name, len(thing))


def _require_same_length(first: str, expected: int, name: str, rows: int) -> None:
    if rows != expected:
        raise SumsqError(
            f"{name!r} has {counted(rows, 'row')}, but {first!r} has {expected:,}. "
            "Give each of them one value for every row."
        )


def _through_narwhals(data: Any) -> Source | None:
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        return None
    if frame.implementation.name in ("PANDAS", "POLARS", "PYARROW"):
        return frame_source(frame.to_native())
    return _Narwhals(frame) if isinstance(frame, narwhals.DataFrame) else None


class _Dict(Table):
    def _keys(self) -> Sequence[Any]:
        return list(self.data)

    def _count_rows(self) -> int:
        self._columns = list(map(sliceable, self.data.values(), self.names))
        rows = len(self._columns[0]) if self._columns else 0
        for name, column in zip(self.names, self._columns, strict=True):
            _require_same_length(self.names[0], rows, name, len(column))
        _require_same_index(self.indexed())
        return rows

    def _column(self, place: int) -> Any:
        return self._columns[place]

    def indexed(self) -> list[tuple[Any, Any]]:
        return [pair for pair in self.data.items() if type(pair[1]) not in (list, np.ndarray)]


class _Records(Table):
    def _keys(self) -> Sequence[Any]:
        return self.data.dtype.names

    def _column(self, place: int) -> Any:
        return sliceable(self.data[self.names[place]], self.names[place])

    def dates(self) -> list[str]:
        return [name for name in self.names if self.data.dtype[name].kind == "M"]


class _Pandas(Table):
    library = "pandas"

    def _keys(self) -> Sequence[Any]:
        return self.data.columns.tolist()

    def _column(self, place: int) -> Any:
        # pandas' own accessor is private, but 15 times as fast as building a Series.
        fetch = getattr(self.data, "_get_column_array", None)
        return sliceable(fetch(place) if fetch else self.data.iloc[:, place], self.names[place])


class _Polars(Table):
    _sample_of = ArrowSample  # each series is made here, so needs no clone

    def _column(self, place: int) -> Any:
        return self.data.to_series(place)


class _Arrow(Table):
    library = "pyarrow"

    def _keys(self) -> Sequence[Any]:
        return self.data.schema.names

    def _column(self, place: int) -> Any:
        return sliceable(self.data.column(place), self.names[place])


class _Narwhals(Table):
    def _column(self, place: int) -> Any:
        series = self.data[:, place]
        is_pandas_like = series.implementation.is_pandas_like()
        return sliceable(series.to_pandas() if is_pandas_like else series.to_polars(), series.name)


class _Extended(Wrapper):
    def __init__(self, source: Source, extra: _Dict) -> None:
        self._source, self._extra = source, extra
        self.names, self.library, self.rows = source.names, source.library, source.rows
        self.size, self.most_in_flight = source.size, source.most_in_flight
        self._require_rows(source.rows)
        _require_same_index(self.indexed())

    def indexed(self) -> list[tuple[Any, Any]]:
        inner = self._source.indexed() if isinstance(self._source, Table | _Extended) else []
        return inner + self._extra.indexed()

    def find(self, name: str) -> str | None:
        return self._extra.find(name) or self._source.find(name)

    def stamp(self) -> object:
        return self._source.stamp(), self._extra.stamp()

    def parts(self, request: Request) -> Iterator[Part]:
        added = tuple(wanted for wanted in request.columns if self._extra.find(wanted[0]))
        own = tuple(wanted for wanted in request.columns if wanted not in added)
        parts = self._source.parts(request._replace(columns=own))
        if not added:
            yield from parts
            return
        request = request._replace(columns=added)
        if isinstance(self._source, Table) and self._source.rows is not None:
            # Tables of one length split alike, so neither need be read here.
            for part, more in zip(parts, self._extra.parts(request), strict=False):
                self._require_rows(self._source.rows)
                yield partial(_joined, part, more)
            return
        read, start = self._extra.open(request), 0
        for part in parts:
            batch = part()
            stop = start + batch.rows
            if stop <= (self._extra.rows or 0):  # past that, only count the rows for the message
                yield partial(_joined, batch._replace, partial(read, start, stop))
            start = stop
        self._require_rows(start)

    def _require_rows(self, rows: int | None) -> None:
        if rows is not None:
            _require_same_length("data", rows, self._extra.names[0], self._extra.rows or 0)


def _joined(part: Part, more: Part) -> Batch:
    batch = part()
    return Batch(batch.rows, {**batch.columns, **more().columns}, batch.locate)
