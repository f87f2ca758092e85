import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from oracles import BASE, HEIGHTS, SHARED, Exact, digits, needs_shared, shared_json

import sumsq
from sumsq.cli import main

SHOP = BASE | {
    "unit price": [3, 1, 4, 1, 5, 9],
    "id": ["007", "=1+1", "-5", "@a", "a,b", "+x"],
    "k": [1, 1, 1, 2, 2, 2],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(HEIGHTS, ".")
    pl.DataFrame(SHOP).write_csv("shop.csv")


def run(line, status=0, stdin=None):
    result = CliRunner().invoke(main, shlex.split(line), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def fitted(line, **more):
    return json.loads(run(f"fit {line} --json", **more).stdout)


@pytest.mark.parametrize("how", ["", "'son ~ father'", "-y son", "-y Son -x father"])
def test_ways_to_name_the_model(how):
    assert digits(fitted(f"heights.csv {how}")["coef"], [53659 / 62500, 964 / 1875]) >= 14
    assert fitted(f"heights.csv {how} --exact")["exact_coef"] == ["53659/62500", "964/1875"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--weights k --cov HC3", {"weights": "k", "cov": "HC3"}),
        ("--y-err k", {"y_err": "k"}),
        ("--ridge 2 --threads 1", {"ridge": 2}),
        ("--cov HAC --lags 1 --order x", {"cov": "HAC", "lags": 1, "order": "x"}),
        ("--cluster k", {"cluster": "k"}),
    ],
)
def test_flags_mean_what_the_keywords_do(flags, options):
    printed = fitted(f"- -y y -x 'unit price' {flags}", stdin=Path("shop.csv").read_bytes())
    fit = sumsq.fit("y ~ `unit price`", SHOP, **options)
    for name in ("coef", "se", "p", "r2", "f", "loglik"):
        np.testing.assert_allclose(np.array(printed[name], float), getattr(fit, name), 1e-13)


@needs_shared
@pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
@pytest.mark.parametrize("case", shared_json("wild/wild.json", []), ids=lambda case: case["file"])
def test_files_from_the_wild_give_their_coefficients(case):
    path, encoding = str(SHARED / "wild" / case["file"]), case.get("encoding", "ascii")
    y, *xs = (f"x{each + 1}" if isinstance(each, int) else each for each in (case["y"], *case["x"]))
    flags = [f"-x{x}" for x in xs] + ["--encoding", encoding] * (encoding != "ascii")
    source = path if encoding == "ascii" else sumsq.read(path, encoding=encoding)
    called = sumsq.fit(f"`{y}` ~ `{'` + `'.join(xs)}`", source).to_dict()
    for fit in (called, fitted(shlex.join([path, "-y", y, *flags]))):
        assert (fit["nobs"], fit["dropped_rows"]) == (case["n"], case["n_dropped_missing"])
        assert [*fit["coef"], fit["r2"]] == pytest.approx([*case["coef"], case["r2"]], rel=1e-11)


def test_levels_that_look_alike_are_pointed_out():
    result = run("fit - 'y ~ g' --json", stdin="g,y\nNorth,1\nnorth,2\nSouth,3\nSouth,5\n")
    assert json.loads(result.stdout)["coef"] == [1, 3, 1]
    assert "'North' and 'north' as two levels of 'g'" in result.stderr


def test_warnings_go_to_standard_error():
    result = run("fit shop.csv 'y ~ x + I(2*x)' --json")
    assert json.loads(result.stdout)["coef"][2] is None
    assert "Warning: 'I(2 * x)' is aliased" in result.stderr.replace("2*x", "2 * x")


@pytest.mark.parametrize("style", ["text", "markdown", "latex"])
def test_further_tables(style):
    flags = "shop.csv 'y ~ x' --anova 2 --test 'x = 1' --diagnostics"
    assert all(
        word in run(f"fit {flags} --format {style}").stdout
        for word in ("Residuals", "Wald", "Jarque")
    )
    assert fitted(flags)["test"]["f"] == pytest.approx([((46 / 35 - 1) / 0.23211538298959886) ** 2])
    assert "964" in run(f"derive heights.csv 'son = w*father + b' --format {style}").stdout


def test_many_fits():
    halves = [Exact(BASE["x"][rows], BASE["y"][rows]).coef for rows in (slice(3), slice(3, 6))]
    assert digits(fitted("shop.csv 'y ~ x' --by k --plot k.png")["coef"], halves) >= 14
    assert digits(fitted("shop.csv 'y ~ x' --window 3")["coef"][2::3], halves) >= 14
    assert fitted("shop.csv 'y ~ x' --expanding")["nobs"] == [1, 2, 3, 4, 5, 6]
    assert "2 groups" in run("fit shop.csv 'y ~ x' --by k").stdout


def test_piped_windows_are_all_there():
    pl.DataFrame({"x": np.arange(1500), "y": np.arange(1500) % 7}).write_csv("long.csv")
    assert run("fit long.csv --window 5").stdout.count("Intercept") == 1500


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_an_open_descriptor_is_written_and_not_replaced():
    with open("log", "w+") as log:
        run(f"fit heights.csv --save /dev/fd/{log.fileno()}")
        assert json.load(log)["format"] == 2


def test_files_are_written():
    run("fit heights.csv --plot a.svg --report a.html --save a.json")
    assert "<svg" in Path("a.svg").read_text()
    assert "father" in Path("a.html").read_text()
    assert sumsq.load("a.json").nobs == 6


def test_predict_keeps_text_as_text():
    run("fit shop.csv 'y ~ x' --save m.json")
    table = pl.read_csv(
        io.StringIO(run("predict m.json shop.csv --keep id --interval prediction").stdout)
    )
    assert table["id"].to_list() == ["007", "'=1+1", "-5", "'@a", "a,b", "'+x"]
    expected = sumsq.fit("y ~ x", BASE).predict(BASE, "prediction")
    assert digits(table.drop("id").to_numpy(), expected.to_numpy()) >= 14
    run("predict m.json shop.csv shop.csv --keep id -o out.parquet")
    assert pl.read_parquet("out.parquet")["id"].to_list() == SHOP["id"] * 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n\nNA\n2\n", [1, np.nan, np.nan, 2]),
        ("x,z\n,\n1,5\n,\n\n2,\n,\n\n", [np.nan, 1, np.nan, 2, np.nan]),
        ("x,z\n1,5\n2,6\n,\nSource: a survey,\n", [1, 2]),
    ],
)
def test_predict_gives_a_row_for_each_row(text, expected):
    sumsq.fit("y ~ x", {"x": [1, 2, 3], "y": [1, 2, 3]}).save("m.json")
    printed = run("predict m.json -", stdin=text).stdout.split()[1:]
    np.testing.assert_allclose(np.array(printed, float), expected, 1e-14)


def test_predict_keeps_columns_of_any_name_and_type():
    sumsq.fit("y ~ x", BASE).save("m.json")
    times = pl.Series([1]).cast(pl.Datetime("ns"))
    pl.DataFrame({"x": [1], "*": times, "^a.*$": [[1, 2]], "=b": [None]}).write_parquet("a.parquet")
    line = "predict m.json a.parquet --keep * --keep ^a.*$ --keep =b"
    time = "1970-01-01 00:00:00.000000001"
    assert run(line).stdout.startswith(f"""*,^a.*$,'=b,fit\n{time},"[1, 2]",,1.714""")
    run(f"{line} -o b.parquet")
    kept = pl.read_parquet("b.parquet").get_columns()[:3]
    assert kept[0].equals(times, check_dtypes=True)
    assert [each.to_list() for each in kept[1:]] == [[[1, 2]], [None]]


def test_a_failed_prediction_leaves_the_old_output():
    run("fit shop.csv 'y ~ C(k)' --save m.json")
    Path("new.csv").write_text("k\n1\n3\n")
    Path("out.csv").write_text("old")
    assert "level 3 in line 3" in run("predict m.json new.csv -o out.csv", 2).stderr
    assert Path("out.csv").read_text() == "old"
    assert run("predict m.json new.csv --unseen nan").stdout.split() == ["fit", str(10 / 3), "NaN"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit shop.csv", "sumsq fit shop.csv 'k ~ x'"),
        ("fit nowhere.csv", "no file"),
        ("fit 'y ~ x'", "no file to read"),
        ("fit shop.csv y ~ x", "quotes"),
        ("fit shop.csv 'y ~ x +'", "^"),
        ("fit shop.csv 'y ~ x' 'y ~ k'", "only one formula"),
        ("fit shop.csv 'y ~ x' --save -", "Cannot write"),
        ("fit shop.csv 'y ~ x' --save ''", "Cannot write"),
        ("fit shop.csv -y z", "no column 'z'"),
        ("fit shop.csv -x x", "needs -y"),
        ("fit shop.csv 'y ~ x' -y y", "conflicts"),
        ("fit shop.csv 'y ~ x' --window 0", "window must"),
        ("fit shop.csv 'y ~ x' --by k --report m.html", "single fit"),
        ("fit shop.csv 'y ~ x' --save shop.csv", "overwrite"),
        ("fit shop.csv 'y ~ x' --plot a.bmp", "png"),
        ("fit shop.csv 'y ~ x' --report nowhere/a.html", "folder that exists"),
        ("predict m.json '*.csv' -o ./shop.csv", "overwrite"),
        ("predict m.json shop.csv --keep z", "no column 'z'"),
        ("predict shop.csv shop.csv", "not a whole sumsq model"),
    ],
)
def test_mistakes_exit_2(line, message):
    sumsq.fit("y ~ x", BASE).save("m.json")
    result = run(line, 2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "shown", "unneeded"),
    [
        (["--help"], "predict", {"numpy"}),
        (["fit", "heights.csv"], "0.514133", {"numba", "sympy", "matplotlib", "pandas"}),
    ],
)
def test_start_up_imports_only_what_it_needs(arguments, shown, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "sumsq", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert shown in done.stdout
    assert not unneeded & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait_for_input_and_leaves_no_file(stop, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "sumsq", "fit", "-"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("sumsq-*")):
            time.sleep(0.02)
        time.sleep(0.2)
        process.send_signal(stop)
        assert process.wait(30) == 128 + stop
    assert not list(tmp_path.glob("sumsq-*"))
