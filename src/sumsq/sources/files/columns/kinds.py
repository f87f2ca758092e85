"""What a column holds. It is settled before a pass, and every batch is held to it."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources import dates
from sumsq.sources.base import ColumnValues, Labels, Numbers, Use
from sumsq.sources.batches import absent
from sumsq.sources.dates import DateStyle
from sumsq.sources.factorize import level_counts
from sumsq.sources.files.columns.date_cells import (
    compact_style,
    evident_style,
    given_style,
    rare_style,
    read_dates,
)
from sumsq.sources.files.columns.labels import as_written, read_labels
from sumsq.sources.files.columns.numbers import as_numbers, read_numbers
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.columns.units import units_of
from sumsq.sources.text_rule import (
    BOOLEANS,
    Kind,
    category_of,
    kind_of_cell,
    kind_of_text,
    may_be_months,
)
from sumsq.sources.times import TICKS_PER_DAY

_DATE_NAME = re.compile(r"(?i)(?<![a-z])(?:date|datum|fecha)(?![a-z])")
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, where a spreadsheet lost a date's format
_FEWEST_VALUES = 8
_ROWS_TO_JUDGE = 50_000  # whether cells are mostly distinct


class Reading(NamedTuple):
    kind: Kind
    dates: DateStyle = DateStyle(dates.DAY_FIRST, is_known=False)
    ticks_per_day: int | None = None
    units: frozenset[str] = frozenset()  # beside the first numbers; "" is a bare number
    apart: frozenset[str] = frozenset()  # for C(): levels such as 1.1 and 1.10, kept as text
    word: Cells | None = None  # for text: the first cell that is no number, for messages


def settle(samples: Iterable[Cells | ColumnValues], use: Use) -> Reading:
    """Read no further into a column than it takes to know what it holds."""
    samples = iter(samples)
    so_far = Reading(Kind.NUMBER)
    for sample in samples:
        reading: Reading | None
        if isinstance(sample, Cells):
            later = (each for each in samples if isinstance(each, Cells))
            reading = _settle_cells(sample, later, use)
        else:
            ticks_per_day = sample.ticks_per_day if isinstance(sample, Numbers) else None
            reading = Reading(kind_of(sample), ticks_per_day=ticks_per_day)
        if reading is None:
            continue
        if not (use is Use.AUTO and reading.kind is Kind.TEXT and _may_be_months(sample)):
            return reading
        so_far = reading  # rows sorted by month may start with a long run of 2000-01
    return so_far


def _may_be_months(sample: Cells | ColumnValues) -> bool:
    if isinstance(sample, Cells):
        return may_be_months(sample.text.drop_nulls().unique())
    return isinstance(sample, Labels) and may_be_months(map(str, sample.levels))


def kind_of(column: ColumnValues) -> Kind:
    if isinstance(column, Labels):
        return Kind.TEXT
    if column.ticks_per_day:
        return Kind.TIME
    return Kind.BOOLEAN if column.values.dtype.kind == "b" else Kind.NUMBER


def read_cells(cells: Cells, use: Use, reading: Reading, exact: bool) -> ColumnValues:
    if use is Use.TEXT:
        return as_written(cells.text)
    if use in (Use.CATEGORY, Use.LABEL):
        return read_labels(cells, use, reading.kind is not Kind.TEXT, reading.apart)
    if reading.kind is Kind.TIME:
        return conform(read_dates(cells, reading.dates), reading, cells.name, cells.locate)
    if reading.kind is Kind.BOOLEAN:
        return _read_booleans(cells)
    if reading.kind is Kind.TEXT and use is Use.AUTO:
        labels = read_labels(cells, use, among_values=False)
        _check_is_text(cells, labels, reading)
        return labels
    return read_numbers(cells, use, reading.units, exact)


def conform(
    column: ColumnValues, reading: Reading, name: str, locate: Callable[[int], str]
) -> ColumnValues:
    """Hold a batch to the kind, and to the ticks, that the column started with."""
    kind = kind_of(column)
    if kind is not reading.kind and {kind, reading.kind} != {Kind.NUMBER, Kind.BOOLEAN}:
        raise _changed_kind(name, reading.kind, kind, locate(0))
    if kind is not reading.kind and isinstance(column, Numbers):  # booleans beside numbers
        values = column.values
        if reading.kind is Kind.NUMBER:
            return column._replace(values=values.view(np.uint8))
        gaps = np.zeros(len(values), bool) | absent(column)
        if ((values == 0) | (values == 1) | gaps).all():
            return Numbers(values == 1, gaps)
    if isinstance(column, Labels) or not (column.ticks_per_day and reading.ticks_per_day):
        return column
    ticks, own, common = column.values, column.ticks_per_day, reading.ticks_per_day
    if own == common:
        return column
    ticks = ticks if column.missing is None else np.where(column.missing, 0, ticks)
    if own < common:
        rescaled, is_lost = ticks * (common // own), np.abs(ticks) >= 2**63 // (common // own)
    else:
        rescaled, is_lost = ticks // (own // common), ticks % (own // common) != 0
    if is_lost.any():
        raise SumsqError(
            f"The time in column {name!r} on {locate(int(is_lost.argmax()))} does not fit the "
            "unit of the first file. Save all files with one time unit."
        )
    return column._replace(values=rescaled, ticks_per_day=common)


def _changed_kind(name: str, first: Kind, later: Kind, place: str) -> SumsqError:
    return SumsqError(
        f"Column {name!r} starts with {first.value}, but from {place} it holds {later.value}. "
        f"Give it one type throughout, or write {category_of(name)} to make it a category."
    )


def blank(reading: Reading, rows: int) -> ColumnValues:
    """A batch in which every cell is missing."""
    if reading.kind is Kind.TEXT:
        return Labels(np.full(rows, -1), [])
    values = np.zeros(rows, bool if reading.kind is Kind.BOOLEAN else np.int64)
    return Numbers(values, np.ones(rows, bool), reading.ticks_per_day)


def _settle_cells(cells: Cells, later: Iterator[Cells], use: Use) -> Reading | None:
    """None if every cell is missing."""
    wants_values = use in (Use.AUTO, Use.NUMBER)
    if cells.are_numbers or use is Use.LEADING:
        return Reading(Kind.NUMBER)
    if wants_values and (style := given_style(cells) or compact_style(cells) or rare_style(cells)):
        return _reading_of_dates(style)
    values = cells.text.cast(pl.Float64, strict=False)
    if values.null_count() == cells.text.null_count() and values.is_not_nan().any():
        if _DATE_NAME.search(cells.name) and values.is_between(*_SERIAL_DAYS).all():
            cells.note("Read", " as plain numbers; spreadsheets count dates from 1899-12-30.")
        return Reading(Kind.NUMBER, units=frozenset([""] if values.min() or values.max() else []))
    text = cells.present()
    kind = _kind_of_cells(text, use, later)
    if kind is Kind.TIME and wants_values:
        return _reading_of_dates(evident_style(chain([cells], later)))
    if kind is Kind.NUMBER:
        return Reading(kind, units=frozenset(units_of(cells, text)))
    if kind is not Kind.TEXT:
        return Reading(kind) if kind else None
    if use is Use.AUTO:
        _refuse_level_for_each_row(cells, text.drop_nulls(), later)
    row = (text.is_not_null() & values.is_null()).index_of(True) or 0
    word = cells._replace(text=text[row : row + 1], locate=partial(_shifted, cells.locate, row))
    return Reading(Kind.TEXT, word=word)


def _refuse_level_for_each_row(cells: Cells, text: pl.Series, later: Iterator[Cells]) -> None:
    """Cells such as FY1985 or Rs. 44.8 are values in a form of their own, if they hardly repeat."""
    is_distinct = text.n_unique() >= max(0.9 * len(text), _FEWEST_VALUES)
    if is_distinct and text.str.contains("[0-9]").all() and next(later, None) is None:
        raise SumsqError(
            f"Column {cells.name!r} holds neither numbers nor dates, and its cells hardly repeat: "
            f"{cells.first(cells.text.is_not_null())[1]}. Remove what stands round the figures, or "
            f"give the dates' pattern with {cells.options.spelled('date_format')}. For a "
            f"coefficient for each cell, write {category_of(cells.name)}."
        )


def _shifted(locate: Callable[[int], str], first: int, row: int) -> str:
    return locate(first + row)


def _kind_of_cells(text: pl.Series, use: Use, later: Iterator[Cells]) -> Kind | None:
    while True:
        counts = text.drop_nulls().alias("cell").value_counts().iter_rows()
        kinds = [(kind_of_cell(cell), count) for cell, count in counts]
        kind = kind_of_text(kinds, use)
        # A verdict that holds only if these are all the rows waits for more of them.
        is_settled = len(text) >= _ROWS_TO_JUDGE or kind is kind_of_text(kinds, use, is_whole=False)
        if is_settled or (more := next(later, None)) is None:
            return kind
        text = pl.concat([text, more.present()])


def _reading_of_dates(style: DateStyle) -> Reading:
    return Reading(Kind.TIME, style, TICKS_PER_DAY[style.unit])


def _read_booleans(cells: Cells) -> Numbers:
    text = cells.present()
    lower = text.str.to_lowercase()
    if (is_stray := ~lower.is_in([*BOOLEANS, "1", "0"])).any():
        raise cells.stray(is_stray, "holds TRUE and FALSE")
    cells.note_missing(text)
    return as_numbers(lower.is_in(["true", "1"]))


def _check_is_text(cells: Cells, labels: Labels, reading: Reading) -> None:
    """A column of mostly numbers has a batch of mostly numbers, which is found here."""
    kinds = zip(map(kind_of_cell, labels.levels), level_counts(labels), strict=True)
    if (holds := kind_of_text(kinds, is_whole=False)) not in (Kind.NUMBER, Kind.TIME):
        return
    if reading.word is None:
        raise _changed_kind(cells.name, reading.kind, holds, cells.locate(0))
    mostly = f"holds mostly {holds.value} in the rows from {cells.locate(0)}"
    raise reading.word.stray(pl.Series([True]), mostly)
