"""A table in delimited or aligned text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from sumsq.errors import listed
from sumsq.sources.base import Batch, ColumnValues, Numbers, Part, Use, Wanted
from sumsq.sources.cell_patterns import Look
from sumsq.sources.files.columns import numbers
from sumsq.sources.files.columns.decimal_mark import DecimalMarks
from sumsq.sources.files.columns.kinds import Reading, read_cells
from sumsq.sources.files.columns.labels import spelled_apart
from sumsq.sources.files.columns.missing_codes import without_codes
from sumsq.sources.files.columns.text_cells import Cells, Decimals
from sumsq.sources.files.file_table import FilePart, FileTable, Needs
from sumsq.sources.files.text import streams, total_search
from sumsq.sources.files.text.blocks import BlockParser, Fields
from sumsq.sources.files.text.column_names import ROW_NAMES
from sumsq.sources.files.text.streams import Span, Stream, TextBlock
from sumsq.sources.files.text.table_layout import find_layout, with_end
from sumsq.sources.files.text.text_records import last_boundary
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.text_rule import Kind

_SAMPLE_BYTES = 1 << 16
_NUMERIC = (Use.AUTO, Use.NUMBER, Use.LEADING)


class _Field(NamedTuple):
    name: str
    place: int
    reading: Reading
    decimals: Decimals

    def dtype(self, use: Use, decimal_comma: bool) -> type[pl.DataType]:
        """A type of number only where polars cannot misread the cells."""
        if use not in _NUMERIC or self.reading.kind is not Kind.NUMBER or any(self.reading.units):
            return pl.String
        if self.decimals.mark is None and not self.decimals.presumes_point:
            return pl.Int64  # so that 1.234 fails, and is looked at as text
        return pl.Float64 if decimal_comma == (self.decimals.mark == ",") else pl.String


class TextPart(NamedTuple):
    parser: BlockParser
    block: TextBlock
    fields: Mapping[Wanted, _Field]
    exact: bool
    may_hide_totals: bool

    @property
    def size(self) -> int:
        return self.block.size

    def split(self) -> Iterator[Part]:
        yield self.__call__

    def __call__(self) -> Batch:
        parser, block = self.parser, self.parser.stream.loaded(self.block)
        places = sorted({field.place for field in self.fields.values()})
        series = self._typed(block) or parser.text(block, places)
        locate = partial(parser.locate, block._replace(data=b""))
        columns: dict[Wanted, ColumnValues] = {}
        for wanted, field in self.fields.items():
            text, options = series[field.place], parser.stream.options
            cells = Cells(text, field.name, locate, options, parser.notes, field.decimals)
            if text.dtype == pl.String:
                columns[wanted] = read_cells(cells, wanted[1], field.reading, self.exact)
                continue
            columns[wanted] = without_codes(numbers.as_numbers(text), cells)
            if field.decimals.mark == "," and (text % 1 > 0).any():
                numbers.note_decimal_commas(cells)
        first = next(iter(columns.values()))
        if self.may_hide_totals and isinstance(first, Numbers):
            total_search.refuse_unseen_total(parser, block, first.values)
        return Batch(len(series[places[0]]), columns, locate)

    def _typed(self, block: TextBlock) -> Fields | None:
        """The fast way, in which polars parses the numbers. None if they must be read as text."""
        wants_commas = any(field.decimals.mark == "," for field in self.fields.values())
        # With decimal_comma, polars still takes 1.234 for a little over one.
        decimal_comma = wants_commas and b"." not in block.data
        dtypes: dict[int, type[pl.DataType]] = {}
        for (_, use), field in self.fields.items():
            dtype = field.dtype(use, decimal_comma)
            if dtypes.setdefault(field.place, dtype) != dtype:  # as for both x and C(x)
                dtypes[field.place] = pl.String
        if self.exact or all(dtype == pl.String for dtype in dtypes.values()):
            return None
        fields = self.parser.typed(block, dtypes, decimal_comma) or {}
        fields = {place: field.rechunk() for place, field in fields.items()}  # or each use copies
        floats = (each.to_numpy() for each in fields.values() if each.dtype == pl.Float64)
        return fields if all(map(numbers.floats_hold, floats)) else None


class TextTable(FileTable):
    most_in_flight, waits_for_parser = 4, True

    def __init__(
        self,
        stream: Stream,
        notes: ReadingNotes,
        separator: str | None = None,
        decimal: Decimals | None = None,
    ) -> None:
        """`separator` and `decimal` are for a sheet as text, which leaves no doubt of them."""
        self.file, self._stream, self._options = stream.file, stream, stream.options
        layout = find_layout(stream, separator or stream.options.separator, notes)
        self._parser = BlockParser(stream, layout, notes)
        self._places, self.aliases = layout.names.places, layout.names.aliases
        self.hidden = [ROW_NAMES] if self._places.get(ROW_NAMES) == 0 else []
        self.names = list(self._places)[len(self.hidden) :]
        self._given_decimals = Decimals(self._options.decimal) if self._options.decimal else decimal
        self._decimals: dict[str, Decimals] = {}
        self._apart: dict[str, frozenset[str]] = {}
        keeps_all = self._options.totals == "keep" or self._options.skip_footer == 0
        # Cleared by a search of all rows, which a long table gets only if its ends show totals.
        self._may_hide_totals = not keeps_all and bool(total_search.number_places(layout))
        self._has_seen_ends = False

    def dates(self) -> Sequence[str]:
        columns = self._parser.layout.shape.columns
        places = {place for place, holds in enumerate(columns) if holds in (Look.DATE, Look.NUMBER)}
        return [name for name in self.names if self._places[name] in places]

    def hint(self, name: str) -> str:
        if shared := self._parser.layout.names.shared.get(name):
            return f"Several columns have that name, so they are called {listed(shared)}."
        return ""

    def other_readings(self, name: str) -> Iterator[dict[str, Any]]:
        yield {"header": True}
        text = self._stream.read(0, streams.BLOCK_BYTES).decode(errors="replace")
        for found in islice(re.finditer(rf"(?im)(?<!\w){re.escape(name)}(?!\w).*", text), 5):
            lines = str(text.count("\n", 0, found.start()) + 1) + ":"  # from a line with the name
            yield from ({"range": lines}, {"range": lines, "header": True})
        yield from ({"separator": each} for each in (",", ";", "tab", "whitespace", "|"))

    def samples(self, name: str, use: Use = Use.AUTO, exact: bool = False) -> Iterator[Cells]:
        place = self._places[name]
        block, fields = self._sample
        yield self._cells(fields[place], name, block)
        if not block.is_last:
            for block in self._blocks():
                yield self._cells(self._parser.text(block, [place])[place], name, block)

    def parts(self, needs: Needs, exact: bool) -> Iterator[FilePart]:
        fields = {}
        for wanted, (name, reading) in needs.items():
            has_numbers = reading.kind is Kind.NUMBER and wanted[1] not in (Use.LABEL, Use.TEXT)
            decimals = self._decimals_of(name) if has_numbers else Decimals()
            if wanted[1] is Use.CATEGORY:
                reading = reading._replace(apart=self._spelled_apart(name))
            fields[wanted] = _Field(name, self._places[name], reading, decimals)
        if self._may_hide_totals and not self._has_seen_ends:
            _ = self._sample  # taking it looks for totals
        for sampled in ("_sample", "_marks"):  # free them, since thousands of files would add up
            self.__dict__.pop(sampled, None)
        for block in self._blocks():
            if block.is_last and self._may_hide_totals and not self._has_seen_ends:
                block = self._without_last_totals(block)
            if block.stop > block.start:
                yield TextPart(self._parser, block, fields, exact, self._may_hide_totals)

    def _blocks(self) -> Iterator[TextBlock]:
        """The blocks of the table. The end of a long one is found on the first way through."""
        stream, layout, notes = self._stream, self._parser.layout, self._parser.notes
        for block in stream.blocks(layout.start, layout.shape.separator):
            layout = self._parser.layout  # totals may have been found since the last block
            if block.is_last and layout.stop is None:
                text = stream.loaded(block).data
                layout = with_end(layout, text, block.start, stream, notes, is_last=True)
                self._parser = self._parser._replace(layout=layout)
            block = layout.part_of(block)
            yield block
            if block.is_last:
                return

    def _cells(self, text: pl.Series, name: str, block: TextBlock) -> Cells:
        locate = partial(self._parser.locate, block._replace(data=b""))
        return Cells(text, name, locate, self._options, self._parser.notes)

    @cached_property
    def _sample(self) -> tuple[TextBlock, Fields]:
        """The first rows as text, or all the rows of a small file."""
        block = next(self._blocks())
        if not block.is_last:
            head = self._stream.loaded(block.cut(block.start + _SAMPLE_BYTES)).data
            if b"\n" in head:
                length = last_boundary(head, self._parser.layout.shape.separator)
                block = block.cut(block.start + length)
        fields = self._text_of(block)
        if self._may_hide_totals and block.is_last:
            self._skip_totals([(block, fields)])
        elif self._may_hide_totals and total_search.ends_show_totals(self._parser, fields):
            self._skip_totals()
        trimmed = self._parser.layout.part_of(block)
        return trimmed, fields if trimmed.skipped == block.skipped else self._text_of(trimmed)

    def _text_of(self, block: TextBlock) -> Fields:
        """All fields. What is skipped is noted when the whole block is read."""
        parser = self._parser._replace(notes=ReadingNotes())
        return parser.text(self._parser.layout.part_of(block), list(range(parser.layout.needed)))

    def _skip_totals(self, parts: Iterable[tuple[TextBlock, Fields]] = ()) -> list[Span]:
        """Search all rows, and skip the totals from now on. `parts` saves reading them again."""
        parts = parts or ((block, self._text_of(block)) for block in self._blocks())
        spans = total_search.total_spans(self._parser, parts)
        self._parser = self._parser._replace(layout=self._parser.layout.skipping(spans))
        self._may_hide_totals = False
        return spans

    def _without_last_totals(self, block: TextBlock) -> TextBlock:
        """The last block, searched for totals if its last rows show any."""
        data = self._stream.loaded(block).data
        start = last_boundary(data[: -_SAMPLE_BYTES // 8], self._parser.layout.shape.separator)
        tail = self._text_of(block._replace(start=block.start + start, data=data[start:]))
        spans = self._skip_totals() if total_search.may_have_totals(self._parser, tail) else []
        if spans and spans[0][0] < block.start:  # in rows already read
            raise total_search.doubtful_total(self._parser, self._stream.at(spans[0][0]))
        self._has_seen_ends = True
        return self._parser.layout.part_of(block)

    def _spelled_apart(self, name: str) -> frozenset[str]:
        if name not in self._apart:
            self._apart[name] = spelled_apart(self.samples(name))
        return self._apart[name]

    def _decimals_of(self, name: str) -> Decimals:
        if name not in self._decimals:
            place, later = self._places[name], (cells.present() for cells in self.samples(name))
            self._decimals[name] = self._given_decimals or self._marks.of(place, later)
        return self._decimals[name]

    @cached_property
    def _marks(self) -> DecimalMarks:
        shape = self._parser.layout.shape
        _, sample = self._sample
        fields = {place: sample[place] for place in self._places.values()}
        return DecimalMarks(fields, shape.valued, shape.separator)
