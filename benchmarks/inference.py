"""Robust errors, influence and intervals. The fit is timed too, except for predictions."""

import numpy as np
import ours
import peers
import polars_ds
import statsmodels.api as sm
from measure import Task
from samples import data, formula_for, frame_of, labels, shape

import sumsq


def inference():
    for rows, goals in [(2000, (2, 2, 2, 2)), (10**6, (2, 8, 8, 10))]:
        yield from _inference(rows, *goals)


def _inference(rows, hc3, clustered, text, influence):
    X, y = data(rows, 10)
    frame = frame_of(X, y)
    formula, names, size = formula_for(frame), frame.columns[:-1], shape(rows, 10)
    report = polars_ds.lin_reg_report(*names, target="y", add_bias=True, std_err="hc3")
    yield Task(
        f"HC3 {size}",
        ours.errors(formula, frame, cov="HC3"),
        {"polars-ds": lambda: np.roll(frame.select(report).to_series().struct["hc3_se"], 1)},
        hc3,
    )
    table = frame.to_pandas().assign(
        firm=labels(rows, rows // 100), g=[f"level {k}" for k in labels(rows, 20)]
    )
    yield Task(
        f"{rows // 100:,} clusters {size}",
        ours.errors(formula, table, cluster="firm"),
        {"pyfixest": peers.pyfixest_errors(formula, table, {"CRV1": "firm"})},
        clustered,
    )
    yield Task(
        f"20-level text column {size}",
        ours.errors(f"{formula} + g", table),
        {"pyfixest": peers.pyfixest_errors(f"{formula} + g", table)},
        text,
    )
    design = sm.add_constant(X)
    yield Task(
        f"leverage and Cook's distance {size}",
        lambda: sumsq.fit(formula, frame).influence()["cooks_distance"],
        {"statsmodels": lambda: sm.OLS(y, design).fit().get_influence().cooks_distance[0]},
        influence,
    )
    yield Task(
        f"HAC, 8 lags {size}",
        ours.errors(formula, frame, cov="HAC", lags=8),
        {"statsmodels": lambda: sm.OLS(y, design).fit(cov_type="HAC", cov_kwds={"maxlags": 8}).bse},
    )
    fit, result = sumsq.fit(X, y), sm.OLS(y, design).fit()
    yield Task(
        f"prediction intervals {size}",
        lambda: fit.predict(X, interval="prediction")["high"],
        {"statsmodels": lambda: result.get_prediction(design).conf_int(obs=True)[:, 1]},
    )
