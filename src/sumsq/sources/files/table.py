"""What the table in one file offers, whatever its format."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from sumsq.sources.base import Batch, Column, Use, Wanted
from sumsq.sources.files.cells import Cells
from sumsq.sources.files.kinds import Reading
from sumsq.sources.files.paths import File


class Need(NamedTuple):
    """A requested column, as one file is to deliver it."""

    name: str  # in that file's spelling
    reading: Reading


Needs = Mapping[Wanted, Need]


class SizedPart(Protocol):
    @property
    def size(self) -> int:
        """Its share of the bytes on disk."""

    def __call__(self) -> Batch: ...


class Table:
    file: File
    names: Sequence[str]  # may repeat
    most_in_flight: int
    rows: int | None = None
    hidden: Sequence[str] = ()  # columns that answer only to their exact names

    def dates(self) -> Sequence[str]:
        """The columns that may hold dates."""
        raise NotImplementedError

    def samples(self, name: str, use: Use, exact: bool) -> Iterator[Cells | Column]:
        """A column's cells, the first few cheaply, for settling what it holds."""
        raise NotImplementedError

    def parts(self, needs: Needs, exact: bool) -> Iterator[SizedPart]:
        raise NotImplementedError

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter([*self.names, *self.hidden, *dict(self.file.partitions).keys() - self.names])

    @cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self.counts:
            folded.setdefault(_fold(name), []).append(name)
        return folded

    def find(self, name: str) -> str | None:
        if name in self.counts:
            return name
        matches = self._by_fold.get(_fold(name), [])
        return matches[0] if len(matches) == 1 else None


def _fold(name: str) -> str:
    return " ".join(str(name).casefold().split())
