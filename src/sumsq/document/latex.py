"""The body of a LaTeX document. Mathematics needs amsmath, and a journal table booktabs."""

import itertools
import re
import unicodedata

from sumsq.document import plain_text
from sumsq.document.elements import (
    Bullets,
    Cell,
    DisplayMath,
    Document,
    Element,
    Heading,
    JournalTable,
    Lines,
    NamedMatrix,
    Paragraph,
    Tabular,
    Title,
    Unwrapped,
)
from sumsq.document.maths import (
    ELLIPSIS,
    Italic,
    Joined,
    Juxtaposed,
    Math,
    Quotient,
    Signs,
    Subscripted,
    Superscript,
    Upright,
    UserText,
    needs_escaping,
)
from sumsq.typeset import for_terminal

_PAGE_WIDTH = 60  # in digits, of LaTeX's narrowest usual page
_PAGE_ROWS = 40  # a tabular cannot break across pages, so a long table is cut into several

# TeX wraps each formula itself, as a ragged paragraph, and so also breaks it across pages.
_RAGGED = r"\begingroup\raggedright\setlength{\parskip}{1.5ex}\setlength{\lineskip}{1ex}"

_MATH_COMMANDS = str.maketrans(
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

# Characters of users' text that LaTeX has only in mathematics. Both Greek mu and micro are here.
_MATH_ONLY = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta",
    "η": "eta", "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "µ": "mu",
    "ν": "nu", "ξ": "xi", "π": "pi", "ρ": "rho", "σ": "sigma", "τ": "tau", "υ": "upsilon",
    "φ": "varphi", "χ": "chi", "ψ": "psi", "ω": "omega", "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta",
    "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma", "Υ": "Upsilon", "Φ": "Phi", "Ψ": "Psi",
    "Ω": "Omega", "≤": "le", "≥": "ge", "≈": "approx", "≠": "ne", "∞": "infty",
}  # fmt: skip
_TEXT_COMMANDS = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    # Bare, these would be read as an argument of the `\\` that ends the row above.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    # LaTeX's default text font has no straight double quote; its typewriter font has.
    '"': r"\texttt{\char34}",
    "ᵀ": r"\textsuperscript{T}",
    "−": r"\ensuremath{-}",
    **{sign: rf"\ensuremath{{\{name}}}" for sign, name in _MATH_ONLY.items()},
}
# What pdflatex can set with no package: these characters, and these accents on ASCII letters.
_BUILT_IN = "ßæÆœŒøØłŁı¡¿£€¥¢§¶©®°±×÷·¹²³¼½¾‰–—‘’“”…"
_ACCENTS = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u",
    "\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0323": "d",
    "\u0327": "c",
}  # fmt: skip


def render(document: Document) -> str:
    body = "\n\n".join(map(_element, document.elements))
    if document.kind == "derivation":
        return f"{_RAGGED}\n\n{body}\n\n\\endgroup\n"
    return body


def _element(element: Element) -> str:
    match element:
        case Title(text):
            return rf"\medskip\noindent\textbf{{{escape(text)}}}"
        case Heading(text):
            return rf"\subsection*{{{escape(text)}}}"
        case Paragraph(text):
            return escape(text)
        case Unwrapped(text):
            return rf"\medskip\noindent {escape(text)}"
        case Lines(items):
            return r"\medskip\noindent " + " \\\\\n".join(map(escape, items))
        case Bullets(items):
            lines = [rf"\item {escape(item)}" for item in items]
            return "\n".join([r"\begin{itemize}", *lines, r"\end{itemize}"])
        case Tabular():
            return _table(element)
        case JournalTable():
            return _journal_table(element)
        case DisplayMath(pieces):
            return _display(" ".join(map(notation, pieces)))
        case NamedMatrix():
            parts = plain_text.split_to_fit(element, _PAGE_WIDTH)
            # The braces keep a matrix on the same line as its name.
            return "\n\n".join(_display(f"{{{array(part)}}}") for part in parts)


def _table(table: Tabular) -> str:
    header, *body = (" & ".join(row) + r" \\" for row in plain_text.aligned_rows(table, escape))
    sides = "".join("r" if column.numeric else "l" for column in table.columns)
    top = [r"\medskip\noindent", rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline"]
    bottom = [r"\hline", r"\end{tabular}"]
    starts = range(0, max(len(body), 1), _PAGE_ROWS)  # with no rows, the header still shows
    pages = [body[start : start + _PAGE_ROWS] for start in starts]
    return "\n\n".join("\n".join(top + page + bottom) for page in pages)


def _journal_table(table: JournalTable) -> str:
    count = len(table.head[0].cells)
    texts = [[escape(row.label), *map(_cell, row.cells)] for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    rows = (" & ".join(map(str.ljust, row, widths)) + r" \\" for row in texts)
    lines = [rf"\begin{{tabular}}{{l{'c' * count}}}"]
    for number, block in enumerate([table.head, *table.blocks]):
        lines += [r"\midrule" if number else r"\toprule", *itertools.islice(rows, len(block))]
    lines.append(r"\bottomrule")
    if table.note:
        lines.append(rf"\multicolumn{{{count + 1}}}{{l}}{{\footnotesize {escape(table.note)}}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


def _cell(cell: Cell) -> str:
    stars = f"$^{{{'*' * cell.stars}}}$" if cell.stars else ""
    return escape(cell.typeset).replace(_TEXT_COMMANDS["−"], "$-$") + stars


def _display(formula: str) -> str:
    return rf"\hangindent=3em\quad$\displaystyle {formula}$"


def array(matrix: NamedMatrix) -> str:
    sides = "r" * len(matrix.rows[0])
    rows = " \\\\\n".join(" & ".join(map(notation, row)) for row in matrix.rows)
    body = f"\\begin{{array}}{{{sides}}}\n{rows}\n\\end{{array}}"
    return rf"{notation(matrix.name)} = \left[{body}\right]"


def notation(math: Math) -> str:
    match math:
        case Signs(text):
            return text.translate(_MATH_COMMANDS)
        case Joined(parts):
            return "".join(map(notation, parts))
        case Upright(text):
            return rf"\text{{{escape(text)}}}"
        case UserText(text):  # it steps out of the mathematics, so that it can wrap
            return rf"{{}}${escape(text)}$\displaystyle{{}}"
        case Subscripted():
            return f"{math.letter}_{{{math.subscript}}}"
        case Italic(name):
            if needs_escaping(math):
                return rf"\text{{\itshape {escape(name)}}}"
            return rf"\mathit{{{name}}}"
        case Superscript(text):
            exponent = r"\mathsf{T}" if text == "T" else text.translate(_MATH_COMMANDS)
            return f"^{{{exponent}}}"
        case Quotient():
            return rf"\frac{{{notation(math.numerator)}}}{{{notation(math.denominator)}}}"
        case Juxtaposed(factors):
            return r"\,".join(map(notation, factors))


def escape(text: str) -> str:
    """Text that shows literally in LaTeX's text mode, and compiles with no package.

    A character that pdflatex has no glyph for is shown by its code point, as `[U+8EAB]`.
    """
    spelled = "".join(map(_escape_character, unicodedata.normalize("NFC", for_terminal(text))))
    # Two hyphens would be joined into a dash.
    return re.sub("-(?=-)", "-{}", spelled)


def _escape_character(character: str) -> str:
    if character in _TEXT_COMMANDS:
        return _TEXT_COMMANDS[character]
    if character.isascii() or character in _BUILT_IN:
        return character
    if character.isspace():
        return " "
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and set(accents) <= _ACCENTS.keys():
        for accent in accents:
            letter = f"\\{_ACCENTS[accent]}{{{letter}}}"
        return letter
    return f"{{[}}U+{ord(character):04X}{{]}}"
