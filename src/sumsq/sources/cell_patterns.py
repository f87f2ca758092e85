"""How cells are spelled. The patterns serve both Python's `re` and polars."""

import functools
import re
from enum import Enum

# Missing in any column, unless na= says which cells are.
MISSING = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "#N/A", "\\N"})
# Missing among numbers and dates, in any letter case. Among words they may be real levels.
MISSING_VALUES = frozenset(
    {"", "null", "none", "nat", "n.a.", "n.a", "#na", "?", ":", ".", "..", "...", "…"}
    | {"-", "--", "---", "–", "—", "*", "**", "***", "****", "*****"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
    | {"#nv", "#wert!", "#n/d", "#valeur!"}
    | {cell.lower() for cell in MISSING}
)
# So usual among numbers that reading them as missing needs no note.
PLAINLY_MISSING = ("", "NA", "NaN", "nan")

CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪¢฿₫₴₦₱]|EUR|USD|GBP|CHF|kr|zł)"
GROUPING = "[ '’\u00a0\u2009\u202f]"
MINUS = "[−–]"


def _digits(point: str, thousands: str) -> str:
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{thousands}[0-9]{{3}})+|(?:{GROUPING}[0-9]{{3}})+)"
        rf"|[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}"  # lakhs and crores
    )
    return rf"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"


# An unsigned number, by its decimal mark.
DIGITS = {".": _digits(r"\.", ","), ",": _digits(",", r"\.")}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?:[0-9]{4}|[0-9]{2})"
_DATE = "|".join(
    [
        rf"[0-9]{{4}}[-/.](?:[0-9]{{1,2}}|{_MONTH})[-/.][0-9]{{1,2}}",
        rf"[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]{_YEAR}",
        rf"{_DAY}\.?[-/ ]?{_MONTH}[.,]?[-/ ]?{_YEAR}",
        rf"{_MONTH}\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"[12][0-9]{{3}}[-/][01][0-9]|{_MONTH}\.?[-/ ][12][0-9]{{3}}",
    ]
)
MOMENT = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?(?P<date>{_DATE})"
    r"(?:(?:T|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,9}))?)? ?(?P<half>[ap]m)? ?"
    r"(?:Z|UTC|GMT)?(?:(?P<east>[+-])(?P<zone_hour>[01][0-9]):?(?P<zone_minute>[0-5][0-9])?)?)?$"
)

_SIGN = rf"(?:[-+(]|{MINUS})?"
_NUMBER = (
    rf"{_SIGN}(?:{CURRENCY}\s?{_SIGN})?(?:{DIGITS['.']}|{DIGITS[',']}|[Ii]nf(?:inity)?)"
    rf"(?:\s?(?:{CURRENCY}|%))?\)?"
)
_compiled = functools.cache(re.compile)  # on first use: most fits read no text


class Look(Enum):
    """What a cell seems to be, for finding the table before any column is understood."""

    BLANK = "blank"
    MISSING = "missing"
    VALUE = "value"
    WORD = "word"


def look(cell: str, na: tuple[str, ...] | None) -> Look:
    if not cell:
        return Look.BLANK
    if is_number(cell) or is_moment(cell):
        return Look.VALUE
    return Look.MISSING if cell.lower() in MISSING_VALUES or cell in (na or ()) else Look.WORD


def is_number(cell: str) -> bool:
    return _compiled(_NUMBER).fullmatch(cell) is not None


def is_moment(cell: str) -> bool:
    return _compiled(MOMENT).match(cell) is not None
