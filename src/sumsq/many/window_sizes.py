"""The keywords of `fit_rolling` that shape its windows, checked."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import SumsqError
from sumsq.intake.options import Options, conflict
from sumsq.variants import require_count

# In days. "m" is left out: it is minutes to polars, and "M" is months to pandas.
_UNITS = {
    spelling: days
    for spellings, days in (
        ("W w week weeks", Fraction(7)),
        ("D d day days", Fraction(1)),
        ("h H hour hours", Fraction(1, 24)),
        ("min minute minutes", Fraction(1, 1440)),
        ("s S sec second seconds", Fraction(1, 86_400)),
        ("ms", Fraction(1, 86_400 * 10**3)),
        ("us", Fraction(1, 86_400 * 10**6)),
        ("ns", Fraction(1, 86_400 * 10**9)),
    )
    for spelling in spellings.split()
}
_PART = re.compile(r"(\d{1,30}(?:\.\d{1,30})?) ?([A-Za-z]+) ?")


class WindowSizes(NamedTuple):
    """Of each pair in rows and in days, one at most is set."""

    rows: int | None
    days: Fraction | None
    halflife_rows: Fraction | None
    halflife_days: Fraction | None
    min_nobs: int | None
    step: int

    @classmethod
    def of(
        cls, window: Any, halflife: Any, min_nobs: int | None, step: int | None, options: Options
    ) -> "WindowSizes":
        days = _days("window", window, options)
        rows = window if days is None else None
        if days is None and not isinstance(window, Real | None):
            raise SumsqError(
                'window must be a whole number of rows, a timedelta or a time such as "30D", '
                f"but is {window!r}."
            )
        for name, value in (("window", rows), ("min_nobs", min_nobs), ("step", step)):
            if value is not None:
                require_count(name, value, 1)
        if rows is not None and min_nobs is not None and min_nobs > rows:
            raise SumsqError(
                f"min_nobs={min_nobs} exceeds window={rows}, so no window has a fit. Lower it."
            )
        halflife_days, halflife_rows = _days("halflife", halflife, options), None
        if halflife is not None and halflife_days is None:
            halflife_rows = _halflife_in_rows(halflife)
        if halflife is not None and options.y_err is not None:
            raise conflict("halflife=", "y_err=", "y_err sets the weights to 1 / y_err²")
        return cls(rows, days, halflife_rows, halflife_days, min_nobs, int(step or 1))


def _halflife_in_rows(value: Any) -> Fraction:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise SumsqError(
            'halflife must be a positive number of rows, or a time such as "30D", '
            f"but is {value!r}."
        )
    return Fraction(float(value))


def _days(name: str, value: Any, options: Options) -> Fraction | None:
    """A length of time in days, or None if the value is of another type."""
    if isinstance(value, str):
        days = _days_in_text(value)
    elif isinstance(value, timedelta):
        nanoseconds = getattr(value, "nanoseconds", 0)  # which pandas adds
        small = 1000 * value.microseconds + nanoseconds
        days = value.days + value.seconds * _UNITS["s"] + small * _UNITS["ns"]
    elif isinstance(value, np.timedelta64):
        unit, multiple = np.datetime_data(value.dtype)
        per_tick = _UNITS.get("min" if unit == "m" else unit, Fraction(0))
        days = int(value.astype(np.int64)) * multiple * per_tick
    else:
        return None
    if days <= 0:
        raise SumsqError(
            f'{name}={value!r} is not a positive length of time. Write one such as "30D", in W, '
            "D, h, min, s, ms, us or ns; months and years have no fixed length. "
            "To count rows, pass a number."
        )
    if options.order is None:
        raise SumsqError(f"{name}={value!r} needs the times. Pass order= with their column.")
    return days


def _days_in_text(text: str) -> Fraction:
    """Of "30D" or "1h 30min"; and 0 for what is no length of time."""
    parts = _PART.findall(text)
    if _PART.sub("", text).strip() or any(unit not in _UNITS for _, unit in parts):
        return Fraction(0)
    return sum((Fraction(count) * _UNITS[unit] for count, unit in parts), Fraction(0))
