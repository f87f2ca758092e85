"""Paths and cross-validated penalties, against refitting each fold by itself."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

import sumsq

MODEL = "y ~ a + b + c + g"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    a, b, c, e = rng.normal(size=(4, 150))
    g = np.array(["rare", *rng.choice(list("pqr"), 149)])
    columns = {"a": a + 1e7, "b": 1e4 * (a + b), "c": c / 1e3, "g": g, "w": rng.uniform(1, 9, 150)}
    return pl.DataFrame(columns | {"y": a + (g == "q") + e, "fold": rng.integers(0, 4, 150)})


def by_refitting(X, y, weights, folds, **options):
    means, sums = [], []
    for fold in np.unique(folds):
        held = folds == fold
        fit = sumsq.fit(X[~held], y[~held], weights=weights[~held], **options)
        errors = y[held] - fit.predict(X[held])
        means.append(np.average(errors**2, weights=weights[held]))
        sums.append(weights[held].sum())
    mse = np.average(means, weights=sums)
    return mse, np.sqrt(np.average((means - mse) ** 2, weights=sums) / (len(means) - 1))


@pytest.mark.filterwarnings("ignore:The solution is not unique")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True},
        {"standardize": True, "ridge": 3.0, "positive": True},
        {"lasso": 0},
        {"lasso": 0, "standardize": True},
        {"intercept": False},
    ],
)
def test_the_error_is_that_of_refitting(data, options):
    dummies = data["g"].to_dummies().drop("g_p")
    X = data.select("a", "b", "c").hstack(dummies).to_numpy()
    y, weights, folds = (data[name].to_numpy() for name in ("y", "w", "fold"))
    path = sumsq.fit_path(X, y, weights=weights, folds=folds, **options)
    name = "ridge" if "lasso" in options else "lasso"
    for k in (0, 30, 70, 99):
        at_key = options | {name: path.keys[k]}
        right = by_refitting(X, y, weights, folds, **at_key)
        np.testing.assert_allclose([path.cv_mse[k], path.cv_se[k]], right, rtol=1e-8)
        single = sumsq.fit(X, y, weights=weights, **at_key)
        np.testing.assert_allclose(path.coef[k], single.coef, rtol=2e-14)
        assert path.r2[k] == pytest.approx(single.r2, abs=1e-14)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(24, 150), (180, 140)])
def test_the_ridge_errors_of_many_columns_are_those_of_the_svd(rows, columns, standardize):
    rng = np.random.default_rng(6)
    X = rng.normal(size=(rows, columns)) * rng.uniform(1, 2, columns) + 5
    X[:, 1], X[1] = X[:, 0], X[0]
    y, folds = X[:, :9].sum(axis=1) + rng.normal(size=rows), np.arange(rows) % 3
    ridges, squares = np.array([0.01, 3, 1e4]), 0
    for held in folds == np.arange(3)[:, None]:
        Z = (X - X[~held].mean(axis=0)) / (X[~held].std(axis=0) if standardize else 1)
        z = y - y[~held].mean()
        u, d, vt = np.linalg.svd(Z[~held], full_matrices=False)
        slopes = (z[~held] @ u * d / (d**2 + ridges[:, None])) @ vt
        squares += np.square(z[held] - slopes @ Z[held].T).sum(axis=1)
    path = sumsq.fit_path(X, y, ridge=ridges, folds=folds, standardize=standardize)
    np.testing.assert_allclose(path.cv_mse, squares / rows, rtol=1e-8)


def test_the_ridge_errors_of_wide_columns_that_are_far_from_0():
    rng = np.random.default_rng(10)
    X, y, folds = rng.normal(size=(9, 14)) + 1e4, rng.normal(size=9) + 1e4, np.arange(9) % 3
    options = {"intercept": False, "weights": np.ones(9)}
    path = sumsq.fit_path(X, y, ridge=[400], folds=folds, **options)
    right, _ = by_refitting(X, y, folds=folds, ridge=400, **options)
    assert path.cv_mse[0] == pytest.approx(right, rel=1e-8)


def test_a_wide_path_meets_the_conditions_of_the_optimum():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(90, 400))
    y = X[:, ::40].sum(axis=1) + rng.normal(size=90)
    path = sumsq.fit_path(X, y)
    slopes = path.coef[:, 1:]
    gradients = (y - path.coef[:, :1] - slopes @ X.T) @ X / (90 * np.array(path.keys)[:, None])
    np.testing.assert_allclose(gradients[slopes != 0], np.sign(slopes[slopes != 0]), rtol=1e-11)
    assert np.abs(gradients).max() < 1 + 1e-11 and np.count_nonzero(slopes[-1]) > 64


@pytest.mark.parametrize("name", ["lasso", "ridge"])
def test_with_no_penalty_a_path_has_the_aliased_column_of_least_squares(data, name):
    model, twins = "y ~ b + c + twin", data.with_columns(twin="c")
    with pytest.warns(sumsq.SumsqWarning, match=f"aliased column; the first is {name}=0"):
        path = sumsq.fit_path(model, twins, **{name: [0, 1e9]})
    assert np.isnan(path.coef[0, -1]) and not np.isnan(path.coef[1]).any()
    np.testing.assert_array_equal(path.coef[0], path[0].coef)
    np.testing.assert_allclose(path.predict(twins)[:, 0], sumsq.fit("y ~ b + c", data).fitted())
    shared = sumsq.fit_path(model, twins, aliased="pinv", **{name: [0]}).coef[0]
    assert shared[2] == pytest.approx(shared[3], rel=1e-13)


def test_scikit_learn_chooses_the_same_lasso():
    rng = np.random.default_rng(5)
    X, folds = rng.normal(size=(100, 12)), np.arange(100) % 5
    y = X[:, :3].sum(axis=1) + rng.normal(size=100)
    theirs = LassoCV(cv=PredefinedSplit(folds), tol=1e-13, max_iter=10**5).fit(X, y)
    path = sumsq.fit_path(X, y, folds=folds)
    np.testing.assert_allclose(path.keys, theirs.alphas_, rtol=1e-12)
    np.testing.assert_allclose(path.cv_mse, theirs.mse_path_.mean(axis=1), rtol=1e-9)
    fit = sumsq.fit(X, y, lasso="cv", folds=folds)
    assert fit.lasso == path["cv"].lasso == pytest.approx(theirs.alpha_, rel=1e-12)
    least = np.argmin(path.cv_mse)
    near = path.cv_mse <= path.cv_mse[least] + path.cv_se[least]
    assert sumsq.fit(X, y, lasso="cv1se", folds=folds).lasso == max(np.array(path.keys)[near])


@pytest.mark.parametrize("seed", range(8))
def test_the_path_starts_at_the_least_lasso_that_zeroes_every_slope(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(9, 5 + 2 * seed)), rng.normal(size=9)
    options = {"standardize": seed % 2 == 0}
    path = sumsq.fit_path(X, y, **options)
    assert not path.coef[0, 1:].any()
    assert sumsq.fit(X, y, lasso=np.nextafter(path.keys[0], 0), **options).coef[1:].any()
    assert path.keys[-1] / path.keys[0] == pytest.approx(1e-2 if X.shape[1] > 9 else 1e-3)


@pytest.mark.parametrize("folds", [5, "fold"])
def test_every_source_gives_the_same_errors(data, folds, tmp_path):
    options = {"folds": folds, "weights": "w", "standardize": True, "where": "c < 0.002"}
    right = sumsq.fit_path(MODEL, data, **options)
    for k, part in enumerate(data.iter_slices(37)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    frame = pd.DataFrame(data.to_dict(as_series=False))
    for source in (frame, tmp_path / "*.parquet", data.lazy(), dd.from_pandas(frame, 4)):
        path = sumsq.fit_path(MODEL, source, **options)
        np.testing.assert_allclose(path.cv_mse, right.cv_mse, rtol=1e-10)
        np.testing.assert_allclose(path.coef[50], right.coef[50], rtol=1e-12)


def test_arrays_and_frames_are_dealt_alike(data):
    X = data.select("a", "b", "c")
    of_arrays = sumsq.fit_path(X.to_numpy(), data["y"].to_numpy(), folds=7, seed=3).cv_mse
    np.testing.assert_allclose(sumsq.fit_path(X, data["y"], folds=7, seed=3).cv_mse, of_arrays)
    assert not np.allclose(sumsq.fit_path(X, data["y"], folds=7).cv_mse, of_arrays, rtol=1e-6)


@pytest.mark.parametrize("folds", [5, "fold"])
def test_dask_is_read_no_more_than_for_a_plain_fit(data, folds, tmp_path):
    frame = pd.DataFrame(data.to_dict(as_series=False))

    def partitions_read(log, **options):
        def part(start):
            with open(log, "a") as stream:
                print(start, file=stream)
            return frame[start : start + 50]

        sumsq.fit(MODEL, dd.from_map(part, [0, 50, 100], meta=frame[:0]), **options)
        return sorted(log.read_text().split())

    tuned = partitions_read(tmp_path / "tuned", lasso="cv", folds=folds, standardize=True)
    assert tuned == partitions_read(tmp_path / "plain") and tuned.count("100") == 1


def test_a_column_of_ones_serves_as_the_intercept(data):
    X, y = data.select("a", "b", "c").to_numpy() - [1e7 - 3, 0, 0], data["y"].to_numpy() + 50
    by_hand = sumsq.fit_path(np.c_[np.ones(len(X)), X], y, standardize=True, intercept=False)
    np.testing.assert_allclose(
        by_hand.keys, sumsq.fit_path(X, y, standardize=True).keys, rtol=1e-14
    )


def test_a_saved_path_is_whole(data, tmp_path):
    path = sumsq.fit_path(MODEL, data, folds=3)
    path.save(tmp_path / "path.json")
    loaded = sumsq.load(tmp_path / "path.json")
    assert loaded.to_dict() == path.to_dict() and str(loaded) == str(path)
    assert np.array_equal(loaded.predict(data), path.predict(data))
    assert len(loaded.plot().axes) == 2


def test_groups_choose_their_own_penalties(data):
    fits = sumsq.fit_groups("y ~ a + b", data, by="fold", lasso="cv", folds=3)
    single = sumsq.fit("y ~ a + b", data.filter(fold=2), lasso="cv", folds=3)
    assert np.array_equal(fits.coef[2], single.coef) and fits[2].lasso == single.lasso
    with pytest.raises(sumsq.SumsqError, match="folds= as a count"):
        sumsq.fit_groups("y ~ a", data, by="fold", lasso="cv", folds="g")
    with pytest.warns(sumsq.SumsqWarning, match="not unique in 4 groups"):
        sumsq.fit_groups("y ~ a + I(-a)", data, by="fold", lasso=0.01)


def test_listed_penalties_keep_their_order(data):
    path = sumsq.fit_path(MODEL, data, ridge=[1, 100, 0])
    assert list(path.keys) == [1, 100, 0] and path.cv_mse is None
    np.testing.assert_allclose(path.coef[2], sumsq.fit(MODEL, data).coef, rtol=2e-14)
    assert path[100].ridge == 100 and path.table().columns[0] == "ridge"
    assert len(path.plot().axes) == 1
    assert len(sumsq.fit_path(MODEL, data, folds=3).plot().axes) == 2
    with pytest.raises(sumsq.SumsqError, match="Pass folds=10"):
        path["cv"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lasso": [1], "ridge": [1]}, "varies one penalty"),
        ({"lasso": "cv"}, "chooses no penalty"),
        ({"lasso": [1, 1.0]}, "distinct"),
        ({"lasso": [[1, 2], [3]]}, "must be a finite number"),
        ({"lasso": []}, "must list 1 to"),
        ({"lasso": [1, -1]}, "0 or more"),
        ({"folds": 1}, "2 or more"),
    ],
)
def test_refusals(data, options, words):
    with pytest.raises(sumsq.SumsqError, match=words):
        sumsq.fit_path(MODEL, data, **options)


@pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
def test_a_lasso_with_many_solutions_gives_the_one_on_its_path():
    rng = np.random.default_rng(17)
    X, y = (rng.random((12, 40)) < 0.2) * 1.0, rng.normal(size=12)
    path = sumsq.fit_path(X, y)
    for k in range(0, 100, 9):
        assert path[path.keys[k]].coef.tolist() == path.coef[k].tolist()
