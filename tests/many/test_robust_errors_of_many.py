"""Robust errors that many fits get together are those that each gets by itself."""

import numpy as np
import polars as pl
import pytest
from oracles import Exact, digits, root
from sandwiches import cluster_covariance, hac_covariance, shortened

import sumsq
from sumsq.covariance.covariance_estimator import CovarianceEstimator
from sumsq.covariance.white import HC1, HC3

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")

ROWS = 135
COVARIANCES = {
    "HC0": {"cov": "HC0"},
    "HC1": {"cov": "HC1"},
    "HC2": {"cov": "HC2"},
    "HC3": {"cov": "HC3"},
    "cluster": {"cluster": "c"},
    "HAC": {"cov": "HAC", "lags": 3},
    "HAC by time": {"cov": "HAC", "lags": 2, "order": "t"},
}
every_covariance = pytest.mark.parametrize("options", COVARIANCES.values(), ids=list(COVARIANCES))


def table(seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, ROWS))
    y = 1 + x - z + noise * (1 + abs(x))

    def with_gaps(values, gap=np.nan):
        return np.where(rng.random(ROWS) < 0.06, gap, values)

    return {
        "x": x, "z": z, "y": y, "g": np.arange(ROWS) % 3, "t": rng.permutation(ROWS),
        "c": rng.integers(15, size=ROWS), "f": rng.choice(list("abc"), ROWS), "b": z > 0,
        "w": np.exp(rng.normal(size=ROWS)), "far": x + 1e9, "high": y + 1e11, "twice": 2 * x,
        "stamp": 17 * 10**17 + rng.integers(10**6, size=ROWS), "single": z.astype(np.float32),
        "tiny": x * 1e-150, "huge": z * 1e60, "small": y * 1e-100, "close": x + 1e-10 * noise,
        "gappy": with_gaps(x), "patchy": with_gaps(y), "some": with_gaps(1 + z**2, 0.0),
        "line": 0.1 + x / 3, "twin": x + 1e-7 * z, "alone": np.arange(ROWS) // 3 == 20,
        "spike": np.where(np.arange(ROWS) // 3 == 20, 1e7, x), "zero": np.zeros(ROWS),
        "quiet": np.where(z > 0, 1e-9 * noise, noise),
    }  # fmt: skip


ORDINARY = [
    ("y ~ x + z", {}),
    ("y ~ 0 + x + single", {}),
    ("y ~ 1", {}),
    ("high ~ far + stamp", {"weights": "w"}),
    ("small ~ tiny + huge", {"weights": "w"}),
    ("patchy ~ gappy + z", {"weights": "some"}),
    ("y ~ x + f + offset(z)", {}),
    ("y ~ x + twice + zero + I(z^2)", {}),
    ("close ~ x", {}),
]
DOUBTFUL = [
    "line ~ x", "zero ~ x", "y ~ x + twin", "y ~ x + alone", "y ~ spike", "quiet ~ 0 + b",
    "y ~ x + I(c == 3)", "y ~ poly(far, 2)",
]  # fmt: skip


def made_singly(fits):
    return len(fits._estimates._singles.fits)


def assert_agrees(fits, positions=None):
    for k in range(len(fits)) if positions is None else positions:
        fit = fits[fits.keys[k]]
        np.testing.assert_allclose(fits.se[k], fit.se, rtol=1e-12)
        np.testing.assert_allclose(fits.t[k], fit.t, rtol=1e-12, atol=1e-13)
        np.testing.assert_allclose(fits.p[k], fit.p, rtol=1e-11)
        gaps = abs(fits.conf_int()[k] - fit.conf_int()).max(axis=1)
        assert not (gaps > 1e-11 * (abs(fit.coef) + fit.se)).any()


@every_covariance
def test_ordinary_groups_are_made_together(options):
    for formula, more in ORDINARY:
        fits = sumsq.fit_groups(formula, table(), by="g", **options, **more)
        assert made_singly(fits) == 0, formula
        assert_agrees(fits)


@every_covariance
def test_doubtful_groups_agree_too(options):
    for formula in DOUBTFUL:
        assert_agrees(sumsq.fit_groups(formula, table(), by="g", **options))


@every_covariance
def test_streamed_groups(options):
    rows = pl.LazyFrame(table(1))
    fits = sumsq.fit_groups("patchy ~ gappy + f", rows, by="g", weights="w", **options)
    assert made_singly(fits) == 0
    assert_agrees(fits)


@every_covariance
def test_responses_drop_their_own_rows(options):
    data = table(2)
    data["c"] = np.where(data["some"] > 0, data["c"], np.nan)
    formula = "cbind(y, patchy, high, small, stamp) ~ gappy + f + offset(z)"
    by_formula = sumsq.fit(formula, data, weights="w", **options)
    X, Y = np.c_[data["gappy"], data["far"] + data["z"]], np.c_[data["y"], data["patchy"]]
    by_value = {name: data.get(value, value) for name, value in options.items()}
    for fits in (by_formula, sumsq.fit(X, Y, **by_value)):
        assert made_singly(fits) == 0
        assert_agrees(fits)


@every_covariance
@pytest.mark.parametrize("window", [30, None])
def test_windows(options, window):
    options = {"order": "t", "weights": "w", "where": "z > -1.5", **options}
    fits = sumsq.fit_rolling(
        "patchy ~ far", table(3), window=window, min_nobs=20, by="g", **options
    )
    assert made_singly(fits) == 0
    assert_agrees(fits, np.flatnonzero(fits.nobs >= 20)[::4])
    assert np.isnan(fits.se[fits.nobs < 20]).all()


@pytest.mark.parametrize("sizes", [{"window": "90D"}, {"window": 30, "step": 4}, {"halflife": 9}])
def test_windows_by_time_by_step_and_by_half_life(sizes):
    data = table(3)
    data["day"] = np.datetime64("2020-01-01") + data["t"]
    fits = sumsq.fit_rolling("y ~ x", data, min_nobs=20, by="g", order="day", cov="HC3", **sizes)
    fitted = np.flatnonzero(fits.nobs >= 20)
    assert made_singly(fits) == (len(fitted) if "halflife" in sizes else 0)
    assert_agrees(fits, fitted[::3])


@pytest.mark.parametrize("seed", range(4))
def test_against_fractions(seed):
    data = {name: column[:40] for name, column in table(seed).items()} | {"g": np.zeros(40)}
    data["near"] = data["x"] + 0.1 ** (seed / 2) * data["z"]
    exact = Exact(np.c_[data["far"], data["near"]], data["high"], data["w"])
    scores = shortened(exact.influences)
    adjusted = shortened(scores / (1 - exact.leverage)[:, None])
    covariances = {
        "HC1": scores.T @ scores * 40 / 37,
        "HC3": adjusted.T @ adjusted,
        "cluster": cluster_covariance(exact, data["c"]),
        "HAC": hac_covariance(scores, 3),
    }
    for name, covariance in covariances.items():
        fits = sumsq.fit_groups("high ~ far + near", data, by="g", weights="w", **COVARIANCES[name])
        assert made_singly(fits) == 0
        assert digits(fits.se[0], [root(each) for each in covariance.diagonal()]) >= 13


@every_covariance
def test_groups_of_every_small_size(options):
    data = table(4) | {"g": np.repeat(np.arange(15), [*range(1, 15), 30])}
    assert_agrees(sumsq.fit_groups("y ~ x", data, by="g", **options))


def test_a_repeated_time_is_refused_in_its_group():
    data = table()
    data["t"][4] = data["t"][1]
    with pytest.raises(sumsq.SumsqError, match=r"(?s)In .*1.*one row for each time"):
        sumsq.fit_groups("y ~ x", data, by="g", **COVARIANCES["HAC by time"])


def test_threads_change_nothing():
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=(2, 200_000))
    data = {"x": x, "y": y, "g": rng.integers(2000, size=len(x)), "c": np.arange(len(x)) % 5000}
    one, four = (sumsq.fit_groups("y ~ x", data, by="g", cluster="c", threads=n) for n in (1, 4))
    np.testing.assert_allclose(one.se, four.se, rtol=1e-13)
    assert_agrees(four, [0, 777, 1999])


def test_a_covariance_states_its_formula_once(monkeypatch):
    monkeypatch.setattr(HC3, "power", 0.75)
    monkeypatch.setattr(HC3, "correction", lambda self, nobs, df_resid: (nobs / df_resid) ** 2)
    fits = sumsq.fit_groups("y ~ x", table(), by="g", cov="HC3")
    assert made_singly(fits) == 0
    assert_agrees(fits)


def test_a_covariance_with_no_formula_is_made_singly(monkeypatch):
    monkeypatch.setattr(HC1, "meat_formula", CovarianceEstimator.meat_formula)
    fits = sumsq.fit_groups("y ~ x", table(), by="g", cov="HC1")
    assert made_singly(fits) == 3
    assert_agrees(fits)
