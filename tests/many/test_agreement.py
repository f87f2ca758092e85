"""Every array of a Fits holds what `fits[key]` says, whatever the data and the options."""

import pickle

import numpy as np
import polars as pl
import pytest

import sumsq
from sumsq.estimators.ridge import Ridge
from sumsq.many import regressions

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")

ROWS = 24
RESPONSES = {
    "noisy": lambda x, k, rng: 1 + 2 * x + rng.normal(size=ROWS),
    "line": lambda x, k, rng: 0.1 + x / 3,
    "line through 0": lambda x, k, rng: 0.7 * x,
    "line far from 0": lambda x, k, rng: 1e6 + x / 7,
    "nearly a line": lambda x, k, rng: 0.1 + x / 3 + 1e-13 * rng.normal(size=ROWS),
    "whole line": lambda x, k, rng: 3 + 2 * k,
    "whole line far from 0": lambda x, k, rng: 10**6 + 7 * k,
    "constant": lambda x, k, rng: np.full(ROWS, 0.1),
    "zeros": lambda x, k, rng: np.zeros(ROWS),
    "tiny line": lambda x, k, rng: (0.1 + x / 3) * 1e-200,
    "huge line": lambda x, k, rng: (0.1 + x / 3) * 1e200,
    "line in part": lambda x, k, rng: x / 3 + (np.arange(ROWS) < 9) * rng.normal(size=ROWS),
}
OPTIONS = {
    "plain": {},
    "weights": {"weights": "w"},
    "y_err": {"y_err": "w"},
    "ridge": {"ridge": 0.5},
    "exact": {"exact": True},
    "HC1": {"cov": "HC1"},
    "cluster": {"cluster": "c"},
}


def columns(response, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, ROWS))
    k = rng.permutation(ROWS)
    return {
        "x": x, "z": z, "k": k, "y": RESPONSES[response](x, k, rng), "w": rng.uniform(1, 3, ROWS),
        "g": np.arange(ROWS) // 8, "c": np.arange(ROWS) % 4,
    }  # fmt: skip


def responses(data, **options):
    X, Y = np.column_stack([data[name] for name in "xzk"]), np.c_[data["y"], 3 * data["y"]]
    by_value = {name: data.get(value, value) for name, value in options.items()}
    return sumsq.fit(X, Y, **by_value)


FORMULA = "y ~ x + z + k"
KINDS = {
    "groups": lambda data, **o: sumsq.fit_groups(FORMULA, data, by="g", **o),
    "streamed": lambda data, **o: sumsq.fit_groups(FORMULA, pl.LazyFrame(data), by="g", **o),
    "windows": lambda data, **o: sumsq.fit_rolling(FORMULA, data, window=12, **o),
    "windows in time": lambda data, **o: sumsq.fit_rolling(FORMULA, data, 18, order="k", **o),
    "responses": responses,
}


def assert_agree(fits, y_size):
    """Errors that are themselves rounding agree to within it, and then any real t is huge."""
    limits = fits.conf_int(0.9)
    for row, key in enumerate(fits.keys):
        if np.isnan(fits.coef[row]).all():
            continue
        fit, rounding = fits[key], 1e-14 * y_size
        close = np.testing.assert_allclose
        close(fits.coef[row], fit.coef, 1e-13, 1e-6 * rounding)
        close(fits.se[row], fit.se, 1e-11, rounding)
        close(limits[row], fit.conf_int(0.9), 1e-11, 10 * rounding)
        close(np.clip(fits.t[row], -1e9, 1e9), np.clip(fit.t, -1e9, 1e9), 1e-6, 1e-6)
        close(fits.p[row], fit.p, 1e-6, 1e-12)
        close(fits.r2[row], fit.r2, 0, 1e-12)
        assert fits.nobs[row] == fit.nobs


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_array_holds_the_statistic_of_the_single_fit(kind, options):
    for seed, response in enumerate(RESPONSES):
        data = columns(response, seed)
        assert_agree(KINDS[kind](data, **OPTIONS[options]), np.abs(data["y"]).max())


@pytest.mark.parametrize("kind", ["groups", "streamed", "windows"])
@pytest.mark.parametrize("response", ["line", "whole line", "constant", "zeros"])
def test_noise_is_told_without_fitting_singly(kind, response, monkeypatch):
    monkeypatch.setattr(regressions.Regressions, "fit_singly", None)
    fits = KINDS[kind](columns(response, 0))
    for each in (fits, pickle.loads(pickle.dumps(fits))):
        assert np.isnan(each.t[:, 2]).all()
        assert np.isnan(each.p[:, 2]).all()
        assert not each.t.flags.writeable
        assert not each.coef.flags.writeable


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}])
def test_t_survives_a_slope_beyond_float64(options):
    data = columns("noisy", 0)
    expected = sumsq.fit_groups("y ~ x", data, by="g", **options).t
    for size in (2.0**600, 2.0**-600):
        scaled = data | {"x": data["x"] * size, "y": data["y"] / size}
        fits = sumsq.fit_groups("y ~ x", scaled, by="g", **options)
        np.testing.assert_allclose(fits.t, expected, 1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_an_estimator_that_is_not_quadratic_solves_each_fit_itself(kind, monkeypatch):
    data = columns("noisy", 0)
    expected = KINDS[kind](data, ridge=4)
    monkeypatch.setattr(Ridge, "is_quadratic", False)
    monkeypatch.setattr(Ridge, "solve", lambda self, problem: problem.solve(2 * self.ridge))
    np.testing.assert_allclose(KINDS[kind](data, ridge=2).coef, expected.coef, 1e-13)
