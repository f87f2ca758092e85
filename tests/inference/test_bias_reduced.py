"""cov="CR2" against clubSandwich's recorded answers, and against dense matrices of 120 digits."""

import json
import pickle
import warnings

import dask.dataframe as dd
import hard_inputs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from dense_cr2 import DenseCR2, precise
from oracles import SHARED, Exact, digits, needs_shared, shared_json
from scipy import stats

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.cli import main
from sumsq.covariance import bias_reduced
from sumsq.covariance.clusters import cluster_blocks
from sumsq.covariance.cr2 import satterthwaite
from sumsq.results import saving

FORMULAS = {
    "cr_few_clusters": "log(gsp) ~ log(pcap) + log(emp) + unemp",
    "cr_effects_weights": "frate ~ beertax + drinkage + C(state) + C(year)",
}


@pytest.fixture(params=[True, False], ids=["by cluster", "by moments"])
def either_form(request, monkeypatch):
    monkeypatch.setattr(bias_reduced, "_is_smaller_by_cluster", lambda _: request.param)


def sample(seed, rows=36, clusters=12):
    """Some clusters have fewer rows than there are columns, and some more than twice as many."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    g = (rng.random(rows) ** 2 * clusters).astype(int)
    return X, X @ [1, 2, 0] + rng.normal(size=rows), g, rng.uniform(0.1, 5, rows)


def quietly(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SumsqWarning)
        return sumsq.fit(*args, **options)


def assert_right(fit, right, chosen=slice(None)):
    assert digits(fit.se[chosen], right.se[chosen]) >= 9
    assert digits(fit.df_t[chosen], right.df_t[chosen]) >= 9


@needs_shared
@pytest.mark.parametrize("name", FORMULAS)
def test_it_matches_club_sandwich(name):
    (case,) = [each for each in shared_json("models/cases.json", {})["cases"] if each["id"] == name]
    options = {key: case["options"][key] for key in ("cluster", "weights")}
    expected, path = case["expected"], SHARED / "models" / case["file"]
    cr2, cr3 = (quietly(FORMULAS[name], path, cov=cov, **options) for cov in ("CR2", "CR3"))
    chosen = [
        cr2.names.index(term.replace("(Intercept)", "Intercept")) for term in expected["coef"]
    ]
    for got, key in ((cr2.se, "se"), (cr2.df_t, "df_satterthwaite"), (cr2.p, "p")):
        assert digits(got[chosen], list(expected["cr2"][key].values())) >= 9
    assert digits(cr3.se[chosen], list(expected["cr3"]["se"].values())) >= 9
    htz = expected["htz"]
    test = cr2.test(", ".join(f"{term} = 0" for term in htz["terms"]))
    assert digits(test[1:], [htz[key] for key in ("F", "p", "df1", "df2")]) >= 9


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_test_and_interval_after_loading(seed, is_weighted, either_form, tmp_path):
    X, y, g, w = sample(seed)
    w = w if is_weighted else None
    sumsq.fit(X, y, weights=w, cov="CR2", cluster=g).save(tmp_path / "model.json")
    fit, right = sumsq.load(tmp_path / "model.json"), DenseCR2(Exact(X, y, w), g)
    assert_right(fit, right)
    assert digits(fit.p, 2 * stats.t.sf(abs(fit.coef) / right.se, right.df_t)) >= 9
    assert digits(fit.conf_int()[:, 1] - fit.coef, stats.t.ppf(0.975, right.df_t) * right.se) >= 9

    f, df = right.htz(np.eye(4)[1:])
    assert digits([fit.f, fit.f_p], [f, stats.f.sf(f, 3, df)]) >= 9
    for stated, C in (
        ("x1 = 2*x3", [[0, 1, 0, -2]]),
        ("x1 = x2, x3 = 0", [[0, 1, -1, 0], [0, 0, 0, 1]]),
    ):
        test = fit.test(stated)
        assert digits([test.f, test.df_resid], right.htz(np.array(C))) >= 9

    new = np.array([[1.0, 0.5, -2, 3], [1, 0, 7, 0]])
    critical = stats.t.ppf(0.975, [right.eta(row[None]) for row in new])
    variances = (precise(new) @ right.vcov * precise(new)).sum(axis=1).astype(float)
    for interval, noise in (("confidence", 0), ("prediction", fit.sigma**2)):
        table = fit.predict(new[:, 1:], interval, weights=[1, 1] if is_weighted else None)
        assert digits(table["high"] - table["fit"], critical * np.sqrt(variances + noise)) >= 9


def test_type_2_anova_tests_a_term_apart_from_those_that_contain_it():
    X, y, g, _ = sample(1)
    a, h = X[:, 0], np.arange(36) % 3
    fit = sumsq.fit("y ~ C(h) * a", {"y": y, "a": a, "h": h}, cov="CR2", cluster=g)
    dummies = (h[:, None] == [1, 2]) * 1.0
    right = DenseCR2(Exact(np.column_stack([dummies, a, dummies * a[:, None]]), y), g)
    vcov, rows = right.vcov.astype(float), np.eye(6)
    apart = rows - vcov[:, 4:] @ np.linalg.solve(vcov[4:, 4:], rows[4:])
    table = fit.anova(type=2)
    for term, C in enumerate([apart[1:3], apart[3:4], rows[4:]]):
        f, df = right.htz(C)
        assert digits([table["f"][term], table["p"][term]], [f, stats.f.sf(f, len(C), df)]) >= 9


@pytest.mark.parametrize("kind", hard_inputs.KINDS)
def test_hard_inputs(kind, either_form):
    problem, g = hard_inputs.make(kind, seed=0, n=30), sample(0, rows=30, clusters=9)[2]
    fit = quietly(problem.formula, problem.data, cov="CR2", cluster=g, **problem.options)
    if kind is hard_inputs.one_huge_weight:  # which takes the leverage to 1 within rounding
        assert np.isnan([fit.se, fit.df_t]).all()
    else:
        assert_right(fit, DenseCR2(problem.exact, g))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("size", [1e2, 1e5])
def test_two_clusters_that_each_all_but_decide_a_slope(size, is_weighted, either_form, tmp_path):
    X, y, g, w = sample(1)
    w = w if is_weighted else None
    X[np.flatnonzero(g == 0)[0], 0] = X[np.flatnonzero(g == g.max())[0], 1] = size
    sumsq.fit(X, y, weights=w, cov="CR2", cluster=g).save(tmp_path / "model.json")
    fit, right = sumsq.load(tmp_path / "model.json"), DenseCR2(Exact(X, y, w), g)
    assert_right(fit, right)
    test = fit.test("x1 = x2")
    assert digits([test.f, test.df_resid], right.htz(np.array([[0, 1, -1, 0]]))) >= 9


@pytest.mark.parametrize("size", [1e9, 1e12, 1e20])
def test_a_slope_that_one_cluster_decides_within_rounding_is_nan(size, either_form):
    X, y, g, _ = sample(1)
    X[0, 0] = size
    with pytest.warns(SumsqWarning, match="NaN for 'x1':"):
        fit = sumsq.fit(X, y, cov="CR2", cluster=g)
    assert np.isnan([fit.se[1], fit.df_t[1], fit.f, fit.f_p]).all()
    assert_right(fit, DenseCR2(Exact(X, y), g), [0, 2, 3])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_dummies_for_the_clusters_leave_the_slopes_their_errors(is_weighted, either_form):
    X, y, g, w = sample(3, clusters=6)
    w, data = w if is_weighted else None, {"a": X[:, 0], "b": X[:, 1], "y": y, "g": g}
    with pytest.warns(SumsqWarning, match="within a single cluster"):
        fit = sumsq.fit("y ~ a + b + C(g)", data, weights=w, cov="CR2", cluster="g")
    right = DenseCR2(Exact(np.column_stack([X[:, :2], g[:, None] == np.unique(g)[1:]]), y, w), g)
    assert_right(fit, right, [1, 2])
    assert np.isnan(np.delete([fit.se, fit.df_t], [1, 2], axis=1)).all()
    test = fit.test("a = 0, b = 0")
    assert digits([test.f, test.df_resid], right.htz(np.eye(fit.rank)[1:3])) >= 9


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_quiet_group_beside_a_noisy_one(is_weighted):
    rng = np.random.default_rng(2)
    noisy, g = np.arange(48) % 2, np.minimum(np.arange(48) // 4, 9)
    x, w = rng.normal(size=48), rng.uniform(1, 3, 48) if is_weighted else None
    X, y = np.column_stack([noisy, x, x * noisy]), rng.normal(size=48) * 1e12**noisy
    assert_right(sumsq.fit(X, y, weights=w, cov="CR2", cluster=g), DenseCR2(Exact(X, y, w), g))


def test_with_a_cluster_for_each_row_it_is_hc2():
    X, y, _, _ = sample(0, rows=300)
    fit = sumsq.fit(X, y, cov="CR2", cluster=np.arange(300))
    assert digits(fit.se, sumsq.fit(X, y, cov="HC2").se) >= 12


def test_the_mean_of_long_equal_clusters_has_the_t_of_their_means():
    y = np.random.default_rng(0).normal(size=(4, 200_000))
    fit = sumsq.fit("y ~ 1", {"y": y.ravel()}, cov="CR2", cluster=np.arange(y.size) // y.shape[1])
    assert digits([*fit.se, *fit.df_t], [stats.sem(y.mean(axis=1)), 3]) >= 10


def test_unused_rows_shares_and_sources(monkeypatch, tmp_path):
    monkeypatch.setattr(cluster_blocks, "_FLOATS_PER_PASS", 1)
    X, y, g, w = sample(4, rows=50)
    X[0, 0] = 1e3
    right = DenseCR2(Exact(X, y, w), g)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=[f"firm {k}" for k in g], w=w)
    frame = pd.concat([frame, frame.head(5).assign(w=0.0, g="unused")], ignore_index=True)
    (folder := tmp_path / "parts").mkdir()
    for k in range(3):
        frame[k::3].to_parquet(folder / f"{k}.parquet", index=False)
    frame.to_csv(csv := tmp_path / "all.csv", index=False)
    in_memory = [frame.to_dict("list"), frame, pl.from_pandas(frame), pa.table(frame)]
    for data in (*in_memory, pl.scan_csv(csv), csv, folder, dd.from_pandas(frame, npartitions=4)):
        fit = sumsq.fit("y ~ a + b + c", data, weights="w", cov="CR2", cluster="g")
        assert_right(pickle.loads(pickle.dumps(fit)), right)
    assert_right(sumsq.fit(X, y, weights=w, cov="CR2", cluster=g, exact=True), right)
    flags = ["--weights", "w", "--cov", "CR2", "--cluster", "g", "--json"]
    printed = json.loads(
        CliRunner().invoke(main, ["fit", str(csv), "y ~ a + b + c", *flags]).stdout
    )
    assert digits([printed["se"], printed["df_t"]], [right.se, right.df_t]) >= 9


def test_groups_use_each_coefficients_df():
    X, y, g, _ = sample(5, rows=60)
    data = {"x": X[:, 0], "y": y, "g": g, "k": np.arange(60) % 2}
    fits = sumsq.fit_groups("y ~ x", data, by="k", cov="CR2", cluster="g")
    for k in range(2):
        right = DenseCR2(Exact(X[k::2, 0], y[k::2]), g[k::2])
        assert digits(fits.p[k], 2 * stats.t.sf(abs(fits.coef[k]) / right.se, right.df_t)) >= 9
        reach = fits.conf_int()[k, :, 1] - fits.coef[k]
        assert digits(reach, stats.t.ppf(0.975, right.df_t) * right.se) >= 9


@pytest.mark.parametrize("aliased", ["drop", "pinv"])
def test_an_aliased_column_changes_nothing_else(aliased):
    X, y, g, w = sample(0)
    twice = np.column_stack([X, X[:, 2]])
    fit = quietly(twice, y, weights=w, cov="CR2", cluster=g, aliased=aliased)
    assert_right(fit, DenseCR2(Exact(X, y, w), g), [0, 1, 2])


def test_df_t_of_the_other_covariances_and_the_summary():
    X, y, g, w = sample(0)
    for options, df in (({}, 32), ({"y_err": w}, np.inf), ({"cluster": g}, len(set(g)) - 1)):
        fit = sumsq.fit(X, y, **options)
        assert fit.df_t.tolist() == [df] * 4
        assert " t df p " not in " ".join(str(fit).split())
    fit = sumsq.fit(X, y, cov="CR2", cluster=g)
    summary = " ".join(str(fit).split())
    assert " t df p " in summary and f" {fit.df_t[1]:.3g} " in summary and "(CR2)" in summary
    assert f"F on 3 and {fit.test('x1 = 0, x2 = 0, x3 = 0').df_resid:.3g} df" in summary
    assert fit.to_dict()["df_t"] == fit.df_t.tolist()


def test_many_clusters_leave_a_small_file(tmp_path):
    X, y, _, _ = sample(0, rows=20_000)
    sumsq.fit(X, y, cov="CR2", cluster=np.arange(20_000) // 4).save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 6_000


def test_the_limits(monkeypatch):
    X, y, g, _ = sample(0)
    monkeypatch.setattr(satterthwaite, "_MOST_MULTIPLICATIONS", 10)
    with pytest.warns(SumsqWarning, match="would take too long"):
        assert np.isnan(sumsq.fit(X, y, cov="CR2", cluster=g).f)
    monkeypatch.setattr(bias_reduced, "_MOST_FLOATS", 10)
    with pytest.raises(SumsqError, match='or cov="CR3"'):
        sumsq.fit(X, y, cov="CR2", cluster=g)


def test_a_saved_array_of_the_wrong_shape_is_refused(either_form, tmp_path):
    X, y, g, _ = sample(0)
    sumsq.fit(X, y, cov="CR2", cluster=g).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"]["covariance"]["small_sample"]["mean"]["shape"] = [2, 8]
    path.write_text(json.dumps(document | {"checksum": saving._checksum(document["model"])}))
    with pytest.raises(SumsqError, match="not a whole sumsq model"):
        sumsq.load(path)
