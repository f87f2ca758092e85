"""A table whose columns have types of their own, in any file that can be made a LazyFrame."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.base import Batch, ColumnValues, Labels, Part, Use, Wanted
from sumsq.sources.column_request import ColumnRequest, Judge
from sumsq.sources.conversion import read_rows
from sumsq.sources.files.columns.kinds import blank, conform
from sumsq.sources.files.columns.labels import as_written
from sumsq.sources.files.failures import reading
from sumsq.sources.files.file_table import FilePart, FileTable, Needs
from sumsq.sources.files.paths import File
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.text_rule import Kind, Verdict
from sumsq.sources.verdicts import judge_batch
from sumsq.threads import spans

Scan = Callable[[str], pl.LazyFrame]
SLICE_CELLS = 12_000_000
# Halved for wide tables. Round slices tend to end where row groups do, which saves a quarter.
_MOST_ROWS = 1_000_000
_PART_ROWS = 250_000
_TEXT_CELLS = 8  # a cell of text, with its copies on the way out, weighs this many numbers
_SAMPLE_ROWS = 50_000


class RowRange(NamedTuple):
    file: File
    scan: Scan
    start: int
    rows: int
    notes: ReadingNotes

    def load(self, names: Sequence[str]) -> pl.DataFrame:
        what = f"rows {self.start + 1} to {self.start + self.rows} of {self.file.shown}"
        with reading(what, ValueError):
            rows = self.scan(self.file.path).slice(self.start, self.rows)
            # By position, since polars takes some names for patterns.
            places = map(rows.collect_schema().names().index, names)
            frame = rows.select(pl.nth(list(places))).collect()
        if frame.height != self.rows:
            raise SumsqError(f"Cannot read all of {what}: it has changed, or is corrupt.")
        return frame

    def locate(self, row: int) -> str:
        return f"row {self.start + row + 1} of {self.file.shown}"

    def convert(
        self, series: pl.Series, use: Use, exact: bool, judge: Judge | None = None
    ) -> ColumnValues:
        if use is Use.TEXT:
            return as_written(_as_text(series.alias("")))
        try:
            # Unnamed, since polars takes some names for patterns.
            return read_rows(
                series.alias(""),
                ColumnRequest(series.name, use, exact, self.locate, judge, self.notes),
            )
        except SumsqError as error:
            if self.file.shown in str(error):
                raise
            raise SumsqError(f"In {self.file.shown}: {error}") from None


class TypedPart(NamedTuple):
    rows: RowRange
    needs: Needs
    exact: bool
    size: int

    def __call__(self) -> Batch:
        return self._batch(self._load())

    def split(self) -> Iterator[Part]:
        """Load now, on polars' threads, and share the rows out along its chunks, uncopied."""
        frame = self._load()
        ends = [0]
        for end in itertools.accumulate(frame.to_series().chunk_lengths()):
            if end - ends[-1] >= _PART_ROWS // 4 or end == frame.height:
                count = -(-(end - ends[-1]) // _PART_ROWS)
                ends += [ends[-1] + stop for _, stop in spans(end - ends[-1], count)]
        for start, stop in itertools.pairwise(ends):
            part = self._replace(rows=self.rows._replace(start=self.rows.start + start))
            yield partial(part._use_up, [frame[start:stop]])

    def _use_up(self, frames: list[pl.DataFrame]) -> Batch:
        """A spent part must not keep its whole row group alive while the next one loads."""
        return self._batch(frames.pop())

    def _load(self) -> pl.DataFrame:
        return self.rows.load(list({need.name: None for need in self.needs.values()}))

    def _batch(self, frame: pl.DataFrame) -> Batch:
        columns: dict[Wanted, ColumnValues] = {}
        for (asked, use), (name, settled) in self.needs.items():
            series = frame[name]
            if use not in (Use.AUTO, Use.NUMBER):
                column = self.rows.convert(series, use, self.exact)
            elif series.null_count() == len(series) and not series.dtype.is_nested():
                column = blank(settled, len(series))
            else:
                column = self.rows.convert(series, use, self.exact, partial(_judge, settled.kind))
                column = conform(column, settled, name, self.rows.locate)
            columns[asked, use] = column
        return Batch(frame.height, columns, self.rows.locate)


class TypedTable(FileTable):
    def __init__(self, file: File, scan: Scan, notes: ReadingNotes, can_seek: bool = True) -> None:
        """Unless `scan` can seek to a row, the file is read as one part."""
        self.file, self._scan, self._notes, self._can_seek = file, scan, notes, can_seek
        self._size = file.size()
        # polars decodes a slice on all its threads, and each of them keeps memory from it.
        threads = pl.thread_pool_size()
        self.most_in_flight = 4 if threads <= 8 else 1
        self._step_divisor = 1 if threads <= 4 else 2
        with reading(file.shown):
            frame = scan(file.path)
            self._schema = frame.collect_schema()
            self._height: int = frame.select(pl.len()).collect().item()
        self.names, self.rows = self._schema.names(), self._height

    def dates(self) -> Sequence[str]:
        return [name for name, dtype in self._schema.items() if dtype in (pl.Date, pl.Datetime)]

    def samples(self, name: str, use: Use, exact: bool) -> Iterator[ColumnValues]:
        dtype = self._schema[name]
        if dtype not in (pl.String, pl.Null):
            yield RowRange(self.file, self._scan, 0, 0, self._notes).convert(
                pl.Series(name, [], dtype), use, False
            )
            return
        for rows in self._ranges(_SAMPLE_ROWS):
            series = rows.load([name]).to_series()
            if series.count():
                yield rows.convert(series, use, exact)

    def parts(self, needs: Needs, exact: bool) -> Iterator[FilePart]:
        share = partial(_share, self._size, self._height)
        step = _MOST_ROWS // self._step_divisor
        width = sum(_TEXT_CELLS if use is Use.TEXT else 1 for _, use in needs)
        while step > 1 and step * width > SLICE_CELLS // self._step_divisor:
            step //= 2
        for rows in self._ranges(step):
            yield TypedPart(rows, needs, exact, share(rows.start + rows.rows) - share(rows.start))

    def _ranges(self, step: int) -> Iterator[RowRange]:
        if not self._can_seek:
            step = max(self._height, 1)
        for start in range(0, self._height, step):
            yield RowRange(
                self.file, self._scan, start, min(step, self._height - start), self._notes
            )


def _judge(settled: Kind, labels: Labels, request: ColumnRequest) -> Verdict:
    """Where a batch of text could be read in two ways, the start of its column chooses."""
    if settled is Kind.TIME:
        request = request._replace(use=Use.NUMBER)  # which makes 2010-11 a month
    verdict = judge_batch(labels, request)
    return Verdict(Kind.TEXT) if settled is Kind.TEXT and verdict.kind is Kind.BOOLEAN else verdict


def _as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in series.to_list()]
        return pl.Series(cells, dtype=pl.String)
    return series.cast(pl.String)


def _share(size: int, rows: int, done: int) -> int:
    return size * done // rows
