"""What a column in memory is read for, and how its faults are reported."""

import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.base import Use
from sumsq.sources.text import Verdict


def row_at(row: int, start: int = 0) -> str:
    return f"row {start + row}"


def is_a(value: object, library: str, *classes: str) -> bool:
    """isinstance without the import: a library that is not loaded has made no values."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, _classes(module, classes))


@cache
def _classes(module: ModuleType, names: tuple[str, ...]) -> tuple[type, ...]:
    return tuple(getattr(module, name) for name in names)


class Purpose(NamedTuple):
    name: str
    use: Use
    exact: bool
    locate: Callable[[int], str] = row_at
    # For a batch of a longer column: what the text of the whole column holds.
    verdicts: Callable[[str], Verdict] | None = None

    @property
    def wants_labels(self) -> bool:
        return self.use is not Use.AUTO and self.use is not Use.NUMBER

    def unusable(self, contents: str, remedy: str = "") -> SumsqError:
        remedy = remedy or "Convert it to one real number, date or piece of text for each row."
        return SumsqError(f"Column {self.name!r} holds {contents}. {remedy}")
