"""With a dummy for each cluster the meat is singular, and its root must still keep all of it."""

import numpy as np
import pytest
from panels import ExactPanel, dummies

import sumsq
from sumsq.linalg import CrossProducts


@pytest.mark.parametrize("seed", range(20))
def test_a_root_keeps_what_follows_a_pivot_of_rounding(seed):
    random = np.random.default_rng(seed)
    repeated = random.normal(size=(12, 1)) * random.normal(size=9)
    repeated += 10 ** random.uniform(-13, -11) * random.normal(size=(12, 9))
    values = np.vstack([repeated, random.normal(size=(3, 9))])
    root = CrossProducts.of(values).root()
    assert root @ root.T == pytest.approx(values @ values.T, rel=0, abs=1e-12)


@pytest.mark.filterwarnings("ignore:Standard errors, tests and intervals are NaN")
@pytest.mark.parametrize("seed", range(10))
def test_slopes_after_the_dummies_of_their_clusters(seed):
    random = np.random.default_rng(seed)
    firm, t = np.repeat(np.arange(8), 10), 1.7e9 + random.integers(0, 5000, 80)
    year = random.integers(0, 3, 80)
    x, y = random.normal(size=(2, 80))
    data = {"firm": firm, "year": year, "t": t, "x": x, "y": y}
    fit = sumsq.fit("y ~ C(firm) + C(year) + C(year):t + x", data, cluster="firm")
    effects = np.hstack([dummies(firm), dummies(year), dummies(year) * t[:, None]])
    exact = ExactPanel(y, [x], effects.T)
    (expected,) = exact.sandwich_se(1, firm) * (8 / 7 * 79 / exact.df) ** 0.5
    assert fit.se[fit.names.index("x")] == pytest.approx(expected, rel=1e-9)
