"""Reading a curve backwards, and the questions that the command line puts."""

import io
import json

import hard_inputs
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from oracles import ROOT, needs_shared
from recorded_answers import TRIAL, TRIAL_FILE, same, shared_case

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.cli import main

STANDARDS, UNKNOWNS = (str(ROOT / "examples" / f"{name}.csv") for name in ("standards", "unknowns"))
X = np.linspace(1, 10, 19)
CURVED = {"x": X, "y": np.log(X) + 1 + np.random.default_rng(0).normal(size=19) / 50}


def limits(right):
    return [right["estimate"], right["lower"], right["upper"]]


@needs_shared
def test_recorded_calibrations():
    data, expected = shared_case("calibration")
    fit = sumsq.fit("optden ~ carb", data)
    for kind in ("inversion", "wald"):
        same(fit.inverse(0.5, interval=kind).row(0), limits(expected[kind]))
        same(fit.inverse(0.5, np.inf, kind).row(0), limits(expected[f"{kind}_mean_response"]))
    three = fit.inverse(np.mean(expected["y0_three"]), replicates=3, interval="wald")
    same(three.row(0), limits(expected["three_wald_unpooled"]))

    data, expected = shared_case("calibration_weighted")
    fit = sumsq.fit("dist ~ speed", data, weights=1 / data["speed"] ** 2)
    same(fit.inverse(40, interval="wald", weights=1 / 225).row(0), limits(expected["wald"]))
    same(fit.inverse(40, weights=1 / 225).row(0)[1:], list(expected["inversion"].values()))
    with pytest.raises(SumsqError, match="needs its own weights="):
        fit.inverse(40)


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC3"}, {"cov": "CR2", "cluster": np.arange(19) % 6}]
)
@pytest.mark.parametrize(
    "formula",
    ["y ~ log(x)", "y ~ poly(x, 3)", "y ~ ns(x, df=3)", "I(-y) ~ I(1/x) + x", "y ~ 0 + sqrt(x)"],
)
def test_the_limits_are_where_the_prediction_band_meets_the_reading(formula, options):
    fit = sumsq.fit(formula, CURVED, **options)
    readings = fit.predict([2.0, 3.3, 5.0])
    table = fit.inverse(readings)
    same(table["x"], [2.0, 3.3, 5.0])
    above, below = ("low", "high") if "-y" in formula else ("high", "low")
    same(fit.predict(table["low"].to_numpy(), "prediction")[above], readings)
    same(fit.predict(table["high"].to_numpy(), "prediction")[below], readings)


def test_a_curve_in_unix_seconds():
    t = 1.7e9 + 10.0 * np.arange(40)
    y = (np.arange(40) + 20) ** 2 / 40 + np.random.default_rng(1).normal(size=40) / 10
    far, near = (sumsq.fit("y ~ poly(x, 2)", {"x": x, "y": y}) for x in (t, t - 1.7e9))
    found, right = far.inverse([30, 60]).to_numpy(), near.inverse([30, 60]).to_numpy() + 1.7e9
    assert np.abs(found - right).max() <= 2 * np.spacing(1.7e9)


def test_readings_outside_the_range():
    with pytest.warns(SumsqWarning, match="extrapolated for 2 readings"):
        table = sumsq.fit("y ~ log(x)", CURVED).inverse([-3, 2, np.nan, 5])
    same(table["x"], np.exp([-4, 1, np.nan, 4]), 0.1)
    with pytest.warns(SumsqWarning, match="never reaches"):
        assert np.isnan(sumsq.fit("y ~ I(1/x)", CURVED).inverse(9).row(0)).all()


def test_a_slope_that_may_be_zero_gives_an_unbounded_interval():
    fit = sumsq.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1, 3, 0, 4, 2]})
    assert fit.inverse(2).row(0) == (pytest.approx(3), -np.inf, np.inf)


def test_a_table_of_readings_takes_the_function_of_the_response():
    fit = sumsq.fit("log(y) ~ log(x)", CURVED)
    same(fit.inverse({"y": [2, 3]}).to_numpy(), fit.inverse(np.log([2, 3])).to_numpy())


def test_models_that_cannot_be_read_backwards():
    problem = hard_inputs.make(hard_inputs.high_powers, 0)
    with pytest.raises(SumsqError, match="turns"):
        sumsq.fit(problem.formula, problem.data).inverse(0)
    for formula in ("y ~ x + z", "y ~ x + g", "y ~ x | g", "y ~ 1"):
        with pytest.raises(SumsqError, match="one numeric column"):
            sumsq.fit(formula, TRIAL).inverse(1)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_saved_curve_is_read_backwards_at_the_command_line(tmp_path):
    formula, model = "absorbance ~ poly(conc, 2)", tmp_path / "curve.json"
    run("fit", STANDARDS, formula, "--save", model)
    printed = run("predict", model, UNKNOWNS, "--inverse", "--replicates", 3, "--keep", "sample")
    table = pl.read_csv(io.StringIO(printed))
    assert table.columns == ["sample", "x", "low", "high"]
    with pytest.warns(SumsqWarning, match="above the data"):
        fit = sumsq.fit(formula, STANDARDS)
    same(table[:, 1:].to_numpy(), fit.inverse([0.287, 0.052], 3).to_numpy())
    with pytest.warns(SumsqWarning, match="outside the calibrated range"):
        sumsq.load(model).inverse(0.6)


def test_questions_at_the_command_line():
    formula = "y ~ g * h + w"
    flags = [
        "--anova", 3, "--estimate", "w / g[b]", "--test", "g:h", "--means", "g | h", "--pairs", "g",
        "--adjust", "holm", "--slopes", "w, h", "--at", "w=2", "--lack-of-fit", "--reset",
        "--cross-validate", "loo", "--breusch-godfrey", 2,
    ]  # fmt: skip
    assert "a - b" in run("fit", TRIAL_FILE, formula, *flags)
    found, fit = (
        json.loads(run("fit", TRIAL_FILE, formula, *flags, "--json")),
        sumsq.fit(formula, TRIAL),
    )
    same(found["anova"]["f"], fit.anova(3)["f"])
    same(found["estimate"]["se"], [fit.estimate("w / g[b]").se])
    same(found["means"]["coef"], fit.means("g", "h", {"w": 2})["coef"])
    same(found["pairs"]["p"], fit.pairs("g", adjust="holm")["p"])
    same(found["slopes"]["se"], fit.slopes(["w", "h"])["se"])
    same(found["lack_of_fit"]["f"], [fit.lack_of_fit().f])
    same(found["cross_validate"]["mse"], [fit.cross_validate().mse])
    same(found["diagnostics"]["p"], fit.diagnostics(["Breusch-Godfrey", "RESET"], lags=2)["p"])


def test_chosen_rows_and_several_responses_at_the_command_line():
    found = json.loads(run("fit", TRIAL_FILE, "cbind(y, z) ~ x", "--where", "g != 'a'", "--json"))
    rows = TRIAL.filter(TRIAL["g"] != "a")
    same(found["coef"], [sumsq.fit(f"{response} ~ x", rows).coef for response in "yz"])
