import os
import pickle
import threading
from datetime import date, datetime
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from sources.files.loading import batches, load, said

from sumsq.errors import SumsqError
from sumsq.sources.base import Request, Use
from sumsq.sources.files import read

FRAME = pl.DataFrame({"x": np.arange(1200) / 8, "^g.*$": ["a", "b", None] * 400})


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def workbook(**sheets):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place + 1, 1, row)


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_typed_files(write, small_parts):
    getattr(FRAME, write)("a [1]")
    source = read("a [1]")
    assert (source.rows, source.notes()) == (1200, [])
    assert load(source) == FRAME.to_dict(as_series=False)
    parts = pickle.loads(pickle.dumps(list(source.parts(Request((("X", Use.AUTO),))))))
    assert sum(part.size for part in parts) == source.size
    last = parts[-1]()
    assert last.locate(last.rows - 1) == "row 1200 of 'a [1]'"


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.xlsx"])
@pytest.mark.parametrize("kept", [slice(0, 300), slice(0, -9), slice(50, None)])
def test_a_cut_off_binary_file_is_named(name, kept):
    FRAME.write_parquet("a.parquet")
    FRAME.write_ipc("a.arrow")
    workbook(data=[["x"], [1]])
    Path(name).write_bytes(Path(name).read_bytes()[kept])
    with pytest.raises(SumsqError, match=f"'{name}'.*corrupt"):
        load(read(name))


def test_a_sheet_keeps_its_digits_and_loses_its_trimmings():
    rows = [["a", 0.1234567890123, date(2021, 3, 4)], ["b", 1e-20, datetime(1970, 1, 1, 12)]]
    workbook(blank=[], data=[["Report"], [], ["g", "x", "t"], *rows, ["Source: me"]])
    source = read("a.xlsx")
    expected = {"g": ["a", "b"], "x": [0.1234567890123, 1e-20], "t": [18690, Fraction(1, 2)]}
    assert load(source) == expected
    assert "Read the sheet 'data'" in said(source)
    (part,) = pickle.loads(pickle.dumps(list(source.parts(Request((("x", Use.AUTO),))))))
    assert part().locate(1) == "row 6 of sheet 'data' in 'a.xlsx'"


def test_a_cover_sheet_is_passed_over():
    workbook(cover=[["Exported"], [2024]], data=[["x", "y"], [1, 2], [3, 4]])
    assert load(read("a.xlsx")) == {"x": [1, 3], "y": [2, 4]}


def test_sheets_are_chosen_by_name_or_position():
    workbook(one=[["x"], [1]], two=[["x"], [2]])
    assert [load(read("a.xlsx", sheet=sheet))["x"] for sheet in ("two", 1, "1")] == [[2]] * 3
    with pytest.raises(SumsqError, match=r"'a.xlsx'.*no sheet 'tow'"):
        read("a.xlsx", sheet="tow")


def test_text_in_a_sheet_never_changes_its_true_numbers():
    workbook(data=[["x", "y"], [1.234, 1], ["1,5", 2], ["1.234", 3]])
    with pytest.raises(SumsqError, match="decimal="):
        load(read("a.xlsx"))
    assert load(read("a.xlsx", decimal=","))["x"] == [1.234, 1.5, 1234]


def test_files_match_by_name_in_natural_order():
    save("d/part-2.csv", "x,y\n1,2\n")
    save("d/part-3.csv", "x,y\n")
    save("d/part-10.csv", "Y;other;X\n4,5;a;3\n")
    save("d/_SUCCESS", "")
    pl.DataFrame({"y": [6], "x": [None]}).write_parquet("d/part-11.parquet")
    listed = [Path(f"d/part-{each}") for each in ("2.csv", "3.csv", "10.csv", "11.parquet")]
    for path in ("d", "d/*", listed):
        assert load(read(path)) == {"x": [1, 3, None], "y": [2, 4.5, 6]}


def test_a_file_that_lacks_a_column_is_named():
    save("a.csv", "x,y\n1,2\n")
    save("b.csv", "x,z\n1,2\n")
    with pytest.raises(SumsqError, match=r"'b.csv'.*no column 'y'"):
        load(read("*.csv"))


@pytest.mark.parametrize(("first", "second"), [([1], ["a"]), (["a"], [1]), ([date.min], [1])])
@pytest.mark.parametrize("write", ["write_parquet", "write_csv"])
def test_a_column_has_one_kind_in_all_files(first, second, write):
    getattr(pl.DataFrame({"x": [1], "v": first}), write)("a")
    getattr(pl.DataFrame({"x": [1], "v": second}), write)("b")
    with pytest.raises(SumsqError, match=r"'v'.* of 'b'"):
        load(read(["a", "b"]))


def test_times_have_one_unit_in_all_files():
    pl.DataFrame({"t": [date(1970, 1, 2), None]}).write_parquet("a")
    pl.DataFrame({"t": [datetime(1970, 1, 1, 6)]}, {"t": pl.Datetime("ns")}).write_parquet("b")
    save("c", "t\n1970-01-03\n")
    source = read(["a", "b", "c"])
    assert load(source) == {"t": [1, None, Fraction(1, 4), 2]}
    assert len({batch.columns["t", Use.AUTO].ticks_per_day for batch in batches(source)}) == 1
    assert source.dates() == ["t"]


@pytest.mark.parametrize("path", ["d", "d/**/*.csv"])
def test_hive_partitions_are_columns(path):
    save("d/year=2020/city=La%20Paz/0.csv", "x,y\n1,2\n3,4\n")
    save("d/year=2021/city=__HIVE_DEFAULT_PARTITION__/0.csv", "x,y\n5,6\n")
    partitions = {"year": [2020, 2020, 2021], "city": ["La Paz", "La Paz", None]}
    assert load(read(path)) == {"x": [1, 3, 5], "y": [2, 4, 6], **partitions}
    assert load(read(path), "year", "city", use=Use.LABEL) == partitions


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_named_pipe_serves_two_passes():
    os.mkfifo("pipe")
    threading.Thread(target=save, args=("pipe", "x,y\n1,2\n"), daemon=True).start()
    source = read("pipe")
    assert load(source) == load(source) == {"x": [1], "y": [2]}


@pytest.mark.parametrize(
    ("path", "cause"),
    [("b.csv", "Did you mean 'a.csv'"), ("*.tsv", "No file matches"), ([], "empty"), (3, "path")],
)
def test_bad_paths(path, cause):
    save("a.csv", "x\n1\n")
    with pytest.raises(SumsqError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("encoding", "nope"), ("encoding", "hex"), ("separator", ",,"), ("decimal", ";")],
        *[("date_format", "dmy"), ("date_format", "%Q"), ("header", 1), ("skip_rows", -1)],
        *[("skip_footer", 1.5), ("na", [None]), ("sheet", "a")],
        *[("range", "9"), ("range", "9:3"), ("range", "C1:A4"), ("range", "A1:B2"), ("range", 3)],
        *[("percent", 1), ("totals", "no"), ("fill", "yes"), ("na_in", ["x"]), ("numbers", {})],
    ],
)
def test_bad_options_are_named(opened, name, value):
    with pytest.raises(SumsqError, match=f"{name}="):
        load(opened("x,y\n1,2\n", **{name: value}))
