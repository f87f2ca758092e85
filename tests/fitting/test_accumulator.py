import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from oracles import BASE, Exact, digits

import sumsq

rng = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "x": rng.normal(size=60) + 1.7e9,
        "g": [*"bc" * 25, *"ab" * 5],
        "w": rng.random(60),
        "y": rng.normal(size=60),
    }
)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_batches_in_any_order_with_a_late_level(order):
    totals = [sumsq.Accumulator("y ~ x + g", weights="w") for _ in range(2)]
    for turn, k in enumerate(order):
        totals[turn % 2].update(FRAME[20 * k : 20 * k + 20])
    fit = totals[0].merge(pickle.loads(pickle.dumps(totals[1]))).fit()
    exact = Exact(
        np.column_stack([FRAME["x"], FRAME["g"] == "b", FRAME["g"] == "c"]), FRAME["y"], FRAME["w"]
    )
    assert fit.names == ["Intercept", "x", "g[b]", "g[c]"]
    assert exact.digits_of(fit.coef) >= fit.digits >= 14
    assert digits(fit.se, exact.se) >= 12
    assert digits(fit.residuals(data=FRAME), exact.residuals) >= 12
    assert totals[1].nobs == 20


@pytest.mark.parametrize(
    "batch",
    [
        {"x": [1, np.inf], "y": [1, 2]},
        {"y": [1]},
        {"x": ["a", "b"], "y": [1, 2]},
        {"x": [1, None], "y": [1, 2]},
        [1, 2],
    ],
)
def test_a_refused_batch_changes_nothing(batch):
    total = sumsq.Accumulator("y ~ x", missing="raise").update(BASE)
    before = total.fit().to_dict()
    with pytest.raises(sumsq.SumsqError):
        total.update(batch)
    assert total.fit().to_dict() == before


def test_errors_that_would_be_noise_are_nan():
    x = rng.normal(size=50)
    with pytest.warns(sumsq.SumsqWarning, match="One pass"):
        fit = sumsq.Accumulator("y ~ x").update({"x": x, "y": x / 3 + 1}).fit()
    assert digits([*fit.coef, fit.r2], [1, 1 / 3, 1]) >= 14
    assert np.isnan([*fit.se, fit.rss, fit.mse, fit.sigma, fit.f, fit.loglik]).all()


def test_what_cannot_be_accumulated_is_refused():
    with pytest.raises(sumsq.SumsqError, match="second time"):
        sumsq.Accumulator("y ~ x", cov="HC1")
    with pytest.raises(sumsq.SumsqError, match="no rows"):
        sumsq.Accumulator("y ~ x").fit()
    with pytest.raises(sumsq.SumsqError, match="one formula"):
        sumsq.Accumulator("y ~ x").update(BASE).merge(sumsq.Accumulator("x ~ y").update(BASE))
    with pytest.raises(sumsq.SumsqError, match="ridge"):
        sumsq.Accumulator("y ~ x").merge(sumsq.Accumulator("y ~ x", ridge=1))
