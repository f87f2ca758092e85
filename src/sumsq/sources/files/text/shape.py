"""What the rows of a table have in common, and how any line compares with them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sumsq.sources.cell_patterns import VALUES, Look, look
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.files.text.text_records import ALIGNED_CELL, TextRecord

# A mark such as an asterisk or a bracket in front, a colon, or five words.
_PROSE = re.compile(r"^(?:[^\w\s<>≤≥$€£+.'\"-]|--)|[:=](?:\s|$)|：|(?:\S+\s+){4}")
_RULED_LINE = re.compile(r"[\W_]*[-=_]{3}[\W_]*")
_CUT_WORD = re.compile(r"[\w.-]+")  # with no line end, as where a download broke off
_COMMENT = re.compile(r"#(?:[#\s]|$)")


class Line(NamedTuple):
    record: TextRecord
    cells: list[str]  # stripped
    looks: list[Look]
    filled: int  # cells that are not empty
    values: int  # cells that are numbers or dates

    @classmethod
    def of(cls, record: TextRecord, cells: list[str], options: ReadOptions) -> "Line":
        cells = [cell.strip() for cell in cells]
        looks = [look(cell, options.na) for cell in cells]
        filled, values = len(cells) - cells.count(""), sum(map(looks.count, VALUES))
        return cls(record, cells, looks, filled, values)

    @property
    def label(self) -> str:
        return next(filter(None, self.cells), "")

    @property
    def is_comment(self) -> bool:
        return _COMMENT.match(self.label) is not None


class Shape(NamedTuple):
    separator: str
    options: ReadOptions
    columns: tuple[Look, ...]  # what each field holds
    used: list[int]  # the fields that are ever filled
    valued: list[int]  # those that hold numbers or dates
    fewest: int  # the fields that a row must have
    edges: tuple[tuple[int, int], ...]  # where each field starts and stops, in aligned text
    heading: tuple[str, ...] = ()  # the lines above the data, which may come again

    @classmethod
    def of(cls, rows: Sequence[Line], usual: int, separator: str, options: ReadOptions) -> "Shape":
        """By the majority of some rows of full width. Most rows have the `usual` width."""
        distinct = {row.record.text: row.looks for row in rows}  # a row of units may come again
        columns = tuple(map(_majority, zip(*distinct.values(), strict=True)))
        used = [place for place, holds in enumerate(columns) if holds is not Look.BLANK]
        valued = [place for place in used if columns[place] in VALUES]
        # Rows that usually stop before some fields of words may do so.
        fewest = min(used[-1] + 1, usual) if valued and valued[-1] < usual else used[-1] + 1
        edges = _edges(rows, separator) if separator in ALIGNED_CELL else ()
        return cls(separator, options, columns, used, valued, fewest, edges)

    @property
    def is_aligned(self) -> bool:
        return self.separator in ALIGNED_CELL

    @property
    def has_given_top(self) -> bool:
        """Whether range= or skip_rows= says where the table starts."""
        return self.options.lines[0] is not None

    def line(self, record: TextRecord, cells: list[str] | None = None) -> Line:
        return Line.of(record, record.cells if cells is None else cells, self.options)

    def compared(self, line: Line) -> tuple[int, int]:
        """How many cells in the columns of values are of their column's kind, and how many not."""
        agree = differ = 0
        for holds, seems in zip(self.columns, line.looks, strict=False):
            if holds in VALUES and seems not in (Look.BLANK, Look.MISSING):
                is_alike = seems is holds or (holds, seems) == (Look.QUANTITY, Look.NUMBER)
                agree, differ = agree + is_alike, differ + (not is_alike)
        return agree, differ

    def mismatches(self, line: Line) -> int:
        return self.compared(line)[1]

    def has_width(self, line: Line) -> bool:
        return len(line.cells) >= self.fewest and not any(line.cells[len(self.columns) :])

    def first_look(self, line: Line) -> Look | None:
        """How a line starts, in a table whose rows start with a value."""
        first = self.used[0]
        return line.looks[first] if first in self.valued[:1] and first < len(line.looks) else None

    def is_data(self, line: Line) -> bool:
        """Whether a line is a row of the table beyond doubt."""
        agree, differ = self.compared(line)
        is_doubtful = self.first_look(line) is Look.WORD or self.is_aside(line)
        return agree >= max(differ, 1) and self.has_width(line) and not is_doubtful

    def is_names(self, line: Line) -> bool:
        """Whether a line has words, and no values, above half the columns of values."""
        agree, differ = self.compared(line)
        is_title = line.filled < min(2, len(self.used))
        return not agree and 2 * differ >= len(self.valued) and not is_title

    def is_aside(self, line: Line) -> bool:
        """Whether a line is surely no row: a title, a comment, a note, or the heading again."""
        text = line.record.text
        if text.strip() in self.heading or _RULED_LINE.fullmatch(text):
            return True
        agree, differ = self.compared(line)
        is_cut_off = line.record.broken or _CUT_WORD.fullmatch(text)
        is_row = agree > 0 and not differ and self.has_width(line)
        if is_cut_off or is_row or not self.valued:
            return False
        is_prose = _PROSE.search(text.strip() if self.is_aligned else line.label) is not None
        if line.values:  # a row with a stray word or separator must not pass for a note
            lacks_values = line.values < len(self.valued) and (differ > 0 or not self.is_aligned)
            starts_unlike_rows = self.first_look(line) is Look.WORD
            return line.is_comment or (is_prose and (starts_unlike_rows or lacks_values))
        if not self.has_width(line):  # "Oslo,NA" is a short row, and "Notes" is not
            return is_prose or Look.MISSING not in line.looks[1:]
        is_alone = line.filled == 1 and len(self.used) > 1
        # A lone word among the labels may name a row of gaps, so it must read as prose too.
        return (is_prose or is_alone) if differ else (is_prose and is_alone)

    def fitted(self, line: Line) -> list[str] | None:
        """The fields of a line that has too few or too many, where it is plain which they are."""
        last = len(self.columns) - 1
        has_more_words = len(line.cells) > last + 1 and VALUES.isdisjoint(line.looks[last + 1 :])
        if has_more_words and not self.mismatches(line):
            if last in self.valued:  # a remark on the row
                return line.cells[: last + 1]
            if self.is_aligned:  # more of a name
                return [*line.cells[:last], " ".join(line.cells[last:])]
        if not (self.edges and line.record.text.endswith("\n")):
            return None
        # Each value must stand under one field, and have it to itself.
        spans = _spans(line.record.text, self.separator)
        for seems, span in zip(line.looks, spans, strict=True):
            if seems in VALUES and sum(overlap > 0 for overlap in self._overlaps(span)) != 1:
                return None
        fields = self.placed(line.record.text)
        return None if self.mismatches(self.line(line.record, fields)) else fields

    def placed(self, text: str) -> list[str]:
        """The cells of an aligned line, each in the nearest field."""
        fields = [""] * len(self.edges)
        for start, stop in _spans(text, self.separator):
            overlaps = self._overlaps((start, stop))
            nearest = overlaps.index(max(overlaps))
            cell = text[start:stop].strip('"')
            fields[nearest] = f"{fields[nearest]} {cell}".lstrip()
        return fields

    def _overlaps(self, span: tuple[int, int]) -> list[int]:
        return [min(span[1], right) - max(span[0], left) for left, right in self.edges]


def _majority(looks: Sequence[Look]) -> Look:
    """A column holds values if they are at least twice as many as its words."""
    counts = Counter(looks)
    values = sum(counts[each] for each in VALUES)
    if values < 2 * counts[Look.WORD]:
        return Look.WORD
    if not values:
        return Look.NUMBER if counts[Look.MISSING] else Look.BLANK
    if 2 * counts[Look.DATE] > values:
        return Look.DATE
    # One quantity among numbers may be a name, such as "10 Yr".
    return Look.QUANTITY if counts[Look.QUANTITY] > min(1, counts[Look.NUMBER]) else Look.NUMBER


def _edges(rows: Sequence[Line], separator: str) -> tuple[tuple[int, int], ...]:
    """Where each field starts and stops on the page; nothing if they run into each other."""
    if any("\t" in row.record.text.strip() for row in rows):
        return ()
    spans = zip(*(_spans(row.record.text, separator) for row in rows), strict=True)
    edges = tuple((min(each)[0], max(stop for _, stop in each)) for each in spans)
    return edges if all(left[1] < right[0] for left, right in pairwise(edges)) else ()


def _spans(text: str, separator: str) -> list[tuple[int, int]]:
    return [cell.span() for cell in ALIGNED_CELL[separator].finditer(text)]
