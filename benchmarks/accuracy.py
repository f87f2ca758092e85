"""Correct digits in the worst coefficient, on 2,000 rows, against the exact rational solution."""

from fractions import Fraction

import numpy as np
import peers
from flint import fmpq, fmpq_mat
from measure import correct_digits

import sumsq


def problems():
    """Each has a name, predictors, and the part of the response that is not noise."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000))
    year, x = rng.integers(1990, 2025, 2000) * 1.0, rng.uniform(-9, -3, 2000)
    yield "ordinary", [a, b], a + b
    yield (
        "Unix seconds and one more",
        [1.7e9 + 10.0 * np.arange(2000), b],
        np.arange(2000) / 500 + b,
    )
    yield "dollars (1e9) and a rate (0.01)", [1e9 * (5 + a), 0.01 * (5 + b)], a + b
    yield "cubic in calendar year", [year, year**2, year**3], ((year - 2010) / 10) ** 3
    yield "two columns equal to 1e-10", [a, a + 1e-10 * b], a
    yield "degree 10 on [-9, -3]", [x**k for k in range(1, 11)], np.sin(x)


def exactly(X, y):
    design, target = (
        fmpq_mat([[fmpq(*cell.as_integer_ratio()) for cell in row] for row in rows.tolist()])
        for rows in (np.column_stack([np.ones(len(y)), X]), y[:, None])
    )
    solved = (design.transpose() * design).solve(design.transpose() * target)
    return np.array([float(Fraction(int(cell.p), int(cell.q))) for cell in solved.entries()])


def table():
    for number, (name, columns, signal) in enumerate(problems()):
        X, y = np.column_stack(columns), 1 + signal + np.random.default_rng(1).normal(size=2000)
        tools = (
            {"sumsq": lambda X=X, y=y: sumsq.fit(X, y).coef}
            | peers.usual(X, y)
            | peers.fastest(X, y)
        )
        if not number:
            yield f"| predictors | {' | '.join(tools)} |\n|---|{'--:|' * len(tools)}"
        right = exactly(X, y)
        cells = (f"{correct_digits(tool(), right):.1f}" for tool in tools.values())
        yield f"| {name} | {' | '.join(cells)} |"
