"""Linear functions cᵀb + k of the coefficients, with c and k kept to about 32 digits.

In a cubic in calendar year, the terms of cᵀb are 1e8 times their sum, so float64 weights would
leave half the digits.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.linalg.combinations import CoefficientChanges, Combinations, lengths
from sumsq.linalg.null_space import NullSpace
from sumsq.linalg.whitening import whitening_rows
from sumsq.numerics.block import ColumnView
from sumsq.numerics.column_arithmetic import over, parts_of, plus, times
from sumsq.numerics.projecting import double_double, matmul
from sumsq.numerics.solution import Solution, rounded


class PreciseMatrix:
    """A matrix in double-double. As linear forms, each row is the weights c and then k."""

    def __init__(self, parts: np.ndarray) -> None:
        self.parts = parts  # 2 × rows × columns; for linalg alone

    @classmethod
    def of(cls, values: np.ndarray) -> "PreciseMatrix":
        return cls(double_double(values))

    @classmethod
    def of_fractions(cls, rows: Sequence[Mapping[int, Fraction]], width: int) -> "PreciseMatrix":
        """Each row gives the entries that are not 0, by position."""
        parts = np.zeros((2, len(rows), width))
        for k, row in enumerate(rows):
            for j, value in row.items():
                high = rounded(value)
                parts[:, k, j] = high, value - Fraction(high) if np.isfinite(high) else 0.0
        return cls(parts)

    @classmethod
    def of_column(cls, column: ColumnView) -> "PreciseMatrix":
        return cls(parts_of(column)[:, :, None])

    @classmethod
    def side_by_side(cls, matrices: Sequence["PreciseMatrix"]) -> "PreciseMatrix":
        return cls(np.concatenate([each.parts for each in matrices], axis=2))

    @classmethod
    def stacked(cls, matrices: Sequence["PreciseMatrix"]) -> "PreciseMatrix":
        return cls(np.concatenate([each.parts for each in matrices], axis=1))

    @classmethod
    def sums_by_key(
        cls, column: ColumnView, keys: np.ndarray | None, count: int
    ) -> "PreciseMatrix":
        """A column with the sum for each key from 0 to `count` - 1. None is the key 0 throughout.

        The leading bits of the values are whole multiples of one unit, so they add up exactly
        (Rump, Ogita and Oishi, 2008). Two such slices leave a rest whose rounding is negligible.
        """

        def total(values: np.ndarray) -> np.ndarray:
            return values.sum(keepdims=True) if keys is None else np.bincount(keys, values, count)

        rest, low = column.high, column.low
        if rest.dtype != np.float64:
            rest, low = parts_of(column)
        sums = ColumnView(np.zeros(count) if low is None else total(low))
        for _ in range(2):
            peak = max(float(rest.max(initial=0)), -float(rest.min(initial=0)))
            if not 0 < peak < 1e290:
                break
            offset = np.ldexp(2.0, np.frexp(peak * len(rest))[1])
            leading = rest + offset
            leading -= offset
            rest = rest - leading
            sums = plus(sums, ColumnView(total(leading)))
        return cls.of_column(plus(sums, ColumnView(total(rest))))

    def __len__(self) -> int:
        return self.parts.shape[1]

    @property
    def floats(self) -> np.ndarray:
        return self.parts[0]

    def columns(self, places: np.ndarray | Sequence[int]) -> "PreciseMatrix":
        return PreciseMatrix(self.parts[:, :, places])

    def put(self, places: np.ndarray, columns: "PreciseMatrix") -> None:
        self.parts[:, :, places] = columns.parts

    def fraction(self, row: int, column: int) -> Fraction:
        high, low = self.parts[:, row, column].tolist()
        return Fraction(high) + Fraction(low)

    def take(self, rows: np.ndarray | Sequence[int]) -> "PreciseMatrix":
        return PreciseMatrix(self.parts[:, rows])

    def reshaped(self, rows: int) -> "PreciseMatrix":
        return PreciseMatrix(self.parts.reshape(2, rows, -1))

    def _entries(self, other: "PreciseMatrix") -> tuple[ColumnView, ColumnView]:
        """Those of both, flat. The other may be one column, which then serves for all."""
        repeated = np.broadcast_to(other.parts, self.parts.shape)
        own, others = (np.array(each, order="C").reshape(2, -1) for each in (self.parts, repeated))
        return ColumnView(*own), ColumnView(*others)

    def _shaped(self, entries: ColumnView) -> "PreciseMatrix":
        return PreciseMatrix(parts_of(entries).reshape(self.parts.shape))

    def __add__(self, other: "PreciseMatrix") -> "PreciseMatrix":
        return self._shaped(plus(*self._entries(other)))

    def __sub__(self, other: "PreciseMatrix") -> "PreciseMatrix":
        return self + PreciseMatrix(-other.parts)

    def __mul__(self, other: "PreciseMatrix") -> "PreciseMatrix":
        return self._shaped(times(*self._entries(other)))

    def __truediv__(self, other: "PreciseMatrix") -> "PreciseMatrix":
        return self._shaped(over(*self._entries(other)))

    def __matmul__(self, other: "PreciseMatrix") -> "PreciseMatrix":
        """A row that is not finite gives NaN."""
        is_finite = np.isfinite(self.parts).all(axis=(0, 2))[:, None]
        product = matmul(np.where(is_finite, self.parts, 0.0), other.parts)
        return PreciseMatrix(np.where(is_finite, product, np.nan))


class EvaluatedForms(NamedTuple):
    values: np.ndarray  # cᵀb + k, in the user's units
    unscaled_se: np.ndarray  # their standard errors, if σ were 1
    combinations: Combinations
    is_estimable: np.ndarray  # False too where c or k is not finite


@np.errstate(all="ignore")
def evaluate_forms(
    solution: Solution, forms: PreciseMatrix, changes: CoefficientChanges | None
) -> EvaluatedForms:
    # (c, -k) is taken as a row (x, y), whose residual is -(cᵀb + k).
    working = forms.parts * solution.scale
    working[:, :, -1] *= -1
    is_estimable = np.isfinite(working).all(axis=(0, 2))
    working[:, ~is_estimable] = 0.0
    sizes = np.ldexp(0.5, np.frexp(np.abs(working[0]).max(axis=1))[1])  # powers of 2 round nothing
    working /= sizes[:, None]
    if not solution.kept.all():
        is_estimable &= NullSpace(solution).estimable(working[0, :, :-1])

    rows, factors = whitening_rows(solution, changes)
    found = matmul(rows, working.transpose(0, 2, 1))[0].T * factors
    whitened, moves = found[:, : solution.rank], found[:, solution.rank : -1]
    values, units = 0.0 - found[:, -1], sizes / solution.scale[-1]
    combinations = Combinations.normalized(whitened, values, moves)
    return EvaluatedForms(values * units, lengths(whitened) * units, combinations, is_estimable)
