"""Arithmetic on double-double vectors, each an array of 2 × n. The second may be 2 × 1."""

import numpy as np

from sumsq import kernels
from sumsq.numerics.projecting import double_double


def elementwise(operation: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The kernel refuses operands of different lengths."""
    out = np.empty(a.shape)
    kernels.combine.elementwise(operation, np.ascontiguousarray(a), np.ascontiguousarray(b), out)
    return out


def _broadcast(operation: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if b.shape[1] == 1:
        b = b.repeat(a.shape[1], axis=1)
    return elementwise(operation, a, b)


def plus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _broadcast(kernels.combine.ADD, a, b)


def minus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return plus(a, -b)


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _broadcast(kernels.combine.MULTIPLY, a, b)


def over(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _broadcast(kernels.combine.DIVIDE, a, b)


def root(a: np.ndarray) -> np.ndarray:
    """One step of Heron's method from the float64 root."""
    guess = double_double(np.sqrt(np.where(a[0] > 0, a[0], 1.0)))
    return np.where(a[0] > 0, plus(guess, over(a, guess)) / 2, 0.0)
