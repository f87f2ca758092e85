"""One level's column of a model, as a column of the data, so that it can be a response."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sumsq.design.reader import Reader, dummy_column
from sumsq.linalg import Cell
from sumsq.sources.base import Batch, Numbers, Part, Request, Source, Use, Wrapper


class WithLevelColumn(Wrapper):
    """The source, and under `name` the column of `cell` in the model of `reader`."""

    def __init__(self, source: Source, name: str, reader: Reader, cell: Cell) -> None:
        self._source, self._name, self._reader, self._cell = source, name, reader, cell
        self.names, self.library, self.rows = source.names, source.library, source.rows
        self.size, self.most_in_flight = source.size, source.most_in_flight

    def index(self) -> Any:
        return self._source.index()

    def parts(self, request: Request) -> Iterator[Part]:
        others = [wanted for wanted in request.columns if wanted[0] != self._name]
        request = request._replace(columns=tuple(dict.fromkeys([*others, *self._reader.wanted])))
        return (partial(self._extended, part) for part in self._source.parts(request))

    def _extended(self, part: Part) -> Batch:
        batch = part()
        dummy = dummy_column(self._reader.read(batch), self._cell)
        column = Numbers(dummy.high.astype(np.float64))
        return batch._replace(columns={**batch.columns, (self._name, Use.NUMBER): column})
