import csv
import gzip
import io
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest
from sources.files.loading import as_list, batches, load, said

from sumsq.errors import SumsqError
from sumsq.sources.base import Request, Use
from sumsq.sources.files import read

ROWS = [f"{row},{row / 4},g{row % 3}" for row in range(2000)]
SAVERS = {
    "plain": (str.encode, {}),
    "gzip": (lambda text: gzip.compress(text.encode()), {}),
    "utf-16": (lambda text: text.encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.fixture(params=SAVERS)
def saved(request, opened, small_parts):
    save, options = SAVERS[request.param]
    return lambda lines: opened(save("\n".join(lines) + "\n"), **options)


def test_parts_cover_the_table_and_travel(saved):
    source = saved(["Title", "", "i,x,g", *ROWS, "", "Source: me"])
    parts = list(source.parts(Request((("x", Use.AUTO),))))
    assert len(parts) > 5
    assert sum(part.size for part in parts) == source.size
    copies = [pickle.loads(pickle.dumps(part))() for part in parts]
    values = [cell for batch in copies for cell in as_list(batch.columns["x", Use.AUTO])]
    assert values == [row / 4 for row in range(2000)]
    assert copies[-1].locate(copies[-1].rows - 1) == "line 2003 of 'a.csv'"


def test_parts_of_a_plain_file_hold_no_rows(opened):
    (part,) = opened("\n".join(["i,x,g", *ROWS])).parts(Request((("g", Use.AUTO),)))
    assert len(pickle.dumps(part)) < 2000


@pytest.mark.parametrize("stray", ["", '5" nail'])
def test_quoted_line_breaks_survive_every_cut(saved, stray):
    rng = random.Random(1)
    cells = [rng.choice(["a", "b\n1,2\n3,4\n", 'say "c"\n\n', ",\n,"]) for _ in range(1500)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("i", "g"), *enumerate(cells)])
    plain = stray or "a"
    source = saved([text.getvalue().replace(",a\n", f",{plain}\n") + "1500,z"])
    expected = [plain if cell == "a" else cell for cell in cells]
    assert load(source, "g", use=Use.TEXT)["g"] == [*expected, "z"]
    last = batches(source, "i")[-1]
    assert last.locate(last.rows - 1) == f"line {text.getvalue().count(chr(10)) + 1} of 'a.csv'"


@pytest.mark.parametrize("bad", [["1,2"], ["1,2,a,b"], ["1,2", "1,2,a,b"], ['1,2,"a'], ['1,"2,a"']])
@pytest.mark.parametrize("names", [("i",), ("i", "x", "g")])
def test_a_ragged_line_deep_in_the_file_is_named(saved, bad, names):
    with pytest.raises(SumsqError, match=r"line 1202 of 'a.csv'"):
        load(saved(["i,x,g", *ROWS[:1200], *bad, *ROWS[1200:]]), *names)


def test_empty_rows_are_counted_and_lines_stay_true(saved):
    source = saved(["i,x,g", *ROWS[:700], "", *ROWS[700:1400], ",,", " , , ", *ROWS[1400:]])
    places = [batch.locate(batch.rows - 1) for batch in batches(source, "i")]
    assert load(source, "i")["i"] == list(range(2000))
    assert source.notes() == ["Skipped 3 empty rows in 'a.csv'."]
    assert places[-1] == "line 2004 of 'a.csv'"


def test_the_totals_of_a_long_file_are_checked(saved):
    total = sum(range(2000))
    source = saved(["i,x,g", *ROWS, f"{total},{total / 4},Total"])
    assert load(source, "i")["i"] == list(range(2000))
    assert "totals" in said(source)


def test_a_late_fraction_after_thirty_thousand_integers(opened):
    rows = "".join(f"{row % 10},{1 + 2 * (row % 10)}\n" for row in range(30_000))
    source = opened("x,y\n" + rows + "0.5,2\n")
    assert load(source)["x"] == [row % 10 for row in range(30_000)] + [0.5]
    assert source.notes() == []


def test_a_cut_off_gzip_file_is_named(opened, small_parts):
    with pytest.raises(SumsqError, match=r"'a.csv.gz' past byte .* cut off"):
        load(opened(gzip.compress("\n".join(["i,x,g", *ROWS]).encode())[:-40], "a.csv.gz"))


@pytest.mark.parametrize("line", [2, 1500])
def test_undecodable_bytes_name_the_option(opened, small_parts, line):
    contents = "\n".join(["i,x,g", *ROWS[: line - 2], "1,2,é", *ROWS[line:]]).encode("cp1252")
    for options in ({}, {"encoding": "ascii"}):
        with pytest.raises(SumsqError, match=rf"line {line} of 'a.csv'.*encoding='cp1252'"):
            load(opened(contents, **options))
    assert "é" in load(opened(contents, encoding="cp1252"))["g"]


def test_a_changed_file_has_another_stamp_and_is_read_afresh(opened):
    source = opened("x,y\n1,2\n")
    stamp = source.stamp()
    Path("a.csv").write_text("y;x\n3;4\n5;6\n")
    assert source.stamp() != stamp
    assert load(source, "x") == {"x": [4, 6]}


def test_standard_input_serves_two_passes_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = """
import sys
from sumsq.sources.base import Request, Use
from sumsq.sources.files import read
source = read("-")
for _ in range(2):
    (part,) = source.parts(Request((("y", Use.AUTO),)))
    print(part().columns["y", Use.AUTO].values.tolist(), part().locate(1))
print({"numba", "pandas", "pyarrow", "scipy"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script]
    run = subprocess.run(command, input="x,y\n1,2\n3,4\n", capture_output=True, text=True)
    assert run.stdout.splitlines() == ["[2.0, 4.0] line 3 of standard input"] * 2 + ["set()"]
    assert not list(tmp_path.glob("sumsq-*"))


def test_paths_outlast_a_change_of_folder(opened, monkeypatch):
    source = opened("x,y\n1,2\n")
    monkeypatch.chdir("..")
    assert batches(source)[0].locate(0) == "line 2 of 'a.csv'"
    with pytest.raises(SumsqError, match=r"no file 'a.csv'"):
        read("a.csv")
