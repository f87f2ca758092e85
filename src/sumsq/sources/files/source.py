"""Any number of files as one source, matched by column name."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from sumsq.errors import SumsqError, unknown_name
from sumsq.forks import require_polars
from sumsq.sources.base import ColumnValues, Labels, Part, Request, Source, Use, Wanted
from sumsq.sources.batches import take_rows
from sumsq.sources.files.columns.kinds import Reading, read_cells, settle
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.file_table import FilePart, FileTable, Need
from sumsq.sources.files.formats import open_table, table_suffixes
from sumsq.sources.files.partitions import PartitionedPart, partition_cells
from sumsq.sources.files.paths import find_files
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.text_rule import Kind
from sumsq.sources.times import TICKS_PER_DAY


class Files(Source):
    """The first file gives the names. The others are opened when a pass reaches them."""

    def __init__(self, paths: Any, options: ReadOptions) -> None:
        require_polars()
        self._options, self._notes_on_paths = options.checked(), ReadingNotes()
        self._files = find_files(paths, table_suffixes(), self._notes_on_paths)
        self._open()
        self._use_own_names()

    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> Source:
        return cls.open_with(data, ReadOptions(keep_empty_rows=keep_empty_rows))

    @classmethod
    def open_with(cls, paths: Any, options: ReadOptions) -> "Files":
        """For Python's callers, whose remedies are spelled as calls of `read`."""
        is_one = isinstance(paths, str | os.PathLike)
        return cls(paths, options._replace(path=repr(os.fspath(paths)) if is_one else "paths"))

    def __repr__(self) -> str:
        more = f" and {len(self._files) - 1:,} more" if len(self._files) > 1 else ""
        return f"<sumsq source: {self._files[0].shown}{more}>"

    def find(self, name: str) -> str | None:
        return self._table(0).find(name)

    def hint(self, name: str, place: int = 0) -> str:
        """Each remedy is tried before it is printed."""
        table = self._table(place)
        if reason := table.hint(name):
            return reason
        for changes in table.other_readings(name):
            with suppress(SumsqError):
                options = self._options._replace(**changes).checked()
                if open_table(self._files[place], options, ReadingNotes()).find(name):
                    return f"For the table that has it, use {self._options.remedy(**changes)}."
        return ""

    def parts(self, request: Request) -> Iterator[Part]:
        require_polars()
        if self.stamp() != self._stamps:
            self._open()
        has_rows = False
        constants: dict[Wanted, ColumnValues] = {}
        for place in range(len(self._files)):
            for part in self._parts_of(place, request, constants):
                has_rows = True
                yield part
        if not has_rows:
            others = ", and neither have the other files" if len(self._files) > 1 else ""
            raise SumsqError(f"{self._files[0].shown} has no rows below its header{others}.")

    def split(self, part: Part) -> Iterable[Part]:
        return cast(FilePart, part).split()

    def dates(self) -> list[str]:
        require_polars()
        found = []
        for name in self._table(0).dates():
            with suppress(SumsqError):  # an ambiguous column matters only to those who use it
                if self._reading((name, Use.AUTO), exact=False).kind is Kind.TIME:
                    found.append(name)
        return found

    def notes(self) -> list[str]:
        return self._notes_on_paths.sentences() + self.noted.sentences()

    def paths(self) -> list[str]:
        return ["/dev/stdin" if file.typed == "-" else file.path for file in self._files]

    def is_only_files(self) -> bool:
        return True

    def stamp(self) -> list[tuple[int, int] | None]:
        return [file.stamp() for file in self._files]

    def tables(self, asked: Sequence[str] = ()) -> Iterator[tuple[FileTable, list[str]]]:
        """Each file's table, with what it calls the columns that are asked for."""
        for place in range(len(self._files)):
            yield self._table(place), [self._name_in(place, name) for name in asked]

    def _open(self) -> None:
        self._stamps, self.noted = self.stamp(), ReadingNotes()
        self._tables: dict[int, FileTable] = {}
        self._readings: dict[Wanted, Reading] = {}
        first = self._table(0)
        self.names = list(dict.fromkeys([*first.names, *dict(first.file.partitions)]))
        self.size = sum(stamp[0] for stamp in self._stamps if stamp)
        self.most_in_flight, self.waits_for_parser = first.most_in_flight, first.waits_for_parser
        self.rows = first.rows if len(self._files) == 1 else None

    def _use_own_names(self) -> None:
        """Options may spell a column in any way that a formula may."""
        numbers, na_in = self._options.numbers, self._options.na_in
        if numbers or na_in:
            self._options = self._options._replace(
                numbers=numbers and tuple(self._name_in(0, name) for name in numbers),
                na_in=na_in and {self._name_in(0, name): cells for name, cells in na_in.items()},
            )
            self._open()

    def _name_in(self, place: int, asked: str) -> str:
        table = self._table(place)
        if (name := table.find(asked)) is None:
            unknown = unknown_name(asked, list(table.counts))
            raise SumsqError(f"In {table.file.shown}: {unknown} {self.hint(asked, place)}".strip())
        if table.counts[name] > 1:
            raise SumsqError(f"{table.file.shown} has several columns named {name!r}. Rename them.")
        return name

    def _table(self, place: int) -> FileTable:
        if place not in self._tables:
            self._tables[place] = open_table(self._files[place], self._options, self.noted)
        return self._tables[place]

    def _parts_of(
        self, place: int, request: Request, partitions: dict[Wanted, ColumnValues]
    ) -> Iterator[FilePart]:
        table, needs, constants = self._table(place), {}, {}
        for wanted in request.columns:
            name, use = self._name_in(place, wanted[0]), wanted[1]
            reading = self._reading(wanted, request.exact)
            if _is_stored(table, name):
                needs[wanted] = Need(name, reading)
                continue
            if wanted not in partitions:
                cells = partition_cells(self._files, name, self._options, self.noted)
                partitions[wanted] = read_cells(cells, use, reading, request.exact)
            constants[wanted] = _one_row(partitions[wanted], place)
        # Partition columns alone still need the number of rows.
        needs = needs or {(table.names[0], Use.TEXT): Need(table.names[0], Reading(Kind.TEXT))}
        for part in table.parts(needs, request.exact):
            yield PartitionedPart(part, request.columns, constants) if constants else part

    def _reading(self, wanted: Wanted, exact: bool) -> Reading:
        if wanted[1] is Use.TEXT:
            return Reading(Kind.TEXT)
        if wanted not in self._readings:
            reading = settle(self._samples(*wanted, exact), wanted[1])
            if reading.ticks_per_day and len(self._files) > 1:  # later files may be finer
                ticks = max(reading.ticks_per_day, TICKS_PER_DAY["us"])
                reading = reading._replace(ticks_per_day=ticks)
            self._readings[wanted] = reading
        return self._readings[wanted]

    def _samples(self, asked: str, use: Use, exact: bool) -> Iterator[Cells | ColumnValues]:
        for place in range(len(self._files)):
            table = self._table(place)
            name = self._name_in(place, asked)
            if not _is_stored(table, name):
                yield partition_cells(self._files, name, self._options, self.noted)
                return
            yield from table.samples(name, use, exact)


def _is_stored(table: FileTable, name: str) -> bool:
    return name not in dict(table.file.partitions) or name in table.names


def _one_row(column: ColumnValues, row: int) -> ColumnValues:
    """With only its own level, so that a part stays small among thousands of partitions."""
    if isinstance(column, Labels) and (code := column.codes[row]) >= 0:
        return Labels(np.zeros(1, np.int8), column.levels[code : code + 1])
    return take_rows(column, np.array([row]))
