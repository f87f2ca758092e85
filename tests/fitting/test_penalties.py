"""Penalised fits against the exact solution on their active set, and its optimality conditions."""

import math
import warnings
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from flint import fmpq, fmpq_mat
from oracles import BASE, SHARED, shared_json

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
@pytest.mark.parametrize("seed", range(60))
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


def recorded_fits():
    for case in shared_json("models/cases.json", {"cases": []})["cases"]:
        if case["family"] == "penalised":
            for fit in case["expected"].get("fits", [case["expected"]]):
                yield case["file"], fit


@pytest.mark.parametrize(("file", "recorded"), list(recorded_fits()))
def test_glmnet_and_nnls(file, recorded):
    data = pl.read_csv(SHARED / "models" / file)
    if "lambda" in recorded:
        weights = (
            data[recorded["weights"]].to_numpy() if recorded["weights"] else np.ones(len(data))
        )
        size, share = recorded["lambda"], recorded["alpha"]
        options = {"lasso": size * share, "ridge": weights.sum() * size * (1 - share)}
        options |= {"standardize": recorded["standardize"], "positive": recorded["nonnegative"]}
        X, y = data.drop(recorded["not_columns"]), data[recorded["y"]]
        fit = sumsq.fit(X, y, weights=weights, **options)
        right = recorded["coef_nonzero"] or {}
        assert fit.coef[0] == pytest.approx(recorded["intercept"], rel=1e-9)
    else:
        X, right = data.drop("y"), recorded["coef"]
        fit = sumsq.fit(X, data["y"], positive=True)
    np.testing.assert_allclose(fit.coef[1:], [right.get(name, 0) for name in X.columns], rtol=1e-9)


def test_fractions_by_hand():
    # Sxy = 23, Sxx = 17.5 and n = 6, so the slope is (23 - 6 · 0.5) / 17.5.
    fit = sumsq.fit("y ~ x", BASE, lasso=0.5, exact=True)
    assert fit.exact_coef == [Fraction(1), Fraction(8, 7)]
    assert (fit.lasso, fit.ridge) == (0.5, 0.0)


@pytest.mark.filterwarnings("ignore:The solution is not unique")
@pytest.mark.parametrize("seed", range(0, 24, 3))
def test_the_exact_tier_from_no_guess(seed):
    X, y, options = hard_case(seed)
    X, y = X.astype(np.float32).round(), (1000 * y).round()  # whole numbers print as they are
    options = {"lasso": 2.0, "positive": options["positive"], "intercept": options["intercept"]}
    assert_optimal(sumsq.fit(X, y, exact=True, **options), X, y, **options)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("options", [{"lasso": 0.1}, {"positive": True}])
def test_a_solution_that_is_not_unique_says_so(options, exact):
    data = BASE | {"same": BASE["x"]}
    with pytest.warns(sumsq.SumsqWarning, match="not unique: 'same'"):
        fit = sumsq.fit("y ~ x + same", data, exact=exact, **options)
    assert fit.coef[2] == 0 and "not unique" in str(fit)
    with warnings.catch_warnings(action="error"):
        shared = sumsq.fit("y ~ x + same", data, exact=exact, ridge=1, **options)
        assert not sumsq.fit("y ~ x + same", data, exact=exact, lasso=100).coef[1:].any()
    assert shared.coef[1] == pytest.approx(shared.coef[2], rel=1e-14)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("X", "y", "is_unique"),
    [
        ([[-1, 1, -1], [-1, 2, -1], [0, 2, 0]], [-1, 2, 2], True),  # two alike, both held at 0
        ([[2, 1, 0], [1, 0, 2]], [1, 1], False),  # the first and the last cancel
        ([[1, -1, 1, 2], [0, 1, 0, 2], [2, 2, -1, 1], [1, 2, -1, 2]], [3, -2, 2, -1], False),
    ],
)
def test_several_columns_at_their_limits(X, y, is_unique, exact):
    with warnings.catch_warnings(action="ignore"):
        fit = sumsq.fit(X, y, positive=True, exact=exact)
    assert ("not unique" not in str(fit)) == is_unique


@pytest.mark.parametrize("ridge", [1e-10, 1e-12, 1e-14])
def test_twins_share_a_tiny_ridge_to_the_digits_claimed(ridge):
    rng = np.random.default_rng(2)
    X = np.tile(rng.normal(size=(100, 150)), 2)
    with pytest.warns(sumsq.SumsqWarning, match="vouched for to only"):
        fit = sumsq.fit(X, X[:, :5].sum(axis=1) + rng.normal(size=100), lasso=0.05, ridge=ridge)
    np.testing.assert_allclose(fit.coef[1:151], fit.coef[151:], rtol=10.0**-fit.digits)


@pytest.mark.parametrize("size", [1e-140, 1e140])
def test_extreme_units(size):
    X, y = np.split(np.random.default_rng(3).normal(size=(30, 5)), [4], axis=1)
    usual = sumsq.fit(X, y, lasso=0.01 * y.std(), standardize=True)
    fit = sumsq.fit(X * size, y * size, lasso=0.01 * y.std() * size, standardize=True)
    np.testing.assert_allclose(fit.coef[1:], usual.coef[1:], rtol=1e-12)


def test_a_lasso_is_saved_whole_and_small(tmp_path):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(60, 300))
    fit = sumsq.fit(X, X[:, 0] + rng.normal(size=60), lasso="cv1se", folds=3)
    fit.save(tmp_path / "model.json")
    loaded = sumsq.load(tmp_path / "model.json")
    assert str(loaded) == str(fit) and "3-fold" in str(fit)
    assert np.array_equal(loaded.predict(X), fit.predict(X))
    assert np.isnan([loaded.se, loaded.t, loaded.p]).all()
    assert (tmp_path / "model.json").stat().st_size < 200_000
    assert fit.plot("x1").axes


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x", {"lasso": -1}, "lasso must be a finite number"),
        ("y ~ x", {"lasso": [1, 2]}, "use sumsq.fit_path"),
        ("y ~ x", {"lasso": "cv", "ridge": "cv"}, "one penalty at a time"),
        ("y ~ x", {"lasso": 1, "cov": "HC1"}, "conflicts with lasso="),
        ("y ~ x", {"lasso": 1, "folds": 3}, "folds= applies only"),
        ("y ~ x", {"lasso": "cv", "folds": [1] * 6}, "in one fold"),
        ("y ~ x", {"lasso": "cv", "folds": [1, 2, None, 1, 2, 1]}, "no label for row 2"),
        ("y ~ x", {"lasso": 1, "standardize": True, "exact": True}, "no fraction"),
        ("y ~ 1 | x", {"lasso": 1}, "write each effect as a term"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(sumsq.SumsqError, match=words):
        sumsq.fit(formula, BASE, **options)
