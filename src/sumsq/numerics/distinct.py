"""Numbers for distinct keys, in order of first appearance."""

import numpy as np

from sumsq import kernels


class Distinct:
    """A key is a row of `width` int32. Wider values take part by a view of their bits."""

    def __init__(self, width: int) -> None:
        self._known, self._count = np.empty((0, width), np.int32), 0
        self._table = np.full(1, -1, np.int32)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> np.ndarray:
        return self._known[: self._count]

    def add(self, keys: np.ndarray) -> np.ndarray:
        """The number of each key, which is new if the key is."""
        needed = self._count + len(keys)
        if needed > len(self._known):
            self._grow(needed)
        numbers, self._count = self._look_up(keys, self._count, adds=True)
        return numbers

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The number of each key, or -1."""
        return self._look_up(keys, self._count, adds=False)[0]

    def _look_up(self, keys: np.ndarray, count: int, adds: bool) -> tuple[np.ndarray, int]:
        keys = np.ascontiguousarray(keys, np.int32).reshape(len(keys), self._known.shape[1])
        numbers = np.empty(len(keys), np.int32)
        count = kernels.hashing.look_up(keys, self._table, self._known, count, adds, numbers)
        return numbers, count

    def _grow(self, needed: int) -> None:
        places = 1 << (needed * 3 // 2).bit_length()  # so the table is at most two thirds full
        known, self._table = self.keys, np.full(places, -1, np.int32)
        self._known = np.empty((places * 2 // 3, known.shape[1]), np.int32)
        self._look_up(known, 0, adds=True)
