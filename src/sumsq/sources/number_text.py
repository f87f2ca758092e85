"""Text as numbers: decimal marks, thousands, signs, and whatever stands beside the digits."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from sumsq.sources.cell_patterns import ACCOUNTING_ZERO, CURRENCY, DIGITS, FLAG, GROUPING, MINUS

OTHER_MARK = {".": ",", ",": "."}
# The digits of the first number in a cell, before it is known which mark is the decimal one.
_FIGURES = rf"(?:[0-9]+(?:[.,][0-9]+|{GROUPING}[0-9]{{3}}\b)*[.,]?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_PLACE = "\0"  # of the figures in a cell's format


class NumberFormat(NamedTuple):
    """What stands round the figures of a cell, as in "($1.50)", "12 kg" or "3.2 p"."""

    sign: str  # "", "-" or "("
    currency: str
    suffix: str
    flag: str

    @property
    def unit(self) -> str:
        return self.currency + self.suffix


def formats_in(text: pl.Series) -> pl.Series:
    """Each stripped cell without its figures. A column has few formats, for `parsed_format`."""
    return _respelled(text).str.replace(_FIGURES, _PLACE)


@functools.lru_cache(maxsize=1024)
def parsed_format(spelled: str) -> NumberFormat | None:
    """None if the cell does not begin with a number."""
    pattern = rf"([-+(]?)(?:({CURRENCY})\s*([-+(]?))?{_PLACE}(.*?)({FLAG})?"
    if not (match := re.fullmatch(pattern, re.sub(MINUS, "-", spelled), re.DOTALL)):
        return None
    outer, currency, inner, suffix, flag = match.groups(default="")
    sign = (outer + inner).lstrip("+")
    if sign == "(" and ")" in suffix:
        suffix = suffix.replace(")", "", 1)
    elif sign not in ("", "-"):
        return None
    if not currency and re.fullmatch(CURRENCY, suffix.strip()):
        currency, suffix = suffix.strip(), ""
    return NumberFormat(sign, currency, suffix, flag)


def plain_spelling(
    text: pl.Series, mark: str, powers: Mapping[str, int] | None = None
) -> pl.Series:
    """The number that each stripped cell begins with, as polars spells it, or null.

    `powers` gives the power of ten that a suffix stands for.
    """
    figures, formats = _figures(text), formats_in(text)
    plain = figures.str.replace_all(rf"[{OTHER_MARK[mark]}]|{GROUPING}", "").str.replace(",", ".")
    signs, exponents = {}, {}
    for spelled in formats.drop_nulls().unique():
        if found := parsed_format(spelled):
            signs[spelled] = "-" * bool(found.sign)
            power = (powers or {}).get(found.suffix)
            exponents[spelled] = "" if power is None else f"e{power}"
    sign, exponent = (
        formats.replace_strict(each, default=None, return_dtype=pl.String)
        for each in (signs, exponents)
    )
    plain = (sign + plain + exponent).set(~_fits(figures, mark).fill_null(False), None)
    is_infinite = text.str.contains(r"(?i)^[+-]?inf(?:inity)?$").fill_null(False)
    return text.zip_with(is_infinite, plain)


def decimal_marks(text: pl.Series) -> set[str]:
    """The marks that some cell proves: 1,5 proves the comma, and 1,234 nothing."""
    figures = _figures(text.filter(text.str.contains(r"^\D{0,5}[0-9][0-9 ']*[.,]|^-?[.,][0-9]")))
    point, comma = _fits(figures, "."), _fits(figures, ",")
    proofs = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark, proof in proofs.items() if proof.any()}


def ambiguous(text: pl.Series, presumes_point: bool) -> pl.Series:
    """Which cells are one number with a decimal comma, and another with a decimal point."""
    marked = "," if presumes_point else "[.,]"
    if not (is_marked := text.str.contains(marked)).any():
        return is_marked
    figures = _figures(text)
    return figures.str.contains(marked) & _fits(figures, ".") & _fits(figures, ",")


def _respelled(text: pl.Series) -> pl.Series:
    """With a ledger's "$ -" as 0, its 44.8- as -44.8, and Fortran's 1.5D+01 as 1.5e+01."""
    text = text.str.replace(rf"^(?:{ACCOUNTING_ZERO})$", "0")
    text = text.str.replace(r"^([0-9][0-9.,]*[.,][0-9]+)-$", "-${1}")
    return text.str.replace(r"(\.[0-9]+)[dD]([+-][0-9]+)$", "${1}e${2}")


def _figures(text: pl.Series) -> pl.Series:
    return _respelled(text).str.extract(_FIGURES, 0)


def _fits(figures: pl.Series, mark: str) -> pl.Series:
    return figures.str.contains(rf"^{DIGITS[mark]}$")
