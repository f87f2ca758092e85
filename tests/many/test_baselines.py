"""A fit with no row at a category's baseline cannot give what is measured from that baseline."""

import numpy as np
import polars as pl
import pytest

import sumsq

# y = 1 + 2x + 10b, and b is True throughout the last four rows.
X, B = np.array([1, 2, 3, 5, 1, 2, 4, 7]), np.array([0, 1, 0, 1, 1, 1, 1, 1], bool)
DATA = {"x": X, "b": B, "y": 1 + 2 * X + 10 * B, "k": np.arange(8) // 4}


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"cov": "HC1"}])
@pytest.mark.parametrize("term", ["b", "C(b)"])
@pytest.mark.parametrize(
    "fit_many",
    [
        lambda formula, **o: sumsq.fit_groups(formula, DATA, by="k", **o),
        lambda formula, **o: sumsq.fit_groups(formula, pl.LazyFrame(DATA), by="k", **o),
        lambda formula, **o: sumsq.fit_rolling(formula, DATA, window=4, **o),
    ],
)
def test_an_intercept_does_not_absorb_a_boolean_that_is_always_true(fit_many, term, options):
    with pytest.warns(sumsq.SumsqWarning, match="NaN"):
        fits = fit_many(f"y ~ x + {term}", **options)
    whole = np.flatnonzero(fits.nobs == 4)[0]
    np.testing.assert_allclose(fits.coef[[whole, -1]], [[1, 2, 10], [np.nan, 2, np.nan]], 1e-14)
    np.testing.assert_allclose(fits[fits.keys[-1]].coef, fits.coef[-1], 1e-14)
    assert np.isnan([fits.se[-1, 0], fits.t[-1, 0], fits.p[-1, 0]]).all()


def test_a_boolean_that_is_always_false_leaves_the_intercept():
    with pytest.warns(sumsq.SumsqWarning, match="1 of 2"):
        fits = sumsq.fit_groups("y ~ x + b", DATA | {"b": ~B}, by="k")
    np.testing.assert_allclose(fits.coef, [[11, 2, -10], [11, 2, np.nan]], 1e-14)


def test_every_one_of_many_categories_is_checked():
    rng = np.random.default_rng(0)
    flags = {f"b{j}": rng.random(400) < 0.5 for j in range(70)}
    flags["b69"][200:] = True
    data = flags | {"y": rng.normal(size=400), "k": np.arange(400) // 200}
    with pytest.warns(sumsq.SumsqWarning, match="1 of 2"):
        fits = sumsq.fit_groups("y ~ " + " + ".join(flags), data, by="k")
    assert np.argwhere(np.isnan(fits.coef)).tolist() == [[1, 0], [1, 70]]


@pytest.mark.parametrize(
    ("terms", "undefined"),
    [
        ("x * b", ["Intercept", "x", "b", "x:b"]),
        ("0 + g + x + b", ["g[p]", "g[q]", "b"]),
        ("x:g + x:b", ["x:g[p]", "x:g[q]", "x:b"]),
    ],
)
def test_whatever_would_absorb_the_effect_is_nan(terms, undefined):
    rng = np.random.default_rng(1)
    data = dict(zip("xy", rng.normal(size=(2, 40)), strict=True))
    data |= {"k": np.arange(40) // 20, "g": list("pq" * 20), "b": np.arange(40) >= 10}
    with pytest.warns(sumsq.SumsqWarning, match="1 of 2"):
        fits = sumsq.fit_groups(f"y ~ {terms}", data, by="k")
    assert np.array(fits.names)[np.isnan(fits.coef[1])].tolist() == undefined


@pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
@pytest.mark.parametrize("options", [{"ridge": 1}, {"aliased": "pinv"}])
def test_a_penalty_or_the_minimum_norm_defines_a_constant_boolean(options):
    fits = sumsq.fit_groups("y ~ x + b", DATA, by="k", **options)
    alone = sumsq.fit("y ~ x + b", {name: DATA[name][4:] for name in "xby"}, **options)
    assert np.isfinite(alone.coef).all()
    np.testing.assert_allclose(fits.coef[1], alone.coef, 1e-14, 1e-20)
    assert np.isnan(sumsq.fit_groups("y ~ x + C(b)", DATA, by="k", **options).coef[1, 0])


def test_many_responses_treat_a_constant_boolean_as_one_does():
    y = np.array([1, 3, 2, 5, 4.0])
    with pytest.warns(sumsq.SumsqWarning, match="aliased"):
        fits = sumsq.fit({"x": np.arange(1, 6), "b": [True] * 5}, np.column_stack([y, y]))
    np.testing.assert_allclose(fits.coef, [[0.6, 0.8, np.nan]] * 2, 1e-14)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_whose_only_shown_coefficient_is_rounding_can_be_taken(seed):
    u = np.array([0, 1, 0, 0, 1, 0, 1, 0, 1, 0, 1, 0])
    data = {"x": np.random.default_rng(seed).random(12), "u": u, "y": np.where(u, 0.3, 1.7)}
    with pytest.warns(sumsq.SumsqWarning):
        fits = sumsq.fit_rolling("y ~ x + b * u", data | {"b": [False, True] * 3 + [True] * 6}, 6)
    assert abs(fits[11]["x"].coef) < 1e-20


def test_a_column_of_zeros_is_not_tested_under_the_minimum_norm():
    fit = sumsq.fit("y ~ x + z", {"x": X, "z": 0 * X, "y": X**2}, aliased="pinv")
    assert fit["z"].coef == 0 and np.isnan([fit["z"].t, fit["z"].p]).all()


def test_a_constant_window_far_beyond_the_shared_scales():
    with pytest.warns(sumsq.SumsqWarning):
        fits = sumsq.fit_rolling([1.0, 2, 4, 3, 1, 5, 2, 7, 3], [1, 2, 3, 1, 2] + [1e170] * 4, 4)
    np.testing.assert_array_equal(fits.t[-1], [np.inf, np.nan])
