"""Where the table is in a text. All guessing about its layout lies behind `find_layout`."""

import codecs
from bisect import bisect
from collections.abc import Iterable
from itertools import dropwhile
from typing import NamedTuple

from sumsq.errors import SumsqError, counted
from sumsq.sources.files.text import streams
from sumsq.sources.files.text.body import Body, find_body
from sumsq.sources.files.text.column_names import ROW_NAMES, ColumnNames, name_columns
from sumsq.sources.files.text.heading import Heading, find_heading
from sumsq.sources.files.text.shape import Line, Shape
from sumsq.sources.files.text.streams import Span, Stream, TextBlock
from sumsq.sources.files.text.table_end import find_end
from sumsq.sources.files.text.text_records import TextRecord, split
from sumsq.sources.reading_notes import ReadingNotes, quoted

_FIRST_BYTES = 4096  # that must be text, before anything is made of them


class TableLayout(NamedTuple):
    shape: Shape
    names: ColumnNames
    top: int  # the offset of the header
    start: int  # and of the first row
    stop: int | None = None  # None until the end of the table has been seen
    skipped: tuple[Span, ...] = ()  # records between those that are no rows

    @property
    def width(self) -> int:
        return max(len(self.shape.columns), self.needed)

    @property
    def needed(self) -> int:
        """The fields that are read. Any after those must be empty."""
        return max([*self.names.places.values(), *self.shape.used]) + 1

    @property
    def fewest(self) -> int:
        """The fields that a row must have: all, unless rows usually stop before some words."""
        return self.shape.fewest if self.shape.fewest <= self.shape.used[-1] else self.needed

    def skipping(self, spans: Iterable[Span]) -> "TableLayout":
        return self._replace(skipped=tuple(sorted({*self.skipped, *spans})))

    def part_of(self, block: TextBlock) -> TextBlock:
        """As much of a block as is in the table."""
        if self.stop is not None and self.stop <= block.stop:
            block = block.cut(self.stop)._replace(is_last=True)
        first, last = (bisect(self.skipped, (offset,)) for offset in (block.start, block.stop))
        return block._replace(skipped=self.skipped[first:last])

    def is_blank(self, record: TextRecord) -> bool:
        """A blank line has no cells, but is a missing cell in a table of one column."""
        is_kept = self.shape.options.keep_empty_rows and len(record.cells) >= self.needed
        return record.is_empty and not is_kept and self.width > 1


def find_layout(stream: Stream, separator: str | None, notes: ReadingNotes) -> TableLayout:
    above, last = stream.options.lines
    stop = stream.offset_of(last) if last else None
    offset = stream.offset_of(above or 0)
    offset, text, is_whole = _text_from(stream, offset, stop, 2 * streams.MARGIN_BYTES)
    stream.check_decodes(text[: text.rfind(b"\n", 0, _FIRST_BYTES) + 1 or None], offset)
    if (body := find_body(text, separator, stream.options)) is None:
        below = f" below the {counted(above, 'line')} skipped" if above else ""
        raise SumsqError(f"{stream.file.shown} is empty{below}. Give a file with a table in it.")
    heading = find_heading(body, stream, offset)
    names = name_columns(heading, body)
    _check_header(names.header, body, stream, offset)
    start = heading.lines[-1].record.stop if heading.lines else 0
    stream.check_decodes(text[:start], offset)
    if len(body.shape.columns) > 1:
        start += len(text[start:]) - len(text[start:].lstrip(b"\r\n"))
    shape = body.shape._replace(heading=tuple(line.record.text.strip() for line in heading.lines))
    top = names.header.record.start if names.header else start
    layout = TableLayout(shape, names._replace(header=None), top=offset + top, start=offset + start)
    _note_heading(heading, names, body, stream, notes)
    if stop is not None:
        return layout._replace(stop=stop)
    text = text[start:]
    if not is_whole and len(heading.lines) > 1:  # a file with titles may well hold more tables
        _, text, is_whole = _text_from(stream, layout.start, stop, streams.BLOCK_BYTES)
    return with_end(layout, text, layout.start, stream, notes, is_last=is_whole)


def with_end(
    layout: TableLayout, text: bytes, start: int, stream: Stream, notes: ReadingNotes, is_last: bool
) -> TableLayout:
    """The layout, with what some whole records of the table show of its end."""
    shape, options, file = layout.shape, stream.options, stream.file.typed
    if options.skip_footer is not None:
        stop = _above_footer(layout, text, start, stream) if is_last else layout.stop
        return layout._replace(stop=stop)
    asides, below, next_table = find_end(text, shape, is_last)
    if asides:
        notes.add(f"Skipped lines that are no rows, such as {quoted(asides[0].label)}, in", file)
    spans = ((start + line.record.start, start + line.record.stop) for line in asides)
    layout = layout.skipping(spans)
    if label := next((line.label for line in below if line.filled), None):
        after = "."
        if next_table:
            lines = f"{stream.line_at(start + next_table.record.start)}:"
            after = f"; for the table there, use {options.remedy(range=lines)}."
            if is_last and next_table.record.text.strip() in shape.heading:
                both = f"{stream.line_at(layout.top)}:{stream.line_at(start + len(text.rstrip()))}"
                after += f" To read on as one table, use {options.remedy(range=both)}."
        notes.add(f"Skipped the lines from {quoted(label)} on, below the table in", file, after)
    elif layout.width > 1:  # above a footer, rows of empty cells only set it off
        below = list(dropwhile(lambda line: not layout.is_blank(line.record), below))
    if below:
        return layout._replace(stop=start + below[0].record.start)
    if is_last and (cell := _cut_number(text, shape)):
        notes.add("The last line of", file, f" may be cut off: it ends in {quoted(cell)}.")
    return layout._replace(stop=start + len(text)) if is_last else layout


def _text_from(
    stream: Stream, start: int, stop: int | None, length: int
) -> tuple[int, bytes, bool]:
    """Whole lines, where they start, and whether they are the last."""
    end = start + length + 1
    text = stream.read(start, end if stop is None else min(end, stop))
    if not (is_last := len(text) <= length):
        if text.count(b"\n") < 4 and length < streams.BLOCK_BYTES:  # very long lines
            return _text_from(stream, start, stop, streams.BLOCK_BYTES)
        if b"\n" not in text:
            stream.check_decodes(text[:_FIRST_BYTES].decode(errors="ignore").encode(), start)
            raise SumsqError(
                f"{stream.file.shown} has no line break in its first {length:,} bytes."
            )
        text = text[: text.rfind(b"\n") + 1]
    bare = text.removeprefix(codecs.BOM_UTF8)
    return start + len(text) - len(bare), bare, is_last


def _check_header(header: Line | None, body: Body, stream: Stream, offset: int) -> None:
    options, shape = stream.options, body.shape
    if header and not shape.has_width(header) and not options.fill:
        below = f"{stream.line_at(offset + header.record.stop)}:"
        raise SumsqError(
            f"The row on {stream.at(offset + body.rows[0].record.start)} has "
            f"{counted(len(shape.columns), 'field')}, but the header has {len(header.cells)}. "
            f"Look for a stray separator. If the first names belong to the first fields, use "
            f"{options.remedy(fill=True)}. To call the columns x1, x2, …, use "
            f"{options.remedy(range=below, header=False)}."
        )


def _note_heading(
    heading: Heading, names: ColumnNames, body: Body, stream: Stream, notes: ReadingNotes
) -> None:
    file, header, options = stream.file.typed, names.header, stream.options
    if skipped := [line for line in heading.lines if not header or line.record != header.record]:
        lines = f"{counted(len(skipped), 'line')} ({quoted(skipped[0].label)})"
        notes.add(f"Skipped {lines} above the data in", file)
    if options.header is None and not header:
        notes.add("Found no header in", file, ", so the columns are x1, x2, ….")
    elif options.header is None and header and header.values > 1:
        example = quoted(header.cells[body.shape.valued[-1]])
        notes.add(f"Took numbers such as {example} as names in", file)
    if ROW_NAMES in names.places and header and ROW_NAMES not in header.cells:
        after = f" as row names, which {ROW_NAMES!r} refers to."
        notes.add("Took the first column of", file, after)


def _above_footer(layout: TableLayout, text: bytes, offset: int, stream: Stream) -> int:
    """Where the table stops under skip_footer=, which does not count empty lines at the end."""
    lines = stream.options.skip_footer or 0
    filled = text.rstrip(f"{layout.shape.separator} \r\n".encode())
    if not lines:
        return offset + (text.find(b"\n", len(filled)) + 1 or len(text))
    above = filled.rsplit(b"\n", lines)
    if len(above) <= lines and offset > layout.start:
        last = stream.line_at(offset + len(filled)) - lines
        remedy = stream.options.remedy(range=f"{stream.line_at(layout.top)}:{last}")
        raise SumsqError(f"The footer reaches too far into {stream.file.shown}. Use {remedy}.")
    return offset + (len(above[0].rstrip(b"\r\n")) + 1 if len(above) > lines else 0)


def _cut_number(text: bytes, shape: Shape) -> str | None:
    """A cut inside the last number shows only as fewer decimals, and no line end."""
    if text.endswith(b"\n") or len(lines := text.rsplit(b"\n", 10)[1:]) < 9:
        return None
    records = split(b"\n".join(lines), shape.separator)
    cells = [record.cells[-1].strip() for record in records if record.cells]
    decimals = [len(cell.replace(",", ".").partition(".")[2]) for cell in cells]
    is_cut = len(set(decimals[:-1])) == 1 and decimals[-1] < decimals[0]
    return cells[-1] if is_cut and len(shape.columns) - 1 in shape.valued else None
