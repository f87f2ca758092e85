"""The keys of groups, in sorted order and with no Python object for each."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from sumsq.design.spec import sorted_levels
from sumsq.linalg.stacked import RowGroups
from sumsq.sources.base import Labels
from sumsq.sources.codes import compact, recode
from sumsq.sources.levels import match_levels, of_one_type


def _ranked(labels: Labels) -> Labels:
    """The same column, with its levels in order."""
    codes, levels = labels.codes, labels.levels
    if labels.declared or not len(levels):
        return labels
    if isinstance(levels, np.ndarray):
        if (levels[1:] > levels[:-1]).all():
            return labels
        return Labels(recode(codes, np.argsort(np.argsort(levels))), np.sort(levels))
    levels = of_one_type(levels)
    ordered = sorted_levels(levels)
    places = dict(zip(ordered, range(len(ordered)), strict=True))
    ranks = np.array([places[level] for level in levels])
    return Labels(recode(codes, ranks), ordered)


class Grouping(RowGroups):
    """Rows sorted by the values in some columns. `keys` has those columns' value for each group."""

    def __init__(self, columns: Sequence[Labels]) -> None:
        ranked = [_ranked(column) for column in columns]
        codes, count = ranked[0].codes, len(ranked[0].levels)
        key_codes = [np.arange(count)]
        for column in ranked[1:]:  # number the pairs of an earlier key and a level that occur
            missing, width = (codes < 0) | (column.codes < 0), max(len(column.levels), 1)
            pairs = np.where(missing, 0, codes.astype(np.int64) * width + column.codes)
            codes, present = compact(pairs, max(count, 1) * width)
            key_codes = [np.append(each, 0)[present // width] for each in key_codes]
            key_codes.append(present % width)
            codes, count = np.where(missing, -1, codes), len(present)
        super().__init__(codes, count)
        self.keys = [
            Labels(own[self.codes], column.levels)
            for own, column in zip(key_codes, ranked, strict=True)
        ]


def values_of(column: Labels) -> list[object]:
    if isinstance(column.levels, np.ndarray):
        return column.levels[column.codes].tolist()
    return [column.levels[code] for code in column.codes.tolist()]


def key_at(columns: Iterable[Labels], row: int) -> list[object]:
    return [values_of(column._replace(codes=column.codes[[row]]))[0] for column in columns]


def rows_by_fit(fits: np.ndarray, is_wanted: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each wanted fit that has any. `fits` has each row's, or -1."""
    wanted = np.where(is_wanted, np.arange(len(is_wanted)), -1)
    groups = RowGroups(recode(fits, wanted), len(wanted))
    spans = itertools.pairwise(groups.bounds.tolist())
    found = zip(groups.codes.tolist(), spans, strict=True)
    return {fit: groups.index[start:stop] for fit, (start, stop) in found}


def find_keys(known: Sequence[Labels], found: Sequence[Labels]) -> np.ndarray:
    """For each row of `found`, the one row of `known` with the same values, or -1."""
    known_codes = found_codes = np.zeros(1, np.int64)  # number the keys, a column at a time
    count = 1
    for way, (own, column) in enumerate(zip(known, found, strict=True)):
        width = len(own.levels)
        places = np.array(match_levels(_listed(column.levels), _listed(own.levels)), np.int64)
        pairs, known_codes = np.unique(known_codes * width + own.codes, return_inverse=True)
        if way == 0:
            found_codes = recode(column.codes, _places_in(pairs, places, width))
        else:
            codes = recode(column.codes, places)
            is_unknown = (found_codes < 0) | (codes < 0)
            found_pairs = np.where(is_unknown, -1, found_codes * width + codes)
            found_codes = _places_in(pairs, found_pairs, count * width)
        count = len(pairs)
    return recode(found_codes, np.argsort(known_codes))


def _listed(levels: Sequence[object] | np.ndarray) -> Sequence[object]:
    return levels.tolist() if isinstance(levels, np.ndarray) else levels


def _places_in(ascending: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """The place of each code, or -1. All are below `count`."""
    if count <= 4 * len(codes) + 1024:
        table = np.full(count, -1)
        table[ascending] = np.arange(len(ascending))
        return recode(codes, table)
    places = np.searchsorted(ascending, codes).clip(max=len(ascending) - 1)
    return np.where(ascending[places] == codes, places, -1)
