import itertools
import warnings

import hard_inputs
import numpy as np
import pytest
from oracles import Exact, digits

import sumsq
from sumsq.design import design
from sumsq.linalg import ExactProblem

every_kind = pytest.mark.parametrize("kind", hard_inputs.KINDS, ids=lambda kind: kind.__name__)


def assert_promise(fit, exact):
    assert exact.digits_of(fit.coef) >= fit.digits >= 14
    assert digits(fit.se, exact.se) >= 12
    assert digits(fit.rss, exact.rss) >= 12
    assert abs(fit.r2 - float(1 - exact.rss / exact.tss)) <= 1e-12


@every_kind
@pytest.mark.parametrize(("seed", "n"), [(0, 25), (1, 40), (2, 64), (3, 530)])
def test_default_settings_keep_the_promise(kind, seed, n):
    problem = hard_inputs.make(kind, seed, n)
    assert_promise(sumsq.fit(problem.formula, problem.data, **problem.options), problem.exact)


@every_kind
@pytest.mark.parametrize("threads", [2, 7])
def test_threads_and_row_order_change_nothing(kind, threads, monkeypatch):
    monkeypatch.setattr(design, "_WORK_PER_THREAD", 1)  # so that even 40 rows are shared out
    problem = hard_inputs.make(kind, threads)
    order = np.random.default_rng(threads).permutation(40)
    data = {name: column[order] for name, column in problem.data.items()}
    fit = sumsq.fit(problem.formula, data, threads=threads, **problem.options)
    assert_promise(fit, problem.exact)


@every_kind
@pytest.mark.parametrize("seed", range(4))
def test_one_pass_never_overstates_its_digits(kind, seed):
    problem = hard_inputs.make(kind, seed)
    total = sumsq.Accumulator(problem.formula, **problem.options)
    cuts = [0, *sorted(np.random.default_rng(seed).integers(0, 40, 4)), 40]
    for start, stop in itertools.pairwise(cuts):
        total.update({name: column[start:stop] for name, column in problem.data.items()})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = total.fit()
    if not caught:
        assert_promise(fit, problem.exact)
    elif not fit.aliased:
        assert fit.digits == 0 or problem.exact.digits_of(fit.coef) >= fit.digits
        assert np.isnan(fit.se).all() or digits(fit.se, problem.exact.se) >= 3


@pytest.mark.parametrize("kind", hard_inputs.KINDS[:9], ids=lambda kind: kind.__name__)
def test_ordinary_hard_data_stays_out_of_the_exact_tier(kind, monkeypatch):
    monkeypatch.setattr(ExactProblem, "solve", None)
    problem = hard_inputs.make(kind, 5, 200)
    assert sumsq.fit(problem.formula, problem.data).digits >= 14


@pytest.mark.parametrize(
    "dtype", ["f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1", "?", ">f8", "f2"]
)
@pytest.mark.parametrize("layout", ["C", "F", "strided", "reversed", "read-only"])
def test_any_dtype_and_layout_is_read_in_place(dtype, layout):
    rng = np.random.default_rng(1)
    X = (
        rng.uniform(0 if "u" in dtype else -100, 100, (531, 10)) * (rng.random((531, 10)) < 0.7)
    ).astype(dtype)
    y = rng.normal(size=531)
    X = {"F": np.asfortranarray(X[:, :3]), "strided": X[:, 1::3], "reversed": X[::-1, 2::-1]}.get(
        layout, X[:, :3].copy()
    )
    X.setflags(write=layout != "read-only")
    before = X.copy()
    right = np.linalg.lstsq(np.column_stack([np.ones(531), X.astype(float)]), y)[0]
    assert digits(sumsq.fit(X, y).coef, right) >= 10
    assert np.array_equal(X, before)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_past_two_to_the_53_are_not_rounded(dtype):
    x = np.iinfo(dtype).max - np.array([0, 1, 3, 4, 7, 9], dtype)
    y = [2, 3, 5, 4, 7, 9]
    assert_promise(sumsq.fit(x, y), Exact(x, y))


@pytest.mark.parametrize("columns", [0, 1, 2, 4, 5, 7, 12])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_tile_shape(columns, intercept):
    rng = np.random.default_rng(columns)
    X, y, w = (
        rng.integers(-99, 99, (37, columns + 1)) / 7,
        rng.normal(size=37),
        rng.integers(1, 9, 37),
    )
    assert_promise(sumsq.fit(X, y, intercept=intercept), Exact(X, y, intercept=intercept))
    assert_promise(sumsq.fit(X, y, weights=w, intercept=intercept), Exact(X, y, w, intercept))


def test_a_wide_problem_returns_its_planted_coefficients():
    rng = np.random.default_rng(0)
    half, planted = rng.integers(-9, 9, (400, 230)), rng.integers(1, 99, 230)
    noise = rng.integers(-9, 9, 400)
    # Each row twice, with opposite noise: the residuals are orthogonal to every column.
    fit = sumsq.fit(np.vstack([half, half]), np.r_[noise, -noise] + np.tile(half @ planted + 5, 2))
    assert digits(fit.coef, [5, *planted]) >= 15
    assert digits(fit.rss, 2 * noise @ noise) >= 14


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_an_rss_beyond_float64_warns_and_spoils_nothing_else(size):
    problem = hard_inputs.make(hard_inputs.ordinary, 0)
    X, y = problem.data["x0"] * size, problem.data["y"] * size
    with pytest.warns(sumsq.SumsqWarning, match="rss"):
        fit = sumsq.fit(X, y)
    exact = Exact(X, y)
    assert fit.rss == (np.inf if size > 1 else 0)
    assert exact.digits_of(fit.coef) >= 14
    assert digits(fit.se, exact.se) >= 12


@pytest.mark.parametrize("later", [1e140, 1e-140])
@pytest.mark.parametrize("first", [0.0, 1.0])
def test_magnitudes_may_change_late(first, later):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=600) * np.r_[[first] * 520, [later] * 80], rng.normal(size=600)
    assert_promise(sumsq.fit(x, y), Exact(x, y))


@pytest.mark.parametrize("ridge", [1e-12, 0.5, 1e9])
@pytest.mark.parametrize(
    "kind", [hard_inputs.offsets, hard_inputs.near_twins, hard_inputs.tiny_noise]
)
def test_ridge(kind, ridge):
    problem = hard_inputs.make(kind, 0)
    exact = Exact(problem.exact.X[:, 1:], problem.exact.y, ridge=ridge)
    fit = sumsq.fit(problem.formula, problem.data, ridge=ridge)
    assert exact.digits_of(fit.coef) >= 14
    assert digits(fit.rss, exact.rss) >= 12
    assert np.isnan([*fit.se, *fit.p, fit.f]).all()


def test_categories_crossed_with_hard_columns():
    rng = np.random.default_rng(3)
    g, year, y = rng.integers(0, 3, 90), rng.integers(2000, 2020, 90), rng.normal(size=90)
    w = rng.uniform(0.1, 9, 90)
    dummies = [g == 1, g == 2]
    X = np.column_stack([year, year**2, *dummies, *(d * year**k for k in (1, 2) for d in dummies)])
    fit = sumsq.fit("y ~ poly(t, 2) * C(g)", {"g": g, "t": year, "y": y}, weights=w)
    assert_promise(fit, Exact(X, y, w))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_level_far_smaller_than_the_others_is_not_lost(threads, monkeypatch):
    monkeypatch.setattr(design, "_WORK_PER_THREAD", 1)
    rng = np.random.default_rng(0)
    g, y = np.arange(10) // 5, rng.normal(size=10)
    x = rng.normal(size=10) * np.where(g, 1e-90, 1e90)
    fit = sumsq.fit("y ~ x:C(g)", {"x": x, "g": g, "y": y}, threads=threads)
    assert_promise(fit, Exact(np.column_stack([x * (1 - g), x * g]), y))


def test_a_ridge_fit_does_not_pass_through_its_points():
    X, y = [[0, -1.5e200], [0, 5e199], [0, -1.6e200]], [-297, 0.66, 0.27]
    assert digits(sumsq.fit(X, y, ridge=1).rss, Exact(X, y, ridge=1).rss) >= 12
