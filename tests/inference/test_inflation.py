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
