"""Effect plots, scales, coefficient plots and diagnostics, against NumPy's least squares."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.text import Text
from oracles import HEIGHTS
from scipy import stats

import sumsq
from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.smoother import smoothed
from sumsq.views.plots import coefficients_figure

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::sumsq.errors.SumsqWarning"),  # of dropped rows
]

RNG, N = np.random.default_rng(15), 60
X, Z, W = RNG.uniform(1, 9, N), RNG.normal(size=N), RNG.uniform(1, 3, N)
G, UNIT, PERIOD = RNG.choice(list("abc"), N), np.arange(N) // 5, np.arange(N) % 5 - 2
Y = X**0.7 * np.exp(Z / 4 + (G == "b") + RNG.normal(size=N) / 5)
DATA = pd.DataFrame({"x": X, "y": Y, "z": Z, "w": W, "g": G, "unit": UNIT, "t": PERIOD})
DATA["treat"], DATA["cost"] = UNIT % 2, X + RNG.normal(size=N)
DATA["d"] = pd.date_range("2021-01-01", periods=N, freq="173h", tz="Asia/Tokyo")
ONES = np.ones(N)


def close(got, right):
    np.testing.assert_allclose(got, right, rtol=1e-8, atol=1e-10)


def points(axes):
    return np.asarray(axes.collections[0].get_offsets()).T


def outline(band):
    return band.get_paths()[0].vertices.T


def least_squares(columns, y, w=ONES):
    """The coefficients, their covariance, the residuals and σ²."""
    matrix = np.column_stack(columns)
    bread = np.linalg.inv(matrix.T * w @ matrix)
    coef = bread @ (matrix.T * w @ y)
    e = y - matrix @ coef
    variance = w @ e**2 / (len(y) - len(coef))
    return coef, variance * bread, e, variance


def test_an_effect_holds_the_others_at_their_means_and_proportions():
    b, cov, e, _ = least_squares([ONES, X, X**2, Z, G == "b", G == "c"], Y, W)
    shares = [np.average(level == G, weights=W) for level in "bc"]

    def rows(x):
        return np.c_[np.vander(x, 3, increasing=True), np.tile([Z.mean(), *shares], (len(x), 1))]

    (axes,) = sumsq.fit("y ~ x + x^2 + z + g", DATA, weights="w").plot("x", level=0.9).axes
    close(points(axes), [X, rows(X) @ b + e])
    x, y = axes.lines[0].get_data()
    close(y, rows(x) @ b)
    x, y = outline(axes.collections[1])
    close(abs(y - rows(x) @ b), stats.t.ppf(0.95, N - 6) * (rows(x) @ cov * rows(x)).sum(1) ** 0.5)
    assert axes.texts[0].get_text().startswith("n = 60,  R² = 0.")
    assert axes.texts[0].get_text().endswith("weights w")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(x, df=3) * g + z", {}),
        ("y ~ cut(x, c(0, 3, 6, 9)) + C(g, Sum) + z", {"where": "unit > 1"}),
        ("y ~ x + I(x > 4) + I(x * z) + g", {"ridge": 2}),
        ("y ~ z + g | x ~ cost", {}),
        ("y ~ x + I(g == 'b') + z", {"exact": True}),
    ],
)
def test_curves_by_level_are_the_fits_predictions(formula, options):
    fit = sumsq.fit(formula, DATA, **options)
    used = DATA[np.isfinite(fit.residuals())]
    (axes,) = fit.plot("x", by="g").axes
    for level, line in zip("abc", axes.lines, strict=True):
        x, y = line.get_data()
        close(y, fit.predict(pd.DataFrame({"x": x, "g": level, "z": used.z.mean()})))
    partial = fit.predict(used.assign(z=used.z.mean())) + fit.residuals()[used.index]
    close(points(axes), [used.x, partial])


def test_parts_of_dates_are_read_in_their_zone_and_lags_are_predictors():
    fit = sumsq.fit("y ~ hour(d) + C(quarter(d)) + z", DATA)
    (axes,) = fit.plot("d").axes
    close(points(axes)[0], dates.date2num(DATA.d))
    close(points(axes)[1], Y - fit.coef[fit.names.index("z")] * (Z - Z.mean()))
    b, *_ = least_squares([ONES[1:], X[:-1], Z[1:]], Y[1:], ONES[1:])
    for name in ("x", "lag(x)"):
        (axes,) = sumsq.fit("y ~ lag(x) + z", DATA).plot(name).axes
        close(points(axes), [X[:-1], Y[1:] - b[2] * (Z[1:] - Z[1:].mean())])


def test_beside_absorbed_effects_the_curve_is_a_change():
    b, cov, e, _ = least_squares([X, Z, *(k == UNIT for k in range(12))], Y)
    origin = X[abs(X - X.mean()).argmin()]
    (axes,) = sumsq.fit("y ~ x + z | unit", DATA).plot("x").axes
    close(points(axes), [X, b[0] * (X - origin) + e])
    x, y = outline(axes.collections[1])
    half = stats.t.ppf(0.975, N - 14) * cov[0, 0] ** 0.5 * abs(x - origin)
    close(abs(y - b[0] * (x - origin)), half)


def test_a_category_has_means_and_a_number_splits_at_its_percentiles():
    b, *_ = least_squares([ONES, Z, G == "b", G == "c"], Y)
    (axes,) = sumsq.fit("y ~ z + g", DATA).plot("g").axes
    means = [segment[0, 1] for segment in axes.collections[1].get_segments()]
    close(means, b[0] + b[1] * Z.mean() + np.r_[0, b[2:]])
    b, *_ = least_squares([ONES, X, Z, X * Z], Y)
    (axes,) = sumsq.fit("y ~ x * z", DATA).plot("x", by="z").axes
    for z, line in zip(np.sort(Z)[[5, 29, 53]], axes.lines, strict=True):
        close(line.get_ydata(), b[0] + b[2] * z + (b[1] + b[3] * z) * line.get_xdata())


@pytest.mark.parametrize(
    ("formula", "of_y", "of_x"),
    [
        ("log(y) ~ log10(x)", np.log, np.log10),
        ("sqrt(y) ~ I(1/x)", np.sqrt, np.reciprocal),
        ("log(y + 1) ~ sqrt(x)", np.log1p, np.sqrt),
    ],
)
def test_a_transformed_fit_is_straight_with_ticks_in_the_users_units(formula, of_y, of_x):
    fit = sumsq.fit(formula, DATA)
    (axes,) = pickle.loads(pickle.dumps(fit.plot())).axes
    close(points(axes), [X, Y])
    assert (axes.get_xlabel().split()[0], axes.get_ylabel().split()[0]) == ("x", "y")
    across, up = axes.transData.transform(axes.lines[0].get_xydata()).T
    assert across[0] < across[-1]
    close(up, np.interp(across, across[[0, -1]], up[[0, -1]]))
    ticks = [float(each.get_text()) for each in axes.get_xticklabels()]
    close(ticks, axes.get_xticks())
    assert sum(1 <= tick <= 9 for tick in ticks) >= 3
    close(points(fit.plot(scale="model").axes[0]), [of_x(X), of_y(Y)])
    (axes,) = fit.plot(scale="natural").axes
    assert axes.get_xscale() == axes.get_yscale() == "linear"
    x, y = axes.lines[0].get_data()
    close(of_y(y), np.polyval(np.polyfit(of_x(X), of_y(Y), 1), of_x(x)))


def test_a_prediction_band_follows_the_weights_and_known_errors_are_bars():
    b, cov, _, variance = least_squares([ONES, X], Y, X**-2)
    (axes,) = sumsq.fit("y ~ x", DATA, weights="1/x^2").plot(interval="prediction").axes
    x, y = outline(axes.collections[1])
    rows = np.vander(x, 2, increasing=True)
    se = np.sqrt((rows @ cov * rows).sum(1) + variance * x**2)
    close(abs(y - rows @ b), stats.t.ppf(0.975, N - 2) * se)
    assert axes.texts[0].get_text().endswith("weights 1/x²")
    (axes,) = sumsq.fit("y ~ x", DATA, y_err="w").plot(interval=None).axes
    close(np.array(axes.collections[1].get_segments())[:, :, 1], np.c_[Y - W, Y + W])


def test_a_title_is_mathematics():
    x = np.arange(1.0, 7)
    fit = sumsq.fit("y ~ x^2 + sqrt(x)", {"x": x, "y": 1.5 - 2 * x**2 + 3e-7 * x**0.5})
    assert fit.plot().axes[0].get_title() == "y = 1.5 − 2 x² + 3×10⁻⁷ √x"


def test_the_users_axes_and_the_data_as_first_argument():
    fit, figure = sumsq.fit("son ~ father", HEIGHTS), Figure()
    left, right = figure.subplots(1, 2)
    assert fit.plot(ax=left) is fit.plot_coefficients(ax=right) is figure
    loaded = pickle.loads(pickle.dumps(fit))
    for drawn in (loaded.plot(str(HEIGHTS)), loaded.plot("father", data=HEIGHTS)):
        close(points(drawn.axes[0]), points(left))


def test_show_hands_the_figure_to_pyplot():
    script = (
        "import sys, sumsq\n"
        "figure = sumsq.fit('son ~ father', sys.argv[1]).plot()\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
        "from matplotlib import pyplot\n"
        "pyplot.switch_backend('agg')\n"
        "shown = []\n"
        "pyplot.show = lambda: shown.append([*map(pyplot.figure, pyplot.get_fignums())])\n"
        "figure.show(), figure.show()\n"
        "assert shown == [[figure], [figure]]"
    )
    subprocess.run([sys.executable, "-c", script, HEIGHTS], check=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x": "xx"}, "predictor"),
        ({"x": "unit"}, "absorbed effect"),
        ({"x": "x", "by": "x"}, "both name"),
        ({"by": "g"}, "with x="),
        ({"x": "x", "interval": "prediction"}, "errors of the effects"),
        ({"scale": "log"}, "natural"),
        ({"level": 95}, "level"),
        ({"ax": [1]}, "one matplotlib Axes"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(sumsq.SumsqError, match=words):
        sumsq.fit("y ~ x + z + g | unit", DATA).plot(**options)


def test_coefficients_and_an_event_study():
    fit = sumsq.fit("y ~ x + g", DATA)
    b, cov, *_ = least_squares([ONES, X, G == "b", G == "c"], Y)
    half = stats.t.ppf(0.975, N - 4) * np.diag(cov) ** 0.5
    for keep, kept in ((None, [1, 2, 3]), ("g", [2, 3]), (["g[*", "Intercept"], [2, 3, 0])):
        (axes,) = fit.plot_coefficients(keep).axes
        close(axes.lines[0].get_xdata(), b[kept])
        close(np.array(axes.collections[0].get_segments())[:, 1, 0], (b + half)[kept])
    with pytest.raises(sumsq.SumsqError, match="coefficient"):
        fit.plot_coefficients("z")

    effects = [*(k == UNIT for k in range(12)), *(t == PERIOD for t in range(-1, 3))]
    b, *_ = least_squares([*((t == PERIOD) * (UNIT % 2) for t in (-2, 0, 1, 2)), Z, *effects], Y)
    study = sumsq.fit("y ~ z + i(t, treat, ref=-1) | unit + t", DATA)
    (axes,) = study.plot_coefficients().axes
    close(axes.lines[0].get_data(), [[-2, 0, 1, 2], b[:4]])
    close(axes.lines[1].get_data(), [[-1], [0]])
    (axes,) = coefficients_figure([fit, study], ["_a", "b"], ["x", "z"], ["X", "Z"]).axes
    close(axes.lines[1].get_xdata(), [np.nan, b[4]])
    assert [each.get_text() for each in axes.get_legend().get_texts()] == ["_a", "b"]


def test_extreme_rows_are_named_by_index_or_line(tmp_path):
    data = DATA[["x", "y"]].copy().set_axis([f"$n_{k}$" for k in range(N)])
    data.iloc[40, 1], data.iloc[3, 0] = 47.3, np.nan
    data.to_csv(tmp_path / "a.csv", index=False)
    for source, name in ((data, "$n_40$"), (tmp_path / "a.csv", "42")):
        panels = sumsq.fit("y ~ x", source, where="x > 1.5").plot_diagnostics().axes
        for axes in panels:
            (label,) = (each for each in axes.texts if each.get_text() == name)
            assert not label.get_parse_math()
            close(label.xy, points(axes)[:, points(axes)[1].argmax()])


def test_rows_of_several_files_are_named_with_their_file(tmp_path):
    data = DATA[["x", "y"]].copy()
    data.iloc[4, 1], data.iloc[40, 1] = 90.0, 80.0
    data[:30].to_parquet(tmp_path / "a.parquet")
    data[30:].reset_index(drop=True).to_parquet(tmp_path / "b.parquet")
    alone = sumsq.fit("y ~ x", tmp_path / "a.parquet").plot_diagnostics()
    assert "5" in [each.get_text() for each in alone.axes[0].texts]
    assert "by their row of" in alone.get_supxlabel()
    both = sumsq.fit("y ~ x", tmp_path / "*.parquet").plot_diagnostics()
    assert {each.get_text()[:6] for each in both.axes[0].texts} >= {"row 5 ", "row 11"}


def test_the_smoother_is_lowess_and_the_envelope_has_its_coverage():
    cloud = Cloud(2)
    cloud.add(np.arange(1, 13), [2, 5, 3, 8, 4, 9, 12, 7, 15, 11, 18, 13])
    in_r = [2.54820502298, 5.77493052217, 9.42197656193, 13.21330939763]  # f=2/3, iter=0
    close(smoothed(cloud, 2 / 3)[1][::3], in_r)
    axes = sumsq.fit("y ~ x", DATA).plot_diagnostics().axes[1]
    slope, middle = np.polyfit(*axes.lines[0].get_data(), 1)
    x, y = outline(axes.collections[1])
    ends = (np.unique(y[x == x.max()]) - middle) / slope
    close(stats.norm.cdf(ends) ** N, [0.025, 0.975])  # the distribution of the largest of N


@pytest.mark.parametrize("name", ["<script>", "$x_1$", "=1+1", "50% & up", r"$\broken$"])
def test_a_name_stays_text_in_every_figure(name):
    data = DATA.assign(**{name: W})
    figures = [
        sumsq.fit(f"`{name}` ~ x", data, weights=name).plot_diagnostics(),
        sumsq.fit(f"y ~ `{name}` + x | unit", data, weights=name).plot(name),
        sumsq.fit(f"y ~ `{name}` * x", data).plot("x", by=name),
        sumsq.fit(f"y ~ i(`{name}`, ref=-1)", data.assign(**{name: PERIOD})).plot_coefficients(),
    ]
    for figure in figures:
        named = [each for each in figure.findobj(Text) if name in each.get_text()]
        assert named
        assert not any(each.get_parse_math() for each in named)


@pytest.mark.parametrize("scale", [None, "natural"])
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_a_band_past_the_pole_runs_to_the_edge(interval, scale):
    fit = sumsq.fit("I(1/y) ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [1, 1.5, 1.4, 4, 3, 30]})
    (axes,) = fit.plot(interval=interval, scale=scale).axes
    x, y = outline(axes.collections[1])
    assert (x.min(), x.max()) == (1, 6)
    assert y[x == 6].min() < 30 < axes.get_ylim()[1] < y[x == 6].max()


@pytest.mark.parametrize(
    ("term", "ends", "ticks", "scale"),
    [
        ("log(x)", (500, 1500), [600, 800, 1000, 1200, 1400], "log"),
        ("log(x)", (1, 100), [1, 2, 5, 10, 20, 50, 100], "log"),
        ("log(x)", (1, 10), [1, 2, 3, 5, 7, 10], "log"),
        ("I(1/x)", (0.5, 20), [0.5, 1, 2, 5, 10], "reciprocal"),
        ("sqrt(x)", (0, 100), [0, 1, 5, 10, 20, 50, 100], "square-root"),
    ],
)
def test_a_transformed_axis_has_round_ticks_and_names_its_scale(term, ends, ticks, scale):
    (axes,) = sumsq.fit(f"y ~ {term}", {"x": np.linspace(*ends, N), "y": Y}).plot().axes
    close(axes.get_xticks(), ticks)
    assert axes.get_xlabel() == f"x ({scale} scale)"


def test_names_of_rows_do_not_overprint():
    x = np.r_[4.2, 5.8, 5, X[3:]]
    y = x + np.r_[3, 3.02, 3.04, Z[3:] / 10]
    data = pd.DataFrame({"x": x, "y": y}, index=[f"customer {k}" for k in range(N)])
    figure = sumsq.fit("y ~ x", data).plot_diagnostics()
    figure.draw_without_rendering()
    for axes in figure.axes:
        boxes = [text.get_window_extent() for text in axes.texts]
        assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]


def test_an_uncentred_r2_is_called_so():
    for formula, is_uncentred in (("y ~ 0 + x", True), ("y ~ x", False), ("y ~ x | unit", False)):
        (axes,) = sumsq.fit(formula, DATA).plot().axes
        assert ("uncentred R²" in axes.texts[-1].get_text()) == is_uncentred


def test_compared_coefficients_have_stripes_and_notes_of_aliasing():
    fits = [sumsq.fit(formula, DATA) for formula in ("y ~ x + z", "y ~ x + z + I(2 * x)")]
    (axes,) = sumsq.compare(fits).plot().axes
    assert [stripe.get_y() for stripe in axes.patches] == [-0.5, 1.5]
    assert [(t.get_position()[1], t.get_text()) for t in axes.texts] == [(2, "aliased in (2)")]
    assert fits[1].plot_coefficients().axes[0].texts[0].get_text() == "aliased"


@pytest.mark.parametrize(
    ("term", "is_event"),
    [
        ("i(g, ref='a')", False),
        ("i(g)", False),
        ("i(t, ref=-1)", True),
        ("i(t)", False),
        ("i(day, treat)", True),
        ("i(month, ref='2020-02')", True),
    ],
)
def test_an_event_study_is_of_numbers_or_dates(term, is_event):
    day = pd.to_datetime(PERIOD, unit="D")
    data = DATA.assign(day=day, month=[f"2020-0{t + 3}" for t in PERIOD])
    (axes,) = sumsq.fit(f"y ~ x + {term}", data).plot_coefficients().axes
    assert axes.get_title().startswith("Effect on") == is_event
    assert ("x" in [each.get_text() for each in axes.get_yticklabels()]) != is_event


def test_coefficients_that_are_renamed_alike_share_a_row():
    fits = [sumsq.fit(f"y ~ {name} + z", DATA) for name in ("x", "cost")]
    (axes,) = sumsq.compare(fits, rename={"x": "Size", "cost": "Size"}).plot().axes
    assert [each.get_text() for each in axes.get_yticklabels()] == ["Size", "z"]
    for line, column in zip(axes.lines, (X, DATA["cost"]), strict=False):
        close(line.get_xdata(), least_squares([column, Z, ONES], Y)[0][:2])

    studies = [sumsq.fit(f"y ~ i(t, {name}, ref=-1)", DATA) for name in ("treat", "z")]
    (axes,) = sumsq.compare(studies, rename={"treat": "Dose", "z": "Dose"}).plot().axes
    assert axes.get_xlabel() == "t"
    b = least_squares([*((t == PERIOD) * Z for t in (-2, 0, 1, 2)), ONES], Y)[0]
    close(axes.lines[1].get_ydata(), b[:4])


def test_a_legend_shows_the_fits_and_not_the_lines_that_the_user_drew():
    axes = Figure().subplots()
    axes.plot([0, 1], [0, 1], color="black")
    sumsq.compare([sumsq.fit("y ~ x", DATA)] * 2).plot(axes)
    assert [each.get_marker() for each in axes.get_legend().get_lines()] == ["o", "s"]


def test_names_are_ticks_of_axes_that_share_them_or_have_them_twice():
    fit = sumsq.fit("y ~ g", DATA.assign(g=np.where(G == "b", "$b_{$", "a")))
    figure = Figure()
    (left, right), (below, _) = figure.subplots(2, 2, sharex="col", sharey="row")
    fit.plot_coefficients(ax=right)
    below.tick_params(labeltop=True)
    fit.plot(ax=below)
    figure.draw_without_rendering()
    assert [each.get_text() for each in below.get_xticklabels()] == ["$b_{$", "a"] * 2
    assert left.get_yticklabels()[0].get_text() == "g[a]"


def test_many_fits_of_effects_alone_have_nothing_to_draw():
    with pytest.raises(sumsq.SumsqError, match="no coefficient to draw"):
        sumsq.fit_groups("y ~ 1 | unit", DATA, by="treat").plot()
