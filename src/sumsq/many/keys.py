"""The keys of groups, in sorted order and with no Python object for each."""

from collections.abc import Sequence

import numpy as np

from sumsq.design.spec import sorted_levels
from sumsq.kernels.lanes import order_by
from sumsq.sources.base import Labels
from sumsq.sources.held import compact


def _ranked(labels: Labels) -> Labels:
    codes, levels, declared = labels
    if declared or not len(levels):
        return labels
    if isinstance(levels, np.ndarray):
        if (levels[1:] > levels[:-1]).all():
            return labels
        ranks, ordered = np.argsort(np.argsort(levels)), np.sort(levels)
    else:
        ordered = sorted_levels(levels)
        places = dict(zip(ordered, range(len(ordered)), strict=True))
        ranks = np.array([places[level] for level in levels])
    return Labels(np.append(ranks, -1)[codes], ordered)


def grouped(columns: Sequence[Labels]) -> tuple[np.ndarray, np.ndarray, list[Labels]]:
    """Rows by sorted key, leaving out missing keys; each group's bounds in them; its key columns."""
    ranked = [_ranked(column) for column in columns]
    codes, count = ranked[0].codes.astype(np.int64, copy=False), len(ranked[0].levels)
    for column in ranked[1:]:
        missing = (codes < 0) | (column.codes < 0)
        pairs = np.where(missing, 0, codes * len(column.levels) + column.codes)
        codes, present = compact(pairs, max(count * len(column.levels), 1))
        codes, count = np.where(missing, -1, codes), len(present)
    bounds, index = np.zeros(count + 2, np.int64), np.empty(len(codes), np.int64)
    order_by(np.require(codes, requirements="CW"), bounds, index)
    bounds = bounds[:-1]
    bounds = bounds[np.r_[True, bounds[1:] > bounds[:-1]]]
    firsts = index[bounds[:-1]]
    return index[: bounds[-1]], bounds, [Labels(c.codes[firsts], c.levels) for c in ranked]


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
