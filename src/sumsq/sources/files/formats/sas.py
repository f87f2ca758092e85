"""SAS's .sas7bdat files, and its transport files."""

import io
import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Any

from sumsq.errors import SumsqError
from sumsq.sources.files.formats.readstat import (
    Package,
    ReadStatTable,
    ToTime,
    dates_from,
    durations,
    package_format,
    times_from,
)
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.reading_notes import ReadingNotes

_EPOCH = date(1960, 1, 1)
_SAS7BDAT_MARK = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
_HEADER = b"HEADER RECORD*******"
_RECORD_BYTES = 80
_MOST_HEADER_BYTES = 1 << 23
_SLICE_BYTES = 1 << 25

# The names of formats, by what the number counts: days since 1960, seconds since then, or seconds.
_DATES = re.compile(
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ|YYQR)[BCDNPS]?|MONYY|YYMON|JULIAN|YEAR"
    r"|WEEKDAT[EX]|WORDDAT[EX]|WEEK[UVW]|(B|E|IS)8601DA|NLDATE[LMW]?"
)
_TIMES = re.compile(
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601D[NTXZ]|NLDATM[LMSW]?"
)
_DURATIONS = re.compile(r"TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|(B|E|IS)8601T[MZ]|NLTIME")


def _to_time(display: str) -> ToTime | None:
    name = display.upper().rstrip("0123456789.")
    if _DATES.fullmatch(name):
        return partial(dates_from, _EPOCH)
    if _TIMES.fullmatch(name):
        return partial(times_from, _EPOCH)
    return durations if _DURATIONS.fullmatch(name) else None


class TransportTable(ReadStatTable):
    """Rows have one length, but ReadStat cannot seek. So it gets the header and only some rows."""

    def __init__(
        self, package: Package, file: File, options: ReadOptions, notes: ReadingNotes
    ) -> None:
        super().__init__(package, file, options, notes)
        start = file.read(0, _MOST_HEADER_BYTES)
        self._before_rows = start[: start.find(_HEADER + b"OBS") + _RECORD_BYTES]
        self._width = max(sum(self.header.variable_storage_width.values()), 1)
        self.most_rows = _SLICE_BYTES // self._width
        # The last record is filled with spaces, which may be longer than a row.
        size = file.size()
        last = file.read(size - _RECORD_BYTES + 1, size)
        length, padding = size - len(self._before_rows), len(last) - len(last.rstrip(b" "))
        self.rows = self._height = max(-(-(length - padding) // self._width), 0)
        if size % _RECORD_BYTES or self._height * self._width > length:
            raise SumsqError(
                f"{file.shown} is cut off or corrupt, or holds several data sets. "
                "Copy it again, or export one data set."
            )

    def cells(self, names: Sequence[str], start: int, rows: int) -> dict[str, list[Any]]:
        offset = len(self._before_rows) + start * self._width
        data = self.file.read(offset, offset + min(rows, self._height - start) * self._width)
        if _HEADER + b"MEMB" in data:
            raise SumsqError(f"{self.file.shown} holds several data sets. Export one on its own.")
        return self.parse(io.BytesIO(self._before_rows + data), usecols=list(names))[0]


SAS7BDAT = package_format(
    Package("read_sas7bdat", _to_time),
    suffixes=(".sas7bdat",),
    recognises=lambda start: start.startswith(_SAS7BDAT_MARK),
)
XPT = package_format(
    Package("read_xport", _to_time, can_seek=True),
    suffixes=(".xpt",),
    recognises=lambda start: start.startswith(_HEADER + b"LIB"),
    table=TransportTable,
)
