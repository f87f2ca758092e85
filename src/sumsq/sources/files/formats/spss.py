"""SPSS's .sav and .zsav files, and its portable .por files."""

from datetime import date
from functools import partial

from sumsq.sources.files.formats.readstat import (
    Package,
    ToTime,
    dates_from,
    durations,
    package_format,
    times_from,
)

_EPOCH = date(1582, 10, 14)  # all times are seconds since then
_DATES = ("DATE", "ADATE", "EDATE", "JDATE", "SDATE", "MOYR", "QYR", "WKYR")


def _to_time(display: str) -> ToTime | None:
    name = display.rstrip("0123456789.")
    if name in _DATES:
        return lambda seconds: dates_from(_EPOCH, seconds // 86_400)
    if name in ("DATETIME", "YMDHMS"):
        return partial(times_from, _EPOCH)
    return durations if name in ("TIME", "DTIME", "MTIME") else None


SAV = package_format(
    Package("read_sav", _to_time),
    suffixes=(".sav", ".zsav"),
    recognises=lambda start: start.startswith((b"$FL2", b"$FL3")),
)
POR = package_format(
    Package("read_por", _to_time, takes_encoding=False),
    suffixes=(".por",),
    # The mark follows a banner and a table of characters, in lines of 80.
    recognises=lambda start: start.translate(None, b"\r\n")[456:464] == b"SPSSPORT",
)
