"""Functions of the coefficients, marginal means and effects, and type 3 tests."""

from fractions import Fraction

import dask.dataframe as dd
import hard_inputs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import digits, fractions, needs_shared, root
from recorded_answers import ANSWERS, TRIAL, same, shared_case

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.questions.adjustment import tukey_critical, tukey_p

RICH = "y ~ g * h + g * b + x + I(x^2) + z:h"


def figures(table):
    return np.array([table["coef"], table["se"]], float)


def exactly(exact, weights):
    variance = weights @ exact.bread @ weights * exact.rss / exact.df
    return [weights @ exact.coef, root(variance)]


@needs_shared
@pytest.mark.parametrize("cov", ["classical", "hc1"])
def test_recorded_delta_method(cov):
    data, expected = shared_case("delta_method")
    formula = "log(wage) ~ education + experience + I(experience^2)"
    fit = sumsq.fit(formula, data, cov="HC1" if cov == "hc1" else None)
    texts = "-experience / (2 * `experience^2`)", "100*(exp(education)-1)", "education/experience"
    for text, right in zip(texts, expected[cov].values(), strict=True):
        same(fit.estimate(text)[1:3], [right["estimate"], right["se"]])


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC3"}, {"cov": "CR2", "cluster": "g"}, {"y_err": "w"}]
)
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z | h", "y ~ z | x ~ I(x^2)"])
def test_one_coefficient_is_its_row_of_the_table(formula, options):
    fit = sumsq.fit(formula, TRIAL, **options)
    right = fit.table(0.9).row(fit.names.index("z"))[1:]
    same(fit.estimate("z", level=0.9)[1:7], right)
    same(fit.slopes("z", level=0.9).row(0)[2:], right)
    same(fit.pairs("z", at={"z": [3, 2]}, level=0.9).row(0)[1:], right)
    same(fit.estimate("x - 2*z + 1").p, fit.test("x - 2*z = -1").p)


@pytest.mark.parametrize("kind", hard_inputs.KINDS)
def test_hard_inputs_keep_nine_digits(kind):
    problem = hard_inputs.make(kind, 0)
    fit, exact = sumsq.fit(problem.formula, problem.data, **problem.options), problem.exact
    name, at_means = fit.names[1], exact.X.sum(axis=0) / len(exact.X)
    slope = fractions(np.eye(len(fit.names), dtype=int)[1])
    if "poly" in problem.formula:
        x = exact.X[:, 1]
        at_means = np.array([at_means[1] ** k for k in range(len(slope))])
        slope = np.array([k * (x ** max(k - 1, 0)).sum() / len(x) for k in range(len(slope))])
    assert digits(figures(fit.means(None)), exactly(exact, at_means)) >= 9
    assert digits(figures(fit.slopes(name)), exactly(exact, slope)) >= 9
    row = exact.X[0]
    text = " + ".join(
        f"{w.numerator}/{w.denominator} * `{n}`" for w, n in zip(row, fit.names, strict=True)
    )
    assert digits(fit.estimate(text)[1:3], exactly(exact, row)) >= 9


def test_the_turning_point_in_unix_seconds():
    problem = hard_inputs.make(hard_inputs.square_of_seconds, 0)
    _, b, c = problem.exact.coef
    found = sumsq.fit(problem.formula, problem.data).estimate("-x / (2 * x^2) - 1700000000")
    se = exactly(problem.exact, np.array([Fraction(0), -1 / (2 * c), b / (2 * c * c)]))[1]
    assert digits(found[1:3], [-b / (2 * c) - 1700000000, se]) >= 9


def test_what_is_not_estimable_is_nan():
    data = TRIAL.filter((TRIAL["g"] != "a") | (TRIAL["h"] != "u")).with_columns(
        twin=pl.col("x") * 2
    )
    with pytest.warns(SumsqWarning, match="aliased"):
        cells, twins = sumsq.fit("y ~ g * h", data), sumsq.fit("y ~ x + twin", data)
    assert np.isnan(cells.means("g")["coef"].to_numpy()).tolist() == [True, False, False, False]
    assert np.isnan(cells.pairs("g")["p"].to_numpy()).tolist() == [True] * 3 + [False] * 3
    assert np.isnan(cells.anova(3)["f"][0])
    assert np.isnan(
        [twins.estimate(text).coef for text in ("x", "twin^2", "1/twin", "exp(x)")]
    ).all()
    same(twins.estimate("exp(x + 2*twin)")[1:], sumsq.fit("y ~ x", data).estimate("exp(x)")[1:])


@needs_shared
def test_recorded_means_and_pairs():
    data, expected = shared_case("emmeans_tukey")
    fit = sumsq.fit("conformity ~ fcategory * partner.status + fscore", data)
    tables = {
        "means": fit.means("fcategory"),
        "means_proportional": fit.means("fcategory", weights="proportional"),
        "pairs": fit.pairs("fcategory"),
        "pairs_by_status": fit.pairs("fcategory", by="partner.status"),
    }
    for name, table in tables.items():
        right, is_pairs = pl.DataFrame(expected[name]), name.startswith("pairs")
        labels = table.columns[:-6]
        assert table[labels].equals(right[labels])
        same(figures(table), [right["estimate" if is_pairs else "emmean"], right["SE"]])
        same(table["low"], right["lower.CL"], 1e-4 if is_pairs else 1e-9)
        if is_pairs:
            same(table["p"], right["p.value"], 1e-7)


def test_means_agree_with_emmeans():
    fit = sumsq.fit(RICH, TRIAL, weights="w")
    tables = {
        "equal": fit.means("g"),
        "proportional": fit.means("g", weights="proportional"),
        "by": fit.means("g", by="h"),
        "at": fit.means("g", by="x", at={"x": [2, 5], "h": ["u", "w"]}),
        "hc3": sumsq.fit(RICH, TRIAL, weights="w", cov="HC3").means("h"),
        "tukey": fit.pairs("g"),
        "holm": fit.pairs("g", adjust="holm"),
        "holm_by": fit.pairs("g", by="h", adjust="holm"),
        "spline": sumsq.fit("y ~ g * ns(x, df=3) + offset(z)", TRIAL).means("g"),
    }
    for name, table in tables.items():
        for column, right in ANSWERS["means"][name].items():
            is_rough = name == "tukey" and column in ("p", "low")  # in R
            same(table[column], right, 1e-4 if is_rough else 1e-9)


def test_tukey_distribution():
    for row in ANSWERS["tukey"]:
        same(tukey_p(row["t"], row["means"], row["df"]), row["p"], 1e-6)
    same(tukey_p(tukey_critical(0.95, 5, 7.5), 5, 7.5), 0.05)
    # Far in the tail, two pairs are hardly ever extreme together.
    same(tukey_p(30, 4, np.inf), 6 * tukey_p(30, 2, np.inf))
    same(tukey_p(3, 4, 1e12), tukey_p(3, 4, np.inf))


@pytest.mark.parametrize("coded", ["C(g, Sum)", "C(g, Helmert)", "C(g, Poly)"])
def test_the_coding_does_not_matter(coded):
    plain, other = (sumsq.fit(f"y ~ {g} * bs(x, df=4) + {g} * h", TRIAL) for g in ("g", coded))
    for question in (
        lambda fit: fit.pairs("g", by="h"),
        lambda fit: fit.slopes(["g", "x"], by="h"),
    ):
        same(figures(question(other)), figures(question(plain)))
    same(other.anova(3)["f"], plain.anova(3)["f"])


def test_absorbed_effects_cancel_in_pairs():
    dense, absorbed = sumsq.fit("y ~ g * x + h", TRIAL), sumsq.fit("y ~ g * x | h", TRIAL)
    same(figures(absorbed.pairs("g")), figures(dense.pairs("g")))
    same(figures(absorbed.slopes("x", by="h")), figures(dense.slopes("x", by="h")))
    for refused in (lambda: absorbed.means("g"), lambda: absorbed.slopes("h")):
        with pytest.raises(SumsqError, match="absorbed effect"):
            refused()


@needs_shared
def test_recorded_marginal_effects():
    data, expected = shared_case("ame")
    formula = "mpg ~ wt * hp + I(wt^2) + factor(cyl) * wt"
    table = sumsq.fit(formula, data).slopes(["cyl", "hp", "wt"])
    assert table["contrast"].to_list() == ["6 - 4", "8 - 4", "slope", "slope"]
    same(figures(table).T, [list(each.values()) for each in expected["classical"].values()])
    robust = sumsq.fit(formula, data, cov="HC3").slopes("wt")
    same(figures(robust)[:, 0], list(expected["wt_hc3"].values()))


def test_slopes_are_average_changes_of_the_prediction():
    formula = 'y ~ g * log(x) + b * z + I(h == "v"):x + cut(x, c(0, 4, 10)) + offset(z)'
    data = TRIAL.with_columns(y=pl.when(pl.col("z") < 1.5).then("y"))
    with pytest.warns(SumsqWarning, match="dropped"):
        fit = sumsq.fit(formula, data)
    used = data.drop_nulls()

    def change(rows, name, low, high):
        low, high = (fit.predict(rows.with_columns(**{name: each})) for each in (low, high))
        return np.mean(high - low)

    same(fit.slopes("b")["coef"], [change(used, "b", False, True)])
    same(fit.slopes("z")["coef"], [change(used, "z", 0.0, 1.0)])
    same(fit.slopes("h")["coef"][0], change(used, "h", pl.lit("u"), pl.lit("v")))
    at_two = used.with_columns(x=2.0)
    same(fit.slopes("g", at={"x": 2})["coef"][1], change(at_two, "g", pl.lit("a"), pl.lit("c")))
    table = fit.slopes("x", by="w", at={"x": [3, 6]})
    assert table.columns[:4] == ["term", "contrast", "w", "x"] and len(table) == 8
    for _, _, w, x, slope, *_ in table.iter_rows():
        same(slope, change(used.filter(w=w), "x", x - 1e-5, x + 1e-5) / 2e-5, 1e-7)


def test_every_source_gives_the_same_answers(tmp_path):
    for k in range(3):
        TRIAL.sort("g")[30 * k : 30 * (k + 1)].write_csv(tmp_path / f"{k}.csv")
    fit = sumsq.fit(RICH, TRIAL)
    fit.save(tmp_path / "model.json")
    loaded = sumsq.load(tmp_path / "model.json")

    def answers(fit, **data):
        tables = fit.means("g", weights="proportional", **data), fit.slopes(by="g", **data)
        return [*np.hstack(list(map(figures, tables))).ravel(), fit.cross_validate("w", **data).mse]

    right = answers(fit)
    same(answers(loaded, data=TRIAL), right)
    same(answers(sumsq.fit(RICH, str(tmp_path / "*.csv"))), right)
    same(answers(sumsq.fit(RICH, dd.from_pandas(TRIAL.to_pandas(), npartitions=3))), right)
    at = {"x": 2, "z": 0, "b": True}
    same(figures(loaded.pairs("g", at=at)), figures(fit.pairs("g", at=at)))
    same(loaded.slopes("x", at={"x": 2}, data=TRIAL)["se"], [loaded.estimate("x + 4*x^2").se])
    with pytest.raises(SumsqError, match="data="):
        loaded.means("g")
    with pytest.raises(SumsqError, match="changed"):
        loaded.slopes("x", data=TRIAL[1:])


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda fit: fit.means("gg"), "no predictor 'gg'"),
        (lambda fit: fit.means("g", by="g"), "named twice"),
        (lambda fit: fit.means("g", at={"g": "z"}), "no level 'z'"),
        (lambda fit: fit.means("g", at={"x": "two"}), "finite numbers"),
        (lambda fit: fit.pairs("x"), "no two means"),
        (lambda fit: fit.slopes("z"), "only in steps"),
        (lambda fit: fit.estimate("log(-x)"), "undefined"),
        (lambda fit: fit.estimate("1 + 2"), "no coefficient"),
    ],
)
def test_mistakes(question, message):
    with pytest.raises(SumsqError, match=message):
        question(sumsq.fit("y ~ g + x + I(z > 0)", TRIAL))


@needs_shared
def test_recorded_type_three():
    data, expected = shared_case("anova_type3_nested")
    table = sumsq.fit("conformity ~ fcategory * partner.status", data).anova(type=3)
    assert table["term"].to_list() == list(expected["type3"])[1:]
    for term, df, sum_sq, f, p in table.iter_rows():
        same([sum_sq, df, f, p], list(expected["type3"][term].values()))


def test_type_three_agrees_with_car():
    for formula, right in ANSWERS["anova3"]["classical"].items():
        same(sumsq.fit(formula, TRIAL).anova(3)["f"][:-1], right)
    same(sumsq.fit("y ~ g * h", TRIAL, cov="HC3").anova(3)["f"][:-1], ANSWERS["anova3"]["hc3"])


def test_questions_see_only_the_chosen_rows():
    options, is_chosen = {"weights": "1/x"}, TRIAL["z"] > -1
    chosen = sumsq.fit("y ~ g * w", TRIAL, where="z > -1", **options)
    filtered = sumsq.fit("y ~ g * w", TRIAL.filter(is_chosen), **options)
    for question in (lambda fit: fit.means("g"), lambda fit: fit.slopes("w", by="h")):
        same(figures(question(chosen)), figures(question(filtered)))
    for folds in (None, 3, "h"):
        same(chosen.cross_validate(folds), filtered.cross_validate(folds))
    same(chosen.cross_validate(TRIAL["h"]), filtered.cross_validate("h"))
    same(chosen.lack_of_fit(), filtered.lack_of_fit())


def test_at_refuses_what_is_no_date():
    days = pd.date_range("2020-01-01", periods=6)
    data = pd.DataFrame({"y": [1.0, 3, 2, 5, 4, 7], "g": list("ababab"), "t": days})
    fit = sumsq.fit('y ~ g + days(t, since="2020-01-01")', data)
    intercept, _, slope = fit.coef
    for noon in ("2020-01-05T12:00", pd.Timestamp(2020, 1, 5, 12)):
        assert fit.means("g", at={"t": noon})["coef"][0] == pytest.approx(intercept + 4.5 * slope)
    for value in ("20200105", "", pd.NaT, np.datetime64("NaT", "ns")):
        with pytest.raises(SumsqError, match="at= needs dates"):
            fit.means("g", at={"t": value})
