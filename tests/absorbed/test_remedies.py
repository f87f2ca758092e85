"""Mistakes that users of other packages make, and the remedy that each message gives."""

import re

import numpy as np
import pandas as pd
import pytest

import sumsq
from sumsq import SumsqError
from sumsq.cli.flag_spelling import with_flags


@pytest.fixture
def data():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 4)), columns=list("yxpz"))
    g = pd.Categorical(list("abc") * 40, ordered=True)
    return frame.assign(u=np.arange(120) % 5, t=np.arange(120) % 4, g=g)


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(
    ("formula", "options", "remedy"),
    [
        ("y ~ i(t, g)", {}, "C(a):C(b)"),
        ("y ~ x | u[g]", {}, "a^b"),
        ("y ~ x", {"cov": "DK", "lags": 1, "order": "g"}, "codes of an ordered category"),
        ("y ~ x", {"cluster": "u+t"}, "cluster=['u', 't']"),
        ("y ~ x", {"cluster": "~ u + t"}, "cluster=['u', 't']"),
        ("y ~ x", {"cluster": ["u,t"]}, "--cluster u --cluster t"),
        ("y ~ x", {"cluster": "g^t"}, "a column that joins them"),
        ("y ~ x", {"cluster": "u+nothing"}, "The columns are"),
        ("y ~ x", {"absorb": "u + t"}, "absorb=['u', 't']"),
        ("y ~ x", {"absorb": "g^t"}, "y ~ x | g^t"),
        ("y ~ x", {"absorb": "u[p]"}, "y ~ x | u[p]"),
        ("y ~ x + p | x + z", {}, "'x' is both a predictor"),
        ("y ~ p | z", {}, "y ~ x | p ~ z"),
    ],
)
def test_a_refused_fit_has_a_remedy(data, tmp_path, is_file, formula, options, remedy):
    data.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(SumsqError, match=re.escape(remedy)) as caught:
        sumsq.fit(formula, tmp_path / "a.csv" if is_file else data, **options)
    assert remedy in with_flags(str(caught.value))


def test_one_word_among_numbers_is_still_a_cell_to_correct(data):
    with pytest.raises(SumsqError, match="Correct the cell"):
        sumsq.fit("y ~ i(t, x)", data.assign(x=[*data.x[1:], "oops"]))


def test_intervals_need_errors_that_are_not_clustered_by_the_effect(data):
    with pytest.raises(SumsqError, match=r"C\(firm\), with errors that are not clustered by it"):
        sumsq.fit("y ~ x | u", data, cluster="u").predict(data, "confidence")


def test_an_unknown_first_stage(data):
    with pytest.raises(SumsqError, match=r"no instrumented column 'x'.* are 'p'"):
        sumsq.fit("y ~ x | p ~ z", data).first_stage["x"]
    with pytest.raises(SumsqError, match="no instruments"):
        sumsq.fit("y ~ x", data).first_stage["x"]


@pytest.mark.parametrize("formula", ["y ~ x | u", "y ~ . | u", "y ~ x | p ~ z"])
def test_an_accumulator_refuses_before_any_batch(formula):
    with pytest.raises(SumsqError, match="needs the rows a second time"):
        sumsq.Accumulator(formula)


def test_an_accumulator_takes_a_bar_in_a_name(data):
    renamed = data.rename(columns={"x": "a|b"})
    assert sumsq.Accumulator("y ~ `a|b`").update(renamed).nobs == 120
