import io
import pickle
import subprocess
import sys
import tracemalloc
from statistics import NormalDist

import numpy as np
import pytest
from matplotlib import dates, font_manager
from matplotlib.text import Text
from oracles import BASE, HEIGHTS, Exact
from scipy.special import ndtri, stdtrit

import sumsq
from sumsq.views.figures.cloud import Cloud
from sumsq.views.plots import check_figure_path, many_fits_figure, save_figure

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),  # such as a missing glyph
    pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning"),
]

RNG = np.random.default_rng(4)
X, W = RNG.uniform(1, 5, 30), RNG.uniform(1, 3, 30)
Y = np.exp(X / 3 + RNG.normal(size=30) / 5)
DATA = {"x": X, "y": Y, "w": W, "g": ["b", "a", "c"] * 10}


def points(axes):
    return np.asarray(axes.collections[0].get_offsets()).T


def texts(figure):
    figure.canvas.draw()
    return {each.get_text(): each for each in figure.findobj(Text) if each.get_visible()}


def floats(fractions):
    return np.array(fractions, float)


def close(got, right):
    np.testing.assert_allclose(got, right, rtol=1e-9, atol=1e-12)


def test_points_curve_and_band_of_a_weighted_curve():
    (axes,) = sumsq.fit("log(y) ~ x + x^2 + offset(w)", DATA, weights="w").plot().axes
    exact = Exact(np.c_[X, X**2], np.log(Y) - W, W)
    close(points(axes), [X, np.log(Y) - W])
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "log(y) − w")
    x, y = axes.lines[0].get_data()
    assert (x[0], x[-1]) == (X.min(), X.max())
    close(y, np.vander(x, 3, increasing=True) @ floats(exact.coef))
    x, y = axes.collections[1].get_paths()[0].vertices.T
    rows = np.vander(x, 3, increasing=True)
    variance = (rows @ floats(exact.bread * exact.rss / exact.df) * rows).sum(axis=1)
    close(np.abs(y - rows @ floats(exact.coef)), stdtrit(exact.df, 0.975) * np.sqrt(variance))


def test_a_line_for_each_level_over_its_own_rows():
    (axes,) = sumsq.fit("y ~ x * g", DATA).plot().axes
    assert [each.get_text() for each in axes.get_legend().get_texts()] == ["a", "b", "c"]
    for level, line in zip("abc", axes.lines, strict=True):
        own, (x, y) = np.array(DATA["g"]) == level, line.get_data()
        intercept, slope = floats(Exact(X[own], Y[own]).coef)
        close(y, intercept + slope * x)
        assert (x[0], x[-1]) == (X[own].min(), X[own].max())


def test_a_category_alone_and_the_intercept_alone_show_means():
    (axes,) = sumsq.fit("y ~ g", DATA).plot().axes
    means = [segment[0, 1] for segment in axes.collections[1].get_segments()]
    close(means, [Y[1::3].mean(), Y[::3].mean(), Y[2::3].mean()])
    close(np.rint(points(axes)[0]), [1, 0, 2] * 10)
    (axes,) = sumsq.fit("y ~ 1", DATA).plot().axes
    close(points(axes), [np.arange(30), Y])
    close(axes.lines[0].get_ydata(), Y.mean())


def test_several_predictors_give_observed_against_fitted():
    (axes,) = sumsq.fit(np.c_[X, W], Y).plot().axes
    close(points(axes), [Y - floats(Exact(np.c_[X, W], Y).residuals), Y])


def test_dates_lie_on_a_calendar_and_durations_count_days():
    days = np.arange(19000, 19006)
    (axes,) = sumsq.fit("y ~ x", BASE | {"x": days.astype("M8[D]")}, exact=True).plot().axes
    assert dates.num2date(points(axes)[0, 0]).date().isoformat() == "2022-01-08"
    close(axes.lines[0].get_ydata()[0], 2 / 5 + 46 / 35)
    (axes,) = sumsq.fit("y ~ x", BASE | {"x": days.astype("m8[h]")}).plot().axes
    close(points(axes)[0], days / 24)
    assert axes.get_xlabel() == "x (days)"


def test_diagnostics_agree_with_exact_arithmetic_and_skip_unused_rows():
    fit = sumsq.fit(np.r_[np.nan, 9, X], np.r_[1, 9, Y], weights=np.r_[1, 0, W])
    panels, exact = fit.plot_diagnostics().axes, Exact(X, Y, W)
    e, leverage = floats(exact.residuals), floats(exact.leverage)
    standardised = e * np.sqrt(W / (1 - leverage) / float(exact.rss / exact.df))
    normal = [NormalDist().inv_cdf((k + 0.5) / 30) for k in range(30)]
    close(points(panels[0]), [Y - e, e * np.sqrt(W)])
    close(points(panels[1]), [normal, np.sort(standardised)])
    close(points(panels[2]), [Y - e, np.sqrt(np.abs(standardised))])
    close(points(panels[3]), [leverage, standardised])
    influential = np.argsort(standardised**2 * leverage / (1 - leverage))[-3:] + 2
    assert {int(each.get_text()) for each in panels[3].texts} == set(influential)
    h, r = panels[3].lines[-1].get_data()
    close((r**2 * h / (1 - h) / 2)[np.isfinite(h)], 1)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x", {"ridge": 1}, "no Cook's distance"),
        ("x ~ I(x / 3)", {}, "no spread"),
        ("y ~ poly(x, 5)", {}, "no spread"),
        ("y ~ x + last", {"cov": "HC3"}, "1 row of leverage 1 (at 5)"),
        ("y ~ x + I(2 * x)", {"aliased": "pinv", "y_err": "x"}, "most extreme"),
        ("y ~ 0 + I(1 / (x - 3.5))", {}, "most extreme"),
        ("y ~ 0 + zero", {}, "most extreme"),
        ("zero ~ C(last)", {}, "no spread"),
        ("y ~ x + C(last)", {"weights": "last"}, "no spread"),
    ],
)
def test_degenerate_fits_draw(formula, options, words):
    fit = sumsq.fit(formula, BASE | {"last": [0] * 5 + [1], "zero": [0] * 6}, **options)
    fit.plot().canvas.draw()
    assert any(words in each for each in texts(fit.plot_diagnostics()))


def test_many_rows_keep_their_outliers_and_their_quantiles():
    rng, n = np.random.default_rng(5), 300_000
    x = rng.normal(size=n)
    y = x + rng.normal(size=n)
    x[[7, 200_000]], y[[7, 200_000]] = [0.5, 9], [-12, 9]
    fit = sumsq.fit(x, y)
    drawn = set(map(tuple, points((figure := fit.plot()).axes[0]).T))
    assert {(0.5, -12), (9, 9)} <= drawn
    assert len(drawn) < n / 10
    assert "300,000 rows" in figure.get_supxlabel()
    panels = fit.plot_diagnostics().axes
    assert "7" in {each.get_text() for each in panels[0].texts}
    normal, shown = points(panels[1])
    right = np.interp(normal, ndtri((np.arange(n) + 0.5) / n), np.sort(fit.residuals()) / fit.sigma)
    assert np.abs(shown - right).max() < 0.005
    assert shown[0] < -12


def test_a_cloud_counts_every_point_and_strays_from_none_as_its_range_grows():
    rng, cloud = np.random.default_rng(6), Cloud(2, (20, 20))
    batches = [1e9 + rng.normal(size=(2, 4000)) * spread for spread in (0, 1, 3, 10)]
    for batch in batches:
        cloud.add(*batch)
    everything = np.hstack(batches)
    assert cloud.counts.sum() == 16_000
    assert len(cloud.counts) <= 22**2
    gaps = np.abs(everything[:, :, None] - cloud.points[:, None]).max(axis=0).min(axis=1)
    assert gaps.max() < np.ptp(everything, axis=1).max() / 10


def test_a_clouds_memory_does_not_grow():
    rng, cloud = np.random.default_rng(7), Cloud(2)
    tracemalloc.start()
    for _ in range(100):
        cloud.add(*rng.normal(size=(2, 20_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000 * 2 * 8 / 4


def test_changed_data_is_noticed_and_a_loaded_fit_takes_data():
    y = Y.copy()
    fit = sumsq.fit(X, y)
    close(points(pickle.loads(pickle.dumps(fit)).plot((X, Y)).axes[0]), [X, Y])
    y[3] += 1
    for draw in (fit.plot, fit.plot_diagnostics):
        with pytest.raises(sumsq.SumsqError, match="data has changed"):
            draw()


def test_names_are_literal():
    levels = ["_a", "$x_1$", r"$\broken$"]
    data = {"$x^$": X, "50% & up": Y, "<script>": levels * 10}
    for terms, more in (("`$x^$` + `<script>`", {"$x^$"}), ("`<script>`", set())):
        found = texts(sumsq.fit(f"`50% & up` ~ {terms}", data).plot())
        for name in {*levels, "50% & up", "<script>", *more}:
            assert not found[name].get_parse_math()


@pytest.mark.skipif(
    not any("CJK" in path for path in font_manager.findSystemFonts()), reason="no Chinese font"
)
@pytest.mark.parametrize("listed", [True, False])
def test_chinese_names_find_a_font(listed, monkeypatch):
    if not listed:  # as when the font was installed after matplotlib made its list
        fonts = [each for each in font_manager.fontManager.ttflist if "DejaVu" in each.name]
        monkeypatch.setattr(font_manager.fontManager, "ttflist", fonts)
    data = {"父亲": X, "儿子": Y, "城市": ["北京", "上海"] * 15}
    for formula in ("儿子 ~ 父亲 + 城市", "儿子 ~ 城市"):
        figure = sumsq.fit(formula, data).plot()
        for format in ("png", "svg", "pdf"):
            figure.savefig(io.BytesIO(), format=format)  # which warns of a missing glyph
        properties = texts(figure)["北京"].get_fontproperties()
        assert "resort" not in str(properties.get_file() or properties.get_family()).lower()


def test_global_state_is_left_alone(tmp_path):
    script = (
        "import sys, matplotlib, sumsq\n"
        "from matplotlib.font_manager import fontManager\n"
        "state = lambda: (dict(dict.items(matplotlib.rcParams)), len(fontManager.ttflist))\n"
        "before = state()\n"
        "fit = sumsq.fit('son ~ father', sys.argv[1])\n"
        "assert fit.plot()._repr_png_().startswith(b'\\x89PNG')\n"
        "fit.plot_diagnostics().savefig('a.svg')\n"
        "assert state() == before and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, HEIGHTS], cwd=tmp_path, check=True)


def test_saving(tmp_path):
    figure = sumsq.fit(X, Y).plot()
    for name, start in (("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")):
        save_figure(figure, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    good = (tmp_path / "a.svg").read_bytes()
    figure.text(0, 0, r"$\broken$")
    with pytest.raises(ValueError, match="broken"):
        save_figure(figure, tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_bytes() == good
    assert len(list(tmp_path.iterdir())) == 3
    (tmp_path / "b.png").mkdir()
    for name, words in (("a.jpg", r"\.png, "), ("no/a.png", "not exist"), ("b.png", "is a folder")):
        with pytest.raises(sumsq.SumsqError, match=words):
            check_figure_path(tmp_path / name)


def many(keys, coef, ordered):
    names = [f"$t_{j}$" for j in range(coef.shape[1])]
    return many_fits_figure(
        keys, names, coef, coef - 1, coef + 2, axis_label="_key", ordered=ordered
    )


def test_coefficients_of_a_few_groups():
    figure = many(["_a", "$b$", ("c", 1)], np.array([[1, 2], [np.nan, np.nan], [5, 6]]), False)
    close(figure.axes[1].lines[0].get_xdata(), [2, np.nan, 6])
    close(figure.axes[1].collections[0].get_segments()[2], [[5, 2], [8, 2]])
    found = texts(figure)
    assert not any(found[name].get_parse_math() for name in ("_a", "$b$", "c, 1", "$t_1$", "_key"))


def test_coefficients_of_many_groups_are_ranked():
    coef = np.random.default_rng(8).normal(size=(100_000, 2))
    coef[5, 0], coef[6, 0], coef[:, 1] = 50, np.nan, np.nan
    figure = many([f"s{k}" for k in range(100_000)], coef, False)
    drawn = figure.axes[0].lines[0].get_ydata()
    assert (drawn[0], drawn[-1]) == (np.nanmin(coef), 50)
    assert (np.diff(drawn) >= 0).all()
    assert "Highest: s5" in texts(figure)


def test_coefficients_of_windows_are_sorted_and_keep_their_spikes():
    figure = many(np.array([3, np.nan, 1, 2]), np.array([[30.0], [0], [10], [20]]), True)
    close(figure.axes[0].lines[0].get_data(), [[1, 2, 3], [10, 20, 30]])
    coef = np.zeros((1_000_000, 1))
    coef[:250], coef[654_321] = np.nan, -9
    figure = many(np.arange(1_000_000).astype("M8[m]"), coef, True)
    figure.canvas.draw()
    x, y = figure.axes[0].lines[0].get_data()
    assert len(y) <= 2000
    assert np.nanmin(y) == -9
    assert abs(x[np.nanargmin(y)].astype(int) - 654_321) <= 1000
