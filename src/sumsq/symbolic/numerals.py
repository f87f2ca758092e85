"""Rational numbers for reading. A short one is shown whole, and a long one is cut with "…"."""

from decimal import ROUND_DOWN, Context, Decimal, Inexact
from typing import Any

from flint import fmpz
from sympy import ImmutableMatrix

from sumsq.document import plain_text
from sumsq.document.elements import NamedMatrix
from sumsq.document.maths import ELLIPSIS, Math, Quotient, Signs, Upright, joined, raised

_DECIMAL_DIGITS = 12  # of a decimal that is shown whole
_CUT_DIGITS = 8
_FRACTION_DIGITS = 16  # above and below together, in a step on the way
_ANSWER_DIGITS = 24  # above or below, in an answer


def number(value: Any, *, stacked: bool = True) -> Math:
    """A short decimal if there is one, or else a short fraction, or else the leading digits."""
    numerator, denominator = _digits(value)
    digits = decimal(value)
    if (
        ELLIPSIS not in plain_text.notation(digits)
        or len(numerator + denominator) > _FRACTION_DIGITS
    ):
        return digits
    return _fraction(value, stacked=stacked)


def reciprocal(value: Any) -> Math:
    """One over the value, with no fraction inside a fraction."""
    below = number(value)
    return number(1 / value) if "/" in plain_text.notation(below) else Quotient(Signs("1"), below)


def named_matrix(name: Math, matrix: ImmutableMatrix) -> NamedMatrix:
    return NamedMatrix(
        name, [[number(value, stacked=False) for value in row] for row in matrix.tolist()]
    )


def answer(value: Any) -> list[Math]:
    """The pieces "= fraction" and "= decimal", or one of them if they look the same."""
    fraction, digits = _fraction(value, stacked=True), decimal(value)
    if plain_text.notation(fraction) == plain_text.notation(digits):
        return [joined("= ", fraction)]
    return [joined("= ", fraction), joined("= ", digits)]


def matrix_answer(value: Any) -> Math:
    """An answer in a matrix: the fraction, unless it would have to be cut."""
    whole = _fraction(value, stacked=False)
    return whole if len(plain_text.notation(whole)) <= _ANSWER_DIGITS else decimal(value)


def decimal(value: Any) -> Math:
    """The digits, cut and never rounded, with a power of ten if the value is tiny or huge."""
    numerator, denominator = map(Decimal, _digits(value))
    context = Context(_DECIMAL_DIGITS, ROUND_DOWN, traps=[])
    size = context.divide(numerator, denominator).normalize(context)
    cut = context.flags[Inexact]
    figures = "".join(map(str, size.as_tuple().digits))
    if cut:
        figures = figures.ljust(_CUT_DIGITS, "0")[:_CUT_DIGITS]
    power = size.adjusted()
    # A cut number keeps a decimal place, so that "…" never stands for whole digits.
    whole_digits = _CUT_DIGITS - 1 if cut else _DECIMAL_DIGITS
    scientific = not -5 <= power < whole_digits
    leading_place = 0 if scientific else power
    shown = Decimal(f"{figures}e{leading_place - len(figures) + 1}")
    ending = ELLIPSIS if cut else ""
    digits = Signs(f"{_minus(value)}{shown:f}{ending}")
    if scientific:
        return joined(digits, raised("×10", str(power).replace("-", "−")))
    return digits


def _fraction(value: Any, *, stacked: bool) -> Math:
    numerator, denominator = map(_shortened, _digits(value))
    if value.denominator == 1:
        return joined(_minus(value), numerator)
    if stacked:
        return joined(_minus(value), Quotient(numerator, denominator))
    return joined(_minus(value), numerator, "/", denominator)


def _shortened(digits: str) -> Math:
    if len(digits) <= _ANSWER_DIGITS:
        return Signs(digits)
    count = f" ({len(digits):,} digits)"
    ends = f"{digits[:_CUT_DIGITS]}{ELLIPSIS}{digits[-4:]}"
    return joined(ends, Upright(count))


def _digits(value: Any) -> tuple[str, str]:
    # Python's str() refuses integers of more than 4,300 digits. SymPy's integers may be gmpy2's,
    # which fmpz does not take.
    return str(fmpz(abs(int(value.numerator)))), str(fmpz(int(value.denominator)))


def _minus(value: Any) -> str:
    return "−" if value.numerator < 0 else ""
