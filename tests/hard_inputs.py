"""Seeded problems on which floating-point least squares goes wrong."""

from typing import NamedTuple

import numpy as np
from oracles import Exact, fractions


class Problem(NamedTuple):
    formula: str
    data: dict
    exact: Exact

    @property
    def options(self):
        return {"weights": "w"} if "w" in self.data else {}


def _plain(X, y, w=None):
    data = {f"x{j}": column for j, column in enumerate(X.T)}
    formula = "y ~ " + " + ".join(data)
    return Problem(formula, data | {"y": y} | ({} if w is None else {"w": w}), Exact(X, y, w))


def _powers(x, y, degree):
    X = np.column_stack([fractions(x) ** k for k in range(1, degree + 1)])
    return Problem(f"y ~ poly(x, {degree})", {"x": x, "y": y}, Exact(X, y))


def _noisy(rng, n, p=3):
    X = rng.normal(size=(n, p))
    return X, X @ rng.normal(size=p) + rng.normal(size=n)


def ordinary(rng, n):
    return _plain(*_noisy(rng, n))


def offsets(rng, n):
    X, y = _noisy(rng, n)
    return _plain(X + 10.0 ** rng.integers(3, 11, 3), y + 10.0 ** rng.integers(0, 10))


def nanoseconds(rng, n):
    t = 1_700_000_000_000_000_000 + np.cumsum(rng.integers(1, 50, n))
    return _plain(t[:, None], np.arange(n) + rng.normal(size=n))


def wild_units(rng, n):
    X, y = _noisy(rng, n)
    return _plain(X * 10.0 ** rng.integers(-120, 120, 3), y * 10.0 ** rng.integers(-120, 120))


def high_powers(rng, n):
    x = rng.uniform(-9, -3, n)
    return _powers(x, np.sin(x) + rng.normal(size=n) / 100, int(rng.integers(6, 11)))


def cubic_in_year(rng, n):
    year = rng.integers(1990, 2025, n).astype(float)
    return _powers(year, (year - 2010) ** 3 / 100 + rng.normal(size=n), 3)


def square_of_seconds(rng, n):
    t = 1.7e9 + 10.0 * np.arange(n)
    return _powers(t, np.arange(n) ** 2 / n + rng.normal(size=n), 2)


def near_twins(rng, n):
    X, y = _noisy(rng, n)
    X[:, 1] = X[:, 0] + X[:, 1] * 10.0 ** rng.integers(-11, -5)
    return _plain(X, y)


def heavy_tails(rng, n):
    X = rng.standard_cauchy((n, 3)) ** 3
    return _plain(X, X @ rng.normal(size=3) + rng.standard_cauchy(n))


def one_huge_row(rng, n):
    X, y = _noisy(rng, n)
    row = rng.integers(n)
    X[row], y[row] = X[row] * 1e15, y[row] * 1e15
    return _plain(X, y)


def extreme_weights(rng, n):
    return _plain(*_noisy(rng, n), 10.0 ** rng.uniform(-15, 15, n))


def one_huge_weight(rng, n):
    w = rng.uniform(1, 2, n)
    w[rng.integers(n)] = 10.0 ** rng.integers(10, 32)
    return _plain(*_noisy(rng, n), w)


def tiny_noise(rng, n):
    X, _ = _noisy(rng, n)
    return _plain(
        X, 1 + X @ rng.normal(size=3) + rng.normal(size=n) * 10.0 ** rng.integers(-14, -7)
    )


KINDS = [
    ordinary, offsets, nanoseconds, wild_units, high_powers, cubic_in_year, square_of_seconds,
    near_twins, heavy_tails, one_huge_row, extreme_weights, one_huge_weight, tiny_noise,
]  # fmt: skip


def make(kind, seed, n=40):
    return kind(np.random.default_rng([seed, KINDS.index(kind)]), n)
