"""The periods of a panel: the distinct times of its rows, numbered from the earliest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.columns import numbers_in
from sumsq.sources.base import Batch, Numbers, Use
from sumsq.sources.batches import absent, joined
from sumsq.sources.codes import compact
from sumsq.sources.factorize import factorize


class Periods(NamedTuple):
    column: str
    times: Numbers  # distinct and ascending

    @property
    def keys(self) -> np.ndarray:
        return self.times.values

    def take(self, periods: np.ndarray) -> "Periods":
        return self._replace(times=self.times._replace(values=self.keys[periods]))

    def numbers(self, batch: Batch) -> np.ndarray:
        """Each row's period. A row at another time takes any."""
        found, codes = periods_in(batch, self.column)
        known, wanted = np.split(_end_to_end([self, found]).values, [len(self.keys)])
        return np.minimum(np.searchsorted(known, wanted), len(known) - 1)[codes]


def periods_in(batch: Batch, column: str) -> tuple[Periods, np.ndarray]:
    """A batch's periods, and each row's. A missing time counts as 0, for the caller to drop."""
    return _numbered(column, numbers_in(batch, column))


def united(parts: Sequence[Periods]) -> tuple[Periods, np.ndarray]:
    """The periods of all the parts, and the new numbers of theirs, one part after another."""
    return _numbered(parts[0].column, _end_to_end(parts))


def _end_to_end(parts: Sequence[Periods]) -> Numbers:
    """In one type and unit, where the batches of a file differ in those."""
    column = parts[0].column
    batches = [Batch(len(each.keys), {(column, Use.NUMBER): each.times}, str) for each in parts]
    return numbers_in(joined(batches), column)


def _numbered(column: str, times: Numbers) -> tuple[Periods, np.ndarray]:
    """As np.unique with its inverse, but only the distinct times are sorted."""
    gaps = absent(times)
    values = np.where(gaps, 0, times.values) if np.any(gaps) else times.values
    labels = factorize(values)
    codes, present = compact(labels.codes, len(labels.levels))
    distinct = np.empty(len(present), values.dtype)
    distinct[codes] = values
    ascending, ranks = np.unique(distinct, return_inverse=True)
    return Periods(column, times._replace(values=ascending, missing=None, ratio=None)), ranks[codes]
