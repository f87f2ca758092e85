"""What tables in memory share: columns found by name, and read a span of rows at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from sumsq.errors import SumsqError, unknown_name
from sumsq.sources.base import (
    Batch,
    ColumnValues,
    Labels,
    Numbers,
    Part,
    Request,
    Source,
    Wanted,
)
from sumsq.sources.batches import take_rows
from sumsq.sources.changes import Sample, sample_of
from sumsq.sources.column_request import ColumnRequest, Judge, row_at
from sumsq.sources.conversion import holds_dates, holds_objects, read_rows
from sumsq.sources.pandas_index import first_index
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.verdicts import ColumnJudge

_REPEATED = -1


class FrameSource(Source):
    """A table in the user's memory, which each pass looks at afresh.

    A subclass gives `_column`, and `_keys` and `_count_rows` unless its object is like a frame.
    """

    hidden: Sequence[str] = ()  # columns that `find` knows but `names` does not list
    _sample_of: Callable[[Any], Sample] = staticmethod(sample_of)

    def __init__(self, data: Any, judge: Judge | None = None) -> None:
        """A partition of a longer table needs a `judge` of its text."""
        self.data, self._judge = data, judge
        self.noted = ReadingNotes()
        self._samples: dict[str, Sample] = {}  # of each column, when it was first read
        self._refresh()

    def _keys(self) -> Sequence[Any]:
        return self.data.columns

    def _count_rows(self) -> int | None:
        return len(self.data)

    def _column(self, place: int) -> Any:
        """The column at a position, in a form that `read_rows` takes."""
        raise NotImplementedError

    def _refresh(self) -> None:
        self.names = names = list(map(str, self._keys()))
        self._places = _places_of(tuple(names))
        if self.hidden:
            self.names = [name for name in names if name not in self.hidden]
        self.rows = self._count_rows()

    def _place(self, name: str) -> int:
        place = self._places.get(name)
        if place is None:
            raise unknown_name(name, self.names)
        if place == _REPEATED:
            raise repeated_name(name)
        return place

    def find(self, name: str) -> str | None:
        return name if name in self._places else None

    def dates(self) -> list[str]:
        names = enumerate(map(str, self._keys()) if self.hidden else self.names)
        return [name for at, name in names if holds_dates(self._column(at))]

    def is_quick_to_reread(self) -> bool:
        return not any(holds_objects(self._column(at)) for at in range(len(self.names)))

    def notes(self) -> list[str]:
        return self.noted.sentences()

    def stamp(self) -> bool:
        """Whether a column that was read has changed since. Others may come and go."""
        if not self._samples:
            return False
        try:
            self._refresh()
            return not all(
                sample.matches(self._column(self._place(name)))
                for name, sample in self._samples.items()
            )
        except SumsqError:  # it is gone, or no longer has one cell for each row
            return True

    def pandas_inputs(self) -> list[tuple[Any, Any]]:
        return [("data", self.data)]

    def index(self) -> Any:
        return first_index(each for _, each in self.pandas_inputs())

    def parts(self, request: Request) -> Iterator[Part]:
        columns, rows = self._columns_for(request), self.rows
        assert rows is not None
        count = -(-rows // request.rows)
        if count <= 1:
            yield partial(Batch, rows, columns, row_at)
            return
        read = self._reader_of(columns, request)
        for part in range(count):
            yield partial(read, rows * part // count, rows * (part + 1) // count)

    def reader(self, request: Request) -> Callable[[int, int], Batch]:
        """Begin a pass. The result reads the rows from a start to a stop."""
        return self._reader_of(self._columns_for(request), request)

    def _columns_for(self, request: Request) -> dict[Wanted, Any]:
        """Those that are one batch, or that have no type of their own, come converted."""
        if self._samples:  # or else this is the first pass, and the table has only just been seen
            self._refresh()
        is_one_batch = self.rows is not None and self.rows <= request.rows
        columns, samples, exact = {}, self._samples, request.exact
        for wanted in request.columns:
            name, use = wanted
            values = self._column(self._place(name))
            if name not in samples:
                samples[name] = self._sample_of(values)
            if is_one_batch or holds_objects(values):
                whole = ColumnRequest(name, use, exact, row_at, self._judge, self.noted)
                values = read_rows(values, whole)
            columns[wanted] = values
        return columns

    def _reader_of(
        self, columns: Mapping[Wanted, Any], request: Request
    ) -> Callable[[int, int], Batch]:
        judge = self._judge or ColumnJudge(self)
        return partial(read_batch, columns, request.exact, judge, self.noted, 0)


@lru_cache(maxsize=8)
def _places_of(names: tuple[str, ...]) -> Mapping[str, int]:
    places = {name: at for at, name in enumerate(names)}
    return places | {name: _REPEATED for at, name in enumerate(names) if places[name] != at}


def repeated_name(name: str) -> SumsqError:
    return SumsqError(f"More than one column is named {name!r}. Rename or drop the others.")


def read_batch(
    columns: Mapping[Wanted, Any],
    exact: bool,
    judge: Judge,
    notes: ReadingNotes,
    offset: int,
    start: int,
    stop: int,
) -> Batch:
    """Convert some rows of columns that begin `offset` rows into their table."""
    locate = partial(row_at, start=offset + start)
    batch: dict[Wanted, ColumnValues] = {}
    for wanted, values in columns.items():
        if isinstance(values, (Numbers, Labels)):
            batch[wanted] = take_rows(values, slice(start, stop))
        else:
            rows = values if stop - start == len(values) else values[start:stop]
            batch[wanted] = read_rows(rows, ColumnRequest(*wanted, exact, locate, judge, notes))
    return Batch(stop - start, batch, locate)
