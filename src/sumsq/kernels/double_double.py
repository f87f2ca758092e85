"""Double-double arithmetic (Dekker, 1971): a number is a pair (high, low) of about 32 digits.

Every function here serves floats and vectors alike.
"""

from typing import Any

from numba import types

from sumsq.kernels import simd
from sumsq.kernels.simd import MatrixValue, Value, fma, native, sqrt, widest

Pair = tuple[Value, Value]


def _pair(*kinds: Any) -> types.Type:
    return types.UniTuple(widest(*kinds), 2)


@native(_pair)
def two_sum(a: Value, b: Value) -> Pair:
    """Knuth's TwoSum: the rounded sum and its rounding error, which add up to a + b exactly."""
    high = a + b
    b_kept = high - a
    a_kept = high - b_kept
    # Zero in algebra, the rounding error in floating point.
    return high, (a - a_kept) + (b - b_kept)


def _fast_two_sum(a: Value, b: Value) -> Pair:
    """Dekker's FastTwoSum: the same in half the steps, for |a| >= |b|."""
    high = a + b
    return high, b - (high - a)


@native(_pair)
def add(a: Pair, b: Pair) -> Pair:
    """a + b, right to about 1e-32 of |a| + |b|."""
    (a_high, a_low), (b_high, b_low) = a, b
    high, error = two_sum(a_high, b_high)
    return two_sum(high, a_low + (b_low + error))


@native(_pair)
def add_to(total: Pair, a: Pair) -> Pair:
    """total + a, with the low part left to grow until `normalised` is called."""
    high, error = two_sum(total[0], a[0])
    return high, total[1] + (a[1] + error)


@native(_pair)
def add_float(total: Pair, a: Value) -> Pair:
    """Kahan's step: a sum of any length is then off by only about u times its terms' sizes."""
    high, error = _fast_two_sum(total[0], a)
    return high, total[1] + error


@native(_pair)
def multiply(a: Pair, b: Pair) -> Pair:
    (a_high, a_low), (b_high, b_low) = a, b
    high = a_high * b_high
    error = fma(a_high, b_high, -high)  # exact
    return _fast_two_sum(high, fma(a_low, b_high, fma(a_high, b_low, error)))


@native(_pair)
def add_product(total: Pair, a: Pair, b: Pair) -> Pair:
    """total + a * b, with the low part left to grow until `normalised` is called."""
    (total_high, total_low), (a_high, a_low), (b_high, b_low) = total, a, b
    high = total_high + a_high * b_high
    product_kept = high - total_high
    total_lost = total_high - (high - product_kept)
    # TwoSum, except that one fused step finds what the product and the sum both lost of a * b.
    product_lost = fma(a_high, b_low, fma(a_low, b_high, fma(a_high, b_high, -product_kept)))
    return high, total_low + (total_lost + product_lost)


@native(_pair)
def normalised(a: Pair) -> Pair:
    """The same number, with a low part of at most half an ulp of the high part."""
    return two_sum(*a)


@native(_pair)
def accumulate(total: Pair, a: Pair, b: Pair) -> Pair:
    """total + a * b, normalised, for sums of any length."""
    return _fast_two_sum(*add_product(total, a, b))


@native(_pair)
def add_to_offset(total: Pair, a: Any, b: Any) -> Pair:
    """total + a * b, for a total that started at an offset σ >= 4 max |partial sum|.

    This is the extraction of Rump, Ogita and Oishi (2008). The high part stays within σ ± σ/4, so
    successive values subtract exactly (Sterbenz's lemma), and that halves the work of
    `add_product`. Code that is being emitted may leave out the low parts of both a and b.
    """
    total_high, total_low = total
    high = fma(a[0], b[0], total_high)
    lost = fma(a[0], b[0], total_high - high)
    if len(a) > 1:
        lost = fma(a[1], b[0], fma(a[0], b[1], lost))
    return high, total_low + lost


@native(_pair)
def times(a: Pair, power_of_two: Value) -> Pair:
    high, low = a
    return high * power_of_two, low * power_of_two


@native(_pair)
def reciprocal(a: Pair) -> Pair:
    """One Newton step from x = 1 / high: x - (a x - 1) x."""
    high, low = a
    x = 1.0 / high
    excess = fma(low, x, fma(high, x, -1.0))
    return _fast_two_sum(x, -excess * x)


@native(_pair)
def root(a: Value) -> Pair:
    """One Newton step from x = sqrt(a): x + (a - x²) / 2x."""
    x = sqrt(a)
    return x, fma(-x, x, a) / (x + x)


# In memory, `planes` are two pointers or two matrices: one of high parts and one of low parts.
# `at` is then an index or a pair (i, j).


@native(lambda cells, *_: types.UniTuple(simd.Matrix(cells.cell), 2))
def matrix_planes(cells: Value, rows: Value, width: Value) -> tuple[MatrixValue, MatrixValue]:
    """A rows × width matrix whose low parts follow its high parts."""
    return MatrixValue(cells, width), MatrixValue(cells + rows * width, width)


@native(lambda planes, _: types.UniTuple(simd.Pointer(planes[0].cell), 2))
def starting_at(planes: Pair, at: Any) -> list[Value]:
    return [plane + at for plane in planes]


@native(types.UniTuple(simd.Pointer(simd.vector), 2))
def vectors_at(planes: Pair, at: Any) -> list[Value]:
    return [simd.vectors(plane + at) for plane in planes]


@native(lambda planes, _: types.UniTuple(planes[0].cell, 2))
def fetch(planes: Pair, at: Any) -> Pair:
    high, low = planes
    return (high + at).read(), (low + at).read()


@native(types.none)
def put(planes: Pair, at: Any, number: Pair) -> None:
    for plane, part in zip(planes, number, strict=True):
        (plane + at).write(part)
