"""The levels of an effect or a clustering: a column's values, or several columns' combinations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.numbering import Levels, Numbering, are_integers
from sumsq.design.spec import sorted_levels
from sumsq.linalg import Distinct
from sumsq.sources.base import Labels
from sumsq.sources.codes import recode
from sumsq.sources.levels import match_levels


class SortedLevels(NamedTuple):
    columns: list[Labels]  # each one's value at each kept level; it lists the singletons' too
    order: np.ndarray  # the number of each of those levels
    singleton_cells: np.ndarray  # the codes of the dropped combinations, a row for each column


class EffectLevels:
    def __init__(self, columns: int) -> None:
        self.values = [Numbering() for _ in range(columns)]
        self._combinations = Distinct(columns) if columns > 1 else None
        # Once all rows are known: each number's place among the levels that the fit keeps, or -1.
        self.renumbering: np.ndarray | None = None

    @classmethod
    def of(cls, columns: Sequence[Labels], singleton_cells: np.ndarray) -> "EffectLevels":
        """Level k is row k of these columns. The arguments are as in `SortedLevels`."""
        levels = cls(len(columns))
        numbers = levels.add(columns)
        if singleton_cells.size:
            pairs = zip(columns, singleton_cells, strict=True)
            levels.add([column._replace(codes=codes) for column, codes in pairs])
        levels.renumbering = np.full(len(levels), -1)
        levels.renumbering[numbers] = np.arange(len(numbers))
        return levels

    def __len__(self) -> int:
        return len(self.values[0] if self._combinations is None else self._combinations)

    def add(self, columns: Sequence[Labels]) -> np.ndarray:
        """The number of each row's level. A row with a missing cell gets one of no meaning."""
        numbers = [own.add(column) for own, column in zip(self.values, columns, strict=True)]
        if self._combinations is None:
            return numbers[0]
        return self._combinations.add(np.column_stack(numbers))

    def find(self, columns: Sequence[Labels]) -> np.ndarray:
        """The same, but -1 where a cell is missing, or the fit has no such level."""
        return self.level_of(list(map(matched, self.values, columns)))

    def level_of(self, numbers: list[np.ndarray]) -> np.ndarray:
        """Given the number of each column's value."""
        if self._combinations is not None:
            numbers = [self._combinations.find(np.column_stack(numbers))]
        return numbers[0] if self.renumbering is None else recode(numbers[0], self.renumbering)

    def is_new_cell(self, numbers: list[np.ndarray]) -> np.ndarray:
        """Where each column's value is known, but not even a singleton had them together."""
        if self._combinations is None:
            return np.zeros(len(numbers[0]), bool)
        cells = np.column_stack(numbers)
        return (self._combinations.find(cells) < 0) & (cells.min(axis=1) >= 0)

    def columns(self) -> list[Labels]:
        """Each column's value at each level, by the levels' numbers as they were added."""
        combinations = self._combinations
        codes = [np.arange(len(self))] if combinations is None else combinations.keys.T
        return [Labels(own, values.levels) for own, values in zip(codes, self.values, strict=True)]

    def sorted(self, was_seen: np.ndarray) -> SortedLevels:
        """The kept levels in order of their values. Others that `was_seen` are singletons."""
        is_kept = was_seen if self.renumbering is None else self.renumbering >= 0
        # The singletons of one column are known by their values alone.
        is_dropped_cell = was_seen & ~is_kept & (self._combinations is not None)
        columns, dropped = [], []
        for numbers, values, _ in self.columns():
            seen = np.unique(numbers[was_seen])
            levels, order = _in_order(values, seen)
            places = np.empty(len(values), np.int64)
            places[seen[order]] = np.arange(len(seen))
            columns.append(Labels(places[numbers[is_kept]], levels))
            dropped.append(places[numbers[is_dropped_cell]])
        order = np.lexsort([column.codes for column in reversed(columns)])
        columns = [column._replace(codes=column.codes[order]) for column in columns]
        return SortedLevels(columns, order, np.unique(dropped, axis=1))


def _in_order(levels: Levels, chosen: np.ndarray) -> tuple[Levels, np.ndarray]:
    if isinstance(levels, np.ndarray):
        order = np.argsort(levels[chosen])
        return levels[chosen][order], order
    places = {levels[number]: place for place, number in enumerate(chosen.tolist())}
    ordered = sorted_levels(places)
    return ordered, np.array([places[level] for level in ordered], np.int64)


def matched(numbering: Numbering, column: Labels) -> np.ndarray:
    """As `numbering.find`, but a file's text may stand for a typed value."""
    numbers = numbering.find(column)
    if numbers is column.codes or not (is_new := (numbers < 0) & (column.codes >= 0)).any():
        return numbers
    levels = numbering.levels
    if not (are_integers(levels) and are_integers(column.levels)):
        codes, rows = np.unique(column.codes[is_new], return_inverse=True)
        found, known = (np.asarray(each, object) for each in (column.levels, levels))
        numbers = numbers.copy()
        numbers[is_new] = np.array(match_levels(found[codes], known.tolist()))[rows]
    return numbers
