"""Questions to a fit. Every tool has made its fit beforehand."""

from functools import cache, partial

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from measure import Task
from r_process import R
from samples import data, firms
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from statsmodels.stats import diagnostic

import sumsq

FORMULA = "y ~ g * h + x1 + x2 + I(x2^2)"


def questions():
    r = R("car", "emmeans", "marginaleffects")
    for rows in (26 * 9, 26 * 5300):
        yield from _of_a_factorial(r, rows)
        yield from _of_a_plain_fit(rows)
        yield from _of_a_curve(r, rows)


def _of_a_factorial(r, rows):
    frame = firms(rows)
    table, fit = frame.to_pandas(), sumsq.fit(FORMULA, frame)
    result = smf.ols(FORMULA.replace("^", "**"), table).fit()

    @cache
    def fit_in_r():
        r.send_frame(table[["y", "g", "h", "x1", "x2"]])
        r.run(f"m <- lm({FORMULA}, d, contrasts = list(g = contr.sum, h = contr.sum))")

    def task(name, job, others):
        return Task(f"{name}, {rows:,} rows", job, others, prepare=fit_in_r)

    peer = {"statsmodels": lambda: result.t_test("x1 + x2 = 0").sd}
    yield task("estimate", lambda: fit.estimate("x1 + x2").se, peer)
    peer = {"car": r.job("deltaMethod(m, 'x1 / x2')$SE")}
    yield task("delta method", lambda: fit.estimate("x1 / x2").se, peer)
    peer = {"statsmodels": lambda: result.f_test("x1 = x2, x2 = 1").fvalue}
    yield task("joint test", lambda: fit.test(["x1 = x2", "x2 = 1"]).f, peer)
    peer = {"emmeans": r.job("summary(emmeans(m, 'g'))$SE")}
    yield task("marginal means", lambda: fit.means("g")["se"], peer)
    peer = {
        "emmeans": r.job("sort(summary(pairs(emmeans(m, 'g', by = 'h')), infer = TRUE)$p.value)")
    }
    yield task("Tukey's pairs", lambda: fit.pairs("g", by="h")["p"].sort(), peer)
    for name, column in {"marginal effect": "x2", "average contrasts": "g"}.items():
        peer = {"marginaleffects": r.job(f"avg_slopes(m, variables = '{column}')$std.error")}
        yield task(name, lambda column=column: fit.slopes(column)["se"], peer)
    others = {
        "car": r.job("sort(Anova(m, type = 2)[['Sum Sq']])"),
        "statsmodels": lambda: np.sort(sm.stats.anova_lm(result, typ=2)["sum_sq"]),
    }
    yield task("ANOVA, type 2", lambda: fit.anova(type=2)["sum_sq"].sort(), others)
    peer = {"car": r.job("sort(Anova(m, type = 3)[['Sum Sq']][-1])")}
    yield task("ANOVA, type 3", lambda: fit.anova(type=3)["sum_sq"].sort(), peer)


def _of_a_plain_fit(rows):
    X, y = data(rows, 7)
    fit, result = sumsq.fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    small, small_result = sumsq.fit(X[:, :3], y), sm.OLS(y, sm.add_constant(X[:, :3])).fit()
    folds = np.arange(rows) % 10

    def by_folds():
        held_out = cross_val_predict(LinearRegression(), X, y, cv=PredefinedSplit(folds))
        return np.mean((y - held_out) ** 2)

    def reset():
        return diagnostic.linear_reset(result, power=3, use_f=True).statistic

    for name, job, tool, peer in [
        (
            "nested fits",
            lambda: sumsq.anova(small, fit)["f"][1],
            "statsmodels",
            lambda: sm.stats.anova_lm(small_result, result)["F"][1],
        ),
        (
            "leave one out",
            lambda: fit.cross_validate().press,
            "statsmodels",
            lambda: result.get_influence().ess_press,
        ),
        ("10 folds", lambda: fit.cross_validate(folds).mse, "scikit-learn", by_folds),
        ("RESET", lambda: fit.diagnostics(["RESET"])["statistic"], "statsmodels", reset),
        (
            "Breusch-Godfrey",
            lambda: fit.diagnostics(["Breusch-Godfrey"], lags=2)["statistic"],
            "statsmodels",
            lambda: diagnostic.acorr_breusch_godfrey(result, nlags=2)[0],
        ),
    ]:
        yield Task(f"{name}, {rows:,} × 7", job, {tool: peer})


def _of_a_curve(r, rows):
    """Nine standards with replicates. No peer calibrates, so that is set against predicting."""
    rng = np.random.default_rng(rows)
    x = np.arange(rows) % 9 + 1.0
    y = 2 * x - x**2 / 20 + rng.normal(0, 0.1, rows)
    standards = {"x": x, "y": y}
    line = sumsq.fit("y ~ x", standards)

    def fit_in_r():
        r.send("x", x)
        r.send("y", y)
        r.run("straight <- lm(y ~ x)")

    peer = {"R": r.job("anova(straight, lm(y ~ factor(x)))$F[2]")}
    yield Task(f"lack of fit, {rows:,} rows", lambda: line.lack_of_fit().f, peer, prepare=fit_in_r)
    readings = rng.uniform(3, 13, rows // 10)
    for name, fit in {"line": line, "parabola": sumsq.fit("y ~ x + x^2", standards)}.items():
        predict = partial(fit.predict, {"x": readings / 2}, interval="prediction")
        yield Task(
            f"calibration by a {name}, {len(readings):,} readings",
            partial(fit.inverse, readings),
            {"sumsq, predicting": predict},
            goal=None,
            is_baseline=True,
        )
