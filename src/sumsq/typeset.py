"""Text in a terminal: what it must not obey, what it cannot encode, and how wide it is."""

import re
import sys

_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029"  # controls and line separators
    "\u202a-\u202e\u2066-\u2069"  # marks that reverse the text after them
    "\ud800-\udfff\ufffe\uffff]"  # no characters at all, which the XML of Word and SVG refuses
)

# How mathematics is typed on a keyboard, for streams that lack its signs.
_ASCII_SIGNS = {
    "−": "-", "·": "*", "×": "*", "≈": "~", "≤": "<=", "≥": ">=", "≠": "!=", "±": "+/-",
    "…": "...", "─": "-", "∂": "d", "Σ": "sum", "θ": "theta", "χ": "chi", "ᵀ": "'",
    "⎡": "[", "⎢": "[", "⎣": "[", "⎤": "]", "⎥": "]", "⎦": "]",
}  # fmt: skip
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
        """A sign and its spelling differ in width, so a matrix's columns are aligned again."""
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
    from rich.cells import cell_len

    return cell_len(text)


def padded(text: str, width: int, *, right: bool = False) -> str:
    """Fill `width` terminal cells, with the text at the left, or at the `right`."""
    filling = " " * (width - cell_width(text))
    return filling + text if right else text + filling
