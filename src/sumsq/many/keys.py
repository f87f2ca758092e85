"""The keys of groups, in sorted order and with no Python object for each."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from sumsq.design.spec import sorted_levels
from sumsq.linalg.stacked import RowGroups
from sumsq.sources.base import Batch, Labels, Use
from sumsq.sources.codes import compact, recode
from sumsq.sources.levels import of_one_type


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


def keys_of(batch: Batch, names: tuple[str, ...]) -> list[Labels]:
    return [cast(Labels, batch.columns[name, Use.LABEL]) for name in names]


def values_of(column: Labels) -> list[object]:
    if isinstance(column.levels, np.ndarray):
        return column.levels[column.codes].tolist()
    return [column.levels[code] for code in column.codes.tolist()]
