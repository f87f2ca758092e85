"""The request for one column: what it is read as, and how its faults are reported."""

from collections.abc import Callable
from typing import NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.base import Use
from sumsq.sources.text_rule import Verdict


def row_at(row: int, start: int = 0) -> str:
    return f"row {start + row}"


class ColumnRequest(NamedTuple):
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
