import pickle

import hard_inputs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import Exact, digits
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sumsq.sklearn import LinearRegression


@parametrize_with_checks(
    [LinearRegression(), LinearRegression(positive=True), LinearRegression(fit_intercept=False)]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def problem(rows=40, columns=4, targets=()):
    rng = np.random.default_rng(rows + columns)
    X = rng.normal(size=(rows, columns)) + 2
    return X, X @ rng.normal(size=(columns, *targets)) + rng.normal(size=(rows, *targets))


@pytest.mark.parametrize("shape", [(40, 4), (6, 15), (20, 400)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("weighted", [False, True])
def test_results_equal_scikit_learns(shape, targets, settings, weighted):
    X, y = problem(*shape, targets)
    weights = np.arange(1, len(X) + 1) if weighted else None
    ours = LinearRegression(**settings).fit(X, y, weights)
    theirs = linear_model.LinearRegression(**settings).fit(X, y, weights)
    for name in ("coef_", "intercept_", "n_features_in_", "rank_", "singular_"):
        if hasattr(theirs, name):
            assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)


def test_a_dummy_trap_leaves_the_intercept_out_of_the_norm():
    g = np.array([0, 0, 0, 1, 1, 1])
    model = LinearRegression().fit(np.column_stack([g, 1 - g]), [2, 3, 5, 4, 7, 9])
    assert digits([model.intercept_, *model.coef_], [5, 5 / 3, -5 / 3]) >= 15


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize(
    "kind", [hard_inputs.wild_units, hard_inputs.near_twins, hard_inputs.offsets]
)
def test_hard_data_keeps_its_digits(wrap, kind):
    exact = hard_inputs.make(kind, 0).exact
    model = LinearRegression().fit(wrap(exact.X[:, 1:].astype(float)), exact.y.astype(float))
    assert exact.digits_of([model.intercept_, *model.coef_]) >= 14
    assert digits(model.result_.se, exact.se) >= 12


@pytest.mark.parametrize("library", [pd, pl])
def test_feature_names(library):
    X, y = problem(columns=2)
    frame = library.DataFrame({"y": X[:, 0], "unit price": X[:, 1]})
    model = LinearRegression().fit(frame, pd.Series(y))
    assert model.feature_names_in_.tolist() == model.result_.names[1:] == ["y", "unit price"]
    assert digits(model.coef_, Exact(X, y).coef[1:]) >= 14
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize(
    ("start", "targets"), [("fit", ()), ("partial_fit", ()), ("partial_fit", (2,))]
)
def test_partial_fit_adds_to_the_rows_so_far(start, targets):
    X, y = problem(targets=targets)
    model = getattr(LinearRegression(), start)(X[:2], y[:2])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X[:3] * np.nan, y[:3])
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[2:9], y[2:9]).partial_fit(X[9:], y[9:])
    assert digits(model.coef_, LinearRegression().fit(X, y).coef_) >= 14


@pytest.mark.parametrize("targets", [(), (2,)])
def test_a_pickle_holds_no_rows(targets):
    small, large = (
        pickle.dumps(LinearRegression().fit(*problem(rows, 4, targets))) for rows in (40, 40_000)
    )
    assert len(large) < len(small) + 100


def test_a_search_with_worker_processes():
    X, y = problem()
    pipeline = make_pipeline(StandardScaler(), clone(LinearRegression()))
    search = GridSearchCV(
        pipeline, {"linearregression__fit_intercept": [False, True]}, cv=2, n_jobs=2
    )
    assert search.fit(X, y + 50).best_params_ == {"linearregression__fit_intercept": True}


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_types_equal_scikit_learns(wrap, dtype):
    X, y = problem()
    X = X.astype(dtype)
    ours, theirs = (
        kind().fit(wrap(X), y) for kind in (LinearRegression, linear_model.LinearRegression)
    )
    assert ours.coef_.dtype == theirs.coef_.dtype
    assert ours.predict(wrap(X)).dtype == theirs.predict(wrap(X)).dtype
    assert Exact(X, y).digits_of(ours.result_.coef) >= 14


@pytest.mark.parametrize(("cell", "kind"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_failed_fit_changes_nothing(cell, kind):
    X, y = problem()
    spoiled = pd.DataFrame({"a": X[:, 0], "b": np.where(np.arange(40) == 7, cell, 1)})
    for model in (LinearRegression(), LinearRegression().fit(X, y)):
        before = dict(vars(model))
        with pytest.raises(ValueError, match=f"Input X contains {kind}.* row 7, column 'b'"):
            model.fit(spoiled, y)
        assert vars(model) == before


def test_positive_has_errors_where_it_does_not_bind():
    X, y = problem()
    y = y / 100 + X.sum(axis=1)
    model = LinearRegression(positive=True).fit(X, y)
    assert Exact(X, y).digits_of(model.result_.coef) >= 14
    assert np.isfinite(model.result_.se).all()
    assert np.isnan(model.fit(X, -y).result_.se).all()
    assert not model.coef_.any()
    assert not hasattr(model, "singular_")


def test_partial_fit_refuses_a_changed_model():
    model = LinearRegression().fit(*problem()).set_params(fit_intercept=False)
    with pytest.raises(ValueError, match="fit_intercept"):
        model.partial_fit(*problem())


def test_sparse_mistakes_are_named_without_making_the_matrix_dense():
    X = sparse.eye_array(10**6, format="csr")
    with pytest.raises(ValueError, match="limit is 5,000"):
        LinearRegression().partial_fit(X, np.ones(10**6))
    with pytest.raises(ValueError, match="NaN, first in row 0, column 0"):
        LinearRegression().fit(X[:9, :2] * np.nan, np.ones(9))
