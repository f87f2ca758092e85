"""The rows of one fit among many, which stay tied to the data that they were taken from."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from sumsq.sources.base import Batch, Numbers, Part, Request, Source, Wrapper


class MemberRows(Wrapper):
    def __init__(
        self,
        source: Source,
        index: Callable[[], Any],
        require_unchanged: Callable[[], None],
        selected: Callable[[], np.ndarray | None],
    ) -> None:
        super().__init__(source)
        self._index, self._selected = index, selected
        self._require_unchanged = require_unchanged
        self.size = None  # that of the source is for the rows of all the fits

    def selected(self) -> np.ndarray | None:
        return self._selected()

    def index(self) -> Any:
        return self._index()

    def stamp(self) -> object:
        self._require_unchanged()  # the rows may be views of the caller's arrays
        return self._source.stamp()

    def parts(self, request: Request) -> Iterator[Part]:
        return (partial(_as_requested, part, request) for part in self._source.parts(request))


def _as_requested(part: Part, request: Request) -> Batch:
    """Held rows have each column as the model read it, but its first stage asks in other ways."""
    batch = part()
    numbers_last = sorted(batch.columns.items(), key=lambda item: isinstance(item[1], Numbers))
    by_name = {name: column for (name, _), column in numbers_last}
    others = {(name, use): by_name[name] for name, use in request.columns}
    return batch._replace(columns={**others, **batch.columns})
