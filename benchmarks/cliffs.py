"""Awkward data, against sumsq itself on plain data."""

import timeit
from functools import partial

import numpy as np
import ours
from measure import Task
from samples import data, formula_for, frame_of, labels, shape

import sumsq


def cliffs():
    """The peer here is sumsq's own plain fit, and the goal is to take at most three times that."""
    X, y = data(10**6, 12)
    rng = np.random.default_rng(0)
    plain = {"plain fit": ours.coefficients(X, y)}
    dummy = labels(10**6, 2)
    for name, job in {
        "missing cells": lambda: ours.coefficients(
            np.where(rng.random(X.shape) < 0.01, np.nan, X), y
        ),
        "weights": lambda: ours.coefficients(X, y, weights=rng.uniform(0.5, 2, len(y))),
        "a dummy trap": lambda: ours.coefficients(np.column_stack([dummy, 1 - dummy, X[:, 2:]]), y),
        "timestamps": lambda: ours.coefficients(
            np.column_stack([1.7e9 + np.arange(len(y)), X[:, 1:]]), y
        ),
        "a perfect fit": lambda: ours.coefficients(X, 1 + X @ rng.normal(size=12)),
        "float32": lambda: ours.coefficients(X.astype(np.float32), y.astype(np.float32)),
        "integers": lambda: ours.coefficients(
            (X * 1000).astype(np.int64), (y * 1000).astype(np.int64)
        ),
        "column-major": lambda: ours.coefficients(np.asfortranarray(X), y),
        "strided": lambda: ours.coefficients(np.repeat(X, 2, axis=1)[:, ::2], y),
    }.items():
        yield Task(f"1,000,000 × 12 with {name}", job(), plain, 1 / 3, is_baseline=True)
    frame = frame_of(X, y).with_columns(few=labels(10**6, 10), many=labels(10**6, 1000))
    few, many = (
        ours.coefficients(f"{formula_for(frame)} + C({name})", frame) for name in ("few", "many")
    )
    yield Task(
        "1,000,000 × 12 with 1,000 levels", many, {"10 levels": few}, 1 / 10, is_baseline=True
    )


def _seeds_of_levels(rows, levels):
    """Each seed against the quickest. Some need refinement, which must not double the time."""
    jobs = {}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, g = rng.normal(size=rows), rng.integers(0, levels, rows)
        y = x + rng.normal(size=levels)[g] * (seed % 2) + rng.normal(size=rows)
        jobs[f"seed {seed}"] = ours.coefficients("y ~ x + C(g)", {"x": x, "g": g, "y": y})
    ranked = {}

    def rank_seeds():
        jobs["seed 0"]()  # it may compile
        quickest, *_, slowest = sorted(jobs.values(), key=partial(timeit.timeit, number=1))
        ranked.update(quickest=quickest, slowest=slowest)

    name = f"{levels:,} levels in {rows:,} rows, the slowest of 4 seeds"
    baseline = {"the quickest seed": lambda: ranked["quickest"]()}
    return Task(
        name, lambda: ranked["slowest"](), baseline, 1 / 2, is_baseline=True, prepare=rank_seeds
    )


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
                is_baseline=True,
            )
