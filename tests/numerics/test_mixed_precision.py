"""Wide data, whose Gram matrix is summed in floats and then refined."""

from fractions import Fraction

import flint
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import sumsq
from sumsq.kernels import layout
from sumsq.numerics import mixed_precision
from sumsq.numerics.block import block_of
from sumsq.numerics.factoring import factor
from sumsq.numerics.moments import Moments

UNIT = 2**30  # every value is a multiple of 1 / UNIT, so products have more bits than a float


def correlated(rows, columns, correlation=0.7, mean=0.0, noise=1.0):
    random = np.random.default_rng([rows, columns])
    X = random.normal(size=(columns, rows))
    for j in range(1, columns):
        X[j] = correlation * X[j - 1] + (1 - correlation**2) ** 0.5 * X[j]
    slopes = random.normal(size=columns) * (np.arange(columns) % 3 > 0)
    y = 1 + slopes @ X + noise * random.normal(size=rows)
    return np.round((X.T + mean) * UNIT) / UNIT, np.round(y * UNIT) / UNIT


def exact_fit(X, y, weights=None, intercept=True):
    """The coefficients, errors, RSS and TSS, from a Gram matrix in integers."""
    columns = np.column_stack([np.ones(len(y)), X, y])[:, 0 if intercept else 1 :]
    integers = (columns.astype(float) * UNIT).astype(np.int64)
    weighted = integers if weights is None else integers * weights[:, None]
    gram = flint.fmpz_mat(weighted.T.tolist()) * flint.fmpz_mat(integers.tolist())
    with flint.ctx.workprec(300):
        p, inverse = gram.nrows() - 1, flint.arb_mat(gram).inv()
        rss = 1 / inverse[p, p]
        coef = [-inverse[j, p] * rss for j in range(p)]
        se = [((inverse[j, j] - coef[j] ** 2 / rss) * rss / (len(y) - p)).sqrt() for j in range(p)]
        tss = gram[p, p] - intercept * flint.arb(gram[0, p]) ** 2 / gram[0, 0]
        return np.array(coef, float), np.array(se, float), float(rss / UNIT**2), float(rss / tss)


def assert_keeps_promise(fit, X, y, **options):
    coef, se, rss, unexplained = exact_fit(X, y, **options)
    assert fit.digits >= 14
    assert_allclose(fit.coef, coef, rtol=1e-14)
    assert_allclose(fit.se, se, rtol=1e-12)
    assert_allclose(fit.rss, rss, rtol=1e-12)
    assert_allclose(fit.r2, 1 - unexplained, rtol=0, atol=1e-12)


@pytest.fixture
def attempts(monkeypatch):
    """For each pass in floats, whether refinement was enough."""
    outcomes, refined_factors = [], mixed_precision.refined_factors

    def recorded(*arguments):
        ldl = refined_factors(*arguments)
        outcomes.append(ldl is not None)
        return ldl

    monkeypatch.setattr(mixed_precision, "refined_factors", recorded)
    return outcomes


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(mixed_precision, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(mixed_precision, "_LEAST_VECTORS", 0)


def test_a_wide_fit_keeps_the_promise(attempts):
    X, y = correlated(24_011, 131)
    assert_keeps_promise(sumsq.fit(X, y), X, y)
    assert attempts == [True]


@pytest.mark.parametrize("columns", [1, 2, 3, 6, 7, 8, 14, 15, 22, 23, 30, 61, 123])
def test_every_shape_of_tile(columns, at_any_size, attempts):
    X, y = correlated(1537 + columns, columns)
    assert_keeps_promise(sumsq.fit(X, y), X, y)
    assert attempts == [True]


@pytest.mark.parametrize("mean", [0.0, 2.0, 1e6])
@pytest.mark.parametrize("weighted", [False, True])
def test_means_weights_and_missing_rows(mean, weighted, at_any_size, attempts):
    X, y = correlated(1999, 21, mean=mean)
    weights = np.arange(len(y)) % 5 + 1 if weighted else None
    X[::97, 3] = np.nan
    used = ~np.isnan(X[:, 3])
    with pytest.warns(sumsq.SumsqWarning, match="21 rows"):
        fit = sumsq.fit(X, y, weights=weights)
    assert_keeps_promise(fit, X[used], y[used], weights=weights[used] if weighted else None)
    assert attempts == [True]


def test_frames_and_no_intercept(at_any_size, attempts):
    X, y = correlated(1999, 21)
    frame = pl.DataFrame(X).with_columns(y=y)
    assert_keeps_promise(sumsq.fit("y ~ .", frame), X, y)
    assert_keeps_promise(sumsq.fit(frame.drop("y").to_pandas(), y), X, y)
    assert_keeps_promise(sumsq.fit("y ~ 0 + .", frame), X, y, intercept=False)
    assert attempts == [True] * 3


def test_later_questions_keep_nine_digits(at_any_size, attempts, monkeypatch):
    X, y = correlated(1999, 21, mean=3.0)
    fits = [sumsq.fit(X, y)]
    monkeypatch.setattr(mixed_precision, "_LEAST_PRODUCTS", np.inf)
    fits.append(sumsq.fit(X, y))
    assert attempts == [True]
    for ask in (
        lambda fit: fit.influence(),
        lambda fit: fit.predict(X[:50] * 3, interval="confidence"),
        lambda fit: fit.anova()["sum_sq"],
        lambda fit: fit.anova(2)["sum_sq"],
        lambda fit: [fit.f, fit.test("x1 = x4").p],
        lambda fit: fit.vcov,
    ):
        assert_allclose(*map(np.asarray, map(ask, fits)), rtol=1e-9)


HARD = {
    "neighbours": lambda X, y: correlated(*X.shape, correlation=0.9999),
    "a near sum": lambda X, y: (np.c_[X, X[:, 2] + X[:, 17] + X[::-1, 0] // 2**-10 / UNIT], y),
    "a near-perfect fit": lambda X, y: correlated(*X.shape, noise=1e-6),
}


@pytest.mark.parametrize("kind", HARD)
def test_hard_data_wastes_no_pass(kind, at_any_size, attempts):
    X, y = HARD[kind](*correlated(1999, 21))
    assert_keeps_promise(sumsq.fit(X, y), X, y)
    assert not attempts


@pytest.mark.parametrize("kind", HARD)
def test_no_digit_depends_on_the_forecast(kind, at_any_size, attempts, monkeypatch):
    monkeypatch.setattr(mixed_precision, "shifts_if_easy", lambda b, *_: np.zeros(b.columns - 1))
    X, y = HARD[kind](*correlated(1999, 21))
    assert_keeps_promise(sumsq.fit(X, y), X, y)
    assert attempts == [False]


def test_an_outlier_that_the_sample_misses(at_any_size, attempts):
    X, y = correlated(1999, 21)
    X[1] = 1e6
    assert_keeps_promise(sumsq.fit(X, y), X, y)
    assert attempts == [False]
    X[1, 4] = np.inf
    with pytest.raises(sumsq.SumsqError, match=r"'x5'.*row 1\b"):
        sumsq.fit(X, y)


@pytest.mark.parametrize("rows", [1, 15, 16, 17, 513, 4099])
def test_the_bound_on_a_cell_holds_where_every_rounding_leans_one_way(rows):
    columns = np.repeat([[0.1], [1 / 3], [0.7], [1 + 2.0**-27]], rows, axis=1)
    moments = Moments.unscaled(5, root_scale=1.0)
    moments.add(block_of(columns), in_floats=True)
    high, low = moments.record[:5], moments.record[5:10]
    bounds = np.sqrt(moments.state[layout.GRAM_ERROR])
    values = [1, *map(Fraction, columns[:, 0])]
    for i, j in zip(*np.tril_indices(5), strict=True):
        error = Fraction(high[i, j]) + Fraction(low[i, j]) - rows * values[i] * values[j]
        assert abs(error) <= bounds[i] * bounds[j]


@pytest.mark.parametrize("unit", [1.0, 2.0**-70])
def test_the_bound_on_each_variance_is_its_formula(unit):
    X, y = correlated(900, 9, mean=3.0)
    shifts = np.r_[X.mean(axis=0).round(2), 0.0]
    X[:, 4] *= unit
    shifts[4] *= unit
    moments = Moments.unscaled(11, root_scale=1.0)
    moments.state[layout.SHIFT, 1:11] = shifts
    moments.add(block_of(np.c_[X, y].T)._replace(has_intercept=True), in_floats=True)
    ldl = factor(moments.record, np.arange(11))

    shifted = np.c_[np.ones(len(y)), X - shifts[:-1]]
    to_coefficients = np.eye(10)
    to_coefficients[0, 1:] = -shifts[:-1]
    h = np.linalg.inv(shifted.T @ shifted) @ to_coefficients.T
    bounds = (ldl.gram_error[:-1] @ np.abs(h)) ** 2 / np.diag(to_coefficients @ h)
    assert_allclose(mixed_precision._each_variance_error(ldl, 2), 1.01 * bounds.max(), rtol=1e-9)


def test_a_row_of_high_leverage_is_left_out_to_nine_digits(at_any_size, attempts):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1999, 21)), random.normal(size=1999)
    X[:, :2] = np.outer(np.sign(X[:, 0]), [0.1, 0.3])  # whose roundings all lean one way
    X[0, 1] += 5
    X[7, 1] += 0.03
    y[0] += 1e4
    fit, without = sumsq.fit(X, y), sumsq.fit(X[1:], y[1:], exact=True)
    assert attempts == [True]
    row = np.r_[1, X[0]]
    variance = row @ without.vcov @ row + without.sigma**2
    studentized = (y[0] - row @ without.coef) / np.sqrt(variance)
    assert_allclose(fit.influence()["studentized"][0], studentized, rtol=1e-9)
    press = sumsq.fit(X, y, cov="HC0").cross_validate().press
    assert_allclose(fit.cross_validate().press, press, rtol=1e-12)
