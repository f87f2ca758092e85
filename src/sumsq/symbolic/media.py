"""Steps set as terminal text, Markdown, LaTeX or HTML."""

import html
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from sumsq.symbolic.notation import Block, Grid, Heading, Line, Math, Prose, joined
from sumsq.typeset import cell_width, for_latex, for_markdown, for_terminal, padded

T = TypeVar("T")

_TERMINAL_WIDTH = 80
_PAGE_WIDTH = 60  # in digits, of LaTeX's narrowest usual page
_INDENT = "    "

_STYLE = """<style>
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


def as_text(blocks: Sequence[Block]) -> str:
    parts = []
    for are_lines, run in itertools.groupby(blocks, lambda block: isinstance(block, Line)):
        texts = ["\n".join(_text(block)) for block in run]
        parts += ["\n".join(texts)] if are_lines else texts
    return "\n\n".join(parts)


def as_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def as_latex(blocks: Sequence[Block]) -> str:
    # TeX wraps each formula itself, as a ragged paragraph, and so also breaks it across pages.
    layout = r"\begingroup\raggedright\setlength{\parskip}{1.5ex}\setlength{\lineskip}{1ex}"
    return "\n\n".join([layout, *map(_latex, blocks), r"\endgroup"]) + "\n"


def as_html(blocks: Sequence[Block]) -> str:
    # The last two classes keep a notebook's MathJax off a column named like $x$.
    opening = '<div class="sumsq-steps tex2jax_ignore mathjax_ignore">'
    return "\n".join([opening, _STYLE, *map(_html, blocks), "</div>"])


def _text(block: Block) -> Iterator[str]:
    room = _TERMINAL_WIDTH - 2 * len(_INDENT)
    match block:
        case Heading(text):
            yield from (text, "─" * len(text))
        case Prose(text):
            yield from map(" ".join, _wrapped(for_terminal(text).split(" "), _TERMINAL_WIDTH))
        case Line(pieces):
            for k, line in enumerate(_wrapped([piece.text for piece in pieces], room)):
                yield _INDENT * (2 if k else 1) + " ".join(line)
        case Grid():
            yield "\n\n".join(map(_text_grid, _slices(block, _TERMINAL_WIDTH - len(_INDENT))))


def _text_grid(grid: Grid) -> str:
    widths, last = _column_widths(grid), len(grid.rows) - 1
    label, lines = f"{grid.name.text} =", []
    for r, row in enumerate(grid.rows):
        cells = (cell.text.rjust(width) for cell, width in zip(row, widths, strict=True))
        left, right = "[]" if not last else "⎡⎤" if r == 0 else "⎣⎦" if r == last else "⎢⎥"
        lead = padded(label if r == last // 2 else "", cell_width(label))
        lines.append(f"{_INDENT}{lead} {left} {'  '.join(cells)} {right}")
    return "\n".join(lines)


def _markdown(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {text}"
        case Prose(text):
            return for_markdown(text)
        case Line(pieces) if any(piece.wordy for piece in pieces):
            return "> " + for_markdown(" ".join(piece.text for piece in pieces))
        case Line(pieces):
            lines = _wrapped(pieces, _TERMINAL_WIDTH, lambda piece: len(piece.text))
            body = " \\\\\n&\\quad ".join(" ".join(p.latex for p in line) for line in lines)
            if lines[1:]:
                body = f"\\begin{{aligned}}\n&{body}\n\\end{{aligned}}"
            return f"$$\n{body}\n$$"
    return "\n\n".join(f"$$\n{_array(part)}\n$$" for part in _slices(block, _TERMINAL_WIDTH))


def _latex(block: Block) -> str:
    match block:
        case Heading(text):
            return rf"\subsection*{{{for_latex(text)}}}"
        case Prose(text):
            return for_latex(text)
        case Line(pieces):
            formulas = [" ".join(piece.latex for piece in pieces)]
        case Grid():
            # The braces keep a matrix on the same line as its name.
            formulas = [f"{{{_array(part)}}}" for part in _slices(block, _PAGE_WIDTH)]
    return "\n\n".join(rf"\hangindent=3em\quad$\displaystyle {each}$" for each in formulas)


def _array(grid: Grid) -> str:
    rows = " \\\\\n".join(" & ".join(cell.latex for cell in row) for row in grid.rows)
    array = f"\\begin{{array}}{{{'r' * len(grid.rows[0])}}}\n{rows}\n\\end{{array}}"
    return rf"{grid.name.latex} = \left[{array}\right]"


def _html(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h3>{text}</h3>"
        case Prose(text):
            return f"<p>{html.escape(for_terminal(text))}</p>"
        case Line(pieces):
            body = _spans(pieces)
        case Grid(name, rows):
            columns = f"grid-template-columns: repeat({len(rows[0])}, auto)"
            cells = _spans([cell for row in rows for cell in row])
            body = f'<span>{name.html} =</span><span class="grid" style="{columns}">{cells}</span>'
    return f'<div class="math">{body}</div>'


def _spans(maths: Sequence[Math]) -> str:
    return " ".join(f"<span>{each.html}</span>" for each in maths)


def _wrapped(
    items: Sequence[T], room: int, width: Callable[..., int] = cell_width
) -> list[list[T]]:
    """Fill lines with the items, a cell apart."""
    lines: list[list[T]] = []
    left = -1
    for item in items:
        if width(item) > left:
            lines.append([])
            left = room
        lines[-1].append(item)
        left -= width(item) + 1
    return lines


def _column_widths(grid: Grid) -> list[int]:
    return [max(len(cell.text) for cell in column) for column in zip(*grid.rows, strict=True)]


def _slices(grid: Grid, room: int) -> Iterator[Grid]:
    """The matrix whole if it fits, and otherwise a few columns at a time."""
    widths, room = _column_widths(grid), room - len(f"{grid.name.text} = [  ]")
    if len(widths) == 1 or sum(widths) + 2 * len(widths) <= room:
        yield grid
        return
    room -= len(", columns 10-12")
    for columns in _wrapped(range(len(widths)), room, lambda j: widths[j] + 1):
        first, last = columns[0] + 1, columns[-1] + 1
        which = f", columns {first}-{last}" if columns[1:] else f", column {first}"
        name = joined(grid.name, Math(which, rf"\text{{{which}}}", which))
        yield Grid(name, [row[first - 1 : last] for row in grid.rows])
