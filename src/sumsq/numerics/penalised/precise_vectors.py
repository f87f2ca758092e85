"""Arithmetic on short double-double vectors, each an array of 2 × n. One of 2 × 1 is repeated."""

import numpy as np

from sumsq import kernels
from sumsq.numerics.projecting import double_double


def _elementwise(operation: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    left, right, out = np.empty((3, *np.broadcast(a, b).shape))
    left[:], right[:] = a, b
    kernels.combine.elementwise(operation, left, right, out)
    return out


def plus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _elementwise(kernels.combine.ADD, a, b)


def minus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return plus(a, -b)


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _elementwise(kernels.combine.MULTIPLY, a, b)


def over(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _elementwise(kernels.combine.DIVIDE, a, b)


def root(a: np.ndarray) -> np.ndarray:
    """One step of Heron's method from the float64 root."""
    guess = double_double(np.sqrt(np.where(a[0] > 0, a[0], 1.0)))
    return np.where(a[0] > 0, plus(guess, over(a, guess)) / 2, 0.0)
