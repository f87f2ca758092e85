"""How cells are spelled. The patterns serve both Python's `re` and polars."""

import functools
import re
from enum import Enum

# Missing in any column, unless na= says which cells are.
MISSING = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "#N/A", "\\N"})
# Missing among numbers and dates. Among words they may be real levels.
MISSING_VALUE = (
    r"^(?:[-–—.…:*?/_·]*"  # nothing but punctuation
    r"|(?i:-?nan|<na>|n[./]?a\.?|nat|null|none|\\n|#n/?[adv]|#[a-z/0]+[!?])"  # as programs write it
    r"|\((?:NA|X|D)\)|\[[cxz]\]|: [a-z]{1,2})$"  # as statistics offices do
)
# So usual among numbers that reading them as missing needs no note.
PLAINLY_MISSING = ("", "NA", "NaN", "nan")

CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪¢฿₫₴₦₱]|EUR|USD|GBP|CHF|kr|zł)"
GROUPING = "[ '’\u00a0\u2009\u202f]"
MINUS = "[−–]"
ACCOUNTING_ZERO = rf"{CURRENCY}\s*[-–—]|[-–—]\s*{CURRENCY}"
# What marks a number as provisional, estimated and so on: 12*, 12 (p), and Eurostat's 12 p.
FLAG = r"\s*[*†‡#]+|\s*[(\[][A-Za-z]{1,2}[)\]]| [bcdefprsu]{1,2}"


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
_PERIOD = rf"[12][0-9]{{3}}[- ]?(?:q[1-4]|m[01]?[0-9]|{_MONTH})|q[1-4][- ][12][0-9]{{3}}"
_DATE = "|".join(
    [
        rf"[0-9]{{4}}[-/.](?:[0-9]{{1,2}}|{_MONTH})[-/.][0-9]{{1,2}}",
        rf"[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]{_YEAR}",
        rf"{_DAY}\.?[-/ ]?{_MONTH}[.,]?[-/ ]?{_YEAR}",
        rf"{_MONTH}\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"[12][0-9]{{3}}[-/][01][0-9]|{_MONTH}\.?[-/ ][12][0-9]{{3}}",
        _PERIOD,
    ]
)
MOMENT = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?(?P<date>{_DATE})"
    r"(?:(?:T|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,9}))?)? ?(?P<half>[ap]m)? ?"
    r"(?:Z|UTC|GMT)?(?:(?P<east>[+-])(?P<zone_hour>[01]?[0-9]):?(?P<zone_minute>[0-5][0-9])?)?)?$"
)
# A time of day, or a duration: 9:30, 9:30:15.25, 9:30 pm or 720:00:00.
CLOCK = (
    r"(?i)^(?P<minus>-)?(?P<first>[0-9]{1,7}):(?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?"
    r"(?:[.,](?P<fraction>[0-9]{1,9}))? ?(?P<half>[ap]m)?$"
)

_SIGN = rf"(?:[-+(]|{MINUS})?"
_SIGNED = rf"{_SIGN}(?:{CURRENCY}\s?{_SIGN})?(?:{DIGITS['.']}|{DIGITS[',']}|[Ii]nf(?:inity)?)"
_FORTRAN = r"[-+]?[0-9]*\.[0-9]+[dD][+-][0-9]+"
_NUMBER = rf"{_SIGNED}(?:\s?(?:{CURRENCY}|%))?\)?|{ACCOUNTING_ZERO}|{_FORTRAN}"
_UNIT = r"[^\s0-9,;|]{1,6}"
_PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_compiled = functools.cache(re.compile)  # on first use: most fits read no text


class Look(Enum):
    """What a cell seems to be, for finding the table before any column is understood."""

    BLANK = "blank"
    MISSING = "missing"
    NUMBER = "number"
    QUANTITY = "quantity"  # a number and a unit
    DATE = "date"
    WORD = "word"

    __hash__ = object.__hash__  # Enum's own runs in Python


VALUES = frozenset({Look.NUMBER, Look.QUANTITY, Look.DATE})


def look(cell: str, na: tuple[str, ...] | None = None) -> Look:
    if _PLAIN.fullmatch(cell):
        return Look.NUMBER
    if not cell:
        return Look.BLANK
    if is_missing(cell) or cell in (na or ()):
        return Look.MISSING
    if cell.isalpha() and not cell.lower().startswith("inf"):
        return Look.WORD
    if _compiled(rf"(?:{_NUMBER})(?:{FLAG})?").fullmatch(cell):
        return Look.NUMBER
    if is_moment(cell) or is_clock(cell):
        return Look.DATE
    has_unit = _compiled(rf"[-+−]?{CURRENCY}?[0-9][0-9.,]*(?<!,) ?{_UNIT}").fullmatch(cell)
    return Look.QUANTITY if has_unit else Look.WORD


def is_missing(cell: str) -> bool:
    return _compiled(MISSING_VALUE).match(cell) is not None


def is_number(cell: str) -> bool:
    return _compiled(_NUMBER).fullmatch(cell) is not None


def begins_with_number(cell: str) -> bool:
    return _compiled(rf"{_SIGN}(?:{CURRENCY}\s?{_SIGN})?[.,]?[0-9]").match(cell) is not None


def is_measurement(cell: str) -> bool:
    """12 kg or 1.5K, but not 12A, which is as likely a code."""
    return _compiled(rf"{_SIGN}[0-9]+(?:[.,][0-9]+ ?| ){_UNIT}").fullmatch(cell) is not None


def is_moment(cell: str) -> bool:
    return _compiled(MOMENT).match(cell) is not None


def is_period(cell: str) -> bool:
    return _compiled(_PERIOD, re.IGNORECASE).fullmatch(cell) is not None


def is_clock(cell: str) -> bool:
    return _compiled(CLOCK).match(cell) is not None
