"""The data in a text's first lines: the first long run of rows that are alike."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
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
        """A table for regression has two columns of values, and a list of settings has one."""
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
        is_counted = all(key.isdecimal() and len(key) < 20 for key in keys)
        return is_counted and all(int(last) < int(key) for last, key in pairwise(keys))


class _Score(NamedTuple):
    """How well a separator explains a text. Earlier fields count for more."""

    finds_values: bool  # in what is surely a table
    finds_words: bool  # in a table that takes in every line
    digits: int  # in columns of values
    finds_names: bool


def find_body(text: bytes, separator: str | None, options: ReadOptions) -> Body | None:
    """Under the separator given, or else under the best. None if the text is blank."""
    for most in (_FIRST_LINES, _MOST_LINES):
        *lines, rest = text.split(b"\n", most)
        head = text[: len(text) - len(rest)] if len(lines) == most else text
        separators = [separator] if separator else _separators(head)
        _, body = max(
            (_under(head, each, options) for each in separators), key=lambda each: each[0]
        )
        is_long = body and len(body.rows) >= _LONG_RUN
        if head == text or (
            body and is_long and (len(body.shape.valued) > 1 or len(body.above) < 2)
        ):
            break
    return body


def _separators(head: bytes) -> list[str]:
    present = [each for each in _DELIMITERS if each.encode() in head]
    aligned = [ALIGNED] * (b" " in head or b"\t" in head) + [GAPS] * (b"  " in head)
    absent = [each for each in _DELIMITERS[1:] if each not in present]  # for a single column
    return present + aligned + absent[:1]


def _under(head: bytes, separator: str, options: ReadOptions) -> tuple[_Score, Body | None]:
    """The body under one separator."""
    lines = [Line.of(record, options) for record in split(head, separator) if not record.is_empty]
    uncommented = [place for place, line in enumerate(lines) if not line.is_comment]
    if not uncommented:
        return _Score(False, False, -1, False), None
    if not (bodies := [_body(lines, run, separator, options) for run in _runs(lines)]):
        body = _body(lines, uncommented, separator, options)  # a table of words
        is_table = separator in _DELIMITERS and len(body.rows) == len(uncommented)
        score = _Score(False, is_table, 0, len(body.shape.columns) > 1)
        return score, body._replace(shape=body.shape._replace(valued=[]))
    body = next(each for each in bodies if _is_long_enough(each, bodies, options))
    digits = sum(
        sum(map(str.isdigit, row.cells[place]))
        for each in bodies
        for row in each.rows
        for place in each.shape.valued
        if row.looks[place] in VALUES
    )
    # Spaces turn up in any text, and 1,5 is one number or two, so the names have a say.
    is_delimited = (
        separator in _DELIMITERS and separator != options.decimal and len(body.shape.columns) > 1
    )
    is_most = 3 * len(body.rows) > len(uncommented) and len(body.shape.valued) >= min(
        len(body.shape.used), 2
    )
    digits *= (1 + is_delimited) * (1 + body.has_names)
    return _Score(
        is_delimited or body.has_names or is_most or body.weight > _LONG_RUN,
        False,
        digits,
        body.has_names,
    ), body


def _is_long_enough(body: Body, bodies: list[Body], options: ReadOptions) -> bool:
    """Whether a run is a table of its own, and no list of settings above a larger one."""
    heaviest = max(bodies, key=lambda each: each.weight)
    if body is heaviest or (options.lines[0] is not None and len(body.rows) > 1):
        return True
    if len(body.rows) < _LONG_RUN and len(heaviest.shape.valued) > 2 * len(body.shape.valued):
        return False
    is_table = len(body.rows) > 3 and len(body.shape.valued) > 1 and body.has_names
    return is_table or 2 * body.weight > heaviest.weight


def _runs(lines: list[Line]) -> Iterator[list[int]]:
    """New words alone end a run of lines with values, as does a change from years to dates."""
    run: list[int] = []
    for place, line in enumerate(lines):
        is_repeated = run and any(
            line.cells == each.cells for each in lines[max(run[0] - 3, 0) : run[0]]
        )
        if line.is_comment or is_repeated or (not line.values and Look.MISSING in line.looks):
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
    # The line above knows better where most rows stop short, or where names hold spaces.
    named = len(lines[run[0] - 1].cells) if run[0] else usual
    width = named if widths[named] and named > usual else usual
    if separator == ALIGNED and named < usual:
        width = next((each for each in (named + 1, named) if 5 * widths[each] > len(run)), usual)
    places = [place for place in run if len(lines[place].cells) == width]
    rows = [lines[place] for place in places]
    shape = Shape.of(rows, usual, separator, options)
    has_names = any(
        shape.is_names(line) and shape.has_width(line) and len({*line.cells}) >= len(shape.used)
        for line in lines[max(run[0] - 2, 0) : run[0] + 1]
    )
    return Body(shape, rows, lines[: places[0]], has_names)
