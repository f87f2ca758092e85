"""Rows that have been read into memory, for work that needs them out of order."""

from collections.abc import Iterator
from functools import partial

from sumsq.sources.base import Batch, Part, Request, Source
from sumsq.sources.batches import take
from sumsq.threads import spans


class InMemory(Source):
    """A batch as a source, for the same request that it was read for."""

    def __init__(self, batch: Batch, library: str) -> None:
        self.batch, self.library, self.rows = batch, library, batch.rows
        self.names = list(dict.fromkeys(name for name, _ in batch.columns))

    def parts(self, request: Request) -> Iterator[Part]:
        for start, stop in spans(self.batch.rows, -(-self.batch.rows // request.rows)):
            yield partial(take, self.batch, slice(start, stop))
