"""Every source, and every type of level, gives an absorbed fit the answers of the dummies."""

import datetime
import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from panels import panel

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.design import holding

pytestmark = pytest.mark.filterwarnings("ignore:.*with a missing cell")


def frame():
    data = pd.DataFrame(panel("disconnected", 1))
    data.loc[[3, 50], "worker"] = [100, 101]  # singletons
    data.loc[7, "w"] = 0
    data.loc[8, "w"] = data.loc[9, "a"] = data.loc[10, "t"] = data.loc[11, "z1"] = np.nan
    firms = ("f" + data.firm.astype(str)).where(data.index != 12)
    return data.assign(firm=firms, g=np.array(["u", "v", "w"])[data.group % 3])


def files(data, folder, kind, count):
    paths = [folder / f"{k}.{kind}" for k in range(count)]
    for path, rows in zip(paths, np.array_split(data.index, count), strict=True):
        getattr(data.loc[rows], f"to_{kind}")(path, index=False)
    return paths


def column(table, name):
    return np.array(table[name].to_pylist() if isinstance(table, pa.Table) else list(table[name]))


def assert_same(fit, expected, source, data):
    assert (fit.names, fit.absorbed) == (expected.names, expected.absorbed)
    for name in ("coef", "se", "r2", "nobs", "df_resid", "singletons", "dropped_rows"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-11)
    assert_allclose(fit.residuals(), expected.residuals(), atol=1e-10)
    assert_allclose(fit.fitted(source), expected.fitted(), atol=1e-10)
    used = ~np.isnan(expected.fitted())
    assert_allclose(fit.predict(data[used]), expected.fitted()[used], atol=1e-10)
    for name, first in expected.first_stage.items():
        assert_allclose(fit.first_stage[name].residuals(), first.residuals(), atol=1e-10)
    if fit.absorbed:
        assert list(column(fit.effects(), "level")) == list(column(expected.effects(), "level"))
        assert_allclose(column(fit.effects(), "value"), expected.effects().value, atol=1e-9)


MODELS = [
    ("y ~ a + g + offset(b) | worker + firm", {"weights": "w", "cluster": "firm"}),
    ("y ~ a | firm^g + year[t] | p ~ z1 + z2", {"cov": "HC1"}),
    ("y ~ a | p ~ z1 + g", {}),
]
SOURCES = {
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "dict": lambda data: {name: values.to_numpy() for name, values in data.items()},
    "lazy": lambda data: pl.from_pandas(data).lazy(),
    "dask": lambda data: dd.from_pandas(data, npartitions=3),
}


@pytest.mark.parametrize(("formula", "options"), MODELS)
@pytest.mark.parametrize("kind", SOURCES)
def test_frames(formula, options, kind):
    data = frame()
    source = SOURCES[kind](data)
    fit, expected = (sumsq.fit(formula, each, **options) for each in (source, data))
    assert_same(fit, expected, source, data)


@pytest.mark.parametrize(("formula", "options"), MODELS)
@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(("count", "held_bytes"), [(1, 1 << 26), (3, 1 << 26), (1, 0), (3, 0)])
def test_files(formula, options, kind, count, held_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(holding, "_HELD_BYTES", held_bytes)
    data = frame()
    source = files(data, tmp_path, kind, count)
    fit, expected = (sumsq.fit(formula, each, **options) for each in (source, data))
    assert_same(fit, expected, source, data)


@pytest.mark.xdist_group("cluster")
def test_a_cluster():
    data, source = frame(), dd.from_pandas(frame(), npartitions=3)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, **settings) as cluster, Client(cluster):
        for formula, options in MODELS:
            fit, expected = (sumsq.fit(formula, each, **options) for each in (source, data))
            assert_same(fit, expected, source, data)


START = pd.Timestamp("2020-01-01")
LEVELS = {
    "text": lambda k: k.map("f{}".format),
    "unused categories": lambda k: pd.Categorical(k, np.arange(40, -5, -1)),
    "text categories": lambda k: pd.Categorical(k.astype(str), list(map(str, range(40)))),
    "dates": lambda k: k.map(lambda n: datetime.date(2020, 1, 1 + n)),
    "timestamps": lambda k: START + pd.to_timedelta(k, "h"),
    "zoned": lambda k: START.tz_localize("Europe/Paris") + pd.to_timedelta(k, "h"),
    "durations": lambda k: pd.to_timedelta(k, "s"),
    "times": lambda k: k.map(datetime.time),
    "floats": lambda k: k / 4 - 1,
    "float32": lambda k: (k / 10).astype(np.float32),
    "infinite": lambda k: k.astype(float).where(k > 0, np.inf),
    "decimals": lambda k: k.map(lambda n: decimal.Decimal(n) / 10),
    "booleans": lambda k: k % 2 == 0,
    "huge": lambda k: 2**62 + k,
    "unsigned": lambda k: k.astype(np.uint64) + np.uint64(2**63 - 5),
    "beyond 64 bits": lambda k: k.map(lambda n: 10**30 + n),
    "negative": lambda k: (-k).astype(np.int8),
    "sparse": lambda k: (k - 5) * 10**12,
    "gaps": lambda k: k * 3,
    "nullable": lambda k: k.astype("Int64").where(k.index != 4),
    "mixed": lambda k: k.map(lambda n: n if n % 2 else f"f{n}"),
}


@pytest.mark.parametrize("kind", LEVELS)
@pytest.mark.parametrize("effect", ["level", "level^half"])
@pytest.mark.parametrize("library", ["pandas", "dict", "dask"])
def test_levels_of_any_type(kind, effect, library, tmp_path):
    data = pd.DataFrame(panel("disconnected", 1)).assign(half=lambda d: d.t > 5)
    data["level"] = LEVELS[kind](data.firm)
    codes = pd.factorize(data.level)[0]
    numbered = data.assign(level=np.where(codes < 0, np.nan, codes))
    formula = f"y ~ a | {effect} + year"
    fit = sumsq.fit(formula, SOURCES.get(library, pd.DataFrame)(data))
    expected = sumsq.fit(formula, numbered)
    assert fit.absorbed == expected.absorbed
    assert_allclose([*fit.coef, *fit.se], [*expected.coef, *expected.se], rtol=1e-12)
    fit.save(tmp_path / "model.json")
    used = ~np.isnan(expected.fitted())
    for each in (fit, sumsq.load(tmp_path / "model.json")):
        assert_allclose(each.predict(data[used]), expected.fitted()[used], atol=1e-11)
        assert_allclose(each.residuals(data), expected.residuals(), atol=1e-11)
        assert len(each.effects()) == sum(fit.absorbed.values())
        assert list(column(each.effects(), "level")) == list(column(fit.effects(), "level"))


@pytest.mark.parametrize("held_bytes", [0, 1 << 26])
@pytest.mark.parametrize("other", [float, np.int8, str, "category"])
def test_partitions_whose_levels_differ_in_type(other, held_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(holding, "_HELD_BYTES", held_bytes)
    data = pd.DataFrame(panel("disconnected", 1))
    parts = [data[:40], data[40:80].astype({"firm": other}), data[80:]]
    source = dd.from_map(lambda k: parts[k], range(3), meta=data[:0], enforce_metadata=False)
    for formula in ("y ~ a | firm + year", "y ~ a | firm^year"):
        fit, expected = sumsq.fit(formula, source), sumsq.fit(formula, data)
        assert fit.absorbed == expected.absorbed
        assert_allclose(fit.residuals(), expected.residuals(), atol=1e-11)


@pytest.mark.filterwarnings("ignore:.*leverage 1")
@pytest.mark.parametrize(
    ("terms", "after", "options"),
    [
        ("a + b", "", {"y_err": "s"}),
        ("a + offset(b)", "", {"weights": "w"}),
        ("a * g", "", {}),
        ("i(g, a, ref='v') + i(group, ref=3)", "", {}),
        ("a", "| p ~ i(g, z2) + g", {"weights": "w"}),
        ("a", "| g ~ z1 + z2 + b", {}),
        ("a", "| p + p:a ~ z1 + z1:a", {"y_err": "s"}),
        ("g + offset(b)", "| p:g ~ z1:g", {"cov": "HC1"}),
    ],
)
def test_the_regression_on_dummies(terms, after, options):
    data = frame().assign(s=lambda d: 1 + d.group / 4)
    fit = sumsq.fit(f"y ~ {terms} | worker + year {after}", data, singletons="keep", **options)
    dummies = sumsq.fit(f"y ~ {terms} + C(worker) + C(year) {after}", data, **options)
    own = [dummies.names.index(name) for name in fit.names]
    assert_allclose([fit.coef, fit.se], [dummies.coef[own], dummies.se[own]], rtol=1e-10)
    for name in ("r2", "adj_r2", "df_resid", "sigma", "chi2", "aic", "bic", "mse"):
        assert_allclose(getattr(fit, name), getattr(dummies, name), rtol=1e-10)
    assert_allclose(fit.fitted(), dummies.fitted(), atol=1e-10)
    used = ~np.isnan(fit.fitted())
    assert_allclose(fit.predict(data[used]), dummies.fitted()[used], atol=1e-10)
    for name, first in fit.first_stage.items():
        assert (first.nobs, np.isnan(first.fitted()).tolist()) == (fit.nobs, (~used).tolist())
        assert_allclose(first.residuals(), dummies.first_stage[name].residuals(), atol=1e-10)
        assert_allclose(first.predict(data[used]), first.fitted()[used], atol=1e-10)


def test_a_levels_first_stage_is_the_fit_of_its_dummy():
    data = frame()
    first = sumsq.fit("y ~ a | worker | g ~ z1 + z2", data).first_stage["g[v]"]
    expected = sumsq.fit("v ~ a + z1 + z2 | worker", data.assign(v=data.g == "v"))
    assert_allclose([first.coef, first.se], [expected.coef, expected.se], rtol=1e-12)
    assert_allclose(first.fitted(), expected.fitted(), atol=1e-12)


def test_a_ridge_leaves_the_effects_unpenalised():
    data = pd.DataFrame(panel("mixed", 1))
    within = data[["a", "b", "y"]] - data.groupby("firm")[["a", "b", "y"]].transform("mean")
    X, y = within[["a", "b"]].to_numpy(), within.y.to_numpy()
    coef = np.linalg.solve(X.T @ X + 30 * np.eye(2), X.T @ y)
    fit = sumsq.fit("y ~ a + b | firm", data, ridge=30)
    assert_allclose(fit.coef, coef, rtol=1e-12)
    assert_allclose(fit.predict(data), data.y - (y - X @ coef), atol=1e-11)
    assert_allclose(fit.residuals(), y - X @ coef, atol=1e-11)
    assert_allclose(fit.r2, 1 - fit.rss / (data.y.var() * 119), rtol=1e-12)


def test_raising_for_missing_levels_and_aliased_columns():
    with pytest.raises(SumsqError, match=r"'firm' has a missing cell in .*12"):
        sumsq.fit("y ~ b | firm", frame(), missing="raise")
    with pytest.raises(SumsqError, match="year"):
        sumsq.fit("y ~ b + I(year / 3) | year", frame(), aliased="raise")


@pytest.mark.parametrize("formula", ["y ~ a + g | worker + firm", "y ~ a | worker + firm | p ~ g"])
@pytest.mark.parametrize("kind", ["dict", "dask"])
def test_singletons_cascade_and_take_their_levels_with_them(formula, kind):
    core = pd.DataFrame(panel("mixed", 1)).assign(g=lambda d: np.where(d.t > 5, "u", "v"))
    tail = core[:4].assign(worker=[0, 50, 50, 51], firm=[60, 60, 61, 61], g="a first level")
    data = pd.concat([core, tail], ignore_index=True)
    fit, expected = sumsq.fit(formula, SOURCES[kind](data)), sumsq.fit(formula, core)
    assert (fit.singletons, fit.names, fit.absorbed) == (4, expected.names, expected.absorbed)
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-12)
    assert_allclose(fit.residuals(), [*expected.residuals(), *[np.nan] * 4], atol=1e-11)


def test_exact_instruments():
    data = {"y": [1, 3, 2, 7, 4], "p": [1, 2, 2, 5, 3], "z": [0, 1, 0, 2, 2]}
    fit = sumsq.fit("y ~ 1 | p ~ z", data, exact=True)
    assert dict(zip(fit.names, map(str, fit.exact_coef), strict=True)) == {
        "Intercept": "-19/25",
        "p": "8/5",
    }
    assert_allclose(fit.fitted(), -0.76 + 1.6 * np.array(data["p"]))
    assert_allclose(fit.first_stage["p"].fitted(), 1.35 + 1.25 * np.array(data["z"]))


def test_no_degrees_of_freedom():
    data = {"y": [1.0, 2.5, 4.0, 3.0], "x": [0, 1, 1, 5], "f": [0, 0, 1, 1], "t": [0, 1, 0, 1]}
    fit = sumsq.fit("y ~ x | f + t", data)
    assert (fit.df_resid, fit.r2) == (0, 1)
    assert np.isnan([*fit.se, *fit.p, fit.sigma, fit.f]).all()
    assert_allclose([fit.fitted(), fit.predict(data)], [data["y"]] * 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("formula", ["y ~ a | worker + firm", "y ~ 1 | worker + firm | a ~ b + z1"])
def test_a_perfect_fit(formula, dtype):
    data = pd.DataFrame(panel("chain", 1))
    data["y"] = 2 * data.a + data.effects
    data = data.astype(dict.fromkeys(["y", "a", "b", "z1"], dtype))
    fit, tolerance = sumsq.fit(formula, data), 100 * np.finfo(dtype).eps
    assert_allclose([*fit.coef, fit.r2], [2, 1], rtol=tolerance)
    assert_allclose([fit.fitted(), fit.predict(data)], [data.y] * 2, atol=tolerance)


def test_a_float32_column_that_the_effects_explain_is_aliased():
    data = pd.DataFrame(panel("chain", 1)).astype({"effects": np.float32})
    with pytest.warns(SumsqWarning, match="aliased"):
        fit = sumsq.fit("y ~ a + effects | worker + firm", data)
    assert_allclose(fit.predict(data), sumsq.fit("y ~ a | worker + firm", data).fitted())


ABSORB = {
    "arrays": lambda d: [d.firm.to_numpy(), d.year.to_numpy()],
    "lists": lambda d: [list(d.firm.astype(str)), list(d.year)],
    "series": lambda d: (d.firm, d.year),
    "polars": lambda d: [pl.Series(d.firm), pl.Series(d.year)],
    "matrix": lambda d: d[["firm", "year"]].to_numpy(),
    "frame": lambda d: d[["firm", "year"]],
    "one array": lambda d: d.firm.to_numpy(),
    "one series": lambda d: d.firm,
    "one list": lambda d: list(d.firm),
    "one list of text": lambda d: list(d.firm.astype(str)),
}


@pytest.mark.parametrize("kind", ABSORB)
@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_absorb_as_values(kind, as_array, rows):
    data = pd.DataFrame(panel("mixed", 1))
    X = data[["a", "b"]].to_numpy() if as_array else data[["a", "b"]]
    expected = sumsq.fit("y ~ a + b | firm" + ("" if "one" in kind else " + year"), data)
    fit = sumsq.fit(X, data.y, absorb=ABSORB[kind](data))
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-13)
    predicted = fit.predict(X[:rows], absorb=ABSORB[kind](data[:rows]))
    assert_allclose(predicted, expected.fitted()[:rows], rtol=1e-12)


def test_absorb_as_names():
    data = pd.DataFrame(panel("mixed", 1))[["y", "a", "firm", "year"]]
    expected, X = sumsq.fit("y ~ a | firm + year", data), data.drop(columns="y")
    for fit in (
        sumsq.fit(X, data.y, absorb=["firm", "year"]),
        sumsq.fit("y ~ .", data, absorb=["firm", "year"]),
        sumsq.fit("y ~ a | firm", data, absorb="year"),
    ):
        assert (fit.names, fit.absorbed) == (["a"], expected.absorbed)
        assert_allclose(fit.predict(X), expected.fitted())
        renamed = X.rename(columns={"firm": "f"})
        assert_allclose(fit.predict(renamed, absorb=[X.firm, "year"]), expected.fitted())
        assert_allclose(fit.predict(X[["a", "firm"]], absorb=X.year), expected.fitted())
        with pytest.raises(SumsqError, match="absorb= names 'f'"):
            fit.predict(X.assign(f=0), absorb=["f", "year"])
        own = X.assign(firm=X.firm[0])
        assert_allclose(fit.predict(X, absorb=[own.firm, own.year]), expected.predict(own))


def test_absorb_with_no_predictors_and_one_level_for_all_rows():
    data = pd.DataFrame(panel("mixed", 1))
    fit = sumsq.fit(np.empty((len(data), 0)), data.y, absorb=data.firm)
    assert_allclose(fit.predict(np.empty((2, 0)), absorb=1), [data.y[data.firm == 1].mean()] * 2)
    with pytest.raises(SumsqError, match="absorbs no effects"):
        sumsq.fit(data.a, data.y).predict(data.a, absorb=data.firm)


def test_absorb_as_values_of_a_column_that_the_data_has_too():
    data = pd.DataFrame(panel("mixed", 1))
    fit = sumsq.fit("y ~ a", data, absorb=data.firm)
    assert_allclose(fit.predict(data, absorb=data.firm), fit.fitted())


@pytest.mark.parametrize(
    ("absorb", "message"),
    [("frim", "no column 'frim'"), (np.arange(7), "7"), (3, "absorb"), ([None], "absorb")],
)
def test_bad_absorb(absorb, message):
    with pytest.raises(SumsqError, match=message):
        sumsq.fit("y ~ a", panel("mixed", 1), absorb=absorb)


def test_singletons_means_nothing_without_effects():
    data = panel("mixed", 1)
    expected = sumsq.fit(data["a"], data["y"]).coef
    for options in ({"singletons": "keep"}, {"singletons": "drop", "absorb": []}):
        assert_allclose(sumsq.fit(data["a"], data["y"], **options).coef, expected)
        assert_allclose(sumsq.fit("y ~ a", data, **options).coef, expected)
