"""What counts as aliased in float32, and the pseudo-inverse of columns of very different size."""

import numpy as np
import pytest
from oracles import Exact, digits, fractions, inverse

import sumsq
from sumsq.sklearn import LinearRegression


def latitudes(rows=600):
    rng = np.random.default_rng(0)
    data = {
        "lat": rng.uniform(40.7, 40.8, rows).astype(np.float32),
        "lon": rng.uniform(-74.05, -73.95, rows).astype(np.float32),
        "narrow": (1e4 + rng.uniform(-0.004, 0.004, rows)).astype(np.float32),
        "celsius": rng.uniform(5, 30, rows).astype(np.float32),
        "g": rng.choice(["a", "b"], rows),
    }
    data["kelvin"] = data["celsius"] + np.float32(273.15)
    return data | {"y": 1000 * (data["lat"] - 40.75) ** 2 + rng.normal(size=rows) / 10}


def in_float64(data):
    return {n: v.astype(float) if v.dtype == np.float32 else v for n, v in data.items()}


FORMULAS = [
    "y ~ lat + lat^2", "y ~ lat^2 + lat", "y ~ poly(lat, 3)", "y ~ lat * lon", "y ~ lat + log(lat)",
    "y ~ narrow", "y ~ celsius + narrow + lon", "y ~ narrow * g", "y ~ 0 + g + narrow",
]  # fmt: skip


@pytest.mark.parametrize("formula", FORMULAS)
def test_float32_columns_fit_as_their_values_do_in_float64(formula):
    data = latitudes()
    right = sumsq.fit(formula, in_float64(data)).coef
    np.testing.assert_allclose(sumsq.fit(formula, data).coef, right, rtol=2e-14)
    groups = sumsq.fit_groups(formula, data, by=np.zeros(600, int))
    np.testing.assert_allclose(groups.coef[0], right, rtol=2e-14)
    windows = sumsq.fit_rolling(formula, data, min_nobs=600)
    np.testing.assert_allclose(windows.coef[-1], right, rtol=2e-14)


@pytest.mark.filterwarnings("ignore:One pass vouches")
def test_a_float32_square_in_the_other_tiers():
    data = latitudes()
    assert sumsq.fit("y ~ lat + lat^2", data, exact=True).r2 > 0.97
    assert sumsq.Accumulator("y ~ lat + lat^2").update(data).fit().r2 > 0.97


def test_a_narrow_float32_column_in_the_estimator():
    data = latitudes()
    X, y = data["narrow"][:, None], 500 * (data["narrow"] - 1e4) + data["y"]
    assert Exact(X, y).digits_of(LinearRegression().fit(X, y).result_.coef) >= 14


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("formula", "aliased"),
    [
        ("y ~ celsius + kelvin", ["kelvin"]),
        ("y ~ kelvin + celsius", ["celsius"]),
        ("y ~ kelvin + kelvin^2 + celsius", ["celsius"]),
        ("y ~ celsius + lat + lat^2 + kelvin + narrow", ["kelvin"]),
        ("y ~ (celsius + kelvin) * g", ["kelvin", "kelvin:g[b]"]),
    ],
)
def test_float32_columns_rounded_apart_stay_aliased(formula, aliased, exact):
    with pytest.warns(sumsq.SumsqWarning, match="aliased"):
        assert sumsq.fit(formula, latitudes(), exact=exact).aliased == aliased


def shortest(X, y, kept, recipes):
    """The exact minimum norm, where the kept columns times `recipes` give the others."""
    recipes = fractions(recipes)
    basic = Exact(X[:, :kept], y).coef
    identity = fractions(np.eye(recipes.shape[1], dtype=int))
    rest = inverse(identity + recipes.T @ recipes) @ recipes.T @ basic
    return [*(basic - recipes @ rest), *rest]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [10**3, 10**5, 10**7])
@pytest.mark.parametrize("unit", [1, 1.0, 0.25], ids=["integers", "whole floats", "quarters"])
def test_the_minimum_norm_counts_small_parts_of_a_dependency(seed, size, unit):
    rng = np.random.default_rng(seed)
    u, v = rng.integers(size, 2 * size, (2, 40))
    X, y = np.column_stack([u * v, u, u * v + u + 1]) * unit, rng.normal(size=40)
    fit = sumsq.fit(X, y, aliased="pinv")
    assert digits(fit.coef, shortest(X, y, 2, [[unit], [1], [1]])) >= 14
    assert fit.digits >= 14


def test_the_minimum_norm_of_nanosecond_stamps():
    rng = np.random.default_rng(0)
    start, flag = 17 * 10**17 + rng.integers(0, 10**16, 50), rng.integers(0, 2, 50)
    X, y = np.column_stack([start, flag, start + 3 * flag + 5]), rng.normal(size=50)
    right = shortest(X, y, 2, [[5], [1], [3]])
    assert digits(sumsq.fit(X, y, aliased="pinv").coef, right) >= 14


def test_one_pass_does_not_overstate_the_digits_of_the_minimum_norm():
    rng = np.random.default_rng(0)
    u, v = rng.integers(10**7, 2 * 10**7, (2, 40))
    data = {"a": u * v, "b": u, "c": u * v + u + 1, "y": rng.normal(size=40)}
    with pytest.warns(sumsq.SumsqWarning, match="One pass vouches for"):
        fit = sumsq.Accumulator("y ~ a + b + c", aliased="pinv").update(data).fit()
    right = shortest(np.column_stack([u * v, u]), data["y"], 2, [[1], [1], [1]])
    assert fit.digits <= max(digits(fit.coef, right), 0)


def test_the_minimum_norm_of_integers_that_need_a_better_basis():
    X = np.array([
        [-25915807925198, -86385359756, 999992, -25915617926718],
        [3475269803602, 11584899346, 1000001, 3475459803792],
        [-29859890179798, -99532300602, 999996, -29859700180558],
    ])  # fmt: skip
    y = [-8679.407350990312, 1164.4703016009794, -10000.338719024925]
    design = fractions(np.column_stack([np.ones(3, int), X]))
    right = design.T @ inverse(design @ design.T) @ fractions(y)
    assert digits(sumsq.fit(X, y, aliased="pinv").coef, right) >= 14


def float32_columns():
    rng = np.random.default_rng(5)
    a, b = rng.uniform(1, 9, (2, 200)).astype(np.float32)
    lat, g = rng.uniform(40.7, 40.8, 200).astype(np.float32), rng.random(200) < 0.5
    shares = rng.dirichlet([1, 1, 1], 200).astype(np.float32)
    stored = {"ab": a * b, "a2": a * a, "la": np.log(a), "s": a + b, "ag": a * g}
    data = {"a": a, "b": b, "lat": lat, "dup": lat.copy(), "g": g, "total": shares.sum(axis=1)}
    return data | stored | {"y": rng.normal(size=200)}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("terms", "aliased"),
    [
        ("lat + I(lat^2) + dup", "dup"),
        ("a * b + ab", "a:b"),
        ("a + I(a^2) + a2", "a2"),
        ("log(a) + la", "la"),
        ("s + I(a + b)", "I(a + b)"),
        ("a * g + ag", "a:g"),
        ("a + total", "total"),
    ],
)
def test_a_float32_copy_of_a_computed_term_is_aliased_and_nothing_else(terms, aliased, exact):
    with pytest.warns(sumsq.SumsqWarning, match="aliased"):
        fit = sumsq.fit(f"y ~ {terms}", float32_columns(), exact=exact)
    assert fit.aliased == [aliased]
