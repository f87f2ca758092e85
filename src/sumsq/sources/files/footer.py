"""Where the table ends: footnotes, and rows of totals."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from sumsq.errors import SumsqError, counted
from sumsq.sources.files.blocks import Fields, Parser
from sumsq.sources.files.notes import quoted
from sumsq.sources.files.numbers import plain_spelling
from sumsq.sources.files.options import Options, option
from sumsq.sources.files.records import Record, last_boundary, split
from sumsq.sources.files.spelling import MISSING_VALUES, Look, look
from sumsq.sources.files.streams import Block

_TAIL_BYTES = 1 << 14
_REMARK = re.compile(
    r"[#*†‡©※]|```|-{3}|[(\[]\w{1,2}[)\]] |\(\d+ rows?\)|[^:：]{1,40}(?::(?:\s|$)|：)"
    r"|(?:(?:foot)?notes?|(?:data )?sources?|quelle|fuente|copyright)\b",
    re.I,
)
_TOTAL = re.compile(
    r"(?:(?:grand |overall )?totals?|sum|summe|gesamt\w*|insgesamt|totale|totaal|suma|soma"
    r"|итого|всего|合计|总计|合計|합계)(?P<more>\b.*\w.*)?\W*",
    re.I,
)
_MEAN = re.compile(r"(?:mean|average|avg|mittelwert|moyenne|media|平均)\W*", re.I)


class _Tally(NamedTuple):
    """Of one column, over the rows above a row that may sum them up."""

    total: float = 0.0
    size: float = 0.0
    peak: float = 0.0
    cells: int = 0


class Footer:
    """Judges the last records of a text, given a way to read the rows above them."""

    def __init__(
        self,
        parser: Parser,
        options: Options,
        block: Block,
        rows_until: Callable[[int], Iterable[Fields]],
        mark_of: Callable[[int], str],
    ) -> None:
        self.stream, self.layout, self.notes = parser
        self.options, self.block = options, block
        self.rows_until, self.mark_of = rows_until, mark_of
        self.data = self.stream.load(block)
        skipped = 0
        if not options.skip_footer:
            skipped = last_boundary(self.data[:-_TAIL_BYTES], self.layout.separator)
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
            end = self._without_empty(self._above_footnotes(end))
            end = self._without_empty(self._above_totals(end))
        else:
            end -= self.options.skip_footer
            if end < 0 and not self.is_whole:
                raise SumsqError(
                    f"{option('skip_footer', self.options.skip_footer)} reaches too far into "
                    f"{self.stream.file.shown}. Remove so long a footer from the file."
                )
            end = self._without_empty(max(end, 0))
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
        while first and not self._may_be_data(self.records[first - 1]):
            first -= 1
        while first < end and not self._starts_footnotes(first):
            first += 1
        if lines := [record for record in self.records[first:end] if not record.is_empty]:
            start = quoted(next(filter(None, lines[0].cells)))
            self._note(f"Skipped {counted(len(lines), 'line')} ({start}) below the table in")
        return first

    def _may_be_data(self, record: Record) -> bool:
        if record.is_empty:
            return False
        looks = [look(cell, self.options.na) for cell in record.cells]
        is_full = len(looks) >= self.layout.needed and not any(record.cells[self.layout.needed :])
        if self._is_remark(record) and (self.layout.valued[0] or not is_full):
            return False
        in_values = {
            each for each, valued in zip(looks, self.layout.valued, strict=False) if valued
        }
        if in_values & {Look.VALUE, Look.MISSING}:
            return True
        # Words in every field are a row with stray words.
        return is_full and all(record.cells[: self.layout.needed]) and not self._is_remark(record)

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
        is_set_off = place > 0 and self.records[place - 1].is_empty
        is_sentence = first.count(" ") >= 3 and len(first) > 2 * max(map(len, above), default=0)
        return is_sentence or (is_set_off and sum(map(bool, record.cells)) == 1)

    def _is_cut(self, place: int) -> bool:
        return place == len(self.records) - 1 and not self.data.endswith(b"\n")

    def _is_remark(self, record: Record) -> bool:
        """Whether a record starts as footnotes do, and as no row of the table does."""
        first = record.cells[0]
        if not _REMARK.match(first) or look(first, self.options.na) is not Look.WORD:
            return False
        rows = (each for each in self.records if len(each.cells) == len(self.layout.names))
        alike = (each for each in rows if _REMARK.match(each.cells[0]) and all(each.cells[1:]))
        return self.layout.valued[0] or len(self.layout.names) == 1 or not any(alike)

    def _above_totals(self, end: int) -> int:
        """Several rows may sum the table up, such as "Total" and then "Mean"."""
        while end > 1 and len(self.records[end - 1].cells) == len(self.layout.names):
            first = end - 1
            while first > 1 and end - first < 4 and self._has_title(self.records[first - 1]):
                first -= 1
            top = next((each for each in range(first, end) if self._sums_up(each, end)), end)
            if top < end and all(map(self._has_title, self.records[top + 1 : end])):
                for record in self.records[top:end]:
                    label = self._label(record)[1]
                    self._note(f"Skipped a row of totals{f' ({quoted(label)})' * bool(label)} in")
                return top
            break
        return end

    def _label(self, record: Record) -> tuple[int, str]:
        words = (
            (place, cell)
            for place, cell in enumerate(record.cells)
            if look(cell, self.options.na) is Look.WORD
        )
        return next(words, (0, ""))

    def _has_title(self, record: Record) -> bool:
        label = self._label(record)[1]
        return len(record.cells) == len(self.layout.names) and bool(
            _TOTAL.fullmatch(label) or _MEAN.fullmatch(label)
        )

    def _sums_up(self, place: int, end: int) -> bool:
        record = self.records[place]
        column, label = self._label(record)
        is_mean, total = bool(_MEAN.fullmatch(label)), _TOTAL.fullmatch(label)
        if (total or is_mean) and self.layout.valued[column] and not any(record.cells[:column]):
            return True
        if not (total or is_mean or self._may_be_sums(place)):
            return False
        is_level = any(each.cells[column : column + 1] == [label] for each in self.records[:place])
        if is_mean and is_level:
            return False
        matches, exceeds, cells = self._compare(record, is_mean)
        if not (total or is_mean):
            has_gap = "" in record.cells[: self.layout.needed]
            if matches == cells > 0 and not label and has_gap:
                return True
            if matches == cells > 1:
                self._note_kept("equals the sums of the rows above")
            return False
        if matches and 2 * matches >= cells:
            return True
        if is_level or not total or total["more"]:
            return False
        if matches or exceeds:
            line = self.stream.lines_before(record.start)
            raise SumsqError(
                f"The row on {self.stream.place(line)} is labelled {quoted(label)}, but does not "
                f"equal the sums of the rows above. Leave it out with "
                f"{option('skip_footer', self._without_empty(len(self.records)) - place)}, or keep "
                f"it with {option('skip_footer', 0)}."
            )
        self._note_kept(f"is labelled {quoted(label)} but holds no sums")
        return False

    def _may_be_sums(self, place: int) -> bool:
        """A quick look, which spares ordinary files a pass over their rows."""
        rows = [each.cells for each in self.records[:place] if not each.is_empty]
        is_likely = False
        for column, cell in enumerate(self.records[place].cells):
            with suppress(ValueError, IndexError, OverflowError):
                last = float(cell.replace(",", "."))
                above = [float(row[column].replace(",", ".") or 0) for row in rows]
                if self.is_whole and abs(math.fsum(above) - last) > 0.5 + 0.01 * abs(last):
                    return False
                if not self.is_whole and abs(last) > sum(map(abs, above)):
                    return True
                is_likely = self.is_whole
        return is_likely and len(rows) >= 4

    def _compare(self, record: Record, is_mean: bool) -> tuple[int, int, int]:
        """How many of a row's numbers sum their columns up, how many top them, and of how many."""
        stated = {}
        for place, cell in enumerate(record.cells):
            if self.layout.valued[place] and (plain := self._plain(pl.Series([cell]), place)[0]):
                stated[place] = plain
        tallies = dict.fromkeys(stated, _Tally())
        for fields in self.rows_until(record.start) if stated else ():
            for place, tally in tallies.items():
                values = self._plain(fields[place], place).cast(pl.Float64).to_numpy()
                values = values[abs(values) < 1e300]
                tallies[place] = _Tally(
                    tally.total + values.sum(),
                    tally.size + abs(values).sum(),
                    abs(values).max(initial=tally.peak),
                    tally.cells + len(values),
                )
        matches = exceeds = 0
        for place, tally in tallies.items():
            value, share = float(stated[place]), max(tally.cells, 1) if is_mean else 1
            places = len(stated[place].partition(".")[2])
            rounding = max(0.51 * 10.0**-places, 1e-3 * abs(value), 1e-12 * tally.size)
            # A column with a single entry equals its sum, which proves nothing.
            matches += abs(value - tally.total / share) <= rounding and tally.size > tally.peak
            exceeds += abs(value) > tally.peak
        return matches, exceeds, len(stated)

    def _plain(self, text: pl.Series, place: int) -> pl.Series:
        return plain_spelling(text.str.strip_chars(), self.mark_of(place))

    def _note_cut_number(self) -> None:
        """A cut inside the last number shows only as fewer decimals, and no line end."""
        if len(self.records) < 10 or self.data.endswith(b"\n") or not self.layout.valued[-1]:
            return
        cells = [record.cells[-1] for record in self.records if record.cells]
        places = [len(cell.replace(",", ".").partition(".")[2]) for cell in cells]
        if _are_equal(places[:-1]) and places[-1] < places[0] and len(cells) > 1:
            self._note("The last line of", f" may be cut off: it ends in {quoted(cells[-1])}.")

    def _note_kept(self, reason: str) -> None:
        remedy = f"{option('skip_footer')} leaves it out"
        self._note("Kept the last row of", f", which {reason}; {remedy}.")

    def _note(self, before: str, after: str = ".") -> None:
        self.notes.add(before, self.stream.file.typed, after)


def _are_equal(items: Sequence[int]) -> bool:
    return all(first == second for first, second in pairwise(items))
