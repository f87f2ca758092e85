"""Penalised fits against the exact solution on their active set, and its optimality conditions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq, fmpq_mat

import sumsq


def rational(values):
    values = np.asarray(values, float).reshape(len(values), -1)
    return fmpq_mat(*values.shape, [fmpq(*cell.as_integer_ratio()) for cell in values.flat])


def as_fractions(matrix):
    return np.array([Fraction(int(cell.p), int(cell.q)) for cell in matrix.entries()])


def long_root(number):
    return Fraction(
        math.isqrt(number.numerator * number.denominator << 600), number.denominator << 300
    )


def assert_optimal(fit, X, y, weights=None, intercept=True, standardize=False, positive=False, **_):
    """The exact solution with the fit's signs is optimal, and the fit has 14 digits of it."""
    n, p = X.shape
    weights = np.ones(n) if weights is None else weights
    columns = rational(np.column_stack([np.ones(n), X, y]))
    gram = as_fractions(columns.transpose() * rational(np.diag(weights)) * columns)
    gram = gram.reshape(p + 2, p + 2)
    total, variances = gram[0, 0], gram.diagonal() / gram[0, 0] - (gram[0] / gram[0, 0]) ** 2
    variances = (variances if standardize else np.array([0] + [Fraction(1)] * (p + 1)))[:-1]
    limits = total * Fraction(fit.lasso) * np.array([long_root(Fraction(v)) for v in variances])
    hessian = gram[:-1, :-1] + np.diag(Fraction(fit.ridge) * variances)

    coef = fit.coef if intercept else np.r_[0.0, fit.coef]
    active = [0] * intercept + [j for j in range(1, p + 1) if coef[j]]
    right, exact = gram[-1, :-1] - limits * np.sign(coef).astype(int), np.full(p + 1, Fraction(0))
    if active:
        cells = [fmpq(*c.as_integer_ratio()) for c in hessian[np.ix_(active, active)].flat]
        pulls = [fmpq(*c.as_integer_ratio()) for c in right[active]]
        solved = fmpq_mat(len(active), len(active), cells).solve(fmpq_mat(len(active), 1, pulls))
        exact[active] = as_fractions(solved)
    gradient = gram[-1, :-1] - hessian[:, active] @ exact[active]
    for j in range(1, p + 1):
        if coef[j]:
            assert (exact[j] > 0) == (coef[j] > 0) and (exact[j] > 0 or not positive)
        else:
            assert (gradient[j] if positive else abs(gradient[j])) <= limits[j] * (
                1 + Fraction(1, 2**250)
            )
    for j in active:
        least = 1e-6 * math.sqrt(gram[-1, -1] / gram[j, j])
        assert abs(Fraction(coef[j]) - exact[j]) <= 1e-14 * max(abs(exact[j]), least)
    residual = np.append(-exact, 1)
    rss = residual @ gram @ residual
    assert fit.rss == pytest.approx(float(rss), rel=1e-12, abs=1e-30 * float(gram[-1, -1]))


def hard_case(seed):
    rng = np.random.default_rng(seed)
    n, p = [(40, 8), (12, 25), (60, 18)][seed % 3]
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] += rng.choice([0.7, 3.0]) * X[:, j - 1] / X[:, j - 1].std()
    y = X[:, :4] @ rng.normal(size=4) + rng.normal(size=n) * 10.0 ** rng.integers(-3, 1)
    if rng.random() < 0.5:
        X, y = X + 10.0 ** rng.integers(0, 9, p), y + 10.0 ** rng.integers(0, 9)
    if rng.random() < 0.5:
        X = X * 10.0 ** rng.integers(-8, 9, p)
    if rng.random() < 0.4:
        X[:, -1], X[:, -2], X[:, -3] = X[:, 0], -X[:, 1], 3.0
    options = {name: bool(rng.random() < 0.35) for name in ("standardize", "positive")}
    options["intercept"] = bool(rng.random() < 0.85)
    if rng.random() < 0.4:
        options["weights"] = 10.0 ** rng.uniform(-2, 2, n)
    spreads = np.ones(p) if options["standardize"] else X.std(axis=0)
    if rng.random() < 0.3:
        options["ridge"] = float(np.median(spreads) ** 2 * 10 ** rng.uniform(-3, 2))
    if rng.random() < 0.7 or not options["positive"]:
        options["lasso"] = float(np.median(spreads) * y.std() * 10 ** rng.uniform(-4, 0))
    return X, y, options


@pytest.mark.filterwarnings("ignore:The solution is not unique")
@pytest.mark.parametrize("seed", range(90))
def test_14_digits_of_the_optimum(seed):
    X, y, options = hard_case(seed)
    fit = sumsq.fit(X, y, **options)
    assert fit.digits >= 14
    assert_optimal(fit, X, y, **options)


@pytest.mark.parametrize("degree", [3, 6])
@pytest.mark.parametrize("options", [{"lasso": 1e-9}, {"lasso": 1e-7, "standardize": True}])
def test_powers_of_the_year(degree, options):
    years = np.arange(1990.0, 2021)
    X = np.column_stack([years**k for k in range(1, degree + 1)])
    y = np.sin(years / 5)
    assert_optimal(sumsq.fit(X, y, **options), X, y, **options)
