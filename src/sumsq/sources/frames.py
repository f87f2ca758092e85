"""Tables in memory as sources: frames, dicts of columns, structured arrays and lazy queries."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sumsq.errors import SumsqError, counted, unknown_name
from sumsq.sources.base import (
    Batch,
    Column,
    Labels,
    Numbers,
    Part,
    Request,
    Source,
    Use,
    Wanted,
    Wrapper,
)
from sumsq.sources.cells import judge_text, take_rows
from sumsq.sources.purpose import Purpose, is_a, row_at
from sumsq.sources.series import holds_dates, holds_objects, read_rows, sliceable

_REPEATED = -1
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
        return _Lazy(data)
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return _Arrow(data)
    library = type(data).__module__.partition(".")[0]
    if library in _NARWHALS_LIBRARIES or hasattr(data, "__narwhals_dataframe__"):
        return _through_narwhals(data)
    return None


def with_columns(source: Source, extra: Mapping[str, Any]) -> Source:
    """`source` plus columns from memory, which `find` knows but `names` does not list."""
    return _Extended(source, _Dict(extra)) if extra else source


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


class _Table(Source):
    """A table held by reference. Each pass looks at it afresh."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self._look()

    def _keys(self) -> Sequence[Any]:
        return self.data.columns

    def _count_rows(self) -> int | None:
        return len(self.data)

    def _column(self, place: int) -> Any:
        """The column at a position, in a form that `read_rows` takes."""
        raise NotImplementedError

    def _look(self) -> None:
        self.names = names = list(map(str, self._keys()))
        places = dict(zip(names, range(len(names)), strict=True))
        if len(places) < len(names):
            places |= {name: _REPEATED for at, name in enumerate(names) if places[name] != at}
        self._places = places
        self.rows = self._count_rows()

    def _place(self, name: str) -> int:
        place = self._places.get(name)
        if place is None:
            raise unknown_name(name, self.names)
        if place == _REPEATED:
            raise SumsqError(f"More than one column is named {name!r}. Rename or drop the others.")
        return place

    def find(self, name: str) -> str | None:
        return name if name in self._places else None

    def dates(self) -> list[str]:
        return [name for at, name in enumerate(self.names) if holds_dates(self._column(at))]

    def indexed(self) -> list[tuple[Any, Any]]:
        """The objects behind the table that may have a pandas index, each with its name."""
        return [("data", self.data)]

    def parts(self, request: Request) -> Iterator[Part]:
        read = self.open(request)
        rows = self.rows or 0
        count = max(1, -(-rows // request.rows))
        for part in range(count):
            yield partial(read, rows * part // count, rows * (part + 1) // count)

    def open(self, request: Request) -> Callable[[int, int], Batch]:
        """Begin a pass. The result reads the rows from a start to a stop."""
        self._look()
        columns = {}
        for wanted in request.columns:
            name, use = wanted
            values = self._column(self._place(name))
            if holds_objects(values):
                values = read_rows(values, Purpose(name, use, request.exact))
            columns[wanted] = values
        return partial(_read, columns, request.exact, _TextVerdicts(self, request), 0)


def _read(
    columns: Mapping[Wanted, Any],
    exact: bool,
    verdicts: Callable[[str], bool],
    offset: int,
    start: int,
    stop: int,
) -> Batch:
    """Convert some rows of columns that begin `offset` rows into their table."""
    locate = partial(row_at, start=offset + start)
    batch: dict[Wanted, Column] = {}
    for wanted, values in columns.items():
        if isinstance(values, (Numbers, Labels)):
            batch[wanted] = take_rows(values, slice(start, stop))
        else:
            rows = values if stop - start == len(values) else values[start:stop]
            batch[wanted] = read_rows(rows, Purpose(*wanted, exact, locate, verdicts))
    return Batch(stop - start, batch, locate)


class _TextVerdicts:
    """Judges doubtful text on its whole column, once a pass, so that all batches agree."""

    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._request = source, request
        self._known: dict[str, bool] = {}
        self._lock = threading.Lock()

    def __call__(self, name: str) -> bool:
        with self._lock:
            if name not in self._known:
                self._known[name] = judge_text(self._labels(name), name, self._request.exact)
            return self._known[name]

    def _labels(self, name: str) -> Iterator[tuple[Any, Callable[[int], str]]]:
        wanted = name, Use.LABEL
        for part in self._source.parts(self._request._replace(columns=(wanted,))):
            batch = part()
            yield batch.columns[wanted], batch.locate


class _Dict(_Table):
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


class _Records(_Table):
    def _keys(self) -> Sequence[Any]:
        return self.data.dtype.names

    def _column(self, place: int) -> Any:
        return sliceable(self.data[self.names[place]], self.names[place])

    def dates(self) -> list[str]:
        return [name for name in self.names if self.data.dtype[name].kind == "M"]


class _Pandas(_Table):
    library = "pandas"

    def _keys(self) -> Sequence[Any]:
        return self.data.columns.tolist()

    def _column(self, place: int) -> Any:
        # pandas' own accessor is private, but 15 times as fast as building a Series.
        fetch = getattr(self.data, "_get_column_array", None)
        return sliceable(fetch(place) if fetch else self.data.iloc[:, place], self.names[place])


class _Polars(_Table):
    def _column(self, place: int) -> Any:
        return self.data.to_series(place)


class _Arrow(_Table):
    library = "pyarrow"

    def _keys(self) -> Sequence[Any]:
        return self.data.schema.names

    def _column(self, place: int) -> Any:
        return sliceable(self.data.column(place), self.names[place])


class _Narwhals(_Table):
    def _column(self, place: int) -> Any:
        series = self.data[:, place]
        is_pandas_like = series.implementation.is_pandas_like()
        return sliceable(series.to_pandas() if is_pandas_like else series.to_polars(), series.name)


class _Lazy(_Table):
    """A polars query, run once for each pass by the streaming engine."""

    most_in_flight = 3

    def _keys(self) -> Sequence[Any]:
        try:
            self._schema = self.data.collect_schema()
        except (sys.modules["polars"].exceptions.PolarsError, OSError) as error:
            raise _failed_query(error) from error
        return self._schema.names()

    def _count_rows(self) -> None:
        return None

    def _column(self, place: int) -> Any:
        return sys.modules["polars"].Series(dtype=self._schema[self.names[place]])

    def parts(self, request: Request) -> Iterator[Part]:
        verdicts, offset = _TextVerdicts(self, request), 0
        for frame in self._frames(request):
            columns = {wanted: frame.get_column(wanted[0]) for wanted in request.columns}
            yield partial(_read, columns, request.exact, verdicts, offset, 0, len(frame))
            offset += len(frame)

    def _frames(self, request: Request) -> Iterator[Any]:
        pl = sys.modules["polars"]
        places = sorted({self._place(name) for name, _ in request.columns})
        query = self.data.select(pl.nth(places or [0])) if self.names else self.data
        empty = True
        try:
            for frame in query.collect_batches(chunk_size=request.rows, engine="streaming"):
                for piece in frame.iter_slices(request.rows):
                    empty = False
                    yield piece
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _failed_query(error) from error
        if empty:
            yield pl.DataFrame(schema=query.collect_schema())


def _failed_query(error: Exception) -> SumsqError:
    return SumsqError(f"The LazyFrame cannot be collected. Correct its query; polars says: {error}")


class _Extended(Wrapper):
    def __init__(self, source: Source, extra: _Dict) -> None:
        self._source, self._extra = source, extra
        self.names, self.library, self.rows = source.names, source.library, source.rows
        self.size, self.most_in_flight = source.size, source.most_in_flight
        self._require_rows(source.rows)
        _require_same_index(self.indexed())

    def indexed(self) -> list[tuple[Any, Any]]:
        inner = self._source.indexed() if isinstance(self._source, _Table | _Extended) else []
        return inner + self._extra.indexed()

    def find(self, name: str) -> str | None:
        return self._extra.find(name) or self._source.find(name)

    def parts(self, request: Request) -> Iterator[Part]:
        added = tuple(wanted for wanted in request.columns if self._extra.find(wanted[0]))
        own = tuple(wanted for wanted in request.columns if wanted not in added)
        parts = self._source.parts(request._replace(columns=own))
        if not added:
            yield from parts
            return
        request = request._replace(columns=added)
        if isinstance(self._source, _Table) and self._source.rows is not None:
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
