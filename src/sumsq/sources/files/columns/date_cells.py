"""A file's cells as dates and times, with the options and the notes that go with them."""

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.base import Numbers
from sumsq.sources.dates import (
    NANOSECONDS,
    SHAPES,
    TICKS_PER_DAY,
    DateStyle,
    Unit,
    conventions_used,
    iso_ticks,
    orders_that_fit,
    ticks_of,
)
from sumsq.sources.files.columns.numbers import as_numbers
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.failures import POLARS_FAILURES
from sumsq.sources.files.read_options import option


def to_ticks(text: pl.Series, style: DateStyle) -> pl.Series:
    """Null where a stripped cell is no date in this style."""
    if style.order not in SHAPES:
        try:
            return _by_format(text, style.order.replace(".%f", "%.f"), style.unit)
        except POLARS_FAILURES:
            raise SumsqError(
                f"{option('date_format', style.order)} is not a pattern that gives a whole date. "
                "Write one such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'."
            ) from None
    return ticks_of(text, style)


def ambiguous_dates(cells: Cells, disagree: pl.Series) -> SumsqError:
    cell, where = cells.first(disagree)
    date, _, time = cell.partition(" ")
    mark = next((mark for mark in "/.-" if mark in date), "/")
    year = "%Y" if date[-4:].isdigit() else "%y"
    day, month = (mark.join([*order, year]) for order in (("%d", "%m"), ("%m", "%d")))
    clock = {1: " %H:%M", 2: " %H:%M:%S"}.get(time.count(":"), "")
    if time.lower().endswith((" am", " pm")):
        clock = clock.replace("%H", "%I") + " %p"
    return SumsqError(
        f"The dates in column {cells.name!r} are ambiguous: {where}, which could have the day or "
        f"the month first. Pass {option('date_format', day + clock)} or "
        f"{option('date_format', month + clock)}."
    )


def read_dates(cells: Cells, style: DateStyle) -> Numbers:
    ticks = iso_ticks(cells.text, style.unit) if style.order in SHAPES else None
    if ticks is None or ticks.null_count() > cells.text.null_count() or cells.options.na:
        ticks = _checked_ticks(cells, style)
    return as_numbers(ticks)._replace(ticks_per_day=TICKS_PER_DAY[style.unit])


def _checked_ticks(cells: Cells, style: DateStyle) -> pl.Series:
    text = cells.present()
    if not style.is_known and (disagree := orders_that_fit(text)[1]).any():
        raise ambiguous_dates(cells, disagree)
    ticks = to_ticks(text, style)
    if (is_stray := ticks.is_null() & text.is_not_null()).any():
        raise cells.stray(is_stray, f"holds dates (see {option('date_format')})")
    if style.unit == "us" and (is_finer := text.str.contains(NANOSECONDS)).any():
        raise SumsqError(
            f"Column {cells.name!r} starts with times in whole microseconds, but "
            f"{cells.first(is_finer)[1]}. Round the times, or save the table as Parquet."
        )
    if style.order in SHAPES:
        for convention in conventions_used(text, style):
            cells.note(convention)
    cells.note_missing(text)
    return ticks


def _by_format(text: pl.Series, pattern: str, unit: Unit) -> pl.Series:
    times = text.str.to_datetime(pattern, time_unit=unit, strict=False)
    if "%Y" in pattern:  # which would take "21" for the year 21
        times = times.set(~text.str.contains(r"\d{4}").fill_null(False), None)
    return times.to_physical()
