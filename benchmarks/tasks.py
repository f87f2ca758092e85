"""What is measured. Each suite yields its tasks one at a time, so that only one's data is held."""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import peers
import polars as pl
import polars_ds
import polars_ols
import pyfixest
import statsmodels.api as sm
import sympy
from measure import Task
from sklearn import linear_model

import sumsq
from sumsq.sklearn import LinearRegression

HEIGHTS = Path(__file__).parent.parent / "examples" / "heights.csv"


def data(rows, columns):
    rng = np.random.default_rng([rows, columns])
    X = rng.normal(size=(rows, columns))
    return X, 1 + X @ rng.uniform(1, 2, columns) + rng.normal(size=rows)


def labels(rows, count):
    return np.random.default_rng(count).integers(0, count, rows)


def refined(X, y):
    """The solution of a well-conditioned problem, refined with residuals in long double."""
    design = np.column_stack([np.ones(len(y)), X])
    gram, wide = design.T @ design, design.astype(np.longdouble)
    coef = np.zeros(len(gram), np.longdouble)
    for _ in range(3):
        coef += np.linalg.solve(gram, ((y - wide @ coef) @ wide).astype(float))
    return coef


def with_errors(*arguments, **options):
    def job():
        fit = sumsq.fit(*arguments, **options)
        return (fit.coef, fit.se)[0]

    return job


def shape(rows, columns):
    return f"{rows:,} × {columns:,}"


def formula_for(frame):
    return "y ~ " + " + ".join(name for name in frame.columns if name.startswith("x"))


def arrays():
    X, y = data(100, 3)
    peer = {"statsmodels": peers.usual(X, y)["statsmodels"]}
    yield Task("arrays 100 × 3", with_errors(X, y), peer, 3, refined(X, y))
    for rows, columns, target in [
        (10**4, 10, 1.5), (10**7, 1, 3), (2 * 10**6, 10, 2),
        (5 * 10**5, 50, 1.5), (10**5, 200, 1.5), (2 * 10**4, 1000, 1.2),
        (1000, 7, 2), (60_000, 4, 2), (3 * 10**5, 23, 2), (3000, 120, 2),
    ]:  # fmt: skip
        X, y = data(rows, columns)
        name = f"arrays {shape(rows, columns)}"
        yield Task(name, with_errors(X, y), peers.fastest(X, y), target, refined(X, y))


def frames():
    for rows, columns in [(100, 3), (30_000, 8), (10**6, 12)]:
        X, y = data(rows, columns)
        frame, others = peers.frame_of(X, y), peers.fastest(X, y)
        for library, table in {
            "polars": frame,
            "pandas": frame.to_pandas(),
            "pyarrow": frame.to_arrow(),
        }.items():
            yield Task(
                f"{library} frame {shape(rows, columns)}",
                with_errors(formula_for(frame), table),
                others,
            )


def cliffs():
    """The peer here is sumsq's own plain fit, and the goal is to take at most three times that."""
    X, y = data(10**6, 12)
    rng = np.random.default_rng(0)
    plain = {"plain fit": with_errors(X, y)}
    dummy = labels(10**6, 2)
    for name, job in {
        "missing cells": lambda: with_errors(np.where(rng.random(X.shape) < 0.01, np.nan, X), y),
        "weights": lambda: with_errors(X, y, weights=rng.uniform(0.5, 2, len(y))),
        "a dummy trap": lambda: with_errors(np.column_stack([dummy, 1 - dummy, X[:, 2:]]), y),
        "timestamps": lambda: with_errors(
            np.column_stack([1.7e9 + np.arange(len(y)), X[:, 1:]]), y
        ),
        "a perfect fit": lambda: with_errors(X, 1 + X @ rng.normal(size=12)),
        "float32": lambda: with_errors(X.astype(np.float32), y.astype(np.float32)),
        "integers": lambda: with_errors((X * 1000).astype(np.int64), (y * 1000).astype(np.int64)),
        "column-major": lambda: with_errors(np.asfortranarray(X), y),
        "strided": lambda: with_errors(np.repeat(X, 2, axis=1)[:, ::2], y),
    }.items():
        yield Task(f"1,000,000 × 12 with {name}", job(), plain, 1 / 3)
    frame = peers.frame_of(X, y).with_columns(few=labels(10**6, 10), many=labels(10**6, 1000))
    few, many = (
        with_errors(f"{formula_for(frame)} + C({name})", frame) for name in ("few", "many")
    )
    yield Task("1,000,000 × 12 with 1,000 levels", many, {"10 levels": few}, 1 / 10)


def _seeds_of_levels(rows, levels):
    """Each seed against the quickest. Some need refinement, which must not double the time."""
    jobs = {}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, g = rng.normal(size=rows), rng.integers(0, levels, rows)
        y = x + rng.normal(size=levels)[g] * (seed % 2) + rng.normal(size=rows)
        jobs[f"seed {seed}"] = with_errors("y ~ x + C(g)", {"x": x, "g": g, "y": y})
    slowest = max(jobs, key=lambda seed: min(timeit.repeat(jobs[seed], number=1, repeat=2)))
    name = f"{levels:,} levels in {rows:,} rows, the slowest of 4 seeds"
    return Task(name, jobs.pop(slowest), jobs, 1 / 2)


def refinement():
    """The peer is sumsq itself, on data of the same size that the first pass settles."""
    for rows in (60_000, 10**6):
        yield _seeds_of_levels(rows, 3000)
    for rows, columns in [(10**5, 100), (200, 1000)]:
        X, y = data(rows, columns)
        X[:, -1] = X[:, 0] + X[:, 1]
        plain = {"ridge=1": lambda X=X, y=y: sumsq.fit(X, y, ridge=1).coef}
        for ridge in (1e-6, 1e-10):
            yield Task(
                f"ridge={ridge:g} on collinear {shape(rows, columns)}",
                lambda X=X, y=y, ridge=ridge: sumsq.fit(X, y, ridge=ridge).coef,
                plain,
                1 / 4,
            )


def inference():
    for rows, targets in [(10**6, (2, 8, 8, 10)), (2000, (2, 2, 2, 2))]:
        yield from _inference(rows, *targets)


def _inference(rows, hc3, clustered, text, influence):
    X, y = data(rows, 10)
    frame = peers.frame_of(X, y)
    formula, names, size = formula_for(frame), frame.columns[:-1], shape(rows, 10)
    report = polars_ds.lin_reg_report(*names, target="y", add_bias=True, std_err="hc3")
    yield Task(
        f"HC3 {size}",
        with_errors(formula, frame, cov="HC3"),
        {"polars-ds": lambda: frame.select(report)},
        hc3,
    )
    table = frame.to_pandas().assign(
        firm=labels(rows, rows // 100), g=[f"level {k}" for k in labels(rows, 20)]
    )
    yield Task(
        f"{rows // 100:,} clusters {size}",
        with_errors(formula, table, cluster="firm"),
        {"pyfixest": lambda: pyfixest.feols(formula, table, vcov={"CRV1": "firm"}).se()},
        clustered,
    )
    yield Task(
        f"20-level text column {size}",
        with_errors(f"{formula} + g", table),
        {"pyfixest": lambda: pyfixest.feols(f"{formula} + g", table, vcov="iid").se()},
        text,
    )
    design = sm.add_constant(X)
    yield Task(
        f"leverage and Cook's distance {size}",
        lambda: sumsq.fit(formula, frame).influence(),
        {"statsmodels": lambda: sm.OLS(y, design).fit().get_influence().cooks_distance},
        influence,
    )
    yield Task(
        f"HAC, 8 lags {size}",
        with_errors(formula, frame, cov="HAC", lags=8),
        {"statsmodels": lambda: sm.OLS(y, design).fit(cov_type="HAC", cov_kwds={"maxlags": 8}).bse},
    )
    fit, result = sumsq.fit(X, y), sm.OLS(y, design).fit()
    yield Task(
        f"prediction intervals {size}",
        lambda: fit.predict(X, interval="prediction"),
        {"statsmodels": lambda: result.get_prediction(design).conf_int(obs=True)},
    )


def many():
    for rows, columns, count, target in [
        (10**6, 3, 10_000, 6),
        (3 * 10**5, 9, 70, 2),
        (5000, 2, 50, 2),
    ]:
        frame = peers.frame_of(*data(rows, columns)).with_columns(key=labels(rows, count))
        each = polars_ds.lin_reg(*frame.columns[:columns], target="y", add_bias=True)
        yield Task(
            f"{count:,} groups {shape(rows, columns)}",
            lambda frame=frame: sumsq.fit_groups(formula_for(frame), frame, by="key").se,
            {"polars-ds": lambda frame=frame, each=each: frame.group_by("key").agg(each)},
            target,
        )
    for rows, columns, window, target in [
        (10**6, 3, 250, 8),
        (10**6, 3, 100_000, 2),
        (10**5, 9, 60, 2),
        (2000, 1, 20, 2),
    ]:
        frame = peers.frame_of(*data(rows, columns))
        names = frame.columns[:-1]
        rolled = {
            "polars-ds": polars_ds.rolling_lin_reg(
                *names, target="y", window_size=window, add_bias=True
            ),
            "polars-ols": polars_ols.compute_rolling_least_squares(
                "y", *names, add_intercept=True, mode="coefficients",
                rolling_kwargs=polars_ols.RollingKwargs(window_size=window),
            ),
        }  # fmt: skip
        yield Task(
            f"window of {window:,} {shape(rows, columns)}",
            lambda frame=frame, window=window: (
                sumsq.fit_rolling(formula_for(frame), frame, window).se
            ),
            {
                name: lambda frame=frame, each=each: frame.select(each)
                for name, each in rolled.items()
            },
            target,
        )
    X, Y = data(10**5, 10)[0], data(10**5, 100)[0]
    design = sm.add_constant(X)
    yield Task(
        "100 responses 100,000 × 10",
        lambda: sumsq.fit(X, Y).se,
        {"NumPy": lambda: np.linalg.lstsq(design, Y)},
        5,
    )


def estimator():
    for rows, columns, as_frame, target in [
        (100, 3, False, 5),
        (2 * 10**6, 10, False, 15),
        (100, 3, True, 2),
        (2 * 10**5, 30, True, 2),
    ]:
        X, y = data(rows, columns)
        X = peers.frame_of(X, y).drop("y").to_pandas() if as_frame else X
        yield Task(
            f"estimator {'on pandas ' * as_frame}{shape(rows, columns)}",
            lambda X=X, y=y: LinearRegression().fit(X, y),
            {"scikit-learn": lambda X=X, y=y: linear_model.LinearRegression().fit(X, y)},
            target,
        )


def _by_rows(X, y):
    unknowns = sympy.symbols(f"w:{X.shape[1] + 1}")
    rows = [[1, *map(sympy.Rational, map(str, row))] for row in np.column_stack([X, y]).tolist()]
    loss = sum((row[-1] - sum(map(sympy.Mul, unknowns, row))) ** 2 for row in rows) / len(y)
    sympy.core.cache.clear_cache()
    return sympy.solve([loss.diff(each) for each in unknowns], unknowns)


def exact():
    X, y = (each.round(5) for each in data(10**6, 10))
    peer = {"statsmodels": peers.usual(X, y)["statsmodels"]}
    yield Task("exact=True 1,000,000 × 10", with_errors(X, y, exact=True), peer, 1)
    for rows, columns in [(1000, 1), (200, 5)]:
        X, y = (each.round(2) for each in data(rows, columns))
        yield Task(
            f"derive {shape(rows, columns)}",
            lambda X=X, y=y: sumsq.derive(X, y).solution,
            {"SymPy by rows": lambda X=X, y=y: _by_rows(X, y)},
            100,
        )


def files():
    """The peer only reads the file."""
    frame = peers.frame_of(*data(10**6, 10))
    with tempfile.TemporaryDirectory() as folder:
        csv, short, parquet = (f"{folder}/{name}" for name in ("a.csv", "b.csv", "a.parquet"))
        frame.write_csv(csv)
        frame.write_csv(short, float_precision=5)
        frame.write_parquet(parquet)
        for name, path, read, most in [
            ("CSV, 17 digits", csv, pl.read_csv, 1.15),
            ("CSV, 5 decimals", short, pl.read_csv, 1.15),
            ("Parquet", parquet, pl.read_parquet, 1.5),
        ]:
            peer = {"polars, reading only": lambda read=read, path=path: read(path)}
            yield Task(f"{name} 1,000,000 × 11", with_errors("y ~ .", path), peer, 1 / most)


def _process(*arguments, fresh_cache=False):
    def job():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if fresh_cache else {})
            subprocess.run(
                [sys.executable, *map(str, arguments)],
                check=True,
                capture_output=True,
                env=environment,
            )

    return job


def command():
    def script(path, formula):
        code = "import pandas, sys, statsmodels.formula.api as smf\n"
        code += "print(smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit().summary())"
        return {"pandas and statsmodels": _process("-c", code, path, formula)}

    fit, peer = ("-m", "sumsq", "fit"), script(HEIGHTS, "son ~ father")
    yield Task("command, 6 rows", _process(*fit, HEIGHTS), peer, 1 / 0.6)
    yield Task("command, 6 rows, first run", _process(*fit, HEIGHTS, fresh_cache=True), peer, 1 / 4)
    yield Task("command, --help", _process("-m", "sumsq", "--help"), peer)
    with tempfile.TemporaryDirectory() as folder:
        frame, path = peers.frame_of(*data(10**6, 10)), f"{folder}/a.csv"
        frame.write_csv(path)
        peer = script(path, formula_for(frame))
        yield Task("command, 1,000,000 × 11", _process(*fit, path, "y ~ ."), peer)
        first = _process(*fit, path, "y ~ .", fresh_cache=True)
        yield Task("command, 1,000,000 × 11, first run", first, peer, 1 / 4)


SUITES = {
    suite.__name__: suite
    for suite in (
        arrays,
        frames,
        cliffs,
        refinement,
        inference,
        many,
        estimator,
        exact,
        files,
        command,
    )
}
