"""The levels of an effect or a clustering: a column's values, or several columns' combinations."""

from collections.abc import Sequence

import numpy as np

from sumsq.design.numbering import Levels, Numbering, are_integers
from sumsq.design.spec import match_levels, sorted_levels
from sumsq.linalg import Distinct
from sumsq.sources.base import Labels
from sumsq.sources.codes import recode


class EffectLevels:
    def __init__(self, columns: int) -> None:
        self.values = [Numbering() for _ in range(columns)]
        self._combinations = Distinct(columns) if columns > 1 else None
        # Once all rows are known: each number's place among the levels that the fit keeps, or -1.
        self.renumbering: np.ndarray | None = None

    @classmethod
    def of(cls, columns: Sequence[Labels]) -> "EffectLevels":
        """Level k is row k of these columns. Their levels may also list values that it has not."""
        levels = cls(len(columns))
        numbers = levels.add(columns)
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

    def columns(self) -> list[Labels]:
        """Each column's value at each level, by the levels' numbers as they were added."""
        combinations = self._combinations
        codes = [np.arange(len(self))] if combinations is None else combinations.keys.T
        return [Labels(own, values.levels) for own, values in zip(codes, self.values, strict=True)]

    def sorted(self, was_seen: np.ndarray) -> tuple[list[Labels], np.ndarray]:
        """The kept levels in order of their values, as columns for `of`; and the number of each.

        The columns also list the values of the other levels that `was_seen`: the singletons.
        """
        is_kept = was_seen if self.renumbering is None else self.renumbering >= 0
        columns = []
        for numbers, values, _ in self.columns():
            seen = np.unique(numbers[was_seen])
            levels, order = _in_order(values, seen)
            places = np.empty(len(values), np.int64)
            places[seen[order]] = np.arange(len(seen))
            columns.append(Labels(places[numbers[is_kept]], levels))
        order = np.lexsort([column.codes for column in reversed(columns)])
        return [column._replace(codes=column.codes[order]) for column in columns], order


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
