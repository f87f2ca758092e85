"""The one rule for what a column of text holds, in a frame, a dict or a file."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.base import Use
from sumsq.sources.cell_patterns import MISSING_VALUES, is_moment, is_number

if TYPE_CHECKING:
    from sumsq.sources.dates import DateStyle

BOOLEANS = ("true", "false")
_TWO_YEARS = re.compile(r"([12][0-9]{3})[-/]([0-9]{2})")
_DIGITS = frozenset("0123456789")
_INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity"))
# With more distinct numbers than this, and than words, a column is no category by itself.
_MOST_NUMERIC_LEVELS = 20


class Kind(Enum):
    NUMBER = "numbers"
    BOOLEAN = "booleans"
    TIME = "dates"
    SEASON = "seasons"  # of a cell such as 2010-11, which is a month only among other dates
    TEXT = "text"


class Verdict(NamedTuple):
    kind: Kind
    dates: "DateStyle | None" = None


@functools.lru_cache(maxsize=1024)  # a category's levels come again in every batch
def kind_of_cell(cell: str) -> Kind | None:
    """None for a cell such as NA or "-", which is a gap among values and a level among words."""
    cell = cell.strip()
    lower = cell.lower()
    if lower in MISSING_VALUES:
        return None
    if lower in BOOLEANS:
        return Kind.BOOLEAN
    if lower in _INFINITIES:
        return Kind.NUMBER
    if _DIGITS.isdisjoint(cell):
        return Kind.TEXT
    if is_number(cell):
        return Kind.NUMBER
    if _is_season(cell):
        return Kind.SEASON
    return Kind.TIME if is_moment(cell) else Kind.TEXT


def _is_season(cell: str) -> bool:
    years = _TWO_YEARS.fullmatch(cell)
    return years is not None and int(years[2]) == (int(years[1]) + 1) % 100


def may_be_months(cells: Iterable[str]) -> bool:
    """Whether these are all seasons that an ordinary month among them would show to be months."""
    present = {cell.strip() for cell in cells if cell.strip().lower() not in MISSING_VALUES}
    return bool(present) and all(_is_season(cell) and 1 <= int(cell[-2:]) <= 12 for cell in present)


def kind_of_text(cells: Iterable[tuple[Kind | None, int]], use: Use = Use.AUTO) -> Kind | None:
    """What a column holds, from the kind and the count of each distinct cell. None if only gaps.

    A word among numbers or dates is then an error, which whoever reads the cells reports.
    """
    rows, distinct = Counter[Kind](), Counter[Kind]()
    for kind, count in cells:
        if kind and count:
            rows[kind] += count
            distinct[kind] += 1
    if not rows:
        return None
    if rows[Kind.TIME] or use is Use.NUMBER:
        rows[Kind.TIME] += rows.pop(Kind.SEASON, 0)
    numbers, others = distinct[Kind.NUMBER], distinct.total() - distinct[Kind.NUMBER]
    if 2 * rows[Kind.NUMBER] > rows.total() or numbers > max(others, _MOST_NUMERIC_LEVELS):
        return Kind.NUMBER
    if 2 * rows[Kind.TIME] > rows.total():
        return Kind.TIME
    return Kind.BOOLEAN if rows[Kind.BOOLEAN] == rows.total() else Kind.TEXT


def words_for_numbers(name: str, first_cell: str) -> SumsqError:
    """For a column of nothing but words where numbers are needed: no one cell is at fault."""
    return SumsqError(
        f"Column {name!r} must hold numbers, but {first_cell}, and it seems to be all text. "
        "Convert it to numbers or dates, such as the codes of an ordered category. To cross two "
        "categories, write C(a):C(b) among the terms, or a^b among the effects."
    )


def category_of(name: str) -> str:
    return f"C({name})" if name.isidentifier() else f"C(`{name}`)"
