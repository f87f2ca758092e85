"""A source with a column from memory beside it, such as y or the weights."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sumsq.sources.base import Batch, Part, Request, Source, Wrapper
from sumsq.sources.changes import unpaired
from sumsq.sources.frame_source import FrameSource
from sumsq.sources.frames import DictSource
from sumsq.sources.opening import collected
from sumsq.sources.pandas_index import first_index, require_aligned, require_same_length


class Extended(Wrapper):
    def __init__(self, source: Source, name: str, values: Any) -> None:
        if not source.has_row_order():
            raise unpaired(name)
        super().__init__(source)
        self._name = name
        self._column = DictSource({name: collected(values, name)})
        if source.rows is not None:
            self._require_rows(source.rows)
        require_aligned(self.pandas_inputs())

    def pandas_inputs(self) -> list[tuple[Any, Any]]:
        return self._source.pandas_inputs() + self._column.pandas_inputs()

    def index(self) -> Any:
        return first_index(each for _, each in self.pandas_inputs())

    def find(self, name: str) -> str | None:
        return name if name == self._name else self._source.find(name)

    def is_quick_to_reread(self) -> bool:
        return self._source.is_quick_to_reread()

    def notes(self) -> list[str]:
        return self._source.notes() + self._column.notes()

    def is_only_files(self) -> bool:
        return False

    def stamp(self) -> object:
        return self._source.stamp(), self._column.stamp()

    def parts(self, request: Request) -> Iterator[Part]:
        added = tuple(wanted for wanted in request.columns if wanted[0] == self._name)
        own = tuple(wanted for wanted in request.columns if wanted[0] != self._name)
        parts = self._source.parts(request._replace(columns=own))
        if not added:
            yield from parts
            return
        request = request._replace(columns=added)
        if isinstance(self._source, FrameSource) and self._source.rows is not None:
            # Frames of one length split alike, so neither need be read here.
            for part, more in zip(parts, self._column.parts(request), strict=False):
                self._require_rows(self._source.rows)
                yield partial(_side_by_side, part, more)
            return
        read = self._column.reader(request)
        start = 0
        for part in parts:
            batch = part()
            stop = start + batch.rows
            if stop <= self._column_rows:  # past that, only count the rows for the message
                yield partial(_beside, batch, partial(read, start, stop))
            start = stop
        self._require_rows(start)

    @property
    def _column_rows(self) -> int:
        assert self._column.rows is not None
        return self._column.rows

    def _require_rows(self, rows: int) -> None:
        require_same_length("data", rows, self._name, self._column_rows)


def _side_by_side(part: Part, more: Part) -> Batch:
    return _beside(part(), more)


def _beside(batch: Batch, more: Part) -> Batch:
    return Batch(batch.rows, {**batch.columns, **more().columns}, batch.locate)
