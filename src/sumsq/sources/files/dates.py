"""Cells as dates and times, in integer ticks since 1970-01-01 UTC."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.base import Numbers
from sumsq.sources.files.cells import Cells
from sumsq.sources.files.failures import POLARS_FAILURES
from sumsq.sources.files.numbers import as_numbers
from sumsq.sources.files.options import option
from sumsq.sources.files.spelling import MOMENT

Unit = Literal["us", "ns"]
TICKS_PER_DAY = {"us": 86_400 * 10**6, "ns": 86_400 * 10**9}

DAY_FIRST, MONTH_FIRST = "day first", "month first"
# Shapes of a date once its parts are joined by "-", and the formats that they have.
_EVIDENT = {
    r"\d{4}-\d+-\d+": "%Y-%m-%d",
    r"\d{4}-[a-z]+-\d+": "%Y-%b-%d",
    r"\d+-[a-z]+-\d{4}": "%d-%b-%Y",
    r"\d\d?-[a-z]+-\d\d": "%d-%b-%y",
    r"[a-z]+-\d+-\d{4}": "%b-%d-%Y",
    r"[a-z]+-\d+-\d\d": "%b-%d-%y",
}
_SHAPES = {
    DAY_FIRST: _EVIDENT | {r"\d+-\d+-\d{4}": "%d-%m-%Y", r"\d\d?-\d+-\d\d": "%d-%m-%y"},
    MONTH_FIRST: _EVIDENT | {r"\d+-\d+-\d{4}": "%m-%d-%Y", r"\d\d?-\d+-\d\d": "%m-%d-%y"},
}
_HABITS = {
    r"^\d\d?[-/.]\d\d?[-/.]": "Read dates with the {order} in",
    r"^\d\d?\D+(?:\d\d?\D)?\d\d(?:[ T]|$)": "Read two-digit years as 1969 to 2068 in",
    r"^(?:\d{4}[-/]\d\d|[A-Za-z]+\W+\d{4})$": "Read months as their first days in",
}
_ISO_DAY, _ISO_CLOCK = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}",
    r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?",
)
_ISO_FORMATS = {
    rf"{_ISO_DAY}$": "%Y-%m-%d",
    rf"{_ISO_DAY} {_ISO_CLOCK}$": "%Y-%m-%d %H:%M:%S%.f",
    rf"{_ISO_DAY}T{_ISO_CLOCK}$": "%Y-%m-%dT%H:%M:%S%.f",
    rf"{_ISO_DAY} {_ISO_CLOCK}(?:Z|[+-][0-9:]+)$": "%Y-%m-%d %H:%M:%S%.f%#z",
    rf"{_ISO_DAY}T{_ISO_CLOCK}(?:Z|[+-][0-9:]+)$": "%Y-%m-%dT%H:%M:%S%.f%#z",
}
_NANOSECONDS = r":\d\d[.,]\d{6}\d{0,2}[1-9]"


class DateStyle(NamedTuple):
    order: str  # DAY_FIRST, MONTH_FIRST, or the user's date_format
    unit: Unit = "us"
    is_known: bool = True  # false while no cell has shown the order


def unit_of(text: pl.Series) -> Unit:
    return "ns" if text.str.contains(_NANOSECONDS).any() else "us"


def spells_date(text: pl.Series) -> pl.Series:
    return text.str.contains(MOMENT).fill_null(False)


def to_ticks(text: pl.Series, style: DateStyle) -> pl.Series:
    """Null where a stripped cell is no date in this style."""
    if style.order not in _SHAPES:
        try:
            return _by_format(text, style.order.replace(".%f", "%.f"), style.unit)
        except POLARS_FAILURES:
            raise SumsqError(
                f"{option('date_format', style.order)} is not a pattern that gives a whole date. "
                "Write one such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'."
            ) from None
    if (ticks := _iso_ticks(text, style.unit)) is not None:
        return ticks
    distinct = text.drop_nulls().unique()
    ticks = _by_parts(distinct, style)
    return text.replace_strict(distinct, ticks, default=None, return_dtype=pl.Int64)


def orders_that_fit(text: pl.Series) -> tuple[Sequence[str], pl.Series]:
    """The orders of day and month that read the most cells, and the cells where they disagree."""
    day, month = (to_ticks(text, DateStyle(order)) for order in (DAY_FIRST, MONTH_FIRST))
    counts = {DAY_FIRST: day.count(), MONTH_FIRST: month.count()}
    best = [order for order, count in counts.items() if count == max(counts.values())]
    return best, day.ne_missing(month)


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
    ticks = _iso_ticks(cells.text, style.unit) if style.order in _SHAPES else None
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
    if style.unit == "us" and (is_finer := text.str.contains(_NANOSECONDS)).any():
        raise SumsqError(
            f"Column {cells.name!r} starts with times in whole microseconds, but "
            f"{cells.first(is_finer)[1]}. Round the times, or save the table as Parquet."
        )
    if style.order in _SHAPES:
        for pattern, note in _HABITS.items():
            if text.str.contains(pattern).any():
                cells.note(note.format(order=style.order))
    cells.note_missing(text)
    return ticks


def _iso_ticks(text: pl.Series, unit: Unit) -> pl.Series | None:
    """The fast way, where all cells are in one form of ISO 8601."""
    first = text.drop_nulls().first()
    for shape, pattern in _ISO_FORMATS.items():
        if re.match(shape, str(first)) and unit == "us" and text.str.contains(shape).all():
            return text.str.to_datetime(pattern, time_unit=unit, strict=False).to_physical()
    return None


def _by_format(text: pl.Series, pattern: str, unit: Unit) -> pl.Series:
    times = text.str.to_datetime(pattern, time_unit=unit, strict=False)
    if "%Y" in pattern:  # which would take "21" for the year 21
        times = times.set(~text.str.contains(r"\d{4}").fill_null(False), None)
    return times.to_physical()


def _by_parts(text: pl.Series, style: DateStyle) -> pl.Series:
    date = (
        pl.col("date")
        .str.to_lowercase()
        .str.replace(r"(\d)(?:st|nd|rd|th)", "${1}")
        .str.replace(r"([a-z]{3})[a-z]*", "-${1}-")
        .str.replace_all(r"[-/., ]+", "-")
        .str.strip_chars("-")
        .str.replace(r"^(\d{4}-\d\d)$", "${1}-1")
        .str.replace(r"^([a-z]+-\d{4})$", "1-${1}")
    )
    days = pl.coalesce(
        pl.when(pl.col("date").str.contains(f"^{shape}$"))
        .then(pl.col("date"))
        .str.to_date(pattern, strict=False)
        for shape, pattern in _SHAPES[style.order].items()
    )
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(part).cast(pl.Int64).fill_null(0)
        for part in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (zone_hour * 60 + zone_minute) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    seconds = ((days.cast(pl.Int64) * 24 + hour) * 60 + minute - zone) * 60 + second
    places = 9 if style.unit == "ns" else 6
    fraction = pl.col("fraction").fill_null("").str.pad_end(9, "0").str.head(places).cast(pl.Int64)
    ticks = (seconds.cast(pl.Int128) * 10**places + fraction).cast(pl.Int64, strict=False)
    parts = text.str.extract_groups(MOMENT).struct.unnest()
    return parts.with_columns(date).select(ticks).to_series()
