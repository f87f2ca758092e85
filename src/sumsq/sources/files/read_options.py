"""The options of `read`, checked once."""

import codecs
import numbers
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from sumsq.errors import SumsqError

ALIGNED = " "  # any run of spaces and tabs
GAPS = "  "  # two or more spaces, so that cells may hold single ones
_SEPARATOR_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "space": ALIGNED,
    "whitespace": ALIGNED,
    "\\s+": ALIGNED,
}


class ReadOptions(NamedTuple):
    encoding: str | None = None
    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    na: tuple[str, ...] | None = None
    keep_empty_rows: bool | None = None


# Those that mean nothing for a file whose columns have types of their own.
TEXT_OPTIONS = tuple(
    name for name in ReadOptions._fields if name not in ("encoding", "keep_empty_rows")
)


def option(name: str, value: object = None) -> str:
    """An option as Python and the command line spell it, for messages."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{name}= ({flag})"
    if isinstance(value, bool):
        return f"{name}={value} ({flag if value else '--no-' + name})"
    return f"{name}={value!r} ({flag} {value!r})"


def checked_options(*given: Any) -> ReadOptions:
    options = ReadOptions(*given)
    checked = {
        name: _CHECKS[name](name, value)
        for name, value in options._asdict().items()
        if value is not None
    }
    return options._replace(**checked)


def _refusal(name: str, value: object, expected: str) -> SumsqError:
    return SumsqError(f"{option(name)} must be {expected}, not {value!r}.")


def _encoding(name: str, value: Any) -> str | None:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        raise _refusal(name, value, "a text encoding, such as 'cp1252' or 'utf-16'") from None
    return None if codecs.lookup(value).name in ("utf-8", "utf-8-sig") else value


def _sheet(name: str, value: Any) -> str | int:
    if isinstance(value, str):
        return value
    return _count(name, value, "a sheet's name, or its position from 0")


def _separator(name: str, value: Any) -> str:
    if isinstance(value, str):
        mark = _SEPARATOR_NAMES.get(value.lower(), value)
        if len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0':
            return mark
    raise _refusal(name, value, "one character such as ',' or ';', or 'tab', or 'whitespace'")


def _decimal(name: str, value: Any) -> str:
    if not isinstance(value, str) or value not in (".", ","):
        raise _refusal(name, value, "'.' or ','")
    return value


def _date_format(name: str, value: Any) -> str:
    if not isinstance(value, str) or not re.search(r"%[YyFDs+]", value):
        raise _refusal(name, value, "a pattern such as '%d/%m/%Y'")
    return value


def _header(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise _refusal(name, value, f"True or False, with {option('skip_rows')} for its place")
    return value


def _count(name: str, value: Any, expected: str = "a number of lines, 0 or more") -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        raise _refusal(name, value, expected)
    return int(value)


def _na(name: str, value: Any) -> tuple[str, ...]:
    cells = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if isinstance(value, bytes | dict) or not all(
        isinstance(cell, str | numbers.Real) for cell in cells
    ):
        raise _refusal(name, value, "a cell's text, a number, or a list of those")
    return tuple(str(cell).strip() for cell in cells)


_CHECKS: dict[str, Any] = {
    "encoding": _encoding,
    "sheet": _sheet,
    "separator": _separator,
    "decimal": _decimal,
    "date_format": _date_format,
    "header": _header,
    "skip_rows": _count,
    "skip_footer": _count,
    "na": _na,
}
