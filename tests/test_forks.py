"""polars in a forked child: a result if the parent never ran it, and otherwise a prompt error."""

import sys

import pytest
from processes import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")

IN_A_CHILD = """
import os, signal
import polars as pl

HEIGHTS = "examples/heights.csv"
{parent}
if (child := os.fork()) == 0:
    signal.alarm(90)
    import sumsq
    try:
        print({child}, flush=True)
    except sumsq.SumsqError as error:
        print(error, flush=True)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""
FILE_FIT = "round(sumsq.fit('son ~ father', HEIGHTS).coef[1], 4)"


@pytest.mark.parametrize("parent", [f"import sumsq; {FILE_FIT}", "pl.read_csv(HEIGHTS)"])
def test_a_file_in_the_child_of_a_parent_that_ran_polars(parent):
    assert "spawn" in run(IN_A_CHILD.format(parent=parent, child=FILE_FIT))


def test_a_parent_that_only_read_a_schema(tmp_path):
    import polars as pl

    path = str(tmp_path / "a.parquet")
    pl.DataFrame({"x": [1, 2, 3], "y": [2, 3, 5]}).write_parquet(path)
    # A thread that has only just started has not yet taken the name that it is known by.
    parent = f"import sumsq, time; pl.read_parquet_schema({path!r}); time.sleep(2)"
    assert "spawn" in run(IN_A_CHILD.format(parent=parent, child=f"sumsq.fit('y ~ x', {path!r})"))


@pytest.mark.parametrize("parent", ["", "import sumsq; sumsq.fit([1, 2, 3], [2, 3, 5])"])
def test_a_file_in_the_child_of_a_parent_that_did_not(parent):
    assert run(IN_A_CHILD.format(parent=parent, child=FILE_FIT)) == "0.5141\n"


def test_arrays_and_their_tables_need_no_threads_of_polars():
    child = "sumsq.fit([1, 2, 3], [2, 3, 5]).table().height"
    assert run(IN_A_CHILD.format(parent="pl.read_csv(HEIGHTS)", child=child)) == "2\n"


@pytest.mark.parametrize(
    ("data", "formula"),
    [
        ("sumsq.read(HEIGHTS)", "son ~ father"),
        ("pl.scan_csv(HEIGHTS)", "son ~ father"),
        ("pl.DataFrame({'y': [1, 2, 4, 9], 'g': list('abab')})", "y ~ g"),
    ],
)
def test_sources_that_the_parent_made(data, formula):
    parent = f"import sumsq; pl.read_csv(HEIGHTS); data = {data}"
    assert "spawn" in run(IN_A_CHILD.format(parent=parent, child=f"sumsq.fit({formula!r}, data)"))


def test_a_table_with_a_missing_label():
    parent = """
import numpy as np
from sumsq.sources.base import Labels
from sumsq.sources.output_frames import make_table
pl.read_csv(HEIGHTS)
"""
    child = "make_table({'g': Labels(np.array([0, -1]), ['a'])}, 'polars')['g'].to_list()"
    assert run(IN_A_CHILD.format(parent=parent, child=child)) == "['a', None]\n"
