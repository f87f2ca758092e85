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
