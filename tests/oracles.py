"""Least squares in plain fractions, sharing no code with sumsq."""

import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
HEIGHTS = ROOT / "examples" / "heights.csv"
BASE = {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 7, 9]}

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")


def shared_json(name, default):
    path = SHARED / name
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else default


def fractions(values):
    cells = np.asarray(values).astype(object)
    return np.frompyfunc(Fraction, 1, 1)(cells)


def inverse(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, fractions(np.eye(size, dtype=int))])
    for k in range(size):
        pivot = next(r for r in range(k, size) if rows[r, k])
        rows[[k, pivot]] = rows[[pivot, k]]
        rows[k] = rows[k] / rows[k, k]
        for r in range(size):
            if r != k:
                rows[r] = rows[r] - rows[k] * rows[r, k]
    return rows[:, size:]


def root(number):
    """The square root of a fraction of any size, as a float."""
    half = (number.numerator.bit_length() - number.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(number / Fraction(4) ** half), half)


class Exact:
    """The exact fit of `y` on the columns of `X`, with a column of ones first if asked for."""

    def __init__(self, X, y, weights=None, intercept=True, ridge=0):
        X, self.y = fractions(X), fractions(y)
        X = X.reshape(len(self.y), -1)
        ones = fractions(np.ones(len(X), int))
        self.X = np.column_stack([ones, X]) if intercept else X
        self.w = ones if weights is None else fractions(weights)
        weighted = self.X * self.w[:, None]
        self.gram = weighted.T @ self.X
        penalty = np.diag([0] * intercept + [Fraction(ridge)] * X.shape[1])
        self.bread = inverse(self.gram + penalty)
        self.coef = self.bread @ (weighted.T @ self.y)
        self.residuals = self.y - self.X @ self.coef
        self.rss = self.w @ self.residuals**2
        self.df = np.count_nonzero(self.w) - self.X.shape[1]
        mean = self.w @ self.y / self.w.sum() if intercept else 0
        self.tss = self.w @ (self.y - mean) ** 2

    @property
    def se(self):
        return np.array([root(v * self.rss / self.df) for v in self.bread.diagonal()])

    @property
    def leverage(self):
        return (self.X @ self.bread * self.X).sum(axis=1) * self.w

    @property
    def influences(self):
        """Each row's score, carried through to the coefficients."""
        return self.X @ self.bread * (self.w * self.residuals)[:, None]

    def digits_of(self, coef):
        """The worst coefficient's correct digits. Tiny ones count against 1e-6 of the response."""
        length = self.w @ self.y**2
        worst = max(
            (Fraction(got) - right) ** 2 / max(right**2, length / squares / 10**12)
            for got, right, squares in zip(coef, self.coef, self.gram.diagonal(), strict=True)
        )
        return -math.log10(max(root(worst), 1e-17))


def digits(got, right):
    """The fewest correct digits; where the right value is 0, by the absolute error."""
    pairs = zip(fractions(np.ravel(got)), fractions(np.ravel(right)), strict=True)
    return -math.log10(max(max(abs(a - b) / (abs(b) or 1) for a, b in pairs), 1e-17))
