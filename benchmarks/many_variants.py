"""What robust errors and other kinds of window cost among many fits."""

from functools import partial

import numpy as np
import polars as pl
from measure import Task
from statsmodels.regression.rolling import RollingOLS

import sumsq

FORMULA = "y ~ a + b + c"


def frame_of(rows):
    random = np.random.default_rng(17)
    X = random.normal(size=(3, rows))
    columns = dict(zip("abc", X, strict=True)) | {"y": X.sum(axis=0) + random.normal(size=rows)}
    columns |= {"key": random.integers(10_000, size=rows), "firm": random.integers(10, size=rows)}
    minutes = np.cumsum(random.integers(1, 120, rows))  # an hour apart, on average
    return pl.DataFrame(columns | {"time": (minutes * 60_000).astype("M8[ms]")})


def many_variants():
    frame = frame_of(10**6)
    groups = partial(sumsq.fit_groups, FORMULA, frame, by="key")
    for name, options in {"HC3": {"cov": "HC3"}, "clusters": {"cluster": "firm"}}.items():
        task = f"10,000 groups 1,000,000 × 3, {name}"
        yield Task(task, partial(groups, **options), {"sumsq, classical": groups}, 1 / 4)

    windows = partial(sumsq.fit_rolling, FORMULA, frame, order="time")
    by_count = {"sumsq, by count": partial(windows, window=240)}
    for name, size in {"window": "10D", "halflife": "3D"}.items():
        task = f'{name}="{size}" 1,000,000 × 3'
        yield Task(task, partial(windows, **{name: size}), by_count, 1 / 2)

    short = frame[:20_000]
    design = np.column_stack([np.ones(len(short)), short["a", "b", "c"]])
    yield Task(
        "window of 250 20,000 × 3, HC0",
        lambda: sumsq.fit_rolling(FORMULA, short, 250, cov="HC0").se,
        {
            "RollingOLS": lambda: (
                RollingOLS(short["y"].to_numpy(), design, 250).fit(cov_type="HC0").bse
            )
        },
        10,
    )
