import re

import matplotlib.image
import numpy as np
import pytest
from oracles import BASE, HEIGHTS
from viewers import Page, in_chromium, needs_chromium

import sumsq

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning")

NAMES = ["<script>", "$x_1$", "50% & up", "</title><b>"]


def page_of(fit, folder):
    fit.report(folder / "report.html")
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def test_a_report_holds_everything_and_needs_nothing(tmp_path):
    page = page_of(sumsq.fit("son ~ father", HEIGHTS), tmp_path)
    assert "son = 0.858544 + 0.514133 * father" in page.text
    assert re.search(r"964\W+1875", page.text)
    assert [each[:22] for each in page.addresses] == ["data:image/png;base64,"] * 2
    assert not page.tags & {"script", "link", "iframe"}
    assert not re.search(r"url\(|@import|https?:", page.text)


def test_a_report_leads_with_the_figure_and_names_its_origin(tmp_path):
    fit = sumsq.fit("son ~ father", HEIGHTS, where="father > 0")
    text = page_of(fit, tmp_path).text
    assert f"Fitted to heights.csv, with sumsq {sumsq.__version__}." in text
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert source.index("<img") < source.index("<table")
    assert str(HEIGHTS.parent) not in source
    assert "father 1 0.0247812 22.4327 0.00906 Residuals 4 0.00441877" in text
    assert f"Durbin-Watson {fit.diagnostics()['statistic'][0]:.6g}" in text


@pytest.mark.parametrize(
    ("options", "words"),
    [({"cov": "HC3"}, "by Wald's test"), ({"ridge": 1}, "so it gives no residual tests")],
)
def test_the_tests_suit_the_fit(options, words, tmp_path):
    assert words in page_of(sumsq.fit("y ~ x", BASE, **options), tmp_path).text


def test_the_derivation_follows_the_fit(tmp_path):
    ridge = page_of(sumsq.fit(np.array(BASE["x"]), np.array(BASE["y"]), ridge=1), tmp_path)
    assert re.search(r"46\W+37", ridge.text)
    aliased = page_of(sumsq.fit("y ~ x + I(2 * x)", BASE), tmp_path)
    assert "The fitted values are the same" in aliased.text
    rng = np.random.default_rng(9)
    large = page_of(sumsq.fit(rng.normal(size=(40, 9)), rng.normal(size=40)), tmp_path)
    assert "use sumsq.derive" in large.text


def test_a_failure_leaves_the_old_report(tmp_path):
    y = np.array(BASE["y"], float)
    fit, path = sumsq.fit(BASE["x"], y), tmp_path / "report.html"
    with pytest.raises(sumsq.SumsqError, match="Cannot write"):
        fit.report(tmp_path / "absent" / "report.html")
    path.write_text("old")
    y[0] = 100
    with pytest.raises(sumsq.SumsqError, match="data has changed"):
        fit.report(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@needs_chromium
def test_a_browser_shows_the_names_and_the_plots(tmp_path):
    rng, path, shot = np.random.default_rng(10), tmp_path / "report.html", tmp_path / "shot.png"
    columns = {name: rng.integers(0, 9, 12) for name in NAMES}
    sumsq.fit(columns, rng.integers(0, 9, 12)).report(path)
    page = in_chromium(path, shot)
    assert set(NAMES) <= set(page.pieces)
    assert not page.tags & {"script", "b"}
    red, _, blue = matplotlib.image.imread(shot).T[:3]
    assert np.count_nonzero(red - blue > 0.5) > 300  # only the plots have red in them


def test_the_advice_names_no_cooks_distance_that_the_figure_lacks(tmp_path):
    assert "Cook" not in page_of(sumsq.fit("y ~ x", BASE, ridge=1), tmp_path).text
