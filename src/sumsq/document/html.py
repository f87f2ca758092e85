"""An HTML fragment that needs no script, font or network."""

import re
from collections.abc import Sequence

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
    Row,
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
)
from sumsq.typeset import for_terminal

# These classes stop a notebook from typesetting a name like $x_1$.
_NO_MATHJAX = "tex2jax_ignore mathjax_ignore"

_CELL_STYLE = "padding:.15em .8em;font-weight:normal"

_MATH_STYLE = """<style>
.sumsq-steps .math {display: flex; flex-wrap: wrap; align-items: center; gap: .35em .3em;
  margin: .6em 0 .6em 1.5em; font: 1.1em "STIX Two Text", Cambria, "Times New Roman", serif}
.sumsq-steps .over {display: inline-flex; flex-direction: column; vertical-align: middle;
  text-align: center; margin: 0 .1em}
.sumsq-steps .over > :first-child {border-bottom: 1px solid}
.sumsq-steps sub, .sumsq-steps sup {line-height: 0}
.sumsq-steps .grid {display: grid; gap: .2em 1.2em; padding: .2em .6em; max-width: 100%;
  box-sizing: border-box; overflow-x: auto; text-align: right; white-space: nowrap;
  border: solid; border-width: 0 1.5px; border-radius: .5em}
</style>"""


def render(document: Document) -> str:
    elements = [_element(element) for element in document.elements]
    if document.kind == "derivation":
        return "\n".join([f"<div {_classes('steps')}>", _MATH_STYLE, *elements, "</div>"])
    body = "\n\n".join(elements)
    if document.kind == "summary":
        return f'<div class="sumsq-summary">\n{body}\n</div>'
    return body


def page(document: Document) -> str:
    """A whole file, for a browser."""
    head = '<head><meta charset="utf-8"><title>Regression table</title></head>'
    return f"<!DOCTYPE html>\n<html>\n{head}\n<body>\n{render(document)}\n</body>\n</html>"


def _element(element: Element) -> str:
    match element:
        case Title(text):
            return f"<p {_classes('title')}><strong>{escape(text)}</strong></p>"
        case Heading(text):
            return f"<h3>{escape(text)}</h3>"
        case Paragraph(text):
            return f"<p>{escape(text)}</p>"
        case Unwrapped(text):
            return f"<p {_classes('line')}>{escape(text)}</p>"
        case Lines(items):
            return f"<p {_classes('statistics')}>{'<br>'.join(map(escape, items))}</p>"
        case Bullets(items):
            body = "".join(f"<li>{escape(item)}</li>" for item in items)
            return f"<ul {_classes('notes')}>{body}</ul>"
        case Tabular():
            return _table(element)
        case JournalTable():
            return _journal_table(element)
        case DisplayMath(pieces):
            return f'<div class="math">{_spans(pieces)}</div>'
        case NamedMatrix():
            return f'<div class="math">{_matrix(element)}</div>'


def _classes(role: str) -> str:
    return f'class="sumsq-{role} {_NO_MATHJAX}"'


def _table(table: Tabular) -> str:
    sides = ["right" if column.numeric else "left" for column in table.columns]

    def row(tag: str, texts: Sequence[str]) -> str:
        cells = "".join(
            f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>'
            for side, text in zip(sides, texts, strict=True)
        )
        return f"<tr>{cells}</tr>\n"

    header = row("th", [column.name for column in table.columns])
    rows = zip(*(column.cells for column in table.columns), strict=True)
    body = "".join(row("td", texts) for texts in rows)
    return f"<table {_classes('table')}>\n<thead>{header}</thead>\n<tbody>{body}</tbody>\n</table>"


def _journal_table(table: JournalTable) -> str:
    """Its styles are inline, so that they last when it is pasted into an email or a document."""

    def section(tag: str, rows: Sequence[Row], rules: str) -> str:
        lines = "".join(_journal_row(row, "th" if tag == "thead" else "td") for row in rows)
        return f'<{tag} style="{rules}">\n{lines}</{tag}>\n'

    *blocks, last = table.blocks
    sections = [
        section("thead", table.head, "border-top:2px solid"),
        *(section("tbody", block, "border-top:1px solid") for block in blocks),
        section("tbody", last, "border-top:1px solid;border-bottom:2px solid"),
    ]
    if table.note:
        span, style = len(table.head[0].cells) + 1, f"{_CELL_STYLE};text-align:left;font-size:85%"
        note = f'<td colspan="{span}" style="{style}">{escape(table.note)}</td>'
        sections.append(f"<tfoot><tr>{note}</tr></tfoot>\n")
    style = "border-collapse:collapse;font-variant-numeric:tabular-nums"
    return f'<table {_classes("journal")} style="{style}">\n{"".join(sections)}</table>'


def _journal_row(row: Row, tag: str) -> str:
    def cell(side: str, content: Cell) -> str:
        stars = f"<sup>{'*' * content.stars}</sup>" if content.stars else ""
        text = escape(content.typeset) + stars
        return f'<{tag} style="{_CELL_STYLE};text-align:{side}">{text}</{tag}>'

    cells = "".join(cell("center", content) for content in row.cells)
    return f'<tr style="background:none">{cell("left", Cell(row.label))}{cells}</tr>\n'


def _matrix(matrix: NamedMatrix) -> str:
    style = f"grid-template-columns: repeat({len(matrix.rows[0])}, auto)"
    cells = _spans([cell for row in matrix.rows for cell in row])
    grid = f'<span class="grid" style="{style}">{cells}</span>'
    return f"<span>{notation(matrix.name)} =</span>{grid}"


def _spans(pieces: Sequence[Math]) -> str:
    return " ".join(f"<span>{notation(piece)}</span>" for piece in pieces)


def notation(math: Math) -> str:
    match math:
        case Signs(text):
            return re.sub("[A-Za-zθ]", r"<i>\g<0></i>", text)
        case Joined(parts):
            return "".join(map(notation, parts))
        case Upright(text) | UserText(text):
            return escape(text)
        case Subscripted():
            return f"<i>{math.letter}</i><sub>{math.subscript}</sub>"
        case Italic(name):
            return f"<i>{escape(name)}</i>"
        case Superscript(text):
            return f"<sup>{text}</sup>"
        case Quotient():
            above, below = notation(math.numerator), notation(math.denominator)
            return f'<span class="over"><span>{above}</span><span>{below}</span></span>'
        case Juxtaposed(factors):
            return "&thinsp;".join(map(notation, factors))


def escape(text: str) -> str:
    """Text that shows literally between tags. No attribute holds users' text."""
    import html

    return html.escape(for_terminal(text), quote=False)
