"""Robust errors where the meat is singular, or nearly so, and where clusters are many."""

import tracemalloc
import warnings
from fractions import Fraction

import mpmath
import numpy as np
import polars as pl
import pytest
from oracles import BASE, Exact, digits, inverse, root
from sandwiches import cluster_covariance, hac_covariance, shortened

import sumsq
from sumsq import SumsqWarning
from sumsq.covariance.clusters import cluster_sums
from sumsq.design import time_order
from sumsq.distributions import critical_t

ROW_WISE = [{"cov": f"HC{k}"} for k in range(4)] + [{"cov": "HAC", "lags": 2}]


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SumsqWarning)
        return function(*arguments, **options)


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return sumsq.load(folder / "model.json")


def right_covariance(exact, data, options):
    if names := options.get("cluster"):
        if isinstance(names, str):
            return cluster_covariance(exact, data[names])
        a, b = (data[name] for name in names)
        first, second, cells = (cluster_covariance(exact, g) for g in (a, b, 1000 * a + b))
        return first + second - cells
    scores, kind = shortened(exact.influences), options["cov"]
    if kind == "HAC":
        return hac_covariance(scores, options["lags"])
    if kind in ("HC2", "HC3"):
        return scores.T * shortened((1 - exact.leverage) ** (1 - int(kind[-1]))) @ scores
    return scores.T @ scores * (Fraction(len(scores), int(exact.df)) if kind == "HC1" else 1)


def clipped_variances(covariance, combinations=None):
    with mpmath.workdps(120):
        cells = [[mpmath.mpf(c.numerator) / c.denominator for c in row] for row in covariance]
        values, vectors = mpmath.eigsy(mpmath.matrix(cells))
        clipped = vectors * mpmath.diag([max(value, 0) for value in values]) * vectors.T
        if combinations is not None:
            rows = mpmath.matrix([[int(c) for c in row] for row in combinations])
            clipped = rows * clipped * rows.T
        return np.array([float(clipped[j, j]) for j in range(clipped.rows)])


@pytest.mark.parametrize("exact", [False, True])
def test_a_treatment_equal_to_the_cluster_has_no_errors(exact, tmp_path):
    data = BASE | {"t": [0, 0, 0, 1, 1, 1]}
    with pytest.warns(SumsqWarning, match="single cluster of 't'"):
        fit = sumsq.fit("y ~ t", data, cluster="t", exact=exact)
    for each in (fit, reloaded(fit, tmp_path)):
        assert digits(each.coef, [Fraction(10, 3)] * 2) >= 15
        assert np.isnan([each.se, each.t, each.p, *each.vcov, *each.conf_int()]).all()
        assert np.isnan([each.f, each.test("t = 0").p, each.anova(type=2)["p"][0]]).all()
        assert np.isnan(each.predict(data, interval="prediction")["low"].to_numpy()).all()
        assert "NaN" in repr(each)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [2, 3, 9])
def test_dummies_nested_in_clusters_spoil_only_themselves(seed, count):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.arange(36) % count)
    x, z, y = rng.normal(size=(3, 36)) + 1000 * seed
    data = {"x": x, "z": z, "y": y, "g": g, "w": rng.uniform(1, 9, 36)}
    with pytest.warns(SumsqWarning, match="single cluster"):
        fit = sumsq.fit("y ~ x + z + C(g)", data, cluster="g", weights="w")
    exact = Exact(np.column_stack([x, z, np.eye(count)[g, 1:]]), y, data["w"])
    right = cluster_covariance(exact, g)
    assert digits(fit.vcov[1:3, 1:3], right[1:3, 1:3]) >= 9
    assert np.isnan(np.delete(fit.se, [1, 2])).all()
    assert fit.test("x = 0").f == pytest.approx(fit.t[1] ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_fewer_clusters_than_columns_keep_their_errors(seed):
    rng = np.random.default_rng(seed)
    X, y, g = rng.normal(size=(12, 9)), rng.normal(size=12), np.arange(12) // 2
    right = cluster_covariance(Exact(X, y), g).diagonal()
    assert digits(sumsq.fit(X, y, cluster=g).se, list(map(root, right))) >= 9


@pytest.mark.parametrize("options", ROW_WISE, ids=str)
@pytest.mark.parametrize("exact", [False, True])
def test_a_row_of_leverage_one_leaves_its_coefficient_without_errors(options, exact, tmp_path):
    data = {"x": BASE["x"], "y": [0.2, 0.3, 0.5, 0.4, 0.7, 0.9], "s": [0, 0, 0, 0, 0, 1]}
    with pytest.warns(SumsqWarning, match="leverage"):
        fit = sumsq.fit("y ~ x + s", data, exact=exact, **options)
    right = right_covariance(Exact(data["x"][:5], data["y"][:5]), data, options)
    right *= Fraction(6, 5) if options["cov"] == "HC1" else 1
    for each in (fit, reloaded(fit, tmp_path)):
        assert digits(each.vcov[:2, :2], right) >= 9
        assert np.isnan([each.se[2], each.f, each.test("s = 0").f]).all()


@pytest.mark.parametrize("options", [*ROW_WISE, {"cluster": "c"}], ids=str)
@pytest.mark.parametrize("exact", [False, True])
def test_a_group_without_noise_is_not_certain(options, exact):
    data = {"y": [0.7, 0.7, 0.7, 1, 5, 2], "g": list("aaabbb"), "c": [1, 2, 3, 1, 2, 3]}
    with pytest.warns(SumsqWarning, match="robust variance is 0"):
        fit = sumsq.fit("y ~ g", data, exact=exact, **options)
    assert np.isnan(fit.p).tolist() == [True, False]


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cluster": "t"}], ids=str)
def test_a_perfect_fit_has_errors_of_zero(options):
    data = {"t": [0, 0, 0, 1, 1, 1], "y": [2, 2, 2, 5, 5, 5]}
    assert sumsq.fit("y ~ t", data, **options).se.tolist() == [0, 0]


def test_a_negative_two_way_variance_is_nan():
    data = {"y": [1, -1, -1, 1.5, 2, -2, -2, 2], "a": [0, 0, 1, 1] * 2, "b": [0, 1] * 4}
    with pytest.warns(SumsqWarning) as caught:
        fit = sumsq.fit("y ~ 1", data, cluster=["a", "b"])
    assert any("variance is negative" in str(each.message) for each in caught)
    assert np.isnan([fit.se, fit.p]).all()


def test_groups_and_windows_agree_with_single_fits():
    data = {"y": BASE["y"] * 2, "t": [0, 0, 0, 1, 1, 1] * 2, "k": [1] * 6 + [2] * 6}
    with pytest.warns(SumsqWarning):
        groups = sumsq.fit_groups("y ~ t", data, by="k", cluster="t")
    windows = quietly(sumsq.fit_rolling, "y ~ t", data, window=6, cluster="t")
    assert np.isfinite(windows.coef[5:]).all()
    assert np.isnan([*groups.se, *groups.p, *windows.se, *windows.p]).all()


def unequal_groups(seed, ratio, quiet_level=0):
    rng = np.random.default_rng(seed)
    g, x = rng.permutation(np.arange(60) % 3), rng.normal(size=60) + 3
    y = (1 + x + rng.normal(size=60)) * np.where(g == quiet_level, 1, ratio)
    data = {"x": x, "y": y, "g": g, "a": rng.integers(0, 14, 60), "b": rng.integers(0, 12, 60)}
    dummies = np.eye(3)[g, 1:]
    return data, Exact(np.column_stack([x, dummies, dummies * x[:, None]]), y)


@pytest.mark.parametrize("ratio", [1e4, 1e7, 1e10, 1e13, 1e16, 1e18])
@pytest.mark.parametrize("seed", range(2))
def test_a_quiet_baseline_keeps_nine_digits(ratio, seed, tmp_path):
    data, exact = unequal_groups(seed, ratio)
    data["few"] = data["a"] % 3
    for options in [*ROW_WISE, {"cluster": "a"}, {"cluster": "few"}]:
        right = right_covariance(exact, data, options)
        fit = reloaded(sumsq.fit("y ~ x * C(g)", data, **options), tmp_path)
        assert digits(fit.se, list(map(root, right.diagonal()))) >= 9, options
        assert digits(fit.vcov[0, 1], right[0, 1]) >= 9, options
        assert digits(fit.test("x = 0").f, exact.coef[1] ** 2 / right[1, 1]) >= 9, options
        if options.get("cluster") == "few":
            assert np.isnan(fit.f)
        else:
            wald = exact.coef[1:] @ inverse(right[1:, 1:]) @ exact.coef[1:]
            assert digits(fit.f, wald / 5) >= 9, options


@pytest.mark.parametrize("ratio", [1e4, 1e7, 1e10, 1e13, 1e16])
@pytest.mark.parametrize("seed", range(6))
def test_a_quiet_baseline_keeps_nine_digits_in_two_way_clusters(ratio, seed):
    data, exact = unequal_groups(seed, ratio)
    right = right_covariance(exact, data, {"cluster": ["a", "b"]})
    fit = quietly(sumsq.fit, "y ~ x * C(g)", data, cluster=["a", "b"])
    positive = right.diagonal() > 0
    assert np.isnan(fit.se[~positive]).all()
    assert digits(fit.se[positive] ** 2, clipped_variances(right)[positive]) >= 9


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cluster": "a"}], ids=str)
def test_intervals_keep_nine_digits_in_any_quiet_group(options):
    data, exact = unequal_groups(0, 1e13, quiet_level=2)
    fit = sumsq.fit("y ~ x * C(g)", data, **options)
    row = np.array([1, 2, 0, 1, 0, 2])
    right = root(row @ right_covariance(exact, data, options) @ row)
    _, low, high = fit.predict({"x": [2], "g": [2]}, interval="confidence").row(0)
    critical = (fit.conf_int()[0, 1] - fit.coef[0]) / fit.se[0]
    assert digits((high - low) / 2 / critical, right) >= 9


@pytest.mark.parametrize("cluster", ["pairs", ["a", "b"]], ids=str)
@pytest.mark.parametrize("shuffle", [False, True])
def test_clusters_summed_in_shares_give_the_same_errors(cluster, shuffle, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    a, b = np.arange(240) // 12, np.arange(240) // 2 % 6
    x, y = rng.normal(size=(2, 240)) + rng.normal(size=(2, 20))[:, a] + rng.normal(size=6)[b]
    data = {"x": x, "y": y, "a": a, "b": b, "pairs": np.arange(240) // 2}
    right = right_covariance(Exact(x, y), data, {"cluster": cluster})
    unused = pl.DataFrame({"x": [1.0, 2.0], "y": [None, 1.0], "a": [99, None], "b": [0, 0]})
    frame = pl.concat([pl.DataFrame(data), unused], how="diagonal")
    for k, part in enumerate(frame.sample(fraction=1, shuffle=shuffle, seed=0).iter_slices(49)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    for name in ("_ONE_PASS_SUMS", "_SHARE_SUMS", "_CACHED_SUMS"):
        monkeypatch.setattr(cluster_sums, name, 16)
    wide = "y ~ x + " + " + ".join(f"I(x^{k})" for k in range(2, 10))
    for source in (frame, tmp_path):
        assert digits(quietly(sumsq.fit, "y ~ x", source, cluster=cluster).vcov, right) >= 11
    shares = quietly(sumsq.fit, wide, tmp_path, cluster=cluster)
    monkeypatch.undo()
    np.testing.assert_allclose(shares.se, quietly(sumsq.fit, wide, frame, cluster=cluster).se, 1e-9)


def test_unsorted_rows_taken_in_shares_give_the_same_errors(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 8)), rng.normal(size=50)
    times = rng.permutation(50)
    monkeypatch.setattr(time_order, "_SHARE_CELLS", 1)
    fit = sumsq.fit(X[times], y[times], cov="HAC", lags=3, order=times)
    assert digits(fit.vcov, hac_covariance(shortened(Exact(X, y).influences), 3)) >= 11


@pytest.mark.parametrize(
    "options",
    [{"cluster": ["firm", "year"]}, {"cluster": "t"}, {"cov": "HAC", "lags": 2, "order": "t"}],
    ids=str,
)
def test_memory_stays_below_a_score_for_each_row(options):
    rows, levels, rng = 150_000, 100, np.random.default_rng(0)
    t = rng.permutation(rows)
    data = {"t": t, "firm": t // 200, "year": t % 200, "y": rng.normal(size=rows)}
    data["g"] = rng.integers(0, levels, rows)
    quietly(sumsq.fit, "y ~ C(g)", {name: data[name][:999] for name in data}, **options)
    tracemalloc.start()
    quietly(sumsq.fit, "y ~ C(g)", data, threads=1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * levels * 8 / 2


def test_a_combination_whose_two_way_variance_is_negative_has_no_test(tmp_path):
    i = np.arange(400)
    x, y = (np.random.default_rng(seed).normal(size=400) for seed in (0, 10))
    data = {"x": x, "y": y, "a": i // 10 % 4, "b": i % 10 % 3}
    right = right_covariance(Exact(x, y), data, {"cluster": ["a", "b"]})
    combination = np.array([1, Fraction(-36, 100)])
    assert combination @ right @ combination < 0 < min(right.diagonal())
    fit = reloaded(quietly(sumsq.fit, "y ~ x", data, cluster=["a", "b"]), tmp_path)
    assert np.isfinite(fit.se).all()
    assert np.isnan(fit.test("Intercept - 0.36*x = 0").p)
    assert np.isnan(fit.predict({"x": [-0.36]}, interval="confidence")["low"][0])


@pytest.mark.parametrize("ratio", [1e7, 1e13])
def test_a_joint_test_across_a_quiet_and_a_noisy_group(ratio):
    data, exact = unequal_groups(0, ratio)
    right, chosen = right_covariance(exact, data, {"cov": "HC1"}), [1, 4]
    fit = sumsq.fit("y ~ x * C(g)", data, cov="HC1")
    wald = exact.coef[chosen] @ inverse(right[np.ix_(chosen, chosen)]) @ exact.coef[chosen]
    assert digits(fit.test(f"`{fit.names[4]}` = 0, x = 0").f, wald / 2) >= 9


@pytest.mark.parametrize("degree", [1, 3, 4])
@pytest.mark.parametrize("seed", [0, 6, 7, 13])
def test_negative_eigenvalues_of_an_ill_conditioned_design(seed, degree):
    rng = np.random.default_rng(seed)
    data = {"year": rng.integers(1990, 2020, 60), "a": rng.integers(0, 9, 60)}
    data |= {"b": rng.integers(0, 7, 60), "y": rng.normal(size=60)}
    exact = Exact(data["year"][:, None] ** np.arange(1, degree + 1), data["y"])
    right = right_covariance(exact, data, {"cluster": ["a", "b"]})
    fit = quietly(sumsq.fit, f"y ~ poly(year, {degree})", data, cluster=["a", "b"])
    positive = right.diagonal() > 0
    if positive.any():
        assert digits(fit.se[positive] ** 2, clipped_variances(right)[positive]) >= 9
    if positive.all():
        table = fit.predict(data, interval="confidence")
        se = np.array(table["high"] - table["fit"]) / critical_t(0.95, min(fit.n_clusters) - 1)
        rows = ((exact.X @ right) * exact.X).sum(axis=1) > 0
        assert np.isnan(se[~rows]).all()
        assert digits(se[rows] ** 2, clipped_variances(right, exact.X[rows])) >= 9
