"""The p-values of the residual tests mean what they say."""

import numpy as np
import pytest
from scipy import stats

import sumsq
from sumsq.distributions import quadratic_form_below_zero


@pytest.mark.parametrize(("above", "below"), [(1, 1), (1, 99), (99, 1), (2, 7), (50, 50)])
@pytest.mark.parametrize("ratio", [1e-6, 1e-3, 0.3, 1, 4, 1e5])
def test_a_quadratic_form_of_two_weights_is_an_f_ratio(above, below, ratio):
    weights = np.r_[np.ones(above), np.full(below, -ratio)]
    right = stats.f.cdf(ratio * below / above, above, below)
    assert quadratic_form_below_zero(weights) == pytest.approx(right, rel=1e-11, abs=0)


def exact_p(X, statistic):
    steps = np.diff(np.linalg.svd(X)[0][:, X.shape[1] :], axis=0)
    return quadratic_form_below_zero(np.linalg.svd(steps)[1] ** 2 - statistic)


@pytest.mark.parametrize(("n", "k"), [(100, 2), (130, 120)])
def test_durbin_watson_is_exact_far_into_the_tail(n, k):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n, k)), rng.normal(size=n).cumsum()
    _, statistic, p = sumsq.fit(X, y, intercept=False).diagnostics().row(0)
    assert p == pytest.approx(exact_p(X, statistic), rel=1e-9, abs=0)


@pytest.mark.parametrize("n", [105, 300])
@pytest.mark.parametrize("rho", [-0.1, 0, 0.15, 0.25])
def test_durbin_watson_is_close_to_exact_for_longer_series(n, rho):
    rng = np.random.default_rng(1)
    X, noise = np.column_stack([np.arange(n), rng.normal(size=(n, 2))]), rng.normal(size=n + 1)
    _, statistic, p = sumsq.fit(X, noise[1:] + rho * noise[:-1]).diagnostics().row(0)
    assert p == pytest.approx(exact_p(np.column_stack([np.ones(n), X]), statistic), rel=0.05)


@pytest.mark.parametrize(("weighted", "intercept"), [(True, True), (False, False), (True, False)])
def test_a_true_model_is_rejected_one_time_in_twenty(weighted, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    weights = np.exp(X[:, 0]) if weighted else np.ones(120)
    fits = (
        sumsq.fit(X, noise / np.sqrt(weights), weights=weights, intercept=intercept)
        for noise in rng.normal(size=(600, 120))
    )
    ps = np.array([fit.diagnostics()["p"][:2] for fit in fits])
    np.testing.assert_allclose((ps < 0.05).mean(axis=0), 0.05, atol=0.025)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("weighted", [False, True])
def test_breusch_pagan_counts_the_constant_in_shares_once(dtype, weighted):
    rng = np.random.default_rng(0)
    shares, y = rng.dirichlet(np.ones(3), 50), rng.normal(size=50)
    weights = rng.uniform(1, 9, 50) if weighted else np.ones(50)
    X, roots = shares * weights[:, None] ** 0.5, weights**0.5
    squares = (y * roots - X @ np.linalg.lstsq(X, y * roots, rcond=None)[0]) ** 2
    explained = shares @ np.linalg.lstsq(shares, squares, rcond=None)[0]
    right = 50 * explained.var() / squares.var()
    fit = sumsq.fit(shares.astype(dtype), y, weights=weights, intercept=False)
    np.testing.assert_allclose(fit.diagnostics().row(1)[1:], [right, stats.chi2.sf(right, 2)], 1e-5)


def test_durbin_watson_has_its_exact_moments_across_batches_and_gaps():
    """Each batch has 2¹⁷ rows. A is applied by differencing, so no n × n matrix is needed."""
    rng, n = np.random.default_rng(2), (1 << 17) + 1
    x, y = np.sin(np.arange(n)), rng.normal(size=n)
    y[[0, 7, n - 2]] = np.nan
    with pytest.warns(sumsq.SumsqWarning, match="dropped"):
        _, statistic, p = sumsq.fit(x, y).diagnostics("Durbin-Watson").row(0)

    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    n, Q = len(y), np.linalg.qr(np.column_stack([np.ones(len(y)), x])).Q
    e, df = y - Q @ (Q.T @ y), n - 2
    AQ = -np.diff(np.diff(Q, axis=0), axis=0, prepend=0, append=0)
    mean = (2 * (n - 1) - np.trace(Q.T @ AQ)) / df
    squares = 2 * (3 * n - 4) - 2 * np.sum(AQ**2) + np.sum((Q.T @ AQ) ** 2)
    shape = mean * (4 - mean) * df * (df + 2) / (2 * (squares - df * mean**2)) - 1
    assert statistic == pytest.approx(np.sum(np.diff(e) ** 2) / (e @ e), rel=1e-12)
    right = stats.beta.cdf(statistic / 4, shape * mean / 4, shape * (1 - mean / 4))
    assert p == pytest.approx(right, rel=1e-9)
