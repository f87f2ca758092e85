"""One block of text as columns, with every row's fields counted."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.files.failures import POLARS_FAILURES
from sumsq.sources.files.read_options import ALIGNED, GAPS
from sumsq.sources.files.text.streams import Stream, TextBlock
from sumsq.sources.files.text.table_layout import TableLayout, ragged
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
        self, data: bytes, dtypes: Mapping[int, type[pl.DataType]], decimal_comma: bool = False
    ) -> Fields | None:
        """The fields as polars reads them, or None where anything is irregular."""
        separator, width = self.layout.separator, len(self.layout.names)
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
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                schema={str(place): dtypes.get(place, pl.String) for place in range(width)},
                columns=places if len(places) < width else None,
                null_values={
                    str(place): "NA" for place, dtype in dtypes.items() if dtype != pl.String
                }
                if b"N" in data
                else None,
                decimal_comma=decimal_comma,
            )
        except POLARS_FAILURES:
            return None
        fields = dict(zip(places, frame.get_columns(), strict=True))
        if any(fields[place].null_count() < frame.height for place in spare):
            return None
        # With no short row, only the total can be off; polars sees long rows if it reads them all.
        is_whole = not _has_blanks(fields[width - 1]) and (
            len(places) == width or count_separators(data, separator) == frame.height * (width - 1)
        )
        return fields if is_whole or is_rectangular(data, separator, quotes, width) else None

    def text(self, block: TextBlock, data: bytes, places: list[int]) -> Fields:
        """The fields as written. Empty rows are skipped, and ragged ones refused."""
        if fields := self.typed(data, dict.fromkeys(places, pl.String)):
            return fields
        self.stream.check_decodes(data, block.start)
        needed, empty = self.layout.needed, 0
        fields = {place: pl.Series([], dtype=pl.String) for place in places}
        records = split(data, self.layout.separator)
        while batch := list(islice(records, _ROWS_AT_ONCE)):
            rows = [self._cells(block, each, needed) for each in batch if self.layout.is_row(each)]
            empty += len(batch) - len(rows)
            for place, series in fields.items():
                series.append(pl.Series([row[place] or None for row in rows], dtype=pl.String))
        if empty:
            self.notes.count_empty_rows(self.stream.file.typed, block.start, empty)
        return fields

    def locate(self, block: TextBlock, row: int) -> str:
        records = split(self.stream.load(block), self.layout.separator)
        lines = [record.line for record in records if self.layout.is_row(record)]
        return self._place(block, lines[min(row, len(lines) - 1)])

    def _cells(self, block: TextBlock, record: TextRecord, needed: int) -> list[str]:
        cells = record.cells or [""]
        if record.broken:
            raise SumsqError(
                f"A quote on {self._place(block, record.line)} is not closed at the end of its "
                "cell, or the cell is over 128 kB long. The file may be cut off; if not, "
                "correct the cell."
            )
        if len(cells) < needed or any(map(str.strip, cells[needed:])):
            raise ragged(self._place(block, record.line), len(cells), needed)
        return cells

    def _place(self, block: TextBlock, line: int) -> str:
        return self.stream.place(self.stream.lines_before(block.start) + line)


def _has_blanks(field: pl.Series) -> bool:
    if field.null_count() or field.dtype != pl.String:
        return field.null_count() > 0
    # Any cell that is empty, or starts with a space, sorts below "!".
    return bool(field.lt("!").any())
