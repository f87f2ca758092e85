"""Groups, windows and several responses."""

from functools import partial

import numpy as np
import polars as pl
import polars_ds
import polars_ols
import statsmodels.api as sm
from measure import Task
from samples import data, formula_for, frame_of, labels, predictors, shape
from statsmodels.regression.rolling import RollingOLS

import sumsq

FORMULA = "y ~ a + b + c"


def many():
    yield from _groups(5000, 2, 50, 2)
    yield from _groups(3 * 10**5, 9, 70, 2)
    yield from _groups(10**6, 3, 10_000, 6)
    yield _windows(2000, 1, 20, 2)
    yield _windows(10**5, 9, 60, 2)
    yield _windows(10**6, 3, 250, 8)
    yield _windows(10**6, 3, 100_000, 2)
    X, Y = data(10**5, 10)[0], data(10**5, 100)[0]
    design = sm.add_constant(X)
    yield Task(
        "100 responses 100,000 × 10",
        lambda: _coefficients(sumsq.fit(X, Y)),
        {"NumPy": lambda: np.linalg.lstsq(design, Y)[0].T},
        5,
    )


def _coefficients(fits):
    return (fits.coef, fits.se)[0]


def _groups(rows, columns, count, goal):
    frame = frame_of(*data(rows, columns)).with_columns(key=labels(rows, count))
    fits = partial(sumsq.fit_groups, formula_for(frame), frame, by="key")
    regression = partial(polars_ds.lin_reg, *predictors(frame), target="y", add_bias=True)
    name = f"{count:,} groups {shape(rows, columns)}"

    def first_slopes():
        return frame.group_by("key").agg(coef=regression())["coef"].list.first()

    def fama_macbeth():
        slopes = first_slopes()
        return slopes.std() / len(slopes) ** 0.5

    def residuals():
        return frame.select(regression(return_pred=True).over("key")).to_series().struct["resid"]

    peer = {"polars-ds": lambda: first_slopes().mean()}
    yield Task(name, lambda: _coefficients(fits())[:, 1].mean(), peer, goal)
    yield Task(f"{name}, residuals", lambda: fits().residuals(), {"polars-ds": residuals})
    peer = {"polars-ds": fama_macbeth}
    yield Task(f"{name}, Fama-MacBeth", lambda: fits().average()["se"][1], peer)


def _windows(rows, columns, window, goal):
    """The answer is the last window's first slope."""
    frame = frame_of(*data(rows, columns))
    names = predictors(frame)
    by_ds = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
    by_ols = polars_ols.compute_rolling_least_squares(
        "y",
        *names,
        add_intercept=True,
        mode="coefficients",
        rolling_kwargs=polars_ols.RollingKwargs(window_size=window),
    )
    return Task(
        f"window of {window:,} {shape(rows, columns)}",
        lambda: _coefficients(sumsq.fit_rolling(formula_for(frame), frame, window))[-1, 1],
        {
            "polars-ds": lambda: frame.select(by_ds).item(-1, 0)["coeffs"][0],
            "polars-ols": lambda: frame.select(by_ols).item(-1, 0)["x1"],
        },
        goal,
    )


def _timed_frame(rows):
    random = np.random.default_rng(17)
    X = random.normal(size=(3, rows))
    columns = dict(zip("abc", X, strict=True)) | {"y": X.sum(axis=0) + random.normal(size=rows)}
    columns |= {"key": random.integers(10_000, size=rows), "firm": random.integers(10, size=rows)}
    minutes = np.cumsum(random.integers(1, 120, rows))  # an hour apart, on average
    return pl.DataFrame(columns | {"time": (minutes * 60_000).astype("M8[ms]")})


def variants():
    """What robust errors and other kinds of window cost."""
    frame = _timed_frame(10**6)
    groups = partial(sumsq.fit_groups, FORMULA, frame, by="key")
    for name, options in {"HC3": {"cov": "HC3"}, "clusters": {"cluster": "firm"}}.items():
        task = f"10,000 groups 1,000,000 × 3, {name}"
        yield Task(
            task, partial(groups, **options), {"sumsq, classical": groups}, 1 / 4, is_baseline=True
        )

    windows = partial(sumsq.fit_rolling, FORMULA, frame, order="time")
    by_count = {"sumsq, by count": partial(windows, window=240)}
    for name, size in {"window": "10D", "halflife": "3D"}.items():
        task = f'{name}="{size}" 1,000,000 × 3'
        yield Task(task, partial(windows, **{name: size}), by_count, 1 / 2, is_baseline=True)

    short = frame[:20_000]
    design = np.column_stack([np.ones(len(short)), short["a", "b", "c"]])
    yield Task(
        "window of 250 20,000 × 3, HC0",
        lambda: sumsq.fit_rolling(FORMULA, short, 250, cov="HC0").se[249:],
        {
            "RollingOLS": lambda: (
                RollingOLS(short["y"].to_numpy(), design, 250).fit(cov_type="HC0").bse[249:]
            )
        },
        10,
    )
