"""Ordinary data keeps the promise without the passes whose cost grows with the columns squared."""

from fractions import Fraction

import numpy as np
import pytest
from oracles import Exact, digits, fractions, inverse

import sumsq
from sumsq.linalg import ExactProblem
from sumsq.numerics import precision


@pytest.fixture(autouse=True)
def no_dear_passes(monkeypatch):
    def refuse(*_):
        raise AssertionError("a dear pass was taken")

    monkeypatch.setattr(precision, "reorthogonalize", refuse)
    monkeypatch.setattr(ExactProblem, "solve", refuse)


@pytest.mark.parametrize("weighted", [False, True])
def test_many_levels_with_coefficients_near_zero(weighted):
    rng = np.random.default_rng(1)
    g = rng.permutation(np.arange(12_000) % 1200)
    x, w = rng.normal(size=len(g)), rng.integers(1, 5, len(g)) if weighted else np.ones(len(g), int)
    y = x + 10 * rng.normal(size=1200)[g] + rng.normal(size=len(g))
    x[g == 7], y[g == 7], w[g == 7] = x[g == 0], y[g == 0] + 1e-9, w[g == 0]
    fit = sumsq.fit("y ~ x + C(g)", {"x": x, "y": y, "g": g}, weights=w if weighted else None)

    # The within estimator, in fractions.
    x, y, w = fractions(x), fractions(y), fractions(w)
    rows = np.argsort(g, kind="stable").reshape(1200, -1)
    x_means, y_means = ((w * v)[rows].sum(axis=1) / w[rows].sum(axis=1) for v in (x, y))
    slope = (w * (x - x_means[g])) @ y / ((w * (x - x_means[g])) @ x)
    levels = y_means - slope * x_means
    assert digits(fit.coef, [levels[0], slope, *(levels[1:] - levels[0])]) >= 14
    assert fit.digits >= 14


@pytest.mark.parametrize("ridge", [1e-6, 1e-10, 1e-13])
@pytest.mark.parametrize("signal", [1, 0])
@pytest.mark.parametrize("options", [{}, {"weights": True}, {"intercept": False}], ids=str)
def test_a_small_ridge_on_collinear_columns(ridge, signal, options):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 8)) * 1000
    X[:, -1] = X[:, :-1] @ rng.normal(size=7)
    y = signal * X[:, :3].sum(axis=1) + rng.normal(size=300) * 1000
    options = options | {"weights": rng.uniform(1, 3, 300)} if "weights" in options else options
    fit, exact = sumsq.fit(X, y, ridge=ridge, **options), Exact(X, y, ridge=ridge, **options)
    assert exact.digits_of(fit.coef) >= 14
    assert digits(fit.rss, exact.rss) >= 12
    assert abs(fit.r2 - (1 - exact.rss / exact.tss)) < 1e-12


@pytest.mark.parametrize("ridge", [1.0, 1e-6, 1e-10])
def test_a_small_ridge_with_more_columns_than_rows(ridge):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(12, 400)), rng.normal(size=12)
    fit = sumsq.fit(X, y, ridge=ridge, intercept=False)

    # b = Xᵀ(XXᵀ + λI)⁻¹y, and the residuals are λ(XXᵀ + λI)⁻¹y.
    X = fractions(X)
    dual = inverse(X @ X.T + np.diag([Fraction(ridge)] * 12)) @ fractions(y)
    assert digits(fit.coef, X.T @ dual) >= 14
    assert digits(fit.rss, Fraction(ridge) ** 2 * dual @ dual) >= 12


@pytest.mark.parametrize("rows", [14, 2000])
def test_a_near_perfect_fit(rows):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(rows, 10))
    y = 1 + X @ rng.normal(size=10) + 1e-14 * rng.normal(size=rows)
    assert digits(sumsq.fit(X, y, threads=2).rss, Exact(X, y).rss) >= 12


@pytest.mark.parametrize("size", [10**12, 10**13])
def test_r_squared_of_a_refined_ridge(size):
    u, v = np.array([[3, 1, 4, 1, 5, 9, 2, 6], [2, 7, 1, 8, 2, 8, 1, 8]])
    X, y = np.column_stack([u * size, u * size + v]), [2, 3, 5, 4, 7, 9, 8, 12.0]
    exact = Exact(X, y, ridge=1e-6)
    assert abs(sumsq.fit(X, y, ridge=1e-6).r2 - (1 - exact.rss / exact.tss)) < 1e-12
