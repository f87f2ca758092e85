"""The data in a text's first lines: the first long run of rows that are alike."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from sumsq.sources.cell_patterns import VALUES, Look
from sumsq.sources.files.read_options import ALIGNED, GAPS, ReadOptions
from sumsq.sources.files.text.shape import Line, Shape
from sumsq.sources.files.text.text_records import split

_DELIMITERS = (",", ";", "\t", "|")
_FIRST_LINES, _MOST_LINES = 40, 3000
_LONG_RUN = 20  # rows; a longer run is no likelier to be the table


class Body(NamedTuple):
    shape: Shape
    rows: list[Line]  # of the run, and of full width
    above: list[Line]  # all filled lines before them
    has_names: bool  # whether distinct words, as many as the fields, stand just above the run

    @property
    def weight(self) -> int:
        """Rows × columns of values, up to two: a table has two, and a list of settings has one."""
        return min(len(self.rows), _LONG_RUN) * min(len(self.shape.valued), 2)

    @property
    def has_row_names(self) -> bool:
        """Whether the first field has distinct words or rising integers, as from R and pandas."""
        keys = [row.cells[0] for row in self.rows]
        looks = {row.looks[0] for row in self.rows}
        if len(self.shape.used) < 2 or looks & {Look.BLANK, Look.DATE}:
            return False
        if Look.NUMBER not in looks or all(row.record.text[0] == '"' for row in self.rows):
            return len(set(keys)) == len(keys)
        steps = integer_steps(keys)
        return steps is not None and all(step > 0 for step in steps)


class _Score(NamedTuple):
    """How well a separator explains a text. Earlier fields count for more."""

    finds_values: bool = False  # in what is surely a table
    finds_words: bool = False  # in a table that takes in every line
    digits: int = 0  # in columns of values
    finds_names: bool = False


def integer_steps(cells: list[str]) -> set[int] | None:
    """The differences between neighbours, if all the cells are whole numbers."""
    if not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return None
    return {int(cell) - int(before) for before, cell in pairwise(cells)}


def find_body(text: bytes, separator: str | None, options: ReadOptions) -> Body | None:
    """Under the separator given, or else under the best. None if the text is blank."""
    for most in (_FIRST_LINES, _MOST_LINES):
        *lines, rest = text.split(b"\n", most)
        head = text[: len(text) - len(rest)] if len(lines) == most else text
        separators = [separator] if separator else _separators(head)
        _, body = max((_scored_body(head, each, options) for each in separators), key=itemgetter(0))
        # One column of values below other lines may be a list of settings, with the table to come.
        may_be_settings = body is None or (len(body.shape.valued) < 2 and len(body.above) > 1)
        if head == text or (body and len(body.rows) >= _LONG_RUN and not may_be_settings):
            break
    return body


def _separators(head: bytes) -> list[str]:
    present = [each for each in _DELIMITERS if each.encode() in head]
    absent = [each for each in _DELIMITERS[1:] if each not in present]  # for a single column
    aligned = [ALIGNED] if b" " in head or b"\t" in head else []
    return present + aligned + ([GAPS] if b"  " in head else []) + absent[:1]


def _scored_body(head: bytes, separator: str, options: ReadOptions) -> tuple[_Score, Body | None]:
    records = (record for record in split(head, separator) if not record.is_empty)
    lines = [Line.of(record, record.cells, options) for record in records]
    uncommented = [place for place, line in enumerate(lines) if not line.is_comment]
    if not uncommented:
        return _Score(digits=-1), None
    if not (bodies := [_body(lines, run, separator, options) for run in _runs(lines)]):
        body = _body(lines, uncommented, separator, options)  # a table of words
        is_table = separator in _DELIMITERS and len(body.rows) == len(uncommented)
        score = _Score(finds_words=is_table, finds_names=len(body.shape.columns) > 1)
        return score, body._replace(shape=body.shape._replace(valued=[]))
    body = next(each for each in bodies if _is_long_enough(each, bodies))
    shape = body.shape
    is_split = separator in _DELIMITERS and separator != options.decimal and len(shape.columns) > 1
    has_values = len(shape.valued) >= min(len(shape.used), 2)
    fills_text = has_values and 3 * len(body.rows) > len(uncommented)
    is_table = is_split or body.has_names or fills_text or body.weight > _LONG_RUN
    # Spaces turn up in any text, and 1,5 is one number or two: delimiters and names count double.
    digits = sum(map(_digits_in, bodies)) * (2 if is_split else 1) * (2 if body.has_names else 1)
    return _Score(finds_values=is_table, digits=digits, finds_names=body.has_names), body


def _digits_in(body: Body) -> int:
    cells = (row.cells[k] for row in body.rows for k in body.shape.valued if row.looks[k] in VALUES)
    return sum(map(str.isdigit, "".join(cells)))


def _is_long_enough(body: Body, bodies: list[Body]) -> bool:
    """Whether a run is a table of its own, and no list of settings above a larger one."""
    heaviest = max(bodies, key=lambda each: each.weight)
    if body is heaviest or (body.shape.has_given_top and len(body.rows) > 1):
        return True
    if len(body.rows) < _LONG_RUN and len(heaviest.shape.valued) > 2 * len(body.shape.valued):
        return False
    is_table = len(body.rows) > 3 and len(body.shape.valued) > 1 and body.has_names
    return is_table or 2 * body.weight > heaviest.weight


def _runs(lines: list[Line]) -> Iterator[list[int]]:
    """Runs of lines with values. A new line of words ends one, as do dates below years."""
    run: list[int] = []
    for place, line in enumerate(lines):
        heading = lines[max(run[0] - 3, 0) : run[0]] if run else []  # which each page may repeat
        is_all_missing = not line.values and Look.MISSING in line.looks
        if line.is_comment or is_all_missing or any(line.cells == each.cells for each in heading):
            continue
        has_changed = run and line.looks[0] is Look.DATE and lines[run[-1]].looks[0] is Look.NUMBER
        if run and (has_changed or not line.values):
            yield run
            run = []
        if line.values:
            run.append(place)
    if run:
        yield run


def _body(lines: list[Line], run: list[int], separator: str, options: ReadOptions) -> Body:
    widths = Counter(len(lines[place].cells) for place in run)
    usual = max(widths, key=lambda each: (widths[each], each))
    named = len(lines[run[0] - 1].cells) if run[0] else usual
    width = named if widths[named] and named > usual else usual  # most rows may stop short
    if separator == ALIGNED and named < usual:
        # Labels with spaces widen rows. Trust the header (plus row names) if a fifth of them fit.
        width = next((each for each in (named + 1, named) if 5 * widths[each] > len(run)), usual)
    places = [place for place in run if len(lines[place].cells) == width]
    rows = [lines[place] for place in places]
    shape = Shape.of(rows, usual, separator, options)
    near = lines[max(run[0] - 2, 0) : run[0] + 1]  # a row of units may lie between
    names = (line for line in near if shape.is_names(line) and shape.has_width(line))
    has_names = any(len({*line.cells}) >= len(shape.used) for line in names)
    return Body(shape, rows, above=lines[: places[0]], has_names=has_names)
