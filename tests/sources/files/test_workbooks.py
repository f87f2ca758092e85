"""What a sheet has that text lacks: formats, formulas, merged cells and hidden sheets."""

import zipfile
from contextlib import contextmanager
from datetime import date, time
from fractions import Fraction

import pytest
import xlsxwriter
from sources.files.loading import load

from sumsq.errors import SumsqError
from sumsq.sources.files import read


@contextmanager
def sheet_of(*rows, **settings):
    with xlsxwriter.Workbook("a.xlsx", settings) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row)
        yield book, sheet


@pytest.mark.parametrize("form", ["[h]:mm:ss", "h:mm", 'd "days"'])
@pytest.mark.parametrize("date_1904", [False, True])
def test_durations_count_days(form, date_1904):
    days = [0, 30, 90.5, 180]
    rows = [[None, each] for each in days]
    with sheet_of(["t", "y"], *rows, date_1904=date_1904) as (book, sheet):
        sheet.write_column(1, 0, days, book.add_format({"num_format": form}))
    assert load(read("a.xlsx")) == {"t": days, "y": days}


def test_times_of_day_count_days():
    with sheet_of(["t", "y"], [None, 1], [None, 2]) as (book, sheet):
        sheet.write_column(1, 0, [time(0, 1), time(18)], book.add_format({"num_format": "h:mm"}))
    assert load(read("a.xlsx"))["t"] == [Fraction(1, 1440), Fraction(3, 4)]


@pytest.mark.parametrize("result", [0, ""])
def test_a_formula_without_a_result_is_refused(result):
    with sheet_of(["x", "y", "z"], [1, 2], [2, 3], [3, 5]) as (_, sheet):
        for row in (1, 2, 3):
            sheet.write_formula(row, 2, f"=2*A{row + 1}", None, result)
    assert load(read("a.xlsx"), "y") == {"y": [2, 3, 5]}
    with pytest.raises(SumsqError, match=r"'z' on row 2 of sheet 'Sheet1'.*never calculated"):
        load(read("a.xlsx"), "z")


def test_a_formula_with_a_result_is_read():
    with sheet_of(["x", "z"], [0], [2]) as (_, sheet):
        for row, result in ((1, 0), (2, 4)):
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, result)
    assert load(read("a.xlsx"))["z"] == [0, 4]


def test_merged_cells_fill_their_rows_and_keep_their_names():
    rows = [[], [], [None, "a", "b"], *([None, k, k * k] for k in range(6))]
    with sheet_of(*rows) as (_, sheet):
        for cells, value in {"A1:C1": "Trial 4", "A2:A3": "dose", "B2:C2": "response"}.items():
            sheet.merge_range(cells, value)
        sheet.merge_range("A4:A6", 5)
        sheet.merge_range("A7:A9", 10)
    source = read("a.xlsx")
    assert source.names == ["dose", "a", "b"]
    assert load(source, "dose") == {"dose": [5, 5, 5, 10, 10, 10]}


def test_a_hidden_sheet_is_read_only_by_name():
    with sheet_of(["x", "y"], [1, 2], [3, 4]) as (book, hidden):
        shown = book.add_worksheet("shown")
        shown.write_column(0, 0, ["x", 7, 8, 9])
        shown.activate()
        hidden.hide()
    assert load(read("a.xlsx")) == {"x": [7, 8, 9]}
    assert load(read("a.xlsx", sheet="Sheet1"), "x") == {"x": [1, 3]}


def test_per_cents_as_text_are_not_pooled_with_numbers():
    with sheet_of(["x", "y"], ["5%", 1], [None, 2]) as (book, sheet):
        sheet.write(2, 0, 0.1, book.add_format({"num_format": "0%"}))
    with pytest.raises(SumsqError, match="per cents beside plain numbers"):
        load(read("a.xlsx"))
    assert load(read("a.xlsx", percent="fraction"))["x"] == [0.05, 0.1]


@pytest.mark.parametrize("cells", ["D2:E4", "d2:e4", "$D$2:$E$4", "D:E", "D2:E"])
def test_a_range_takes_one_of_two_tables_side_by_side(cells):
    rows = [["x", "y"], [1, 2, None, "x", "y"], [2, 3, None, 7, 8], [3, 5, None, 9, 12], [4, 4]]
    with sheet_of(*rows):
        pass
    assert load(read("a.xlsx", range=cells)) == {"x": [7, 9], "y": [8, 12]}


def test_a_column_on_another_sheet_gets_the_way_there():
    with sheet_of(["a", "b"], [1, 2], [3, 4]) as (book, _):
        book.add_worksheet("later").write_column(0, 0, ["x", 7, 8, 9])
    with pytest.raises(SumsqError, match=r"sumsq.read\('a.xlsx', sheet='later'\)"):
        load(read("a.xlsx"), "x")


def test_an_ods_workbook_is_read_with_its_dates_before_1900():
    days = [date(year, 3, 1) for year in (1850, 1860, 1870)]
    rows = "".join(
        f'<table:table-row><table:table-cell office:value-type="date" office:date-value="{day}"/>'
        f'<table:table-cell office:value-type="float" office:value="{y}"/></table:table-row>'
        for day, y in zip(days, [2.5, 4, 7], strict=True)
    )
    table = f'<table:table table:name="S">{rows}</table:table>'
    with zipfile.ZipFile("a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f"<office:document-content>{table}</office:document-content>"
        )
    since_1970 = [(day - date(1970, 1, 1)).days for day in days]
    assert load(read("a.ods")) == {"x1": since_1970, "x2": [2.5, 4, 7]}


@pytest.mark.parametrize("form", ["yyyy-mm-dd", "h:mm"])
def test_a_negative_date_is_not_read_as_midnight(form):
    with sheet_of(["t", "y"], [None, -1], [None, 2], [None, 3]) as (book, sheet):
        sheet.write_column(1, 0, [0.5, -18_000, -9000], book.add_format({"num_format": form}))
    assert load(read("a.xlsx"), "y") == {"y": [-1, 2, 3]}
    with pytest.raises(SumsqError, match=r"'t' has a date before 1900.* row 3 of sheet"):
        load(read("a.xlsx"), "t")
