"""Cells that would give a wrong fit in silence are read for what they mean, or stop it."""

import gzip
import random
from datetime import date, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import BASE
from sources.files.loading import fitted, load, said

import sumsq
from sumsq.errors import SumsqError

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
ROWS = [f"{name},{x},{y}" for name, x, y in zip("ABCDEF", BASE["x"], BASE["y"], strict=True)]


@pytest.fixture
def column(opened):
    def save(cells, **options):
        rows = "".join(f'{row},"{cell}"\n' for row, cell in enumerate(cells))
        return opened("row,v\n" + rows, **options)

    return save


def table(*rows):
    return "\n".join(["shop,x,y", *rows, ""])


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS[:2], "World,21,30", *ROWS[2:]],
        [*ROWS[:2], "Total,21,30", *ROWS[2:]],
        ["Yhteensä,21,30", *ROWS],
        [*ROWS[:3], "North,6,10", *ROWS[3:], "South,15,20", "All,21,30"],
        ["North,6,10", *ROWS[:3], "South,15,20", *ROWS[3:]],
        [*ROWS[:3], ",6,10", *ROWS[3:], ",15,20"],
        [*ROWS, "Sum,21,30", "Mean,3.5,5", "Min,1,2", "Max,6,9", "SD,1.87,2.61"],
        [*ROWS[:3], "Average,2,3.33", *ROWS[3:], "Average,5,6.67"],
    ],
)
def test_totals_go_wherever_they_stand(opened, rows):
    source = opened(table(*rows))
    assert load(source, "x", "y") == BASE
    assert "of totals" in said(source)
    assert len(load(opened(table(*rows), totals="keep"), "x")["x"]) == len(rows)


def test_sums_below_bare_numbers_go(opened):
    assert load(opened("x,y\n" + "".join(row[2:] + "\n" for row in ROWS) + "21,30\n")) == BASE


@pytest.mark.parametrize("place", range(6))
@pytest.mark.parametrize("name", ["Total", "TotalEnergies", "Average", "Max"])
def test_a_company_stays(opened, name, place):
    rows = [name + row[1:] if k == place else row for k, row in enumerate(ROWS)]
    try:
        assert load(opened(table(*rows)), "x", "y") == BASE
    except SumsqError as error:  # the largest row, with that label
        assert (name, place) == ("Total", 5) and "totals='keep'" in str(error)


def test_a_level_that_sums_the_others_goes(opened):
    rng = random.Random(0)
    men, women = (
        [(rng.randint(900, 9999), rng.randint(900, 9999)) for _ in range(9)] for _ in "mf"
    )
    both = [(a + c, b + d) for (a, b), (c, d) in zip(men, women, strict=True)]
    groups = {"Both sexes": both, "Men": men, "Women": women}
    rows = [f"{sex},{x},{y}" for sex, pairs in groups.items() for x, y in pairs]
    assert set(load(opened(table(*rows)))["shop"]) == {"Men", "Women"}


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("run", [3, 700])
def test_subtotals_of_a_long_file(opened, small_parts, run, is_packed):
    rows, values = [], [1000 + 37 * k % 911 for k in range(2100)]
    for start in range(0, len(values), run):
        part = values[start : start + run]
        rows += [f"s{v},{v},{v % 7}" for v in part]
        rows.append(f"Subtotal,{sum(part)},{sum(v % 7 for v in part)}")
    text = table(*rows).encode()
    contents = gzip.compress(text) if is_packed else text
    try:
        assert load(opened(contents), "x")["x"] == values
    except SumsqError as error:  # the end of a compressed file comes too late to tell
        assert is_packed and run > 3 and "totals='drop'" in str(error)
    assert load(opened(contents, totals="drop"), "x")["x"] == values


def ordinary_column(rng, rows):
    kinds = [
        lambda: rng.normal(size=rows).round(2),
        lambda: rng.lognormal(0, 2, rows).round(1),
        lambda: rng.poisson(2, rows),
        lambda: rng.integers(0, 2, rows),
        lambda: rng.choice([-1, 1], rows),
        lambda: rng.choice([-10, 0, 10, 20, 30], rows),
        lambda: rng.integers(-1, 30, rows),
        lambda: rng.integers(0, 100, rows),
        lambda: rng.integers(-999, 1000, rows),
        lambda: rng.integers(10**7, 10**8, rows),
        lambda: rng.choice([1.99, 4.99, 9.99, 19.99, 99.99], rows),
        lambda: np.arange(rows) + 1,
        lambda: 2 ** (np.arange(rows) % 30),
    ]
    return kinds[rng.integers(len(kinds))]()


def test_ordinary_columns_are_left_alone(opened):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        rows = rng.choice([12, 30, 200])
        data = {name: ordinary_column(rng, rows).tolist() for name in "xyz"[: rng.integers(2, 4)]}
        if seed % 2:
            data["g"] = rng.choice(["north", "south", "east", "west"], rows).tolist()
        source = opened(pl.DataFrame(data).write_csv())
        assert (load(source), source.notes()) == (data, []), seed


@pytest.mark.parametrize("code", ["-999", "-9999", "-99.99", "-9.99"])
def test_negative_nines_are_missing(column, code):
    source = column([2, 3, code, 4, 7, 9])
    assert load(source)["v"] == [2, 3, None, 4, 7, 9]
    assert f"Read {code} as missing" in said(source)
    assert load(column([2, 3, code], numbers="v"))["v"] == [2, 3, float(code)]


@pytest.mark.parametrize(
    "cells",
    [
        [1, 5, 99, 3, 2],
        [1, 5, 98, 99, 3, 2],
        [12.5, 31, 9999.9, 18],
        [0, 1, -9, 1, 0],
        [2, 3, -200, 4, -200, 7],
        [*range(50, 90), -1, -1],
    ],
)
def test_other_codes_stop_the_fit(column, cells):
    with pytest.raises(SumsqError, match=r"'v' may have a code.*If it is missing.*true value"):
        load(column(cells))


def test_codes_in_json_stop_it_too(opened):
    records = ",".join(f'{{"v": {v}}}' for v in (70, 49, -6666, 52, 61, -6666))
    with pytest.raises(SumsqError, match="na='-6666'"):
        load(opened(f"[{records}]", "a.json"))
    assert load(opened(f"[{records}]", "a.json", na=-6666))["v"] == [70, 49, None, 52, 61, None]


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        (["5%", "0.1", "15%"], "percent='fraction'"),
        (["$5", "€10", "$7"], "more than one currency"),
        (["5 kg", "300 g", "2 kg"], r"number\(v\).*C\(v\)"),
        (["5 kg", "6", "2 kg"], r"number\(v\)"),
        (["0-4", "5-9", "10-14"], r"number\(v\)"),
        (["30 s", "2 d", "3 d"], r"number\(v\)"),
        (["3:45", "4:10", "3:58"], "date_format='%M:%S'"),
        (["01022021", "03042021"], "date_format='%m%d%Y'"),
    ],
)
def test_what_has_two_meanings_stops_it(column, cells, remedy):
    with pytest.raises(SumsqError, match=remedy):
        load(column(cells))


@pytest.mark.parametrize(("early", "late"), [("5%", "0.1"), ("0.1", "5%"), ("$5", "€5")])
def test_units_must_agree_between_blocks(column, small_parts, early, late):
    with pytest.raises(SumsqError, match="'v' has"):
        load(column([early] * 1500 + [late] * 1500))


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["09:00:00", "23:59:59.5", "720:00:00"], [32_400, 86_399.5, 2_592_000]),
        (["9:00", "10:30", "17:45"], [32_400, 37_800, 63_900]),
        (["12:07 am", "12:07 PM", "1:00 pm"], [420, 43_620, 46_800]),
        (["3:45.5", "4:10", "-0:01.25"], [225.5, 250, -1.25]),
    ],
)
def test_clock_times_count_days(column, cells, seconds):
    assert load(column(cells))["v"] == [Fraction(each) / 86_400 for each in seconds]
    fit = sumsq.fit("y ~ 0 + v", {"v": cells, "y": seconds})
    assert fit.coef == pytest.approx([86_400], rel=1e-14)


@pytest.mark.parametrize(
    ("pattern", "step"), [("%Y%m%d", 1), ("%d%m%Y", 5), ("%Y%m%d%H", 1), ("%Y%m%d%H%M%S", 1)]
)
def test_dates_in_digits(column, pattern, step):
    days = [date(2021, 12, 29) + timedelta(step * k) for k in range(6)]
    cells = [day.strftime(pattern) for day in days]
    assert load(column(cells))["v"] == [(day - date(1970, 1, 1)).days for day in days]
    assert load(column(cells, numbers="V"))["v"] == list(map(int, cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["196910", "197001", "197004", "197007"],
        ["1969Q4", "1970-Q1", "1970 q2", "Q3 1970"],
        ["1969M10", "1970M01", "1970 APR", "1970 July"],
    ],
)
def test_months_and_quarters_are_their_first_days(column, cells):
    assert load(column(cells))["v"] == [-92, 0, 90, 181]


@pytest.mark.parametrize("cells", [["10mg", "20mg", "40mg"], ["2020Q1", "2020Q2", "2020Q3"]])
def test_levels_that_recur_stay_a_category(column, cells):
    assert load(column(cells * 2))["v"] == cells * 2


@pytest.mark.parametrize("kind", ["dict", "pandas", "polars", "csv", "parquet"])
@pytest.mark.parametrize("exact", [False, True])
def test_number_takes_what_a_cell_begins_with(kind, exact):
    data = {"x": ["1 kg", "2 b", "$3", "4.0K", "5-9", "6", "NA"], "y": [*BASE["y"], 1]}
    source = {"pandas": pd.DataFrame, "dict": dict}.get(kind, pl.DataFrame)(data)
    if kind in ("csv", "parquet"):
        getattr(source, f"write_{kind}")(source := "table")
    with pytest.raises(SumsqError, match=r"number\(x\)"):
        sumsq.fit("y ~ x", source)
    fit = sumsq.fit("y ~ number(x)", source, exact=exact)
    assert fit.coef == pytest.approx([2 / 5, 46 / 35], rel=1e-14)
    fit.save("model.json")
    assert sumsq.load("model.json").predict({"x": ["4 kg"]}) == pytest.approx([198 / 35])
    assert fit.plot().axes


def test_versions_stay_apart(opened):
    fit, _ = fitted("y ~ 0 + C(v)", opened("v,y\n1.1,1\n1.10,5\n1.1,3\n1.2,4\n1.10,7\n"))
    assert dict(zip(fit.names, fit.coef, strict=True)) == {"v[1.1]": 2, "v[1.10]": 6, "v[1.2]": 4}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([5, 6, 7, 8, 9], [77, 99]),
        ([0, 3, 10], [77, 88]),
        ([120, 180, 240], [7777, 9999]),
        ([10, 50, 100], [-9, -8, -1]),
        ([31000, 45000, 98000], [-666666666]),
        ([-3.5, 11.2, 20.4], [7999]),
        ([-3.5, 11.2, 20.4], [-32768]),
        ([-3.5, 11.2, 20.4], [-200, -200]),
        ([11.2, 20.4], [9.96921e36]),
        ([0, 1600, 16000, 24000], [-9900]),
        ([0, 0, *range(7, 200, 8)], [-1] * 5),
    ],
)
def test_codes_of_surveys_and_instruments_stop_a_fit(column, values, codes):
    with pytest.raises(SumsqError, match="code for missing values") as caught:
        load(column(values + codes))
    assert all(f"'{code:.15g}'" in str(caught.value) for code in codes)
    assert load(column(values + codes, na=codes), "v")["v"] == values + [None] * len(codes)


@pytest.mark.parametrize("values", [[2, 5, 11, 77], [1e18, 4e19, 2e21], [-100, -100, -30, 20, 90]])
def test_values_that_only_resemble_codes_stay(column, values):
    assert load(column(values), "v")["v"] == values


@pytest.mark.parametrize("on_top", [["Nation", "East", "West"], ["Kingdom", "Mainland"], ["All"]])
def test_levels_of_totals_above_their_parts_go(opened, on_top):
    parts = np.random.default_rng(1).integers(1000, 9999, (30, 2))
    sums = {"East": parts[:12], "West": parts[12:], "Mainland": parts[2:]}
    rows = [(name, *sums.get(name, parts).sum(axis=0)) for name in on_top]
    rows += [(f"District {chr(65 + k)}", x, y) for k, (x, y) in enumerate(parts)]
    if on_top == ["All"]:
        rows[5] = ("Suppressed", "..", "..")
    source = opened(table(*(",".join(map(str, row)) for row in rows)))
    assert len(load(source, "x")["x"]) == len(parts)


@pytest.mark.parametrize(
    ("pattern", "step"),
    [
        ("%b-%y", 31),
        ("%m/%Y", 31),
        ("%Y%m%d:0000", 1),
        ("%a %b %d 00:00:00 %Y", 1),
        ("%d %b %y", 400),
    ],
)
def test_dates_in_rarer_forms(opened, pattern, step):
    days = [date(1955, 1, 1) + timedelta(step * k) for k in range(20)]
    days = [day.replace(day=1) if step == 31 else day for day in days]
    rows = "".join(f"{day.strftime(pattern)},{(day - date(1970, 1, 1)).days}\n" for day in days)
    assert list(sumsq.fit("y ~ d", opened("d,y\n" + rows)).coef) == pytest.approx([0, 1], abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        ([f"23/01/{day:02}" for day in range(3, 20)], "date_format='%y/%m/%d'"),
        ([f"FY{year}" for year in range(1985, 1999)], r"C\(v\)"),
        ([f"Jan-{day:02}" for day in range(1, 20)], r"C\(v\)"),
        (
            [
                f"{month} {year}"
                for year in (2018, 2019)
                for month in ("Jan", "Feb", "März", "Apr", "Mai")
            ],
            "language",
        ),
    ],
)
def test_cells_of_an_unknown_form_stop_a_fit(column, cells, remedy):
    with pytest.raises(SumsqError, match=remedy):
        load(column(cells))


def test_what_follows_the_figures_keeps_its_meaning(opened):
    source = opened(
        "temp,volume,amount,x\n273K,273K,44.5-,1.5D+01\n280K,280K,2.5,2.5D+01\n290K,3K,1,1.0D+01\n"
    )
    assert load(source) == {
        "temp": [273, 280, 290],
        "volume": [273_000, 280_000, 3000],
        "amount": [-44.5, 2.5, 1],
        "x": [15, 25, 10],
    }


def test_a_table_goes_on_past_a_page_break(opened):
    source = opened(table(*ROWS[:3], "", "Page 2 of 2", "shop,x,y", *ROWS[3:]))
    assert load(source, "x", "y") == BASE


def test_rows_of_coverage_are_no_data(opened):
    lines = (
        f" {year} 0.{k}1 0.{k}2 0.{k}3 0.{k}5\n {year}   60   61   62\n"
        for k, year in enumerate(range(1985, 1991))
    )
    assert load(opened("".join(lines)), "x1")["x1"] == list(range(1985, 1991))


@pytest.mark.parametrize(
    "standards",
    [[0, 5, 10, 15, 20, 50], [50, 20, 15, 10, 5, 0], [0, 1, 5, 10, 20, 25, 40, 100]],
)
@pytest.mark.parametrize("replicates", [1, 3])
def test_a_top_standard_that_adds_up_by_design_stays(opened, standards, replicates):
    noise = np.random.default_rng(replicates).normal(0, 0.001, (6, len(standards), replicates))
    for errors in noise:
        readings = (np.c_[standards] / max(standards) / 2 + errors).round(3).tolist()
        rows = [[f"S{k}", x, *readings[k]] for k, x in enumerate(standards)]
        lines = [["name", "x", *"abc"[:replicates]], *rows]
        source = opened("".join(",".join(map(str, line)) + "\n" for line in lines))
        assert load(source, "x")["x"] == standards


def test_a_nameless_total_of_standards_goes(opened):
    rows = "A,0,0.002", "B,5,0.051", "C,10,0.103", "D,15,0.149", "E,20,0.201", ",50,0.506"
    assert load(opened(table(*rows)), "x")["x"] == [0, 5, 10, 15, 20]


def test_a_top_standard_is_kept_with_a_warning_and_can_be_dropped(opened):
    rows = "A,0,0.002", "B,5,0.051", "C,10,0.103", "D,15,0.149", "E,20,0.201", "F,50,0.506"
    source = opened(table(*rows))
    assert load(source, "x")["x"] == [0, 5, 10, 15, 20, 50]
    assert "totals='drop'" in said(source)
    assert load(opened(table(*rows), totals="drop"), "x")["x"] == [0, 5, 10, 15, 20]


@pytest.mark.parametrize("step", [12.5, -5])
def test_standards_in_multiples_of_a_step_stay(opened, step):
    standards = [step * k for k in (0, 1, 2, 3, 4, 10)]
    readings = [0.002, 0.051, 0.103, 0.149, 0.201, 0.506]
    rows = (f"{name},{x},{y}" for name, x, y in zip("ABCDEF", standards, readings, strict=True))
    assert load(opened(table(*rows)), "x")["x"] == standards


@pytest.mark.parametrize("on_top", [False, True])
def test_a_total_of_a_hundred_per_cent_goes(opened, on_top):
    counts = [167, 270, 412, 70, 315]
    rows = [f"{name},{n},{100 * n / 1234:.1f}" for name, n in zip("ABCDE", counts, strict=True)]
    rows.insert(0 if on_top else len(rows), "Country,1234,100.0")
    assert load(opened(table(*rows)), "x")["x"] == counts


def test_a_round_total_of_measured_parts_goes(opened):
    parts = [135, 219, 334, 57, 255]
    rows = (f"{name},{x}\n" for name, x in zip("ABCDEF", [*parts, 1000], strict=True))
    assert load(opened("shop,x\n" + "".join(rows)), "x")["x"] == parts
