"""Numbers for a column's levels that hold across batches, however many the levels are."""

from collections.abc import Sequence

import numpy as np

from sumsq.linalg import Distinct
from sumsq.sources.base import Labels
from sumsq.sources.codes import Catalogue, recode, without_unused
from sumsq.sources.levels import Level

Levels = Sequence[Level] | np.ndarray


def are_integers(levels: Levels) -> bool:
    return isinstance(levels, np.ndarray) and levels.dtype == np.int64


def _as_keys(integers: Levels) -> np.ndarray:
    return np.ascontiguousarray(integers).view(np.int32).reshape(-1, 2)


def _as_list(levels: Levels) -> Sequence[Level]:
    return levels.tolist() if isinstance(levels, np.ndarray) else levels


class Numbering:
    """The first levels keep their codes, so a table in memory is never looked up.

    Later integers go through a compiled hash table, and any other levels through a `Catalogue`.
    """

    def __init__(self, first: Levels = ()) -> None:
        self._first = first
        self._integers: Distinct | None = None
        self._catalogue: Catalogue | None = None

    def __len__(self) -> int:
        if self._catalogue is not None:
            return len(self._catalogue.numbers)
        return len(self._first if self._integers is None else self._integers)

    @property
    def levels(self) -> Levels:
        if self._catalogue is not None:
            return list(self._catalogue.numbers)
        if self._integers is not None:
            return self._integers.keys.view(np.int64)[:, 0]
        return self._first

    def add(self, labels: Labels) -> np.ndarray:
        """The number of each row's level, which is new if the level is. -1 if it is missing."""
        if not len(self):
            self._first, self._integers, self._catalogue = labels.levels, None, None
        return self._numbers(labels, adds=True)

    def find(self, labels: Labels) -> np.ndarray:
        """The same, with -1 for a new level too. Threads may call this together."""
        return self._numbers(labels, adds=False)

    def _numbers(self, labels: Labels, adds: bool) -> np.ndarray:
        if labels.levels is self._first:
            return labels.codes
        if len(labels.levels) > len(labels.codes):
            labels = without_unused(labels)
        levels = labels.levels
        if not len(levels):
            return labels.codes
        if self._catalogue is None and are_integers(levels) and are_integers(self._first):
            if self._integers is None:
                integers = Distinct(2)
                integers.add(_as_keys(self._first))
                self._integers = integers
            look_up = self._integers.add if adds else self._integers.find
            return recode(labels.codes, look_up(_as_keys(levels)))
        if self._catalogue is None:
            catalogue = Catalogue()
            catalogue(_as_list(self.levels))
            self._catalogue = catalogue
        catalogued = self._catalogue if adds else self._catalogue.find
        return recode(labels.codes, catalogued(_as_list(levels)))
