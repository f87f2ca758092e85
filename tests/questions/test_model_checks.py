"""Nested fits, lack of fit, further residual tests and cross-validation."""

import hard_inputs
import numpy as np
import polars as pl
import pytest
from oracles import Exact, digits, fractions, needs_shared
from recorded_answers import ANSWERS, TRIAL, TRIAL_FILE, same, shared_case

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.design.folds import dealt
from sumsq.questions import cross_validation, lack_of_fit


@needs_shared
def test_recorded_nested_anova():
    data, expected = shared_case("anova_type3_nested")
    formulas = "conformity ~ partner.status", "conformity ~ fcategory * partner.status"
    table = sumsq.anova(*(sumsq.fit(formula, data) for formula in formulas))
    assert table.columns == ["df_resid", "rss", "df", "sum_sq", "f", "p"]
    same(table.row(1), list(expected["nested"].values()))


def test_nested_fits_use_the_largest_ones_covariance():
    formulas = "y ~ x", "y ~ x + g", "y ~ x + g + z"
    fits = [sumsq.fit(formula, TRIAL) for formula in formulas]
    same(sumsq.anova(*fits)["f"][1:], ANSWERS["nested"]["f"])
    same(sumsq.anova(fits[::-1])["f"][1:], ANSWERS["nested"]["f"][::-1])
    robust = [sumsq.fit(formula, TRIAL, cov="HC1") for formula in formulas[::2]]
    same(sumsq.anova(*robust)["f"][1], ANSWERS["nested"]["wald"])
    absorbed = sumsq.anova(fits[0], sumsq.fit("y ~ x | g", TRIAL))
    same(absorbed.row(1), sumsq.anova(*fits[:2]).row(1))


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        (("y ~ x", TRIAL[1:], None), ("y ~ x + z", TRIAL, None), "different rows"),
        (("y ~ x", TRIAL[1:], None), ("y ~ x + z", TRIAL[:-1], None), "different rows"),
        (("y ~ x", TRIAL, "w"), ("y ~ x + z", TRIAL, None), "weights"),
        (("y ~ z", TRIAL, None), ("y ~ h", TRIAL, None), "not nested"),
    ],
)
def test_fits_that_cannot_be_compared(small, large, message):
    fits = [sumsq.fit(formula, data, weights=w) for formula, data, w in (small, large)]
    with pytest.raises(SumsqError, match=message):
        sumsq.anova(*fits)


@needs_shared
def test_recorded_lack_of_fit_and_press():
    data, expected = shared_case("lack_of_fit_press")
    fit, right = sumsq.fit("dist ~ speed", data), expected["lack_of_fit"]
    same(fit.lack_of_fit(), [right[k] for k in ("F", "Pr(>F)", "Df", "Res.Df", "Sum of Sq", "RSS")])
    same(
        fit.cross_validate(), [expected["press"] / 50, expected["predicted_r2"], expected["press"]]
    )
    same(fit.cross_validate(50), fit.cross_validate())


@pytest.mark.parametrize("formula", ["y ~ w + h", "y ~ w | h"])
def test_lack_of_fit_compares_with_a_mean_for_each_group(formula, monkeypatch):
    fit = sumsq.fit(formula, TRIAL, weights="x")
    right = sumsq.anova(fit, sumsq.fit("y ~ C(w) * h", TRIAL, weights="x"))
    same(fit.lack_of_fit()[:2], [right["f"][1], right["p"][1]])
    monkeypatch.setattr(lack_of_fit, "_MOST_GROUPS", 4)  # so that it takes several passes
    monkeypatch.setattr("sumsq.questions.fitted_rows._MOST_ROWS", 30)
    same(fit.lack_of_fit().f, right["f"][1])


def test_lack_of_fit_needs_replicates():
    with pytest.raises(SumsqError, match="No two rows"):
        sumsq.fit("y ~ x + z", TRIAL).lack_of_fit()
    with pytest.raises(SumsqError, match="cannot lack fit"):
        sumsq.fit("y ~ g", TRIAL).lack_of_fit()


@needs_shared
def test_recorded_residual_tests():
    data, expected = shared_case("bg_reset")
    fit = sumsq.fit("y ~ price.index + income.level", data)
    table = fit.diagnostics(["Breusch-Godfrey", "RESET"])
    found = [table.row(0), table.row(1), fit.diagnostics("Breusch-Godfrey", lags=4).row(0)]
    for row, name in zip(found, ("bg1", "reset23", "bg4"), strict=True):
        same(row[1:], [expected[name]["stat"], expected[name]["p"]])


@pytest.mark.parametrize(
    "kind", [hard_inputs.cubic_in_year, hard_inputs.offsets, hard_inputs.ordinary]
)
def test_residual_tests_against_fractions(kind):
    problem = hard_inputs.make(kind, 0, n=25)
    exact = problem.exact
    X, e = exact.X[:, 1:], exact.residuals
    lagged = Exact(np.column_stack([X, [0, *e[:-1]], [0, 0, *e[:-2]]]), e)
    fitted = exact.y - e
    powers = Exact(np.column_stack([X, fitted**2, fitted**3]), exact.y)
    right = [25 * (1 - lagged.rss / exact.rss), (exact.rss / powers.rss - 1) * powers.df / 2]
    table = sumsq.fit(problem.formula, problem.data).diagnostics(
        ["Breusch-Godfrey", "RESET"], lags=2
    )
    assert digits(table["statistic"].to_numpy(), right) >= 9


def test_diagnostics_take_data_or_names_first():
    fit = sumsq.fit("y ~ g", TRIAL)
    assert fit.diagnostics(TRIAL).equals(fit.diagnostics())
    same(fit.diagnostics(str(TRIAL_FILE))["p"], fit.diagnostics()["p"])
    assert np.isnan(fit.diagnostics(["reset"], data=TRIAL)["p"][0])  # the powers add nothing
    with pytest.raises(SumsqError, match="Did you mean 'Breusch-Godfrey'"):
        fit.diagnostics(["Breusch Godfrey"])


@pytest.mark.parametrize("kind", hard_inputs.KINDS)
def test_cross_validation_against_fractions(kind):
    problem = hard_inputs.make(kind, 1, n=24)
    exact, labels = problem.exact, np.arange(24) % 3
    fit = sumsq.fit(problem.formula, problem.data, **problem.options)
    press = exact.w @ (exact.residuals / (1 - exact.leverage)) ** 2
    assert digits(fit.cross_validate().mse, press / exact.w.sum()) >= 9
    errors = fractions(np.zeros(24, int))
    for fold in range(3):
        rest = labels != fold
        refit = Exact(exact.X[rest, 1:], exact.y[rest], exact.w[rest])
        errors[~rest] = (exact.y - exact.X @ refit.coef)[~rest]
    assert digits(fit.cross_validate(labels).press, exact.w @ errors**2) >= 9


def test_leaving_one_out_with_ridge_or_effects():
    ridge = sumsq.fit("y ~ x + z", TRIAL, ridge=5)
    same(ridge.cross_validate(), ridge.cross_validate(len(TRIAL)))
    dense, absorbed = (sumsq.fit(f, TRIAL, weights="w") for f in ("y ~ x + g + h", "y ~ x | g + h"))
    same(absorbed.cross_validate(), dense.cross_validate())


def test_folds_do_not_depend_on_batches(tmp_path, monkeypatch):
    whole = dealt(0, 103, 5, seed=7)
    assert np.array_equal(np.concatenate([dealt(0, 12, 5, 7), dealt(12, 103, 5, 7)]), whole)
    assert set(np.bincount(whole)) == {20, 21} and not np.array_equal(whole, dealt(0, 103, 5, 8))
    for k in range(3):
        TRIAL[31 * k : 31 * (k + 1)].write_parquet(tmp_path / f"{k}.parquet")
    labelled = TRIAL.with_columns(fold=pl.Series(whole[: len(TRIAL)]))
    right = sumsq.fit("y ~ x + g", labelled).cross_validate("fold")
    same(sumsq.fit("y ~ x + g", tmp_path).cross_validate(5, seed=7), right)
    monkeypatch.setattr(cross_validation, "_MOST_CELLS", 1)  # one fold at a time
    same(sumsq.fit("y ~ x + g", TRIAL).cross_validate(5, seed=7), right)


def test_a_level_that_is_held_out_whole_cannot_be_predicted():
    lonely = TRIAL.with_columns(g=pl.Series(["lonely", *TRIAL["g"][1:]]))
    for folds in (None, 4, "g"):
        with pytest.warns(SumsqWarning, match="cannot be predicted"):
            assert np.isnan(sumsq.fit("y ~ x + g", lonely).cross_validate(folds).mse)
