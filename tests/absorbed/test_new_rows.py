"""The order of a bare array's columns, and combinations of levels that a fit never saw."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sumsq
from sumsq import SumsqError, SumsqWarning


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


@pytest.mark.parametrize("has_singleton", [False, True])
def test_a_new_combination_is_a_new_level(data, tmp_path, has_singleton):
    data = data.assign(t=data.t.map("abcd".__getitem__))
    cell = data.u.astype(str) + data.t
    rows = data[(cell != "1b") & ~((cell == "2c") & cell.duplicated() & has_singleton)]
    fit = sumsq.fit("y ~ x | u^t", rows)
    assert fit.singletons == has_singleton
    new = {"x": 0.0, "u": [0, 1, None], "t": ["a", "b", "b"]}
    for each in (fit, reloaded(fit, tmp_path), pickle.loads(pickle.dumps(fit))):
        with pytest.raises(SumsqError, match=r"'u\^t' has the level \(1, 'b'\) in row 1"):
            each.predict(new)
        assert_array_equal(np.isnan(each.predict(new, unseen="nan")), [False, True, True])
        if has_singleton:
            with pytest.warns(SumsqWarning, match="NaN for 1 row.*singleton"):
                assert_allclose(each.predict(rows), fit.fitted(), atol=1e-13)
