"""Fitted values, predictions, averages and saved files of many fits."""

import json
import pickle
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from oracles import needs_shared
from recorded_answers import shared_case

import sumsq
from sumsq.cli.predict_command import predict
from sumsq.design import holding
from sumsq.results import saving

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")

MODELS = [
    ("y ~ x", {}),
    ("y ~ year + I(year^2) + I(year^3)", {}),
    ("y ~ year + I(year^2) + I(year^3)", {"exact": True}),
    ("y ~ x * c + offset(z)", {"weights": "w"}),
    ("y ~ x + c", {"cov": "HC1"}),
    ("y ~ x + c", {"exact": True}),
    ("y ~ x + c", {"aliased": "pinv"}),
    ("y ~ x + stuck", {"where": "z > -1"}),
    ("y ~ x + z", {"ridge": 2}),
    ("y ~ x + z", {"lasso": 0.05}),
    ("y ~ x | c", {}),
    ("y ~ year | x ~ z", {}),
    ("y ~ 1", {}),
    ("y ~ 1 | c", {}),
]


def rows(seed, n=120):
    """Group "a" lacks the baseline of c, "b" another level, and in "d" `stuck` is constant."""
    rng = np.random.default_rng(seed)
    g, c = rng.choice(list("abd"), n), rng.choice(list("pqr"), n)
    z, year = rng.normal(size=n), rng.uniform(2000, 2020, n)
    x = z + rng.normal(size=n)
    y = x + (year - 2010) ** 3 / 500 + rng.normal(size=n)
    w = rng.uniform(1, 2, n)
    y[5], x[70], z[90], w[50] = np.nan, np.nan, np.nan, 0
    c[((g == "a") & (c == "p")) | ((g == "b") & (c == "r"))] = "q"
    stuck = np.where(g == "d", 2, rng.integers(1, 4, n))
    columns = {"g": g, "c": c, "x": x, "z": z, "year": year, "y": y, "w": w, "stuck": stuck}
    return pl.DataFrame(columns).with_columns(t=rng.permutation(n), y2=rng.normal(size=n))


def new_rows():
    rng = np.random.default_rng(9)
    return rows(1).with_columns(c=rng.choice(list("pqr"), 120), stuck=rng.integers(1, 4, 120))


def same(found, expected):
    assert_allclose(found, expected, rtol=1e-13, atol=1e-13)


def reloaded(fits, folder):
    fits.save(folder / "fits.json")
    loaded = sumsq.load(folder / "fits.json")
    assert list(loaded.keys) == list(fits.keys) and repr(loaded) == repr(fits)
    for name in ("coef", "se", "t", "p", "r2", "adj_r2", "sigma", "nobs"):
        assert_array_equal(getattr(loaded, name), getattr(fits, name))
    assert loaded.table().equals(fits.table())
    return loaded


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_groups_agree_with_their_single_fits(formula, options, tmp_path):
    data, new = rows(0), new_rows()
    fits = sumsq.fit_groups(formula, data, by="g", **options)
    fitted, residuals = fits.fitted(), fits.residuals()
    predicted = fits.predict(new, unseen="nan")
    chosen = (data["z"].to_numpy() > -1) | ("where" not in options)
    assert np.isnan(fitted[~chosen]).all()
    for k, key in enumerate(fits):
        fit, own = fits[key], (data["g"] == key).to_numpy() & chosen
        same(fitted[own], fit.fitted())
        same(residuals[own], fit.residuals())
        same([fits.sigma[k], fits.adj_r2[k]], [fit.sigma, fit.adj_r2])
        is_own = new["g"] == key
        same(predicted[is_own.to_numpy()], fit.predict(new.filter(is_own), unseen="nan"))
    assert_array_equal(reloaded(fits, tmp_path).predict(new, unseen="nan"), predicted)


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_windows_agree_with_their_single_fits(formula, options, tmp_path):
    data, new = rows(0), new_rows()
    fits = sumsq.fit_rolling(formula, data, 25, by="g", order="t", min_nobs=22, **options)
    fitted, residuals = fits.fitted(), fits.residuals()
    predicted = fits.predict(new, unseen="nan")
    for row in range(0, len(data), 5):
        if fits.nobs[row] >= 22:
            fit = fits[row]
            same([fitted[row], residuals[row]], [fit.fitted()[-1], fit.residuals()[-1]])
        elif "|" not in formula:
            assert np.isnan([fitted[row], residuals[row]]).all()
    chosen = data.with_row_index().filter((data["z"].to_numpy() > -1) | ("where" not in options))
    for key, last in chosen.sort("t").group_by("g").last().select("g", "index").rows():
        is_own = new["g"] == key
        same(predicted[is_own.to_numpy()], fits[last].predict(new.filter(is_own), unseen="nan"))
    assert_array_equal(reloaded(fits, tmp_path).predict(new, unseen="nan"), predicted)


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_responses_agree_with_their_single_fits(formula, options, tmp_path):
    data, new = rows(0), new_rows()
    fits = sumsq.fit("cbind(y, y2)" + formula[1:], data, **options)
    same(fits.fitted().T, [fits[key].fitted() for key in fits])
    same(fits.residuals().T, [fits[key].residuals() for key in fits])
    same(fits.predict(new).T, [fits[key].predict(new) for key in fits])
    assert_array_equal(reloaded(fits, tmp_path).predict(new), fits.predict(new))


def test_a_path_gives_a_column_for_each_penalty(tmp_path):
    data, new = rows(0), new_rows()
    path = sumsq.fit_path("y ~ x + c + year", data, lasso=[0.5, 0.01], weights="w", where="z > -1")
    same(path.fitted().T, [path[key].fitted() for key in path])
    same(path.residuals().T, [path[key].residuals() for key in path])
    same(path.predict(new).T, [path[key].predict(new) for key in path])
    path.save(tmp_path / "path.json")
    assert_array_equal(sumsq.load(tmp_path / "path.json").predict(new), path.predict(new))


def test_arrays():
    rng = np.random.default_rng(0)
    X, Y, g = rng.normal(size=(50, 2)), rng.normal(size=(50, 3)), np.arange(50) % 2
    with_ones = np.column_stack([np.ones(50), X])
    expected = with_ones @ np.linalg.lstsq(with_ones, Y)[0]
    same(sumsq.fit(X, Y).residuals(), Y - expected)
    same(sumsq.fit(X, Y).predict(X), expected)
    same(sumsq.fit_rolling(X, Y[:, 0]).predict(X), expected[:, 0])
    groups = sumsq.fit_groups(X, Y[:, 0], by=g)
    same(groups.predict(X, by=g), groups.fitted())
    with pytest.raises(sumsq.SumsqError, match="by="):
        groups.predict(X)


def test_a_cubic_in_year_keeps_its_digits():
    def cubic(year):
        return Fraction(year - 2010) ** 3 / 7 + 1

    years = np.tile(np.arange(2000, 2021), 2)
    data = {"year": years, "g": np.repeat([0, 1], 21), "y": (years - 2010) ** 3 + 7}
    fits = sumsq.fit_groups("I(y / 7) ~ year + I(year^2) + I(year^3)", data, by="g")
    expected = [float(cubic(year)) for year in years.tolist()]
    for found in (
        fits.fitted(),
        fits.predict(data),
        pickle.loads(pickle.dumps(fits)).predict(data),
    ):
        assert_allclose(found, expected, rtol=1e-15, atol=1e-15)  # the terms reach 1e9


def test_keys_of_several_columns_and_unseen_keys():
    data = rows(0)
    fits = sumsq.fit_groups("y ~ x", data, by=["g", "c"])
    is_used = ~np.isnan(fits.fitted())
    same(fits.predict(data)[is_used], fits.fitted()[is_used])
    new = {"g": ["d", None, "a", "zz"], "c": "p", "x": 1.0}
    with pytest.raises(sumsq.SumsqError, match="No fit has the key 'a', 'p'"):
        fits.predict(new)
    same(fits.predict(new, unseen="nan"), [fits["d", "p"].coef.sum(), np.nan, np.nan, np.nan])
    assert fits.predict(data.head(0)).shape == (0,)
    with pytest.raises(sumsq.SumsqError, match="'x'"):
        fits.predict({"g": "d", "c": "p", "x": np.inf})


def test_a_row_that_is_not_estimable_is_warned_of():
    fits = sumsq.fit_groups("y ~ stuck", rows(0), by="g")
    with pytest.warns(sumsq.SumsqWarning, match="NaN for 1 row"):
        assert np.isnan(fits.predict({"g": "d", "stuck": [2, 3]})).tolist() == [False, True]


def test_lags_stay_within_each_group(tmp_path):
    data = rows(0).with_columns(t=pl.int_range(pl.len()).over("g"), y=pl.col("y2"))
    fits = sumsq.fit_groups("y ~ lag(year)", data, by="g", order="t")
    same(reloaded(fits, tmp_path).predict(data), fits.fitted())


@pytest.mark.parametrize("formula", ["y ~ x + c", "y ~ x | c"])
def test_streamed_groups(formula, tmp_path, monkeypatch):
    rows(0).write_parquet(tmp_path / "rows.parquet")
    held = sumsq.fit_groups(formula, rows(0), by="g")
    monkeypatch.setattr(holding, "_HELD_BYTES", 0)
    streamed = sumsq.fit_groups(formula, tmp_path / "rows.parquet", by="g")
    same(streamed.residuals(), held.residuals())
    same(streamed.predict(rows(1)), held.predict(rows(1)))


def test_changed_rows_are_refused():
    data = {"g": np.arange(20) % 2, "x": np.arange(20.0), "y": np.arange(20.0) ** 2}
    fits = sumsq.fit_groups("y ~ x", data, by="g")
    data["y"] += 1
    with pytest.raises(sumsq.SumsqError, match="changed"):
        fits.residuals()


@needs_shared
def test_fama_macbeth_as_plm():
    data, expected = shared_case("fama_macbeth")
    fits = sumsq.fit_groups("y ~ x", data, by="year")
    table, robust = fits.average(), fits.average(lags=expected["newey_west_lag"])
    assert_allclose(table["coef"], list(expected["coef"].values()), rtol=1e-12)
    assert_allclose(table["se"], list(expected["se"].values()), rtol=1e-12)
    assert_allclose(robust["se"], list(expected["se_newey_west"].values()), rtol=1e-12)
    assert table["fits"].to_list() == [expected["periods"]] * 2


def test_an_average_leaves_out_a_fit_with_an_aliased_column(tmp_path):
    fits = reloaded(sumsq.fit_groups("y ~ stuck", rows(0), by="g"), tmp_path)
    with pytest.warns(sumsq.SumsqWarning, match="leaves out 1 group"):
        table = fits.average()
    same(table["coef"], fits.coef[:2].mean(axis=0))
    same(table["se"], fits.coef[:2].std(axis=0, ddof=1) / 2**0.5)
    for lags in (2, -1, 0.5):
        with pytest.raises(sumsq.SumsqError, match="lags"):
            fits.average(lags)


def test_dates_as_keys_and_times(tmp_path):
    data = rows(0).with_columns(
        day=pl.col("t").cast(pl.Date), month=(pl.col("t") // 30).cast(pl.Date)
    )
    groups = sumsq.fit_groups("y ~ x", data, by="month")
    assert_array_equal(reloaded(groups, tmp_path).predict(data), groups.predict(data))
    loaded = reloaded(sumsq.fit_rolling("y ~ x", data, 9, order="day"), tmp_path)
    assert len(reloaded(loaded, tmp_path).plot().axes) == 2
    for needs_rows in (loaded.fitted, lambda: loaded[20]):
        with pytest.raises(sumsq.SumsqError, match="without their rows"):
            needs_rows()


def test_each_damaged_part_of_a_file_is_refused(tmp_path):
    path = tmp_path / "fits.json"
    sumsq.fit_groups("y ~ x", rows(0), by="g").save(path)
    text = path.read_text()
    short, objects = {"type": "float64", "bytes": "A" * 11 + "="}, {"type": "object", "bytes": ""}
    for part in ("estimates", "equations", "naming", "settings"):
        for name in json.loads(text)["model"][part].keys() - {"keys"}:
            for wrong in (short, objects, 7):
                model = json.loads(text)["model"]
                model[part][name] = wrong
                checksum = saving._checksum(model)
                path.write_text(json.dumps({"format": 2, "checksum": checksum, "model": model}))
                with pytest.raises(sumsq.SumsqError, match="not a whole sumsq model"):
                    sumsq.load(path)


@pytest.mark.parametrize("forged", ["datetime64[Y]", "datetime64[D]", "timedelta64[ns]"])
def test_times_that_no_frame_could_hold_are_refused(tmp_path, forged):
    x = np.arange(8)
    data = {"x": x, "y": x**2, "t": (x * 10**17).astype("datetime64[ns]")}
    sumsq.fit_rolling("y ~ x", data, window=4, order="t").save(path := tmp_path / "fits.json")
    model = json.loads(path.read_text().replace("datetime64[ns]", forged))["model"]
    path.write_text(json.dumps({"format": 2, "checksum": saving._checksum(model), "model": model}))
    with pytest.raises(sumsq.SumsqError, match="not a whole sumsq model"):
        sumsq.load(path)


def test_the_command_line_predicts(tmp_path):
    data, model, new = rows(0).fill_nan(None), str(tmp_path / "m.json"), str(tmp_path / "new.csv")
    data.write_csv(new)
    groups, responses = sumsq.fit_groups("y ~ x", data, "g"), sumsq.fit("cbind(y, y2) ~ x", data)
    for fits, names in ((groups, ["fit"]), (responses, ["fit_y", "fit_y2"])):
        fits.save(model)
        arguments = [model, new, "--keep", "g", "-o", str(tmp_path / "out.csv")]
        CliRunner().invoke(predict, arguments, catch_exceptions=False)
        found = pl.read_csv(tmp_path / "out.csv")
        assert found.columns == ["g", *names]
        same(found[names].to_numpy().squeeze(), fits.predict(data))
    refused = CliRunner().invoke(predict, [model, new, "--interval", "confidence"])
    assert "needs a single fit" in str(refused.exception)


@pytest.mark.parametrize("options", [{"window": 15, "step": 4}, {"halflife": 9}, {"window": "40D"}])
def test_other_kinds_of_window(options, tmp_path):
    data = rows(0).with_columns(pl.col("t").cast(pl.Date), x=pl.col("year"), y=pl.col("y2"))
    fits = sumsq.fit_rolling("y ~ x + I(x^2) + I(x^3)", data, by="g", order="t", **options)
    expected = np.full(len(data), np.nan)
    for row, coef in zip(fits.keys, fits.coef, strict=True):
        if not np.isnan(coef).any():
            expected[row] = fits[row].predict(data[int(row)])[0]
    is_compared = ~np.isnan(expected)
    same(fits.fitted()[is_compared], expected[is_compared])
    assert np.isnan(np.delete(fits.fitted(), fits.keys)).all() and is_compared.sum() > 10
    assert_array_equal(reloaded(fits, tmp_path).predict(data), fits.predict(data))


def test_new_rows_without_their_times_are_told_that_lags_need_them():
    rng = np.random.default_rng(0)
    data = {"day": np.arange(30), "x": rng.normal(size=30), "y": rng.normal(size=30)}
    windows = sumsq.fit_rolling("y ~ lag(x)", data, window=10, order="day")
    with pytest.raises(sumsq.SumsqError, match="has lags, so the new rows need 'day'"):
        windows.predict({"x": [1.0, 2.0]})


def test_an_average_of_windows_must_be_told_its_lags():
    windows = sumsq.fit_rolling("y ~ x", rows(0), window=20, step=20)
    with pytest.raises(sumsq.SumsqError, match="needs lags="):
        windows.average()
    slopes = windows.coef[np.isfinite(windows.coef[:, 1]), 1]
    assert windows.average(lags=0)["se"][1] == pytest.approx(
        slopes.std(ddof=1) / len(slopes) ** 0.5
    )
