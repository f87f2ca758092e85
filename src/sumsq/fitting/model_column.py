"""One column of a model, such as a level's, as a column of the data, to be a response."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sumsq.design.indicators import dummy_column
from sumsq.design.reader import Reader
from sumsq.linalg import Cell, ColumnKey
from sumsq.sources.base import Batch, Numbers, Part, Request, Source, Use, Wrapper


class WithModelColumn(Wrapper):
    """The source, and under `name` the column `key` in the model of `reader`."""

    def __init__(self, source: Source, name: str, reader: Reader, key: ColumnKey) -> None:
        super().__init__(source)
        self._name, self._reader, self._key = name, reader, key

    def parts(self, request: Request) -> Iterator[Part]:
        others = [wanted for wanted in request.columns if wanted[0] != self._name]
        request = request._replace(columns=tuple(dict.fromkeys([*others, *self._reader.wanted])))
        return (partial(self._extended, part) for part in self._source.parts(request))

    def _extended(self, part: Part) -> Batch:
        batch = part()
        block, key = self._reader.read(batch), self._key
        view = dummy_column(block, key) if isinstance(key, Cell) else block.views[key - 1]
        column = Numbers(view.high.astype(np.float64))
        return batch._replace(columns={**batch.columns, (self._name, Use.NUMBER): column})
