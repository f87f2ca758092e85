"""Moving numbers in and out of python-flint's ball arithmetic."""

import contextlib
import os
import threading
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, ctx, fmpq

_lock = threading.RLock()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


@contextlib.contextmanager
def precision(bits: int) -> Iterator[None]:
    # python-flint has one precision for the whole process.
    with _lock:
        before, ctx.prec = ctx.prec, bits
        try:
            yield
        finally:
            ctx.prec = before


def to_rational(number: Fraction | int) -> fmpq:
    return fmpq(number.numerator, number.denominator)


def to_fraction(number: Any) -> Fraction:
    """A rational, or the middle of a ball, which is 0 if the ball holds it."""
    if isinstance(number, fmpq):
        return Fraction(int(number.p), int(number.q))
    if number.contains(0):
        return Fraction(0)
    mantissa, exponent = number.mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


def to_balls(numbers: np.ndarray) -> np.ndarray:
    return np.frompyfunc(lambda number: arb(to_rational(number)), 1, 1)(numbers)


def from_floats(floats: np.ndarray) -> np.ndarray:
    return np.frompyfunc(arb, 1, 1)(floats)


def from_double_double(parts: np.ndarray) -> np.ndarray:
    return np.frompyfunc(lambda high, low: arb(high) + low, 2, 1)(parts[0], parts[1])


def to_double_double(balls: np.ndarray) -> np.ndarray:
    def split(ball: arb) -> tuple[float, float]:
        high = 0.0 if ball.contains(0) else float(ball)
        return high, float(ball - high) if high else 0.0

    with np.errstate(all="ignore"):
        return np.array(np.frompyfunc(split, 1, 2)(balls), np.float64)
