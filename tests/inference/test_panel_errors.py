"""Driscoll-Kraay and panel Newey-West, against a dense matrix of weights in fractions."""

import json
from fractions import Fraction

import dask.dataframe as dd
import hard_inputs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from oracles import SHARED, Exact, digits, inverse, needs_shared, root, shared_json
from sandwiches import shortened

import sumsq
from sumsq import SumsqError, SumsqWarning
from sumsq.cli import main
from sumsq.covariance.serial import bartlett, unit_series
from sumsq.design.design import Design

both = pytest.mark.parametrize("cov", ["DK", "HAC"])
drops_rows = pytest.mark.filterwarnings("ignore:.*with a missing cell")
FORMULA = "y ~ a + b"


def exact_vcov(exact, cov, lags, unit, time):
    times, period = np.unique(np.asarray(time), return_inverse=True)
    shared = np.maximum(lags + 1 - np.abs(period[:, None] - period), 0)
    if cov == "HAC":
        shared *= np.asarray(unit)[:, None] == np.asarray(unit)
    scores, T, n = shortened(exact.influences), len(times), len(period)
    factor = Fraction(T * (n - 1), (T - 1) * int(exact.df) * (lags + 1))
    return scores.T @ (shared.astype(object) @ scores) * factor


def roots(vcov):
    return np.array([root(variance) for variance in vcov.diagonal()])


def exact_se(data, cov, lags=2, X=None):
    X = data[["a", "b"]].to_numpy() if X is None else X
    return roots(exact_vcov(Exact(X, data.y, data.w), cov, lags, data.unit, data.time))


def sample(seed=0, units=7, periods=9, rows=40):
    """Shuffled, with gaps in the units' series, and unevenly spaced times."""
    rng = np.random.default_rng(seed)
    unit, period = np.divmod(rng.permutation(units * periods)[:rows], periods)
    a, b, noise = rng.normal(size=(3, rows))
    time = 1980 + np.cumsum(rng.integers(1, 4, periods))[period]
    columns = {"a": a, "b": b + 1e6, "y": a + noise, "w": rng.uniform(0.1, 5, rows)}
    return pd.DataFrame(columns | {"unit": unit, "time": time})


def options(cov, lags=2):
    return {"cov": cov, "lags": lags, "order": "time", "panel": "unit", "weights": "w"}


def dummies(column):
    return pd.get_dummies(column, drop_first=True, dtype=int).to_numpy()


@needs_shared
def test_the_recorded_answers_of_fixest():
    checked = 0
    for case in shared_json("models/cases.json", {})["cases"]:
        entries = case["expected"].get("vcov", {}) if case["family"] == "fixed_effects" else {}
        for name, right in entries.items():
            kind, *columns = name.split()
            if kind not in ("dk", "nw"):
                continue
            model = case["options"]
            effects = [f"C({each})" for each in model["effects"].split(" + ")]
            formula = f"{model['y']} ~ " + " + ".join([model["x"], *effects])
            chosen = {"lags": int(columns[-1]), "order": columns[-2]}
            data = SHARED / "models" / case["file"]
            if kind == "dk":
                with pytest.warns(SumsqWarning, match="within a single period"):
                    fit = sumsq.fit(formula, data, cov="DK", **chosen)
            else:
                fit = sumsq.fit(formula, data, cov="HAC", panel=columns[0], **chosen)
            se = [fit.se[fit.names.index(term)] for term in right["se"]]
            assert digits(se, list(right["se"].values())) >= 9
            assert fit.covariance.df == right["df_t"]
            checked += 1
    assert checked == 4


def test_gaps_count_as_in_fixest():
    # se(feols(y ~ x, d), vcov = NW(2) ~ unit + time), and DK(2) ~ time
    i = np.flatnonzero(np.arange(24) * 5 % 7 > 1)
    chosen = {"lags": 2, "order": np.array([1980, 1981, 1984, 1990, 1991, 2000])[i % 6]}
    x, y = i * 7 % 11, i * i % 13
    assert (
        digits(
            sumsq.fit(x, y, cov="HAC", panel=i // 6, **chosen).se,
            [1.974085977733032, 0.3593662372563761],
        )
        >= 12
    )
    assert (
        digits(sumsq.fit(x, y, cov="DK", **chosen).se, [0.4748509644992906, 0.1482205696698408])
        >= 12
    )


@both
@pytest.mark.parametrize("seed", range(8))
def test_errors_and_the_joint_test_in_any_row_order(cov, seed):
    data = sample(seed, periods=9 + seed**2)
    periods = data.time.nunique()
    lags = [0, 1, 3, periods - 1][seed % 4]
    exact = Exact(data[["a", "b"]].to_numpy(), data.y, data.w)
    vcov, slopes = exact_vcov(exact, cov, lags, data.unit, data.time), exact.coef[1:]
    for keys in (["y"], ["unit", "time"], ["time", "unit"], ["unit", "y"]):
        fit = sumsq.fit(FORMULA, data.sort_values(keys), exact=seed > 5, **options(cov, lags))
        assert digits(fit.se, roots(vcov)) >= 9
        assert digits([fit.f], [slopes @ inverse(vcov[1:, 1:]) @ slopes / 2]) >= 8
        assert fit.test("a = 0").df_resid == periods - 1


@both
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", hard_inputs.KINDS)
def test_hard_inputs(cov, kind, seed):
    problem, rows = hard_inputs.make(kind, seed), sample(seed, units=4, periods=16)
    unit, time = rows.unit.to_numpy(), rows.time.to_numpy()
    chosen = {"cov": cov, "lags": 2, "order": time, "panel": unit} | problem.options
    fit = sumsq.fit(problem.formula, problem.data, **chosen)
    assert digits(fit.se, roots(exact_vcov(problem.exact, cov, 2, unit, time))) >= 9


@both
def test_a_quiet_group_beside_a_noisy_one(cov):
    data = sample()
    data["a"] = (data.unit > 3) * 1.0
    data["y"] *= np.where(data.a, 1e12, 1.0)
    fit = sumsq.fit("y ~ a", data, **options(cov))
    assert digits(fit.se, exact_se(data, cov, X=data.a.to_numpy())) >= 9


@both
@pytest.mark.parametrize("in_order", [False, True])
@drops_rows
def test_unused_rows_count_nowhere(cov, in_order):
    data = sample().astype(float)
    unused = pd.concat([data.head(6)] * 2, ignore_index=True)  # the first six repeat used rows
    unused.loc[6:, "time"] += 0.5
    for row, name in enumerate(["y", "a", "unit", "time", "w", "w"] * 2):
        unused.loc[row, name] = 0.0 if row % 6 == 5 else np.nan
    everything = pd.concat([data, unused]).sort_values(["unit", "time"] if in_order else "b")
    assert digits(sumsq.fit(FORMULA, everything, **options(cov)).se, exact_se(data, cov)) >= 9


@both
@pytest.mark.parametrize(
    "times",
    [
        lambda t: t / 7,
        lambda t: (t / 7).astype(np.float32),
        lambda t: t - 1990,
        lambda t: t + 2**62,
        lambda t: (t - 1500).astype("M8[M]").astype("M8[s]"),
        lambda t: (t + 17 * 10**17).astype("M8[ns]"),
    ],
)
def test_only_the_order_of_the_times_matters(cov, times):
    data = sample()
    other = data.assign(time=times(data.time.to_numpy()), unit="u" + data.unit.astype(str))
    assert digits(sumsq.fit(FORMULA, other, **options(cov)).se, exact_se(data, cov)) >= 9


@both
@pytest.mark.parametrize("keys", [["y"], ["unit", "time"], ["time"]])
@drops_rows
def test_every_source(cov, keys, tmp_path):
    data = sample().sort_values(keys, ignore_index=True)
    data["unit"] = "u" + data.unit.astype(str)
    data.loc[:9, "y"] = np.nan  # so that a whole batch is unused
    right = exact_se(data.dropna(), cov)
    for k in range(4):
        data[10 * k : 10 * k + 10].to_parquet(tmp_path / f"{k}.parquet")
    data.to_csv(tmp_path / "all.csv", index=False)
    frame, partitioned = pl.from_pandas(data), dd.from_pandas(data, npartitions=5)
    files = [str(tmp_path / "*.parquet"), tmp_path / "all.csv"]
    for source in (frame, frame.lazy(), frame.to_arrow(), partitioned, *files):
        fit = sumsq.fit(FORMULA, source, **options(cov))
        assert digits(fit.se, right) >= 9

    fit.save(tmp_path / "model.json")
    loaded = sumsq.load(tmp_path / "model.json")
    assert str(loaded) == str(fit) and list(loaded.p) == list(fit.p)
    flags = [f"--{name}={value}" for name, value in options(cov).items()]
    printed = CliRunner().invoke(main, ["fit", str(files[1]), FORMULA, "--json", *flags]).stdout
    assert digits(json.loads(printed)["se"], right) >= 9


def test_files_whose_times_differ_in_unit(tmp_path):
    data = sample()
    for k, unit in enumerate(["ms", "ns"]):
        half = data[20 * k : 20 * k + 20]
        times = half.time.to_numpy().astype("M8[D]").astype(f"M8[{unit}]")
        half.assign(when=times).to_parquet(tmp_path / f"{k}.parquet")
    chosen = options("DK") | {"order": "when"}
    with pytest.warns(SumsqWarning, match="single period"):
        fit = sumsq.fit("y ~ a + C(time)", str(tmp_path / "*.parquet"), **chosen)
    right = exact_se(data, "DK", X=np.column_stack([data.a, dummies(data.time)]))
    assert digits([fit.se[1]], [right[1]]) >= 9 and np.isnan(np.delete(fit.se, 1)).all()


@both
def test_groups_of_which_one_has_too_few_periods(cov):
    groups = [sample(0), sample(1), sample(2, periods=2, rows=12)]
    data = pd.concat([each.assign(g=k) for k, each in enumerate(groups)])
    with pytest.warns(SumsqWarning, match="1 of 3 groups"):
        fits = sumsq.fit_groups(FORMULA, data, by="g", **options(cov))
    assert digits(fits.se[:2], [exact_se(each, cov) for each in groups[:2]]) >= 9
    assert np.isnan(fits.se[2]).all() and "over the periods" in " ".join(str(fits[2]).split())


@both
def test_a_rolling_window(cov):
    data = sample().sort_values("time")
    windows = sumsq.fit_rolling(FORMULA, data, 38, **options(cov))
    assert digits(windows.se[-1], exact_se(data.tail(38), cov)) >= 9


@pytest.mark.parametrize("lags", [0, 3, 1500])
def test_a_long_series_in_pieces(lags):
    rng = np.random.default_rng(lags)
    steps, scores = np.cumsum(rng.geometric(0.4, 2500)), rng.normal(size=(70, 2500))
    cuts = [(0, 1), (1, 1), (1, 2400), (2400, 2500)]
    pieces = [bartlett.TimedScores(steps[a:b], scores[:, a:b]) for a, b in cuts]
    found = bartlett.bartlett_root(pieces, 70, lags)
    weights = np.maximum(1 - np.abs(steps[:, None] - steps) / (lags + 1), 0)
    np.testing.assert_allclose(found @ found.T, scores @ weights @ scores.T, rtol=0, atol=1e-9)


def test_unsorted_rows_are_held_a_share_at_a_time(monkeypatch):
    data, passes, plain = sample(), [], Design.map
    monkeypatch.setattr(unit_series, "_SHARE_SCORES", 1)
    monkeypatch.setattr(Design, "map", lambda *given: passes.append(1) or plain(*given))
    X = np.column_stack([data.a, data.b, dummies(data.unit)])
    for rows, count in ((data, 3), (data.sort_values(["unit", "time"], ascending=[0, 1]), 1)):
        passes.clear()
        fit = sumsq.fit("y ~ a + b + C(unit)", rows, **options("HAC"))
        assert digits(fit.se, exact_se(data, "HAC", X=X)) >= 9 and len(passes) == count


def test_without_lags_the_periods_are_clusters():
    fit = sumsq.fit(FORMULA, sample(), cov="DK", lags=0, order="time")
    clustered = sumsq.fit(FORMULA, sample(), cluster="time")
    assert digits(fit.p, clustered.p) >= 11 and fit.n_clusters == clustered.n_clusters


@pytest.mark.parametrize("seed", range(6))
def test_dummies_for_the_periods_have_no_errors(seed):
    data = sample(seed, units=5, rows=32)
    with pytest.warns(SumsqWarning, match="within a single period of 'time'"):
        fit = sumsq.fit("y ~ a + C(unit) + C(time)", data, **options("DK"))
    X = np.column_stack([data.a, dummies(data.unit), dummies(data.time)])
    assert digits(fit.se[1:6], exact_se(data, "DK", X=X)[1:6]) >= 9
    assert np.isnan(fit.se[[0, *range(6, len(fit.se))]]).all() and np.isnan(fit.f)


@both
def test_the_dummy_of_a_unit_with_one_row_has_no_error(cov):
    data = sample()
    data.loc[0, "unit"] = 99
    with pytest.warns(SumsqWarning, match=r"NaN for .*99"):
        fit = sumsq.fit("y ~ a + C(unit)", data, **options(cov))
    right = exact_se(data, cov, X=np.column_stack([data.a, dummies(data.unit)]))
    assert digits(fit.se[:-1], right[:-1]) >= 9 and np.isnan(fit.se[-1])


@both
def test_a_unit_with_a_constant_response_has_no_error(cov):
    data = sample()
    data.loc[data.unit == 0, "y"] = 0.1
    with pytest.warns(SumsqWarning, match="variance is 0"):
        fit = sumsq.fit("y ~ C(unit)", data, **options(cov))
    right = exact_se(data, cov, X=dummies(data.unit))
    assert digits(fit.se[1:], right[1:]) >= 9 and np.isnan(fit.se[0])


def test_more_slopes_than_periods_have_no_joint_test():
    data = sample(units=20, periods=2)
    fit = sumsq.fit(FORMULA, data, **options("DK", 1))
    assert digits(fit.se, exact_se(data, "DK", 1)) >= 9 and np.isnan(fit.f)


@both
def test_the_summary_and_a_perfect_fit(cov):
    data = sample()
    text = " ".join(str(sumsq.fit(FORMULA, data, **options(cov))).split())
    assert "over 9 periods of 'time', with t on 8 df" in text
    assert not sumsq.fit("y ~ a", data.assign(y=2 * data.a), **options(cov)).se.any()


@drops_rows
def test_a_repeated_unit_and_time_is_named():
    data = sample()
    data.loc[2, "y"] = np.nan
    data.loc[30, ["unit", "time"]] = data.loc[5, ["unit", "time"]]
    with pytest.raises(SumsqError, match="row 5 and row 30 agree in 'unit' and in 'time'"):
        sumsq.fit(FORMULA, data, **options("HAC"))
    assert digits(sumsq.fit(FORMULA, data, **options("DK")).se, exact_se(data.dropna(), "DK")) >= 9


@both
def test_too_few_periods(cov):
    with pytest.raises(SumsqError, match="lags=9 must be below the 9 periods"):
        sumsq.fit(FORMULA, sample(), **options(cov, 9))
    with pytest.raises(SumsqError, match="at least 2 periods"):
        sumsq.fit(FORMULA, sample(units=40, periods=1), **options(cov, 0))


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"cov": "DK", "order": "time"}, 'cov="DK" needs lags='),
        ({"cov": "dk", "lags": 1}, 'cov="DK" needs the periods'),
        ({"cov": "HAC", "lags": 1, "panel": "unit"}, "panel= needs the periods"),
        ({"panel": "unit", "order": "time"}, 'panel= applies only to cov="HAC" or cov="DK"'),
        ({"panel": "unit", "cluster": "unit"}, "panel= applies only"),
        ({"cov": "DK", "lags": 1, "order": "time", "cluster": "unit"}, "conflicts with cluster="),
        ({"cov": "HAC", "lags": 1, "order": "time"}, "pass panel="),
    ],
)
def test_options_that_do_not_go_together(chosen, message):
    with pytest.raises(SumsqError, match=message):
        sumsq.fit(FORMULA, sample(), **chosen)
