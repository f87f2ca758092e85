"""The cells of a sheet, spelled as text so that one set of rules finds the table in any file."""

import re
import zipfile
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree

import polars as pl

from sumsq.sources.files.read_options import ReadOptions, column_number

SEPARATOR = "\t"
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v>([^<]*))?')
_DAY_ZERO = datetime(1899, 12, 30)  # but for a leap day that spreadsheets have in 1900
_LAST_YEAR_OF_DURATIONS = 1902


def rendered(rows: list[list[Any]], merges: Sequence[Any], options: ReadOptions) -> bytes:
    """One line for each row of the sheet, and one field for each column."""
    width = len(rows[0]) if rows else 0
    for (top, left), (bottom, right) in merges:
        is_title = top == bottom and right - left + 1 >= sum(
            map(any, zip(*rows[top : top + 9], strict=True))
        )
        if top < len(rows) and left < width and not is_title:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    chosen = range(width)[options.columns]
    columns = [
        _spelled(cells if place in chosen else [""] * len(cells), options.decimal).alias(str(place))
        for place, cells in enumerate(zip(*rows, strict=True))
    ]
    return pl.DataFrame(columns).write_csv(include_header=False, separator=SEPARATOR).encode()


def _spelled(cells: Sequence[Any], decimal: str | None) -> pl.Series:
    numbers = pl.Series([cell if type(cell) is float else None for cell in cells], dtype=pl.Float64)
    text = (
        numbers.cast(pl.String)
        .str.strip_suffix(".0")
        .str.replace(".", decimal or ".", literal=True)
    )
    places = text.is_null().arg_true()
    others = [cells[place] for place in places]
    # 90 days in a format such as "d" come as a date in 1900.
    years = [cell.year for cell in others if isinstance(cell, date)]
    if years and max(years) <= _LAST_YEAR_OF_DURATIONS:
        others = [_duration(cell) if isinstance(cell, date) else cell for cell in others]
    return text.scatter(places, pl.Series(list(map(_text, others)), dtype=pl.String))


def _duration(day: date) -> timedelta:
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return moment - _DAY_ZERO - timedelta(days=moment < datetime(1900, 3, 1))


def _text(cell: Any) -> str | None:
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell < timedelta())}{hours}:{str(rest)[2:]}"
    return re.sub(r"[\r\n]+", " ", str(cell)) or None


def uncalculated(path: str, sheet: str) -> list[tuple[int, int]]:
    """The row and the column, from 0, of each formula in an xlsx sheet that has no result.

    Programs that write workbooks leave the result out, or write 0 and ask for a calculation.
    """
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        target = next(
            each.attrib["Target"] for each in links if each.get("Id") in entry.attrib.values()
        )
        cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    formulas = list(_FORMULA.finditer(cells)) if b"<f" in cells else []
    is_asked_for = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    are_zeros = is_asked_for and all(each[3] in (None, b"", b"0") for each in formulas)
    return [
        (int(each[2]) - 1, column_number(each[1].decode()) - 1)
        for each in formulas
        if are_zeros or not (each[3] or b't="str"' in each[0])
    ]
