"""The lasso, cross-validation and non-negative slopes, against scikit-learn, glmnet and SciPy."""

from functools import partial

import numpy as np
import peers
from measure import Task, unchecked
from r_process import R
from samples import correlated_columns, formula_for, frame_of, predictors, shape
from scipy.optimize import nnls
from sklearn.linear_model import Lasso, LassoCV, RidgeCV, lasso_path

import sumsq

# The goals for a path, a path with 10 folds, a cross-validated ridge and non-negative slopes.
SHAPES = {
    (130, 9): (2, 2, 2, 2),
    (200_000, 100): (2, 15, 20, 5),
    (10_000, 1_000): (1, 3, 4, 4),
    (500, 2_000): (1, 2, 1),
}


def sparse_problem(rows, columns):
    """Neighbouring columns are correlated 0.7, and half the slopes, or at most 20, are not 0."""
    random = np.random.default_rng(16)
    X = correlated_columns(rows, columns, 0.7, random)
    slopes, count = np.zeros(columns), min(20, columns // 2)
    slopes[random.choice(columns, count, replace=False)] = random.normal(size=count)
    return X, X @ slopes + random.normal(size=rows)


def centred(solve, X, y, **options):
    return solve(X - X.mean(axis=0), y - y.mean(), **options)


def penalties():
    r = R("glmnet")
    for rows, columns in [(130, 9), (2300, 37), (170_000, 37)]:
        yield from _one_penalty(rows, columns)
    for (rows, columns), goals in SHAPES.items():
        yield from _paths(r, rows, columns, goals)


def _one_penalty(rows, columns):
    X, y = sparse_problem(rows, columns)
    frame = frame_of(X, y)
    others = {
        "scikit-learn": lambda: Lasso(0.05, precompute=True, tol=1e-6).fit(X, y).coef_,
        "polars-ds": lambda: peers.polars_ds_fit(frame, predictors(frame), l1_reg=0.05)[1:],
    }
    size = shape(rows, columns)
    yield Task(f"lasso, arrays {size}", lambda: sumsq.fit(X, y, lasso=0.05).coef[1:], others)
    formula = formula_for(frame)
    yield Task(
        f"lasso, polars frame {size}",
        lambda: sumsq.fit(formula, frame, lasso=0.05).coef[1:],
        others,
    )


def _paths(r, rows, columns, goals):
    """A path's answer is its last slopes. Each tool deals its own folds, so those go unchecked."""
    X, y = sparse_problem(rows, columns)
    size, least = shape(rows, columns), 1e-3 if rows > columns else 1e-2

    def send():
        r.send("X", X)
        r.send("y", y)

    arguments = f"X, y, standardize = FALSE, lambda.min.ratio = {least}"
    path = {
        "scikit-learn": lambda: centred(lasso_path, X, y, eps=least)[1][:, -1],
        "glmnet": partial(r.run, f"glmnet({arguments})"),  # it may end the path early
    }
    folds = {
        "scikit-learn": unchecked(partial(LassoCV(cv=10, eps=least).fit, X, y)),
        "glmnet": partial(r.run, f"cv.glmnet({arguments})"),
    }
    jobs = {
        "path": (lambda: sumsq.fit_path(X, y).coef[-1, 1:], path),
        "path with 10 folds": (partial(sumsq.fit_path, X, y, folds=10), folds),
    }
    for (name, (job, others)), goal in zip(jobs.items(), goals, strict=False):
        if rows < columns:  # glmnet never forms the Gram matrix, so it stands apart here
            peer = {"glmnet": others.pop("glmnet")}
            yield Task(f"{name}, {size}, glmnet", job, peer, 1, prepare=send)
        yield Task(f"{name}, {size}", job, others, goal, prepare=send)
    peer = {"RidgeCV": unchecked(partial(RidgeCV(np.geomspace(1e-2, 1e6, 50)).fit, X, y))}
    yield Task(f'ridge="cv", {size}', partial(sumsq.fit, X, y, ridge="cv"), peer, goals[2])
    if rows > columns:
        peer = {"SciPy": lambda: centred(nnls, X, y)[0]}
        yield Task(
            f"positive, {size}", lambda: sumsq.fit(X, y, positive=True).coef[1:], peer, goals[3]
        )
