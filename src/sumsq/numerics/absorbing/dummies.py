"""The dummies D of the absorbed effects: their columns, and some of their rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sumsq import kernels
from sumsq.kernels.layout import NO_SLOPE
from sumsq.numerics.block import ColumnView
from sumsq.numerics.column_arithmetic import parts_of, plus


class Dummies(NamedTuple):
    """Some rows of D."""

    codes: np.ndarray  # int32, effects × rows: the level of each
    slopes: Sequence[ColumnView] = ()  # the variables of all the effects' slopes, in order

    def take(self, rows: slice | np.ndarray) -> "Dummies":
        codes = np.array([own[rows] for own in self.codes])
        return Dummies(codes, [each.take(rows) for each in self.slopes])


class DummyTerm(NamedTuple):
    """An effect's levels, or one of its slopes. The fields are as in kernels/layout.py."""

    effect: int
    start: int
    levels: int
    slope: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.levels)


def dummy_terms(levels: Sequence[int], slopes: Sequence[int]) -> list[DummyTerm]:
    """Effect by effect, given how many levels and slopes each has."""
    terms: list[DummyTerm] = []
    start = first_slope = 0
    for effect, (count, own) in enumerate(zip(levels, slopes, strict=True)):
        for slope in (NO_SLOPE, *range(first_slope, first_slope + own)):
            terms.append(DummyTerm(effect, start, count, slope))
            start += count
        first_slope += own
    return terms


def whole_vectors(count: int) -> int:
    lanes = kernels.simd.LANES
    return -(-count // lanes) * lanes


def aligned(make: Callable[[int], np.ndarray], *shape: int) -> np.ndarray:
    """np.zeros or np.empty, at the start of a cache line. A vector across two is twice as slow."""
    count, line = math.prod(shape), kernels.simd.LINE
    floats = make(count + line)
    start = -floats.ctypes.data // floats.itemsize % line
    return floats[start : start + count].reshape(shape)


class DummyColumns(NamedTuple):
    """Each slope's variable is measured from one of its level's own values.

    That changes no fit, and spares a trend in Unix seconds from cancelling with its level.
    """

    terms: Sequence[DummyTerm]
    origins: Sequence[np.ndarray]  # for each slope, of each level

    @property
    def size(self) -> int:
        return self.terms[-1].columns.stop if self.terms else 0

    @property
    def slope_terms(self) -> list[DummyTerm]:
        return [term for term in self.terms if term.slope != NO_SLOPE]

    def of_effect(self, effect: int) -> list[DummyTerm]:
        return [term for term in self.terms if term.effect == effect]

    def entries(self, dummies: Dummies) -> np.ndarray:
        """The slopes' entries in D, as 2 × slopes × rows, with zeros to fill the last vector."""
        rows = dummies.codes.shape[1]
        entries = np.zeros((2, len(self.origins), whole_vectors(rows)))
        for term, variable in zip(self.slope_terms, dummies.slopes, strict=True):
            origins = self.origins[term.slope][dummies.codes[term.effect]]
            entries[:, term.slope, :rows] = parts_of(plus(variable, ColumnView(-origins)))
        return entries
