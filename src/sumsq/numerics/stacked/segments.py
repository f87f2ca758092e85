"""Rows in consecutive segments: segment k has the places from bounds[k] to bounds[k + 1]."""

from functools import cached_property

import numpy as np

from sumsq.kernels.lanes import order_by
from sumsq.numerics.block import Block, ColumnView
from sumsq.threads import ordered_map


class RowGroups:
    """Rows sorted by a code below `count`, with a segment for each of the `codes` that occur.

    Rows whose code is -1 have no group, and come after the last.
    """

    def __init__(self, row_codes: np.ndarray, count: int) -> None:
        bounds = np.zeros(count + 3, np.int64)
        self.places = np.empty(len(row_codes), np.int64)  # of each row
        order_by(np.ascontiguousarray(row_codes, np.int64), bounds, self.places)
        self.codes = np.flatnonzero(bounds[1 : count + 1] > bounds[:count])
        self.bounds = bounds[np.append(self.codes, count)]

    @cached_property
    def index(self) -> np.ndarray:
        """The row at each place."""
        index = np.empty_like(self.places)
        index[self.places] = np.arange(len(index))
        return index[: self.bounds[-1]]

    @property
    def ungrouped(self) -> int:
        return len(self.places) - int(self.bounds[-1])

    def placed(self, column: np.ndarray) -> np.ndarray:
        """A column's cells in their places. Scattering misses the cache less than gathering."""
        placed = np.empty(len(column), column.dtype)
        placed[self.places] = column
        return placed

    def arranged(self, block: Block, cores: int) -> Block:
        """The block's rows in their places."""
        place = self.placed

        def place_view(view: ColumnView) -> ColumnView:
            low = None if view.low is None else place(view.low)
            return view._replace(high=place(view.high), low=low)

        views = list(ordered_map(place_view, block.views, cores))
        weights = None if block.weights is None else place(block.weights)
        return block._replace(views=views, weights=weights)


def bounds_of(sizes: np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(sizes)]


def joined_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """range(starts[k], stops[k]) for each k, end to end."""
    bounds = bounds_of(stops - starts)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], stops - starts)


def shares(sizes: np.ndarray, most: int) -> list[slice]:
    """Cut items into consecutive runs whose sizes add up to little more than `most`."""
    if 0 < sizes.sum() < most:
        return [slice(0, len(sizes))]
    starts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // most, prepend=-1)).tolist()
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], len(sizes)], strict=False)]
