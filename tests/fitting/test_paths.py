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
