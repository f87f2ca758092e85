"""The plain fit, of arrays and of frames."""

from functools import partial

import numpy as np
import ours
import peers
from measure import Task
from samples import correlated_columns, data, formula_for, frame_of, shape


def refined(X, y):
    """The solution of a well-conditioned problem, refined with residuals in long double."""
    design = np.column_stack([np.ones(len(y)), X])
    gram, wide = design.T @ design, design.astype(np.longdouble)
    coef = np.zeros(len(gram), np.longdouble)
    for _ in range(3):
        coef += np.linalg.solve(gram, ((y - wide @ coef) @ wide).astype(float))
    return coef


def _task(name, X, y, others, goal):
    return Task(name, ours.coefficients(X, y), others, goal, right=partial(refined, X, y))


def arrays():
    X, y = data(100, 3)
    yield _task("arrays 100 × 3", X, y, {"statsmodels": peers.usual(X, y)["statsmodels"]}, 3)
    for rows, columns, goal in [
        (10**4, 10, 1.5), (10**7, 1, 3), (2 * 10**6, 10, 2),
        (5 * 10**5, 50, 1.5), (10**5, 200, 1.5), (2 * 10**4, 1000, 1.2),
        (1000, 7, 2), (60_000, 4, 2), (3 * 10**5, 23, 2), (3000, 120, 2),
    ]:  # fmt: skip
        X, y = data(rows, columns)
        yield _task(f"arrays {shape(rows, columns)}", X, y, peers.fastest(X, y), goal)


def wide():
    for rows, columns, correlation, goal in [
        (10**5, 200, 0.7, 2),
        (2 * 10**4, 1000, 0.7, 1.5),
        (10**5, 200, 0.99, None),
        (2 * 10**4, 1000, 0.99, None),
    ]:
        rng = np.random.default_rng([rows, columns])
        X = correlated_columns(rows, columns, correlation, rng)
        y = 1 + X @ rng.normal(size=columns) + rng.normal(size=rows)
        name = f"arrays {shape(rows, columns)}, correlated {correlation}"
        yield _task(name, X, y, peers.fastest(X, y), goal)


def frames():
    for rows, columns in [(130, 4), (26_000, 7), (10**6, 12)]:
        X, y = data(rows, columns)
        frame, others = frame_of(X, y), peers.fastest(X, y)
        for library, table in {
            "polars": frame,
            "pandas": frame.to_pandas(),
            "pyarrow": frame.to_arrow(),
        }.items():
            yield Task(
                f"{library} frame {shape(rows, columns)}",
                ours.coefficients(formula_for(frame), table),
                others,
            )
