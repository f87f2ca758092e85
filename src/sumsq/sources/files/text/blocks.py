"""One block of text as columns, with every row's fields counted."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import polars as pl

from sumsq.errors import SumsqError, counted
from sumsq.sources.files.failures import POLARS_FAILURES
from sumsq.sources.files.read_options import ALIGNED, GAPS
from sumsq.sources.files.text.shape import Line
from sumsq.sources.files.text.streams import Stream, TextBlock
from sumsq.sources.files.text.table_layout import TableLayout
from sumsq.sources.files.text.text_records import (
    TextRecord,
    count_separators,
    is_rectangular,
    orderly_quotes,
    single_spaced,
    split,
)
from sumsq.sources.reading_notes import ReadingNotes

Fields = dict[int, pl.Series]
_ROWS_AT_ONCE = 10_000


class BlockParser(NamedTuple):
    stream: Stream
    layout: TableLayout
    notes: ReadingNotes

    def typed(
        self, block: TextBlock, dtypes: Mapping[int, type[pl.DataType]], decimal_comma: bool = False
    ) -> Fields | None:
        """The fields as polars reads them, or None where anything is irregular."""
        data, separator, width = block.rows(), self.layout.shape.separator, self.layout.width
        if separator == GAPS or (separator == ALIGNED and b'"' in data):
            return None
        if separator == ALIGNED:
            data = single_spaced(data)
        quotes = orderly_quotes(data, separator)
        if quotes is None or len(quotes) % 2 or b"\0" in data:
            return None
        spare = range(self.layout.needed, width)
        # polars pads short rows, which shows in the last field.
        places = sorted({*dtypes, *spare, width - 1})
        numeric = [str(place) for place, dtype in dtypes.items() if dtype != pl.String]
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                quote_char='"' if len(quotes) else None,  # which is faster
                schema={str(place): dtypes.get(place, pl.String) for place in range(width)},
                columns=places if len(places) < width else None,
                null_values=dict.fromkeys(numeric, "NA") if b"N" in data else None,
                decimal_comma=decimal_comma,
            )
        except POLARS_FAILURES:
            return None
        fields = dict(zip(places, frame.get_columns(), strict=True))
        if any(fields[place].null_count() < frame.height for place in spare):
            return None
        # No row is short if the last field is full. polars sees long ones if it reads every field.
        if not _has_blanks(fields[width - 1]):
            separators = frame.height * (width - 1)
            if len(places) == width or count_separators(data, separator) == separators:
                return fields
        return fields if is_rectangular(data, separator, quotes, width) else None

    def text(self, block: TextBlock, places: list[int]) -> Fields:
        """The fields as written. Lines that are no rows are skipped, and ragged rows refused."""
        block = self.stream.loaded(block)
        data, heading = block.rows(), self.layout.shape.heading
        has_heading = any(f"\n{line}".encode() in data for line in heading[-3:])
        if not has_heading and (fields := self.typed(block, dict.fromkeys(places, pl.String))):
            return fields
        self.stream.check_decodes(block.data, block.start)
        fields = {place: pl.Series([], dtype=pl.String) for place in places}
        records = self.records(block)
        while rows := [record.cells for record in islice(records, _ROWS_AT_ONCE)]:
            for place, series in fields.items():
                series.append(pl.Series([row[place] or None for row in rows], dtype=pl.String))
        return fields

    def records(self, block: TextBlock) -> Iterator[TextRecord]:
        """The rows of a block, each with all its fields."""
        layout, shape, file = self.layout, self.layout.shape, self.stream.file.typed
        skipped, needed, fewest = dict(block.skipped), layout.needed, layout.fewest
        empty, follows_gap, above = 0, False, [""]
        for record in split(self.stream.loaded(block).data, shape.separator):
            if block.start + record.start in skipped:
                continue
            if layout.is_blank(record):
                empty, follows_gap = empty + 1, True
                continue
            cells = record.cells or [""]
            has_width = len(cells) >= fewest and not "".join(cells[needed:]).strip()
            has_width = has_width and not record.broken
            may_be_text = record.text[0] == "#" or record.text.strip() in shape.heading[-3:]
            if follows_gap or may_be_text or not has_width:  # only these get the slow, close look
                line = shape.line(record)
                if follows_gap := shape.is_aside(line):
                    self.notes.add("Skipped lines that are no rows in", file)
                    continue
                if not has_width and shape.is_aligned and _is_companion(cells, above):
                    self.notes.add("Skipped shorter lines that repeat a row's first cell in", file)
                    continue
                if not has_width:
                    cells = self._fitted(block, line)
                elif shape.is_names(line) and len({*cells}) > 1 and shape.mismatches(line) > 1:
                    raise self._second_table(block.start + record.start)
            above = record.cells
            is_complete = len(record.cells) == len(cells) == needed
            yield record if is_complete else record._replace(cells=cells + [""] * needed)
        if empty:
            self.notes.count_empty_rows(file, block.start, empty)

    def locate(self, block: TextBlock, row: int) -> str:
        record = next(islice(self.records(block), row, None))
        return self.stream.at(block.start + record.start)

    def _fitted(self, block: TextBlock, line: Line) -> list[str]:
        record, options = line.record, self.stream.options
        if not record.broken and ((cells := self.layout.shape.fitted(line)) or options.fill):
            if cells and len(cells) < len(line.cells) and not self.layout.shape.is_aligned:
                self.notes.add("Left out remarks past the last column in", self.stream.file.typed)
            return cells or record.cells
        number = self.stream.line_at(block.start + record.start)
        place = self.stream.place(number)
        problem = (
            f"A quote on {place} is not closed at the end of its cell, or the cell is over 128 kB "
            "long. Correct it."
            if record.broken
            else f"The row on {place} has {counted(len(line.cells), 'field')}, but the table has "
            f"{self.layout.needed}. If it is cut off or has a stray separator, correct it. If its "
            f"first fields are in their places, use {options.remedy(fill=True)}."
        )
        if block.is_last and block.start + record.stop >= block.stop:
            lines = f"{self.stream.line_at(self.layout.top)}:{max(number - 1, 1)}"
            problem += f" To leave it out, use {options.remedy(range=lines)}."
        raise SumsqError(problem)

    def _second_table(self, offset: int) -> SumsqError:
        top, line = self.stream.line_at(self.layout.top), self.stream.line_at(offset)
        remedy = self.stream.options.remedy
        return SumsqError(
            f"Another table seems to start on {self.stream.place(line)}. For the first, use "
            f"{remedy(range=f'{top}:{line - 1}')}. For that one, use {remedy(range=f'{line}:')}."
        )


def _is_companion(cells: list[str], above: list[str]) -> bool:
    """Counts below a row of decimals, for the same year: so climate records give their coverage."""
    is_of_same_row = len(cells) == len(above) - 1 > 2 and cells[0] == above[0]
    return is_of_same_row and "".join(cells).isdecimal() and all("." in each for each in above[1:])


def _has_blanks(field: pl.Series) -> bool:
    if field.null_count() or field.dtype != pl.String:
        return field.null_count() > 0
    # Any cell that is empty, or starts with a space, sorts below "!".
    return bool(field.lt("!").any())
