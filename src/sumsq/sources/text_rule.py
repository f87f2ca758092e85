"""The one rule for what a column of text holds, in a frame, a dict or a file."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources import cell_patterns as patterns
from sumsq.sources.base import Use

if TYPE_CHECKING:
    from sumsq.sources.dates import DateStyle

BOOLEANS = ("true", "false")
_TWO_YEARS = re.compile(r"([12][0-9]{3})[-/]([0-9]{2})")
_DIGITS = frozenset("0123456789")
_INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity"))
# With more distinct numbers than this, and than words, a column is no category by itself.
_MOST_NUMERIC_LEVELS = 20
_FEWEST_DISTINCT = 3  # cells, for a column to count as mostly distinct


class Kind(Enum):
    NUMBER = "numbers"
    BOOLEAN = "booleans"
    TIME = "dates"
    SEASON = "seasons"  # of a cell such as 2010-11, which is a month only among other dates
    PERIOD = "periods"  # of a cell such as 2020Q1, which is a level where it comes often
    MEASUREMENT = "measurements"  # of a cell such as 12 kg
    NUMBERED = "numbered text"  # of any other cell that begins with a number, such as 12A or 5-9
    TEXT = "text"


_BEGIN_WITH_NUMBERS = (Kind.NUMBER, Kind.SEASON, Kind.MEASUREMENT, Kind.NUMBERED)


class Verdict(NamedTuple):
    kind: Kind
    dates: "DateStyle | None" = None


@functools.lru_cache(maxsize=1024)  # a category's levels come again in every batch
def kind_of_cell(cell: str) -> Kind | None:
    """None for a cell such as NA or "-", which is a gap among values and a level among words."""
    cell = cell.strip()
    lower = cell.lower()
    if patterns.is_missing(cell):
        return None
    if lower in BOOLEANS:
        return Kind.BOOLEAN
    if lower in _INFINITIES:
        return Kind.NUMBER
    if _DIGITS.isdisjoint(cell):
        return Kind.TEXT
    if patterns.is_number(cell):
        return Kind.NUMBER
    if _is_season(cell):
        return Kind.SEASON
    if patterns.is_moment(cell) or patterns.is_clock(cell):
        return Kind.PERIOD if patterns.is_period(cell) else Kind.TIME
    if patterns.begins_with_number(cell):
        return Kind.MEASUREMENT if patterns.is_measurement(cell) else Kind.NUMBERED
    return Kind.TEXT


def _is_season(cell: str) -> bool:
    years = _TWO_YEARS.fullmatch(cell)
    return years is not None and int(years[2]) == (int(years[1]) + 1) % 100


def may_be_months(cells: Iterable[str]) -> bool:
    """Whether these are all seasons that an ordinary month among them would show to be months."""
    present = {cell.strip() for cell in cells if not patterns.is_missing(cell.strip())}
    return bool(present) and all(_is_season(cell) and 1 <= int(cell[-2:]) <= 12 for cell in present)


def kind_of_text(
    cells: Iterable[tuple[Kind | None, int]], use: Use = Use.AUTO, is_whole: bool = True
) -> Kind | None:
    """What a column holds, from the kind and the count of each distinct cell. None if only gaps.

    A word among numbers or dates is then an error, which whoever reads the cells reports.
    Cells are mostly distinct in any short piece of a column, so that counts only if it `is_whole`.
    """
    rows, distinct = Counter[Kind](), Counter[Kind]()
    for kind, count in cells:
        if kind and count:
            rows[kind] += count
            distinct[kind] += 1
    if not rows:
        return None

    def are_mostly_distinct(*kinds: Kind) -> bool:
        count = sum(distinct[kind] for kind in kinds)
        is_enough = is_whole and count >= _FEWEST_DISTINCT and use in (Use.AUTO, Use.NUMBER)
        return is_enough and 2 * count > rows.total()

    if rows[Kind.TIME] or use is Use.NUMBER:
        rows[Kind.TIME] += rows.pop(Kind.SEASON, 0) + rows.pop(Kind.PERIOD, 0)
    numbers = distinct[Kind.NUMBER] + distinct[Kind.MEASUREMENT] * (use is Use.AUTO)
    others = distinct.total() - numbers
    if 2 * rows[Kind.NUMBER] > rows.total() or numbers > max(others, _MOST_NUMERIC_LEVELS):
        return Kind.NUMBER
    if 2 * rows[Kind.TIME] > rows.total() or are_mostly_distinct(Kind.PERIOD):
        return Kind.TIME
    if are_mostly_distinct(*_BEGIN_WITH_NUMBERS):
        return Kind.NUMBER
    return Kind.BOOLEAN if rows[Kind.BOOLEAN] == rows.total() else Kind.TEXT


def words_for_numbers(name: str, first_cell: str) -> SumsqError:
    """For a column of nothing but words where numbers are needed: no one cell is at fault."""
    return SumsqError(
        f"Column {name!r} must hold numbers, but {first_cell}, and it seems to be all text. "
        "Convert it to numbers or dates, such as the codes of an ordered category. To cross two "
        "categories, write C(a):C(b) among the terms, or a^b among the effects."
    )


def category_of(name: str) -> str:
    return f"C({_in_formula(name)})"


def number_of(name: str) -> str:
    return f"number({_in_formula(name)})"


def number_or_category(name: str) -> str:
    """The remedy for cells that begin with a number, and go on."""
    return (
        f"Write {number_of(name)} for the number that each cell begins with, or "
        f"{category_of(name)} to make the column a category."
    )


def _in_formula(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
