"""Columns of numbers and labels as a table to read."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from sumsq.document import render
from sumsq.document.elements import Document, Element, Tabular, TabularColumn, Title, Unwrapped
from sumsq.sources.base import Labels

Values = Sequence[Any] | np.ndarray | Labels
FloatText = Callable[[str, float], str]  # of a column's name, and a number in it

DIGITS = 6


def number_text(number: float, digits: int = DIGITS) -> str:
    if math.isnan(number):
        return "NaN"
    number = float(number) + 0.0  # adding 0 turns -0.0 into 0.0
    if digits > 15:  # or 0.1 would show as 0.10000000000000001
        return repr(number).removesuffix(".0")
    return f"{number:.{digits}g}"


def shortened(text: str, most: int) -> str:
    """Leave out the middle of a long text: names and formulas often differ only at the end."""
    if len(text) <= most:
        return text
    tail = (most - 3) // 3
    return f"{text[: most - 3 - tail]}...{text[-tail:]}"


def count_of(values: Values) -> int:
    return len(values.codes if isinstance(values, Labels) else values)


def label_text(label: Any) -> str:
    """A key or a level in full, since rounding might make two of them look alike."""
    if isinstance(label, np.datetime64):
        if np.isnat(label):
            return "NaT"
        return str(np.datetime_as_string(label, unit="auto")).replace("T", " ")
    if isinstance(label, tuple):
        return ", ".join(map(label_text, label))
    return "" if label is None else str(label)


def cell_at(values: Values, row: int) -> Any:
    if not isinstance(values, Labels):
        return values[row]
    return None if values.codes[row] < 0 else values.levels[values.codes[row]]


def _six_digits(column: str, number: float) -> str:
    return number_text(number)


def _column(
    name: str, values: Values, rows: Sequence[int | None], float_text: FloatText
) -> TabularColumn:
    """None among the `rows` stands for those that are left out."""

    def text(cell: Any) -> str:
        rounds = isinstance(cell, float | np.floating) and not isinstance(values, Labels)
        return float_text(name, float(cell)) if rounds else label_text(cell)

    cells = {row: cell_at(values, row) for row in rows if row is not None}
    numeric = all(cell is None or isinstance(cell, Real) for cell in cells.values())
    texts = ["..." if row is None else text(cells[row]) for row in rows]
    return TabularColumn(name, texts, numeric)


def render_table(
    columns: Mapping[str, Values],
    format: str = "text",
    title: str | None = None,
    most_rows: int | None = None,
    float_text: FloatText = _six_digits,
) -> str:
    """In one of `document.FORMATS`. Past `most_rows`, only the head and the tail are shown."""
    count = max(map(count_of, columns.values()), default=0)
    elements: list[Element] = [Title(title)] if title else []
    rows: Sequence[int | None] = range(count)
    footer = []
    if most_rows is not None and count > most_rows:
        tail = most_rows // 2
        rows = [*range(most_rows - tail), None, *range(count - tail, count)]
        footer.append(Unwrapped(f"Showing {most_rows:,} of {count:,} rows."))
    if columns:
        shown = [_column(str(name), values, rows, float_text) for name, values in columns.items()]
        elements.append(Tabular(shown))
    return render(Document("table", [*elements, *footer]), format)
