"""The lines above the data. Any of them may name the columns."""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.cell_patterns import Look
from sumsq.sources.files.read_options import ALIGNED, GAPS
from sumsq.sources.files.text.body import Body
from sumsq.sources.files.text.shape import Line, Shape
from sumsq.sources.files.text.streams import Stream
from sumsq.sources.files.text.text_records import split

_COMMENT_MARK = re.compile(r"\s*(?:##+|(?:#|%|//|!)(?=\s))")
_TAG = re.compile(r"\s*\w+:(?=\s)")  # as in "Data:  y  x"
_NEAR_LINES = 8
_YEAR = re.compile(r"(?:1[89]|20|21)[0-9][0-9]")


class Heading(NamedTuple):
    lines: list[Line]  # all that are above the data, but for blank ones
    named: list[Line]  # those that have a cell for each field, with the cells in their fields
    header: list[Line]  # the last block of those


def find_heading(body: Body, stream: Stream, offset: int) -> Heading:
    """`offset` is that of the body's text in the stream."""
    shape, options = body.shape, stream.options
    has_given_top = options.lines[0] is not None
    # The last of these lines is a row beyond doubt, or else a header of numbers.
    first = next((row for row in body.rows if not shape.compared(row)[1]), body.rows[0])
    lines = [*body.above, *takewhile(lambda row: row is not first, body.rows), first]
    if options.header is False and (has_given_top or not shape.valued):
        return Heading([] if has_given_top else lines[:-1], [], [])
    if not shape.valued:
        return Heading(lines, [first], [first])
    # Far above aligned text, a sentence may have as many words as there are fields.
    near = range(len(lines))[-_NEAR_LINES if shape.is_aligned else 0 :]
    named = {k: each for k in near if (each := _in_fields(lines[k], body))}
    words = [k for k, line in named.items() if k < len(lines) - 1 and _is_names(line, body)]
    last = max(words, default=-1)
    top = _first_row(lines, last, shape) if words or has_given_top else _top_of_run(lines, shape)
    if options.header is False:
        return Heading(lines[:top], [], [])
    has_header = bool(words) and last >= top - 2 and _names_all(named[last], shape)
    if _are_numbers_names(lines[top], body, has_header, stream, offset):
        named[top], last, top = named.get(top, lines[top]), top, top + 1
    elif top and last < top - 1 and _is_misfit(lines[top - 1], lines[top], shape):
        named[top - 1], last = lines[top - 1], top - 1
    named = {k: line for k, line in named.items() if k < top}
    header = [*_block_above(named, last, shape), *(named[k] for k in named if k >= last >= 0)]
    return Heading(lines[:top], list(named.values()), header)


def _in_fields(line: Line, body: Body) -> Line | None:
    """A line with a cell for each field, if it can be read so."""
    shape, record, text = body.shape, line.record, line.record.text
    readings = [line.cells]
    if mark := _COMMENT_MARK.match(text) or (shape.is_aligned and _TAG.match(text)):
        text = " " * mark.end() + text[mark.end() :]
        # A comment may use another separator than the data.
        readings = [
            next(split(text.encode(), each)).cells for each in (shape.separator, ",", GAPS, ALIGNED)
        ]
    for each in (shape.line(record, cells) for cells in readings):
        if shape.has_width(each):
            return each._replace(record=record)
        is_one_short = len(each.cells) == shape.used[-1] and (each.filled > 1 or '"' in text)
        if is_one_short and body.has_row_names:  # as R writes its header
            return shape.line(record, ["", *each.cells])._replace(record=record)
    if shape.edges and 2 * len(re.findall(r"\S\s\s+(?=\S)", text)) >= len(shape.used) - 1:
        return shape.line(record, shape.placed(text))._replace(record=record)
    # Instruments name fields that they never fill, just above the data and below other lines.
    is_wider = not shape.is_aligned and all(line.cells[: len(shape.columns) + 1][shape.used[0] :])
    if (
        is_wider
        and len(line.cells) > len(shape.columns)
        and len(body.above) > 1
        and line in body.above[-2:]
    ):
        return shape.line(record, line.cells[: len(shape.columns)])._replace(record=record)
    return None


def _is_names(line: Line, body: Body) -> bool:
    """A row with a stray word for each value is told from names by a label that others share."""
    shape = body.shape
    labels = [k for k in shape.used if k not in shape.valued and k < len(line.cells)]
    rows = [row for row in body.rows if row.record.start > line.record.start]
    is_row = any(line.cells[k] == row.cells[k] != "" for k in labels for row in rows)
    is_setting = ": " in line.label and not any(":" in cell for cell in line.cells[1:])
    return shape.is_names(line) and not (is_row or is_setting)


def _names_all(line: Line, shape: Shape) -> bool:
    """But for a first column of labels, perhaps."""
    return len({*line.cells} - {""}) >= max(len(shape.used) - 1, min(len(shape.used), 2))


def _is_misfit(line: Line, row: Line, shape: Shape) -> bool:
    """Whether a line can only be the header, though it has the wrong number of cells."""
    is_above = line.record.stop == row.record.start and not (line.values or line.is_comment)
    if shape.options.header or shape.options.lines[0] is not None:
        return is_above
    return (
        is_above
        and line.filled > 1
        and not shape.is_aligned
        and not re.search(r": |, ", line.record.text)
    )


def _first_row(lines: list[Line], header: int, shape: Shape) -> int:
    """A row with a stray word must not pass for heading, but a setting must not pass for a row."""
    for place in range(header + 1, len(lines)):
        line = lines[place]
        agree, differ = shape.compared(line)
        is_setting = (
            header > 0 and shape.lead(line) is Look.WORD and shape.has_width(lines[header - 1])
        )
        is_row = not differ or (agree > 0 and shape.has_width(line))
        if is_row and not (is_setting or shape.is_aside(line)):
            return place
    return len(lines) - 1


def _top_of_run(lines: list[Line], shape: Shape) -> int:
    """Without words for names, the rows go up to the first line that is in doubt."""
    top = len(lines) - 1
    for place in reversed(range(top)):
        line = lines[place]
        if not shape.has_width(line) or shape.is_aside(line):
            break
        top = place if line.values else top
        if line.values and not shape.is_data(line):
            break
    return top


def _block_above(named: dict[int, Line], last: int, shape: Shape) -> list[Line]:
    """The named lines that touch the last from above, and are comments only if it is one."""
    first = last
    while (line := named.get(first - 1)) and line.record.stop == named[first].record.start:
        if (
            shape.is_data(line)
            or line.filled < 2
            or line.record.text[0] == "#" != named[last].record.text[0]
        ):
            break
        first -= 1
    return [named[place] for place in range(first, last)]


def _are_numbers_names(
    line: Line, body: Body, has_header: bool, stream: Stream, offset: int
) -> bool:
    """Whether the first line with values is a header, such as "country,2019,2020"."""
    shape, options = body.shape, stream.options
    places = [k for k in shape.valued if line.looks[k : k + 1] == [Look.NUMBER]]
    numbers = [line.cells[k] for k in places]
    beneath = [
        row.cells[k] for row in body.rows if row.record.start > line.record.start for k in places
    ]
    are_years = 0 < len(numbers) == len(set(filter(_YEAR.fullmatch, numbers)))
    are_years = are_years and 2 * len(list(filter(_YEAR.fullmatch, beneath))) < len(beneath)
    are_whole = all(cell.isdecimal() and len(cell) < 20 for cell in numbers)
    steps = {int(b) - int(a) for a, b in pairwise(numbers)} if are_whole else set()
    is_series = len(steps) == 1 and steps != {0} and (len(numbers) > 2 or numbers == ["0", "1"])
    if has_header:
        return are_years and is_series
    words = shape.compared(line)[1]
    has_corner = words > 0 or not line.cells[min(shape.used[0], len(line.cells) - 1)]
    if options.header or (words and (words >= len(numbers) or options.lines[0] is not None)):
        return True
    if (are_years and len(numbers) > 1) or (has_corner and (are_years or is_series)):
        return True
    if words or (
        numbers[:3] == ["0", "1", "2"] and is_series and not any(map(str.isdigit, beneath))
    ):
        raise SumsqError(
            f"Cannot tell whether {stream.at(offset + line.record.start)} is a header or a row of "
            f"data. For a header, use {options.remedy(header=True)}. For data, use "
            f"{options.remedy(header=False)}."
        )
    return False
