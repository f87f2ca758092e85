"""A table in delimited or aligned text."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from sumsq.sources.base import Batch, ColumnValues, Part, Use, Wanted
from sumsq.sources.files.columns import numbers
from sumsq.sources.files.columns.kinds import Reading, read_cells
from sumsq.sources.files.columns.text_cells import Cells, Decimals
from sumsq.sources.files.file_table import FilePart, FileTable, Needs
from sumsq.sources.files.read_options import ReadOptions, option
from sumsq.sources.files.text.blocks import BlockParser, Fields
from sumsq.sources.files.text.footer import Footer
from sumsq.sources.files.text.streams import Stream, TextBlock
from sumsq.sources.files.text.table_layout import ROW_NAMES, find_layout
from sumsq.sources.files.text.text_records import last_boundary, split
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.text_rule import Kind

_SAMPLE_BYTES = 1 << 16


class _Field(NamedTuple):
    name: str
    place: int
    reading: Reading
    decimals: Decimals


class TextPart(NamedTuple):
    parser: BlockParser
    block: TextBlock
    fields: Mapping[Wanted, _Field]
    options: ReadOptions
    exact: bool

    @property
    def size(self) -> int:
        return self.block.size

    def split(self) -> Iterator[Part]:
        yield self.__call__

    def __call__(self) -> Batch:
        data = self.parser.stream.load(self.block)
        places = sorted({field.place for field in self.fields.values()})
        series = self._typed(data, places) or self.parser.text(self.block, data, places)
        locate = partial(self.parser.locate, self.block._replace(data=None))
        columns: dict[Wanted, ColumnValues] = {}
        for wanted, (name, place, reading, decimals) in self.fields.items():
            cells = Cells(series[place], name, locate, self.options, self.parser.notes, decimals)
            if cells.text.dtype == pl.String:
                columns[wanted] = read_cells(cells, wanted[1], reading, self.exact)
                continue
            column = numbers.without_codes(numbers.as_numbers(cells.text), self.options)
            if decimals.mark == "," and (cells.text % 1 > 0).any():
                numbers.note_decimal_commas(cells)
            columns[wanted] = column
        return Batch(len(series[places[0]]), columns, locate)

    def _typed(self, data: bytes, places: list[int]) -> Fields | None:
        """The fast way: polars parses the numbers, wherever it cannot misread them."""
        if self.exact:
            return None
        # With decimal_comma, polars still takes 1.234 for a little over one.
        has_commas = b"." not in data and any(
            field.decimals.mark == "," for field in self.fields.values()
        )
        dtypes: dict[int, type[pl.DataType]] = {}
        for (_, use), (_, place, reading, decimals) in self.fields.items():
            dtype: type[pl.DataType] = pl.String
            if use in (Use.AUTO, Use.NUMBER) and reading.kind is Kind.NUMBER:
                if decimals == Decimals(None, presumes_point=False):
                    dtype = pl.Int64
                elif has_commas == (decimals.mark == ","):
                    dtype = pl.Float64
            dtypes[place] = dtype if dtypes.get(place, dtype) == dtype else pl.String
        if all(dtype == pl.String for dtype in dtypes.values()):
            return None
        fields = self.parser.typed(data, dtypes, has_commas)
        floats = (
            [fields[place] for place in places if dtypes[place] == pl.Float64] if fields else []
        )
        return fields if all(map(numbers.floats_hold, floats)) else None


class TextTable(FileTable):
    most_in_flight = 4
    name_hint = (
        " If that is not the table you mean, see "
        f"{option('header')}, {option('skip_rows')}, {option('sheet')}."
    )

    def __init__(
        self,
        stream: Stream,
        options: ReadOptions,
        notes: ReadingNotes,
        decimal: Decimals | None = None,
    ) -> None:
        """`decimal` overrides what the cells would suggest."""
        self.file, self._options = stream.file, options
        layout = find_layout(stream, options, notes)
        self._parser = BlockParser(stream, layout, notes)
        self._places = {name: place for place, name in enumerate(layout.names) if name}
        self.names = [name for name in layout.names[layout.has_row_names :] if name]
        self.hidden = [ROW_NAMES] if layout.has_row_names else []
        self._given = Decimals(options.decimal) if options.decimal else decimal
        self._decimals: dict[int, Decimals] = {}
        self._end: int | None = None

    def dates(self) -> Sequence[str]:
        return self.names if self._options.date_format else self._parser.layout.dates

    def samples(self, name: str, use: Use = Use.AUTO, exact: bool = False) -> Iterator[Cells]:
        place = self._places[name]
        block, fields = self._sample
        yield self._cells(fields[place], name, block)
        self._forget_sample()
        if not block.is_last:
            for block in self._blocks():
                yield self._cells(self._text(block, [place])[place], name, block)

    def parts(self, needs: Needs, exact: bool) -> Iterator[FilePart]:
        fields = {}
        for wanted, (name, reading) in needs.items():
            place = self._places[name]
            has_numbers = reading.kind is Kind.NUMBER and wanted[1] not in (Use.LABEL, Use.TEXT)
            decimals = self._decimals_of(place) if has_numbers else Decimals()
            fields[wanted] = _Field(name, place, reading, decimals)
        self._forget_sample()
        for block in self._blocks():
            if block.stop > block.start:
                yield TextPart(self._parser, block, fields, self._options, exact)

    def _blocks(self) -> Iterator[TextBlock]:
        """The blocks of the table, the last without its footer."""
        for block in self._parser.stream.blocks(*self._start):
            if block.is_last and self._end is None:
                rows_until = partial(self._rows_until, list(self._places.values()))
                footer = Footer(self._parser, self._options, block, rows_until, self._rough_mark)
                self._end = footer.end_of_table()
            yield block.cut(self._end) if block.is_last and self._end is not None else block

    @property
    def _start(self) -> tuple[int, str]:
        return self._parser.layout.start, self._parser.layout.separator

    def _rows_until(self, places: list[int], stop: int) -> Iterator[Fields]:
        for block in self._parser.stream.blocks(*self._start):
            yield self._text(block.cut(min(stop, block.stop)), places)

    def _text(self, block: TextBlock, places: list[int]) -> Fields:
        return self._parser.text(block, self._parser.stream.load(block), places)

    def _cells(self, text: pl.Series, name: str, block: TextBlock) -> Cells:
        locate = partial(self._parser.locate, block._replace(data=None))
        return Cells(text, name, locate, self._options, self._parser.notes)

    @cached_property
    def _sample(self) -> tuple[TextBlock, Fields]:
        """The first rows as text, or all the rows of a small file."""
        block = next(self._blocks())
        if not block.is_last:
            head = self._parser.stream.load(block.cut(block.start + _SAMPLE_BYTES))
            if length := last_boundary(head, self._parser.layout.separator):
                block = block.cut(block.start + length)
        # Empty rows are counted when their whole block is read.
        parser = self._parser._replace(notes=ReadingNotes())
        return block, parser.text(block, parser.stream.load(block), list(self._places.values()))

    def _forget_sample(self) -> None:
        """Thousands of files would otherwise add up."""
        self.__dict__.pop("_sample", None)

    def _rough_mark(self, place: int) -> str:
        """The decimal mark for checking totals, which has to be known before the table's end."""
        if self._options.decimal:
            return self._options.decimal
        head = self._parser.stream.read(self._start[0], self._start[0] + _SAMPLE_BYTES)
        rows = (record.cells for record in split(head, self._start[1]))
        text = pl.Series([row[place].strip() for row in rows if place < len(row)], dtype=pl.String)
        marks = numbers.decimal_marks(text)
        return "," if marks == {","} or (not marks and self._start[1] == ";") else "."

    def _decimals_of(self, place: int) -> Decimals:
        if self._given:
            return self._given
        if place not in self._decimals:
            self._decimals[place] = self._find_decimals(place)
        return self._decimals[place]

    def _find_decimals(self, place: int) -> Decimals:
        """By the column's own cells, else by the other columns, else by its later cells."""
        separator = self._parser.layout.separator
        presumes_point = separator != ";"
        if presumes_point and not self._has_commas:
            return Decimals()
        text = self._sample[1][place].str.strip_chars()
        marks = self._marks.get(place) or set().union(*self._marks.values())
        if separator == "," and marks == {","} and not self._marks.get(place):
            # Between commas, a quoted "1,2" elsewhere is too little to make 1.234 a thousand.
            marks = set() if text.str.contains(".", literal=True).any() else marks
        if len(marks) != 1 and numbers.ambiguous(text, presumes_point).any():
            later = self.samples(self._parser.layout.names[place] or "")
            proofs = (numbers.decimal_marks(cells.present()) for cells in later)
            marks = next(filter(None, proofs), set())
        return Decimals(min(marks) if len(marks) == 1 else None, presumes_point)

    @cached_property
    def _has_commas(self) -> bool:
        """Whether any of the first cells can hold a comma."""
        block, _ = self._sample
        data = self._parser.stream.load(block)
        return (
            b"," in data
            and (self._parser.layout.separator != "," or b'"' in data)
            and any(text.str.contains(",", literal=True).any() for text in self._sample[1].values())
        )

    @cached_property
    def _marks(self) -> dict[int, set[str]]:
        return {
            place: numbers.decimal_marks(text.str.strip_chars())
            for place, text in self._sample[1].items()
            if self._parser.layout.valued[place]
        }
