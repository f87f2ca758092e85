"""Absorbed and instrumented fits against the exact regression on dummies."""

from fractions import Fraction

import numpy as np
import pytest
from oracles import digits
from panels import GRAPHS, ExactPanel, dummies, panel

import sumsq
from sumsq import limits

EFFECTS = {
    "worker": lambda d: [dummies(d["worker"])],
    "worker + firm": lambda d: [dummies(d["worker"]), dummies(d["firm"])],
    "year + firm + worker": lambda d: [dummies(d[name]) for name in ("worker", "firm", "year")],
}


def unchanged(data, random):
    pass


def extreme_weights(data, random):
    data["w"] = 10 ** random.uniform(-10, 10, len(data["y"]))


def a_few_heavy_rows(data, random):
    data["w"] = np.where(random.random(len(data["y"])) < 0.2, 1e18, 1.0)


def unix_seconds(data, random):
    data["a"] = 1_700_000_000 + random.integers(0, 60, len(data["y"])) + 86_400 * data["worker"]
    data["b"] = data["b"] + 1.7e9


def all_but_explained(data, random):
    data["a"] = data["effects"] + 1e-6 * random.normal(size=len(data["y"]))


def explained_under_extreme_weights(data, random):
    all_but_explained(data, random)
    a_few_heavy_rows(data, random)


def response_all_but_explained(data, random):
    data["y"] = data["y"] * 1e-7 + data["effects"]


def wild_units(data, random):
    data["a"], data["b"], data["y"] = data["a"] * 1e120, data["b"] * 1e-90, data["y"] * 1e40
    data["w"] = data["w"] * 1e-70


def near_twins(data, random):
    data["b"] = data["a"] + data["effects"] + 1e-9 * random.normal(size=len(data["y"]))


HARDSHIPS = [
    unchanged, extreme_weights, a_few_heavy_rows, unix_seconds, all_but_explained,
    response_all_but_explained, wild_units, near_twins,
]  # fmt: skip


def hard_panel(kind, hardship, seed):
    data = panel(kind, seed)
    hardship(data, np.random.default_rng(seed))
    is_weighted = seed % 3 or np.ptp(data["w"]) > 3
    return data, data["w"] if is_weighted else None


def check(formula, data, exact, weights):
    options = {"weights": weights, "singletons": "keep"}
    fit = sumsq.fit(formula, data, **options)
    assert fit.df_resid == exact.df
    assert 14 <= fit.digits <= exact.digits_of(fit.coef)
    assert digits(fit.se, exact.se) >= 12
    assert digits(fit.rss, exact.rss) >= 12
    assert fit.r2 == pytest.approx(float(1 - exact.rss / exact.tss), abs=1e-12, rel=1e-12)
    if fit.absorbed:
        assert fit.r2_within == pytest.approx(
            float(1 - exact.rss / exact.tss_within), abs=1e-12, rel=1e-12
        )
    assert digits(sumsq.fit(formula, data, cov="HC1", **options).se, exact.hc1) >= 9
    residuals = exact.residuals.astype(float)
    assert fit.residuals() == pytest.approx(residuals, abs=1e-9 * np.abs(residuals).max())
    return fit


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("hardship", [*HARDSHIPS, explained_under_extreme_weights])
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(GRAPHS)))
def test_effects_keep_the_promise(seed, kind, hardship, effects):
    data, weights = hard_panel(kind, hardship, seed)
    exact = ExactPanel(data["y"], [data["a"], data["b"]], EFFECTS[effects](data), weights)
    check(f"y ~ a + b | {effects}", data, exact, weights)


@pytest.mark.parametrize("hardship", HARDSHIPS)
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(GRAPHS, 4)))
def test_two_effects_keep_it_with_no_dense_factor(seed, kind, hardship, monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LEVELS", 0)
    data, weights = hard_panel(kind, hardship, seed)
    exact = ExactPanel(data["y"], [data["a"], data["b"]], EFFECTS["worker + firm"](data), weights)
    check("y ~ a + b | worker + firm", data, exact, weights)


@pytest.mark.parametrize("effects", [None, "worker + firm"])
@pytest.mark.parametrize("hardship", HARDSHIPS)
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(GRAPHS[:2], 8)))
def test_instruments_keep_the_promise(seed, kind, hardship, effects):
    data, weights = hard_panel(kind, hardship, seed)
    constant = [] if effects else [np.ones(len(data["y"]), int)]
    X = [*constant, data["p"], data["a"], data["b"]]
    Z = [*constant, *(data[name] for name in ("a", "b", "z1", "z2"))]
    exact = ExactPanel(data["y"], X, EFFECTS[effects](data) if effects else [], weights, Z)
    check(f"y ~ a + b | {effects or 0} | p ~ z1 + z2", data, exact, weights)


@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.parametrize("hardship", [unchanged, extreme_weights, all_but_explained])
@pytest.mark.parametrize("effects", ["worker[t]", "worker[t] + year", "worker + year[t, t^2]"])
def test_slopes_keep_the_promise(effects, hardship, origin):
    data, weights = hard_panel("mixed", hardship, 1)
    data["t"] = np.round(data["t"] * 8) + origin if origin else data["t"]
    t = np.array([Fraction(each) for each in data["t"]])[:, None]
    worker, year = dummies(data["worker"]), dummies(data["year"])
    D = {
        "worker[t]": [worker, worker * t],
        "worker[t] + year": [worker, worker * t, year],
        "worker + year[t, t^2]": [worker, year, year * t, year * t * t],
    }[effects]
    exact = ExactPanel(data["y"], [data["a"], data["b"]], D, weights)
    check(f"y ~ a + b | {effects}", data, exact, weights)
