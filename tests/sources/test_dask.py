import json
import os
import signal
import subprocess
import sys
import time
import uuid
from functools import partial

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from oracles import Exact, digits

import sumsq
from sumsq.sources.dask import DaskSource
from sumsq.sources.dask_files import connect
from sumsq.sources.remote import RemoteSource

pytestmark = pytest.mark.xdist_group("cluster")

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "t": 1.7e9 + np.arange(400.0),
        "x": rng.normal(size=400),
        "g": [*"bc" * 195, *"a" * 10],
        "firm": rng.integers(0, 30, 400),
        "w": rng.random(400),
        "y": rng.normal(size=400),
    }
)
DESIGN = np.column_stack([FRAME.t, FRAME.x, FRAME.g == "b", FRAME.g == "c"])
FORMULA = "y ~ t + x + g"


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


def test_a_frame_with_a_level_in_its_last_partition(client):
    fit, exact = sumsq.fit(FORMULA, dd.from_pandas(FRAME, npartitions=11)), Exact(DESIGN, FRAME.y)
    assert exact.digits_of(fit.coef) >= 14
    assert digits([*fit.se, *fit.residuals()], [*exact.se, *exact.residuals]) >= 12


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC3", "weights": "w"},
        {"cluster": "firm"},
        {"cov": "HAC", "lags": 9, "order": "t"},
        {"exact": True},
    ],
)
def test_options_reduce_on_the_workers(client, options, rows_stay_away):
    frame = dd.from_pandas(FRAME, npartitions=5)
    with pytest.warns(sumsq.SumsqWarning, match="aliased"):
        fit = sumsq.fit(
            f"{FORMULA} + I(2 * x)",
            frame[(frame.t < 1.7e9 + 80) | (frame.t >= 1.7e9 + 160)],
            **options,
        )
    assert digits(fit.se[:-1], sumsq.fit(FORMULA, FRAME.drop(range(80, 160)), **options).se) >= 12


def test_arrays(client):
    X, y = da.from_array(DESIGN, chunks=(70, 2)), da.from_array(FRAME.y.to_numpy(), chunks=90)
    fit = sumsq.fit(X, y, weights=FRAME.w.to_numpy())
    assert Exact(DESIGN, FRAME.y, FRAME.w).digits_of(fit.coef) >= 14
    frame = dd.from_pandas(FRAME, npartitions=3)
    assert Exact(FRAME.x, FRAME.y).digits_of(sumsq.fit(frame[["x"]], frame.y).coef) >= 14
    with pytest.raises(sumsq.SumsqError, match="400 rows"):
        sumsq.fit(X, y[1:])
    with pytest.raises(sumsq.SumsqError, match="infinity in row 0 of partition"):
        sumsq.fit(X, y + np.inf)


@pytest.fixture
def rows_stay_away(monkeypatch):
    """Fail if a batch is read in this process, or a result with a row for each comes to it."""
    remote = RemoteSource.map

    def only_summaries(self, request, work, cores):
        for result in remote(self, request, work, cores):
            assert len(cloudpickle.dumps(result)) < FRAME.y.nbytes
            yield result

    monkeypatch.setattr(DaskSource, "parts", None)
    monkeypatch.setattr(RemoteSource, "map", only_summaries)


def test_groups_reduce_on_the_workers(client, rows_stay_away):
    table = FRAME[:390]
    fits, held = (
        sumsq.fit_groups("y ~ t + x", data, by=["g", table.firm % 3])
        for data in (dd.from_pandas(table, npartitions=3), table)
    )
    assert fits.keys == held.keys
    assert digits(fits.coef, held.coef) >= 14
    assert digits(fits.se, held.se) >= 12


@pytest.mark.parametrize("errors", [2.0, FRAME.w, FRAME.w.tolist(), da.from_array(FRAME.w.values)])
def test_columns_from_elsewhere_go_to_the_partitions(client, rows_stay_away, errors):
    fit = sumsq.fit(FORMULA, dd.from_pandas(FRAME, npartitions=3), y_err=errors)
    assert digits(fit.se, sumsq.fit(FORMULA, FRAME, y_err=errors).se) >= 12


def test_columns_of_one_frame_share_its_reading(client, tmp_path):
    def load(k):
        (tmp_path / uuid.uuid4().hex).touch()
        return FRAME[100 * k : 100 * k + 100]

    frame = dd.from_map(load, range(4), meta=FRAME[:0])
    assert sumsq.fit(frame[["x"]], frame.y, weights=frame.w).nobs == 400
    assert len(list(tmp_path.iterdir())) == 4


def test_text_that_is_all_missing_in_the_first_partition(client):
    table = FRAME.assign(g=FRAME.g.astype(object).mask(FRAME.index < 100, None))
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(table, npartitions=4)
    with pytest.warns(sumsq.SumsqWarning, match="100 rows"):
        fit = sumsq.fit(FORMULA, frame)
    assert Exact(DESIGN[100:], FRAME.y[100:]).digits_of(fit.coef) >= 14


def test_categories_that_differ_by_partition_sort_by_value(client):
    table = FRAME.assign(g=[*"bc" * 100, *"ab" * 100])
    frame = dd.from_pandas(table, npartitions=2).astype({"g": "category"})
    assert sumsq.fit_groups("y ~ x", frame, by="g").keys == ["a", "b", "c"]
    assert sumsq.fit_rolling("y ~ g", frame, min_nobs=300).names == ["Intercept", "g[b]", "g[c]"]


@pytest.mark.parametrize("fit", [sumsq.fit, sumsq.fit_rolling, partial(sumsq.fit_groups, by="g")])
def test_no_rows(client, fit):
    frame = dd.from_pandas(FRAME, npartitions=3)
    with pytest.raises(sumsq.SumsqError, match="every partition is empty"):
        fit("y ~ x", frame[frame.w > 1])


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sumsq.SumsqError, match=r"pip install .*\[dask\]"):
        connect("tcp://127.0.0.1:0")


def test_files_on_a_scheduler(client, tmp_path):
    for k in range(4):
        text = FRAME[100 * k : 100 * k + 100].to_csv(index=False)
        (tmp_path / f"{k}.csv").write_text(text.replace("\n", "\n,,,,,\n", 2) if k == 3 else text)
    flags = ["--cluster", "firm", "--json", "--scheduler", client.scheduler.address]
    command = [sys.executable, "-m", "sumsq", "fit", str(tmp_path), FORMULA, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert digits(json.loads(done.stdout)["se"], sumsq.fit(FORMULA, FRAME, cluster="firm").se) >= 12
    assert "2 empty rows" in done.stderr


def test_a_worker_that_stops_in_mid_fit_changes_nothing(client, tmp_path):
    marker, stop = tmp_path / "stopped", getattr(signal, "SIGKILL", signal.SIGTERM)

    def load(k):
        time.sleep(0.02)
        if k == 7 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), stop)
        return FRAME[25 * k : 25 * k + 25]

    fit = sumsq.fit(FORMULA, dd.from_map(load, range(16), meta=FRAME[:0]))
    assert marker.exists()
    assert fit.nobs == 400
    assert Exact(DESIGN, FRAME.y).digits_of(fit.coef) >= 14
