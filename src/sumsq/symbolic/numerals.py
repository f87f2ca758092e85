"""Rational numbers for reading. A short one is shown whole, and a long one is cut with "…"."""

from decimal import ROUND_DOWN, Context, Decimal, Inexact
from typing import Any

from flint import fmpz
from sympy import ImmutableMatrix

from sumsq.symbolic.notation import ELLIPSIS, Grid, Math, joined, over, raised, signs

_DECIMAL_DIGITS = 12  # of a decimal that is shown whole
_CUT_DIGITS = 8
_FRACTION_DIGITS = 16  # above and below together, in a step on the way
_ANSWER_DIGITS = 24  # above or below, in an answer


def number(value: Any, *, stacked: bool = True) -> Math:
    """A short decimal if there is one, or else a short fraction, or else the leading digits."""
    top, bottom = _digits(value)
    digits = decimal(value)
    if ELLIPSIS not in digits.text or len(top + bottom) > _FRACTION_DIGITS:
        return digits
    return _fraction(value, stacked)


def reciprocal(value: Any) -> Math:
    """One over the value, with no fraction inside a fraction."""
    below = number(value)
    return number(1 / value) if "/" in below.text else over(signs("1"), below)


def grid(name: Math, matrix: ImmutableMatrix) -> Grid:
    return Grid(name, [[number(value, stacked=False) for value in row] for row in matrix.tolist()])


def answer(value: Any) -> list[Math]:
    """The pieces "= fraction" and "= decimal"."""
    spellings = dict.fromkeys([_fraction(value, True), decimal(value)])
    return [joined("= ", spelling) for spelling in spellings]


def cell(value: Any) -> Math:
    """An answer in a matrix: the fraction, unless it would have to be cut."""
    whole = _fraction(value, False)
    return whole if len(whole.text) <= _ANSWER_DIGITS else decimal(value)


def decimal(value: Any) -> Math:
    top, bottom = map(Decimal, _digits(value))
    context = Context(_DECIMAL_DIGITS, ROUND_DOWN, traps=[])
    size = context.divide(top, bottom).normalize(context)
    cut = context.flags[Inexact]
    figures = "".join(map(str, size.as_tuple().digits))
    if cut:
        figures = figures.ljust(_CUT_DIGITS, "0")[:_CUT_DIGITS]
    power = size.adjusted()
    plain = -5 <= power < (_CUT_DIGITS - 1 if cut else _DECIMAL_DIGITS)
    shown = Decimal(f"{figures}e{(power if plain else 0) - len(figures) + 1}")
    digits = signs(f"{_minus(value)}{shown:f}{ELLIPSIS * cut}")
    return digits if plain else joined(digits, raised("×10", f"{power}".replace("-", "−")))


def _fraction(value: Any, stacked: bool) -> Math:
    top, bottom = map(_shortened, _digits(value))
    if value.denominator == 1:
        return joined(_minus(value), top)
    return joined(_minus(value), over(top, bottom) if stacked else joined(top, "/", bottom))


def _shortened(digits: str) -> Math:
    if len(digits) <= _ANSWER_DIGITS:
        return signs(digits)
    count = f" ({len(digits):,} digits)"
    ends = f"{digits[:_CUT_DIGITS]}{ELLIPSIS}{digits[-4:]}"
    return joined(ends, Math(count, rf"\text{{{count}}}", count))


def _digits(value: Any) -> tuple[str, str]:
    # Python's str() refuses integers of more than 4,300 digits.
    return str(fmpz(abs(value.numerator))), str(fmpz(value.denominator))


def _minus(value: Any) -> str:
    return "−" if value.numerator < 0 else ""
