"""The data that several suites share."""

import numpy as np
import polars as pl


def data(rows, columns):
    rng = np.random.default_rng([rows, columns])
    X = rng.normal(size=(rows, columns))
    return X, 1 + X @ rng.uniform(1, 2, columns) + rng.normal(size=rows)


def correlated_columns(rows, columns, correlation, rng):
    """Each has variance 1, and that correlation with its neighbours."""
    X = rng.normal(size=(columns, rows))
    for j in range(1, columns):
        X[j] = correlation * X[j - 1] + (1 - correlation**2) ** 0.5 * X[j]
    return X.T.copy()


def labels(rows, count):
    return np.random.default_rng(count).integers(0, count, rows)


def frame_of(X, y):
    return pl.DataFrame({f"x{j + 1}": column.copy() for j, column in enumerate(X.T)} | {"y": y})


def firms(rows, years=26):
    """A balanced panel in order, with four numbers, an age, a date and two columns of text."""
    rng = np.random.default_rng(rows)
    firm, year = np.divmod(np.arange(rows), years)
    frame = frame_of(*data(rows, 4)).with_columns(
        firm=firm,
        year=year,
        age=rng.uniform(5, 90, rows),
        day=np.datetime64("2019-03-01") + rng.integers(0, 2000, rows),
        g=pl.Series(list("abcde")).gather(labels(rows, 5)),
        h=pl.Series(["east", "north", "west"]).gather(rng.integers(0, 3, rows)),
    )
    return frame.with_columns(y=pl.col("y") + pl.col("age").sqrt() + (pl.col("g") == "b"))


def shape(rows, columns):
    return f"{rows:,} × {columns:,}"


def predictors(frame):
    return [name for name in frame.columns if name.startswith("x")]


def formula_for(frame):
    return "y ~ " + " + ".join(predictors(frame))
