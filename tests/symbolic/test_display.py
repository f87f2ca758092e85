import html
import re
import shutil
import subprocess
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from oracles import BASE, HEIGHTS
from rich.cells import cell_len

import sumsq
from sumsq import typeset
from sumsq.document import plain_text
from sumsq.document.markdown import escape
from sumsq.symbolic import numerals

AWKWARD = ["<script>", "$x_1$", "50% & up", "[a|b]~^\\", "`*c*`", "身高"]


@pytest.fixture(scope="module")
def awkward():
    random = np.random.default_rng(0)
    columns = {name: random.integers(0, 9, 12) for name in [*AWKWARD, "\x1b[31m\n"]}
    return sumsq.derive(columns, random.integers(0, 9, 12), weights=[Fraction(1, 7)] * 12, ridge=1)


@pytest.fixture(scope="module")
def wide():
    random = np.random.default_rng(1)
    X = random.normal(size=(20, 12)) * 10.0 ** np.arange(-6, 6)
    return sumsq.derive(X, random.normal(size=20))


def visible(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def test_the_heights_show_every_step():
    text = str(sumsq.derive("son ~ father", HEIGHTS))
    for line in [
        "son ≈ b + w·father",
        "L = (1/6) Σ (son − b − w·father)²",
        "∂L/∂b = (1/6) (12 b + 20.34 w − 20.76)",
        "10.17 b + 17.3319 w = 17.6423",
        "w = 964/1875 = 0.51413333…",
        "b = 53659/62500 = 0.858544",
        "L = 20713/28125000",
        "θ = (XᵀX)⁻¹ Xᵀy = ⎡ 53659/62500 ⎤",
    ]:
        assert line in text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Fraction(0), "0"),
        (Fraction(1200), "1200"),
        (Fraction(-5, 4), "−1.25"),
        (Fraction(-2, 3), "−2/3"),
        (Fraction(1, 10**20), "1×10⁻²⁰"),
        (Fraction(10**20 + 1, 10**20), "1.0000000…"),
        (Fraction(2 * 10**5000, 3), "6.6666666…×10⁴⁹⁹⁹"),
    ],
    ids=range(7),
)
def test_a_number_is_whole_or_visibly_cut(value, text):
    assert plain_text.notation(numerals.number(value)) == text


def test_huge_fractions_are_shortened_for_display_only():
    tiny = Fraction(1, 7**3000)
    steps = sumsq.derive([1, 2, 3 + tiny], [1, 3, 2])
    assert steps.solution["w"].q > 10**4300
    assert steps.loss.subs(steps.solution) == steps.least_loss
    for shown in (str(steps), steps.to_markdown(), steps.to_latex(), steps.to_html()):
        assert re.search(r"\(5,0\d\d digits\)", shown)
        assert len(shown) < 10_000
    assert "inverse" in repr(steps.matrix)


def test_names_stay_text(awkward):
    page, markdown = awkward.to_html(), MarkdownIt().render(awkward.to_markdown())
    for name in AWKWARD:
        for shown in (" ".join(str(awkward).split()), visible(page), visible(markdown)):
            assert f"multiplies {name}" in shown
            assert "\x1b" not in shown
    assert "<script" not in page + markdown
    assert "http" not in page


def test_text_fits_the_terminal(awkward, wide):
    for steps in (awkward, wide):
        assert max(map(cell_len, str(steps).splitlines())) <= 80


@pytest.mark.parametrize("text", ["abc", "身高", "e\u0301", "Ｘ１"])
def test_padding_counts_terminal_cells(text):
    assert cell_len(typeset.padded(text, 9)) == cell_len(typeset.padded(text, 9, right=True)) == 9


@pytest.mark.parametrize("name", [*AWKWARD, "_a_", "a_b", "&lt;", "1. x", "# x", "[a](b)"])
def test_markdown_shows_a_name_literally(name):
    escaped, render = escape(name), MarkdownIt().enable("table").render
    assert visible(render(escaped)).strip() == name
    assert visible(render(f"| {escaped} |\n|---|")).strip() == name


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is absent")
def test_latex_compiles_and_stays_on_the_page(awkward, wide, tmp_path):
    collinear = sumsq.derive("y = β*x + b_0*x + my_slope*sin(x) + `$%`", BASE)
    body = "".join(steps.to_latex() for steps in (awkward, wide, collinear))
    source = rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}"
    (tmp_path / "steps.tex").write_text(source + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "steps.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"Overfull" not in log
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", "steps.pdf", "-"], cwd=tmp_path)
        # TeX draws an underscore as a rule, which is not text.
        assert all(name in text for name in (b"<script>", b"$x", b"1$", b"50% & up"))


def test_integers_of_another_library_are_shown():
    """With gmpy2 installed, SymPy's rationals may hold integers that are not Python's."""
    ratio = SimpleNamespace(numerator=np.int64(-1), denominator=np.int64(3))
    assert plain_text.notation(numerals.number(ratio)) == "−1/3"
