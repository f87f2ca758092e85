"""Scores summed by cluster, in a form that merges across batches and machines."""

from collections.abc import Iterable, Sequence

import numpy as np

from sumsq.kernels.combine import scatter
from sumsq.sources.base import Labels
from sumsq.sources.held import Catalogue, compact, in_use

_BITS = 32  # a two-way cell's key holds its second cluster in the low bits


def summed(keys: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row of totals for each distinct key."""
    codes, distinct = compact(keys, int(keys.max(initial=0)) + 1)
    sums = np.zeros((len(distinct), totals.shape[1]))
    scatter(sums, codes, totals.T)
    return distinct, sums


class ClusterTotals:
    """For each cell of one or two clusterings: its summed scores, and last its count of rows."""

    def __init__(self, ways: int) -> None:
        self._catalogues = [Catalogue() for _ in range(ways)]
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(
        self, labels: Sequence[Labels], scores: Iterable[tuple[slice, np.ndarray]], rank: int
    ) -> None:
        coded = [in_use(each) for each in labels]
        codes, levels = coded[0]
        cells = [np.arange(len(levels))]
        if coded[1:]:
            more, count = coded[1][0], len(coded[1][1]) or 1
            codes, present = compact(codes.astype(np.int64) * count + more, len(levels) * count)
            cells = list(np.divmod(present, count))
        if all(found for _, found in coded):
            totals = np.zeros((len(cells[0]), rank + 1))
            for rows, values in scores:
                scatter(totals, codes[rows].astype(np.int64), values)
            self._take([found for _, found in coded], cells, totals)

    def _take(
        self, levels: Sequence[Iterable[object]], cells: list[np.ndarray], totals: np.ndarray
    ) -> None:
        keys = np.zeros(len(totals), np.int64)
        for catalogue, found, codes in zip(self._catalogues, levels, cells, strict=True):
            keys = keys << _BITS | catalogue(found)[codes]
        self._parts.append((keys, totals))
        if sum(len(keys) for keys, _ in self._parts) > 2 * len(self._parts[0][0]):
            self._parts = [self._whole()]

    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        return summed(*map(np.concatenate, zip(*self._parts, strict=True)))

    def _split(self, keys: np.ndarray) -> list[np.ndarray]:
        return list(np.divmod(keys, 1 << _BITS)) if self._catalogues[1:] else [keys]

    def merged(self, other: "ClusterTotals") -> "ClusterTotals":
        both = ClusterTotals(len(self._catalogues))
        for each in (self, other):
            if each._parts:
                keys, totals = each._whole()
                both._take([c.numbers for c in each._catalogues], each._split(keys), totals)
        return both

    def tables(self) -> list[np.ndarray]:
        """The clusters' totals for each way, and for two ways then those of their cells."""
        keys, totals = self._whole()
        used = totals[:, -1] > 0
        keys, totals = keys[used], totals[used, :-1]
        ways = (
            [summed(codes, totals)[1] for codes in self._split(keys)]
            if self._catalogues[1:]
            else []
        )
        return [*ways, totals]
