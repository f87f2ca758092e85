"""Every pass sees the rows of the fit in one order, or refuses."""

import contextlib
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client

import sumsq
from sumsq.sources.plans import runs_of
from sumsq.sources.query import Runs

pytestmark = pytest.mark.xdist_group("cluster")

ROWS = 3000
rng = np.random.default_rng(0)
X = rng.normal(size=ROWS)
DATA = {"id": np.arange(ROWS), "x": X, "y": 2 * X + rng.normal(size=ROWS), "w": rng.random(ROWS)}
LAZY = pl.LazyFrame(DATA)
SLOPE = np.polyfit(X, DATA["y"], 1)[0]
UNORDERED = {
    "group_by": LAZY.group_by("id").mean(),
    "unique": LAZY.unique("id"),
    "join": LAZY.join(LAZY.select("id"), on="id"),
    "ties": LAZY.sort(pl.col("id") % 3),
    "shuffle": LAZY.select(pl.all().gather(pl.int_range(pl.len()).shuffle())),
    "function": LAZY.map_batches(lambda frame: frame.sample(fraction=1, shuffle=True)),
    "sample": LAZY.filter(pl.int_range(pl.len()).shuffle() < 500),
}
refused = lambda: pytest.raises(sumsq.SumsqError, match=r'fit\("y ~ x", query')  # noqa: E731
changed = lambda: pytest.raises(sumsq.SumsqError, match="data has changed")  # noqa: E731


def check_one_order(fit):
    """Rebuild the rows from two passes, and hold the other passes against them."""
    e, x = fit.residuals(), (fit.fitted() - fit.coef[0]) / fit.coef[1]
    design = np.column_stack([np.ones(len(x)), x])
    bread = np.linalg.inv(design.T @ design)
    hat = np.einsum("ij,jk,ik->i", design, bread, design)
    scores = design * (e / (1 - hat))[:, None]
    assert np.allclose(design.T @ e, 0, atol=1e-8)
    assert np.allclose(fit.influence()["leverage"], hat)
    assert np.allclose(fit.vcov, bread @ scores.T @ scores @ bread, rtol=1e-7, atol=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The rows are taken in the order that this run")
        durbin_watson = fit.diagnostics()["statistic"][0]
    assert durbin_watson == pytest.approx(np.sum(np.diff(e) ** 2) / (e @ e))


@pytest.mark.parametrize("name", UNORDERED)
def test_a_query_in_no_fixed_order_is_run_once(name):
    check_one_order(sumsq.fit("y ~ x", UNORDERED[name], cov="HC3"))


def test_time_series_warn_of_a_query_in_no_fixed_order():
    with pytest.warns(sumsq.SumsqWarning, match="Pass order="):
        sumsq.fit("y ~ x", UNORDERED["shuffle"], cov="HAC", lags=2)


def test_a_large_result_is_kept_in_a_file(monkeypatch):
    monkeypatch.setattr("sumsq.sources.query._KEPT_BYTES", 20_000)
    monkeypatch.setattr("sumsq.sources.query._KEPT_BATCH_ROWS", 500)
    query = UNORDERED["shuffle"].with_columns(g=(pl.col("id") % 2).cast(str).cast(pl.Categorical))
    check_one_order(sumsq.fit("y ~ x", query, cov="HC3"))
    check_one_order(sumsq.fit_groups("y ~ x", query, by="g", cov="HC3")["1"])


@pytest.mark.parametrize("name", UNORDERED)
def test_nothing_is_paired_with_such_a_query(name):
    query, w = UNORDERED[name], DATA["w"]
    fit = sumsq.fit("y ~ x", DATA, weights="w")
    for attempt in (
        lambda: sumsq.fit(query.select("x"), query.select("y")),
        lambda: sumsq.fit(X, query.select("y")),
        lambda: sumsq.fit(query.select("x"), np.column_stack([w, w])),
        lambda: sumsq.fit("y ~ x", query, weights=w),
        lambda: sumsq.fit("y ~ x", DATA, cluster=query.select("id")),
        lambda: sumsq.fit_groups("y ~ x", query, by=w > 0.5),
        lambda: fit.residuals((query.select("x"), DATA["y"], w)),
        lambda: fit.predict(DATA, interval="prediction", weights=query.select("w")),
    ):
        with refused():
            attempt()


def test_queries_in_a_fixed_order_stream_and_pair(tmp_path):
    LAZY.sink_parquet(path := tmp_path / "join (1).parquet")
    scan = pl.scan_parquet(path)
    plain = scan.drop_nulls().with_columns(
        pl.col("w").log().cast(str).str.len_chars().alias("f(a)")
    )
    assert runs_of(plain) is runs_of(pl.concat([scan, LAZY])) is Runs.IDENTICAL
    for query in (
        plain,
        scan.group_by("id", maintain_order=True).mean(),
        scan.sort("w", maintain_order=True),
        scan.with_columns(pl.col("x") - pl.col("x").mean()),
    ):
        x, y = query.select("x"), query.select("y")
        fit = sumsq.fit(x, y)
        assert fit.coef[1] == pytest.approx(SLOPE)
        assert np.allclose(fit.residuals((x, y)), fit.residuals())


SIDE = pl.LazyFrame({"id": rng.permutation(ROWS)}).with_columns(z=np.sin(pl.col("id") + 0.5))
ORDERED = {
    "left": LAZY.join(SIDE.collect().lazy(), on="id", maintain_order="left"),
    "right": LAZY.join(SIDE.collect().lazy(), on="id", how="right", maintain_order="right"),
    "both": LAZY.join(SIDE.collect().lazy(), on="id", how="full", maintain_order="left_right"),
    "rank": LAZY.with_columns(pl.col("x").rank()),
    "numpy": LAZY.with_columns(np.tanh(pl.col("x"))),
    "all": LAZY.join(SIDE, on="id", maintain_order="left").with_columns(x=pl.col("z").rank()),
}


@pytest.mark.parametrize("name", ORDERED)
def test_joins_and_functions_that_keep_the_order_pair_and_predict(name):
    query, frame = ORDERED[name], ORDERED[name].collect()
    line = np.polyfit(frame["x"], frame["y"], 1)
    fit = sumsq.fit(query.select("x"), query.select("y"))
    np.testing.assert_allclose(fit.coef, line[::-1], rtol=1e-9)
    np.testing.assert_allclose(fit.predict(query), np.polyval(line, frame["x"]), atol=1e-9)


@pytest.mark.parametrize(
    "query",
    [
        LAZY.with_columns(x=(pl.col("id") // 2).rank("random")),
        LAZY.with_columns(pl.col("x").map_batches(lambda x: x.shuffle(), pl.Float64)),
        LAZY.with_columns(x=(pl.lit('6"') != "") * pl.col("x").shuffle() + pl.col("w")),
        LAZY.rename({"w": '6"'}).with_columns(x=pl.col('6"').shuffle() + pl.col("x")),
        LAZY.join(SIDE, on="id", how="full", maintain_order="left"),
        LAZY.join(SIDE, on="id").join(SIDE, on="id", maintain_order="left"),
    ],
)
def test_those_that_only_seem_to_keep_it_are_refused(query):
    with refused():
        sumsq.fit(query.select("x"), query.select("y"))


@pytest.mark.parametrize("name", UNORDERED)
def test_predictions_in_an_unknown_order_are_refused(name):
    fit = sumsq.fit("y ~ x", query := UNORDERED[name])
    with pytest.raises(sumsq.SumsqError, match=r"matched with their rows.*\.collect\(\)"):
        fit.predict(query)


def test_predictions_after_a_dask_shuffle_are_refused():
    frame = dd.from_pandas(pd.DataFrame(DATA), npartitions=2)
    fit = sumsq.fit("y ~ x", frame)
    shuffled = lambda part: part.sample(frac=1)  # noqa: E731
    for new in (
        frame.shuffle("id"),
        frame.shuffle("id", shuffle_method="simple"),
        frame.map_partitions(shuffled),
        frame.map_overlap(shuffled, before=0, after=0),
        frame.map_partitions(shuffled).abs().optimize(),
    ):
        with pytest.raises(sumsq.SumsqError, match=r"matched with their rows.*\.compute\(\)"):
            fit.predict(new)


@pytest.mark.parametrize("scan", [pl.scan_csv, dd.read_csv])
def test_a_file_sorted_behind_a_scan(scan, tmp_path):
    LAZY.sink_csv(path := tmp_path / "a.csv")
    fit = sumsq.fit("y ~ x", scan(path))
    LAZY.sort("x").sink_csv(path)
    with changed():
        fit.residuals()


@pytest.fixture(params=["disk", "tasks", "broadcast", "cluster"])
def merged(request):
    frame = dd.from_pandas(pd.DataFrame(DATA), npartitions=4)
    with contextlib.ExitStack() as stack:
        if request.param == "cluster":
            stack.enter_context(
                Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
            )
        yield frame.merge(
            frame[["id"]].assign(k=1).repartition(npartitions=2),
            on="id",
            broadcast=request.param == "broadcast",
            shuffle_method={"cluster": "p2p", "disk": "disk"}.get(request.param, "tasks"),
        )


def test_a_dask_shuffle_is_run_once(merged):
    check_one_order(sumsq.fit("y ~ x", merged, cov="HC3"))
    assert sumsq.fit(merged[["x"]], merged.y, y_err=2.0).coef[1] == pytest.approx(SLOPE)
    both = merged[["x", "y"]].to_dask_array(lengths=True)
    assert sumsq.fit(both[:, :1], both[:, 1]).coef[1] == pytest.approx(SLOPE)


def test_two_runs_of_a_dask_shuffle_are_not_paired(merged):
    for attempt in (
        lambda: sumsq.fit(merged[["x"]], merged.y.values),
        lambda: sumsq.fit(merged[["x"]].values, merged.y.values),
        lambda: sumsq.fit(X, merged.y),
        lambda: sumsq.fit("y ~ x", merged, weights=DATA["w"]),
        lambda: sumsq.fit("y ~ x", {"x": merged.x, "y": merged.y}),
    ):
        with refused():
            attempt()


def test_a_function_that_shuffles_its_partition():
    frame = dd.from_pandas(pd.DataFrame(DATA), npartitions=2)
    frame = frame.map_partitions(lambda part: part.sample(frac=1))
    with refused():
        sumsq.fit(frame[["x"]], frame.y.values)
    with changed():
        sumsq.fit("y ~ x", frame).residuals()


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_frame_sorted_in_place():
    frame = pd.DataFrame(DATA).assign(g=[*"ab"] * (ROWS // 2))
    fit, groups = sumsq.fit("y ~ x + g", frame), sumsq.fit_groups("y ~ x", frame, by="g")
    frame["e"], frame["g"] = fit.residuals(), frame.g.astype("category")
    assert np.array_equal(fit.residuals(), frame.e)
    frame.sort_values("x", inplace=True)
    for attempt in (fit.residuals, fit.influence, fit.diagnostics, fit.plot, lambda: groups["a"]):
        with changed():
            attempt()


@pytest.mark.parametrize("column", [list, np.array, pl.Series, pd.Series])
def test_columns_reversed_in_place(column):
    data = {name: column(DATA[name]) for name in "xy"}
    fit = sumsq.fit("y ~ x", data)
    data.update({name: column(DATA[name][::-1]) for name in "xy"})
    with changed():
        fit.fitted()


def test_fits_of_a_file_watch_only_the_values_beside_it(tmp_path):
    LAZY.sink_parquet(path := tmp_path / "a.parquet")
    w = DATA["w"].copy()
    weighted, plain = (sumsq.fit_rolling("y ~ x", path, window=9, weights=v) for v in (w, "w"))
    w[0] += 1  # outside the window, so that fitting it again would not tell
    with changed():
        weighted[20]
    w.resize(3, refcheck=False)
    with changed():
        weighted[20]
    path.unlink()
    assert np.allclose(plain[20].coef, weighted.coef[20])


CHANGES = {
    "reshaped": lambda array: array.resize((2, array.size // 2), refcheck=False),
    "shrunk": lambda array: array.resize(3, refcheck=False),
    "retyped": lambda array: setattr(array, "dtype", np.float32),
    "sorted": lambda array: array.sort(axis=0),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("victim", range(3))
def test_arrays_changed_in_place(change, victim):
    x, y, w = arrays = rng.normal(size=(ROWS, 2)), rng.normal(size=ROWS), rng.random(ROWS)
    groups = sumsq.fit_groups(x, y, by=DATA["id"] % 2, weights=w)
    windows = sumsq.fit_rolling(x, y, window=50, weights=w)
    attempts = [
        sumsq.fit(x, y, weights=w).residuals,
        sumsq.fit(x, y, weights=w, cluster=DATA["id"] % 9).influence,
        windows[60].residuals,
        lambda: windows[70],
        lambda: groups[0],
    ]
    if victim == 0:
        responses = sumsq.fit(y, x)
        attempts += [responses[0].residuals, lambda: responses[1]]
    CHANGES[change](arrays[victim])
    for attempt in attempts:
        with changed():
            attempt()
