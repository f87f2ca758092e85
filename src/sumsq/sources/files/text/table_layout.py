"""Where the table is in a text, judged from its first lines: titles, header and columns."""

import codecs
import re
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NamedTuple

from sumsq.errors import SumsqError, counted
from sumsq.sources.cell_patterns import Look, is_moment
from sumsq.sources.files.read_options import ReadOptions, option
from sumsq.sources.files.text.grid import CellGrid, GridRow, best_grid
from sumsq.sources.files.text.streams import BLOCK_BYTES, MARGIN_BYTES, Stream
from sumsq.sources.files.text.text_records import TextRecord
from sumsq.sources.reading_notes import ReadingNotes, quoted

ROW_NAMES = "row_names"
_HEAD_LINES = 120
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-:=_ ]+|(?:in )?(?:[%$€£]|°\w?|[kmcµn]?(?:m|g|s|l|mol|hz|pa|w|v)[²³23]?"
    r"(?:/\w+)?|min|h|hours|days|years|ft|inch(?:es)?|lbs?|ppm|usd|eur|gbp|percent)",
    re.I,
)


class TableLayout(NamedTuple):
    separator: str
    start: int  # the offset of the first row of data
    names: tuple[str | None, ...]  # one for each field; None where it is nameless and empty
    valued: tuple[bool, ...]  # whether each field holds numbers or dates
    dates: tuple[str, ...] = ()  # the columns that seem to hold dates
    has_row_names: bool = False
    keeps_empty_rows: bool = False

    @property
    def needed(self) -> int:
        """The fields that a row must have. Any after those must be empty."""
        return max(place for place, name in enumerate(self.names) if name is not None) + 1

    def is_row(self, record: TextRecord) -> bool:
        return len(self.names) == 1 or not record.is_empty or self.keeps(record)

    def keeps(self, empty: TextRecord) -> bool:
        """Whether a record without content is a row of missing cells. A blank line has no cells."""
        return self.keeps_empty_rows and len(empty.cells) >= self.needed


def find_layout(stream: Stream, options: ReadOptions, notes: ReadingNotes) -> TableLayout:
    start = stream.offset_of(options.skip_rows) if options.skip_rows else 0
    start, head = _head(stream, start)
    grid = best_grid(head, options)
    if grid is None:
        below = (
            f" below the {counted(options.skip_rows, 'line')} skipped" if options.skip_rows else ""
        )
        raise SumsqError(f"{stream.file.shown} is empty{below}. Give a file with a table in it.")
    return _Finder(grid, stream, options, notes).layout(start, len(head))


def ragged(place: str, found: int, expected: int) -> SumsqError:
    return SumsqError(
        f"There {'is' if found == 1 else 'are'} {counted(found, 'field')} on {place}, but the "
        f"table has {expected}. If the line is cut off or has a stray separator, correct it. "
        f"If it is no part of the table, pass {option('skip_rows')} or {option('skip_footer')}; "
        f"if the fields are split wrongly, {option('separator')}."
    )


def _head(stream: Stream, start: int) -> tuple[int, bytes]:
    for length in (MARGIN_BYTES, BLOCK_BYTES // 2):
        data = stream.read(start, start + length)
        if len(data) < length or data.count(b"\n") > 3:
            break
    if len(data) == length and not (data := data[: data.rfind(b"\n") + 1]):
        stream.check_decodes(stream.read(start, start + 1000).partition(b"\n")[0][:-4], start)
        raise SumsqError(f"{stream.file.shown} has no line break in its first {length:,} bytes.")
    if data.startswith(codecs.BOM_UTF8):
        start, data = start + len(codecs.BOM_UTF8), data.removeprefix(codecs.BOM_UTF8)
    end = lines = 0
    for line in data.splitlines(keepends=True):
        end += len(line)
        lines += bool(line.strip()) and not line.startswith(b"#")
        if lines == _HEAD_LINES:
            break
    stream.check_decodes(data[:end], start)
    return start, data[:end]


class _Finder:
    """Tells titles, the header and the first row of data apart."""

    def __init__(
        self, grid: CellGrid, stream: Stream, options: ReadOptions, notes: ReadingNotes
    ) -> None:
        self.grid, self.stream, self.options, self.notes = grid, stream, options, notes
        self.rows = [row for row in grid.rows if row.filled]
        self.first_data = next((row for row in self.rows if grid.is_data(row)), grid.body[0])
        self.above = [row for row in self.rows if row.line < self.first_data.line]

    def layout(self, offset: int, length: int) -> TableLayout:
        header = self._header()
        top = header or self._top_of_data()
        if titles := [row for row in self.rows if row.line < top.line]:
            first = quoted(next(filter(None, titles[0].cells)))
            self._note(f"Skipped {counted(len(titles), 'line')} ({first}) above the table in")
        below = [row for row in self.grid.rows if row.line > top.line]
        if header is None:
            below.insert(0, top)
            if self.options.header is None:
                self._note("Found no header in", ", so the columns are x1, x2, ….")
        elif below and self._is_units(below[0]):
            self._note("Skipped a row of units below the header in")
            del below[0]
        # Blank lines are rows only in a table of one column.
        first_row = next((row for row in below if row.cells or self.grid.width == 1), None)
        start = offset + (first_row.start if first_row else length)
        return self._columns(header, [row for row in below if row.filled], start)

    def _header(self) -> GridRow | None:
        grid, given = self.grid, self.options.header
        if given is False:
            return None
        if self.options.skip_rows is not None:
            first = self.rows[0]
            if given or (Look.VALUE not in first.looks and not grid.is_data(first)):
                return first
            return self._numbers_as_header(first)
        if not grid.has_values:
            return next(row for row in grid.lines if len(row.cells) >= grid.width)
        if header := self._words_as_header():
            return header
        first = next((row for row in grid.lines if grid.names_all(row)), self.first_data)
        has_numbers = first.line <= self.first_data.line and Look.VALUE in first.looks
        if has_numbers and (header := self._numbers_as_header(first)):
            return header
        return self._incomplete_header() or (self.first_data if given else None)

    def _words_as_header(self) -> GridRow | None:
        """The first full row of words in the last paragraph above the data."""
        grid = self.grid
        worded = [
            row
            for row in self.rows
            if Look.VALUE not in row.looks and Look.WORD in grid.among_values(row)
        ]
        full = [row for row in worded if grid.names_all(row)]
        after_blank = {row.line for last, row in pairwise(grid.rows) if not last.filled}
        above = [row for row in full if row.line < self.first_data.line]
        above = [row for row in above if not self._is_prose(row)] or above
        if above:
            gap = max((line for line in after_blank if line <= above[-1].line), default=0)
            return next(row for row in above if row.line >= gap)
        # Details such as "Rows,12" look like data, but a blank line sets them off.
        details = next((row.line for row in self.rows if row.looks[0] is not Look.WORD), 20)
        return next((row for row in full if row.line in after_blank and row.line <= details), None)

    def _is_prose(self, row: GridRow) -> bool:
        return row.is_comment or bool(re.search(r"\w[:：](\s|$)|^```|^sep=", row.cells[0]))

    def _numbers_as_header(self, row: GridRow) -> GridRow | None:
        """A header such as "country,2019,2020", which could also be a row of data."""
        places = [place for place, seems in enumerate(row.looks) if seems is Look.VALUE]
        later = [each for each in self.grid.body if each.line > row.line]
        beneath = [
            each.cells[place] for each in later for place in places if place < self.grid.width
        ]
        cells, looks = [row.cells[place] for place in places], self.grid.among_values(row)
        are_periods = len(set(cells)) == len(cells) and all(map(_is_period, cells))
        are_periods = are_periods and 2 * sum(map(_is_period, beneath)) < len(beneath)
        are_positions = cells == [str(place) for place in range(len(cells))] and len(cells) > 1
        has_words = Look.WORD in looks
        if (
            self.options.header
            or (are_periods and (len(cells) > 1 or has_words))
            or (are_positions and not row.cells[0])
            or (has_words and looks.count(Look.WORD) >= len(cells))
        ):
            if self.options.header is None:
                self._note(f"Took the numbers in the first row ({quoted(cells[0])}) as names in")
            return row
        if has_words or (are_positions and len(cells) > 2 and not any(map(str.isdigit, beneath))):
            raise SumsqError(
                f"Cannot tell whether {self._place(row)} is a header or a row of data. "
                f"Pass {option('header', True)} or {option('header', False)}, "
                f"or {option('skip_rows')} if it is neither."
            )
        return None

    def _incomplete_header(self) -> GridRow | None:
        """Words right above the data that do not match it cell for cell."""
        grid = self.grid
        words = [row for row in self.above if Look.VALUE not in row.looks]
        if not words or not grid.rows[grid.rows.index(words[-1]) + 1].filled:
            return None
        row = words[-1]
        if row.is_comment:  # as NumPy writes it
            names = row.cells[1:] if row.cells[0] == "#" else []
            return row._replace(cells=names) if len(names) == grid.width else None
        is_title = row.filled == 1 and not (row.is_quoted and len(row.cells) == grid.reach - 1)
        return None if is_title or self._is_prose(row) else row

    def _top_of_data(self) -> GridRow:
        if self.options.skip_rows is not None:
            return self.rows[0]
        return next(
            (
                row
                for row in self.above
                if not row.is_comment
                and (Look.VALUE in self.grid.among_values(row) or self.grid.names_all(row))
            ),
            self.first_data,
        )

    def _is_units(self, row: GridRow) -> bool:
        is_above_values = any(compress(row.cells, self.grid.valued))
        are_units = all(_UNIT.fullmatch(cell) for cell in row.cells if cell)
        return is_above_values and are_units and self.grid.width > 1

    def _columns(self, header: GridRow | None, data: list[GridRow], start: int) -> TableLayout:
        grid = self.grid
        body = [row for row in data if len(row.cells) == grid.width]
        used = {place for row in data[:1] + body for place, cell in enumerate(row.cells) if cell}
        names = list(header.cells) if header else []
        if header and header.is_comment and names[0].startswith("# "):
            names[0] = names[0][2:]
        is_keyed = header is not None and grid.reach > 1 and _are_row_names(body)
        if header and body and len(names) < grid.reach:
            if not is_keyed or len(names) != grid.reach - 1:
                raise ragged(self._place(body[0]), grid.width, len(names))
            names.insert(0, "")
        names += [""] * (grid.width - len(names))
        if has_row_names := is_keyed and not names[0] and ROW_NAMES not in names:
            names[0] = ROW_NAMES
            self._note("Took the first column of", f" as row names, which {ROW_NAMES!r} refers to.")
        found: list[str | None] = []
        position = 0
        for place, name in enumerate(names):
            is_spare = not name and place not in used and (header or place >= grid.reach)
            position += not is_spare
            found.append(None if is_spare else name or _unused(f"x{position}", names))
        while len(found) > grid.width and found[-1] is None:
            found.pop()
        valued = (*grid.valued, *[False] * (len(found) - grid.width))
        dates = tuple(
            name
            for place, name in enumerate(found)
            if name and valued[place] and any(is_moment(row.cells[place]) for row in body[:9])
        )
        keeps = bool(self.options.keep_empty_rows)
        return TableLayout(grid.separator, start, tuple(found), valued, dates, has_row_names, keeps)

    def _place(self, row: GridRow) -> str:
        return self.stream.place(row.line + (self.options.skip_rows or 0))

    def _note(self, before: str, after: str = ".") -> None:
        self.notes.add(before, self.stream.file.typed, after)


def _is_period(cell: str) -> bool:
    return bool(re.fullmatch(r"(?:1[89]|20|21)[0-9][0-9]", cell)) or is_moment(cell)


def _are_row_names(body: Sequence[GridRow]) -> bool:
    """Distinct words, quoted cells or rising integers, as R and pandas write them."""
    keys = [row.cells[0] for row in body]
    if not keys or "" in keys or any(map(is_moment, keys)):
        return False
    if all(row.is_quoted or row.looks[0] is not Look.VALUE for row in body):
        return len(set(keys)) == len(keys)
    is_counted = all(key.isdecimal() and len(key) < 20 for key in keys)
    return is_counted and all(int(last) < int(key) for last, key in pairwise(keys))


def _unused(name: str, names: Sequence[str]) -> str:
    while name in names:
        name += "_"
    return name
