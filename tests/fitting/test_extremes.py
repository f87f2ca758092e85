"""Perfect fits, tiny ridges, last digits and the ends of float64's range."""

import pickle
from decimal import Decimal
from fractions import Fraction as F

import mpmath
import numpy as np
import polars as pl
import pytest
from oracles import BASE, Exact, digits

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.linalg import ExactProblem

X, Y = np.array(BASE["x"]), np.array(BASE["y"])


@pytest.fixture
def no_exact_tier(monkeypatch):
    monkeypatch.setattr(ExactProblem, "solve", None)


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("seed", range(3))
def test_a_response_without_noise_keeps_its_rss(seed, offset, no_exact_tier):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(size=(60, 14)) + offset
    y = rows @ rng.normal(size=14) + 1
    fit, exact = sumsq.fit(rows, y), Exact(rows, y)
    assert exact.digits_of(fit.coef) >= fit.digits >= 14
    assert digits(fit.rss, exact.rss) >= 12


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [1e-7, 1e-10])
def test_a_small_ridge_with_more_columns_than_rows(ridge, intercept, no_exact_tier):
    rng = np.random.default_rng(0)
    rows, y, w = rng.integers(-9, 9, (6, 12)), rng.normal(size=6), rng.integers(1, 5, 6)
    fit = sumsq.fit(rows, y, weights=w, ridge=ridge, intercept=intercept)
    exact = Exact(rows, y, w, intercept, ridge)
    assert exact.digits_of(fit.coef) >= fit.digits >= 14
    assert digits([fit.rss, fit.r2], [exact.rss, 1 - exact.rss / exact.tss]) >= 12


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("cov", [None, "HC1"])
def test_a_perfect_fit_tests_no_noise(cov, exact):
    i = np.arange(200)
    data = {"i": i, "x": np.random.default_rng(0).normal(size=200), "y": 3 * i + 1}
    fit = sumsq.fit("y ~ i + x", data, cov=cov, exact=exact)
    assert np.isnan([fit["x"].p, fit.test("i = 3").p, fit.anova(2)["p"][1]]).all()
    assert fit["i"].p == 0
    assert not exact or not (fit.se.any() or fit.residuals().any())


def test_whole_responses_have_no_rounding_to_hide_their_residuals():
    jitter = np.random.default_rng(0).integers(-20, 20, 50)
    far, near = (sumsq.fit(range(50), start + jitter) for start in (17 * 10**17, 0))
    assert digits(far.influence()["studentized"], near.influence()["studentized"]) >= 9


@pytest.mark.parametrize("seed", range(5))
def test_exact_statistics_are_rounded_once(seed):
    rng = np.random.default_rng(seed)
    rows, y = rng.integers(1900, 2000, (12, 3)), rng.integers(0, 99, 12)
    fit, exact = sumsq.fit(rows, y, exact=True), Exact(rows, y)
    variance = exact.rss / int(exact.df)
    vcov = exact.bread * variance

    def root(square):
        with mpmath.workprec(200):
            return float(mpmath.sqrt(mpmath.mpf(square.numerator) / square.denominator))

    assert fit.vcov.tolist() == vcov.astype(float).tolist()
    assert [fit.sigma, *fit.se] == [root(each) for each in (variance, *vcov.diagonal())]
    assert abs(fit.t).tolist() == [root(each) for each in exact.coef**2 / vcov.diagonal()]
    gain = exact.tss - Exact(rows[:, 0], y).rss
    assert fit.anova().row(0)[2:4] == (float(gain), float(gain / variance))


def test_an_exact_covariance_of_zero_is_zero():
    rows = [[F(1, 3), 1], [F(2, 3), -2], [1, 1], [F(2, 3), 7]]
    assert sumsq.fit(rows, [1, 2, 4, 3], exact=True).vcov[1, 2] == 0


def test_t_survives_a_coefficient_beyond_float64():
    with pytest.warns(SumsqWarning, match="beyond float64"):
        fit = sumsq.fit(X * 2.0**-700, Y * 2.0**700)
    assert digits(fit.t, sumsq.fit(X, Y).t) >= 14


@pytest.mark.parametrize("size", [2.0**-700, 2.0**700])
def test_known_errors_far_from_the_size_of_the_response(size):
    with pytest.warns(SumsqWarning, match="beyond float64"):
        fit = sumsq.fit(X, Y * size, y_err=1)
    plain = sumsq.fit(X, Y, y_err=1)
    assert digits(fit.vcov, plain.vcov) >= 14
    assert digits(fit.influence()["studentized"] / size, plain.influence()["studentized"]) >= 12


@pytest.mark.parametrize("size", [2.0**-700, 2.0**700])
def test_intervals_far_from_the_data(size):
    fit = sumsq.fit(X, Y, intercept=False)
    low, high = fit.predict([size], "confidence").row(0)[1:]
    assert digits([low / size, high / size], fit.conf_int()) >= 14


def test_long_integers_are_not_rounded_in_weights_or_beside_floats():
    x, y, w = [0, 1, 0, 1], [0, 0, 1, 1], np.array([2**60 + 100, 2**60, 2**60, 2**60])
    assert Exact(x, y, w).digits_of(sumsq.fit(x, y, weights=w).coef) >= 14
    rows = [[2**60 + i, i * i / 3] for i in range(6)]
    assert Exact(np.array(rows, object), Y).digits_of(sumsq.fit(rows, Y).coef) >= 14


def test_a_small_change_to_a_large_response_is_noticed():
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    y = 1e12 + x + noise
    fit = sumsq.fit(x, y)
    y[np.argmax(noise)] += 0.01
    with pytest.raises(SumsqError, match="has changed"):
        fit.residuals()


def test_diagnostics_do_not_forget_an_order_that_was_given_as_values():
    fit = pickle.loads(pickle.dumps(sumsq.fit("y ~ x", BASE, order=[3, 1, 2, 6, 5, 4])))
    with pytest.raises(SumsqError, match="ordered by"):
        fit.diagnostics(BASE)


def test_a_ridge_far_below_the_columns_can_be_saved(tmp_path):
    fit = sumsq.fit([[1e200, 2.0]], [3.0], ridge=1)
    fit.save(tmp_path / "model.json")
    assert sumsq.load(tmp_path / "model.json").predict([5, 6]).tolist() == [3]


@pytest.mark.parametrize("exact", [False, True])
def test_the_refusal_counts_the_levels_of_every_batch(exact):
    column = np.arange(80_000)
    with pytest.raises(SumsqError, match="'id' has 80,000 levels"):
        sumsq.fit("y ~ C(id) * x", {"id": column, "x": column, "y": column}, exact=exact)


@pytest.mark.parametrize(
    "options",
    [
        {"ridge": True},
        {"ridge": 10**400},
        {"ridge": Decimal("sNaN")},
        {"aliased": X},
        {"missing": X},
        {"cov": X},
    ],
)
def test_options_of_the_wrong_kind(options):
    with pytest.raises(SumsqError, match=next(iter(options))):
        sumsq.fit(X, Y, **options)


@pytest.mark.filterwarnings("error")
def test_predicting_for_a_lazy_frame_does_not_warn():
    assert digits(sumsq.fit("y ~ x", BASE).predict(pl.LazyFrame({"x": [0]})), F(2, 5)) >= 14


def test_no_predictors_no_rows_and_single_values():
    assert sumsq.fit(np.empty((6, 0)), Y).coef.tolist() == [5]
    fit = sumsq.fit("y ~ x + g", BASE | {"g": list("aabbcc")})
    assert fit.predict([]).shape == (0,)
    for new in ({"x": [1, 2], "g": "a"}, [{"x": 1, "g": "a"}, {"g": "a", "x": 2}]):
        assert digits(fit.predict(new), [F(13, 6), F(17, 6)]) >= 14


@pytest.mark.filterwarnings("ignore:The size of")
@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_known_errors_do_not_depend_on_the_size_of_the_response(size):
    x, y = np.array([1.0, 2, 3, 4]), np.array([1.0, 3, 2, 5])
    fit = sumsq.fit(x * size, y / size, y_err=np.ones(4))
    assert fit.se[1] * size == pytest.approx(5**-0.5, rel=1e-13)


def test_an_outlier_of_high_leverage_is_studentized_to_nine_digits():
    x, y = np.r_[1.0:10, 2000], np.array([1.1, 1.9, 3.2, 3.9, 5.1, 5.8, 7.1, 8.2, 8.9, 20000])
    line, rss = np.polyfit(x[:9], y[:9], 1, full=True)[:2]
    spread = np.sqrt(rss[0] / 7 * (1 + 1 / 9 + (2000 - 5) ** 2 / 60))
    right = (20000 - np.polyval(line, 2000)) / spread
    assert sumsq.fit(x, y).influence()["studentized"][-1] == pytest.approx(right, rel=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("x", [X * 1e160, np.r_[X[:-1], 1e300]])
def test_ridges_beyond_float64_cannot_be_cross_validated(x):
    with pytest.raises(SumsqError, match="too extreme in size"):
        sumsq.fit(x, Y, ridge="cv", folds=3)


def test_one_pass_refuses_a_ridge_that_dwarfs_a_column():
    accumulator = sumsq.Accumulator("y ~ x", ridge=1).update({"x": X * 1e-160, "y": Y})
    with pytest.raises(SumsqError, match="Rescale the column"):
        accumulator.fit()


def test_a_ridge_that_dwarfs_a_column_is_saved(tmp_path):
    fit = sumsq.fit(X * 1e-200, Y, ridge=1e20)
    fit.save(tmp_path / "model.json")
    slope = (X - X.mean()) @ Y * 1e-220
    loaded = sumsq.load(tmp_path / "model.json")
    assert loaded.coef == pytest.approx([Y.mean(), slope], rel=1e-13, abs=0)
