"""Rational arithmetic and the derivation."""

import numpy as np
import ours
import peers
import sympy
from measure import Task
from samples import data, shape

import sumsq


def _by_rows(X, y):
    unknowns = sympy.symbols(f"w:{X.shape[1] + 1}")
    rows = [[1, *map(sympy.Rational, map(str, row))] for row in np.column_stack([X, y]).tolist()]
    loss = sum((row[-1] - sum(map(sympy.Mul, unknowns, row))) ** 2 for row in rows) / len(y)
    sympy.core.cache.clear_cache()
    return sorted(sympy.solve([loss.diff(each) for each in unknowns], unknowns).values())


def exact():
    X, y = (each.round(5) for each in data(10**6, 10))
    peer = {"statsmodels": peers.usual(X, y)["statsmodels"]}
    yield Task("exact=True 1,000,000 × 10", ours.coefficients(X, y, exact=True), peer, 1)
    for rows, columns in [(300, 1), (60, 5)]:
        X, y = (each.round(2) for each in data(rows, columns))
        yield Task(
            f"derive {shape(rows, columns)}",
            lambda X=X, y=y: sorted(sumsq.derive(X, y).solution.values()),
            {"SymPy by rows": lambda X=X, y=y: _by_rows(X, y)},
            100,
        )
