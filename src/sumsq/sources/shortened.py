"""A source whose batches are cut up, for work that makes new columns of each."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, TypeVar

from sumsq.sources.base import Batch, Part, Request, Source, Wrapper
from sumsq.sources.batches import take
from sumsq.threads import spans

S = TypeVar("S")


class Shortened(Wrapper):
    """`fold` and `map` see batches of at most so many rows. They are cut where they were read."""

    def __init__(self, source: Source, most_rows: int) -> None:
        super().__init__(source)
        self._cut = partial(_cut, most_rows)
        self.size, self.is_remote = None, source.is_remote

    def parts(self, request: Request) -> Iterator[Part]:
        return self._source.parts(request)

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        cut = self._cut
        return self._source.fold(
            request, lambda state, batch: reduce(step, cut(batch), state), merge, cores
        )

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        cut = self._cut
        for results in self._source.map(request, lambda batch: list(map(work, cut(batch))), cores):
            yield from results


def _cut(most_rows: int, batch: Batch) -> Iterator[Batch]:
    if batch.rows <= most_rows:
        return iter([batch])
    return (take(batch, slice(*span)) for span in spans(batch.rows, -(-batch.rows // most_rows)))
