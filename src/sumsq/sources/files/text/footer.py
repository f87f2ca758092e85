"""Where the table ends, and its footnotes begin."""

import re
from collections.abc import Callable, Iterable
from itertools import compress, takewhile

from sumsq.errors import SumsqError, counted
from sumsq.sources.cell_patterns import MISSING_VALUES, Look, look
from sumsq.sources.files.read_options import ALIGNED, ReadOptions, option
from sumsq.sources.files.text.blocks import BlockParser, Fields
from sumsq.sources.files.text.streams import TextBlock
from sumsq.sources.files.text.text_records import TextRecord, last_boundary, split
from sumsq.sources.files.text.total_rows import TotalRows
from sumsq.sources.reading_notes import quoted

_TAIL_BYTES = 1 << 14
_REMARK = re.compile(
    r"#(?![0-9])|[*†‡©※]|```|-{3}|[(\[]\w{1,2}[)\]] |\(\d+ rows?\)|[^:：]{1,40}(?::(?:\s|$)|：)"
    r"|(?:(?:foot)?notes?|(?:data )?sources?|quelle|fuente|copyright)\b",
    re.I,
)


class Footer:
    """Judges the last records of a text, given a way to read the rows above them."""

    def __init__(
        self,
        parser: BlockParser,
        options: ReadOptions,
        block: TextBlock,
        rows_until: Callable[[int], Iterable[Fields]],
        mark_of: Callable[[int], str],
    ) -> None:
        self.stream, self.layout, self.notes = parser
        self.options, self.block = options, block
        self.rows_until, self.mark_of = rows_until, mark_of
        self.data = self.stream.load(block)
        skipped = 0
        if not options.skip_footer:
            filled = self.data.rstrip(f"{self.layout.separator} \r\n".encode())
            skipped = last_boundary(filled[:-_TAIL_BYTES], self.layout.separator)
        self.is_whole = block.start + skipped == self.layout.start
        self.records = [
            record._replace(
                start=block.start + skipped + record.start,
                cells=[cell.strip() for cell in record.cells],
            )
            for record in split(self.data[skipped:], self.layout.separator)
        ]

    def end_of_table(self) -> int:
        end = self._without_empty(len(self.records))
        if self.options.skip_footer is None:
            totals = TotalRows(
                self.stream,
                self.layout,
                self.notes,
                self.options,
                self.records[:end],
                self.is_whole,
                self.rows_until,
                self.mark_of,
            )
            end = self._without_empty(self._above_footnotes(end))
            end = self._without_empty(totals.first(end))
        else:
            end -= self.options.skip_footer
            if end < 0 and not self.is_whole:
                raise SumsqError(
                    f"{option('skip_footer', self.options.skip_footer)} reaches too far into "
                    f"{self.stream.file.shown}. Remove so long a footer from the file."
                )
            end = self._without_empty(max(end, 0))
        rest = self.records[end:]
        if all(record.is_empty for record in rest):  # above a footer they only set it off
            end += len(list(takewhile(self.layout.keeps, rest)))
        if end < len(self.records):
            return self.records[end].start
        self._note_cut_number()
        return self.block.stop

    def _without_empty(self, end: int) -> int:
        while end and self.records[end - 1].is_empty:
            end -= 1
        return end

    def _above_footnotes(self, end: int) -> int:
        first = end
        while first and not self._may_be_data(first - 1):
            first -= 1
        while first < end and not self._starts_footnotes(first):
            first += 1
        if lines := [record for record in self.records[first:end] if not record.is_empty]:
            start = quoted(next(filter(None, lines[0].cells)))
            self._note(f"Skipped {counted(len(lines), 'line')} ({start}) below the table in")
        return first

    def _may_be_data(self, place: int) -> bool:
        record = self.records[place]
        if record.is_empty:
            return False
        if self._is_remark(record):
            return self._fits(record) and not self._is_set_off(place)
        # Words in every field are a row with stray words.
        is_filled = self._is_full(record) and all(record.cells[: self.layout.needed])
        return is_filled or bool(self._among_values(record) & {Look.VALUE, Look.MISSING})

    def _among_values(self, record: TextRecord) -> set[Look]:
        cells = compress(record.cells, self.layout.valued)
        return {look(cell, self.options.na) for cell in cells} - {Look.BLANK}

    def _is_full(self, record: TextRecord) -> bool:
        needed = self.layout.needed
        return len(record.cells) >= needed and not any(record.cells[needed:])

    def _fits(self, record: TextRecord) -> bool:
        looks = self._among_values(record)
        return self._is_full(record) and bool(looks) and Look.WORD not in looks

    def _is_set_off(self, place: int) -> bool:
        return place > 0 and self.records[place - 1].is_empty

    def _starts_footnotes(self, place: int) -> bool:
        """A row that was cut short must not pass, so this takes evidence."""
        record = self.records[place]
        if record.is_empty or (record.broken and not self.layout.valued[0]):
            return False
        first = record.cells[0]
        if self._is_remark(record):
            return True
        if self.layout.valued[0]:
            # What a cut leaves of a number, a date or a missing cell is no word.
            is_stub = any(cell.startswith(first.lower().strip('"')) for cell in MISSING_VALUES)
            is_phrase = len(re.findall(r"[^\W\d_]{2,}", first)) > 1
            names_only = re.fullmatch(r"[^\W\d_]{5,}\W*", first) and not self._is_cut(place)
            return not is_stub and bool(is_phrase or names_only)
        if self._is_cut(place):
            return False
        above = [each.cells[0] for each in self.records[:place] if not each.is_empty]
        is_sentence = first.count(" ") >= 3 and len(first) > 2 * max(map(len, above), default=0)
        return is_sentence or (self._is_set_off(place) and sum(map(bool, record.cells)) == 1)

    def _is_cut(self, place: int) -> bool:
        return place == len(self.records) - 1 and not self.data.endswith(b"\n")

    def _is_remark(self, record: TextRecord) -> bool:
        """Whether a record starts as footnotes do, and as no row of the table does."""
        first = record.cells[0]
        if self.layout.separator == ALIGNED and len(record.cells) > 1:
            is_phrase = look(record.cells[1], self.options.na) is Look.WORD
            first = " ".join(record.cells[:2]) if is_phrase else first
        if not _REMARK.match(first) or look(first, self.options.na) is not Look.WORD:
            return False
        if self.layout.valued[0]:
            return True
        marked = (each for each in self.records if each.cells and _REMARK.match(each.cells[0]))
        return not any(map(self._fits if any(self.layout.valued) else self._is_full, marked))

    def _note_cut_number(self) -> None:
        """A cut inside the last number shows only as fewer decimals, and no line end."""
        if len(self.records) < 10 or self.data.endswith(b"\n") or not self.layout.valued[-1]:
            return
        cells = [record.cells[-1] for record in self.records if record.cells]
        places = [len(cell.replace(",", ".").partition(".")[2]) for cell in cells]
        if len(set(places[:-1])) == 1 and places[-1] < places[0]:
            self._note("The last line of", f" may be cut off: it ends in {quoted(cells[-1])}.")

    def _note(self, before: str, after: str = ".") -> None:
        self.notes.add(before, self.stream.file.typed, after)
