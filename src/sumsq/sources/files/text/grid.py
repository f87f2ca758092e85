"""The first lines of a text as a grid of cells, under the separator that suits them best."""

import re
from collections import Counter
from itertools import compress
from typing import NamedTuple

from sumsq.sources.cell_patterns import Look, look
from sumsq.sources.files.read_options import ALIGNED, GAPS, ReadOptions
from sumsq.sources.files.text.text_records import split

_SEPARATORS = (",", ";", "\t", "|", ALIGNED, GAPS)


class GridRow(NamedTuple):
    line: int
    start: int
    cells: list[str]  # stripped
    looks: list[Look]
    is_quoted: bool

    @property
    def reach(self) -> int:
        """The number of fields up to the last that is filled."""
        return next((place for place in range(len(self.cells), 0, -1) if self.cells[place - 1]), 0)

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_comment(self) -> bool:
        return self.looks[:1] == [Look.WORD] and self.cells[0].startswith("#")


class CellGrid:
    """The first lines under one separator, and the shape that most of their data has."""

    def __init__(self, head: bytes, separator: str, na: tuple[str, ...] | None) -> None:
        self.separator = separator
        self.rows = []
        for line, start, cells, _ in split(head, separator):
            cells = [cell.strip() for cell in cells]
            looks = [look(cell, na) for cell in cells]
            self.rows.append(GridRow(line, start, cells, looks, head.startswith(b'"', start)))
        filled = [row for row in self.rows if row.filled]
        self.lines = [row for row in filled if not row.is_comment] or filled
        with_values = [row for row in self.lines if Look.VALUE in row.looks]
        self.has_values = bool(with_values)
        widths = Counter(len(row.cells) for row in with_values or self.lines)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.body = [row for row in with_values or self.lines if len(row.cells) == self.width]
        columns = list(zip(*(row.looks for row in self.body), strict=True))
        self.valued = [0 < each.count(Look.VALUE) >= each.count(Look.WORD) for each in columns]
        self.used = [place for place, each in enumerate(columns) if set(each) != {Look.BLANK}]
        self.reach = self.used[-1] + 1 if self.used else 0

    def among_values(self, row: GridRow) -> list[Look]:
        """The looks of a row's cells in the columns of numbers and dates."""
        return list(compress(row.looks, self.valued))

    def is_data(self, row: GridRow) -> bool:
        looks = set(self.among_values(row)) - {Look.BLANK}
        if not looks or Look.WORD in looks or row.is_comment:
            return False
        return len(row.cells) >= self.reach and not re.search(r"\w[:：]$", row.cells[0])

    def names_all(self, row: GridRow) -> bool:
        """Whether a row has a cell above every column, if not above a first of row names."""
        named = self.used[1:] or self.used
        return self.reach <= row.reach <= self.width and all(row.cells[place] for place in named)

    def has_header(self) -> bool:
        headers = [
            row
            for row in self.lines
            if row.line < self.body[0].line
            and Look.VALUE not in row.looks
            and (self.names_all(row) or row.reach == self.reach - 1 >= 2 - row.is_quoted)
        ]
        if self.width > 1 or not headers:
            return bool(headers)
        # Lines of two integers pass for one column with decimal commas, unless others belie it.
        others = [row for row in self.lines if Look.VALUE not in row.looks]
        return "," not in headers[-1].cells[0] and not any(
            re.match(r"[-+.0-9]+,", row.cells[0]) for row in others
        )

    def rank(self, options: ReadOptions) -> tuple[bool, bool, bool, int]:
        """How well the separator explains the lines."""
        is_aligned = self.separator in (ALIGNED, GAPS)
        is_table = self.width > 1
        if not self.has_values:
            is_table = is_table and self.lines[0] is self.body[0] and not is_aligned
            return is_table, is_table, not is_aligned and self.width == 1, 0
        in_values = sum(
            len(cell)
            for row in self.body
            for cell, seems in zip(row.cells, row.looks, strict=True)
            if seems is Look.VALUE
        )
        has_header = options.header is not False and self.has_header()
        return has_header, is_table and self.separator != options.decimal, not is_aligned, in_values


def best_grid(head: bytes, options: ReadOptions) -> CellGrid | None:
    separators = [each for each in _SEPARATORS if each.encode() in head]
    if b"\t" in head and ALIGNED not in separators:
        separators.append(ALIGNED)
    # A separator that is absent stands for a table of one column.
    separators += [each for each in (";", "\t", "|") if each not in separators][:1]
    if options.separator:
        separators = [options.separator]
    grids = [CellGrid(head, separator, options.na) for separator in separators]
    if not all(grid.body for grid in grids):
        return None
    most = max((len(grid.body) for grid in grids if grid.has_values), default=0)
    rivals = [grid for grid in grids if 2 * len(grid.body) >= most]
    return max(rivals, key=lambda grid: grid.rank(options))
