"""Levels that differ in type between batches are those of the joined frame."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import sumsq

CASES = {
    "text": ([1, 2, 3], ["1", "2", "3A"], ["1", "2", "3", "3A"]),
    "text order": ([2, 10, 1], ["2", "x", "10"], ["1", "10", "2", "x"]),
    "floats": ([1.0, 1.5, 2.0], ["1", "1.5", "b"], ["1", "1.5", "2", "b"]),
    "booleans": ([True, False, True], [0, 1, 2], [0, 1, 2]),
    "dates": (
        [date(2020, 1, d) for d in (1, 2, 3)],
        ["2020-01-01", "2020-01-02", "later"],
        ["2020-01-01", "2020-01-02", "2020-01-03", "later"],
    ),
    "times": (
        [date(2020, 1, d) for d in (1, 2, 2)],
        [datetime(2020, 1, 1), datetime(2020, 1, 2), datetime(2020, 1, 2, 6)],
        [datetime(2020, 1, 1), datetime(2020, 1, 2), datetime(2020, 1, 2, 6)],
    ),
}


@pytest.fixture(params=[(case, step) for case in CASES for step in (1, -1)], ids=str)
def split(request, tmp_path):
    """Two frames, their files, the joined frame and its levels."""
    (*keys, levels), random = CASES[request.param[0]], np.random.default_rng(0)
    frames = [
        pl.DataFrame({"k": cells * 4, "x": random.normal(size=12), "y": random.normal(size=12)})
        for cells in keys[:: request.param[1]]
    ]
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for frame, path in zip(frames, paths, strict=True):
        frame.write_parquet(path)
    joined = pl.concat(frames, how="vertical_relaxed")
    if joined["k"].dtype == pl.String:
        joined = joined.with_columns(pl.col("k").str.strip_suffix(".0"))
    return frames, paths, joined, levels


def test_terms(split):
    frames, paths, joined, levels = split
    formula = "y ~ C(k) * x"
    expected = sumsq.fit(formula, joined)
    first, second = (sumsq.Accumulator(formula).update(frame) for frame in frames)
    exact = sumsq.fit(formula, paths, exact=True)
    for fit in (sumsq.fit(formula, paths, cov="HC1"), exact, first.merge(second).fit()):
        assert fit.names[1 : len(levels)] == [f"k[{level}]" for level in levels[1:]]
        np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-12)
        np.testing.assert_allclose(fit.predict(paths), expected.predict(joined), rtol=1e-11)


def test_clusters(split):
    _, paths, joined, levels = split
    fit, expected = (sumsq.fit("y ~ x", data, cluster="k") for data in (paths, joined))
    assert list(fit.covariance.n_clusters) == [len(levels)]
    np.testing.assert_allclose(fit.se, expected.se, rtol=1e-12)


@pytest.mark.parametrize("held_bytes", [0, 1 << 20])
def test_groups(split, held_bytes, monkeypatch):
    _, paths, joined, levels = split
    monkeypatch.setattr("sumsq.design.holding._HELD_BYTES", held_bytes)
    fits, expected = (sumsq.fit_groups("y ~ x", data, by="k") for data in (paths, joined))
    assert list(fits.keys) == levels
    np.testing.assert_allclose(fits.coef, expected.coef, rtol=1e-12)
    np.testing.assert_allclose(fits[levels[1]].coef, expected.coef[1], rtol=1e-12)
