"""Any number of points in bounded memory, with the outliers kept."""

import math
from collections.abc import Sequence

import numpy as np

MOST_POINTS = 5_000
PICTURE = (320, 240)  # a cell is then no larger than a marker


class Cloud:
    """Every point while they are few. After that, one random point of each occupied cell of a grid.

    Cells are powers of two wide and start at 0. As the range grows they merge whole, so the counts
    stay exact in one pass. A point that is alone in its cell is never lost.
    """

    def __init__(self, fields: int, cells: Sequence[int] = PICTURE) -> None:
        self.points = np.empty((fields, 0))  # coordinates, and then whatever travels with them
        self.counts = np.empty(0, np.int64)  # how many each point stands for
        self.total = 0
        self.low = np.full(len(cells), np.inf)
        self.high = np.full(len(cells), -np.inf)
        self._cells = cells
        self._priorities = np.empty(0)  # random; a cell keeps its point with the lowest
        self._random = np.random.default_rng(0)

    @property
    def thinned(self) -> bool:
        return self.total > MOST_POINTS

    def add(self, *fields: np.ndarray) -> None:
        """Points with a coordinate that is not finite are left out."""
        new = np.array(fields, float)
        finite = np.isfinite(new[: len(self._cells)]).all(axis=0)
        new = new if finite.all() else new[:, finite]
        coordinates = new[: len(self._cells)]
        count = new.shape[1]
        self.low = np.minimum(self.low, coordinates.min(axis=1, initial=np.inf))
        self.high = np.maximum(self.high, coordinates.max(axis=1, initial=-np.inf))
        self.points = np.hstack([self.points, new])
        self.counts = np.append(self.counts, np.ones(count, np.int64))
        self._priorities = np.append(self._priorities, self._random.random(count))
        self.total += count
        if self.thinned:
            self._thin()

    def quantiles(self, shares: Sequence[float] | np.ndarray, field: int = 0) -> np.ndarray:
        """Of all the points added, to within a cell. Each is the value of some point."""
        return np.quantile(self.points[field], shares, weights=self.counts, method="inverted_cdf")

    def _thin(self) -> None:
        cell = np.zeros(len(self.counts), np.intp)  # each point's index in the flattened grid
        size = 1
        for values, low, high, most in zip(
            self.points, self.low, self.high, self._cells, strict=False
        ):
            width = max(high / most - low / most, math.ulp(max(abs(low), abs(high))))
            step = 2.0 ** math.ceil(math.log2(width))
            cell += (np.floor(values / step) - np.floor(low / step)).astype(np.intp) * size
            size *= most + 2  # the range may start and end part of the way through a cell
        lowest = np.ones(size)
        np.minimum.at(lowest, cell, self._priorities)
        winners = np.flatnonzero(self._priorities == lowest[cell])
        occupied, first = np.unique(cell[winners], return_index=True)
        self.counts = np.bincount(cell, self.counts)[occupied].astype(np.int64)
        kept = winners[first]
        self.points = self.points[:, kept]
        self._priorities = self._priorities[kept]
