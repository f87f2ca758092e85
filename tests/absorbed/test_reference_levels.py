"""i() with several reference levels, against columns built by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sumsq
from sumsq import SumsqError

WORDS = {-1: "it's | (\"a", -1000: "2020-01-01, `never"}


@pytest.fixture
def data():
    unit, year = np.repeat(np.arange(24), 5), np.tile(np.arange(5), 24)
    rel = np.where(unit < 16, year - 1 - unit % 3, -1000)
    y, x = np.random.default_rng(0).normal(size=(2, 120))
    word = [WORDS.get(each, f"r{each + 5}") for each in rel]
    return pd.DataFrame({"y": y, "x": x, "unit": unit, "year": year, "rel": rel, "word": word})


@pytest.mark.parametrize("rest", ["| unit + year", ""])
@pytest.mark.parametrize(
    "term",
    [
        "i(rel, ref=c(-1,-1000))",
        "i(rel, x, ref = [-1000, -1])",
        r"""i(word, ref=c('it\'s | ("a', "2020-01-01, `never"))""",
    ],
)
def test_each_other_level_has_a_column(data, tmp_path, term, rest):
    times = data.x if " x," in term else 1
    columns = {f"d{k + 5}": (data.rel == k) * times for k in (-3, -2, 0, 1, 2, 3)}
    by_hand = sumsq.fit(f"y ~ {' + '.join(columns)} {rest}", data.assign(**columns))
    fit = sumsq.fit(f"y ~ {term} {rest}", data)
    assert_allclose([fit.coef, fit.se], [by_hand.coef, by_hand.se], rtol=1e-13)
    assert "the reference levels" in " ".join(str(fit).split())
    fit.save(tmp_path / "fit.json")
    loaded = sumsq.load(tmp_path / "fit.json")
    assert loaded.names == fit.names
    assert_allclose(loaded.predict(data), by_hand.fitted(), atol=1e-13)


def test_a_group_needs_only_one_of_the_reference_levels(data):
    rows = data[data.rel.isin([-1000, -1, 0])].assign(k="all")
    rows = pd.concat([rows, rows[rows.rel != -1].assign(k="some")], ignore_index=True)
    fits = sumsq.fit_groups("y ~ i(rel, ref=c(-1, -1000))", rows, by="k")
    alone = sumsq.fit("y ~ i(rel, ref=-1000)", rows[rows.k == "some"])
    assert_allclose(fits.coef[1], alone.coef, rtol=1e-13)


def test_a_list_of_one_level_is_that_level(data):
    one, plain = (sumsq.fit(f"y ~ i(rel, ref={ref})", data) for ref in ("c(-1)", "-1"))
    assert_array_equal(one.coef, plain.coef)


@pytest.mark.parametrize(
    ("ref", "message"), [("c(-1, 9)", "level 9, which"), ("[0, '0']", "twice")]
)
def test_wrong_levels_are_refused(data, ref, message):
    with pytest.raises(SumsqError, match=message):
        sumsq.fit(f"y ~ i(rel, ref={ref})", data)
