"""The Gram matrix with no rounding at all."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import fmpz_mat

from sumsq.numerics.block import Block, ColumnView, Rows, Weighting
from sumsq.numerics.column_arithmetic import over, parts_of, times
from sumsq.ratios import Ratio, ratio_of_floats

# Products of slices this wide, summed over this many rows, are exact in float64.
_SLICE_BITS, _SLICE_ROWS = 20, 1 << 13

# A column's input rounding is the share of it that the rank test may disregard, or one of these.
NO_ROUNDING = 0.0
WHOLE_FLOATS = -1.0  # no rounding, but the column is judged by its spread, as in double-double


class ExactBlock(NamedTuple):
    """The rows that count, with every column of the model spelled out and the response last."""

    columns: Sequence[Ratio]
    weights: Ratio | None
    dropped: int
    rounding: Sequence[float]


class ExactMoments(NamedTuple):
    gram: np.ndarray  # of Fractions; the response is the last column
    sums: np.ndarray  # Σ w·x for each column, or empty if they were not asked for
    nobs: int
    dropped: int
    weight_sum: Fraction
    log_weights: float
    rounding: np.ndarray

    @classmethod
    def of(cls, block: ExactBlock, with_sums: bool = False) -> "ExactMoments":
        columns, weights = block.columns, block.weights
        rows = len(columns[0].numerators)
        weighted, weight_sum, log_weights = columns, Fraction(rows), 0.0
        if weights is not None:
            weighted = [product(column, weights) for column in columns]
            tops = weights.numerators.tolist()
            weight_sum = Fraction(sum(tops), weights.denominator)
            log_weights = math.fsum(map(math.log, tops)) - rows * math.log(weights.denominator)
        products = _integer_products(weighted, columns)
        gram = [
            [Fraction(products[i][j], a.denominator * b.denominator) for j, b in enumerate(columns)]
            for i, a in enumerate(weighted)
        ]
        sums = []
        if with_sums:
            sums = [Fraction(sum(each.numerators.tolist()), each.denominator) for each in weighted]
        return cls(
            gram=np.array(gram),
            sums=np.array(sums),
            nobs=rows,
            dropped=block.dropped,
            weight_sum=weight_sum,
            log_weights=log_weights,
            rounding=np.array(block.rounding),
        )

    def take(self, positions: Sequence[int]) -> "ExactMoments":
        chosen = list(positions)
        sums = self.sums[chosen] if len(self.sums) else self.sums
        gram = self.gram[np.ix_(chosen, chosen)]
        return self._replace(gram=gram, sums=sums, rounding=self.rounding[chosen])

    def merged(self, other: "ExactMoments") -> "ExactMoments":
        coarser = np.maximum(self.rounding, other.rounding)
        return ExactMoments(
            gram=self.gram + other.gram,
            sums=self.sums + other.sums,
            nobs=self.nobs + other.nobs,
            dropped=self.dropped + other.dropped,
            weight_sum=self.weight_sum + other.weight_sum,
            log_weights=self.log_weights + other.log_weights,
            rounding=np.where(coarser > 0, coarser, np.minimum(self.rounding, other.rounding)),
        )


def exact_moments_of(rows: Rows) -> ExactMoments:
    """Of blocks that are one matrix in double-double, taken as they are stored."""

    def step(moments: ExactMoments | None, block: Block) -> ExactMoments:
        ((high, low, _, _),) = block.views
        assert low is not None
        is_used, weights = ~np.isnan(high).any(axis=1), None
        if block.weights is not None:
            is_used &= block.weights > 0
            given = ColumnView(block.weights[is_used])
            if block.weighting is Weighting.ERRORS:
                given = over(ColumnView(np.ones(len(given.high))), times(given, given))
            weights = _ratio_of_parts(*parts_of(given))
        columns = list(map(_ratio_of_parts, high[is_used].T, low[is_used].T))
        new = ExactMoments.of(ExactBlock(columns, weights, 0, [NO_ROUNDING] * len(columns)), True)
        return moments.merged(new) if moments else new

    return rows.fold(step, ExactMoments.merged)


def _ratio_of_parts(high: np.ndarray, low: np.ndarray) -> Ratio:
    tops, bottom = ratio_of_floats(np.concatenate([high, low]))
    return Ratio(tops[: len(high)] + tops[len(high) :], bottom)


def peak(numerators: np.ndarray) -> int:
    return max(int(numerators.max(initial=0)), -int(numerators.min(initial=0)))


def product(a: Ratio, b: Ratio) -> Ratio:
    small = peak(a.numerators) * peak(b.numerators) < 2**63
    small = small and object not in (a.numerators.dtype, b.numerators.dtype)
    tops = a.numerators * b.numerators if small else a.numerators.astype(object) * b.numerators
    return Ratio(tops, a.denominator * b.denominator)


def _integer_products(left: Sequence[Ratio], right: Sequence[Ratio]) -> list[list[int]]:
    """The numerators' dot products. int64 is cut into slices that BLAS multiplies exactly."""
    if any(column.numerators.dtype == object for column in (*left, *right)):
        a = fmpz_mat([column.numerators.tolist() for column in left])
        b = a if left is right else fmpz_mat([column.numerators.tolist() for column in right])
        return [[int(cell) for cell in line] for line in (a * b.transpose()).tolist()]
    a_slices, a_places = _sliced(left)
    b_slices, b_places = (a_slices, a_places) if left is right else _sliced(right)
    sums = np.zeros((len(a_slices), len(b_slices)), object)
    for start in range(0, a_slices.shape[1], _SLICE_ROWS):
        rows = slice(start, start + _SLICE_ROWS)
        sums += (a_slices[:, rows] @ b_slices[:, rows].T).astype(np.int64)
    for places in (a_places, b_places):
        firsts = [at for at, place in enumerate(places) if place == 1]
        sums = np.add.reduceat(sums * np.array(places, object)[:, None], firsts).T
    return sums.tolist()


def _sliced(columns: Sequence[Ratio]) -> tuple[np.ndarray, list[int]]:
    """Cut int64 columns into slices of a few bits. Return those as floats, and place values."""
    slices, places = [], []
    for numerators, _ in columns:
        shifts = range(0, max(peak(numerators).bit_length(), 1), _SLICE_BITS)
        slices += [numerators >> shift & (1 << _SLICE_BITS) - 1 for shift in shifts[:-1]]
        slices.append(numerators >> shifts[-1])  # the top slice keeps the sign
        places += [1 << shift for shift in shifts]
    return np.array(slices, np.float64), places


def equilibrated(block: ExactBlock) -> ExactBlock:
    """The block with weights that give every row about the same size, for the rank test."""
    excess = np.zeros(len(block.columns[0].numerators), np.int64)
    for numerators, _ in block.columns[:-1]:
        bits = np.array([top.bit_length() for top in numerators.tolist()], np.int64)
        if bits.any():
            excess = np.maximum(excess, bits - int(np.quantile(bits[bits > 0], 1 / 3)))
    most = int(excess.max(initial=0))
    return block._replace(weights=Ratio(4 ** (most - excess).astype(object), 4**most))
