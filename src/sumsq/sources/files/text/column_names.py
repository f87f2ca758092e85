"""The names of a table's fields, and the other names that they answer to."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sumsq.sources.files.text.body import Body
from sumsq.sources.files.text.heading import Heading
from sumsq.sources.files.text.shape import Line

ROW_NAMES = "row_names"


class ColumnNames(NamedTuple):
    places: dict[str, int]  # of the fields, by their distinct names
    aliases: dict[str, str]
    shared: dict[str, list[str]]  # for a name that several fields have, what they are called
    header: Line | None = None  # the line that gave the names


def name_columns(heading: Heading, body: Body) -> ColumnNames:
    width = max([len(body.shape.columns), *(len(line.cells) for line in heading.header)])
    header = _header(heading.header)
    # Where the header has a gap, as under a merged cell, another line of it may have the name.
    rows = [_padded(line, width) for line in ([header, *heading.header[::-1]] if header else [])]
    given = [next(filter(None, cells), "") for cells in zip(*rows, [""] * width, strict=True)]
    if header and not given[0] and body.has_row_names and ROW_NAMES not in given:
        given[0] = ROW_NAMES
    fields = _fields(given, body, has_header=header is not None)
    numbered = {place: _unused(f"x{number}", given) for number, place in enumerate(fields, 1)}
    counts = Counter(given[place] for place in fields)
    of_values = Counter(given[place] for place in fields if place in body.shape.valued)
    in_full = _in_full(heading.header, width)
    places: dict[str, int] = {}
    shared: dict[str, list[str]] = {}
    for place in fields:
        name = given[place]
        # A name that spans a column of values and one of flags belongs to the values.
        if name and counts[name] > 1 and not (of_values[name] == 1 and place in body.shape.valued):
            name = in_full[place] if in_full.count(in_full[place]) == 1 else numbered[place]
            shared.setdefault(given[place], []).append(name)
        places[name or numbered[place]] = place
    others = [_padded(line, width) for line in heading.named]
    others += [[cell.lstrip("#% ") for cell in row] for row in others]
    # Where the header is in doubt, the columns also have the names that they would without one.
    if header and (len(heading.named) > 1 or header.values or header not in heading.lines[-1:]):
        others.append([numbered.get(place, "") for place in range(width)])
    pairs = {(row[place], name) for row in others for name, place in places.items() if row[place]}
    meanings = Counter(alias for alias, _ in pairs)
    aliases = {alias: name for alias, name in pairs if meanings[alias] == 1 and alias not in places}
    return ColumnNames(places, aliases, shared, header)


def _header(lines: Sequence[Line]) -> Line | None:
    """The line with most names: the first such, or in two columns of settings the last."""
    if len(lines) > 2 and max(line.filled for line in lines) == 2:
        lines = lines[::-1]
    return max(lines, key=lambda line: (len({*line.cells} - {""}), not line.values), default=None)


def _fields(given: list[str], body: Body, has_header: bool) -> list[int]:
    """Those that are columns: not empty and nameless, nor a copy, as a year is at both margins."""
    used, fields, first = body.shape.used, [], None
    for place, name in enumerate(given):
        contents = name, *(row.cells[place] for row in body.rows if place < len(row.cells))
        is_spare = not name and place not in used and (has_header or place > used[-1])
        if not is_spare and not (name and place and contents == first):
            fields.append(place)
        first = contents if not place else first
    return fields


def _in_full(header: Sequence[Line], width: int) -> list[str]:
    """Each field's cells in all lines of the header. A group's name spans the gap after it."""
    rows = [_padded(line, width) for line in header]
    if rows and rows[0].count("") > rows[-1].count(""):
        for place in range(1, width):
            rows[0][place] = rows[0][place] or rows[0][place - 1]
    return [" ".join(dict.fromkeys(filter(None, cells))) for cells in zip(*rows, strict=True)]


def _padded(line: Line, width: int) -> list[str]:
    return (line.cells + [""] * width)[:width]


def _unused(name: str, names: list[str]) -> str:
    while name in names:
        name += "_"
    return name
