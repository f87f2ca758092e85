"""A Gram matrix about the means, whose cells are formed only when they are asked for.

A lasso reads just the rows of the columns that enter, which may be few of thousands.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from sumsq import kernels

_BAND_ROWS = 128


class CentredGram(Protocol):
    def cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Double-double, 2 × rows × columns."""


class GramOfRecord(NamedTuple):
    """(G - sums·meansᵀ)·units·unitsᵀ, for the columns at `places` of a record."""

    record: np.ndarray
    places: np.ndarray
    sums: np.ndarray  # high parts, low parts, and then the units
    means: np.ndarray  # likewise

    def cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        out = np.empty((2, len(rows), len(columns)))
        kernels.recentring.gather(self.record, self.places[rows], self.places[columns], out)
        sums, means = self.sums.take(rows, axis=1), self.means.take(columns, axis=1)
        kernels.recentring.centre(out, sums, means)
        return out


class FormedGram(NamedTuple):
    """One whose cells have all been formed, since they will be read many times."""

    square: np.ndarray

    def cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.square.take(rows, axis=1).take(columns, axis=2)


class GramOfOtherRows(NamedTuple):
    """A fold's training set: whole - part - left·rightᵀ. The last term recentres it."""

    whole: CentredGram
    part: CentredGram
    left: np.ndarray
    right: np.ndarray

    def cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        whole, out = self.whole.cells(rows, columns), self.part.cells(rows, columns)
        left, right = self.left.take(rows, axis=1), self.right.take(columns, axis=1)
        kernels.recentring.complement(whole, left, right, out)
        return out


def lower_bands(gram: CentredGram, columns: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Rows start:stop of some columns' matrix, as far as column `stop`, in float64.

    These cover the lower triangle, which is how a record lies in memory.
    """
    for start in range(0, len(columns), _BAND_ROWS):
        stop = min(start + _BAND_ROWS, len(columns))
        yield start, stop, gram.cells(columns[start:stop], columns[:stop])[0]
