"""Mathematics as a small tree, which each format spells in its own notation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ELLIPSIS = "…"


class Signs(NamedTuple):
    """Digits, operators and one-letter variables of our own."""

    text: str


class Upright(NamedTuple):
    """Words of our own, such as "(30 digits)"."""

    text: str


class UserText(NamedTuple):
    """A column's label, which may hold any character."""

    text: str


class Subscripted(NamedTuple):
    """A letter with a number below it. Plain text shows it as it was typed: w1, or w_1."""

    letter: str
    subscript: str
    typed: str


class Italic(NamedTuple):
    """A variable with a longer name, which may hold any character."""

    name: str


class Superscript(NamedTuple):
    """An integer, + for the pseudo-inverse, or T for the transpose."""

    text: str


class Quotient(NamedTuple):
    numerator: "Math"
    denominator: "Math"


class Juxtaposed(NamedTuple):
    """Factors side by side, a thin space apart."""

    factors: Sequence["Math"]


class Joined(NamedTuple):
    parts: Sequence["Math"]


Math = (
    Signs | Upright | UserText | Subscripted | Italic | Superscript | Quotient | Juxtaposed | Joined
)


def joined(*parts: Math | str) -> Math:
    """The parts with nothing between them. A string stands for `Signs`."""
    return Joined([Signs(part) if isinstance(part, str) else part for part in parts])


def raised(base: Math | str, exponent: str) -> Math:
    return joined(base, Superscript(exponent))


def product(*factors: Math) -> Math:
    return Juxtaposed(factors) if len(factors) > 1 else factors[0]


def variable(name: str) -> Math:
    if re.fullmatch("[A-Za-z]", name):
        return Signs(name)
    if found := re.fullmatch("([A-Za-z])_?([0-9]+)", name):
        return Subscripted(letter=found[1], subscript=found[2], typed=name)
    return Italic(name)


def bracketed(pieces: Sequence[Math]) -> list[Math]:
    enclosed = list(pieces)
    enclosed[0] = joined("(", enclosed[0])
    enclosed[-1] = joined(enclosed[-1], ")")
    return enclosed


def needs_escaping(math: Math) -> bool:
    """Whether it holds users' text, other than a variable's name in ASCII letters and digits."""
    match math:
        case UserText():
            return True
        case Italic(name):
            return not (name.isascii() and name.isalnum())
        case Quotient():
            return needs_escaping(math.numerator) or needs_escaping(math.denominator)
        case Juxtaposed(parts) | Joined(parts):
            return any(map(needs_escaping, parts))
    return False
