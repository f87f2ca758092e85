"""A source restricted to some of its rows."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sumsq.sources.base import Batch, Part, Request, Source, Wanted, Wrapper
from sumsq.sources.batches import take


class Filtered(Wrapper):
    """The rows of a source that `choose` picks, judging by the columns `wanted`."""

    def __init__(
        self, source: Source, wanted: tuple[Wanted, ...], choose: Callable[[Batch], np.ndarray]
    ) -> None:
        super().__init__(source)
        self._wanted, self._choose = wanted, choose
        self.rows = self.size = None  # not known without reading

    def index(self) -> None:
        return None  # the source's index is for all its rows

    def selected(self) -> np.ndarray | None:
        return None  # results are for these rows alone

    def parts(self, request: Request) -> Iterator[Part]:
        def chosen(part: Part) -> Batch:
            batch = part()
            return take(batch, np.flatnonzero(self._choose(batch)))

        request = request._replace(columns=tuple(dict.fromkeys(request.columns + self._wanted)))
        return (partial(chosen, part) for part in self._source.parts(request))
