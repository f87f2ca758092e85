"""Text for a terminal. Markdown and LaTeX borrow its widths, to align and to break their lines."""

import itertools
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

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
    joined,
    needs_escaping,
)
from sumsq.typeset import cell_width, for_terminal, padded

WIDTH = 80
_BULLET_WIDTH = 88
_INDENT = "    "
_SUPERSCRIPTS = str.maketrans("0123456789−+T", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ᵀ")


def render(document: Document) -> str:
    paragraphs: list[str] = []
    previous = None
    for element in document.elements:
        if isinstance(element, DisplayMath) and isinstance(previous, DisplayMath):
            paragraphs[-1] += "\n" + _element(element)  # a system of equations has no blank lines
        else:
            paragraphs.append(_element(element))
        previous = element
    return "\n\n".join(paragraphs)


def _element(element: Element) -> str:
    match element:
        case Title(text) | Unwrapped(text):
            return for_terminal(text)
        case Heading(text):
            heading = for_terminal(text)
            return heading + "\n" + "─" * cell_width(heading)
        case Paragraph(text):
            return "\n".join(_wrapped(for_terminal(text).split(" "), WIDTH))
        case Lines(items):
            return "\n".join(map(for_terminal, items))
        case Bullets(items):
            return "\n".join(map(_bullet, items))
        case Tabular():
            header, *body = aligned_rows(element, for_terminal)
            rule = ["-" * cell_width(name) for name in header]
            return "\n".join("  ".join(row).rstrip() for row in (header, rule, *body))
        case JournalTable():
            return _journal_table(element)
        case DisplayMath(pieces):
            hanging = 2 * _INDENT
            lines = _wrapped([notation(piece) for piece in pieces], WIDTH - len(hanging))
            return _INDENT + f"\n{hanging}".join(lines)
        case NamedMatrix():
            return "\n\n".join(map(_matrix, split_to_fit(element, WIDTH - len(_INDENT))))


def notation(math: Math) -> str:
    match math:
        case Signs(text) | Subscripted(typed=text):
            return text
        case Joined(parts):
            return "".join(map(notation, parts))
        case Upright(text) | UserText(text) | Italic(text):
            return for_terminal(text)
        case Superscript(text):
            return text.translate(_SUPERSCRIPTS)
        case Quotient():
            above, below = notation(math.numerator), notation(math.denominator)
            return f"{above}/({below})" if "×" in below else f"{above}/{below}"
        case Juxtaposed(factors):
            first, *others = map(notation, factors)
            if "/" in first and not needs_escaping(factors[0]):
                first = f"({first})"  # or 1/6 x could be read as 1/(6 x)
            return " ".join([first, *others])


def _bullet(text: str) -> str:
    return textwrap.fill(
        for_terminal(text),
        _BULLET_WIDTH,
        initial_indent="- ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def aligned_rows(table: Tabular, escape: Callable[[str], str]) -> list[Sequence[str]]:
    """The header and then the body, with the cells of each column equally wide."""
    # Importing Rich's tables would add about 4% to `sumsq fit` on six rows.
    columns = []
    for column in table.columns:
        texts = [escape(text) for text in (column.name, *column.cells)]
        width = max(3, *map(cell_width, texts))
        columns.append([padded(text, width, right=column.numeric) for text in texts])
    return list(zip(*columns, strict=True))


def _journal_table(table: JournalTable) -> str:
    labels = [for_terminal(row.label) for row in table.rows]
    width = max(map(cell_width, labels))
    columns = [[padded(label, width) for label in labels]]
    columns += map(_centred, zip(*(row.cells for row in table.rows), strict=True))
    rows = ("   ".join(row).rstrip() for row in zip(*columns, strict=True))
    rule = "-" * cell_width("   ".join(column[0] for column in columns))
    lines = []
    for block in (table.head, *table.blocks):
        lines += [*itertools.islice(rows, len(block)), rule]
    return "\n".join(filter(None, [*lines, table.note]))


def _centred(cells: Sequence[Cell]) -> list[str]:
    """Equally wide, with the numbers' decimal points under each other."""
    numbers = [cell for cell in cells if cell.is_number and "," not in cell.text]
    halves = {cell: _at_point(cell.starred) for cell in numbers}
    before = max((len(whole) for whole, _ in halves.values()), default=0)
    after = max((len(rest) for _, rest in halves.values()), default=0)
    texts = [
        halves[cell][0].rjust(before) + halves[cell][1].ljust(after)
        if cell in halves
        else for_terminal(cell.text)
        for cell in cells
    ]
    width = max(map(cell_width, texts))
    return [padded(" " * ((width - cell_width(text)) // 2) + text, width) for text in texts]


def _at_point(number: str) -> tuple[str, str]:
    whole = re.split(r"[.)*]", number)[0]
    return whole, number[len(whole) :]


def _wrapped(pieces: Sequence[str], room: int) -> list[str]:
    return [" ".join(pieces[line]) for line in line_breaks(list(map(cell_width, pieces)), room)]


def line_breaks(widths: Sequence[int], room: int) -> Iterator[slice]:
    """The pieces of each line, when lines are filled with pieces of these widths, a space apart."""
    start = 0
    used = 0
    for index, width in enumerate(widths):
        if index > start and used + width > room:
            yield slice(start, index)
            start = index
            used = 0
        used += width + 1
    yield slice(start, len(widths))


def _matrix(matrix: NamedMatrix) -> str:
    label = f"{notation(matrix.name)} ="
    widths = _column_widths(matrix)
    height = len(matrix.rows)
    lines = []
    for index, (row, (left, right)) in enumerate(zip(matrix.rows, _brackets(height), strict=True)):
        lead = label if index == (height - 1) // 2 else " " * cell_width(label)
        cells = [notation(cell).rjust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append(f"{_INDENT}{lead} {left} {'  '.join(cells)} {right}")
    return "\n".join(lines)


def _brackets(height: int) -> list[tuple[str, str]]:
    if height == 1:
        return [("[", "]")]
    middle = [("⎢", "⎥")] * (height - 2)
    return [("⎡", "⎤"), *middle, ("⎣", "⎦")]


def _column_widths(matrix: NamedMatrix) -> list[int]:
    columns = zip(*matrix.rows, strict=True)
    return [max(len(notation(cell)) for cell in column) for column in columns]


def split_to_fit(matrix: NamedMatrix, room: int) -> Iterator[NamedMatrix]:
    """The matrix whole if it fits in `room` characters, and otherwise a few columns at a time."""
    widths = _column_widths(matrix)
    room -= len(f"{notation(matrix.name)} = [  ]")
    if len(widths) == 1 or sum(widths) + 2 * len(widths) <= room:
        yield matrix
        return
    room -= len(", columns 10-12")
    for columns in line_breaks([width + 1 for width in widths], room):  # they are two spaces apart
        first, last = columns.start + 1, columns.stop
        which = f", columns {first}-{last}" if last > first else f", column {first}"
        name = joined(matrix.name, Upright(which))
        yield NamedMatrix(name, [row[columns] for row in matrix.rows])
