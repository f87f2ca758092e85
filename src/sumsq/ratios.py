"""Columns of exact numbers: integers over one denominator."""

import math
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Ratio(NamedTuple):
    numerators: np.ndarray  # int64, or Python ints in an object array; 0 where missing
    denominator: int = 1


def ratio_of_numbers(numbers: Iterable[int | Fraction | Decimal]) -> Ratio:
    pairs = [number.as_integer_ratio() for number in numbers]
    common = math.lcm(*{denominator for _, denominator in pairs})
    return Ratio(np.array([top * (common // bottom) for top, bottom in pairs], object), common)


def ratio_of_floats(values: np.ndarray) -> Ratio:
    """Their binary values."""
    mantissas, exponents = np.frexp(values.astype(np.float64))
    lowest = min(int(exponents[mantissas != 0].min(initial=53)), 53)
    tops = np.ldexp(mantissas, 53).astype(np.int64).astype(object)
    return Ratio(tops << np.maximum(exponents - lowest, 0).astype(object), 1 << 53 - lowest)
