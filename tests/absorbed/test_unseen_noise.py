"""Robust errors that can see no noise are NaN, as they are in the regression on dummies."""

import warnings

import numpy as np
import pandas as pd
import pytest

import sumsq
from sumsq.covariance import degenerate_with_effects


def states(seed, count=20, years=6):
    """An unbalanced panel of three towns in each state."""
    random = np.random.default_rng(seed)
    town, year = np.divmod(np.arange(count * 3 * years), years)
    state, post = town // 3, year >= years // 2
    x, z, noise = random.normal(size=(3, len(town)))
    columns = {"town": town, "state": state, "year": year, "x": x, "z": z, "y": x + noise}
    columns |= {
        "w": random.uniform(0.2, 5, len(town)),
        "treat": 1.0 * (state % 2),
        "one": 1.0 * (state == 1) * post,
        "two": 1.0 * (state < 2) * post,
        "all_but_one": 1.0 * (state != 2) * post,
        "mixed": 1.0 * (state == 1) * post + z,
        "row": 1.0 * (np.arange(len(town)) == 7),
    }
    is_kept = (random.random(len(town)) > 0.1) | (columns["row"] == 1)
    return pd.DataFrame(columns)[is_kept]


BY_STATE = {"cluster": "state"}
DK = {"cov": "DK", "lags": 1, "order": "year"}
PANEL_HAC = {"cov": "HAC", "lags": 1, "order": "year", "panel": "town"}
CASES = [  # terms, effects, options, and the coefficients that keep an error
    ("one + x", "town + year", BY_STATE, ["x"]),
    ("x + all_but_one", "town + year", BY_STATE, ["x"]),
    ("mixed + x + z", "year", BY_STATE, ["x"]),
    ("two + x", "town + year", BY_STATE, ["two", "x"]),
    ("one + x", "town", BY_STATE, ["x"]),
    ("one + x", "town + year", {"cluster": ["year", "state"]}, ["x"]),
    ("x + C(state)", "year", BY_STATE, ["x"]),
    ("z + i(state, x) + two", "town + year", BY_STATE, ["z", "two"]),
    ("x + i(year, treat, ref=2)", "town + year", DK, ["x"]),
    ("x + C(year)", "town", DK, ["x"]),
    ("x + two", "town + year", DK, ["x", "two"]),
    ("row + x", "town + year", {"cov": "HC1"}, ["x"]),
    ("row + x", "town + year", PANEL_HAC, ["x"]),
    ("one + x", "town + year", {"cov": "HC0"}, ["one", "x"]),
]


def with_errors(fit):
    return [name for name, se in zip(fit.names, fit.se, strict=True) if np.isfinite(se)]


def quietly(formula, data, **options):
    with warnings.catch_warnings(action="ignore"):
        return sumsq.fit(formula, data, **options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("terms", "effects", "options", "kept"), CASES)
def test_the_same_errors_are_nan_as_with_dummies(terms, effects, options, kept, weights):
    data, options = states(0), options | {"weights": weights}
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = sumsq.fit(f"y ~ {terms} | {effects}", data, **options)
    assert sorted(with_errors(fit)) == sorted(kept)
    assert sum("are NaN for" in str(each.message) for each in caught) == (len(kept) < len(fit.se))

    written_out = " + ".join(f"C({name})" for name in effects.split(" + "))
    dummies = quietly(f"y ~ {written_out} + {terms}", data, **options)
    if not isinstance(options.get("cluster"), list):  # two ways' variances may also be negative
        assert [name for name in with_errors(dummies) if name in fit.names] == with_errors(fit)


@pytest.mark.parametrize("count", [3, 4, 5])
def test_a_few_clusters_keep_their_errors(count):
    data = states(count, count, years=count)
    assert with_errors(sumsq.fit("y ~ x + z | town + year", data, cluster="state")) == ["x", "z"]
    assert with_errors(sumsq.fit("y ~ x + z | town + year", data, **DK)) == ["x", "z"]


def test_an_instrument_within_one_cluster():
    data = states(1).assign(price=lambda d: d.one * 3 + d.z)
    fit = quietly("y ~ x | town + year | price ~ one", data, cluster="state")
    assert with_errors(fit.first_stage["price"]) == ["x"]
    assert np.isnan(fit["price"].se)


@pytest.mark.parametrize("options", [BY_STATE, {"cov": "HC1"}])
def test_a_stream_and_a_saved_model_agree(options, tmp_path, monkeypatch):
    data = states(2)
    for part, rows in data.groupby("year"):
        rows.to_parquet(tmp_path / f"{part}.parquet", index=False)
    monkeypatch.setattr("sumsq.design.absorbed.must_stream", lambda source: True)
    fit = quietly("y ~ x + row | town + year", tmp_path / "*.parquet", **options)
    fit.save(tmp_path / "model.json")
    assert with_errors(fit) == with_errors(sumsq.load(tmp_path / "model.json")) == ["x"]


def test_many_small_clusters_take_no_further_pass(monkeypatch):
    monkeypatch.setattr(degenerate_with_effects, "_of_high_leverage", pytest.fail)
    assert with_errors(sumsq.fit("y ~ x | town + year", states(3, 200), cluster="town")) == ["x"]
