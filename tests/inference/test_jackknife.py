"""cov="CR3" against refits in fractions, one without each cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from oracles import Exact, digits, inverse, root

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.cli import main
from sumsq.covariance import jackknife
from sumsq.covariance.clusters import cluster_blocks


def exact_vcov(X, y, g, w=None):
    w = np.ones(len(y)) if w is None else w
    coef = Exact(X, y, w).coef
    changes = np.array([Exact(X[g != k], y[g != k], w[g != k]).coef - coef for k in np.unique(g)])
    return changes.T @ changes


def roots(vcov):
    return [root(variance) for variance in vcov.diagonal()]


def sample(seed, rows=40, clusters=9):
    """Some clusters have fewer rows than there are columns, and some more."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)) + np.array([0, 1e6, 0])
    g = (rng.random(rows) ** 2 * clusters).astype(int)
    return X, X @ [1, 2, 0] + rng.normal(size=rows), g, rng.uniform(0.1, 5, rows)


def test_it_matches_r():
    # sqrt(diag(sandwich::vcovJK(m, cluster = ~g, center = "estimate")) * G / (G - 1))
    i = np.arange(12)
    fit = sumsq.fit(i * 7 % 11, i * i % 13, cov="CR3", cluster=i % 4)
    assert digits(fit.se, [1.699795527221279, 0.511713413871987]) >= 12
    assert (fit.cov_type, fit.n_clusters, fit.test("x1 = 0").df_resid) == ("CR3", 4, 3)
    assert "jackknife (CR3), and t on 3 df" in " ".join(str(fit).split())


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_errors_and_the_joint_test(seed, exact):
    X, y, g, w = sample(seed)
    fit = sumsq.fit(X, y, weights=w, cov="CR3", cluster=g, exact=exact)
    vcov, slopes = exact_vcov(X, y, g, w), Exact(X, y, w).coef[1:]
    assert digits(fit.se, roots(vcov)) >= 9
    assert digits([fit.f], [slopes @ inverse(vcov[1:, 1:]) @ slopes / 3]) >= 8


def test_with_a_cluster_for_each_row_it_is_hc3():
    X, y, _, _ = sample(0)
    fit = sumsq.fit(X, y, cov="CR3", cluster=np.arange(40))
    assert digits(fit.se, sumsq.fit(X, y, cov="HC3").se) >= 12


@pytest.mark.parametrize("size", [1e2, 1e5, 1e9, 1e13])
@pytest.mark.parametrize("cluster", [0, 7])
def test_a_cluster_that_all_but_decides_a_slope(size, cluster, tmp_path):
    X, y, g, _ = sample(1)
    X[np.flatnonzero(g == cluster)[0], 0] = size
    sumsq.fit(X, y, cov="CR3", cluster=g).save(tmp_path / "model.json")
    assert digits(sumsq.load(tmp_path / "model.json").se, roots(exact_vcov(X, y, g))) >= 9


@pytest.mark.parametrize("fill", [1e13, 1e20])
def test_a_fill_value_in_two_rows_of_one_cluster(fill):
    X, y, g, _ = sample(1)
    X[np.flatnonzero(g == 0)[:2], 2] = fill
    assert digits(sumsq.fit(X, y, cov="CR3", cluster=g).se, roots(exact_vcov(X, y, g))) >= 9


def test_a_quiet_group_beside_a_noisy_one():
    rng = np.random.default_rng(2)
    noisy, g = np.arange(60) % 2, np.arange(60) // 6
    x = rng.normal(size=60)
    X, y = np.column_stack([noisy, x, x * noisy]), rng.normal(size=60) * 1e12**noisy
    assert digits(sumsq.fit(X, y, cov="CR3", cluster=g).se, roots(exact_vcov(X, y, g))) >= 9


@pytest.mark.parametrize("most_refits", [0, 16])
def test_dummies_for_the_clusters_leave_the_slope_its_error(most_refits, monkeypatch):
    monkeypatch.setattr(jackknife, "FEW_REFITS", most_refits)
    X, y, g, _ = sample(3, clusters=4)
    with pytest.warns(SumsqWarning, match="within a single cluster"):
        fit = sumsq.fit("y ~ x + C(g)", {"x": X[:, 0], "y": y, "g": g}, cov="CR3", cluster="g")

    def slope(rows):
        dummies = g[rows, None] == np.unique(g[rows])[1:]
        return Exact(np.column_stack([X[rows, 0], dummies]), y[rows]).coef[1]

    variance = sum((slope(g != k) - slope(g >= 0)) ** 2 for k in range(4))
    assert digits([fit["x"].se], [root(variance)]) >= 9
    assert np.isnan(np.delete(fit.se, 1)).all()


def test_unused_rows_shares_and_sources(monkeypatch, tmp_path):
    monkeypatch.setattr(cluster_blocks, "_FLOATS_PER_PASS", 1)
    X, y, g, _ = sample(4, rows=90, clusters=12)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(90, 5))])
    right = roots(exact_vcov(X, y, g))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, g=[f"firm {k}" for k in g], w=1.0)
    frame = pd.concat([frame, frame.head(5).assign(w=0.0, g="unused")], ignore_index=True)
    for k in range(3):
        frame[k::3].to_parquet(tmp_path / f"{k}.parquet", index=False)
    for data in (frame, tmp_path, dd.from_pandas(frame, npartitions=4)):
        fit = sumsq.fit("y ~ . - g - w", data, weights="w", cov="CR3", cluster="g")
        assert digits(fit.se, right) >= 9
    flags = ["--weights", "w", "--cov", "CR3", "--cluster", "g"]
    assert "CR3" in CliRunner().invoke(main, ["fit", str(tmp_path), "y ~ x0", *flags]).output


@pytest.mark.parametrize(
    ("cluster", "words"),
    [(None, "needs the clusters"), (["g", "g2"], "one column"), ("one", "at least 2 clusters")],
)
def test_what_it_refuses(cluster, words):
    X, y, g, _ = sample(0)
    data = {"x": X[:, 0], "y": y, "g": g, "g2": g % 2, "one": g * 0}
    with pytest.raises(SumsqError, match=words):
        sumsq.fit("y ~ x", data, cov="CR3", cluster=cluster)
