"""Tables in memory as sources, and results as tables."""

import subprocess
import sys
from datetime import date

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sumsq.errors import SumsqError
from sumsq.sources.base import Labels, Request, Use
from sumsq.sources.opening import extended, open_source, table_source
from sumsq.sources.output_frames import make_table
from sumsq.sources.pandas_index import require_same_index

KINDS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pyarrow": lambda data: pa.Table.from_batches(
        pa.table(data).to_batches(3) or [], _schema(data)
    ),
    "record batch": pa.record_batch,
    "records": lambda data: pd.DataFrame(data).to_records(index=False),
    "narwhals": lambda data: narwhals.from_native(pl.DataFrame(data)),
}
DATA = {"x": [0.5 * i for i in range(10)], "g": list("abcabcabca")}


def _schema(data):
    return pa.table(data).schema


@pytest.fixture(params=KINDS)
def source_of(request):
    return lambda data: open_source(KINDS[request.param](data))


def batches(source, *names, rows=4):
    request = Request(tuple((name, Use.AUTO) for name in names), rows=rows)
    return [part() for part in source.parts(request)]


def read(source, name, *others):
    found = []
    for batch in batches(source, name, *others):
        column = batch.columns[name, Use.AUTO]
        is_labels = isinstance(column, Labels)
        found += [column.levels[code] for code in column.codes] if is_labels else list(column[0])
    return found


def test_batches_cover_the_rows_in_order(source_of):
    source = source_of(DATA)
    assert list(source.names) == ["x", "g"]
    assert (read(source, "x"), read(source, "g")) == (DATA["x"], DATA["g"])
    found = batches(source, "x")
    assert max(batch.rows for batch in found) <= 4
    assert found[-1].locate(found[-1].rows - 1) == "row 9"
    assert sum(batch.rows for batch in batches(source)) == 10


def test_no_rows_give_one_empty_batch(source_of):
    assert [batch.rows for batch in batches(source_of({"x": np.empty(0)}), "x")] == [0]


def test_unknown_columns_are_named(source_of):
    source = source_of(DATA)
    assert (source.find("x"), source.find("X")) == ("x", None)
    with pytest.raises(SumsqError, match="no column 'X'"):
        read(source, "X")


def test_text_is_judged_on_the_whole_column(source_of):
    mostly_words = ["1", "2", "3", "4", *"abcdef"]
    assert read(source_of({"v": mostly_words}), "v") == mostly_words
    numbers = [None] * 4 + ["1"] * 5 + ["2.5"]
    assert read(source_of({"v": numbers}), "v")[4:] == [1] * 5 + [2.5]
    with pytest.raises(SumsqError, match="row 8 has 'a'"):
        read(source_of({"v": [*"12345678ab"]}), "v")


def test_dates_are_listed(source_of):
    assert source_of({"x": [1], "t": np.array([1], "M8[ms]")}).dates() == ["t"]
    assert open_source({"t": [None, date(2020, 1, 1)], "g": ["a", "b"]}).dates() == ["t"]


def test_extra_columns_follow_the_rows(source_of):
    source = extended(source_of(DATA), {"weights=": np.arange(10)})
    assert (list(source.names), source.find("weights=")) == (["x", "g"], "weights=")
    assert read(source, "weights=", "g") == read(source, "weights=") == list(range(10))
    assert read(source, "g", "weights=") == DATA["g"]
    for rows in (3, 11):
        with pytest.raises(SumsqError, match=f"'weights=' has {rows} rows, but 'data' has 10"):
            read(extended(source_of(DATA), {"weights=": [1] * rows}), "weights=", "x")


def test_each_pass_reads_the_callers_object_again():
    for data in ({"x": [1, 2]}, pd.DataFrame({"x": [1, 2]})):
        source = open_source(data)
        assert read(source, "x") == [1, 2]
        data["x"] = [3, 4]
        assert read(source, "x") == [3, 4]


def test_names_become_text_and_may_repeat_if_unused():
    source = open_source(pd.DataFrame([[1, 2, 3]], columns=[0, "a", "a"]))
    assert (source.library, read(source, "0")) == ("pandas", [1])
    with pytest.raises(SumsqError, match="More than one column is named 'a'"):
        read(source, "a")


def test_rows_that_do_not_match_are_refused():
    first, second = pd.Series([1, 2]), pd.Series([1, 2], index=[1, 0])
    for attempt in (
        lambda: open_source({"a": first, "b": second}),
        lambda: extended(open_source(first.to_frame()), {"b": second}),
        lambda: require_same_index(a=first, c=[1, 2], b=second),
    ):
        with pytest.raises(SumsqError, match=r"indexes of .* and 'b' disagree"):
            attempt()
    with pytest.raises(SumsqError, match="'b' has 1 row, but 'a' has 2"):
        open_source({"a": [1, 2], "b": [1]})
    with pytest.raises(SumsqError, match="Column 'b' is of type int"):
        open_source({"a": [1, 2], "b": 1})


def test_a_failing_query_is_reported():
    with pytest.raises(SumsqError, match="LazyFrame"):
        read(open_source(pl.LazyFrame(DATA).cast({"g": pl.Int64})), "g")


def test_other_things_are_not_frames():
    for data in ([1], np.ones((2, 2)), pd.Series([1]), None):
        assert table_source(data) is None


def test_plain_data_imports_no_frame_library():
    script = (
        "import sys; from sumsq.sources import base, opening\n"
        "source = opening.open_source({'g': ['a']})\n"
        "next(source.parts(base.Request((('g', base.Use.AUTO),))))()\n"
        "assert not {'pandas', 'polars', 'pyarrow', 'narwhals'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_tables_come_in_the_library_asked_for(library):
    codes, values = np.array([1, -1, 0]), np.array([1.5, np.nan, 2.0])
    columns = {
        "term": Labels(codes, ["a", "b"]),
        "key": Labels(np.array([0, 0, 1]), [1, 2.5]),
        "value": values,
        "name": ["p", "q", "r"],
    }
    table = make_table(columns, library)
    assert type(table).__module__.startswith(library)
    frame = narwhals.from_native(table)
    assert frame["term"].fill_null("?").to_list() == ["b", "?", "a"]
    assert (frame["key"].to_list(), frame["name"].to_list()) == ([1, 1, 2.5], columns["name"])
    assert np.shares_memory(frame["value"].to_numpy(), values)
