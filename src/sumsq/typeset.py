"""Keeping users' text as text in a terminal, in Markdown and in LaTeX."""

import re
import sys
import unicodedata

# Controls, lone surrogates and line separators; and the marks that reverse the text after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029\u202a-\u202e\u2066-\u2069]")

# Punctuation that is markup anywhere (an underscore inside a word never is), or at a line's start.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-]|^=|^\d+[.)](?=\s|$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})

_GREEK = dict(
    zip(
        "αβγδεζηθικλμµνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        re.findall(
            r"\w+",
            "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu mu nu xi pi rho "
            "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon "
            "Phi Psi Omega",
        ),
        strict=True,
    )
)
_SIGNS = {"≤": r"\le", "≥": r"\ge", "≈": r"\approx", "≠": r"\ne", "−": "-", "∞": r"\infty"}
_LATEX = {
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
    **{letter: rf"\ensuremath{{\{name}}}" for letter, name in _GREEK.items()},
    **{sign: rf"\ensuremath{{{command}}}" for sign, command in _SIGNS.items()},
}
# What pdflatex can set with no package: these characters, and these accents on ASCII letters.
_LATEX_KNOWS = "ßæÆœŒøØłŁı¡¿£€¥¢§¶©®°±×÷·¹²³¼½¾‰–—‘’“”…"
_LATEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)

# How mathematics is typed on a keyboard, for streams that lack its signs.
_ASCII_SIGNS = {
    **{"−": "-", "·": "*", "×": "*", "≈": "~", "≤": "<=", "≥": ">=", "≠": "!=", "±": "+/-"},
    **{"…": "...", "─": "-", "∂": "d", "Σ": "sum", "θ": "theta", "χ": "chi", "ᵀ": "'"},
    **dict(zip("⎡⎢⎣⎤⎥⎦", "[[[]]]", strict=True)),
}
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SIGN = re.compile(r"(?P<power>[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+)|[^\x00-\x7f]")
_MATRIX = re.compile(r"^.*⎡ .* ⎤\n(?:.*⎢ .* ⎥\n)*.*⎣ .* ⎦$", re.MULTILINE)
_MATRIX_ROW = re.compile(r"(.*)[⎡⎢⎣] +(.*) [⎤⎥⎦]")


def for_stdout(text: str) -> str:
    """The text as standard output can print it: unchanged, unless its encoding lacks a sign."""
    return for_encoding(text, getattr(sys.stdout, "encoding", None) or "utf-8")


def for_encoding(text: str, encoding: str) -> str:
    """Spell the signs that an encoding lacks in ASCII, and other such characters as escapes."""
    if _can_encode(text, encoding):
        return text

    def spelled(found: re.Match[str]) -> str:
        sign = found[0]
        if _can_encode(sign, encoding):
            return sign
        if found["power"]:
            return "^" + sign.translate(_LOWERED)
        return _ASCII_SIGNS.get(sign) or ascii(sign)[1:-1]

    def realigned(matrix: re.Match[str]) -> str:
        labels, rows = [], []
        for label, cells in _MATRIX_ROW.findall(matrix[0]):
            labels.append(_SIGN.sub(spelled, label).rstrip())
            rows.append(re.split("  +", _SIGN.sub(spelled, cells)))
        indent = max(map(cell_width, labels))
        widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
        return "\n".join(
            f"{padded(label, indent)} [ {'  '.join(map(str.rjust, row, widths))} ]"
            for label, row in zip(labels, rows, strict=True)
        )

    return _SIGN.sub(spelled, _MATRIX.sub(realigned, text))


def _can_encode(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return False
    return True


def for_terminal(text: str) -> str:
    """Spell out what a terminal would obey instead of showing, as Python does: `\\x1b`, `\\n`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def cell_width(text: str) -> int:
    """How many terminal cells the text fills: 2 for a Chinese character, 0 for a combining mark."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in unicodedata.normalize("NFC", text)
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def padded(text: str, width: int, *, right: bool = False) -> str:
    """Fill `width` terminal cells, with the text at the left, or at the `right`."""
    filling = " " * (width - cell_width(text))
    return filling + text if right else text + filling


def for_markdown(text: str) -> str:
    """Text that shows literally in a paragraph or a table cell."""
    escaped = _MARKDOWN.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", for_terminal(text))
    return escaped.translate(_ENTITIES)


def for_latex(text: str) -> str:
    """Text that shows literally in LaTeX's text mode, and compiles with no package.

    A character that pdflatex has no glyph for is shown by its code point, as `[U+8EAB]`.
    """
    spelled = "".join(map(_latex_character, unicodedata.normalize("NFC", for_terminal(text))))
    # Two hyphens would be joined into a dash.
    return re.sub("-(?=-)", "-{}", spelled)


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii() or character in _LATEX_KNOWS:
        return character
    if character.isspace():
        return " "
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and set(accents) <= _LATEX_ACCENTS.keys():
        for accent in accents:
            letter = f"\\{_LATEX_ACCENTS[accent]}{{{letter}}}"
        return letter
    return f"{{[}}U+{ord(character):04X}{{]}}"
