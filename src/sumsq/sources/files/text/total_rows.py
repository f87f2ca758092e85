"""Rows that sum a table up, told from data by their labels and their arithmetic."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.cell_patterns import Look, look
from sumsq.sources.files.columns.numbers import plain_spelling
from sumsq.sources.files.read_options import ReadOptions, option
from sumsq.sources.files.text.blocks import Fields
from sumsq.sources.files.text.streams import Stream
from sumsq.sources.files.text.table_layout import TableLayout
from sumsq.sources.files.text.text_records import TextRecord
from sumsq.sources.reading_notes import ReadingNotes, quoted

_MOST_SUMMARIES = 4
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


@dataclass(frozen=True)
class TotalRows:
    stream: Stream
    layout: TableLayout
    notes: ReadingNotes
    options: ReadOptions
    records: list[TextRecord]  # the last of the text, with stripped cells
    is_whole: bool  # whether those are all
    rows_until: Callable[[int], Iterable[Fields]]
    mark_of: Callable[[int], str]

    def first(self, end: int) -> int:
        """The first of the records before `end` that sum up, as "Total" and "Mean" do."""
        if end < 2 or len(self.records[end - 1].cells) != len(self.layout.names):
            return end
        first = end - 1
        while first > max(end - _MOST_SUMMARIES, 1) and all(
            map(self._has_title, self.records[first - 1 : first + 1])
        ):
            first -= 1
        top = next((place for place in range(first, end) if self._sums_up(place)), end)
        for record in self.records[top:end]:
            label = self._label(record)[1]
            self._note(f"Skipped a row of totals{f' ({quoted(label)})' * bool(label)} in")
        return top

    def _label(self, record: TextRecord) -> tuple[int, str]:
        words = (
            (place, cell)
            for place, cell in enumerate(record.cells)
            if look(cell, self.options.na) is Look.WORD
        )
        return next(words, (0, ""))

    def _has_title(self, record: TextRecord) -> bool:
        label = self._label(record)[1]
        return len(record.cells) == len(self.layout.names) and bool(
            _TOTAL.fullmatch(label) or _MEAN.fullmatch(label)
        )

    def _sums_up(self, place: int) -> bool:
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
            if matches == cells > 0 and not label and has_gap and (cells > 1 or exceeds):
                return True
            if matches == cells > 1:
                self._note_kept("equals the sums of the rows above")
            return False
        if matches and matches >= (cells if is_mean else cells / 2):
            return True
        if not total or total["more"]:
            return False
        if is_level:
            self._note(f"Kept the rows labelled {quoted(label)} in", ", which may be subtotals.")
            return False
        if matches or exceeds:
            line = self.stream.lines_before(record.start)
            raise SumsqError(
                f"The row on {self.stream.place(line)} is labelled {quoted(label)}, but does not "
                f"equal the sums of the rows above. Leave it out with "
                f"{option('skip_footer', len(self.records) - place)}, or keep "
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

    def _compare(self, record: TextRecord, is_mean: bool) -> tuple[int, int, int]:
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

    def _note_kept(self, reason: str) -> None:
        remedy = f"{option('skip_footer')} leaves it out"
        self._note("Kept the last row of", f", which {reason}; {remedy}.")

    def _note(self, before: str, after: str = ".") -> None:
        self.notes.add(before, self.stream.file.typed, after)
