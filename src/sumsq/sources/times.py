"""Dates, times and durations as integer ticks since 1970-01-01 UTC."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np

from sumsq.errors import SumsqError
from sumsq.sources.base import ColumnValues, Durations, Labels, Numbers
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.factorize import factorize

MOMENTS = (date, np.datetime64)
DURATIONS = (time, timedelta, np.timedelta64)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICKS_PER_DAY = {
    "D": 1,
    "h": 24,
    "m": 24 * 60,
    "s": 86_400,
    "ms": 86_400 * 10**3,
    "us": 86_400 * 10**6,
    "ns": 86_400 * 10**9,
}


def from_times(times: np.ndarray, request: ColumnRequest, zone: str | None = None) -> ColumnValues:
    """Read datetime64 or timedelta64. As levels, times with a `zone` are aware, and in UTC."""
    kind, (unit, _) = times.dtype.kind, np.datetime_data(times.dtype)
    if kind == "m" and unit in ("Y", "M"):
        raise request.unusable("months or years, which vary in length", "Convert it to days.")
    if unit not in TICKS_PER_DAY:
        unit = "D" if unit in ("Y", "M", "W", "generic") else "ns"
    times = times.astype(f"{kind}8[{unit}]", copy=False)
    absent = np.isnat(times)
    missing = absent if absent.any() else None
    ticks = times.view(np.int64)
    if not request.wants_labels:
        column_type = Durations if kind == "m" else Numbers
        return column_type(ticks, missing, TICKS_PER_DAY[unit], zone=zone)
    labels = factorize(ticks, missing)
    distinct = np.asarray(labels.levels, np.int64).view(times.dtype)
    return Labels(labels.codes, _levels(distinct, request, zone is not None))


def on_the_clock(column: Numbers) -> np.ndarray:
    """Dates and times as datetime64, as clocks in their zone show them. Gaps are 1970-01-01."""
    unit = next(unit for unit, ticks in TICKS_PER_DAY.items() if ticks == column.ticks_per_day)
    ticks = column.values if column.missing is None else np.where(column.missing, 0, column.values)
    times = ticks.astype(np.int64, copy=False).view(f"M8[{unit}]")
    if column.zone in (None, "UTC"):
        return times
    # Offsets change only on the quarter hour, so each of those is looked up once.
    quarters = factorize(times.astype("M8[m]").view(np.int64) // 15)
    zone = _zone_named(str(column.zone))
    moments = (_EPOCH + timedelta(minutes=15 * int(each)) for each in quarters.levels)
    offsets = np.array([moment.astimezone(zone).utcoffset() for moment in moments], "m8[s]")
    return times + offsets[quarters.codes]


def _zone_named(name: str) -> tzinfo:
    """Such as Europe/Oslo, or UTC+01:00."""
    from zoneinfo import ZoneInfo

    try:
        if offset := re.fullmatch(r"(?:UTC)?([+-][0-9:]+)", name):
            return datetime.strptime(offset[1], "%z").tzinfo or UTC
        return ZoneInfo(re.sub(r".*zoneinfo/|'\)$", "", name))
    except (KeyError, ValueError, OSError):
        raise SumsqError(
            f"The time zone {name!r} is not known. Convert the times to one such as Europe/Oslo."
        ) from None


def numpy_time(cell: Any) -> np.datetime64 | np.timedelta64:
    if hasattr(cell, "to_numpy"):  # pandas' own scalars, which keep nanoseconds
        return cell.to_numpy()
    if isinstance(cell, time):
        cell = datetime.combine(date.min, cell, None) - datetime.min
    if isinstance(cell, datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(cell) if isinstance(cell, MOMENTS) else np.timedelta64(cell)


def _levels(distinct: np.ndarray, request: ColumnRequest, zoned: bool) -> list[Any]:
    if distinct.dtype.kind == "m":
        days = (distinct / np.timedelta64(1, "D")).tolist()
        return [int(count) if count.is_integer() else count for count in days]
    if distinct.dtype == "M8[ns]":
        if (distinct.view(np.int64) % 1000).any():
            remedy = "To use them as levels, round them to microseconds or convert them to text."
            raise request.unusable("times with nanoseconds", remedy)
        distinct = distinct.astype("M8[us]")
    levels = distinct.tolist()
    return [level.replace(tzinfo=UTC) for level in levels] if zoned else levels
