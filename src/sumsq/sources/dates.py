"""Text as dates and times, in integer ticks since 1970-01-01 UTC."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from sumsq.sources import clock
from sumsq.sources.cell_patterns import CLOCK, MOMENT

Unit = Literal["us", "ns"]
_PLACES = {"us": 6, "ns": 9}

# As patterns, these take any marks between the parts, any year and any time of day.
DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"
# Shapes of a date once its parts are joined by "-", and the formats that they have.
_EVIDENT = {
    r"\d{4}-\d+-\d+": "%Y-%m-%d",
    r"\d{4}-[a-z]+-\d+": "%Y-%b-%d",
    r"\d+-[a-z]+-\d{4}": "%d-%b-%Y",
    r"\d\d?-[a-z]+-\d\d": "%d-%b-%y",
    r"[a-z]+-\d+-\d{4}": "%b-%d-%Y",
    r"[a-z]+-\d+-\d\d": "%b-%d-%y",
}
SHAPES = {
    DAY_FIRST: _EVIDENT | {r"\d+-\d+-\d{4}": "%d-%m-%Y", r"\d\d?-\d+-\d\d": "%d-%m-%y"},
    MONTH_FIRST: _EVIDENT | {r"\d+-\d+-\d{4}": "%m-%d-%Y", r"\d\d?-\d+-\d\d": "%m-%d-%y"},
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
_CONVENTIONS = {
    r"^\d\d?[-/.]\d\d?[-/.]": "Read dates with the {order} first in",
    r"^\d\d?[^\d:]+(?:\d\d?\D)?\d\d(?:[ T]|$)": "Read two-digit years as 1950 to 2049 in",
    r"^(?:\d{4}[-/]\d\d|[A-Za-z]+\W+\d{4})$": "Read months as their first days in",
    r"(?i)^(?:\d{4}[- ]?[a-z]+\d*|q\d.*)$": "Read quarters and months as their first days in",
    r"^-?\d+:\d\d": "Read clock times as days, so that 12:00:00 is 0.5, in",
}
NANOSECONDS = r":\d\d[.,]\d{6}\d{0,2}[1-9]"


class DateStyle(NamedTuple):
    order: str  # DAY_FIRST, MONTH_FIRST, one of clock.ORDERS, or a strftime pattern
    unit: Unit = "us"
    is_known: bool = True  # false while no cell has shown the order

    @property
    def is_clock(self) -> bool:
        return self.order in clock.ORDERS


def unit_of(text: pl.Series) -> Unit:
    return "ns" if text.str.contains(NANOSECONDS).any() else "us"


def ticks_of(text: pl.Series, style: DateStyle) -> pl.Series:
    """Null where a stripped cell is no date with this order of day and month."""
    if style.is_clock:
        return clock.clock_ticks(text, style.order, _PLACES[style.unit])
    if (ticks := iso_ticks(text, style.unit)) is not None:
        return ticks
    distinct = text.drop_nulls().unique()
    ticks = _by_parts(distinct, style)
    return text.replace_strict(distinct, ticks, default=None, return_dtype=pl.Int64)


def orders_that_fit(text: pl.Series) -> tuple[Sequence[str], pl.Series]:
    """The orders of day and month that read the most cells, and the cells where they disagree."""
    if 2 * text.str.contains(CLOCK).sum() > text.count():
        return clock.clock_orders(text)
    day, month = (ticks_of(text, DateStyle(order)) for order in (DAY_FIRST, MONTH_FIRST))
    counts = {DAY_FIRST: day.count(), MONTH_FIRST: month.count()}
    best = [order for order, count in counts.items() if count == max(counts.values())]
    return best, day.ne_missing(month)


def conventions_used(text: pl.Series, style: DateStyle) -> list[str]:
    """What reading these cells takes for granted, as notes that a column's name completes."""
    return [
        note.format(order="day" if style.order == DAY_FIRST else "month")
        for pattern, note in _CONVENTIONS.items()
        if text.str.contains(pattern).any()
    ]


def iso_ticks(text: pl.Series, unit: Unit) -> pl.Series | None:
    """The fast way, where all cells are in one form of ISO 8601."""
    first = text.drop_nulls().first()
    for shape, pattern in _ISO_FORMATS.items():
        if re.match(shape, str(first)) and unit == "us" and text.str.contains(shape).all():
            return text.str.to_datetime(pattern, time_unit=unit, strict=False).to_physical()
    return None


def zone_of(text: pl.Series) -> str | None:
    """Times written with a zone are read into UTC. The first cell speaks for the rest."""
    first = str(text.drop_nulls().first())
    return "UTC" if re.search(r"(?i):\d\d.*(?:Z|UTC|GMT|[+-][\d:]+)$", first) else None


def in_usual_century(dates: pl.Expr) -> pl.Expr:
    """Dates of two-digit years from 1950 on, as spreadsheets have them. strptime starts at 1969."""
    return pl.when(dates.dt.year() >= 2050).then(dates.dt.offset_by("-100y")).otherwise(dates)


def _hyphenated(date: pl.Expr) -> pl.Expr:
    """Three parts joined by "-": "March 3rd, 2020" is mar-3-2020, and "Q2 2020" is 2020-4-1."""
    return (
        date.str.to_lowercase()
        .str.replace(r"^(q\d)\W(\d{4})$", "${2}${1}")
        .str.replace_many(["q1", "q2", "q3", "q4"], ["m1", "m4", "m7", "m10"])
        .str.replace(r"^(\d{4})\W?m(\d+)$", "${1}-${2}-1")
        .str.replace(r"(\d)(?:st|nd|rd|th)", "${1}")
        .str.replace(r"([a-z]{3})[a-z]*", "-${1}-")
        .str.replace_all(r"[-/., ]+", "-")
        .str.strip_chars("-")
        .str.replace(r"^(\d{4}-(?:\d\d|[a-z]+))$", "${1}-1")
        .str.replace(r"^([a-z]+-\d{4})$", "1-${1}")
    )


def _by_parts(text: pl.Series, style: DateStyle) -> pl.Series:
    days = pl.coalesce(
        pl.when(pl.col("date").str.contains(f"^{shape}$"))
        .then(pl.col("date"))
        .str.to_date(pattern, strict=False)
        for shape, pattern in SHAPES[style.order].items()
    )
    has_short_year = ~pl.col("date").str.contains(r"\d{4}")
    days = pl.when(has_short_year).then(in_usual_century(days)).otherwise(days)
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(part).cast(pl.Int64).fill_null(0)
        for part in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    hour = clock.hour_of_day(hour)
    zone = (zone_hour * 60 + zone_minute) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    seconds = ((days.cast(pl.Int64) * 24 + hour) * 60 + minute - zone) * 60 + second
    places = _PLACES[style.unit]
    fraction = clock.ticks_of_fraction(places)
    ticks = (seconds.cast(pl.Int128) * 10**places + fraction).cast(pl.Int64, strict=False)
    parts = text.str.extract_groups(MOMENT).struct.unnest()
    return parts.with_columns(_hyphenated(pl.col("date"))).select(ticks).to_series()
