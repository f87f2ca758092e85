"""What a column holds. It is settled before a pass, and every batch is held to it."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.base import Column, Labels, Numbers, Use
from sumsq.sources.factorize import level_counts
from sumsq.sources.files import dates
from sumsq.sources.files.cells import Cells, category_of
from sumsq.sources.files.dates import DateStyle
from sumsq.sources.files.labels import as_written, read_labels
from sumsq.sources.files.notes import quoted
from sumsq.sources.files.numbers import as_numbers, read_numbers, spells_number
from sumsq.sources.files.options import option

_BOOLEANS = ("true", "false")
_DATE_NAME = re.compile(r"(?i)(?<![a-z])(?:date|datum|fecha)(?![a-z])")
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, where a spreadsheet lost a date's format
# With more distinct numbers than this, and than words, a column is no category by itself.
_MOST_NUMERIC_LEVELS = 20


class Kind(Enum):
    NUMBER = "numbers"
    BOOLEAN = "booleans"
    TIME = "dates"
    TEXT = "text"


class Reading(NamedTuple):
    kind: Kind
    dates: DateStyle = DateStyle(dates.DAY_FIRST, is_known=False)
    ticks_per_day: int | None = None
    # For text: its first word, and how to find that.
    word: tuple[str, Callable[[int], str], int] | None = None


def settle(samples: Iterable[Cells | Column], use: Use) -> Reading:
    """Read no further into a column than it takes to know what it holds."""
    samples = iter(samples)
    for sample in samples:
        if not isinstance(sample, Cells):
            return Reading(kind_of(sample), ticks_per_day=getattr(sample, "ticks_per_day", None))
        if reading := _settle_cells(sample, samples, use):
            return reading
    return Reading(Kind.NUMBER)


def kind_of(column: Column) -> Kind:
    if isinstance(column, Labels):
        return Kind.TEXT
    if column.ticks_per_day:
        return Kind.TIME
    return Kind.BOOLEAN if column.values.dtype.kind == "b" else Kind.NUMBER


def read_cells(cells: Cells, use: Use, reading: Reading, exact: bool) -> Column:
    if use is Use.TEXT:
        return as_written(cells.text)
    if use in (Use.CATEGORY, Use.LABEL):
        return read_labels(cells, use, among_values=reading.kind is not Kind.TEXT)
    if reading.kind is Kind.TIME:
        return conform(dates.read_dates(cells, reading.dates), reading, cells.name, cells.locate)
    if reading.kind is Kind.BOOLEAN:
        return _read_booleans(cells)
    if reading.kind is Kind.TEXT and use is Use.AUTO:
        labels = read_labels(cells, use, among_values=False)
        _check_is_text(cells, labels, reading)
        return labels
    is_auto = use is Use.AUTO
    return read_numbers(cells, exact, "holds numbers" if is_auto else "must hold numbers", is_auto)


def conform(column: Column, reading: Reading, name: str, locate: Callable[[int], str]) -> Column:
    """Hold a batch to the kind, and to the ticks, that the column started with."""
    kind = kind_of(column)
    if kind is not reading.kind and {kind, reading.kind} != {Kind.NUMBER, Kind.BOOLEAN}:
        raise SumsqError(
            f"Column {name!r} starts with {reading.kind.value}, but from {locate(0)} it holds "
            f"{kind.value}. Give it one type throughout, or write {category_of(name)} to make it "
            "a category."
        )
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
    return Numbers(rescaled, column.missing, common)


def blank(reading: Reading, rows: int) -> Column:
    """A batch in which every cell is missing."""
    if reading.kind is Kind.TEXT:
        return Labels(np.full(rows, -1), [])
    return Numbers(np.zeros(rows, np.int64), np.ones(rows, bool), reading.ticks_per_day)


def _settle_cells(cells: Cells, rest: Iterator[Cells | Column], use: Use) -> Reading | None:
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
        parsed = dates.to_ticks(text, style).count()
        # Numbers are dates only if all of them are, and written out in full.
        is_even = parsed == text.count() and text.str.len_bytes().drop_nulls().n_unique() == 1
        if is_even if is_number.any() else parsed:
            return _reading_of_dates(style)
    if _is_mostly_numbers(text.filter(is_number), text.filter(~is_number).drop_nulls()):
        return Reading(Kind.NUMBER)
    if text.str.to_lowercase().is_in(_BOOLEANS).all():
        return Reading(Kind.BOOLEAN)
    if 2 * dates.spells_date(text).sum() > text.count():
        if wants_labels:
            return Reading(Kind.TIME)
        return _reading_of_dates(_date_style(cells, rest))
    row = (text.is_not_null() & ~is_number).arg_true()[0]
    return Reading(Kind.TEXT, word=(text[row], cells.locate, row))


def _reading_of_dates(style: DateStyle) -> Reading:
    return Reading(Kind.TIME, style, dates.TICKS_PER_DAY[style.unit])


def _date_style(first: Cells, rest: Iterator[Cells | Column]) -> DateStyle:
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
        raise dates.ambiguous_dates(*doubt)
    return DateStyle(dates.DAY_FIRST, unit, is_known=False)


def _is_mostly_numbers(numbers: pl.Series, words: pl.Series) -> bool:
    return len(numbers) >= max(len(words), 1) or numbers.n_unique() > max(
        words.n_unique(), _MOST_NUMERIC_LEVELS
    )


def _read_booleans(cells: Cells) -> Numbers:
    text = cells.present()
    lower = text.str.to_lowercase()
    if (is_stray := ~lower.is_in([*_BOOLEANS, "1", "0"])).any():
        raise cells.stray(is_stray, "holds TRUE and FALSE")
    cells.note_missing(text)
    return as_numbers(lower.is_in(["true", "1"]))


def _check_is_text(cells: Cells, labels: Labels, reading: Reading) -> None:
    """A column of mostly numbers has a batch of mostly numbers, which is found here."""
    levels = pl.Series(labels.levels, dtype=pl.String)
    if not levels.str.contains("[0-9]").any():
        return
    counts = level_counts(labels)
    is_number, is_date = spells_number(levels).to_numpy(), dates.spells_date(levels).to_numpy()
    if 2 * counts[is_date].sum() > counts.sum():
        holds = Kind.TIME
    elif 2 * counts[is_number].sum() > counts.sum() or is_number.sum() > max(
        (~is_number).sum(), _MOST_NUMERIC_LEVELS
    ):
        holds = Kind.NUMBER
    else:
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
