import json
import os
import signal
import subprocess
import sys
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from oracles import Exact, digits

import sumsq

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
def test_options_reduce_on_the_workers(client, options, monkeypatch):
    monkeypatch.setattr("sumsq.sources.dask.DaskSource.parts", None)  # the way rows would come here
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


def test_groups(client):
    fits = sumsq.fit_groups("y ~ x", dd.from_pandas(FRAME, npartitions=3), by="g")
    assert digits(fits.coef, sumsq.fit_groups("y ~ x", FRAME, by="g").coef) >= 14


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
