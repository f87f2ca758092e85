"""The rows of one fit among many, which stay tied to the data that they were taken from."""

from collections.abc import Callable, Iterator
from typing import Any

from sumsq.sources.base import Part, Request, Source, Wrapper


class MemberRows(Wrapper):
    def __init__(
        self, source: Source, index: Callable[[], Any], require_unchanged: Callable[[], None]
    ) -> None:
        self._source, self._index, self._require_unchanged = source, index, require_unchanged
        self.names, self.library, self.rows = source.names, source.library, source.rows
        self.most_in_flight = source.most_in_flight

    def index(self) -> Any:
        return self._index()

    def stamp(self) -> object:
        self._require_unchanged()  # the rows may be views of the caller's arrays
        return self._source.stamp()

    def parts(self, request: Request) -> Iterator[Part]:
        return self._source.parts(request)
