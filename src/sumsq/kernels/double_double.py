"""Double-double arithmetic: a number is a pair (high, low) that holds about 32 digits."""

from typing import Any

from numba import types

from sumsq.kernels.simd import Value, fma, native, sqrt, widest

Pair = tuple[Value, Value]


def _pair(*kinds: Any) -> types.Type:
    return types.UniTuple(widest(*kinds), 2)


@native(_pair)
def two_sum(a: Value, b: Value) -> Pair:
    high = a + b
    kept = high - a
    # Zero in algebra, the rounding error in floating point.
    return high, (a - (high - kept)) + (b - kept)


def _renormalised(high: Value, low: Value) -> Pair:
    """The cheaper two_sum, for |high| >= |low|."""
    rounded = high + low
    return rounded, low - (rounded - high)


@native(_pair)
def add(a: Pair, b: Pair) -> Pair:
    """Right to about 1e-32 of |a| + |b|."""
    high, lost = two_sum(a[0], b[0])
    return two_sum(high, a[1] + (b[1] + lost))


@native(_pair)
def multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    return _renormalised(high, fma(a[1], b[0], fma(a[0], b[1], fma(a[0], b[0], -high))))


@native(_pair)
def add_product(running: Pair, a: Pair, b: Pair) -> Pair:
    """running + a * b, with the low part left to grow until `two_sum` tidies it."""
    high = running[0] + a[0] * b[0]
    kept = high - running[0]
    # two_sum, except that one fused step finds what both the product and the sum lost of it.
    lost = fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -kept)))
    return high, running[1] + ((running[0] - (high - kept)) + lost)


@native(_pair)
def accumulate(running: Pair, a: Pair, b: Pair) -> Pair:
    """running + a * b, tidied, for sums of any length."""
    return _renormalised(*add_product(running, a, b))


@native(_pair)
def add_to_offset(sums: Pair, a: Any, b: Any) -> Pair:
    """Add a * b to (kept, lost), where `kept` started at four times a bound on all partial sums.

    That keeps every value of it within a factor of two of every other, and so makes this twice as
    quick as `add_product`. Code that is being emitted may leave out both low parts.
    """
    new = fma(a[0], b[0], sums[0])
    lost = fma(a[0], b[0], sums[0] - new)  # the difference is exact, so this is what `new` lost
    if len(a) > 1:
        lost = fma(a[1], b[0], fma(a[0], b[1], lost))
    return new, sums[1] + lost


@native(_pair)
def times(a: Pair, power_of_two: Value) -> Pair:
    return a[0] * power_of_two, a[1] * power_of_two


@native(_pair)
def reciprocal(a: Pair) -> Pair:
    high = 1.0 / a[0]
    excess = fma(a[1], high, fma(a[0], high, -1.0))
    return _renormalised(high, -excess * high)


@native(_pair)
def root(a: Value) -> Pair:
    high = sqrt(a)
    return high, fma(-high, high, a) / (high + high)


@native(lambda planes, _: types.UniTuple(planes[0].cell, 2))
def fetch(planes: Pair, at: Value) -> Pair:
    """A number from a pair of pointers, one to high parts and one to low parts."""
    return (planes[0] + at).read(), (planes[1] + at).read()


@native(types.none)
def put(planes: Pair, at: Value, number: Pair) -> None:
    for plane, part in zip(planes, number, strict=True):
        (plane + at).write(part)
