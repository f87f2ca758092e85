"""What the table in one file offers, whatever its format."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from sumsq.sources.base import Batch, ColumnValues, Part, Use, Wanted
from sumsq.sources.files.columns.kinds import Reading
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import TEXT_OPTIONS, ReadOptions
from sumsq.sources.reading_notes import ReadingNotes


class Need(NamedTuple):
    """A requested column, as one file is to deliver it."""

    name: str  # in that file's spelling
    reading: Reading


Needs = Mapping[Wanted, Need]


class FilePart(Protocol):
    @property
    def size(self) -> int:
        """Its share of the bytes on disk."""

    def split(self) -> Iterator[Part]:
        """The same rows as one or more parts, for the threads of this process."""

    def __call__(self) -> Batch: ...


class FileTable:
    file: File
    names: Sequence[str]  # may repeat
    most_in_flight: int
    waits_for_parser = False
    rows: int | None = None
    hidden: Sequence[str] = ()  # columns that answer only to their exact names
    aliases: Mapping[str, str] = {}  # other names for columns

    def dates(self) -> Sequence[str]:
        """The columns that may hold dates."""
        raise NotImplementedError

    def samples(self, name: str, use: Use, exact: bool) -> Iterator[Cells | ColumnValues]:
        """A column's cells, the first few cheaply, for settling what it holds."""
        raise NotImplementedError

    def parts(self, needs: Needs, exact: bool) -> Iterator[FilePart]:
        raise NotImplementedError

    def has_type(self, name: str) -> bool:
        """Whether a column is stored with a type that a copy of it should keep."""
        return False

    def hint(self, name: str) -> str:
        """Why no column has this name, where the table can tell."""
        return ""

    def other_readings(self, name: str) -> Iterator[dict[str, Any]]:
        """Options under which the file might have a column that it now lacks."""
        return iter(())

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter([*self.names, *self.hidden, *dict(self.file.partitions).keys() - self.names])

    @cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self.counts:
            folded.setdefault(_fold(name), []).append(name)
        return {_fold(alias): [name] for alias, name in sorted(self.aliases.items())} | folded

    def find(self, name: str) -> str | None:
        if name in self.counts or name in self.aliases:
            return self.aliases.get(name, name)
        matches = self._by_fold.get(_fold(name), [])
        return matches[0] if len(matches) == 1 else None


class FileFormat(NamedTuple):
    suffixes: tuple[str, ...]  # in lower case; a file so named must be of some such format
    recognises: Callable[[bytes, File], bool]  # given the first bytes
    open: Callable[[File, ReadOptions, ReadingNotes], FileTable]
    unused_options: tuple[str, ...] = TEXT_OPTIONS  # those that are refused
    streams: bool = False  # reads a compressed file as it is, with no unpacked copy


def _fold(name: str) -> str:
    return " ".join(str(name).casefold().split())
