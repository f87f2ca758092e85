"""Tables that leave the command line for another program."""

import datetime
import io
import json
import os
import shlex
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from oracles import BASE, Exact
from polars.testing import assert_frame_equal

import sumsq
from sumsq.cli import main, stored_columns

AWKWARD = ["<script>", "$x_1$", "=1+1", "50% & up"]
# With one degree of freedom t is Cauchy, so its 50% interval is one standard error each way.
HALF = "--level 0.5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(BASE | {"k": ["=a"] * 3 + ["b,c"] * 3}).write_csv("a.csv")
    sumsq.fit("y ~ x", BASE).save("m.json")


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def printed(line):
    return pl.read_csv(io.StringIO(run(line).stdout))


def test_one_fit_as_csv_and_parquet():
    table = printed("fit a.csv 'y ~ x' --format csv --level 0.9")
    exact = list(Exact(BASE["x"], BASE["y"]).coef)
    assert table["coef"].to_list() == pytest.approx(exact, rel=1e-14)
    margin = 2.131846786326649 * table["se"].to_numpy()  # R's qt(0.95, 4)
    np.testing.assert_allclose(table["high"] - table["coef"], margin, 1e-12)
    assert run("fit a.csv 'y ~ x' -o t.parquet --level 0.9").stdout == ""
    assert_frame_equal(pl.read_parquet("t.parquet"), table)
    found = json.loads(run("fit a.csv 'y ~ x' --json --level 0.9").stdout)
    assert found["conf_int"] == table.select("low", "high").to_numpy().tolist()
    assert run("fit a.csv 'y ~ x' --level 0.9 --slopes x").stdout.count("90% intervals") == 2


def test_many_fits_have_tests_and_intervals():
    table = printed(f"fit a.csv 'y ~ x' --by k --format csv {HALF}")
    assert table.columns[:8] == ["k", "term", "coef", "se", "t", "p", "low", "high"]
    assert table.columns[8:] == ["r2", "adj_r2", "sigma", "nobs"]
    assert table["k"].to_list() == ["'=a", "'=a", "b,c", "b,c"]
    np.testing.assert_allclose(table["low"], table["coef"] - table["se"], 1e-12, 1e-12)
    found = json.loads(run(f"fit a.csv 'y ~ x' --by k --json {HALF}").stdout)
    assert np.array(found["conf_int"])[..., 1].ravel().tolist() == table["high"].to_list()
    assert np.ravel(found["p"]).tolist() == table["p"].to_list()
    run("fit a.csv 'y ~ x' --window 3 -o w.parquet")
    assert pl.read_parquet("w.parquet")["coef"].null_count() == 4


def test_names_stay_text():
    values = np.random.default_rng(0).normal(size=(5, 9))
    pl.DataFrame(dict(zip([*AWKWARD, "y"], values, strict=True))).write_csv("b.csv")
    terms = printed("fit b.csv -y y --format csv")["term"].to_list()[1:]
    assert all(name in term and term[0] != "=" for name, term in zip(AWKWARD, terms, strict=True))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o a.csv", "overwrite"),
        ("-o t.xlsx", ".csv or .parquet"),
        ("-o t.csv --save t.csv", "Two outputs"),
        ("--format csv --anova 1", "only the coefficients"),
        ("--level 95", "between 0 and 1"),
        ("--means k --at x=2,k=b", "Repeat the flag"),
        ("--means k --at x=1,000", "without commas"),
    ],
)
def test_mistakes(flags, message):
    assert message in run(f"fit a.csv 'y ~ x + k' {flags}", 2).stderr


def test_several_values_at_once():
    line = "fit a.csv 'y ~ x + k' --means x --json --at k=b,c"
    assert run(f"{line} --at x=2,3").stdout == run(f"{line} --at x=2 --at x=3").stdout


@pytest.mark.parametrize(("at", "means"), [("1.10", [11]), ("1.1,1.10", [2, 11])])
def test_a_level_that_looks_like_another_number(at, means):
    Path("v.csv").write_text("v,k,y\n1.1,a,1\n1.1,b,3\n1.10,a,10\n1.10,b,12\n1.10,b,12\n")
    found = json.loads(run(f"fit v.csv 'y ~ C(v) + k' --means v --at v={at} --json").stdout)
    assert found["means"]["coef"] == pytest.approx(means)


def write_folds():
    x, y = np.random.default_rng(0).normal(size=(2, 24))
    pl.DataFrame({"fold": np.arange(24) % 3, "x": x, "y": y}).write_csv("folds.csv")


def test_the_seed_deals_the_folds_of_cross_validation():
    write_folds()
    found = json.loads(run("fit folds.csv 'y ~ x' --cross-validate 4 --seed 3 --json").stdout)
    expected = sumsq.fit("y ~ x", "folds.csv").cross_validate(4, seed=3)
    assert found["cross_validate"]["mse"] == [expected.mse]


@pytest.mark.parametrize("flags", ["--cross-validate fold", "--ridge cv --folds fold"])
def test_a_column_of_folds_is_no_predictor(flags):
    write_folds()
    assert json.loads(run(f"fit folds.csv -y y {flags} --json").stdout)["formula"] == "y ~ x"


def test_parquet_keeps_its_types(monkeypatch):
    monkeypatch.setattr(stored_columns, "_ROWS_AT_ONCE", 2)
    frame = pl.DataFrame(
        {
            "x": pl.Series([1, None, 3], dtype=pl.Int8),
            "id": ["7", "", None],
            "nan": pl.Series([np.nan, None, 1], dtype=pl.Float32),
            "when": [datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)] * 3,
            "price": [Decimal("1.10")] * 3,
            "grade": pl.Series(["b", "a", "b"], dtype=pl.Enum(["b", "a"])),
            "=list": [[1], [], None],
        }
    )
    frame.write_parquet("in.parquet")
    run("predict m.json in.parquet in.parquet --keep '*' -o out.parquet")
    out = pl.read_parquet("out.parquet")
    assert_frame_equal(out.drop("fit"), pl.concat([frame, frame]))
    assert out["fit"].is_null().to_list() == [False, True, False] * 2


def test_cells_of_text_take_a_type_if_it_loses_nothing():
    Path("in.csv").write_text(
        "x,n,zip,long,day,ok,at\n"
        "1.5,1,007,12345678901234567890,2020-01-31,true,2020-01-01T10:00:00\n"
        "2,NA,12,1,,FALSE,2020-01-01 10:00:00.5\n"
    )
    run("predict m.json in.csv --keep '*' -o out.parquet")
    out = pl.read_parquet("out.parquet").drop("fit")
    kinds = [pl.Float64, pl.Int64, pl.String, pl.String, pl.Date, pl.Boolean, pl.Datetime("us")]
    assert out.dtypes == kinds
    assert out.row(1)[:6] == (2.0, None, "12", "1", None, False)


def test_a_missing_reading_is_null():
    Path("in.csv").write_text("id,y\na,3\nb,\n")
    run("predict m.json in.csv --inverse --keep id -o out.parquet")
    assert pl.read_parquet("out.parquet").row(1) == ("b", None, None, None)


def test_compare_gives_the_table_that_python_does():
    run("fit a.csv 'y ~ x + k' --save n.json")
    fits = [sumsq.load("m.json"), sumsq.load("n.json")]
    options = {"drop": ["Intercept"], "rename": {"x": "<script>"}, "digits": 2, "show": "t"}
    table = sumsq.compare(fits, ["A", "B"], stars=True, **options)
    line = "compare m.json n.json --label A --label B --drop Intercept --rename x <script> "
    line += "--digits 2 --show t --stars"
    assert run(line).stdout == f"{table}\n"
    html = run(f"{line} --format html").stdout
    assert html == f"{table.to_html()}\n" and "<script>" not in html
    assert run(f"{line} -o t.tex").stdout == ""
    assert table.to_latex() in Path("t.tex").read_text()
    assert "overwrite" in run("compare m.json n.json -o n.json", 2).stderr
    assert "once for each" in run("compare m.json n.json --label A", 2).stderr


def test_compare_draws_the_coefficients():
    assert "Observations" in run("compare m.json --label Alone --plot c.svg").stdout
    assert "<svg" in Path("c.svg").read_text()
    refused = run("compare m.json --plot c.txt", 2)
    assert ".png, .svg or .pdf" in refused.stderr and not refused.stdout


def test_times_kept_from_a_delta_table_keep_their_type():
    moment = datetime.datetime(2021, 3, 4, 5, tzinfo=datetime.UTC)
    rows = pl.DataFrame({"x": [1.0], "t": [moment], "code": ["12"]})
    rows.write_delta("lake", delta_write_options={"partition_by": ["code"]})
    run("predict m.json lake --keep '*' -o out.parquet")
    assert_frame_equal(pl.read_parquet("out.parquet").drop("fit"), rows)


def test_a_star_is_not_expanded_into_file_names_on_windows(monkeypatch, capsys):
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("sys.argv", ["sumsq", "predict", "m.json", "a.csv", "--keep", "*"])
    main(prog_name="sumsq", standalone_mode=False)
    assert capsys.readouterr().out.startswith(",".join([*BASE, "k", "fit"]))
