"""Stata's .dta files."""

import re
from datetime import date
from functools import partial

import polars as pl

from sumsq.sources.files.formats.readstat import (
    Package,
    ToTime,
    dates_from,
    durations,
    package_format,
    times_from,
)

_EPOCH = date(1960, 1, 1)
# Before Stata 13: a byte for the version, one for the byte order, and then 1.
_START = re.compile(rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01")
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}


def _to_time(display: str) -> ToTime | None:
    """%ty is left as it is, since it stores the year itself."""
    match = re.fullmatch(r"%-?(?:t([cCdwmqh])|d)(.*)", display)
    if not match:
        return None
    unit, pattern = match[1] or "d", match[2]
    if unit in _MONTHS_IN:
        return partial(_first_days, _MONTHS_IN[unit])
    if unit == "w":
        return _first_days_of_weeks
    if unit == "d":
        return partial(dates_from, _EPOCH)
    if re.fullmatch(r"[HhMmSsAaPp:._]+", pattern):  # a time of day, with no date
        return lambda milliseconds: durations(milliseconds / 1000)
    return lambda milliseconds: times_from(_EPOCH, milliseconds / 1000)


def _first_days(months_each: int, periods: pl.Series) -> pl.Series:
    months = pl.lit(periods).floor().cast(pl.Int64) * months_each
    return pl.select(pl.date(_EPOCH.year + months // 12, months % 12 + 1, 1)).to_series()


def _first_days_of_weeks(weeks: pl.Series) -> pl.Series:
    """Each of Stata's years has 52 weeks, of which the first starts on 1 January."""
    new_year = _first_days(12, weeks // 52).cast(pl.Int32)
    return (new_year + 7 * (weeks % 52).cast(pl.Int32)).cast(pl.Date)


DTA = package_format(
    Package("read_dta", _to_time, can_seek=True),
    suffixes=(".dta",),
    recognises=lambda start: bool(_START.match(start)),
)
