"""A pandas table with a row for each row of the data has that data's index."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import sumsq

rng = np.random.default_rng(0)
WHOLE = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "g": [*"abc"] * 20})
WHOLE["t"] = rng.permutation(60)
FRAME = WHOLE[WHOLE.g != "b"]
INDEXES = {
    "filtered": FRAME.index,
    "repeated": pd.Index([*"pqrs"] * 10, name="firm"),
    "levels": pd.MultiIndex.from_product([[2, 1], range(20)], names=["firm", "year"]),
}


def leverage(x):
    return 1 / len(x) + (x - x.mean()) ** 2 / ((x - x.mean()) ** 2).sum()


@pytest.fixture(params=INDEXES)
def frame(request):
    return FRAME.set_axis(INDEXES[request.param])


def test_intervals(frame):
    for fit in (sumsq.fit("y ~ x", WHOLE), sumsq.fit("y ~ x", WHOLE.to_dict("list"))):
        for new in (frame, frame.x):
            table = fit.predict(new, interval="confidence")
            pd.testing.assert_series_equal(
                table["fit"], fit.coef[0] + fit.coef[1] * frame.x, check_names=False
            )
        assert type(fit.predict(frame)) is np.ndarray


def test_one_row_keeps_its_label():
    table = sumsq.fit("y ~ x + g", WHOLE).predict(FRAME.loc[5], interval="prediction")
    assert table.index.tolist() == [5]


def test_influence(frame, tmp_path):
    sumsq.fit("y ~ x", frame.to_dict("list")).save(tmp_path / "model.json")
    loaded = sumsq.load(tmp_path / "model.json")
    for table in (
        sumsq.fit("y ~ x", frame).influence(),
        sumsq.fit(frame[["x"]], frame.y).influence(),
        sumsq.fit(frame.x, frame.y, weights=np.ones(40)).influence(),
        sumsq.fit(frame[["x"]], frame[["y", "t"]])["t"].influence(),
        loaded.influence(frame),
        loaded.influence((frame.x, frame.y)),
    ):
        pd.testing.assert_series_equal(table.leverage, leverage(frame.x), check_names=False)
        assert table.index.names == frame.index.names


def test_groups_and_windows(frame):
    table = sumsq.fit_groups("y ~ x", frame, by="g")["c"].influence()
    expected = leverage(frame.x[frame.g == "c"])
    pd.testing.assert_series_equal(table.leverage, expected, check_names=False)
    last = int(np.argmax(frame.t))
    table = sumsq.fit_rolling("y ~ x", frame, window=8, order="t")[last].influence()
    expected = leverage(frame.sort_values("t").x[-8:])
    pd.testing.assert_series_equal(table.leverage, expected, check_names=False)


def test_a_term_of_the_windows_table_aligns_with_the_frame(frame):
    fits = sumsq.fit_rolling("y ~ x", frame, window=8)
    slopes = frame.y.rolling(8).cov(frame.x) / frame.x.rolling(8).var()
    for table in (fits.table(), pickle.loads(pickle.dumps(fits)).table()):
        pd.testing.assert_series_equal(table[table.term == "x"].coef, slopes, check_names=False)


def test_dask():
    remote = dd.from_pandas(WHOLE, npartitions=4)
    remote = remote[remote.g != "b"]
    fit = sumsq.fit("y ~ x", remote)
    pd.testing.assert_series_equal(fit.influence().leverage, leverage(FRAME.x), check_names=False)
    assert fit.predict(remote, interval="confidence").index.equals(FRAME.index)
    table = sumsq.fit_groups("y ~ x", remote, by="g")["c"].influence()
    expected = leverage(FRAME.x[FRAME.g == "c"])
    pd.testing.assert_series_equal(table.leverage, expected, check_names=False)
    assert sumsq.fit_rolling("y ~ x", remote, window=8).table().index[::2].equals(FRAME.index)
