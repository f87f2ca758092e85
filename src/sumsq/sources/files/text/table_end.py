"""Where the rows of a table stop for good, and the lines among them that are no rows."""

import re
from itertools import dropwhile, islice
from typing import NamedTuple

from sumsq.sources.cell_patterns import VALUES, Look
from sumsq.sources.files.text.shape import Line, Shape
from sumsq.sources.files.text.text_records import split

_LAST_LINES = 12  # always looked at, since a footer may begin as a row does
_PAGE = re.compile(r"(?i)\bpage\s+\d")
_LONGEST_GAP = 3000  # lines between two rows


class Ending(NamedTuple):
    asides: list[Line]  # among the rows
    below: list[Line]  # the first lines below the table, if it ends in this text
    next_table: Line | None = None


def find_end(text: bytes, shape: Shape, is_last: bool) -> Ending:
    """`text` starts with a record of the table. Only the lines that break its pattern are split."""
    asides: list[Line] = []
    reached = quotes = 0
    for start in _unusual_lines(text, shape):
        if start < reached:
            continue
        quotes, reached = quotes + text.count(b'"', reached, start), start
        if quotes % 2:  # inside a quoted cell
            continue
        gap: list[Line] = []
        has_text = False
        for line in map(shape.line, islice(split(text, shape.separator, start), _LONGEST_GAP)):
            if _is_next_row(line, shape, has_text):
                break
            gap.append(line)
            has_text |= line.filled > 0 and shape.is_aside(line)
        reached = gap[-1].record.stop if gap else start
        # Rows with stray or missing cells belong to the data above them.
        below = list(dropwhile(lambda line: _may_be_row(line, shape), gap))
        if below and is_last and reached == len(text):
            return Ending(asides, below, _table_in(below))
        if header := _second_header(below, shape):
            return Ending(asides, below, header)
        asides += [line for line in below if line.filled and shape.is_aside(line)]
    return Ending(asides, [])


def _unusual_lines(text: bytes, shape: Shape) -> list[int]:
    """The starts of the last lines, and of those that are empty or begin as no row does."""
    separator = re.escape(shape.separator.encode())
    starts = [rb'[ \t"%s]*+(?:[\r\n#]|\Z)' % separator]  # no cells, or a comment
    if shape.columns[0] in VALUES and re.match(rb'[ \t"]*[-+.0-9]', text):
        # Rows start with a number, and this line with a word or a period such as 2020 Q1.
        starts.append(rb'[ \t"]*+(?:[^-+.0-9%s]|[0-9]{4}[- ]?[A-Za-z])' % separator)
    starts += [re.escape(line.encode()) for line in shape.heading if shape.separator in line][-3:]
    breaks = {each.end() for each in re.finditer(rb"\n(?=%s)" % b"|".join(starts), text)}
    end = len(text.rstrip(f'{shape.separator} "\r\n'.encode()))
    for _ in range(_LAST_LINES):
        end = max(text.rfind(b"\n", 0, end), 0)
        breaks.add(end + 1 if end else 0)
    return sorted(breaks)


def _is_next_row(line: Line, shape: Shape, is_below_text: bool) -> bool:
    if not shape.valued or len(shape.columns) == 1:
        return line.filled > 0 and not shape.is_aside(line)
    if not shape.has_width(line) and line.values > 1 and (cells := shape.fitted(line)):
        line = shape.line(line.record, cells)
    # Below a title, a numbered note or a row of another table must not pass for a row of this one.
    if is_below_text and (shape.first_look(line) is Look.BLANK or shape.mismatches(line)):
        return False
    return shape.is_data(line) and not _is_period_below_years(line, shape)


def _may_be_row(line: Line, shape: Shape) -> bool:
    is_lone = len(line.cells) == 1 and len(shape.valued) > 2 and line.record.text.endswith("\n")
    is_other = is_lone or shape.is_aside(line) or _is_period_below_years(line, shape)
    return line.filled > 0 and not is_other


def _is_period_below_years(line: Line, shape: Shape) -> bool:
    """As where quarters and months follow the annual figures."""
    return shape.first_look(line) is Look.DATE and shape.columns[shape.used[0]] is Look.NUMBER


def _second_header(lines: list[Line], shape: Shape) -> Line | None:
    """New names start another table. So do the old ones, under a new title."""
    has_title = False
    for line in lines:
        is_old = line.record.text.strip() in shape.heading
        if shape.has_width(line) and line.filled > 1 and not line.is_comment:
            has_words = shape.is_names(line) and (has_title or shape.mismatches(line) > 1)
            if (is_old and has_title) or (not is_old and has_words):
                return line
        is_break = is_old or line.is_comment or _PAGE.search(line.record.text)
        has_title |= line.filled > 0 and not is_break
    return None


def _table_in(footer: list[Line]) -> Line | None:
    """The line above the first of three or more lines that are mostly values."""
    lines = [line for line in footer if line.filled]
    rows = [k for k, line in enumerate(lines) if line.values >= max(2, line.filled / 2)]
    return lines[max(rows[0] - 1, 0)] if len(rows) > 2 else None
