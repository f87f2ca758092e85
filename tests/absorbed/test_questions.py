"""Tables and tests of absorbed and instrumented fits, against regressions on dummies."""

import numpy as np
import pytest
from panels import dummies, panel
from scipy import stats

import sumsq

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning")
DATA = panel("mixed", 1)
DATA |= {"c": DATA["worker"] / 3, "d": DATA["a"] + DATA["firm"]}
ONES = np.ones(120)


def left_by(columns, y):
    X = np.column_stack(columns)
    return y - X @ np.linalg.lstsq(X, y, rcond=1e-10)[0]


def column(table, name):
    return np.array(table[name], float)


@pytest.mark.parametrize("kind", [1, 2])
@pytest.mark.parametrize("terms", ["a * b + C(year)", "c + a + b + d"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_anova_is_that_of_the_terms_after_the_dummies(kind, terms, weights):
    found = sumsq.fit(f"y ~ {terms} | worker + firm", DATA, weights=weights).anova(kind)
    dense = sumsq.fit(f"y ~ C(worker) + C(firm) + {terms}", DATA, weights=weights).anova(kind)[2:]
    assert found["term"].to_list() == dense["term"].to_list()
    for name in ("df", "sum_sq", "f", "p"):
        assert column(found, name) == pytest.approx(column(dense, name), rel=1e-9, nan_ok=True)


def test_wald_tests_are_those_of_the_regression_on_dummies():
    fit = sumsq.fit("y ~ a + b + c + d | worker + firm", DATA, cov="HC1")
    dense = sumsq.fit("y ~ C(worker) + C(firm) + a + b + c + d", DATA, cov="HC1")
    assert fit.test("a + d = 1, b = -2")[1:] == pytest.approx(dense.test("a + d = 1, b = -2")[1:])
    for hypothesis in ("a = 0", "c = 0"):
        with pytest.raises(sumsq.SumsqError, match="not estimable"):
            fit.test(hypothesis)


@pytest.mark.parametrize("options", [{}, {"cluster": "group"}])
@pytest.mark.parametrize("effects", ["", "| worker"])
def test_wald_tests_in_two_stages(effects, options):
    fit = sumsq.fit(f"y ~ a {effects} | p ~ z1 + z2", DATA, **options)
    b, vcov = fit.coef[-2:], fit.vcov[-2:, -2:]
    assert fit.f == pytest.approx(b @ np.linalg.solve(vcov, b) / 2, rel=1e-9)
    assert fit.test("p = 1, a = 1").f == pytest.approx((b - 1) @ np.linalg.solve(vcov, b - 1) / 2)
    for kind in (1, 2):
        with pytest.raises(sumsq.SumsqError, match=r"no analysis of variance. Use test\(\)"):
            fit.anova(kind)


@pytest.mark.parametrize(
    ("model", "given"),
    [
        ("a + b + p | worker", dummies(DATA["worker"])),
        ("a + b | worker | p ~ z1 + z2", dummies(DATA["worker"])),
        ("a + b | p ~ z1 + z2", ONES),
        ("0 + a + b | p ~ z1 + z2", 0 * ONES),
        ("0 + C(year) + a + b | p ~ z1 + z2", ONES),
    ],
)
def test_variance_inflation_is_of_the_columns_that_give_the_errors(model, given):
    columns = {name: DATA[name] for name in "abp"}
    years = [dummies(DATA["year"])] * ("year" in model)
    if "z1" in model:
        instruments = [given, *years, *(DATA[name] for name in ("a", "b", "z1", "z2"))]
        columns["p"] = DATA["p"] - left_by(instruments, DATA["p"])
    found = dict(sumsq.fit(f"y ~ {model}", DATA).vif().iter_rows())
    for name, x in columns.items():
        others = [each for other, each in columns.items() if other != name]
        ratio = np.sum(left_by([given], x) ** 2) / np.sum(left_by([given, *years, *others], x) ** 2)
        assert found[name] == pytest.approx(ratio, rel=1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "model", ["a + b + c | worker + firm", "a | p ~ z1 + z2", "a | worker | p ~ z1", "1 | worker"]
)
def test_diagnostics(model, weights, tmp_path):
    fit = sumsq.fit(f"y ~ {model}", DATA, weights=weights, order="t")
    e = fit.residuals() * np.sqrt(DATA["w"] if weights else 1)
    statistic, p = np.nan, np.nan
    if "b" in model:
        statistic = 120 * (1 - np.var(left_by([ONES, DATA["a"], DATA["b"]], e**2)) / np.var(e**2))
        p = stats.chi2.sf(statistic, 2)
    steps = np.diff(e[np.argsort(DATA["t"])])
    expected = [(steps @ steps / (e @ e), np.nan), (statistic, p), tuple(stats.jarque_bera(e))]
    fit.save(tmp_path / "model.json")
    for table in (fit.diagnostics(), sumsq.load(tmp_path / "model.json").diagnostics(DATA)):
        found = table.select("statistic", "p").to_numpy()
        assert found == pytest.approx(np.array(expected), rel=1e-9, nan_ok=True)


@pytest.mark.parametrize("model", ["a | p ~ z1", "a + c | worker | p ~ z1 + C(year)"])
def test_a_row_that_lacks_an_instrument_has_no_residual(model):
    fit = sumsq.fit(f"y ~ {model}", DATA | {"z1": np.r_[np.nan, DATA["z1"][1:]]})
    complete = sumsq.fit(f"y ~ {model}", {name: values[1:] for name, values in DATA.items()})
    assert fit.residuals() == pytest.approx(np.r_[np.nan, complete.residuals()], nan_ok=True)


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ a | worker"])
def test_a_panel_has_no_durbin_watson(formula):
    fit = sumsq.fit(formula, DATA, cov="DK", lags=1, order="year", panel="worker")
    assert np.isnan(column(fit.diagnostics(), "statistic")).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("formula", "remedy"), [("y ~ a | firm", r"C\(firm\)"), ("y ~ a | p ~ z1", "first stage")]
)
def test_there_is_no_derivation(formula, remedy):
    with pytest.raises(sumsq.SumsqError, match=remedy):
        sumsq.derive(formula, DATA)
