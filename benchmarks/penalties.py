"""The lasso, cross-validation and non-negative slopes, against scikit-learn, glmnet and SciPy.

glmnet needs an Rscript that has it, on the path or in the variable RSCRIPT.
"""

from functools import partial

import numpy as np
from measure import Task
from r_process import R
from scipy.optimize import nnls
from sklearn.linear_model import LassoCV, RidgeCV, lasso_path

import sumsq

# The goals for a path, a path with 10 folds, a cross-validated ridge and non-negative slopes.
SHAPES = {(200_000, 100): (2, 15, 20, 5), (10_000, 1_000): (1, 3, 4, 4), (500, 2_000): (1, 2, 1)}


def correlated(rows, columns):
    """Neighbouring columns are correlated 0.7, and 20 slopes are not 0."""
    random = np.random.default_rng(16)
    X = random.normal(size=(columns, rows))
    for j in range(1, columns):
        X[j] = 0.7 * X[j - 1] + 0.51**0.5 * X[j]
    slopes = np.zeros(columns)
    slopes[random.choice(columns, 20, replace=False)] = random.normal(size=20)
    return X.T.copy(), slopes @ X + random.normal(size=rows)


def centred(solve, X, y, **options):
    return solve(X - X.mean(axis=0), y - y.mean(), **options)


def penalties():
    r = R("library(glmnet)")
    for (rows, columns), goals in SHAPES.items():
        X, y = correlated(rows, columns)
        shape, least = f"{rows:,} × {columns:,}", 1e-3 if rows > columns else 1e-2
        r.send("X", X)
        r.send("y", y[:, None])
        arguments = f"X, y, standardize = FALSE, lambda.min.ratio = {least}"
        path = {
            "scikit-learn": partial(centred, lasso_path, X, y, eps=least),
            "glmnet": partial(r.run, f"glmnet({arguments})"),
        }
        folds = {
            "scikit-learn": partial(LassoCV(cv=10, eps=least).fit, X, y),
            "glmnet": partial(r.run, f"cv.glmnet({arguments})"),
        }
        jobs = {
            "path": (partial(sumsq.fit_path, X, y), path),
            "path with 10 folds": (partial(sumsq.fit_path, X, y, folds=10), folds),
        }
        for (name, (ours, peers)), goal in zip(jobs.items(), goals, strict=False):
            if rows < columns:  # glmnet never forms the Gram matrix, so it stands apart here
                yield Task(f"{name}, {shape}, glmnet", ours, {"glmnet": peers.pop("glmnet")}, 1)
            yield Task(f"{name}, {shape}", ours, peers, goal)
        peer = {"RidgeCV": partial(RidgeCV(np.geomspace(1e-2, 1e6, 50)).fit, X, y)}
        yield Task(f'ridge="cv", {shape}', partial(sumsq.fit, X, y, ridge="cv"), peer, goals[2])
        if rows > columns:
            ours, peer = partial(sumsq.fit, X, y, positive=True), partial(centred, nnls, X, y)
            yield Task(f"positive, {shape}", ours, {"SciPy": peer}, goals[3])
