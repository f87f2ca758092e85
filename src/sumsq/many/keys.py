"""The keys of groups, in sorted order and with no Python object for each."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from sumsq.design.spec import sorted_levels
from sumsq.kernels.lanes import order_by
from sumsq.numerics.block import Block, ColumnView
from sumsq.sources.base import Batch, Labels, Use
from sumsq.sources.codes import compact
from sumsq.sources.levels import of_one_type
from sumsq.threads import ordered_map


def _ranked(labels: Labels) -> Labels:
    codes, levels, declared = labels
    if declared or not len(levels):
        return labels
    if isinstance(levels, np.ndarray):
        if (levels[1:] > levels[:-1]).all():
            return labels
        return Labels(np.append(np.argsort(np.argsort(levels)), -1)[codes], np.sort(levels))
    levels = of_one_type(levels)
    ordered = sorted_levels(levels)
    places = dict(zip(ordered, range(len(ordered)), strict=True))
    ranks = np.array([places[level] for level in levels])
    return Labels(np.append(ranks, -1)[codes], ordered)


class Grouping:
    """Rows sorted by key: group k has the places from bounds[k] to bounds[k + 1].

    Rows with a missing key come after the last group.
    """

    def __init__(self, columns: Sequence[Labels]) -> None:
        ranked = [_ranked(column) for column in columns]
        codes, count = ranked[0].codes, len(ranked[0].levels)
        key_codes = [np.arange(count)]
        for column in ranked[1:]:
            missing, width = (codes < 0) | (column.codes < 0), max(len(column.levels), 1)
            pairs = np.where(missing, 0, codes.astype(np.int64) * width + column.codes)
            codes, present = compact(pairs, max(count, 1) * width)
            key_codes = [
                *(np.append(each, 0)[present // width] for each in key_codes),
                present % width,
            ]
            codes, count = np.where(missing, -1, codes), len(present)
        bounds, self.places = np.zeros(count + 3, np.int64), np.empty(len(codes), np.int64)
        order_by(np.ascontiguousarray(codes, np.int64), bounds, self.places)
        used = np.flatnonzero(np.diff(bounds[: count + 1]))
        self.bounds = bounds[np.append(used, count)]
        self.keys = [Labels(c[used], r.levels) for c, r in zip(key_codes, ranked, strict=True)]

    @cached_property
    def index(self) -> np.ndarray:
        """The row at each place."""
        index = np.empty_like(self.places)
        index[self.places] = np.arange(len(index))
        return index[: self.bounds[-1]]

    @property
    def keyless(self) -> int:
        return len(self.places) - int(self.bounds[-1])

    def arranged(self, block: Block, cores: int) -> Block:
        """The block's rows in their places. Scattering misses the cache less than gathering."""

        def place(column: np.ndarray | None) -> Any:
            if column is None:
                return None
            placed = np.empty(len(column), column.dtype)
            placed[self.places] = column
            return placed

        def place_run(run: ColumnView) -> ColumnView:
            return run._replace(high=place(run.high), low=place(run.low))

        runs = list(ordered_map(place_run, block.views, cores))
        return block._replace(views=runs, weights=place(block.weights))


def keys_of(batch: Batch, names: tuple[str, ...]) -> list[Labels]:
    return [cast(Labels, batch.columns[name, Use.LABEL]) for name in names]


def values_of(column: Labels) -> list[object]:
    if isinstance(column.levels, np.ndarray):
        return column.levels[column.codes].tolist()
    return [column.levels[code] for code in column.codes.tolist()]


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranges laid end to end, the range that each entry is from, and their new bounds."""
    bounds = np.r_[0, np.cumsum(stops - starts)]
    owners = np.repeat(np.arange(len(starts)), stops - starts)
    return np.arange(bounds[-1]) + (starts - bounds[:-1])[owners], owners, bounds


def rounds(sizes: np.ndarray, most: int) -> list[slice]:
    """Cut items into consecutive runs whose sizes add up to little more than `most`."""
    starts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // most, prepend=-1)).tolist()
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], len(sizes)], strict=False)]
