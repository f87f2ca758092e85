"""Absorbed and instrumented fits through save, load and pickle."""

import copy
import hashlib
import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from panels import panel

import sumsq
from sumsq import SumsqError
from sumsq.results import saving

DATA = pd.DataFrame(panel("disconnected", 1)).assign(
    g=lambda d: np.array(["u", "v", "w"])[d.group % 3],
    size=lambda d: d.firm**2,
    up=lambda d: d.b > 0,
)
DATA.loc[0, "worker"] = 99
NEW = pd.concat([DATA, DATA.assign(firm=DATA.firm.to_numpy()[::-1])])


def answers(fit):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sumsq.SumsqWarning)
        found = [repr(fit), fit.to_dict(), fit.predict(NEW, unseen="nan")]
        if fit.absorbed:
            found.append(fit.effects().to_dict("list"))
        if fit.first_stage:
            found.append(fit.iv_tests().to_dict("list"))
        if len(fit.first_stage) == 1:
            found.append(fit.anderson_rubin())
    return [*found, *map(answers, fit.first_stage.values())]


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1 | worker + firm", {}),
        ("y ~ a + size + i(g, b, ref='v') | worker + firm", {"cluster": "firm", "weights": "w"}),
        ("y ~ a:up + offset(b) | g^year + firm[t, log(w)]", {"cov": "HC1"}),
        ("y ~ a | worker", {"ridge": 2, "singletons": "keep"}),
        ("y ~ a | p ~ z1 + z2", {"exact": True}),
        ("y ~ a | up ~ b", {"y_err": "w"}),
        ("y ~ a | worker + firm | p ~ z1 + g", {"cluster": ["firm", "year"]}),
        ("y ~ a | worker | g + p + p:a ~ z1 * a + z2 + b + t", {}),
        ("y ~ a | firm | size + p ~ z1 + z2", {"cov": "DK", "lags": 1, "order": "year"}),
    ],
)
def test_nothing_is_lost(formula, options, tmp_path):
    fit = sumsq.fit(formula, DATA, **options)
    fit.save(tmp_path / "first.json")
    for other in (sumsq.load(tmp_path / "first.json"), pickle.loads(pickle.dumps(fit))):
        assert_equal(answers(other), answers(fit))
        assert_equal(other.residuals(DATA), fit.residuals())
        for name in fit.first_stage.keys() & {"p", "p:a", "up"}:
            assert_equal(other.first_stage[name].fitted(DATA), fit.first_stage[name].fitted())
        other.save(tmp_path / "second.json")
        assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()


KEYS = {"absorbed", "tss", "kept", "df", "nobs", "norm"}


def paths_in(value, path=()):
    """Of every object's entries, and of every list's first and last."""
    yield path
    if isinstance(value, dict):
        for key in value:
            yield from paths_in(value[key], (*path, key))
    elif isinstance(value, list) and value:
        for place in {0, len(value) - 1}:
            yield from paths_in(value[place], (*path, place))


def edits_of(value):
    yield from (None, -1, 0, 10**30, 1e308, "nan", "inf", "u", [], {})
    if isinstance(value, list):
        yield from (value[:-1], value[:-2], value * 2, value[::-1], [0] * len(value))
    if isinstance(value, bool):
        yield not value


@pytest.mark.filterwarnings("ignore")
def test_an_edited_file_is_refused_or_harmless(tmp_path):
    path = tmp_path / "model.json"
    sumsq.fit("y ~ a + size | g^year + firm[t] | p ~ z1 + z2", DATA).save(path)
    model, refused = json.loads(path.read_text())["model"], 0
    for place in paths_in(model):
        is_new = place[:1] in [("effects",), ("instruments",)] and len(place) < 7
        if "first_stages" in place[:-2] or not (is_new or KEYS & set(place)):
            continue
        edited = holder = copy.deepcopy(model)
        for key in place[:-1]:
            holder = holder[key]
        for holder[place[-1]] in edits_of(holder[place[-1]]):  # noqa: B020
            text = json.dumps(edited, sort_keys=True, separators=(",", ":"))
            checksum = hashlib.sha256(text.encode()).hexdigest()
            path.write_text(json.dumps({"format": 2, "checksum": checksum, "model": edited}))
            try:
                fit = sumsq.load(path)
                answers(fit)
                fit.residuals(DATA)
            except SumsqError:
                refused += 1
    assert refused > 300


def test_what_could_not_be_loaded_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_MOST_BRACKETS", 40)
    data = DATA.assign(day=pd.to_datetime(DATA.worker, unit="D"))
    with pytest.raises(SumsqError, match=r"24 levels.*Pickle"):
        sumsq.fit("y ~ a | day", data).save(tmp_path / "model.json")


def test_a_plain_model_loads_without_the_code_for_effects(tmp_path):
    sumsq.fit("y ~ a", DATA).save(tmp_path / "model.json")
    script = "import sumsq, sys; sumsq.load(sys.argv[1]).predict({'a': 1}); print(*sys.modules)"
    command = [sys.executable, "-c", script, tmp_path / "model.json"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "sumsq.results.saved_form" in modules
    assert "absorbing" not in modules
    assert "two_stage" not in modules
