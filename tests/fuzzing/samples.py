"""A small table of mixed types, and a model of each kind fitted to it."""

import functools

import numpy as np
import pandas as pd
import polars as pl

import sumsq

ROWS = 24


@functools.cache
def table(library="pandas"):
    random, row = np.random.default_rng(0), np.arange(ROWS)
    y, x, z, noise = random.normal(size=(4, ROWS)).round(3)
    frame = pd.DataFrame(
        {
            "y": y,
            "x": x,
            "z": z,
            "w": 1 + abs(noise),
            "t": row // 3,
            "small": (row % 5).astype(np.int8),
            "huge": 2**62 + row**2,
            "single": np.float32(x * z),
            "gaps": np.where(row % 7, noise, np.nan),
            "far": noise * 10.0 ** (row * 25 - 300),
            "same": 1.0,
            "flag": z > 0,
            "g": np.array(["a", "b", "c"])[row % 3],
            "grade": pd.Categorical.from_codes(row // 2 % 3, ["low", "mid", "high"], ordered=True),
            "dose": [f"{k % 4} mg" for k in row],
            "d": pd.date_range("2022-01-01", periods=ROWS, freq="17D"),
            "zoned": pd.date_range("2022-03-26", periods=ROWS, freq="5h", tz="Europe/Oslo"),
            "wait": pd.to_timedelta(row**2, "h"),
            "a b": x * x,
            "é": z * z,
        }
    )
    return frame if library == "pandas" else pl.from_pandas(frame)


_MODELS = {
    "line": (sumsq.fit, "y ~ x", {}),
    "crossed": (sumsq.fit, "y ~ x * g + flag + `a b`", {"cov": "HC3", "weights": "1/w"}),
    "contrasts": (sumsq.fit, "y ~ C(g, Sum) + i(grade, x, ref='low')", {"where": "z > min(z)"}),
    "splines": (sumsq.fit, "y ~ ns(x, df=3) + bs(z) + scale(w) + cut(t, 2)", {}),
    "dates": (sumsq.fit, "log(w) ~ d + hour(zoned) + offset(x)", {"y_err": "w"}),
    "lags": (sumsq.fit, "y ~ lag(x) + z", {"order": "t", "panel": "g", "cov": "HAC", "lags": 1}),
    "exact": (sumsq.fit, "y ~ x + x^2", {"exact": True}),
    "aliased": (sumsq.fit, "y ~ x + same + z", {}),
    "pinv": (sumsq.fit, "y ~ x + same", {"aliased": "pinv"}),
    "two ways": (sumsq.fit, "y ~ x + z", {"cluster": ["t", "g"]}),
    "CR2": (sumsq.fit, "y ~ x + z", {"cluster": "t", "cov": "CR2"}),
    "ridge": (sumsq.fit, "y ~ 0 + x + z", {"ridge": 0.5}),
    "lasso": (sumsq.fit, "y ~ x + z", {"lasso": "cv", "folds": 3}),
    "effects": (sumsq.fit, "y ~ x + same | g[z] + grade^flag", {}),
    "instruments": (sumsq.fit, "y ~ w | g | x ~ z + é", {}),
    "groups": (sumsq.fit_groups, "y ~ x + z", {"by": "g"}),
    "aliased groups": (sumsq.fit_groups, "y ~ x + same", {"by": "flag"}),
    "windows": (sumsq.fit_rolling, "y ~ x", {"window": 6, "order": "d", "by": "g"}),
    "responses": (sumsq.fit, "cbind(y, w) ~ x + g", {}),
    "path": (sumsq.fit_path, "y ~ x + z", {"lasso": [0.1, 0.01], "folds": 3}),
}
KINDS = list(_MODELS)
KINDS_OF_FIT = KINDS[: KINDS.index("groups")]  # the rest are many fits


@functools.cache
def fitted(kind):
    fit, formula, options = _MODELS[kind]
    return fit(formula, table(), **options)
