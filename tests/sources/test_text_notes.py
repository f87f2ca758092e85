"""Text that is read as something else is said to be, and what only looks like values is not."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sumsq
from sumsq.sources.files.formats import typed
from sumsq.sources.files.text import delimited, streams

Y = [2, 3, 5, 4, 7, 9]
TYPED = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "dask": lambda data: dd.from_pandas(pd.DataFrame(data), npartitions=6),
    "parquet": None,
}
everywhere = pytest.mark.parametrize("kind", [*TYPED, "csv"])
in_typed_sources = pytest.mark.parametrize("kind", TYPED)


@pytest.fixture
def source_of(kind, tmp_path):
    def make(cells):
        data = {"v": cells, "y": (Y * len(cells))[: len(cells)]}
        if TYPED.get(kind):
            return TYPED[kind](data)
        getattr(pl.DataFrame(data), f"write_{kind}")(path := tmp_path / "table")
        return path

    return make


def with_warnings(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments)
    return result, " ".join(str(each.message) for each in caught)


@everywhere
@pytest.mark.parametrize(
    "seasons",
    ["2009-10 2010-11 2011-12", "2010-11 2011-12 2012-13", "1998/99 1999/00 2000/01"],
)
def test_seasons_are_a_category(source_of, seasons):
    fit = sumsq.fit("y ~ 0 + v", source_of(seasons.split() * 2))
    assert fit.names == [f"v[{season}]" for season in seasons.split()]
    np.testing.assert_allclose(fit.coef, [3, 5, 7], rtol=1e-14)
    assert fit.predict(source_of(seasons.split()[1:2])) == pytest.approx([5])


@everywhere
@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ("2022-01,2022-02,2022-04", "Read months as their first days in 'v'."),
        ("Jan 2022,Feb 2022,Apr 2022", "Read months as their first days in 'v'."),
        ("13/01/2022,14/01/2022,16/01/2022", "Read dates with the day first in 'v'."),
        ("13 Jan 22,14 Jan 22,16 Jan 22", "Read two-digit years as 1950 to 2049 in 'v'."),
        ("2022-01-01,?,2022-01-04", "Read '?' as missing in 'v'."),
        ("1.5,-,2.5", "Read '-' as missing in 'v'."),
    ],
)
def test_frames_have_the_notes_of_files(source_of, cells, note):
    fit, said = with_warnings(sumsq.fit, "y ~ v", source_of(cells.split(",") * 2))
    assert fit.names == ["Intercept", "v"]
    assert said.count(note) == 1


@in_typed_sources
@pytest.mark.parametrize(
    ("cells", "values"),
    [("1.5 2.5", "numbers"), ("true false", "booleans"), ("2022-01-01 2022-01-05", "dates")],
)
def test_text_in_a_typed_source_is_not_silently_values(source_of, cells, values):
    source = source_of(cells.split() * 3)
    with pytest.warns(sumsq.SumsqWarning, match=rf"Read text as {values} in 'v'; C\(\)"):
        sumsq.fit("y ~ v", source)
    assert len(sumsq.fit("y ~ C(v)", source).names) == 2


@everywhere
def test_a_month_that_looks_like_a_season_stays_a_month(source_of, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2048)
    monkeypatch.setattr(streams, "MARGIN_BYTES", 256)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 256)
    monkeypatch.setattr(typed, "SLICE_CELLS", 200)
    monkeypatch.setattr(typed, "_SAMPLE_ROWS", 100)
    months = ["2000-01"] * 500 + ["2000-02"] * 100 + ["2001-02"] * 500
    fit, _ = with_warnings(sumsq.fit, "y ~ v", source_of(months))
    days = np.array(months, "M8[D]").astype(float)
    line = np.polyfit(days, (Y * 200)[:1100], 1)
    np.testing.assert_allclose(fit.coef, line[::-1], rtol=1e-8)
    predicted, _ = with_warnings(fit.predict, source_of(["2001-02"]))
    assert predicted == pytest.approx([np.polyval(line, days[-1])])


@in_typed_sources
@pytest.mark.parametrize("third", ["none", "None", "-", "?"])
def test_a_third_answer_beside_true_and_false_is_a_level(source_of, third, monkeypatch):
    monkeypatch.setattr(typed, "SLICE_CELLS", 4)
    fit = sumsq.fit("y ~ 0 + v", source_of(["true", "false", third] * 2))
    means = dict(zip(fit.names, fit.coef, strict=True))
    assert means == pytest.approx({"v[true]": 3, "v[false]": 5, f"v[{third}]": 7})


@in_typed_sources
def test_a_source_with_real_nulls_keeps_na_as_a_word(source_of):
    assert sumsq.fit("y ~ 0 + v", source_of(["NA", "", "EU"] * 2)).names == [
        "v[]",
        "v[EU]",
        "v[NA]",
    ]


@in_typed_sources
def test_a_first_word_does_not_hide_a_column_of_numbers(source_of):
    with pytest.raises(sumsq.SumsqError, match=r"mostly numbers, but row [01] .*has 'low'"):
        sumsq.fit("y ~ v", source_of(["low", "1.5", "2.5", "3.5", "4.5", "5.5"]))


def test_text_beside_a_frame_is_noted_too():
    y = ["1.5", "2.5", "?", "4", "7", "9"]
    for X in (pd.DataFrame({"x": Y}), dd.from_pandas(pd.DataFrame({"x": Y}), npartitions=2)):
        assert "Read '?' as missing in 'y'." in with_warnings(sumsq.fit, X, pd.Series(y))[1]
