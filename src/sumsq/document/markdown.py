"""Markdown, with its mathematics in LaTeX between $$ signs."""

import re

from sumsq.document import latex, plain_text
from sumsq.document.elements import (
    Bullets,
    DisplayMath,
    Document,
    Element,
    Heading,
    JournalTable,
    Lines,
    NamedMatrix,
    Paragraph,
    Tabular,
    TabularColumn,
    Title,
    Unwrapped,
)
from sumsq.document.maths import needs_escaping
from sumsq.typeset import cell_width, for_terminal

# An underscore inside a word is never markup.
_MARKUP_ANYWHERE = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# The place of the backslash in what would start a heading or a list: \#, or 1\.
_MARKUP_AT_START = re.compile(r"^(?=[#+=-])|^\d+(?=[.)](?:\s|$))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render(document: Document) -> str:
    body = "\n\n".join(map(_element, document.elements))
    return body + "\n" if document.kind == "derivation" else body


def _element(element: Element) -> str:
    match element:
        case Title(text):
            return f"**{escape(text.strip())}**"
        case Heading(text):
            return f"### {_escape_inline(text)}"
        case Paragraph(text) | Unwrapped(text):
            return escape(text)
        case Lines(items):
            return "  \n".join(map(escape, items))  # two spaces break a line
        case Bullets(items):
            return "\n".join(f"- {escape(item)}" for item in items)
        case Tabular():
            return _table(element)
        case JournalTable():
            return _journal_table(element)
        case DisplayMath():
            return _display(element)
        case NamedMatrix():
            parts = plain_text.split_to_fit(element, plain_text.WIDTH)
            return "\n\n".join(f"$$\n{latex.array(part)}\n$$" for part in parts)


def _table(table: Tabular) -> str:
    header, *body = plain_text.aligned_rows(table, _escape_cell)
    rule = []
    for name, column in zip(header, table.columns, strict=True):
        dashes = "-" * (cell_width(name) - 1)
        rule.append(f"{dashes}:" if column.numeric else f":{dashes}")
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def _journal_table(table: JournalTable) -> str:
    """Markdown has one row of heads, and no rules."""
    columns = [
        TabularColumn(name, cells, numeric=number > 0)
        for number, (name, *cells) in enumerate(zip(*table.texts, strict=True))
    ]
    return "\n\n".join(filter(None, [_table(Tabular(columns)), escape(table.note)]))


def _display(display: DisplayMath) -> str:
    texts = [plain_text.notation(piece) for piece in display.pieces]
    if any(map(needs_escaping, display.pieces)):  # only LaTeX proper can do that inside $$
        return "> " + escape(" ".join(texts))
    breaks = plain_text.line_breaks(list(map(len, texts)), plain_text.WIDTH)
    lines = [" ".join(map(latex.notation, display.pieces[line])) for line in breaks]
    body = " \\\\\n&\\quad ".join(lines)
    if len(lines) > 1:
        body = f"\\begin{{aligned}}\n&{body}\n\\end{{aligned}}"
    return f"$$\n{body}\n$$"


def escape(text: str) -> str:
    """Text that shows literally, even at the start of a line."""
    return _MARKUP_AT_START.sub(r"\g<0>\\", _escape_inline(text))


def _escape_inline(text: str) -> str:
    return _MARKUP_ANYWHERE.sub(r"\\\g<0>", for_terminal(text)).translate(_ENTITIES)


def _escape_cell(text: str) -> str:
    """A minus sign starts no list inside a table, so negative numbers need no backslash."""
    return _escape_inline(text) if text.startswith("-") else escape(text)
