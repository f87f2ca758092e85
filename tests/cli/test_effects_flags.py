"""Absorbed effects and instruments at the command line."""

import io
import json
import shlex

import polars as pl
import pytest
from click.testing import CliRunner
from panels import panel

import sumsq
from sumsq.cli import main
from sumsq.cli.flag_spelling import with_flags
from sumsq.covariance import COVARIANCES
from sumsq.estimators import ESTIMATORS

DATA = panel("mixed", 1)
DATA["worker"][0] = 90  # a singleton


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(DATA).write_csv("panel.csv")
    pl.DataFrame(DATA).select("worker", "a", "y").write_csv("narrow.csv")


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def fitted(line):
    return json.loads(run(f"fit {line} --json").stdout)


@pytest.mark.parametrize(
    "how",
    [
        "narrow.csv 'y ~ a | worker'",
        "'y~a|worker' narrow.csv",
        "narrow.csv 'y ~ .' --absorb worker",
        "narrow.csv -y y -x a --absorb worker",
        "narrow.csv -y y --absorb worker",
        "narrow.csv --absorb worker",
    ],
)
def test_ways_to_absorb(how):
    found = fitted(how)
    assert (found["formula"], found["singletons"]) == ("y ~ a | worker", 1)
    assert found["coef"] == pytest.approx(sumsq.fit("y ~ a | worker", DATA).coef, rel=1e-13)


def test_several_effects_and_singletons():
    found = fitted("panel.csv -y y -x a --absorb worker --absorb year --singletons keep")
    assert (found["absorbed"], found["singletons"]) == ({"worker": 25, "year": 4}, 0)


def test_the_suggested_command_keeps_the_effects():
    suggestion = run("fit panel.csv --absorb worker", 2).stderr.split("sumsq fit ")[1]
    assert fitted(suggestion)["absorbed"] == {"worker": 24}


def test_further_tables():
    model = "y ~ a | year | p ~ z1"
    line, fit = f"panel.csv '{model}' --effects --anderson-rubin", sumsq.fit(model, DATA)
    found, ((low, high),) = fitted(line), fit.anderson_rubin()
    assert found["effects"]["level"] == ["2000", "2001", "2002", "2003"]
    assert found["effects"]["value"] == pytest.approx(fit.effects()["value"].to_list())
    assert found["anderson_rubin"] == {"low": [pytest.approx(low)], "high": [pytest.approx(high)]}
    assert found["iv_tests"]["test"][0] == "First stage: p"
    for style in ("text", "markdown", "latex"):
        assert f"{high:.6g}" in run(f"fit {line} --format {style}").stdout


@pytest.mark.parametrize("style", ["text", "markdown", "latex"])
def test_an_empty_set(style):
    line = f"fit panel.csv 'y ~ 1 | p ~ z1 + b' --anderson-rubin --format {style}"
    assert "errors: empty" in run(line).stdout


def test_predict():
    run("fit panel.csv 'y ~ a | worker + year' --save model.json")
    result = run("predict model.json panel.csv --keep worker --unseen nan")
    expected = sumsq.fit("y ~ a | worker + year", DATA).fitted()
    found = pl.read_csv(io.StringIO(result.stdout))["fit"].to_numpy()
    assert found == pytest.approx(expected, rel=1e-12, nan_ok=True)
    assert "--interval out" in run("predict model.json panel.csv --interval confidence", 2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("'y ~ a' '|' worker", "one pair of quotes"),
        ("'y ~ a | worker' --exact", "--exact conflicts with absorbed effects"),
        ("'y ~ a | worker' --aliased pinv", "--aliased pinv conflicts"),
        ("'y ~ a | p ~ z1' --ridge 1", "--ridge conflicts"),
        ("'y ~ a' --cov DK --lags 1", "--cov DK needs the periods. Pass --order with"),
        ("'y ~ a' --effects", "absorbs no effects"),
        ("'y ~ a' --anderson-rubin", "no instruments"),
        ("'y ~ a | p ~ z1' --anderson-rubin --by year", "--anderson-rubin needs a single fit"),
        ("'y ~ a' --absorb wroker", "Did you mean 'worker'"),
    ],
)
def test_mistakes(line, message):
    assert message in run(f"fit panel.csv {line}", 2).stderr


@pytest.mark.parametrize(
    "message",
    [
        "The fit's column 'a order=1' is odd.",
        "No file /data/by=1/order=2.csv, nor `a by=1`.",
        "Write C(g, ref=2), or order=first.",
        "Not a formula:\n  y ~ x, weights=1",
    ],
)
def test_only_keywords_become_flags(message):
    assert with_flags(message) == message


def test_the_keywords_of_every_estimator_and_covariance_are_spelled_as_flags():
    for name in [*ESTIMATORS.keywords, *COVARIANCES.keywords, "folds", "halflife", "step"]:
        assert with_flags(f"Leave {name}= out.") == f"Leave --{name.replace('_', '-')} out."
