import math
import warnings
from fractions import Fraction

import hard_inputs
import mpmath
import numpy as np
import polars as pl
import pytest
from oracles import BASE, SHARED, Exact, digits, fractions, inverse, needs_shared, root
from sandwiches import cluster_covariance, hac_covariance, shortened

import sumsq
from sumsq import SumsqError, SumsqWarning, distributions
from sumsq.design import design
from sumsq.numerics import block

X, Y = BASE["x"], BASE["y"]
every_kind = pytest.mark.parametrize("kind", hard_inputs.KINDS, ids=lambda kind: kind.__name__)


def assert_robust_digits(formula, data, exact, **options):
    scores, h, n = shortened(exact.influences), shortened(exact.leverage), len(exact.y)
    labels = np.arange(n) % 13
    for chosen, covariance in [
        ({"cov": "HC0"}, scores.T @ scores),
        ({"cov": "HC1"}, scores.T @ scores * Fraction(n, int(exact.df))),
        ({"cov": "HC2"}, scores.T * shortened(1 / (1 - h)) @ scores),
        ({"cov": "HC3"}, scores.T * shortened((1 - h) ** -2) @ scores),
        ({"cov": "HAC", "lags": 3}, hac_covariance(scores, 3)),
        ({"cluster": labels}, cluster_covariance(exact, labels)),
    ]:
        fit = sumsq.fit(formula, data, **chosen, **options)
        assert digits(fit.se, list(map(root, covariance.diagonal()))) >= 9, chosen

    fit = sumsq.fit(formula, data, **options)
    table, squares, variance = (
        fit.influence(),
        exact.w * exact.residuals**2,
        exact.rss / int(exact.df),
    )
    others = (exact.rss - squares / (1 - h)) / int(exact.df - 1)
    assert digits(table["leverage"], h) >= 9
    assert digits(table["studentized"].abs(), list(map(root, squares / others / (1 - h)))) >= 9
    assert digits(table["cooks_distance"], squares * h / (1 - h) ** 2 / variance / fit.rank) >= 9
    bands = fit.predict(data, interval="confidence", level=0.9)
    reach = distributions.critical_t(0.9, exact.df) * np.array(
        list(map(root, h / exact.w * variance))
    )
    fitted = (exact.y - exact.residuals).astype(float)
    assert (
        abs(bands["high"].to_numpy() - fitted - reach) <= 1e-9 * reach + 4e-16 * abs(fitted)
    ).all()

    last = slice(-min(2, fit.rank - 1), None)
    wald = exact.coef[last] @ inverse(exact.bread[last, last]) @ exact.coef[last] / variance
    hypothesis = ", ".join(f"`{name}` = 0" for name in fit.names[last])
    assert digits(fit.test(hypothesis).f * len(fit.names[last]), wald) >= 9


@every_kind
@pytest.mark.parametrize("seed", range(2))
def test_nine_digits_on_hard_inputs(kind, seed):
    problem = hard_inputs.make(kind, seed, 26)
    assert_robust_digits(problem.formula, problem.data, problem.exact, **problem.options)


@needs_shared
def test_nine_digits_on_filip():
    frame = pl.read_csv(SHARED / "nist" / "Filip.csv")
    powers = np.column_stack([fractions(frame["x"]) ** k for k in range(1, 11)])
    assert_robust_digits("y ~ poly(x, 10)", frame, Exact(powers, frame["y"]))


def test_a_gross_outlier_keeps_its_studentized_residual():
    y = np.array([*Y[:5], 1e12])
    line = Exact(X[:5], Y[:5])
    new = fractions([1, 6])
    right = (Fraction(y[5]) - new @ line.coef) / Fraction(
        root(line.rss / 3 * (1 + new @ line.bread @ new))
    )
    assert digits(sumsq.fit(X, y).influence()["studentized"][5], right) >= 12


def test_zero_weights_and_missing_rows_count_nowhere():
    assert (
        digits(
            sumsq.fit(X, Y, weights=[1, 1, 1, 1, 0, 0], cov="HC0").se, [0.4636809248, 0.2537715508]
        )
        >= 9
    )
    fit = sumsq.fit(X, Y, cluster=[1, 1, 2, 2, 3, 3])
    assert digits([fit.se[1], fit.p[1]], [0.1772834014, 0.01771318701]) >= 9
    assert (fit.cov_type, fit.n_clusters) == ("cluster", 3)
    with pytest.warns(SumsqWarning, match="2 rows"):
        fit = sumsq.fit(
            [*X, 1, 9],
            [2, 3, None, 4, 7, 9, 1, 1],
            cluster=[*"aabbcc", None, "d"],
            weights=[1] * 7 + [0],
        )
    assert digits(fit.se, [0.7473018902, 0.2148735577]) >= 9


def test_leverage_one_spoils_only_its_own_coefficient():
    with pytest.warns(SumsqWarning, match="leverage is 1 in row 5"):
        fit = sumsq.fit("y ~ x + s", BASE | {"s": [0, 0, 0, 0, 0, 1]}, cov="HC3")
    assert (
        digits([*fit.coef, *fit.se[:2]], [0.9, 1.1, 1.5, 0.663017222, math.sqrt(611 / 4900)]) >= 9
    )
    assert np.isnan([fit.se[2], fit.f, fit.test("s = 0").f]).all()
    assert fit.test("x = 0").f == pytest.approx(fit.t[1] ** 2)


@pytest.mark.parametrize(
    "options", [{"cov": "HC3"}, {"cov": "HAC", "lags": 700}, {"cluster": ["a", "b"]}]
)
def test_batches_pieces_and_aliased_columns_change_no_covariance(options, monkeypatch):
    rng = np.random.default_rng(1)
    data = {
        "x": rng.normal(size=5000),
        "a": rng.integers(0, 900, 5000),
        "b": rng.choice(list("abcdefghijk"), 5000),
    }
    data |= {
        "y": rng.normal(size=5000) * data["x"] + data["a"] % 7,
        "g": rng.choice(["u", "v"], 5000),
    }
    whole = sumsq.fit("y ~ x * g", data, **options)
    monkeypatch.setattr(design, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(block, "_CHUNK_CELLS", 1)
    with pytest.warns(SumsqWarning, match="aliased"):
        cut = sumsq.fit("y ~ x * g + I(2 * x)", data, threads=3, **options)
    np.testing.assert_allclose(np.delete(cut.se, 3), whole.se, 1e-12)
    np.testing.assert_allclose(cut.diagnostics()["p"], whole.diagnostics()["p"], 1e-9)


def test_hac_follows_the_order_column():
    problem = hard_inputs.make(hard_inputs.ordinary, 0)
    frame = pl.DataFrame(problem.data | {"day": np.arange(40).astype("M8[D]")})
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1)
    fit = sumsq.fit(problem.formula, shuffled, cov="HAC", lags=4, order="day")
    assert digits(fit.vcov, hac_covariance(problem.exact.influences, 4)) >= 12
    residuals = problem.exact.residuals
    assert (
        digits(fit.diagnostics()["statistic"][0], sum(np.diff(residuals) ** 2) / problem.exact.rss)
        >= 13
    )
    with pytest.warns(SumsqWarning, match="order='day'"):
        sumsq.fit(problem.formula, shuffled, cov="HAC", lags=4)


def test_negative_eigenvalues_of_a_two_way_covariance_become_zero():
    problem, a, b = (
        hard_inputs.make(hard_inputs.ordinary, 1),
        np.arange(40) % 3,
        np.arange(40) // 10,
    )
    first, second, cells = (
        cluster_covariance(problem.exact, labels) for labels in (a, b, 4 * a + b)
    )
    values, vectors = np.linalg.eigh((first + second - cells).astype(float))
    with pytest.warns(SumsqWarning, match="negative eigenvalue"):
        fit = sumsq.fit(problem.formula, problem.data, cluster=[a, b])
    np.testing.assert_allclose(fit.vcov, vectors * values.clip(0) @ vectors.T, 1e-10)
    assert fit.n_clusters == (3, 4)


def test_a_singular_wald_test_is_nan():
    problem = hard_inputs.make(hard_inputs.ordinary, 0)
    fit = sumsq.fit(problem.formula, problem.data, cluster=np.arange(40) % 3)
    assert np.isnan([fit.f, fit.f_p]).all()
    assert np.isfinite(fit.test("x0 = x1 = 0").f)


@pytest.mark.parametrize("exact", [False, True])
def test_known_errors(exact):
    errors = np.array([3, 7, 3, 1, 9, 5]) / 4
    right = Exact(X, Y, 1 / fractions(errors) ** 2)
    fit = sumsq.fit("y ~ x", BASE | {"e": errors}, y_err="e", exact=exact)
    assert (
        digits([*fit.coef, *fit.vcov.flat, fit.chi2], [*right.coef, *right.bread.flat, right.rss])
        >= 14
    )
    assert fit.p[1] == pytest.approx(math.erfc(fit.t[1] / math.sqrt(2)), rel=1e-13)
    assert fit.chi2_p == pytest.approx(math.exp(-fit.chi2 / 2) * (1 + fit.chi2 / 2), rel=1e-13)
    low, high = fit.predict({"x": [0]}, interval="prediction", y_err=2).row(0)[1:]
    assert (high - low) / 2 == pytest.approx(
        1.959963984540054 * math.hypot(fit.se[0], 2), rel=1e-13
    )
    with pytest.raises(SumsqError, match="y_err"):
        fit.predict({"x": [0]}, interval="prediction")


@pytest.mark.parametrize(("t", "df"), [(1e40, 3), (35, 10**6), (900, 60), (1e-9, 5)])
def test_tiny_p_values_keep_their_relative_accuracy(t, df):
    with mpmath.workdps(60):
        right = float(
            mpmath.betainc(df / 2, 0.5, 0, df / (df + mpmath.mpf(t) ** 2), regularized=True)
        )
    assert (
        digits([distributions.t_two_sided(t, df), distributions.f_above(t * t, 1, df)], [right] * 2)
        >= 10
    )


def test_anova():
    fit = sumsq.fit("y ~ x + g", BASE | {"g": list("aabbcc")})
    assert fit.anova()["term"].to_list() == ["x", "g", "Residuals"]
    assert digits(fit.anova()["sum_sq"], [30.228571429, 1.438095238, 2.333333333]) >= 9
    robust = sumsq.fit("y ~ x + g", BASE | {"g": list("aabbcc")}, cov="HC1")
    assert robust.anova(type=2)["f"][1] == pytest.approx(robust.test("g[b] = g[c] = 0").f)
    with pytest.raises(SumsqError, match="type=2"):
        robust.anova(type=1)


def test_type_2_with_an_empty_cell_compares_models():
    data = {"a": list("ppppppqqqq"), "b": list("uuvvwwuuvv"), "y": [1, 2, 4, 4, 9, 7, 3, 5, 2, 8]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rss = {terms: sumsq.fit(f"y ~ {terms}", data).rss for terms in ("a", "b", "a + b", "a * b")}
        table = sumsq.fit("y ~ a * b", data).anova(type=2)
    gains = [
        rss["b"] - rss["a + b"],
        rss["a"] - rss["a + b"],
        rss["a + b"] - rss["a * b"],
        rss["a * b"],
    ]
    assert digits(table["sum_sq"], gains) >= 12
    assert table["df"].to_list() == [1, 2, 1, 5]


@pytest.mark.parametrize(
    "kind", [hard_inputs.offsets, hard_inputs.high_powers, hard_inputs.near_twins]
)
def test_vif(kind):
    problem = hard_inputs.make(kind, 0)
    gram = problem.exact.gram
    centred = gram.diagonal() - gram[0] ** 2 / gram[0, 0]
    assert (
        digits(
            sumsq.fit(problem.formula, problem.data).vif()["vif"],
            (centred * problem.exact.bread.diagonal())[1:],
        )
        >= 10
    )


def test_diagnostics_match_their_definitions():
    problem = hard_inputs.make(hard_inputs.ordinary, 0, 60)
    table = sumsq.fit(problem.formula, problem.data).diagnostics()
    e = problem.exact.residuals.astype(float)
    second, third, fourth = (np.mean(e**k) for k in (2, 3, 4))
    assert table["statistic"][2] == pytest.approx(
        10 * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4)
    )
    basis = np.linalg.qr(problem.exact.X.astype(float))[0]
    noise = np.random.default_rng(0).normal(size=(60, 40_000))
    noise -= basis @ (basis.T @ noise)
    simulated = (np.diff(noise, axis=0) ** 2).sum(axis=0) / (noise**2).sum(axis=0)
    assert table["p"][0] == pytest.approx(np.mean(simulated < table["statistic"][0]), abs=0.01)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [("z = 0", "'z'"), ("twice = 0", "aliased"), ("x = 1, x = 2", "contradicts")],
)
def test_hypotheses_that_cannot_be_tested(hypothesis, message):
    with pytest.warns(SumsqWarning):
        fit = sumsq.fit("y ~ x + twice", BASE | {"twice": np.multiply(X, 2)})
    assert fit.test("x + 2 * twice = 1, 2 * x + 4 * twice = 2").df == 1
    with pytest.raises(SumsqError, match=message):
        fit.test(hypothesis)


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": np.arange(200) // 4}], ids=str)
def test_intervals_cover_95_percent(options):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1500):
        x, noise = rng.normal(size=(2, 200))
        if "cov" in options:
            noise *= np.abs(x)
        if "cluster" in options:
            x, noise = np.array([x, noise]) + rng.normal(size=(2, 50)).repeat(4, axis=1)
        low, high = sumsq.fit(x, 1 + 2 * x + noise, **options).conf_int()[1]
        covered += low < 2 < high
    assert 0.93 < covered / 1500 < 0.97
