"""σ and the adjusted R² of many fits are those of each fit by itself."""

import numpy as np
import pytest

import sumsq


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x", "close ~ x", "huge ~ x", "y ~ x | f"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"y_err": "w"}, {"ridge": 1}, {"cov": "HC1"}]
)
def test_each_fit_has_its_own_sigma_and_adjusted_r2(formula, options):
    if "|" in formula and ("ridge" in options or "y_err" in options):
        formula = "y ~ x + C(f)"
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 62))
    data = {"x": x, "y": x + noise, "close": x + 1e-11 * noise, "huge": 1e200 * noise}
    data |= {"g": np.arange(62) // 20, "f": np.arange(62) % 2, "w": rng.uniform(1, 9, 62)}
    fits = sumsq.fit_groups(formula, data, by="g", **options)
    for k in range(3 if "|" in formula else 4):
        np.testing.assert_allclose(fits._estimates.sigma[k], fits[k].sigma, rtol=1e-12)
        np.testing.assert_allclose(fits._estimates.adj_r2[k], fits[k].adj_r2, atol=1e-12)


def test_tables_have_each_fits_statistics():
    rng = np.random.default_rng(4)
    data = {"x": rng.normal(size=24), "y": rng.normal(size=24), "k": np.arange(24) % 3}
    fits = sumsq.fit_groups("y ~ x", data, by="k")
    table, plain = fits.table(), fits.to_dict()
    for name in ("sigma", "adj_r2"):
        expected = [getattr(fits[key], name) for key in fits]
        np.testing.assert_allclose(plain[name], expected, rtol=1e-13)
        np.testing.assert_allclose(table[name], np.repeat(expected, 2), rtol=1e-13)
