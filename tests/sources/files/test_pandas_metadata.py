"""A frame that has gone through Parquet, Feather or Arrow gives the fit that it gave itself."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import ipc, parquet
from sources.files.loading import load, said

import sumsq
from sumsq.sources.files import read
from sumsq.sources.files.formats import arrow

pytestmark = pytest.mark.filterwarnings("ignore:.*with a missing cell")

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"y": RANDOM.normal(size=12), "x": RANDOM.normal(size=12)})
CATEGORIES = {
    "ordered": pd.Categorical(["hi", "lo", "mid", None] * 3, ["lo", "mid", "hi", "no"], True),
    "unordered": pd.Categorical(list("amz") * 4, list("zam")),
    "integers": pd.Categorical([30, 4, 100, None] * 3),
    "digits": pd.Categorical(["007", "1", "2"] * 4, ["2", "007", "1"]),
}


def through(route, frame):
    table = pa.table(frame)
    if route == "parquet" or route == "parquet table":
        parquet.write_table(table, "a", row_group_size=5)
    elif route == "feather":
        frame.to_feather("a", chunksize=5)
    elif route == "stream":
        with ipc.new_stream("a", table.schema) as stream:
            stream.write(table)
    else:
        return table if route == "table" else table.to_batches()[0]
    return parquet.read_table("a") if route == "parquet table" else "a"


@pytest.fixture(params=["parquet", "feather", "stream", "table", "batch", "parquet table"])
def route(request):
    return request.param


def assert_same_fit(formula, frame, data):
    expected, fit = sumsq.fit(formula, frame), sumsq.fit(formula, data)
    assert list(fit.names) == list(expected.names)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-13)
    np.testing.assert_allclose(expected.predict(data), expected.predict(frame), rtol=1e-13)


def test_a_stored_index_is_no_predictor(route):
    filtered = FRAME.iloc[[0, 1, 4, 5, 7, 11]]
    assert_same_fit("y ~ .", filtered, through(route, filtered))
    columns = FRAME.assign(a=np.arange(12) ** 2, b=list("uv") * 6)
    data = through(route, columns.set_index(["a", "b"]))
    assert_same_fit("y ~ .", FRAME, data)
    assert_same_fit("y ~ a + b", columns, data)


def test_the_index_of_a_dask_frame_is_no_predictor():
    import dask.dataframe

    dask.dataframe.from_pandas(FRAME, npartitions=2).to_parquet("d")
    assert_same_fit("y ~ .", FRAME, "d")


@pytest.mark.parametrize("kind", CATEGORIES)
def test_categories_keep_their_order(route, kind):
    frame = FRAME.assign(g=CATEGORIES[kind])
    assert_same_fit("y ~ x + g", frame, through(route, frame))


@pytest.mark.parametrize("route", ["feather", "table"])  # Parquet cannot hold these
@pytest.mark.parametrize(
    "g", [pd.cut(range(12), [-1, 2, 10, 20]), pd.Categorical([1, 2, 3] * 4, [3, 1, 2])]
)
def test_intervals_and_integers_in_an_order_of_their_own(route, g):
    frame = FRAME.assign(g=g)
    assert_same_fit("y ~ g", frame, through(route, frame))


def test_without_pyarrow_the_lost_order_is_said(monkeypatch):
    monkeypatch.setattr(arrow, "find_spec", lambda name: None)
    source = read(through("parquet", FRAME.assign(g=CATEGORIES["ordered"])))
    assert load(source)["g"][:4] == ["hi", "lo", "mid", None]
    assert "sumsq[arrow]" in said(source)


@pytest.mark.parametrize("route", ["parquet", "feather", "table"])
@pytest.mark.parametrize("frequency", ["M", "2M", "Q", "Q-MAR", "Y-JUN", "W", "W-WED", "D", "min"])
def test_periods_are_times(route, frequency):
    periods = pd.Series(pd.period_range("1969-11-30", periods=12, freq=frequency))
    frame = FRAME.assign(t=periods.mask(periods.index == 3))
    assert_same_fit("y ~ t", frame, through(route, frame))


def test_periods_through_polars():
    frame = FRAME.assign(t=pd.period_range("2020-01", periods=12, freq="M"))
    assert read(through("parquet", frame)).dates() == ["t"]
    assert_same_fit("y ~ t", frame, pl.scan_parquet("a"))


def test_int96_times_keep_their_years_and_others_their_nanoseconds():
    moments = [datetime(1500, 1, 1), datetime(9999, 1, 1)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    parquet.write_table(pa.table({"t": moments, "u": moments}), "a", **options)
    assert load(read("a"))["t"] == [(each - datetime(1970, 1, 1)).days for each in moments]
    parquet.write_table(pa.table({"t": pa.array([1], "timestamp[ns]")}), "b", store_schema=False)
    assert load(read("b"))["t"][0] * 86_400 * 10**9 == 1
