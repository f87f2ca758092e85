"""The pieces that steps are made of, each with its spelling in text, LaTeX and HTML."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sumsq.typeset import for_latex, for_terminal


class Math(NamedTuple):
    text: str
    latex: str
    html: str
    wordy: bool = False  # it has users' text, which only LaTeX proper can hold inside mathematics


class Heading(NamedTuple):
    text: str


class Prose(NamedTuple):
    text: str


class Line(NamedTuple):
    pieces: Sequence[Math]  # it may wrap between them


class Grid(NamedTuple):
    name: Math
    rows: Sequence[Sequence[Math]]


Block = Heading | Prose | Line | Grid

ELLIPSIS = "…"
_SUPERSCRIPTS = str.maketrans("0123456789−+T", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ᵀ")
_COMMANDS = str.maketrans(
    {
        "−": "-",
        "·": r"\cdot ",
        "×": r"\times ",
        "≈": r"\approx ",
        "∂": r"\partial ",
        "Σ": r"\sum ",
        "θ": r"\theta ",
        ELLIPSIS: r"{\ldots}",
    }
)


def signs(text: str) -> Math:
    """Digits, operators and one-letter variables of our own."""
    return Math(text, text.translate(_COMMANDS), re.sub("[A-Za-zθ]", r"<i>\g<0></i>", text))


def joined(*parts: Math | str) -> Math:
    maths = [signs(part) if isinstance(part, str) else part for part in parts]
    text, latex, markup, wordy = zip(*maths, strict=True)
    return Math("".join(text), "".join(latex), "".join(markup), any(wordy))


def words(text: str) -> Math:
    """Users' text. In LaTeX it steps out of the mathematics, so that it can wrap."""
    visible = for_terminal(text)
    return Math(visible, rf"{{}}${for_latex(text)}$\displaystyle{{}}", html.escape(visible), True)


def unknown(name: str) -> Math:
    if match := re.fullmatch("([A-Za-z])_?([0-9]*)(?<!_)", name):
        letter, index = match.groups()
        if not index:
            return signs(letter)
        return Math(name, f"{letter}_{{{index}}}", f"<i>{letter}</i><sub>{index}</sub>")
    visible = for_terminal(name)
    markup = f"<i>{html.escape(visible)}</i>"
    if re.fullmatch("[A-Za-z0-9]+", name):
        return Math(name, rf"\mathit{{{name}}}", markup)
    return Math(visible, rf"\text{{\itshape {for_latex(name)}}}", markup, True)


def raised(base: Math | str, exponent: str) -> Math:
    latex = r"\mathsf{T}" if exponent == "T" else signs(exponent).latex
    above = Math(exponent.translate(_SUPERSCRIPTS), f"^{{{latex}}}", f"<sup>{exponent}</sup>")
    return joined(base, above)


def over(top: Math, bottom: Math) -> Math:
    below = f"({bottom.text})" if "×" in bottom.text else bottom.text
    return Math(
        f"{top.text}/{below}",
        rf"\frac{{{top.latex}}}{{{bottom.latex}}}",
        f'<span class="over"><span>{top.html}</span><span>{bottom.html}</span></span>',
        top.wordy or bottom.wordy,
    )


def product(first: Math, *others: Math) -> Math:
    """Factors side by side. In plain text a fraction needs brackets to stay one factor."""
    if others and "/" in first.text and not first.wordy:
        first = first._replace(text=f"({first.text})")
    gap = Math(" ", r"\,", "&thinsp;")
    return joined(first, *(part for other in others for part in (gap, other)))


def total(terms: Iterable[tuple[bool, Math]]) -> list[Math]:
    """The pieces of a sum, from whether each term is negative, and its size."""
    pieces: list[Math] = []
    for negative, size in terms:
        pieces.append(joined(("− " if negative else "+ ") if pieces else "−" * negative, size))
    return pieces or [signs("0")]


def bracketed(pieces: Sequence[Math]) -> list[Math]:
    opened = [joined("(", pieces[0]), *pieces[1:]]
    return [*opened[:-1], joined(opened[-1], ")")]
