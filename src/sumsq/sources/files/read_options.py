"""The options of `read`: checked once, and spelled for messages."""

import codecs
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from sumsq.errors import SumsqError

ALIGNED = " "  # any run of spaces and tabs
GAPS = "  "  # two or more spaces, so that cells may hold single ones
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}
_SEPARATOR_NAMES |= dict.fromkeys(["space", "whitespace", "\\s+"], ALIGNED)
_RANGE = re.compile(r"([A-Z]{1,3})?([1-9][0-9]*)?:([A-Z]{1,3})?([1-9][0-9]*)?")


class ReadOptions(NamedTuple):
    path: str | None = None  # as Python spells the argument; None on the command line
    encoding: str | None = None
    sheet: str | int | None = None
    range: str | None = None
    separator: str | None = None
    decimal: str | None = None
    percent: str | None = None
    date_format: tuple[str, ...] | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    totals: str | None = None
    fill: bool | None = None
    na: tuple[str, ...] | None = None
    na_in: Mapping[str, tuple[str, ...]] | None = None
    numbers: tuple[str, ...] | None = None
    keep_empty_rows: bool | None = None

    def checked(self) -> "ReadOptions":
        values = self._asdict()
        for name, (clean, expected) in _CHECKS.items():
            try:
                values[name] = None if values[name] is None else clean(values[name])
            except (LookupError, TypeError, ValueError, AttributeError):
                message = f"{self.spelled(name)} must be {expected}, not {values[name]!r}."
                raise SumsqError(message) from None
        return ReadOptions(**values)

    @property
    def lines(self) -> tuple[int | None, int | None]:
        """The lines above the table, and the lines up to its end, where they are given."""
        _, first, _, last = _corners(self.range or ":")
        return int(first) - 1 if first else self.skip_rows, int(last) if last else None

    @property
    def columns(self) -> slice:
        """The columns of a sheet that the range covers."""
        first, _, last, _ = _corners(self.range or ":")
        return slice(column_number(first) - 1 if first else None, column_number(last) or None)

    @property
    def other_encoding(self) -> str | None:
        """The encoding, unless it is UTF-8, which text and JSON are read in as they stand."""
        return None if self.encoding == "utf-8" else self.encoding

    def missing_in(self, column: str) -> tuple[str, ...]:
        return (*(self.na or ()), *(self.na_in or {}).get(column, ()))

    def spelled(self, name: str) -> str:
        return f"{name}=" if self.path else f"--{name.replace('_', '-')}"

    def remedy(self, **changes: Any) -> str:
        """The flags to add to the command, or the whole call of `read`, ready to paste."""
        if not self.path:
            return shlex.join(word for change in changes.items() for word in _flags(*change))
        values = self._asdict()
        for name, value in changes.items():  # a list is added to, as a repeated flag does
            values[name] = _joined(values[name], value)
        given = {
            name: value for name, value in values.items() if name in _CHECKS and value is not None
        }
        keywords = (f"{name}={_as_typed(value)!r}" for name, value in given.items())
        return f"sumsq.read({', '.join([self.path, *keywords])})"


def _joined(old: Any, new: Any) -> Any:
    if isinstance(old, Mapping):
        return {**old, **{name: _joined(old.get(name), cells) for name, cells in new.items()}}
    return (*old, *new) if isinstance(old, tuple) else new


def _as_typed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _as_typed(cells) for name, cells in value.items()}
    if isinstance(value, tuple):
        return value[0] if len(value) == 1 else list(value)
    return value


def _flags(name: str, value: Any) -> Iterator[str]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        yield flag if value else f"--no-{name}"
    elif isinstance(value, Mapping):
        yield from (word for key in value for cell in value[key] for word in (flag, key, cell))
    else:
        for each in value if isinstance(value, tuple) else [value]:
            yield from (flag, str(each))


def _corners(cells: str) -> tuple[str, ...]:
    return _RANGE.fullmatch(cells).groups(default="")  # type: ignore[union-attr]


def column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - 64) for place, letter in enumerate(reversed(letters)))


def _only(value: Any, is_valid: object) -> Any:
    """The value, or else a failure that `ReadOptions.checked` puts into words."""
    if not is_valid:
        raise ValueError
    return value


def _one_of(*choices: Any) -> tuple[Callable[[Any], Any], str]:
    def clean(value: Any) -> Any:
        return _only(value, isinstance(value, str | bool) and value in choices)

    return clean, " or ".join(map(repr, choices))


def _encoding(value: Any) -> str:
    "a".encode(value)  # fails for an unknown name, and for codecs that are not of text
    return "utf-8" if codecs.lookup(value).name in ("utf-8", "utf-8-sig") else value


def _range(value: Any) -> str:
    cells = value.upper().replace("$", "").strip()
    left, top, right, bottom = _corners(cells)
    is_across = not right or column_number(left) <= column_number(right)
    return _only(cells, is_across and (not bottom or int(top or 1) <= int(bottom)))


def _separator(value: Any) -> str:
    mark = _SEPARATOR_NAMES.get(value.lower(), value)
    return _only(mark, re.fullmatch(r"[\t -!#-/:-@\[-`{-~]", mark))  # no letter, digit or quote


def _count(value: Any) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    return int(_only(value, is_whole and value >= 0))


def _texts(value: Any) -> tuple[str, ...]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    cells = list(value) if is_list else [value]
    return tuple(str(_only(cell, isinstance(cell, str | Real))).strip() for cell in cells)


def _date_formats(value: Any) -> tuple[str, ...]:
    patterns = _texts(value)
    return _only(patterns, all(re.search("%[YyFDs+]|^%H:%M$|^%M:%S$", each) for each in patterns))


_LINES = _count, "a number of lines, 0 or more"
_CHECKS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "encoding": (_encoding, "a text encoding, such as 'cp1252' or 'utf-16'"),
    "sheet": (
        lambda value: value if isinstance(value, str) else _count(value),
        "a sheet's name, or its position from 0",
    ),
    "range": (_range, "lines such as '9:1150' or '9:', or a sheet's cells such as 'B3:F40'"),
    "separator": (_separator, "one character such as ',' or ';', or 'tab', or 'whitespace'"),
    "decimal": _one_of(".", ","),
    "percent": _one_of("points", "fraction"),
    "date_format": (_date_formats, "a pattern such as '%d/%m/%Y'"),
    "header": _one_of(True, False),
    "skip_rows": _LINES,
    "skip_footer": _LINES,
    "totals": _one_of("drop", "keep"),
    "fill": _one_of(True, False),
    "na": (_texts, "a cell's text, a number, or a list of those"),
    "na_in": (
        lambda value: {name: _texts(cells) for name, cells in value.items()},
        "a dict from columns to their missing cells",
    ),
    "numbers": (_texts, "a column's name, or a list of names"),
}
# Those that mean nothing for a file whose columns have types of their own.
TEXT_OPTIONS = tuple(name for name in _CHECKS if name != "encoding")
LAYOUT_OPTIONS = tuple(name for name in TEXT_OPTIONS if name not in ("na", "na_in", "numbers"))
