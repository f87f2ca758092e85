"""The lines above the data. Any of them may name the columns."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.cell_patterns import Look
from sumsq.sources.files.read_options import ALIGNED, GAPS
from sumsq.sources.files.text.body import Body, integer_steps
from sumsq.sources.files.text.shape import Line, Shape
from sumsq.sources.files.text.streams import Stream
from sumsq.sources.files.text.text_records import split

_COMMENT_MARK = re.compile(r"\s*(?:##+|(?:#|%|//|!)(?=\s))")
_TAG = re.compile(r"\s*\w+:(?=\s)")  # as in "Data:  y  x"
_NEAR_LINES = 8  # further above aligned text, a sentence may have a word for each field by chance
_GAP = re.compile(r"\S\s\s+(?=\S)")
_YEAR = re.compile(r"(?:1[89]|20|21)[0-9][0-9]")


class Heading(NamedTuple):
    lines: list[Line]  # all that are above the data, but for blank ones
    named: Sequence[Line] = ()  # those with a cell for each field, the cells put in their fields
    header: Sequence[Line] = ()  # the last block of those


def find_heading(body: Body, stream: Stream, offset: int) -> Heading:
    """`offset` is that of the body's text in the stream."""
    shape, is_headless = body.shape, stream.options.header is False
    # The last of these lines is a row beyond doubt, or else a header of numbers.
    first = next((row for row in body.rows if not shape.mismatches(row)), body.rows[0])
    lines = [*body.above, *takewhile(lambda row: row is not first, body.rows), first]
    if is_headless and shape.has_given_top:
        return Heading([])
    if not shape.valued:  # in a table of words, the first row is the header
        return Heading(lines[:-1]) if is_headless else Heading(lines, named=[first], header=[first])
    near = range(len(lines))[-_NEAR_LINES if shape.is_aligned else 0 :]
    named = {k: line for k in near if (line := _in_fields(lines[k], body))}
    # Places in `lines`: `last` is the last line of names, or -1, and `top` is the first row.
    last = max((k for k in named if k < len(lines) - 1 and _is_names(named[k], body)), default=-1)
    is_bounded = last >= 0 or shape.has_given_top
    top = _first_row_below(last, lines, shape) if is_bounded else _top_of_run(lines, shape)
    if is_headless:
        return Heading(lines[:top])
    has_header = last >= max(top - 2, 0) and _names_every_column(named[last], shape)
    if _is_header_of_numbers(lines[top], body, has_header, stream, offset):
        named.setdefault(top, lines[top])
        last, top = top, top + 1
    elif last < top - 1 and _is_ragged_header(lines[top - 1], lines[top], shape):
        last = top - 1
        named[last] = lines[last]
    named = {k: line for k, line in named.items() if k < top}
    header = _header_around(last, named, shape) if last >= 0 else []
    return Heading(lines[:top], named=list(named.values()), header=header)


def _in_fields(line: Line, body: Body) -> Line | None:
    """A line with a cell for each field, if it can be read so."""
    shape, record, text = body.shape, line.record, line.record.text
    readings = [line.cells]
    if mark := _COMMENT_MARK.match(text) or (shape.is_aligned and _TAG.match(text)):
        text = " " * mark.end() + text[mark.end() :]
        separators = (shape.separator, ",", GAPS, ALIGNED)  # a comment may not use the data's
        readings = [next(split(text.encode(), each)).cells for each in separators]
        readings.insert(2, [cell.rstrip(",") for cell in readings[-1]])
    for each in (shape.line(record, cells) for cells in readings):
        if shape.has_width(each):
            return each
        is_one_short = len(each.cells) == shape.used[-1] and (each.filled > 1 or '"' in text)
        if is_one_short and body.has_row_names:  # as R writes its header
            return shape.line(record, ["", *each.cells])
    # With wide gaps between half the columns, the names go by where they stand on the page.
    if shape.edges and 2 * len(_GAP.findall(text)) >= len(shape.used) - 1:
        return shape.line(record, shape.placed(text))
    # Instruments name fields that they never fill, just above the data and below other lines.
    width = len(shape.columns)
    has_spare_names = len(line.cells) > width and all(line.cells[shape.used[0] : width + 1])
    if has_spare_names and not shape.is_aligned and len(body.above) > 1 and line in body.above[-2:]:
        return shape.line(record, line.cells[:width])
    return None


def _is_names(line: Line, body: Body) -> bool:
    """Words above the values, unless the line shares a label with a row, or is "Key: value"."""
    shape = body.shape
    labels = [k for k in shape.used if k not in shape.valued and k < len(line.cells)]
    rows = [row for row in body.rows if row.record.start > line.record.start]
    is_row = any(line.cells[k] == row.cells[k] for k in labels if line.cells[k] for row in rows)
    is_setting = ": " in line.label and not any(":" in cell for cell in line.cells[1:])
    return shape.is_names(line) and not (is_row or is_setting)


def _names_every_column(line: Line, shape: Shape) -> bool:
    """In a table of three columns or more, one may go without, as labels often do."""
    columns = len(shape.used)
    return len({*line.cells} - {""}) >= (columns - 1 if columns > 2 else columns)


def _is_ragged_header(line: Line, row: Line, shape: Shape) -> bool:
    """Whether a line can only be the header, though it has the wrong number of cells."""
    if line.record.stop != row.record.start or line.values or line.is_comment:
        return False
    may_be_title = line.filled < 2 or shape.is_aligned or re.search(": |, ", line.record.text)
    return shape.options.header or shape.has_given_top or not may_be_title


def _first_row_below(header: int, lines: list[Line], shape: Shape) -> int:
    """A row with a stray word must not pass for heading, but a setting must not pass for a row."""
    may_be_in_settings = header > 0 and shape.has_width(lines[header - 1])
    for place, line in enumerate(lines[header + 1 :], header + 1):
        agree, differ = shape.compared(line)
        is_row = not differ or (agree > 0 and shape.has_width(line))
        is_setting = may_be_in_settings and shape.first_look(line) is Look.WORD
        if is_row and not (is_setting or shape.is_aside(line)):
            return place
    return len(lines) - 1


def _top_of_run(lines: list[Line], shape: Shape) -> int:
    """Without words for names, the rows go up to the first line that is in doubt."""
    top = len(lines) - 1
    for place, line in reversed(list(enumerate(lines[:-1]))):
        if not shape.has_width(line) or shape.is_aside(line):
            break
        if line.values:
            top = place
            if not shape.is_data(line):
                break
    return top


def _header_around(last: int, named: dict[int, Line], shape: Shape) -> list[Line]:
    """The last line of names, the named lines below it, and those that touch it from above."""
    first, is_commented = last, named[last].record.text.startswith("#")
    while (line := named.get(first - 1)) and line.record.stop == named[first].record.start:
        is_remark = line.record.text.startswith("#") and not is_commented
        if is_remark or line.filled < 2 or shape.is_data(line):
            break
        first -= 1
    return [line for place, line in named.items() if place >= first]


def _is_header_of_numbers(
    line: Line, body: Body, has_header: bool, stream: Stream, offset: int
) -> bool:
    """Whether the first line with values is a header, such as "country,2019,2020"."""
    shape, options = body.shape, stream.options
    places = [k for k in shape.valued if k < len(line.looks) and line.looks[k] is Look.NUMBER]
    numbers = [line.cells[k] for k in places]
    rows = [row for row in body.rows if row.record.start > line.record.start]
    beneath = [row.cells[k] for row in rows for k in places]
    # Distinct years, above cells that are mostly no years.
    are_years = len(set(filter(_YEAR.fullmatch, numbers))) == len(numbers)
    are_years = are_years and 2 * len(list(filter(_YEAR.fullmatch, beneath))) < len(beneath)
    steps = integer_steps(numbers) or set()
    is_series = len(steps) == 1 and steps != {0} and (len(numbers) > 2 or numbers == ["0", "1"])
    if has_header:
        return are_years and is_series
    words = shape.mismatches(line)
    if options.header or (words and (words >= len(numbers) or shape.has_given_top)):
        return True
    # A cross-table has a word, or nothing, in its top left corner.
    has_corner = words > 0 or not line.cells[min(shape.used[0], len(line.cells) - 1)]
    if (are_years and len(numbers) > 1) or (has_corner and (are_years or is_series)):
        return True
    counts_from_zero = is_series and numbers[:3] == ["0", "1", "2"]  # as pandas names columns
    if words or (counts_from_zero and not any(map(str.isdigit, beneath))):
        raise SumsqError(
            f"Cannot tell whether {stream.at(offset + line.record.start)} is a header or a row of "
            f"data. For a header, use {options.remedy(header=True)}. For data, use "
            f"{options.remedy(header=False)}."
        )
    return False
