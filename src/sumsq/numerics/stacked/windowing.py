"""Which rows each window holds, and how their weights fall with age."""

import decimal
import functools
import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.kernels import ages
from sumsq.kernels.rolling import MOST_HALF_LIVES


class Span(NamedTuple):
    """A length along some series, in the units of `ticks`, which has a uint64 for each row."""

    ticks: np.ndarray
    length: Fraction

    def starts(self, bounds: np.ndarray) -> np.ndarray:
        """For each row, the first one of its series whose age is less than the length."""
        starts = np.empty(len(self.ticks), np.int64)
        oldest = np.uint64(min(math.ceil(self.length), 2**64) - 1)
        ages.find_starts(self.ticks, bounds, oldest, starts)
        return starts

    def halvings(self, window: slice) -> np.ndarray:
        """The age of each row of a window, with this length for the unit."""
        ticks = self.ticks[window]
        return (ticks[-1] - ticks) / float(self.length)


class Decay(NamedTuple):
    """Weights that halve with age, as their roots. See `ages.root_weights`."""

    roots: np.ndarray
    error: float  # a bound on the relative error of any of them

    @classmethod
    def of(cls, halflife: Span, starts: np.ndarray) -> "Decay":
        # Below this length a window holds only ties, whose weights are 1 at any rate.
        rate = 1 / (2 * max(halflife.length, Fraction(1, MOST_HALF_LIVES)))
        roots = np.empty((len(starts), 3))
        ages.root_weights(halflife.ticks, starts, _in_two_parts(rate), _powers_of_two(), roots)
        # The series for the exponential is off by under 2e-28, and its argument by 8u² of itself.
        return cls(roots, 2e-28 + 1e-31 * float(roots[:, 2].max()))

    def take(self, rows: np.ndarray) -> "Decay":
        return self._replace(roots=self.roots[rows])


class Windowing(NamedTuple):
    """Windows of up to `length` rows. Series k has the rows from bounds[k] to bounds[k + 1]."""

    bounds: np.ndarray
    length: int
    earliest: np.ndarray | None = None  # each row's window's first row, where time limits it
    fitted: np.ndarray | None = None  # the rows whose windows are fitted, where not all are
    decay: Decay | None = None

    @classmethod
    def of(
        cls, bounds: np.ndarray, length: int, span: Span | None, halflife: Span | None, step: int
    ) -> "Windowing":
        earliest = None if span is None else span.starts(bounds)
        decay = fitted = None
        if halflife is not None:
            reach = halflife._replace(length=MOST_HALF_LIVES * halflife.length).starts(bounds)
            earliest = reach if earliest is None else np.maximum(earliest, reach)
            decay = Decay.of(halflife, earliest)
        if earliest is not None and length < bounds[-1]:
            earliest = np.maximum(earliest, np.arange(1 - length, bounds[-1] + 1 - length))
        if step > 1:
            counts = -(-np.diff(bounds) // step)
            numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            fitted = np.repeat(bounds[:-1], counts) + step * numbers
        return cls(bounds, length, earliest, fitted, decay)

    @property
    def is_regular(self) -> bool:
        """Whether each row ends a window of `length` rows, with no decay."""
        return self.earliest is None and self.fitted is None

    @property
    def fits(self) -> int:
        return int(self.bounds[-1]) if self.fitted is None else len(self.fitted)

    def last_rows(self, fits: np.ndarray) -> np.ndarray:
        return fits if self.fitted is None else self.fitted[fits]

    def series_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def starts(self, last_rows: np.ndarray) -> np.ndarray:
        """Where the windows that end at these rows begin."""
        if self.earliest is not None:
            return self.earliest[last_rows]
        return np.maximum(self.bounds[self.series_of(last_rows)], last_rows - self.length + 1)


def _in_two_parts(number: Fraction) -> tuple[float, float]:
    high = float(number)
    return high, float(number - Fraction(high))


@functools.cache
def _powers_of_two() -> np.ndarray:
    """The tables that `ages.root_weights` reads."""
    context, tables = decimal.Context(prec=45), []
    for parts in (ages.TABLE_SIZE, ages.TABLE_SIZE**2):
        ratios = [context.power(2, context.divide(1, parts))] * (ages.TABLE_SIZE - 1)
        powers = itertools.accumulate(ratios, context.multiply, initial=decimal.Decimal(1))
        tables.append([_in_two_parts(Fraction(power)) for power in powers])
    return np.array(tables)
