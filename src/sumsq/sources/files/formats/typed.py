"""A table whose columns have types of their own, read a range of rows at a time."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.base import Batch, ColumnValues, Labels, Numbers, Part, Use, Wanted
from sumsq.sources.column_request import ColumnRequest, Judge
from sumsq.sources.conversion import read_rows
from sumsq.sources.file_place import FilePlace
from sumsq.sources.files.columns.kinds import blank, conform, kind_of
from sumsq.sources.files.columns.labels import as_written, note_look_alikes
from sumsq.sources.files.columns.missing_codes import without_codes
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.file_table import FilePart, FileTable, Needs
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.pandas_metadata import without_extension
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.text_rule import Kind, Verdict
from sumsq.sources.verdicts import judge_batch
from sumsq.threads import spans

# Reads a column that may stand for categories, as numbers or as labels.
Decoder = Callable[[pl.Series, ColumnRequest], ColumnValues]
SLICE_CELLS = 12_000_000
# Halved for wide tables. Round slices tend to end where row groups do, which saves a quarter.
_MOST_ROWS = 1_000_000
_PART_ROWS = 250_000
_TEXT_CELLS = 8  # a cell of text, with its copies on the way out, weighs this many numbers
_SAMPLE_ROWS = 50_000


class RowRange(NamedTuple):
    start: int
    size: int  # its share of the bytes on disk
    load: Callable[[], pl.DataFrame]


class Converter(NamedTuple):
    """Turns the series of some rows into columns, and names the file and the row at fault."""

    file: File
    start: int
    decoders: Mapping[str, Decoder]
    notes: ReadingNotes
    options: ReadOptions | None

    def locate(self, row: int) -> str:
        return FilePlace.of("row", self.start + row + 1, self.file.shown)

    def without_na(self, series: pl.Series) -> pl.Series:
        cells = self.options.missing_in(series.name) if self.options else ()
        return series.replace(cells, None) if cells and series.dtype == pl.String else series

    def __call__(
        self, series: pl.Series, use: Use, exact: bool, judge: Judge | None = None
    ) -> ColumnValues:
        request = ColumnRequest(series.name, use, exact, self.locate, judge, self.notes)
        series = series.alias("")  # since polars takes some names for patterns
        if use is Use.TEXT and request.name not in self.decoders:
            return as_written(as_text(series))
        try:
            return self.decoders.get(request.name, read_rows)(series, request)
        except SumsqError as error:
            if self.file.shown in str(error):
                raise
            raise SumsqError(f"In {self.file.shown}: {error}") from None


class TypedPart(NamedTuple):
    rows: RowRange
    convert: Converter
    needs: Needs
    exact: bool

    @property
    def size(self) -> int:
        return self.rows.size

    def __call__(self) -> Batch:
        return _batch([self.rows.load()], self.convert, self.needs, self.exact)

    def split(self) -> Iterator[Part]:
        """Load now, on polars' threads, and share the rows out along its chunks, uncopied."""
        frame = self.rows.load()
        ends = [0]
        for end in itertools.accumulate(frame.to_series().chunk_lengths()):
            if end - ends[-1] >= _PART_ROWS // 4 or end == frame.height:
                count = -(-(end - ends[-1]) // _PART_ROWS)
                ends += [ends[-1] + stop for _, stop in spans(end - ends[-1], count)]
        for start, stop in itertools.pairwise(ends):
            convert = self.convert._replace(start=self.rows.start + start)
            yield partial(_batch, [frame[start:stop]], convert, self.needs, self.exact)


class TypedTable(FileTable):
    """A subclass gives `ranges`, and `decoder` if its columns may hold codes."""

    options: ReadOptions | None = None  # for formats whose files often have -999 for a gap

    def __init__(self, file: File, schema: Mapping[str, pl.DataType], notes: ReadingNotes) -> None:
        self.file, self.schema, self.notes = file, schema, notes
        self.names = list(schema)
        # polars decodes a slice on all its threads, and each of them keeps memory from it.
        threads = pl.thread_pool_size()
        self.most_in_flight = 4 if threads <= 8 else 1
        self._step_divisor = 1 if threads <= 4 else 2

    def ranges(self, names: Sequence[str], step: int) -> Iterator[RowRange]:
        """These columns, about `step` rows at a time where the format allows."""
        raise NotImplementedError

    def decoder(self, name: str) -> Decoder | None:
        return None

    def has_type(self, name: str) -> bool:
        return name in self.schema

    def hide(self, index: Sequence[str]) -> None:
        """Leave a stored index out of `y ~ .`, unless there is nothing else."""
        if others := [name for name in self.names if name not in index]:
            self.names, self.hidden = others, [name for name in self.names if name in index]

    def dates(self) -> Sequence[str]:
        types = (pl.Date, pl.Datetime, pl.Extension)  # the last for pandas' periods
        return [name for name, dtype in self.schema.items() if isinstance(dtype, types)]

    def samples(self, name: str, use: Use, exact: bool) -> Iterator[ColumnValues]:
        convert, dtype = self._converter([name]), self.schema[name]
        if convert.decoders or dtype not in (pl.String, pl.Null):
            yield convert(pl.Series(name, [], dtype), use, False)
            return
        for rows in self.ranges([name], _SAMPLE_ROWS):
            series = convert.without_na(rows.load().to_series())
            if series.count():
                yield convert._replace(start=rows.start)(series, use, exact)

    def parts(self, needs: Needs, exact: bool) -> Iterator[FilePart]:
        names = list(dict.fromkeys(need.name for need in needs.values()))
        convert = self._converter(names)
        step = _MOST_ROWS // self._step_divisor
        width = sum(_TEXT_CELLS if use is Use.TEXT else 1 for _, use in needs)
        while step > 1 and step * width > SLICE_CELLS // self._step_divisor:
            step //= 2
        for rows in self.ranges(names, step):
            yield TypedPart(rows, convert._replace(start=rows.start), needs, exact)

    def _converter(self, names: Sequence[str]) -> Converter:
        decoders = {name: decoder for name in names if (decoder := self.decoder(name))}
        return Converter(self.file, 0, decoders, self.notes, self.options)


def _batch(frames: list[pl.DataFrame], convert: Converter, needs: Needs, exact: bool) -> Batch:
    """The frame comes alone in a list, which is emptied."""
    frame = frames.pop()  # a spent part must not keep its row group alive while the next loads
    columns: dict[Wanted, ColumnValues] = {}
    for wanted, (name, settled) in needs.items():
        series, use = convert.without_na(frame[name]), wanted[1]
        if use not in (Use.AUTO, Use.NUMBER):
            column = convert(series, use, exact)
        elif series.null_count() == len(series) and not series.dtype.is_nested():
            column = blank(settled, len(series))
        else:
            if name in convert.decoders and use is Use.AUTO:  # the first file has decided
                use = Use.CATEGORY if settled.kind is Kind.TEXT else Use.NUMBER
            column = convert(series, use, exact, partial(_judge, settled.kind))
            column = conform(column, settled, name, convert.locate)
        if convert.options and name not in convert.decoders:
            cells = Cells(series, name, convert.locate, convert.options, convert.notes)
            if kind_of(column) is Kind.NUMBER:
                column = without_codes(cast(Numbers, column), cells)
            elif isinstance(column, Labels) and use in (Use.AUTO, Use.CATEGORY):
                note_look_alikes(cells, {each for each in column.levels if isinstance(each, str)})
        columns[wanted] = column
    return Batch(frame.height, columns, convert.locate)


def _judge(settled: Kind, labels: Labels, request: ColumnRequest) -> Verdict:
    """Where a batch of text could be read in two ways, the start of its column chooses."""
    if settled is Kind.TIME:
        request = request._replace(use=Use.NUMBER)  # which makes 2010-11 a month
    verdict = judge_batch(labels, request)
    return Verdict(Kind.TEXT) if settled is Kind.TEXT and verdict.kind is Kind.BOOLEAN else verdict


def as_text(series: pl.Series) -> pl.Series:
    if isinstance(series.dtype, pl.Extension):
        series = without_extension(series)
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in series.to_list()]
        return pl.Series(series.name, cells, pl.String)
    return series.cast(pl.String)


def share(size: int, rows: int, start: int, stop: int) -> int:
    """The part of a file's size that falls to some of its rows. The parts add up to it."""
    return size * stop // rows - size * start // rows if rows else 0
