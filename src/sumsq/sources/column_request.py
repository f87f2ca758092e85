"""The request for one column: what it is read as, and how its faults are reported."""

from collections.abc import Callable
from typing import NamedTuple

from sumsq.errors import SumsqError
from sumsq.sources.base import Labels, Use
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.text_rule import Verdict

LABEL_USES = frozenset({Use.CATEGORY, Use.LABEL, Use.TEXT})


def row_at(row: int, start: int = 0) -> str:
    return f"row {start + row}"


class ColumnRequest(NamedTuple):
    name: str
    use: Use
    exact: bool
    locate: Callable[[int], str] = row_at
    judge: "Judge | None" = None  # None where the cells at hand are the whole column
    notes: ReadingNotes | None = None

    def note(self, before: str, after: str = ".") -> None:
        if self.notes is not None:
            self.notes.add(before, self.name, after)

    @property
    def wants_labels(self) -> bool:
        return self.use in LABEL_USES

    def unusable(self, contents: str, remedy: str = "") -> SumsqError:
        remedy = remedy or "Convert it to one real number, date or piece of text for each row."
        return SumsqError(f"Column {self.name!r} holds {contents}. {remedy}")


# Given a batch of text that may spell values: what the whole of its column holds.
Judge = Callable[[Labels, ColumnRequest], Verdict]
