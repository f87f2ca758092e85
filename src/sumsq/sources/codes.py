"""Renumbering the codes of levels, within a batch and across batches."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from sumsq.sources.base import Labels
from sumsq.sources.levels import common_type


class Catalogue:
    """Gives each level a number that holds across batches, in order of first appearance.

    Where batches differ in type, the levels take the type that the joined column would have.
    """

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self._types: set[type] = set()

    def __call__(self, levels: Iterable[Any]) -> np.ndarray:
        levels = list(levels)
        if types := set(map(type, levels)) - self._types:
            self._types |= types
            self.numbers = dict(zip(self._converted(self.numbers), itertools.count()))
        known = self.numbers
        numbers = [known.setdefault(level, len(known)) for level in self._converted(levels)]
        return np.array(numbers, np.int64)

    def find(self, levels: Iterable[Any]) -> np.ndarray:
        """The number of each level, or -1 if it has none."""
        return np.array([self.numbers.get(each, -1) for each in self._converted(levels)], np.int64)

    def _converted(self, levels: Iterable[Any]) -> Iterable[Any]:
        convert = common_type(self._types)
        return levels if convert is None else map(convert, levels)


def recode(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """table[codes], where the code -1 of a missing cell stays -1."""
    return np.concatenate([table, np.array([-1], np.int8)]).take(codes)


def without_gaps(is_used: np.ndarray) -> np.ndarray:
    """The table for `recode` that numbers the used codes in turn, and gives the others -1."""
    return np.where(is_used, np.cumsum(is_used) - 1, -1)


def compact(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumber codes below `count` to leave no gaps. Return them, and the old code of each new."""
    if count > 4 * len(codes) + 1024:
        present, codes = np.unique(codes, return_inverse=True)
        return codes, present
    seen = np.zeros(count, bool)
    seen[codes] = True
    if seen.all():
        return codes, np.arange(count)
    return (np.cumsum(seen) - 1)[codes], np.flatnonzero(seen)


def without_unused(labels: Labels) -> Labels:
    """Only the levels that some row has."""
    codes, levels = labels.codes, labels.levels
    if (top := codes.max(initial=-1)) < 0:
        return Labels(codes, levels[:0])
    is_missing = codes < 0 if codes.min() < 0 else None
    codes, present = compact(
        codes if is_missing is None else np.where(is_missing, top, codes), len(levels)
    )
    if is_missing is not None:
        codes = np.where(is_missing, -1, codes)
    if isinstance(levels, np.ndarray):
        return Labels(codes, levels[present])
    return Labels(codes, [levels[code] for code in present.tolist()])


def in_use(labels: Labels) -> tuple[np.ndarray, list[Any]]:
    """Codes with no gaps, and their levels. Missing cells take any code."""
    codes, levels, _ = without_unused(labels)
    codes = np.maximum(codes, 0) if codes.min(initial=0) < 0 else codes
    return codes, levels.tolist() if isinstance(levels, np.ndarray) else list(levels)
