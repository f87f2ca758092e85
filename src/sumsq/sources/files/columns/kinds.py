"""What a column holds. It is settled before a pass, and every batch is held to it."""

import re
from collections.abc import Callable, Iterable, Iterator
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
from sumsq.sources.files.columns.date_cells import ambiguous_dates, read_dates, to_ticks
from sumsq.sources.files.columns.labels import as_written, read_labels
from sumsq.sources.files.columns.numbers import as_numbers, read_numbers, spells_number
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.read_options import option
from sumsq.sources.reading_notes import quoted
from sumsq.sources.text_rule import (
    BOOLEANS,
    Kind,
    category_of,
    kind_of_cell,
    kind_of_text,
    may_be_months,
)

_DATE_NAME = re.compile(r"(?i)(?<![a-z])(?:date|datum|fecha)(?![a-z])")
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, where a spreadsheet lost a date's format


class Reading(NamedTuple):
    kind: Kind
    dates: DateStyle = DateStyle(dates.DAY_FIRST, is_known=False)
    ticks_per_day: int | None = None
    # For text: its first word, and how to find that.
    word: tuple[str, Callable[[int], str], int] | None = None


def settle(samples: Iterable[Cells | ColumnValues], use: Use) -> Reading:
    """Read no further into a column than it takes to know what it holds."""
    samples = iter(samples)
    so_far = Reading(Kind.NUMBER)
    for sample in samples:
        reading: Reading | None
        if isinstance(sample, Cells):
            reading = _settle_cells(sample, samples, use)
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
        return read_labels(cells, use, among_values=reading.kind is not Kind.TEXT)
    if reading.kind is Kind.TIME:
        return conform(read_dates(cells, reading.dates), reading, cells.name, cells.locate)
    if reading.kind is Kind.BOOLEAN:
        return _read_booleans(cells)
    if reading.kind is Kind.TEXT and use is Use.AUTO:
        labels = read_labels(cells, use, among_values=False)
        _check_is_text(cells, labels, reading)
        return labels
    is_auto = use is Use.AUTO
    return read_numbers(cells, exact, "holds numbers" if is_auto else "must hold numbers", is_auto)


def conform(
    column: ColumnValues, reading: Reading, name: str, locate: Callable[[int], str]
) -> ColumnValues:
    """Hold a batch to the kind, and to the ticks, that the column started with."""
    kind = kind_of(column)
    if kind is not reading.kind and {kind, reading.kind} != {Kind.NUMBER, Kind.BOOLEAN}:
        raise SumsqError(
            f"Column {name!r} starts with {reading.kind.value}, but from {locate(0)} it holds "
            f"{kind.value}. Give it one type throughout, or write {category_of(name)} to make it "
            "a category."
        )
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


def blank(reading: Reading, rows: int) -> ColumnValues:
    """A batch in which every cell is missing."""
    if reading.kind is Kind.TEXT:
        return Labels(np.full(rows, -1), [])
    values = np.zeros(rows, bool if reading.kind is Kind.BOOLEAN else np.int64)
    return Numbers(values, np.ones(rows, bool), reading.ticks_per_day)


def _settle_cells(cells: Cells, rest: Iterator[Cells | ColumnValues], use: Use) -> Reading | None:
    pattern = cells.options.date_format
    if not (pattern or cells.options.na):
        values = cells.text.cast(pl.Float64, strict=False)
        if values.null_count() == cells.text.null_count() and values.is_not_nan().any():
            if _DATE_NAME.search(cells.name) and values.is_between(*_SERIAL_DAYS).all():
                cells.note("Read", " as plain numbers; spreadsheets count dates from 1899-12-30.")
            return Reading(Kind.NUMBER)
    text = cells.present()
    if not text.count():
        return None
    is_number = spells_number(text)
    wants_labels = use in (Use.CATEGORY, Use.LABEL)
    if pattern and not wants_labels:
        style = DateStyle(pattern, dates.unit_of(text))
        parsed = to_ticks(text, style).count()
        # Numbers are dates only if all of them are, and written out in full.
        is_even = parsed == text.count() and text.str.len_bytes().drop_nulls().n_unique() == 1
        if is_even if is_number.any() else parsed:
            return _reading_of_dates(style)
    counts = text.drop_nulls().alias("cell").value_counts().iter_rows()
    kind = kind_of_text(((kind_of_cell(cell), count) for cell, count in counts), use)
    if kind is Kind.TIME and not wants_labels:
        return _reading_of_dates(_date_style(cells, rest))
    if kind is not Kind.TEXT:
        return kind and Reading(kind)
    row = (text.is_not_null() & ~is_number).arg_true()[0]
    return Reading(Kind.TEXT, word=(text[row], cells.locate, row))


def _reading_of_dates(style: DateStyle) -> Reading:
    return Reading(Kind.TIME, style, dates.TICKS_PER_DAY[style.unit])


def _date_style(first: Cells, rest: Iterator[Cells | ColumnValues]) -> DateStyle:
    unit, doubt = dates.unit_of(first.text), None
    for cells in chain([first], rest):
        if not isinstance(cells, Cells):
            continue
        orders, disagree = dates.orders_that_fit(cells.present())
        if len(orders) == 1:
            return DateStyle(orders[0], unit)
        if doubt is None and disagree.any():
            doubt = cells, disagree
        if doubt is None and not cells.text.str.contains(r"^\s*\d\d?[-/.]\d").any():
            break  # ISO dates and month names have no order to find
    if doubt:
        raise ambiguous_dates(*doubt)
    return DateStyle(dates.DAY_FIRST, unit, is_known=False)


def _read_booleans(cells: Cells) -> Numbers:
    text = cells.present()
    lower = text.str.to_lowercase()
    if (is_stray := ~lower.is_in([*BOOLEANS, "1", "0"])).any():
        raise cells.stray(is_stray, "holds TRUE and FALSE")
    cells.note_missing(text)
    return as_numbers(lower.is_in(["true", "1"]))


def _check_is_text(cells: Cells, labels: Labels, reading: Reading) -> None:
    """A column of mostly numbers has a batch of mostly numbers, which is found here."""
    holds = kind_of_text(zip(map(kind_of_cell, labels.levels), level_counts(labels), strict=True))
    if holds not in (Kind.NUMBER, Kind.TIME):
        return
    if reading.word is None:
        conform(Numbers(np.empty(0)), reading, cells.name, cells.locate)
    else:
        word, locate, row = reading.word
        raise SumsqError(
            f"Column {cells.name!r} holds mostly {holds.value} in the rows from {cells.locate(0)}, "
            f"but {locate(row)} has {quoted(word)}. Correct such cells, or pass "
            f"{option('na', word[:60])} to treat them as missing, or write "
            f"{category_of(cells.name)} to make the column a category."
        )
