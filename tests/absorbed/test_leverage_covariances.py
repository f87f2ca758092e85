"""HC2, HC3, CR2, CR3 and influence() with a bar, against dense algebra and true refits."""

import warnings
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from oracles import SHARED, needs_shared, shared_json
from panels import GRAPHS, ExactPanel, dummies, panel

import sumsq
from sumsq import SumsqError, SumsqWarning, limits
from sumsq.covariance import bias_reduced
from sumsq.covariance.cr2 import hat_choice
from sumsq.covariance.leverage import multipart_jackknife, refits
from sumsq.numerics.absorbing import effects_basis

EFFECTS = [
    "worker",
    "worker + year",
    "worker + firm",
    "worker[t] + year",
    "firm + year[t] + worker",
]


def close(expected):
    return pytest.approx(np.asarray(expected), rel=1e-9, abs=0, nan_ok=True)


def rows_of(kind="mixed", seed=1):
    data = panel(kind, seed)
    data["team"] = data["worker"] // 3
    data["level_w"] = 1.0 + data["worker"] % 5
    return data


def columns_of(data, effects):
    columns = [] if effects else [np.ones((len(data["y"]), 1))]
    for effect in filter(None, effects.split(" + ")):
        name, _, slope = effect.rstrip("]").partition("[")
        own = dummies(*(data[each] for each in name.split("^")))
        columns += [own, own * data[slope][:, None]] if slope else [own]
    return np.hstack(columns).astype(float)


class Dense:
    """y on a, b and the dummies; or on a and p, which z1 and z2 instrument."""

    def __init__(self, data, effects, weights=None, iv=False):
        self.data, self.options = data, (effects, weights, iv)
        self.w = w = data[weights] if weights else np.ones(len(data["y"]))
        D = columns_of(data, effects)
        raw = X = np.column_stack([data["a"], data["p" if iv else "b"], D])
        if iv:
            Z = np.column_stack([data["a"], data["z1"], data["z2"], D])
            X = Z @ self.solver(Z) @ raw
        solver = self.solver(X)
        self.coef, self.e = solver[:2] @ data["y"], data["y"] - raw @ solver @ data["y"]
        self.m, self.complement = solver[:2], np.eye(len(w)) - X @ solver

    def solver(self, X):
        return np.linalg.pinv(X * np.sqrt(self.w)[:, None], rcond=1e-11) * np.sqrt(self.w)

    def hc(self, power):
        left = self.complement.diagonal()
        return np.linalg.norm(
            self.m * self.e / np.where(left > 1e-9, left, np.inf) ** power, axis=1
        )

    def cr2(self, cluster):
        adjusted = []
        for key in np.unique(self.data[cluster]):
            own = self.data[cluster] == key
            u, s, _ = np.linalg.svd(self.complement[own], full_matrices=False)
            adjusted.append(np.zeros_like(self.m))
            adjusted[-1][:, own] = self.m[:, own] @ (u / np.where(s > 1e-9, s, np.inf)) @ u.T
        loadings = (np.array(adjusted) @ self.complement).swapaxes(0, 1)
        p = loadings @ loadings.mT
        df = np.trace(p, axis1=1, axis2=2) ** 2 / (p**2).sum(axis=(1, 2))
        return np.linalg.norm(np.array(adjusted) @ self.e, axis=0), df

    def cr3(self, cluster):
        masks = (self.data[cluster] != key for key in np.unique(self.data[cluster]))
        others = ({name: values[mask] for name, values in self.data.items()} for mask in masks)
        changes = [Dense(each, *self.options).coef - self.coef for each in others]
        return np.linalg.norm(changes, axis=0)


def fit_of(data, effects, weights=None, iv=False, **options):
    parts = ["y ~ a", effects, "p ~ z1 + z2"] if iv else ["y ~ a + b", effects]
    formula = " | ".join(filter(None, parts))
    return sumsq.fit(formula, data, weights=weights, singletons="keep", **options)


def slopes(fit, values):
    return values[[j for j, name in enumerate(fit.names) if name != "Intercept"]][
        np.argsort([name for name in fit.names if name != "Intercept"])
    ]


def check(data, effects, weights, iv, cluster, source=None):
    dense, source = Dense(data, effects, weights, iv), data if source is None else source
    fit = fit_of(source, effects, weights, iv, cov="CR2", cluster=cluster)
    se, df = dense.cr2(cluster)
    assert slopes(fit, fit.se) == close(se)
    assert slopes(fit, fit.df_t) == close(df)
    fit = fit_of(source, effects, weights, iv, cov="CR3", cluster=cluster)
    assert slopes(fit, fit.se) == close(dense.cr3(cluster))


@pytest.mark.parametrize("iv", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("kind", GRAPHS[::3])
def test_hc2_and_hc3(kind, effects, weights, iv):
    data = rows_of(kind)
    dense = Dense(data, effects, weights, iv)
    for cov, power in (("HC2", 0.5), ("HC3", 1.0)):
        fit = fit_of(data, effects, weights, iv, cov=cov)
        assert slopes(fit, fit.se) == close(dense.hc(power))


@pytest.mark.parametrize("weights", [None, "w", "level_w"])
@pytest.mark.parametrize("cluster", ["worker", "team", "group", "year"])
@pytest.mark.parametrize("effects", [*EFFECTS[:4], "worker + team^year"])
def test_cr2_and_cr3(effects, cluster, weights):
    check(rows_of(), effects, weights, False, cluster)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["worker", "group"])
@pytest.mark.parametrize("effects", ["", "worker", "worker + year"])
def test_cr2_and_cr3_with_instruments(effects, cluster, weights):
    check(rows_of(), effects, weights, True, cluster)


@pytest.mark.parametrize("by_cluster", [False, True])
@pytest.mark.parametrize("effects", ["worker", "worker[t] + year"])
def test_nested_levels_with_unequal_weights_need_no_dense_columns(effects, by_cluster, monkeypatch):
    monkeypatch.setattr(hat_choice, "_MOST_NESTED", 0)
    monkeypatch.setattr(bias_reduced, "_is_smaller_by_cluster", lambda _: by_cluster)
    data = rows_of()
    for cluster in ("worker", "team"):
        check(data, effects, "w", False, cluster)
    options = {"weights": "w", "cov": "CR2", "cluster": "team"}
    absorbed = sumsq.fit("y ~ a + b | worker + year", data, **options).test("a = 0, b = 0")
    with pytest.warns(SumsqWarning):
        plain = sumsq.fit("y ~ a + b + C(worker) + C(year)", data, **options).test("a = 0, b = 0")
    assert (absorbed.f, absorbed.df_resid) == close((plain.f, plain.df_resid))


@pytest.mark.parametrize("iv", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_cluster_may_hold_all_the_rows_of_a_crossing_level(weights, iv):
    data = rows_of("star")
    data["year"] = np.where((data["team"] == 2) & (data["t"] > 5), 1999, data["year"])
    check(data, "worker + year", weights, iv, "team")
    check(data, "firm + year", weights, iv, "team")


@pytest.mark.parametrize("iv", [False, True])
def test_refits_stand_in_for_dense_columns(iv, monkeypatch):
    monkeypatch.setattr(multipart_jackknife, "_MOST_MULTIPLICATIONS", 0)
    data = rows_of()
    fit = fit_of(data, "worker + year", "w", iv, cov="CR3", cluster="group")
    assert slopes(fit, fit.se) == close(Dense(data, "worker + year", "w", iv).cr3("group"))


@pytest.mark.parametrize("cov", ["HC3", "CR2", "CR3"])
@pytest.mark.parametrize("effects", ["", " | worker + year"])
def test_a_first_stage_has_the_covariance_of_its_own_fit(effects, cov):
    data = rows_of()
    data["z1"][7] = 3e3  # so that its row and its cluster are dominant
    options = {"cov": cov} | ({"cluster": "team"} if cov[0] == "C" else {})
    stage = sumsq.fit(f"y ~ a + C(firm){effects} | p ~ z1 + z2", data, **options).first_stage["p"]
    alone = sumsq.fit(f"p ~ a + C(firm) + z1 + z2{effects}", data, **options)
    assert stage.names == alone.names
    assert stage.se == close(alone.se)
    assert np.asarray(stage.influence()["leverage"]) == close(alone.influence()["leverage"])


def plain_fit(data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sumsq.fit("y ~ a + b + C(worker) + C(year)", data, **options)


def spoiled(change):
    data = rows_of()
    if change == "outlier in a":
        data["a"][5] = 3e5
    elif change == "outlier in y":
        data["y"][5] = 1e5
    elif change == "huge a":
        data["a"][5] = 1e13
    elif change == "huge y":
        data["y"][5] = 1e13
    elif change == "heavy row":
        data["w"][5] = 1e7
    elif change == "singletons":
        data["worker"][:6] = 100 + np.arange(6)
        data["year"][6] = 1990
    elif change == "unused rows":
        data["a"][3], data["w"][4] = np.nan, 0.0
    return data


CHANGES = ["none", "outlier in a", "outlier in y", "heavy row", "singletons", "unused rows"]
HUGE = ["huge a", "huge y"]


@pytest.mark.filterwarnings("ignore:1 row with a missing cell")
@pytest.mark.parametrize("change", CHANGES + HUGE)
def test_influence_is_that_of_the_regression_on_dummies(change):
    data = spoiled(change)
    found = fit_of(data, "worker + year", "w").influence()
    expected = plain_fit(data, weights="w").influence()
    for name in ("leverage", "studentized", "cooks_distance"):
        assert np.asarray(found[name]) == close(expected[name])


@pytest.mark.parametrize("cov", ["HC2", "HC3", "CR2", "CR3"])
@pytest.mark.filterwarnings("ignore:1 row with a missing cell")
@pytest.mark.parametrize("change", CHANGES[1:])
def test_awkward_rows_keep_the_digits(change, cov):
    data = spoiled(change)
    options = {"cov": cov, "weights": "w"} | ({"cluster": "team"} if cov[0] == "C" else {})
    expected = plain_fit(data, **options).se[1:3]
    assert fit_of(data, "worker + year", **options).se == close(expected)


@pytest.mark.parametrize("change", HUGE)
def test_huge_outliers_keep_the_digits(change):
    data = spoiled(change)
    for cov in ("HC2", "HC3"):
        assert fit_of(data, "worker + year", cov=cov).se == close(plain_fit(data, cov=cov).se[1:3])
    assert fit_of(data, "worker", cov="CR3", cluster="worker").se == close(exact_cr3(data))


@pytest.mark.parametrize("cov", ["HC3", "CR3"])
def test_an_outlier_in_a_slope_is_not_taken_for_a_level_of_its_own(cov):
    data = rows_of()
    data["t"][5] = 1e12
    options = {"cov": cov} | ({"cluster": "team"} if cov[0] == "C" else {})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        plain = sumsq.fit("y ~ a + b + C(worker) + C(year) + C(year):t", data, **options)
    assert fit_of(data, "worker + year[t]", **options).se == close(plain.se[1:3])


def test_cr2_with_weights_and_levels_too_short_for_their_slope():
    data = rows_of()
    data["t"][data["worker"] == 4] = 2.0
    data["year"] = np.where((data["team"] == 2) & (data["t"] > 5), 1999, data["year"])
    check(data, "worker[t] + year", "w", False, "team")


def test_a_saved_fit_keeps_its_small_sample_tests(tmp_path):
    fit = fit_of(rows_of(), "worker + year", "w", cov="CR2", cluster="team")
    fit.save(tmp_path / "fit.json")
    loaded = sumsq.load(tmp_path / "fit.json")
    assert loaded.df_t == close(fit.df_t)
    assert loaded.test("a = b").p == close(fit.test("a = b").p)


def test_dropped_singletons_have_no_influence_measures():
    found = sumsq.fit("y ~ a + b | worker + year", spoiled("singletons")).influence()
    assert np.isnan(np.asarray(found["leverage"])[:7]).all()
    assert found["leverage"][7:].sum() == close(2 + 24 + 3)


@pytest.mark.parametrize("cov", ["HC3", "CR3"])
def test_what_one_row_decides_is_nan(cov):
    data = rows_of()
    data["b"] = 1.0 * (np.arange(120) == 9)
    options = {"cov": cov} | ({"cluster": "team"} if cov[0] == "C" else {})
    with pytest.warns(SumsqWarning, match="NaN"):
        fit = fit_of(data, "worker + year", **options)
    assert np.isnan(fit.se[1])
    assert fit.se == close(plain_fit(data, **options).se[1:3])


def test_cr3_is_nan_if_one_cluster_holds_the_instrument():
    data = rows_of()
    data["z1"] *= data["team"] == 1
    with pytest.warns(SumsqWarning, match="without one cluster"):
        fit = sumsq.fit("y ~ a | worker | p ~ z1", data, cov="CR3", cluster="team")
    assert np.isnan(fit.se).all()


def test_the_means_of_many_levels_are_not_held(monkeypatch):
    monkeypatch.setattr(effects_basis, "_HELD_FLOATS", 0)
    data = rows_of()
    fit = fit_of(data, "worker[t] + year", "w", cov="HC3")
    assert fit.se == close(Dense(data, "worker[t] + year", "w").hc(1.0))


@pytest.mark.parametrize("kind", ["lazy", "dask"])
def test_streams_give_the_same(kind):
    data = spoiled("outlier in a")
    frame = pl.DataFrame(data)
    if kind == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(frame.to_pandas(), npartitions=3)
    else:
        source = frame.lazy()
    for iv, cov, cluster in [(False, "HC3", None), (False, "CR2", "team"), (True, "CR3", "team")]:
        found, expected = (
            fit_of(each, "worker + year", "w", iv, cov=cov, cluster=cluster)
            for each in (source, data)
        )
        assert found.se == close(expected.se)
    found, expected = (fit_of(each, "worker + year").influence() for each in (source, data))
    assert np.asarray(found["studentized"]) == close(expected["studentized"])


def test_refusals_name_the_nearest_covariance(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LEVELS", 3)
    monkeypatch.setattr(refits, "_MOST_CELLS", 0)
    data = rows_of()
    with pytest.raises(SumsqError, match=r'HC2 cannot.*cov="HC1"'):
        fit_of(data, "worker + firm", cov="HC2")
    with pytest.raises(SumsqError, match="leverages cannot"):
        fit_of(data, "worker + firm").influence()
    with pytest.raises(SumsqError, match=r'CR2 cannot.*cov="CR3"'):
        fit_of(data, "worker + firm", cov="CR2", cluster="worker")
    with pytest.raises(SumsqError, match=r'24 refits.*cov="cluster"'):
        fit_of(data, "worker + firm", cov="CR3", cluster="worker")
    with pytest.raises(SumsqError, match="not defined with instruments"):
        fit_of(data, "worker", iv=True).influence()


def exact_cr3(data):
    def coef(rows):
        own = {name: values[rows] for name, values in data.items()}
        return ExactPanel(own["y"], [own["a"], own["b"]], dummies(own["worker"]).T).coef

    whole = coef(slice(None))
    squares = sum((coef(data["worker"] != key) - whole) ** 2 for key in range(24))
    return [float(Fraction(each)) ** 0.5 for each in squares]


@pytest.mark.parametrize("fault", ["noise", "scale"])
def test_cr3_with_dummies_for_unequal_clusters(fault, monkeypatch):
    data = rows_of()
    if fault == "noise":
        is_noisy = data["worker"] < 12
        data["a"], data["b"] = data["a"] * is_noisy, data["b"] * ~is_noisy
        data["y"] = data["y"] * np.where(is_noisy, 1e10, 1.0)
    else:
        data["a"] = data["a"] * np.where(data["worker"] == 3, 1e14, 1.0)
    options, expected = {"cov": "CR3", "cluster": "worker"}, exact_cr3(data)
    assert sumsq.fit("y ~ a + b | worker", data, **options).se == close(expected)
    with pytest.warns(SumsqWarning, match="NaN for"):
        assert sumsq.fit("y ~ a + b + C(worker)", data, **options).se[1:3] == close(expected)
    monkeypatch.setattr(refits, "_MOST_CELLS", 0)
    with pytest.raises(SumsqError, match=r"\| worker"):
        sumsq.fit("y ~ a + b + C(worker)", data, **options)


@needs_shared
def test_recorded_answers_of_clubsandwich():
    cases = shared_json("models/cases.json", {"cases": []})["cases"]
    (case,) = (each for each in cases if each["id"] == "cr_effects_weights")
    expected, path = case["expected"], SHARED / "models" / case["file"]
    cr2, cr3 = (
        sumsq.fit(
            "frate ~ beertax + drinkage | state + year",
            path,
            weights="pop",
            cluster="state",
            cov=cov,
        )
        for cov in ("CR2", "CR3")
    )
    assert cr2.se == close(list(expected["cr2"]["se"].values()))
    assert cr2.df_t == close(list(expected["cr2"]["df_satterthwaite"].values()))
    joint = cr2.test("beertax = 0, drinkage = 0")
    assert (joint.f, joint.df_resid) == close((expected["htz"]["F"], expected["htz"]["df2"]))
    assert cr3.se == close(list(expected["cr3"]["se"].values()))
