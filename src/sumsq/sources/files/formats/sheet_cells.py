"""The cells of a sheet, spelled as text so that one set of rules finds the table in any file."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import polars as pl

from sumsq.sources.files.read_options import ReadOptions

SEPARATOR = "\t"
_LONGEST_DURATION = timedelta(days=1097)  # three years; anything later is a date
_ROWS_BELOW_A_TITLE = 8  # that show how wide its table is

Corner = tuple[int, int]  # a row and a column, from 0


class Sheet(NamedTuple):
    name: str
    rows: list[list[Any]]  # of one length; an empty cell is ""
    merges: Sequence[tuple[Corner, Corner]]
    counts_from_1904: bool


def rendered(sheet: Sheet, options: ReadOptions) -> bytes:
    """One line for each row of the sheet, and one field for each column."""
    _fill_merged(sheet)
    by_column = list(zip(*sheet.rows, strict=True))
    chosen = range(len(by_column))[options.columns]
    columns = {}
    for place, cells in enumerate(by_column):
        kept = cells if place in chosen else [""] * len(cells)
        columns[str(place)] = _spelled(kept, options.decimal, sheet.counts_from_1904)
    return pl.DataFrame(columns).write_csv(include_header=False, separator=SEPARATOR).encode()


def _fill_merged(sheet: Sheet) -> None:
    """Copy a merged value to all its cells, unless it is a title across the whole table."""
    rows = sheet.rows
    for (top, left), (bottom, right) in sheet.merges:
        if top >= len(rows) or left >= len(rows[top]):
            continue
        near = rows[top : top + 1 + _ROWS_BELOW_A_TITLE]
        filled_columns = sum(map(any, zip(*near, strict=True)))
        is_title = top == bottom and right - left + 1 >= filled_columns
        if not is_title:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])


def _spelled(cells: Sequence[Any], decimal: str | None, counts_from_1904: bool) -> pl.Series:
    numbers = pl.Series([cell if type(cell) is float else None for cell in cells], dtype=pl.Float64)
    text = (
        numbers.cast(pl.String)
        .str.strip_suffix(".0")
        .str.replace(".", decimal or ".", literal=True)
    )
    places = text.is_null().arg_true()
    others = [cells[place] for place in places]
    # 90 days in a format such as "d" come as a date in the calendar's first year.
    spans = (_duration(cell, counts_from_1904) for cell in others if isinstance(cell, date))
    if all(timedelta() <= span < _LONGEST_DURATION for span in spans):
        others = [
            _duration(cell, counts_from_1904) if isinstance(cell, date) else cell for cell in others
        ]
    return text.scatter(places, pl.Series(list(map(_text, others)), dtype=pl.String))


def _duration(day: date, counts_from_1904: bool) -> timedelta:
    """The number of days that the cell stores."""
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    if counts_from_1904:
        return moment - datetime(1904, 1, 1)
    # Day 1 is 1 January 1900, and day 60 a 29 February that never was.
    return moment - datetime(1899, 12, 31 if moment < datetime(1900, 3, 1) else 30)


def _text(cell: Any) -> str | None:
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        sign = "-" if cell < timedelta() else ""
        return f"{sign}{hours}:{str(rest).removeprefix('0:')}"
    return re.sub(r"[\r\n]+", " ", str(cell)) or None
