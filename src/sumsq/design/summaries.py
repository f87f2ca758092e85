"""Means and standard deviations from exact sums, which do not depend on the batches."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.ratios import Ratio

_SPLITTER = 2.0**27 + 1  # Veltkamp's: it cuts a float into halves whose products are exact
_ROWS_AT_ONCE = 1 << 15


class PowerSums(NamedTuple):
    rows: int
    total: Fraction
    squares: Fraction  # 0 unless they were asked for

    @classmethod
    def of_floats(cls, values: np.ndarray, with_squares: bool) -> "PowerSums":
        total = squares = Fraction(0)
        for start in range(0, len(values), _ROWS_AT_ONCE):
            chunk = values[start : start + _ROWS_AT_ONCE]
            exponent = max(math.frexp(np.abs(chunk).max())[1], -1023)
            x, unit = chunk * 2.0**-exponent, Fraction(2) ** exponent  # so no square overflows
            total += _exact_sum(x) * unit
            if with_squares:
                scaled = x * _SPLITTER
                high = scaled - (scaled - x)
                low = x - high
                halves = (
                    _exact_sum(high * high) + 2 * _exact_sum(high * low) + _exact_sum(low * low)
                )
                squares += halves * unit**2
        return cls(len(values), total, squares)

    @classmethod
    def of_ratio(cls, ratio: Ratio) -> "PowerSums":
        tops, bottom = ratio.numerators.astype(object), ratio.denominator
        return cls(
            len(tops), Fraction(tops.sum(), bottom), Fraction((tops * tops).sum(), bottom**2)
        )

    def merged(self, other: "PowerSums") -> "PowerSums":
        return PowerSums(
            self.rows + other.rows, self.total + other.total, self.squares + other.squares
        )

    @property
    def mean(self) -> Fraction:
        return self.total / self.rows

    @property
    def sd(self) -> Fraction:
        """On n - 1, as R's, and rounded to a float."""
        variance = (self.squares - self.total * self.mean) / max(self.rows - 1, 1)
        halved = (variance.numerator.bit_length() - variance.denominator.bit_length()) // 2
        return Fraction(math.sqrt(variance / Fraction(4) ** halved)) * Fraction(2) ** halved


def _exact_sum(values: np.ndarray) -> Fraction:
    """Rump, Ogita and Oishi's extraction: the leading bits of all values add up without error."""
    total = Fraction(0)
    while peak := np.abs(values).max():
        pivot = math.ldexp(4 * _ROWS_AT_ONCE, math.frexp(peak)[1])
        leading = values + pivot
        leading -= pivot
        total += Fraction(np.einsum("i->", leading))  # in any order, so the quickest
        values = np.subtract(values, leading, out=leading)
    return total
