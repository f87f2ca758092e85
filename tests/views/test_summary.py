import re
import shutil
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from oracles import BASE, HEIGHTS
from viewers import needs_latex, typeset

import sumsq
from sumsq.sources.base import Labels
from sumsq.typeset import cell_width
from sumsq.views.tables import render_table

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning")

DATA = BASE | {
    "g": list("aabbcc"),
    "w": [1, 1, 1, 4, 4, 4],
    "twice": [2, 4, 6, 8, 10, 12],
    "gap": [1, None, 2, 7, 3, 4],
    "day": np.arange(19000, 19006).astype("M8[D]"),
}
ODD = ["<script>", "$x_1$", "50% & up", "_a", "[b]|c", "身高"]


def odd_fit(**options):
    rng = np.random.default_rng(1)
    return sumsq.fit({name: rng.normal(size=20) for name in ODD}, rng.normal(size=20), **options)


def in_one_line(fit):
    return " ".join(str(fit).split())


def test_heights_in_every_format():
    fit = sumsq.fit("son ~ father", HEIGHTS, exact=True)
    assert "son ~ father\n\nson = 0.858544 + 0.514133 * father\n" in str(fit)
    assert "father 0.514133 0.108551 4.736 0.00906 0.212746 0.81552" in in_one_line(fit)
    for text in (str(fit), fit.to_markdown(), fit.to_latex(), fit._repr_html_()):
        for figure in ("964/1875", "53659/62500", "0.000736462", "0.848672", "-20.2547"):
            assert figure in text


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ gap", {}, "1 row with a missing cell was dropped"),
        ("y ~ x + twice", {}, "'twice' is aliased: it is a linear combination of 'x'"),
        ("y ~ x + twice", {"aliased": "pinv"}, "the minimum-norm solution"),
        ("y ~ 0 + x", {}, "R-squared (uncentred)"),
        ("y ~ x", {"ridge": 1}, "standard errors and p-values would mislead"),
        ("y ~ x", {"cov": "HC3"}, "robust (HC3)"),
        ("y ~ x", {"cov": "HAC", "lags": 2, "order": "day"}, "2 lags, in the order of 'day'"),
        ("y ~ x", {"cluster": "g"}, "clustered by 'g' (3 clusters), with t on 2 df"),
        ("y ~ x", {"cluster": ["g", "w"]}, "and by 'w' (2 clusters), with t on 1 df"),
        ("y ~ x", {"y_err": "w"}, "Std. error z p"),
        ("y ~ x", {"y_err": "w"}, "chi2 on 4 df"),
        ("y ~ x", {"weights": "w"}, "weighted by 'w'"),
        ("y ~ day", {}, "'day' count days since 1970-01-01 UTC"),
        ("y ~ log(x)", {"exact": True}, "log were rounded to float64 first"),
        ("y ~ poly(x, 5)", {}, "0 degrees of freedom"),
        ('y ~ C(g, ref="b")', {}, "The baseline of 'g' is 'b'"),
        ("y ~ 0 + x + offset(w)", {}, "* x + w"),
    ],
)
def test_it_says_what_happened_and_only_then(formula, options, words):
    assert words in in_one_line(sumsq.fit(formula, DATA, **options))
    assert words not in in_one_line(sumsq.fit("y ~ x", DATA))


def test_it_owns_up_to_few_digits(monkeypatch):
    rough = sumsq.fit("y ~ x", DATA)
    monkeypatch.setattr(sumsq.Fit, "digits", 9)
    assert "only 9 digits" in in_one_line(rough)


@pytest.mark.parametrize(("start", "degree"), [(0, 1), (2000, 3), (1_700_000_000, 1)])
def test_the_printed_equation_reproduces_the_fit(start, degree):
    x = start + np.arange(24)
    y = (x - start - 10) ** degree / 7 + np.random.default_rng(2).normal(size=24)
    fit = sumsq.fit(f"y ~ poly(x, {degree})", {"x": x, "y": y})
    equation = str(fit).splitlines()[2].removeprefix("y = ").replace("- ", "+ -")
    coef = [Fraction(term.split(" * ")[0]) for term in equation.split(" + ")]
    printed = [float(sum(c * value**k for k, c in enumerate(coef))) for value in x.tolist()]
    assert np.abs(printed - fit.fitted()).max() < 0.05 * fit.sigma


def test_long_things_are_shortened_but_no_coefficient_is_left_out():
    rng = np.random.default_rng(3)
    text = str(sumsq.fit(rng.normal(size=(90, 60)), rng.normal(size=90)))
    assert "(57 more terms)" in text
    assert len(re.findall(r"^x\d+ ", text, re.MULTILINE)) == 60
    exact = str(odd_fit(exact=True))
    assert "digits)/" in exact
    assert not re.search(r"\d{21}", exact)


def test_only_a_perfect_fit_shows_an_r2_of_1():
    assert "R-squared: 0.99999999" in in_one_line(sumsq.fit([1, 2, 3], [1, 2, 3.0001]))


def test_names_are_literal_and_line_up():
    fit = odd_fit()
    assert len(set(map(cell_width, str(fit).split("\n\n")[2].splitlines()))) == 1
    assert all(f"\n{name} " in str(fit) for name in ODD)
    assert "<script>" not in fit._repr_html_() + fit.to_markdown()
    assert "50% &amp; up" in fit._repr_html_()
    rows = fit.to_markdown().split("\n\n")[2].splitlines()
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {8}


def test_the_statistics_take_a_few_lines_under_the_table():
    lines = str(sumsq.fit("son ~ father", HEIGHTS)).splitlines()
    assert lines[9] == "R-squared: 0.848672, Adjusted: 0.81084, Rows used: 6"
    assert lines[14] == ""
    assert "Mean squared error (RSS / n): 0.000736462" in lines[12]
    assert "(RSS / sum of weights)" in str(sumsq.fit("y ~ x", DATA, weights="w"))


@needs_latex
def test_latex_compiles_with_no_package(tmp_path):
    long = render_table({"n": np.arange(7000, 7200)}, "latex", "50% of #1")
    body = f"{odd_fit().to_latex()}\n\n{long}"
    text = typeset(body, tmp_path)
    assert all(each in text for each in ("<script>", "50% & up", "50% of #1"))
    assert all(str(n) in text for n in range(7000, 7200))


def test_printing_reads_no_data_and_imports_nothing_heavy(tmp_path):
    data = shutil.copy(HEIGHTS, tmp_path)
    script = (
        "import os, sys, sumsq\n"
        "fit = sumsq.fit('son ~ father', sys.argv[1], exact=True)\n"
        "os.remove(sys.argv[1])\n"
        "import sumsq.views.figure_files\n"
        "assert '964/1875' in str(fit)\n"
        "print(*{'numba', 'matplotlib', 'sympy', 'jinja2', 'pandas'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, data], capture_output=True, check=True)
    assert done.stdout.split() == []


def test_a_long_table_shows_its_head_and_tail():
    rows = np.arange(3_000_000)
    columns = {"store": Labels(rows % 3 - 1, ["北京", 2.00000001]), "n": rows, "coef": rows / 7}
    assert render_table(columns, "text", "Fits", most_rows=4).splitlines() == [
        "Fits",
        "",
        "store             n      coef",
        "----------  -------  --------",
        "                  0         0",
        "北京              1  0.142857",
        "...             ...       ...",
        "北京        2999998    428571",
        "2.00000001  2999999    428571",
        "",
        "Showing 4 of 3,000,000 rows.",
    ]


def test_tables_of_dates_gaps_and_nothing():
    columns = {"day": np.array(["2024-02-29", "NaT"], "M8[us]"), "p": [np.nan, -0.5]}
    assert render_table(columns, "markdown").splitlines()[1:] == [
        "| :--------- | ---: |",
        "| 2024-02-29 |  NaN |",
        "| NaT        | -0.5 |",
    ]
    assert render_table({"term": []}) == "term\n----"
    with pytest.raises(sumsq.SumsqError, match="no format 'tex'"):
        render_table(columns, "tex")
