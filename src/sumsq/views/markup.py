"""A document as a list of blocks of plain text, and its spelling in each format."""

import html
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sumsq.errors import unknown_name
from sumsq.typeset import cell_width, for_latex, for_markdown, for_terminal, padded

_LINE = 88
_LATEX_ROWS = 40  # a tabular cannot break across pages, so a long table is cut into several


class Title(NamedTuple):
    text: str


class Line(NamedTuple):
    """Kept in one piece in a terminal, so that it can be copied."""

    text: str


class Notes(NamedTuple):
    sentences: Sequence[str]


class Column(NamedTuple):
    name: str
    cells: Sequence[str]
    numeric: bool


class Table(NamedTuple):
    columns: Sequence[Column]


Block = Title | Line | Notes | Table


def render(blocks: Sequence[Block], format: str) -> str:
    if format not in _FORMATS:
        raise unknown_name(format, list(_FORMATS), "format")
    return "\n\n".join(map(_FORMATS[format], blocks))


def _rows(table: Table, escape: Callable[[str], str]) -> list[tuple[str, ...]]:
    """The header and then the body, with the cells of each column equally wide."""
    columns = []
    for name, cells, numeric in table.columns:
        texts = [escape(text) for text in (name, *cells)]
        width = max(3, *map(cell_width, texts))
        columns.append([padded(text, width, right=numeric) for text in texts])
    return list(zip(*columns, strict=True))


def _text(block: Block) -> str:
    if isinstance(block, Title | Line):
        return for_terminal(block.text)
    if isinstance(block, Notes):
        wrapper = textwrap.TextWrapper(
            _LINE, "- ", "  ", break_long_words=False, break_on_hyphens=False
        )
        return "\n".join(wrapper.fill(for_terminal(each)) for each in block.sentences)
    header, *body = _rows(block, for_terminal)
    rule = tuple("-" * cell_width(name) for name in header)
    return "\n".join("  ".join(row).rstrip() for row in (header, rule, *body))


def _markdown_cell(text: str) -> str:
    """A minus sign starts no list inside a table, so negative numbers need no backslash."""
    return for_markdown(text).removeprefix("\\" * text.startswith("-"))


def _markdown(block: Block) -> str:
    if isinstance(block, Title):
        return f"**{for_markdown(block.text.strip())}**"
    if isinstance(block, Line):
        return for_markdown(block.text)
    if isinstance(block, Notes):
        return "\n".join(f"- {for_markdown(each)}" for each in block.sentences)
    header, *body = _rows(block, _markdown_cell)
    rule = tuple(
        ":".rjust(cell_width(name), "-") if column.numeric else ":".ljust(cell_width(name), "-")
        for name, column in zip(header, block.columns, strict=True)
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def _latex(block: Block) -> str:
    if isinstance(block, Title):
        return rf"\medskip\noindent\textbf{{{for_latex(block.text)}}}"
    if isinstance(block, Line):
        return rf"\medskip\noindent {for_latex(block.text)}"
    if isinstance(block, Notes):
        items = [rf"\item {for_latex(each)}" for each in block.sentences]
        return "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"])
    header, *body = (" & ".join(row) + r" \\" for row in _rows(block, for_latex))
    sides = "".join("r" if column.numeric else "l" for column in block.columns)
    start = [r"\medskip\noindent", rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline"]
    return "\n\n".join(
        "\n".join([*start, *body[first : first + _LATEX_ROWS], r"\hline", r"\end{tabular}"])
        for first in range(0, len(body) or 1, _LATEX_ROWS)
    )


def _for_html(text: str) -> str:
    return html.escape(for_terminal(text), quote=False)


def _html(block: Block) -> str:
    if isinstance(block, Title):
        return f"<p {_literal('title')}><strong>{_for_html(block.text)}</strong></p>"
    if isinstance(block, Line):
        return f"<p {_literal('line')}>{_for_html(block.text)}</p>"
    if isinstance(block, Notes):
        items = "".join(f"<li>{_for_html(each)}</li>" for each in block.sentences)
        return f"<ul {_literal('notes')}>{items}</ul>"
    sides = ["right" if column.numeric else "left" for column in block.columns]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(sides, map(_for_html, cells), strict=True)
        inner = "".join(f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in pairs)
        return f"<tr>{inner}</tr>\n"

    header = row("th", [column.name for column in block.columns])
    body = "".join(row("td", each) for each in zip(*(c.cells for c in block.columns), strict=True))
    return f"<table {_literal('table')}>\n<thead>{header}</thead>\n<tbody>{body}</tbody>\n</table>"


def _literal(kind: str) -> str:
    """These classes stop a notebook from typesetting a name like $x_1$."""
    return f'class="sumsq-{kind} tex2jax_ignore mathjax_ignore"'


_FORMATS: dict[str, Callable[[Block], str]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
    "html": _html,
}
