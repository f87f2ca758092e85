"""The order of a bare array's columns, and combinations of levels that a fit never saw."""


import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sumsq


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("yxpzso"))
    return frame.assign(p=frame.p + frame.z, u=np.arange(120) % 5, t=np.arange(120) % 4)


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return sumsq.load(folder / "fit.json")


@pytest.mark.parametrize(
    ("formula", "columns", "instruments"),
    [
        ("y ~ x | p ~ z", "xp", "z"),
        ("y ~ x + offset(o) | p ~ z", "xop", "z"),
        ("y ~ x | u | p + p:x ~ z + z:x", "xup", "z"),
        ("y ~ x + offset(o) | u[s] + t", "xoust", ""),
        ("y ~ x + offset(o) | t + u[s] | p ~ z", "xotusp", "z"),
        ("y ~ x | t^u", "xtu", ""),
    ],
)
def test_a_bare_array_follows_the_formula(data, tmp_path, formula, columns, instruments):
    fit = sumsq.fit(formula, data)
    member = sumsq.fit_groups(formula, data.assign(k=1), by="k")[1]
    new, X = data[list(columns)].to_numpy(), data[list(columns + instruments)].to_numpy()
    for each in (fit, reloaded(fit, tmp_path), member):
        assert_allclose(each.predict(new), fit.fitted(), atol=1e-13)
        assert_allclose(each.residuals(data=(X, data.y)), fit.residuals(), atol=1e-13)
