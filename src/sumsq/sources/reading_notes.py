"""What was skipped or reinterpreted, gathered from any thread or process and said once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from sumsq.errors import counted, listed


class Remark(NamedTuple):
    """A sentence about a column or a file. Those that differ only in the subject are joined."""

    before: str
    subject: str
    after: str


class EmptyRows(NamedTuple):
    file: str
    block: Hashable  # counted by block, so that a second pass adds nothing
    rows: int


ReadingNote = Remark | EmptyRows


class ReadingNotes:
    """A set of notes. Each operation on it is atomic, so threads need no lock."""

    def __init__(self) -> None:
        self._notes: set[ReadingNote] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadingNotes, ()  # a worker starts afresh, and sends its `entries` back

    def add(self, before: str, subject: str, after: str = ".") -> None:
        self._notes.add(Remark(before, subject, after))

    def count_empty_rows(self, file: str, block: Hashable, rows: int) -> None:
        self._notes.add(EmptyRows(file, block, rows))

    def entries(self) -> set[ReadingNote]:
        return self._notes.copy()

    def absorb(self, entries: Iterable[ReadingNote]) -> None:
        self._notes.update(entries)

    def sentences(self) -> list[str]:
        if not self._notes:
            return []
        subjects: dict[tuple[str, str], set[str]] = defaultdict(set)
        empty_rows: dict[tuple[str, Hashable], int] = defaultdict(int)
        for note in self.entries():
            if isinstance(note, Remark):
                subjects[note.before, note.after].add(note.subject)
            else:
                place = note.file, note.block
                empty_rows[place] = max(empty_rows[place], note.rows)
        if rows := sum(empty_rows.values()):
            files = {file for file, _ in empty_rows}
            subjects[f"Skipped {counted(rows, 'empty row')} in", "."] = files
        return sorted(
            f"{before} {listed(sorted(names), 5)}{after}".lstrip()
            for (before, after), names in subjects.items()
        )


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")
