"""What was skipped or reinterpreted, gathered from any thread and said once."""

import threading
from collections.abc import Hashable
from typing import Any

from sumsq.errors import counted, listed


class ReadingNotes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._subjects: dict[tuple[str, str], set[str]] = {}
        self._empty_rows: dict[tuple[str, Hashable], int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadingNotes, ()

    def add(self, before: str, subject: str, after: str = ".") -> None:
        """Note a sentence about a column or a file. Those that differ only in it are joined."""
        with self._lock:
            self._subjects.setdefault((before, after), set()).add(subject)

    def count_empty_rows(self, file: str, block: Hashable, rows: int) -> None:
        """The count is kept by block, so that a second pass adds nothing."""
        with self._lock:
            self._empty_rows[file, block] = rows

    def entries(self) -> list[Any]:
        """The notes as plain data, for the way back from another process."""
        return [(self._subjects, self._empty_rows)] if self._subjects or self._empty_rows else []

    def absorb(self, entries: list[Any]) -> None:
        with self._lock:
            for subjects, empty_rows in entries:
                self._empty_rows |= empty_rows
                for sentence, names in subjects.items():
                    self._subjects.setdefault(sentence, set()).update(names)

    def sentences(self) -> list[str]:
        with self._lock:
            subjects = dict(self._subjects)
            if rows := sum(self._empty_rows.values()):
                files = {file for file, _ in self._empty_rows}
                subjects[f"Skipped {counted(rows, 'empty row')} in", "."] = files
            return sorted(
                f"{before} {listed(sorted(names), 5)}{after}".lstrip()
                for (before, after), names in subjects.items()
            )


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")
