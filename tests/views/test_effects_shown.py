"""Summaries and figures of absorbed and instrumented fits."""

import json
import re

import numpy as np
import pytest
from panels import panel

import sumsq
from sumsq import limits

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning")
DATA = panel("mixed", 1)
DATA["noise"] = np.random.default_rng(3).normal(size=120)
DATA["worker"][:2] = 90, 91  # singletons
MODELS = [
    "a | worker",
    "1 | worker",
    "a + offset(b) | worker + firm[t]",
    "1 | p ~ z1",
    "a | worker | p ~ z1",
]


def words(formula, data=DATA, **options):
    return " ".join(repr(sumsq.fit(formula, data, **options)).split())


def test_the_summary_of_absorbed_effects():
    fit = sumsq.fit("y ~ a | worker + firm[t]", DATA)
    text = " ".join(repr(fit).split())
    assert text.startswith("Linear regression with fixed effects: y ~ a | worker + firm[t]")
    assert "* a + effect(worker) + effect(firm) + slope(firm) * t" in text
    assert "worker 24 firm[t] 7" in text
    assert f"Within: {fit.r2_within:.6g}" in text
    assert not re.search("uncentred|cautious", text)
    for shown in (text, fit.to_markdown(), fit.to_latex(), fit._repr_html_()):
        assert "2 singletons were dropped" in " ".join(shown.split())
        assert "Absorbed effect" in shown


def test_effects_alone():
    text = words("y ~ 1 | worker")
    assert "y = effect(worker)" in text
    assert not re.search("Coefficient|Within|NaN", text)


def test_a_response_that_the_effects_explain():
    text = words("y ~ a | firm", DATA | {"y": DATA["firm"] * 2.0})
    assert "within R-squared is undefined" in text
    assert "does not vary" not in text
    assert "does not vary" in words("y ~ a | firm", DATA | {"y": np.full(120, 0.1)})


def test_a_cautious_count(monkeypatch):
    assert "cautious" not in words("y ~ a | worker + firm + year")
    monkeypatch.setattr(limits, "DENSE_LEVELS", 3)
    assert "cautious" in words("y ~ a | worker + firm + year")


def test_the_summary_of_two_stages():
    text = words("y ~ a | p ~ z1 + z2")
    assert text.startswith("Two-stage least squares: ")
    assert re.search(r"First stage: p [\d.]+ 2 and 116 .* Sargan", text)
    assert not re.search("likelihood|AIC|weak|negative|NaN|Covariance", text)
    robust = words("y ~ a | p ~ z1", cov="HC1")
    assert re.search(r"First stage: p [^A-Z]+ HC1 Cragg-Donald [^A-Z]+ classical", robust)
    assert "Sargan" not in robust


def test_weak_instruments_are_named():
    assert re.search(
        r"weak: the first-stage F of 'p' .*anderson_rubin\(\)", words("y ~ 1 | p ~ noise")
    )
    # Each column has a strong first stage, but it is the same one.
    twins = DATA | {"q": DATA["p"] + DATA["b"] / 10}
    assert "weak: the Cragg-Donald statistic" in words("y ~ a | p + q ~ z1 + z2", twins)


def test_sargan_is_corrected_in_a_short_panel():
    fit = sumsq.fit("y ~ a | worker | p ~ z1 + z2", DATA)
    corrected = fit.iv_tests()["statistic"][3] * (118 - 24) / 118
    assert f"it is {corrected:.6g}, with p" in " ".join(repr(fit).split())
    assert "too often" not in words("y ~ a | year | p ~ z1 + z2")


def test_a_negative_r_squared_is_explained():
    data = DATA | {"y": DATA["noise"] + DATA["z1"] - DATA["p"] / 2}
    assert sumsq.fit("y ~ 1 | p ~ z1", data).r2 < 0
    assert "A negative R-squared is no fault" in words("y ~ 1 | p ~ z1", data)


def test_a_reference_level_is_not_taken_for_a_baseline():
    text = words("y ~ i(year, a, ref=2001) + C(year)")
    assert "In i(year, a, ref=2001), the reference level is '2001'" in text
    assert text.count("The baseline of 'year'") == 1


def test_to_dict():
    fit = sumsq.fit("y ~ a | worker | p ~ z1", DATA)
    found = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert (found["absorbed"], found["singletons"]) == ({"worker": 24}, 2)
    assert (found["r2_within"], found["loglik"]) == (fit.r2_within, None)
    assert found["iv_tests"] == fit.iv_tests().fill_nan(None).to_dict(as_series=False)
    assert not {"absorbed", "iv_tests"} & sumsq.fit("y ~ a", DATA).to_dict().keys()


def points(axes):
    found = np.array(axes.collections[0].get_offsets())
    return found[np.argsort(found[:, 1])]


def pairs(x, y):
    return pytest.approx(np.column_stack([x, y])[np.argsort(y)][: np.isfinite(y).sum()], abs=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_figures_show_the_fitted_values_and_residuals(model, tmp_path):
    fit = sumsq.fit(f"y ~ {model}", DATA, weights="w")
    fit.save(tmp_path / "model.json")
    loaded = sumsq.load(tmp_path / "model.json")
    assert repr(loaded) == repr(fit)
    fitted, residuals = fit.fitted(), fit.residuals()
    assert points(loaded.plot(DATA).axes[0]) == pairs(fitted, fitted + residuals)
    weighted = residuals * np.sqrt(np.asarray(DATA["w"]))
    assert points(loaded.plot_diagnostics(DATA).axes[0]) == pairs(fitted, weighted)


def test_the_leverages_of_absorbed_effects(monkeypatch):
    data = panel("mixed", 1)
    fit = sumsq.fit("y ~ a | worker + firm", data, weights="w")
    dense = sumsq.fit("y ~ a + C(worker) + C(firm)", data, weights="w").plot_diagnostics()
    for found, expected in zip(fit.plot_diagnostics().axes, dense.axes, strict=True):
        assert points(found) == pytest.approx(points(expected))
    monkeypatch.setattr(limits, "DENSE_LEVELS", 3)
    assert "Leverages are not drawn" in fit.plot_diagnostics().axes[3].texts[0].get_text()


def test_a_two_stage_fit_has_no_leverage_panel():
    fit = sumsq.fit("y ~ a | p ~ z1", DATA)
    panels, e = fit.plot_diagnostics().axes, fit.residuals()
    assert points(panels[1])[:, 1] == pytest.approx(np.sort(e) / np.sqrt(np.mean(e**2)))
    assert "Leverages are not drawn" in panels[3].texts[0].get_text()


def test_a_first_stage_and_a_report(tmp_path):
    fit = sumsq.fit("y ~ a | worker | p ~ z1", DATA)
    first = fit.first_stage["p"]
    assert points(first.plot().axes[0]) == pairs(first.fitted(), first.fitted() + first.residuals())
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Cragg-Donald" in page
    assert "The steps are shown only" in page
