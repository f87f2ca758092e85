"""Other spellings of names and hypotheses, and the messages that meet habits from other tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from recorded_answers import TRIAL, same

import sumsq
from sumsq import SumsqError, SumsqWarning


@pytest.fixture(scope="module")
def fit():
    return sumsq.fit("y ~ g * log(x) + poly(z, 2) + b + I(x * z)", TRIAL)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("log(x):g[b]", "g[b]:log(x)"),
        ("np.log(x):C(g)[T.b]", "g[b]:log(x)"),
        ("np.log(x)", "log(x)"),
        ("z**2", "z^2"),
        ("I(z^2)", "z^2"),
        ("I(z ** 2)", "z^2"),
        ("I(x*z)", "I(x * z)"),
        ("g[T.c]", "g[c]"),
        ("C(g, Treatment('a'))[T.c]", "g[c]"),
        ("b[T.True]", "b"),
        ("(Intercept)", "Intercept"),
    ],
)
def test_other_spellings_find_a_coefficient(fit, spelling, name):
    assert spelling in fit and fit[spelling] == fit[name]
    same(fit.test(f"2 * {spelling} = 0").p, fit[name].p)


def test_a_name_that_is_not_there(fit):
    assert "g[T.a]" not in fit and "z:x" not in fit and 0 not in fit
    with pytest.raises(SumsqError, match="no coefficient 'g'"):
        fit["g"]


def test_terms_lists_and_matrices(fit):
    same(fit.test("g")[1:], fit.test("g[b] = g[c] = g[d] = 0")[1:])
    same(fit.test("log(x):C(g)").f, fit.anova(2)["f"][-2])
    same(fit.test("poly(z, 2)")[1:], fit.test("z, z^2")[1:])
    same(fit.test(["g", "z = 1", "g[b]"])[1:], fit.test("g[b], g[c], g[d], z = 1")[1:])
    matrix = np.eye(len(fit.names))[1:3]
    same(fit.test(matrix, equals=[1, 0])[1:], fit.test("g[b] = 1, g[c] = 0")[1:])
    same(fit.test((matrix[0] - matrix[1]).tolist()).f, fit.test("g[b] = g[c]").f)
    for wrong in (np.eye(3), [], None, matrix * np.nan):
        with pytest.raises(SumsqError, match="a column for each"):
            fit.test(wrong)


def test_a_term_with_an_empty_cell():
    data = TRIAL.filter((TRIAL["g"] != "a") | (TRIAL["h"] != "u"))
    with pytest.warns(SumsqWarning, match="aliased"):
        fit = sumsq.fit("y ~ g * h", data)
    same(fit.test("g:h").f, fit.anova()["f"][2])
    with pytest.raises(SumsqError, match="not estimable"):
        fit.test("g")


def test_other_tools_names_point_to_ours(fit):
    fits = sumsq.fit_groups("y ~ x", TRIAL, by="g")
    for name, ours in {
        "summary": "print",
        "params": "coef",
        "f_test": "test",
        "bse": "se",
        "resid": "residuals",
    }.items():
        for result in (fit, fits):
            with pytest.raises(AttributeError, match=f"{name}'. Use .*{ours}"):
                getattr(result, name)
    assert not hasattr(fit, "nonsense") and len(pickle.loads(pickle.dumps(fits))) == 4


def test_alpha_given_as_a_level_gets_one_warning():
    fit, fits = sumsq.fit("y ~ x", TRIAL), sumsq.fit_groups("y ~ x", TRIAL, by="g")
    for call in (
        fit.conf_int,
        fit.table,
        fits.conf_int,
        lambda p: fit.predict([1], "confidence", p),
    ):
        with pytest.warns(SumsqWarning, match="pass level=0.95") as caught:
            call(0.05)
        assert len(caught) == 1


def test_a_spline_under_another_spelling():
    fit = sumsq.fit("y ~ ns(x, df=3) + C(g, Sum)", TRIAL)
    same(fit.estimate("ns(x,3)[1] + 0 * g[S.a]").coef, fit.coef[1])
    same(fit.test("ns(x,df=3)").f, fit.anova(2)["f"][0])


def test_one_error_bar_serves_all_the_rows_of_a_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n0,1\n1,3\n2,4\n3,8\n")
    for y_err in (0.5, "0.5"):
        sumsq.fit("y ~ x", path, y_err=y_err).save(tmp_path / "a.json")
        assert sumsq.load(tmp_path / "a.json").se[1] == pytest.approx(0.5 / 5**0.5, rel=1e-12)
    with pytest.raises(sumsq.SumsqError, match="above 0"):
        sumsq.fit("y ~ x", path, y_err=0)


@pytest.mark.parametrize("y_err", [0.5, "5e-1"])
def test_one_error_bar_is_kept_for_new_rows(tmp_path, y_err):
    table = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]})
    table.to_csv(path := tmp_path / "a.csv", index=False)
    sumsq.fit("y ~ x", table, y_err=y_err).save(tmp_path / "a.json")
    fit = sumsq.load(tmp_path / "a.json")
    mean_variance = 0.5**2 * (1 / 4 + 1.5**2 / 5)  # at x = 0
    for new in (table, path):
        for given, spread in ((None, 0.5), (2, 2), ("x + 3", 3)):
            rows = fit.predict(new, "prediction", y_err=given)
            half_width = 1.959963984540054 * (mean_variance + spread**2) ** 0.5
            assert rows["high"][0] - rows["fit"][0] == pytest.approx(half_width, rel=1e-12)
    batches = sumsq.Accumulator("y ~ x", y_err=y_err).update(table[:2]).update(table[2:])
    assert batches.fit().se[1] == pytest.approx(0.5 / 5**0.5, rel=1e-12)


def test_one_error_bar_is_not_the_name_of_a_column():
    fit = sumsq.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1, 30, 41, 80]}, y_err=1)
    assert fit.inverse({"y": [40], "1": [0.01]}).row(0) == fit.inverse(40, y_err=1).row(0)


def test_a_mask_with_a_missing_cell():
    table = pd.DataFrame({"x": [0, 1, None, 3, -1], "y": [1, 3, 4, 7, 0]}).convert_dtypes()
    assert sumsq.fit("y ~ x", table, where=table.x >= 0).coef.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ cut(x, c(1, 2, 4))", {"missing": "raise"}, r"^cut.* has no value in row 0"),
        ("y ~ x", {"cluster": "floor(x)"}, "cluster= computes none"),
        ("y ~ ordered(x, ref=2)", {}, "Only treatment contrasts"),
        ('y ~ I(x %in% "\ud800")', {}, "no character"),
    ],
    ids=["cut", "cluster", "ordered", "surrogate"],
)
def test_a_refusal_names_its_cause(formula, options, cause):
    with pytest.raises(sumsq.SumsqError, match=cause):
        sumsq.fit(formula, {"x": [1, 2, 3, 4], "y": [1, 3, 4, 8]}, **options)


def test_a_time_that_is_past_year_9999_in_utc():
    data = {"t": np.array([0, 1, 2], "M8[D]"), "x": [1, 2, 3], "y": [1, 3, 4]}
    assert sumsq.fit("y ~ x", data, where='t < "9999-12-31T23:59-14:00"').nobs == 3
