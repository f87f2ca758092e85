import re
import subprocess
import sys

import docx
import maketables
import numpy as np
import pytest
from viewers import in_chromium, needs_chromium, needs_latex, typeset

import sumsq
from sumsq.views.regression_table import decimal_text

ODD = ["<script>", "$x_1$", "=1+1", "50% & up", "[a]|b"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(15)
    z, u, v, e = rng.normal(size=(4, 1200))
    columns = {"firm": np.arange(1200) // 30, "g": rng.choice(list("abc"), 1200), "z": z, "v": v}
    return columns | {"x": z + u, "y": (z + u) / 2 + u + e - 3, "w": rng.uniform(1, 2, 1200)}


@pytest.fixture(scope="module")
def fits(data):
    return [
        sumsq.fit("y ~ x * v + g", data),
        sumsq.fit("y ~ v * x | firm", data, cluster="firm", weights="w"),
        sumsq.fit("y ~ v | x ~ z", data, cov="HC1"),
    ]


@pytest.fixture(scope="module")
def odd():
    rng = np.random.default_rng(16)
    fit = sumsq.fit({name: rng.normal(size=20) for name in ODD}, rng.normal(size=20))
    return sumsq.compare([fit, fit], ["<b>", "*a*"], stars=True)


def rows_of(table):
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    rows = [[cell.strip().replace("\\", "") for cell in line.split("|")[1:-1]] for line in lines]
    return [rows[0], *rows[2:]]


def by_label(table):
    return {label: cells for label, *cells in rows_of(table)[1:] if label}


def under(table, label):
    rows = rows_of(table)
    return rows[[row[0] for row in rows].index(label) + 1][1:]


def test_each_figure_is_under_its_fit(fits):
    table = sumsq.compare(fits)
    rows = by_label(table)
    assert rows["x"] == [f"{fit['x'].coef:.3f}" for fit in fits]
    assert under(table, "x") == [f"({fit['x'].se:.3f})" for fit in fits]
    assert rows["Intercept"][1] == ""
    assert [bool(cell) for cell in rows["x:v"]] == [True, True, False]
    assert "v:x" not in rows
    assert rows["firm effects"] == ["No", "Yes", "No"]
    assert rows["Estimator"] == ["OLS", "OLS", "2SLS"]
    assert rows["Weights"] == ["", "w", ""]
    assert rows["Standard errors"] == ["classical", "by firm", "HC1"]
    assert rows["Clusters"] == ["", "40", ""]
    assert rows["Observations"] == ["1,200"] * 3
    assert rows["R²"] == [f"{fit.r2:.3f}" for fit in fits]
    assert rows["Adjusted R²"] == [f"{fit.adj_r2:.3f}" for fit in fits]
    assert rows["Within R²"] == ["", f"{fits[1].r2_within:.3f}", ""]
    assert rows["First-stage F, x"][2] == f"{fits[2].iv_tests()['statistic'][0]:.1f}"


def test_what_stands_under_a_coefficient(fits):
    fit = fits[1]
    low, high = fit.conf_int(0.9)[fit.names.index("x")]
    assert under(sumsq.compare(fit, show="ci", level=0.9), "x") == [f"[{low:.3f}, {high:.3f}]"]
    assert under(sumsq.compare(fit, show="t", digits=1), "x") == [f"({fit['x'].t:.1f})"]
    assert under(sumsq.compare(fit, show="p"), "v") == [f"({fit['v'].p:.3f})"]
    assert "(<0.001)" in str(sumsq.compare(fit, show="p"))
    assert "(0." not in str(sumsq.compare(fit, show=None))


def test_stars_follow_the_thresholds_in_the_note(fits):
    p = fits[0]["v"].p
    table = sumsq.compare(fits[0], stars=[p * 0.99, p * 1.01])
    assert [by_label(table)[name][0].count("*") for name in ("v", "x")] == [1, 2]
    assert str(sumsq.compare(fits, stars=True)).endswith("* p < 0.1, ** p < 0.05, *** p < 0.01.")
    assert "*" not in str(sumsq.compare(fits))


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"keep": ["v", "x"]}, ["v", "x"]),
        ({"keep": "g"}, ["g[b]", "g[c]"]),
        ({"keep": "v:x"}, ["x:v"]),
        ({"keep": "x*"}, ["x", "x:v"]),
        ({"drop": ["const", "C(g)", "v:x"]}, ["x", "v"]),
        ({"keep": "g", "drop": "g[T.c]"}, ["g[b]"]),
        ({"keep": ["x:v", "g[b]"], "rename": {"x": "X", "g": "G", "q": "Q"}}, ["X × v", "G[b]"]),
        ({"keep": "x:v", "rename": {"v:x": "Both"}}, ["Both"]),
    ],
)
def test_choosing_and_naming_rows(fits, options, names):
    labels = list(by_label(sumsq.compare(fits, **options)))
    assert labels[1 : labels.index("firm effects")] == names


def test_the_plot_draws_the_rows_of_the_table(fits):
    table = sumsq.compare(fits[:2], ["a", "b"], drop="g", rename={"v": "V"})
    axes = table.plot().axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["x", "V", "x × V"]
    for fit, points in zip(fits[:2], axes.lines, strict=False):
        assert list(points.get_xdata()) == [fit[name].coef for name in ("x", "v", "x:v")]


def test_labels_come_from_keys(fits, data):
    assert rows_of(sumsq.compare({"OLS": fits[0], "IV": fits[2]}))[0] == ["", "OLS", "IV"]
    assert rows_of(sumsq.compare(sumsq.fit_groups("y ~ x", data, by="g")))[0] == ["", *"abc"]


def test_fits_that_differ_in_kind_say_so(data):
    with pytest.warns(sumsq.SumsqWarning, match="aliased"):
        aliased = sumsq.fit("y ~ x + I(2 * x)", data)
    ridge, origin = sumsq.fit("y ~ x", data, ridge=2), sumsq.fit("y ~ 0 + x", data, where="v > 0")
    table = sumsq.compare([aliased, ridge, origin], stars=True)
    rows = by_label(table)
    assert rows[aliased.names[2]][0] == "aliased"
    assert rows["Estimator"] == ["OLS", "ridge 2", "OLS"]
    assert (rows["x"][1], under(table, "x")[1]) == (f"{ridge.coef[1]:.3f}", "")
    assert (rows["R²"][2], rows["Uncentred R²"][:2]) == ("", ["", ""])
    assert rows["Sample"] == ["", "", "v &gt; 0"]


def test_a_loaded_fit_gives_the_same_table(fits, tmp_path):
    for number, fit in enumerate(fits):
        fit.save(tmp_path / f"{number}.json")
    loaded = [sumsq.load(tmp_path / f"{number}.json") for number in range(3)]
    assert str(sumsq.compare(loaded)) == str(sumsq.compare(fits))


@pytest.mark.parametrize("digits", [2, 3, 6])
def test_no_number_is_rounded_away(digits):
    rng = np.random.default_rng(17)
    for number in (rng.normal(size=500) * 10.0 ** rng.integers(-14, 14, 500)).tolist():
        assert float(decimal_text(number, digits)) == pytest.approx(number, rel=0.05, abs=0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep": "xx"}, "no coefficient .*'xx'"),
        ({"drop": 3}, "drop= takes a name"),
        ({"labels": ["one"]}, "list of 3 labels"),
        ({"show": "z"}, "show must be one of"),
        ({"digits": -1}, "digits must be a whole number"),
        ({"stars": [5]}, "list of p-values"),
        ({"rename": ["x"]}, "takes a dict"),
        ({"level": 95}, "level"),
    ],
)
def test_bad_options_are_named(fits, options, words):
    with pytest.raises(sumsq.SumsqError, match=words):
        sumsq.compare(fits, **options)


def test_bad_fits_and_paths_are_named(fits, tmp_path, monkeypatch):
    for arguments in ([[]], [[fits[0], "a.json"]], fits[:2]):
        with pytest.raises(sumsq.SumsqError, match=re.escape("sumsq.compare([small, large])")):
            sumsq.compare(*arguments)
    with pytest.raises(sumsq.SumsqError, match="End the name with"):
        sumsq.compare(fits).save(tmp_path / "table.pdf")
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(sumsq.SumsqError, match=r"sumsq\[docx\]"):
        sumsq.compare(fits).save(tmp_path / "table.docx")
    assert not list(tmp_path.iterdir())


@needs_latex
def test_latex_compiles_with_booktabs(odd, fits, tmp_path):
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True, check=False).returncode:
        pytest.skip("booktabs is absent")
    odd.save(tmp_path / "odd.tex")
    body = "\\input{odd}\n\n" + sumsq.compare(fits, stars=True, show="ci").to_latex()
    text = typeset(body, tmp_path, "\\usepackage{booktabs}")
    assert all(each in text for each in ("<script>", "=1+1", "50% & up", "[a]|b", "by firm"))


@needs_chromium
def test_a_browser_shows_the_names(odd, tmp_path):
    odd.save(tmp_path / "odd.html")
    page = in_chromium(tmp_path / "odd.html", tmp_path / "shot.png")
    assert {*ODD, "<b>", "R²"} <= set(page.pieces)
    assert not page.tags & {"script", "b"}


def test_word_spells_out_what_xml_refuses(fits, tmp_path):
    sumsq.compare({"a\uffff\x00": fits[0]}).save(tmp_path / "table.docx")
    assert docx.Document(tmp_path / "table.docx").tables[0].cell(0, 1).text == r"a\uffff\x00"


def test_word_has_a_real_table(odd, fits, tmp_path):
    def cells_of(table):
        table.save(tmp_path / "table.docx")
        (grid,) = docx.Document(tmp_path / "table.docx").tables
        return [[cell.text.replace("−", "-") for cell in row.cells] for row in grid.rows]

    table = sumsq.compare(fits, stars=True)
    assert cells_of(table)[:-1] == rows_of(table)
    assert set(ODD) <= {row[0] for row in cells_of(odd)}


def test_maketables_reads_a_fit(fits):
    statistics = ["N", "r2", "se_type", "n_clusters", "no such key"]
    table = maketables.ETable(fits, model_stats=statistics).df
    for fit, cell in zip(fits, table.loc["coef", "x"], strict=True):
        assert cell.split() == [f"{fit['x'].coef:.3f}***", f"({fit['x'].se:.3f})"]
    assert list(table.loc["fe", "firm"]) == ["-", "x", "-"]
    assert list(table.loc["stats", "Observations"]) == ["1,200"] * 3
    assert list(table.loc["stats", "S.E. type"]) == ["classical", "by firm", "HC1"]


def test_maketables_keeps_an_uncentred_r2_apart(fits, data):
    centred, origin = fits[0], sumsq.fit("y ~ 0 + x", data)
    for pair, order in (([centred, origin], 1), ([origin, centred], -1)):
        table = maketables.ETable(pair).df
        assert list(table.loc["stats", "R²"])[::order] == [f"{centred.r2:.3f}", "-"]
        assert list(table.loc["stats", "Uncentred R²"])[::order] == ["-", f"{origin.r2:.3f}"]


def test_coefficients_renamed_alike_share_a_row_unless_one_fit_has_both(data):
    def rows_called_a(*fits):
        table = sumsq.compare(fits, rename={"v": "A", "z": "A"})
        return [cells for label, *cells in rows_of(table) if label == "A"]

    one, other, both = (sumsq.fit(f"y ~ x + {terms}", data) for terms in ("v", "z", "v + z"))
    assert rows_called_a(one, other) == [[decimal_text(fit.coef[2], 3) for fit in (one, other)]]
    assert rows_called_a(both) == [[decimal_text(coef, 3)] for coef in both.coef[2:]]


@pytest.mark.parametrize(("rename", "name"), [({}, "firm^g"), ({"g^firm": "Cell"}, "Cell")])
def test_two_spellings_of_an_effect_share_a_row(data, rename, name):
    fits = [sumsq.fit(f"y ~ x | {effect}", data) for effect in ("firm^g", "g^firm")]
    rows = rows_of(sumsq.compare(fits, rename=rename))
    assert [row for row in rows if "effects" in row[0]] == [[f"{name} effects", "Yes", "Yes"]]


def test_a_large_coefficient_and_its_interval_are_written_alike(data):
    fit = sumsq.fit("I(y * 1e9) ~ x", data)
    table, (low, high) = sumsq.compare(fit, show="ci"), fit.conf_int()[1]
    assert low < 1e9 < high
    assert by_label(table)["x"] == [f"{fit.coef[1]:.0f}"]
    assert under(table, "x") == [f"[{low:.0f}, {high:.0f}]"]
    assert decimal_text(12345.678, 3) == "12345.7"
    assert decimal_text(12345.678, 3, beside=[0.02]) == "12345.678"
    assert decimal_text(9e14, 3, beside=[2e15]) == "9.00e+14"


def test_a_small_r2_takes_plain_decimals(data):
    fit = sumsq.fit("y ~ v", data)
    assert 0 < fit.r2 < 0.01
    assert by_label(sumsq.compare(fit))["R²"] == [f"{fit.r2:.3f}"]
