"""Exact quantiles in bounded memory. A pass counts the values in bins, and the next looks closer.

A value's key is its bits, turned so that keys sort as values do. A bin is the keys that share
their leading bits. With few distinct values each bin is one of them, and one pass is enough.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_BINS = 1 << 17
_ALL_BUT_SIGN = np.int64(2**63 - 1)


def _turned(bits: np.ndarray) -> np.ndarray:
    """From a float's bits to its key, and back. Negative floats sort in reverse of their bits."""
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


class Histogram(NamedTuple):
    shift: int  # the trailing bits that a bin ignores
    bins: np.ndarray  # ascending keys, so shifted
    counts: np.ndarray

    def merged(self, other: "Histogram") -> "Histogram":
        shift = max(self.shift, other.shift)
        bins = np.concatenate([each.bins >> (shift - each.shift) for each in (self, other)])
        order = np.argsort(bins, kind="stable")
        counts = np.concatenate([self.counts, other.counts])[order]
        return Histogram(shift, bins[order], counts).coarse_enough()

    def coarse_enough(self) -> "Histogram":
        """With each bin once, and no more of them than the limit."""
        if not len(self.bins):
            return self
        differences, more = (self.bins[1:] ^ self.bins[:-1]).view(np.uint64), 0
        while np.count_nonzero(starts := differences >= np.uint64(1 << more)) >= _MOST_BINS:
            more += 2
        places = np.append(0, np.flatnonzero(starts) + 1)
        counts = np.add.reduceat(self.counts, places)
        return Histogram(self.shift + more, self.bins[places] >> more, counts)


class QuantileSearch:
    """Give `narrow` the merged `histogram` of all the values, until the search `is_done`."""

    def __init__(self, probabilities: Sequence[float]) -> None:
        self._probabilities, self.rows, self.is_done = probabilities, 0, False
        self._shift, self._bins = 0, np.empty(0, np.int64)  # the bin of each value that is sought
        self._ranks = np.empty(0, np.int64)  # and its rank among the values in all those bins

    def histogram(self, values: np.ndarray) -> Histogram:
        keys = _turned((values + 0.0).view(np.int64))  # which makes one key of 0 and -0
        if self.rows:
            keys = keys[np.isin(keys >> self._shift, self._bins)]
        return Histogram(0, np.sort(keys), np.ones(len(keys), np.int64)).coarse_enough()

    def narrow(self, histogram: Histogram) -> None:
        ends = np.cumsum(histogram.counts)
        if not self.rows:
            self.rows = int(histogram.counts.sum())
            self._ranks = ranks_of(self._probabilities, self.rows)
        self.is_done = not (histogram.shift and self.rows)
        if self.rows:
            places = np.searchsorted(ends, self._ranks, side="right")
            self._shift, self._bins = histogram.shift, histogram.bins[places]
            passed_over = histogram.counts.copy()
            passed_over[places] = 0
            self._ranks = self._ranks - np.cumsum(passed_over)[places]

    def quantiles(self) -> list[float]:
        return interpolated(self._probabilities, self.rows, _turned(self._bins).view(np.float64))


def ranks_of(probabilities: Sequence[float], rows: int) -> np.ndarray:
    """The two order statistics, counted from 0, that each quantile lies between."""
    places = [1 + (rows - 1) * p for p in probabilities]
    return np.array([round_(place) - 1 for place in places for round_ in (math.floor, math.ceil)])


def interpolated(probabilities: Sequence[float], rows: int, values: np.ndarray) -> list[float]:
    """R's type 7, from the values at `ranks_of`."""
    shares = [(1 + (rows - 1) * p) % 1 for p in probabilities]
    pairs = zip(shares, values.reshape(-1, 2).tolist(), strict=True)
    return [low if low == high else (1 - h) * low + h * high for h, (low, high) in pairs]
