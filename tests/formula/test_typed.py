"""Formulas as users of R, patsy and fixest type them: R's model, or a message with our spelling."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sumsq

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
FOLDER = Path(__file__).parent / "typed"
DATA = pd.read_csv(FOLDER / "data.csv", parse_dates=["d"])
CASES = json.loads((FOLDER / "cases.json").read_text())
each_case = pytest.mark.parametrize("case", CASES, ids=[case["formula"] for case in CASES])


def fit_of(case, data=DATA, **options):
    options |= {"order": "t", "panel": "id"} if case["panel"] else {}
    return sumsq.fit(case["formula"], data, **options)


@each_case
def test_the_model_is_that_of_r(case):
    fits = [fit_of(case), fit_of(case, FOLDER / "data.csv"), fit_of(case, DATA[::-1])]
    fits += [] if "|" in case["formula"] and case["panel"] else [fit_of(case, exact=True)]
    for fit in fits:
        assert fit.nobs == case["nobs"]
        assert_allclose(fit.coef, np.array(case["coef"], float), rtol=1e-9, atol=1e-12)


@each_case
def test_what_was_learned_is_replayed_after_saving(case, tmp_path):
    fit = fit_of(case)
    fit.save(tmp_path / "model.json")
    loaded, fitted = sumsq.load(tmp_path / "model.json"), fit.fitted()
    assert (loaded.names, str(loaded)) == (fit.names, str(fit))
    assert_allclose(loaded.fitted(DATA), fitted, rtol=1e-12)
    used = ~np.isnan(fitted[:30])
    assert_allclose(loaded.predict(DATA[:30], unseen="nan")[used], fitted[:30][used], rtol=1e-11)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x > 0", r"I\(x > 0\)"),
        ("y ~ g == 'a'", r"inside I\(\)"),
        ("y ~ I(g = 'a')", "== to compare"),
        ("y ~ x & z", "a:b"),
        ("y ~ g/x", r"a \+ a:b"),
        ("y ~ s(x)", r"ns\(x, df=4\)"),
        ("y ~ cr(x, df=4)", r"ns\(x, df=4\)"),
        ("y ~ standardize(x)", r"scale\(x\)"),
        ("y ~ np.clip(x, 0, 1)", "pmin"),
        ("y ~ x.shift(1)", r"lag\(x, 1\)"),
        ("y ~ m.fillna(0)", "ifelse"),
        ("y ~ d.dt.month", r"month\(d\)"),
        ("df$y ~ df$x", "without its data frame"),
        ("y ~ x[x > 0]", "where="),
        ("y ~ sw(x, z)", "one model"),
        ("y ~ sunab(k, t) | id", "does not have it"),
        ("y ~ x + (1 | id)", "no random effects"),
        ("y ~ x + EntityEffects", r"x \| firm"),
        ("y ~ i.g", r"C\(g\)"),
        ("y ~ ifelse(x > 0, 'up', 'down')", r"C\(ifelse"),
        ("y ~ ifelse(x > 0, x, NA)", "where="),
        ("y ~ max(x, 0)", "pmax"),
        ("y ~ cut(x, quantile(x))", "as numbers"),
        ("y ~ C(g, Diff)", "Sum, Helmert and Poly"),
        ("y ~ C(g, Sum, ref='a')", "Only treatment contrasts"),
        ("y ~ C(h, levels=c('lo', 'hi'))", "does not list the level 'mid'"),
        ("y ~ bs(x, df=2)", "df=3 or more"),
        ("y ~ bs(x, knots=c(0, 50))", "must lie between"),
        ("y ~ log(bs(x))", "on its own"),
        ("y ~ I(lag(x, 1:2) + z)", "give one"),
        ("y ~ I(d > 2021)", "in quotes"),
        ("y ~ I(d > 2021-07-01)", 'in quotes: "2021-07-01"'),
        ("y ~ I(g > 'a')", "%in%"),
        ("y ~ month(x)", "needs dates"),
        ("y ~ scale(x - x)", "do not vary"),
        ("y ~ x | year(d)", "must be a column"),
        ("y ~ sqr(x)", "nearest are sqrt"),
        ("y ~ Log(z)", "nearest are log"),
    ],
)
def test_a_habit_that_we_lack_gets_our_spelling(formula, advice):
    with pytest.raises(sumsq.SumsqError, match=advice) as caught:
        sumsq.fit(formula, DATA)
    assert "backtick" not in str(caught.value)


@pytest.mark.parametrize("typed", ["unit price", "Unit Price", "log(unit  price)"])
def test_backticks_are_advised_for_a_column_that_needs_them(typed):
    with pytest.raises(sumsq.SumsqError, match="`unit price`"):
        sumsq.fit(f"y ~ {typed}", DATA)
