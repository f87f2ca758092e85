"""Variance inflation is about the mean whenever the columns span the constant."""

import numpy as np
import pytest
from oracles import BASE, Exact

import sumsq


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("start", [101, 10**12])
def test_a_category_with_every_level_holds_the_constant(start, exact, tmp_path):
    data = {"x": np.arange(6) + start, "g": list("ababab"), "y": BASE["y"]}
    fit = sumsq.fit("y ~ 0 + g + x", data, exact=exact)
    fit.save(tmp_path / "model.json")
    for model in (fit, sumsq.load(tmp_path / "model.json")):
        np.testing.assert_allclose(model.vif()["vif"], [1.09375, 1.09375], rtol=1e-11)


def test_columns_that_do_not_span_the_constant_are_not_centred():
    x, z = BASE["x"], [3, 1, 4, 1, 5, 9]
    right = Exact(x, z, intercept=False)
    factors = sumsq.fit(np.column_stack([x, z]), BASE["y"], intercept=False).vif()["vif"]
    np.testing.assert_allclose(factors, float(right.tss / right.rss), rtol=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_shares_or_a_constant_column_hold_the_constant(seed, tmp_path):
    rng = np.random.default_rng(seed)
    x, z, y = rng.normal(size=(3, 40))
    x = (x + z + 10.0 ** rng.integers(0, 8)) * 10.0 ** rng.integers(-80, 80)
    shares = rng.dirichlet(np.ones(3), 40) if seed % 2 else np.full((40, 1), 0.7)
    weights = rng.uniform(1, 5, 40) * 10.0 ** rng.integers(-80, 80) if seed % 3 else None
    right = Exact(np.column_stack([shares[:, 1:], z]), x, weights)
    X = np.column_stack([shares[:, :1], x, z, shares[:, 1:]])
    fit = sumsq.fit(X, y, weights=weights, intercept=False, exact=seed % 8 > 5)
    fit.save(tmp_path / "model.json")
    for model in (fit, sumsq.load(tmp_path / "model.json")):
        factors = model.vif()["vif"].to_numpy()
        assert factors[1] == pytest.approx(float(right.tss / right.rss), rel=1e-7)
        np.testing.assert_equal(factors[0], np.inf if seed % 2 else np.nan)


def test_accumulated_and_grouped_fits_find_the_constant():
    data = BASE | {"one": [1] * 6, "z": [3, 1, 4, 1, 5, 9]}
    formula, right = "y ~ 0 + one + x + z", Exact(data["z"], data["x"])
    accumulator = sumsq.Accumulator(formula)
    accumulator.update(data)
    for fit in (accumulator.fit(), sumsq.fit_groups(formula, data, by="one")[1]):
        np.testing.assert_allclose(fit.vif()["vif"][1:], float(right.tss / right.rss), rtol=1e-12)
