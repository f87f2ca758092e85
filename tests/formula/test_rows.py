"""where=, weights as expressions, lags and learning, on every source and in groups and windows."""

import json
from fractions import Fraction
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sumsq
from sumsq.design import holding, quantiles
from sumsq.sources.files.text import delimited, streams

pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")
DATA = pd.read_csv(Path(__file__).parent / "typed" / "data.csv", parse_dates=["d"])
DATA.index = DATA.index * 10
WHERE = "t >= 2007 & g != 'b'"
MEETS = ((DATA.t >= 2007) & (DATA.g != "b")).to_numpy()
PANEL = {"order": "t", "panel": "id"}
SHARED = Path(__file__).parents[3] / "shared" / "data" / "models"


def assert_same(fit, other):
    assert_array_equal(fit.nobs, other.nobs)
    assert_allclose([fit.coef, fit.se], [other.coef, other.se], rtol=1e-11)


@pytest.fixture(params=["csv", "parquet", "lazy", "dask", "duckdb"])
def streamed(request, tmp_path, monkeypatch):
    """Makes a source of many small batches, which is never held and needs passes for quantiles."""
    monkeypatch.setattr(holding, "_HELD_BYTES", 0)
    monkeypatch.setattr(quantiles, "_MOST_BINS", 32)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 500)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 700)
    monkeypatch.setattr(streams, "MARGIN_BYTES", 300)

    def source(frame):
        if request.param == "dask":
            return dd.from_pandas(frame.reset_index(drop=True), npartitions=5)
        if request.param == "csv":
            frame.to_csv(tmp_path / "a.csv", index=False)
            return tmp_path / "a.csv"
        for k in range(0, len(frame), 17):
            frame[k : k + 17].to_parquet(tmp_path / f"{k:03}.parquet", index=False)
        files = f"{tmp_path}/*.parquet"
        if request.param == "duckdb":
            return duckdb.connect().sql(f"FROM '{files}'")
        return pl.scan_parquet(files) if request.param == "lazy" else files

    return source


def test_every_source_gives_the_frames_fit(streamed):
    formula = "y ~ ns(x, df=3) + scale(z) + C(k, Sum) + cut(age, 3) + I(h == 'lo') + month(d)"
    options = {"where": "t >= 2006 & x < quantile(x, 0.95)", "weights": "1/w^2", "cov": "HC3"}
    fit, expected = (sumsq.fit(formula, each, **options) for each in (streamed(DATA), DATA))
    assert_same(fit, expected)
    assert fit.spec.formula == expected.spec.formula  # so what was learned has the same bits
    assert_allclose(fit.residuals(), expected.residuals(), rtol=1e-9)


@pytest.mark.parametrize("by", [["id", "t"], ["t", "id"]])
def test_lags_cross_batches(streamed, by):
    formula, frame = "diff(y) ~ lag(x, 1:3) + lead(z, 2) + lag(g)", DATA.sort_values(by)
    assert_same(sumsq.fit(formula, streamed(frame), **PANEL), sumsq.fit(formula, DATA, **PANEL))


def test_groups_of_every_source(streamed):
    options = {"by": "h", "where": "t > 2005", **PANEL}
    fits = (sumsq.fit_groups("y ~ scale(x) + lag(z)", d, **options) for d in (streamed(DATA), DATA))
    assert_same(*fits)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ scale(x) + g + bs(m)", {}),
        ("y ~ x + C(g, Sum)", {"exact": True, "weights": "w"}),
        ("y ~ x | id + t", {"cluster": "id"}),
        ("y ~ x", {"cov": "CR2", "cluster": "id"}),
        ("y ~ x", {"cov": "HAC", "lags": 2, **PANEL}),
        ("y ~ age | bs(x, degree=2) ~ z + w + k", {"cov": "HC1"}),
    ],
)
def test_other_rows_count_nowhere(formula, options, tmp_path):
    spoiled = DATA.assign(x=DATA.x.where(MEETS, np.inf), w=DATA.w.where(MEETS, -1))
    fit = sumsq.fit(formula, spoiled, where=WHERE, **options)
    expected = sumsq.fit(formula, DATA[MEETS], **options)
    assert_same(fit, expected)
    assert (fit.names, fit.dropped_rows) == (expected.names, expected.dropped_rows)
    fit.save(tmp_path / "model.json")
    for residuals in (fit.residuals(), sumsq.load(tmp_path / "model.json").residuals(spoiled)):
        assert np.isnan(residuals[~MEETS]).all()
        assert_allclose(residuals[MEETS], expected.residuals(), rtol=1e-9, atol=1e-12)
    for stage in fit.first_stage.values():
        assert np.count_nonzero(~np.isnan(stage.residuals())) == fit.nobs


def test_tables_of_rows_keep_the_whole_index():
    table = sumsq.fit("y ~ x", DATA, where=MEETS).influence()
    assert table.index.equals(DATA.index)
    pd.testing.assert_frame_equal(table.dropna(), sumsq.fit("y ~ x", DATA[MEETS]).influence())


def test_many_fits_of_chosen_rows():
    groups = sumsq.fit_groups("y ~ x", DATA, by="g", where=WHERE)
    assert list(groups.keys) == ["a", "c"]
    assert groups["c"].influence().index.equals(DATA.index[MEETS & (DATA.g == "c")])
    windows = sumsq.fit_rolling("y ~ x + g", DATA, window=9, where=WHERE)
    assert np.isnan(windows.coef[~MEETS]).all()
    assert_allclose(windows.coef[MEETS], sumsq.fit_rolling("y ~ x + g", DATA[MEETS], window=9).coef)
    for fits in (
        sumsq.fit("cbind(y, m) ~ x", DATA, where=WHERE),
        sumsq.fit(DATA[["x"]], DATA[["y", "m"]], where=MEETS),
    ):
        expected = sumsq.fit("m ~ x", DATA, where=WHERE)
        assert_allclose(fits.coef[1], expected.coef)
        assert_allclose(fits["m"].residuals(), expected.residuals())


def test_several_responses_with_an_offset():
    fits = sumsq.fit("cbind(y, log(z)) ~ g + offset(x)", DATA)
    assert_allclose(fits.coef[1], sumsq.fit("log(z) ~ g + offset(x)", DATA).coef, rtol=1e-12)
    with pytest.raises(sumsq.SumsqError, match=r"only in sumsq\.fit"):
        sumsq.fit_groups("cbind(y, z) ~ x", DATA, by="g")


def test_a_group_that_lacks_a_level_has_no_sum_contrasts():
    frame = DATA[(DATA.h != "lo") | (DATA.g != "b")]
    fits = sumsq.fit_groups("y ~ C(g, Sum) + x", frame, by="h")
    assert np.isnan(fits["lo"].coef).tolist() == [True, True, True, False]
    assert_same(fits["hi"], sumsq.fit("y ~ C(g, Sum) + x", frame[frame.h == "hi"]))


def test_an_accumulator_chooses_rows_but_learns_nothing():
    accumulator = sumsq.Accumulator("y ~ I(x > 0) + z", where=WHERE, weights="1/w")
    for start in range(0, len(DATA), 2):
        accumulator.update(DATA[start : start + 2])
    assert_same(accumulator.fit(), sumsq.fit("y ~ I(x > 0) + z", DATA[MEETS], weights="1/w"))
    for term in ("scale(x)", "lag(x)", "C(g, Sum)"):
        with pytest.raises(sumsq.SumsqError, match="depends on other rows"):
            sumsq.Accumulator(f"y ~ {term}").update(DATA)


def test_no_row_meets_the_condition():
    with pytest.raises(sumsq.SumsqError, match="No row meets"):
        sumsq.fit("y ~ x", DATA, where="g == 'A'")


@pytest.mark.parametrize("keyword", ["weights", "y_err"])
def test_weights_as_an_expression(keyword, tmp_path):
    sumsq.fit("y ~ x", DATA, **{keyword: "1/z^2"}).save(tmp_path / "model.json")
    given = {keyword: 1 / DATA.z**2}
    fit, expected = sumsq.load(tmp_path / "model.json"), sumsq.fit("y ~ x", DATA, **given)
    assert_same(fit, expected)
    assert_allclose(fit.predict(DATA, "prediction"), expected.predict(DATA, "prediction", **given))
    named = DATA.assign(**{"1/z^2": DATA.w})
    assert_same(*(sumsq.fit("y ~ x", named, **{keyword: name}) for name in ("1/z^2", "w")))
    with pytest.raises(sumsq.SumsqError, match="finite"):
        sumsq.fit("y ~ x", DATA, **{keyword: "sqrt(x)"})


@pytest.mark.parametrize(
    "times",
    [
        np.arange(30) * 5 + 1850,
        np.round(2000 + np.arange(30) / 12, 3),
        pd.date_range("2020-01-31", periods=30, freq="ME"),
        pd.date_range("2020-01-01", periods=30, freq="QS"),
        pd.date_range("2020-03-20", periods=30, freq="D", tz="Europe/Oslo"),
        pd.date_range("2020-01-01", periods=30, freq="B"),
        pd.date_range("2020-01-01", periods=30, freq="15min"),
    ],
)
def test_a_gap_in_time_gives_a_missing_lag(times):
    frame = DATA[["x", "y"]][:30].assign(time=times, earlier=DATA.x[:30].shift(1))
    frame = frame.drop([110]).assign(earlier=lambda each: each.earlier.drop(120))
    fit = sumsq.fit("y ~ lag(x)", frame.sample(frac=1, random_state=0), order="time")
    assert_same(fit, sumsq.fit("y ~ earlier", frame))


def test_lags_follow_the_rows_and_reach_those_left_out():
    frame = DATA.assign(earlier=DATA.groupby("g").x.shift(2))
    fit = sumsq.fit("y ~ lag(x, 2)", frame, panel="g", where="t > 2008")
    assert_same(fit, sumsq.fit("y ~ earlier", frame[frame.t > 2008]))


@pytest.mark.parametrize(("order", "cause"), [("t", "pass panel="), ("z", "evenly spaced")])
def test_times_that_give_no_lag(order, cause):
    with pytest.raises(sumsq.SumsqError, match=cause):
        sumsq.fit("y ~ lag(x)", DATA, order=order)


@pytest.mark.parametrize("seed", range(12))
def test_quantiles_in_bounded_memory_are_exact(seed, monkeypatch):
    monkeypatch.setattr(quantiles, "_MOST_BINS", 64)
    rng = np.random.default_rng(seed)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-200, 200, 3000 if seed % 3 else 1)
    values = np.round(values) if seed % 2 else values + 1e9 * (seed == 0)
    probabilities = [0.0, *rng.random(5), 1.0]
    search = quantiles.QuantileSearch(probabilities)
    while not search.is_done:
        one, other = map(search.histogram, np.split(values, [rng.integers(3000)]))
        search.narrow(one.merged(other))
    assert_allclose(search.quantiles(), np.quantile(values, probabilities), rtol=1e-11)


@pytest.mark.parametrize("offset", [0, 1.7e9, 1e15])
def test_centring_keeps_all_digits(offset):
    frame = DATA.assign(x=DATA.x + offset)
    mean = float(sum(map(Fraction, frame.y)) / len(frame))
    assert sumsq.fit("y ~ scale(x)", frame).coef[0] == pytest.approx(mean, rel=1e-14)
    exact = sumsq.fit("y ~ center(x)", frame, exact=True).exact_coef[0]
    assert exact == sum(Fraction(str(each)) for each in frame.y) / len(frame)


def test_dates_keep_the_clock_of_their_zone():
    times = pd.Series(pd.date_range("2021-12-31 20:00", periods=9, freq="h", tz="Asia/Tokyo"))
    frame = pd.DataFrame({"d": times, "y": times.dt.hour + 100 * times.dt.month})
    for source in (frame, pl.from_pandas(frame)):
        assert_allclose(sumsq.fit("y ~ 0 + hour(d) + month(d)", source).coef, [1, 100])
        assert sumsq.fit("y ~ 1", source, where='d >= "2022-01-01"').nobs == 5


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%m/%d/%Y", "%Y%m%d"])
def test_a_date_in_text_is_read_as_at_the_fit(pattern, tmp_path):
    DATA.assign(d=DATA.d.dt.strftime(pattern)).to_csv(tmp_path / "a.csv", index=False)
    sumsq.fit("y ~ d", tmp_path / "a.csv").save(tmp_path / "model.json")
    fit, day = sumsq.load(tmp_path / "model.json"), pd.Timestamp("2021-04-03")
    for given in (day.strftime(pattern), "2021-04-03", day, day.date()):
        assert fit.predict({"d": [given]}) == pytest.approx(fit.coef @ [1, 18720])


def test_a_column_named_pi_wins(tmp_path):
    for frame, factor in ((DATA.assign(pi=2), 2), (DATA, np.pi)):
        sumsq.fit("y ~ I(pi * x)", frame).save(tmp_path / "model.json")
        fit = sumsq.load(tmp_path / "model.json")
        assert fit.coef[1] * factor == pytest.approx(sumsq.fit("y ~ x", DATA).coef[1])
        assert_allclose(fit.predict(frame), sumsq.fit("y ~ x", DATA).fitted())


def test_named_index_levels_are_columns_that_the_dot_leaves_out():
    frame = DATA[["id", "t", "x", "y"]].set_index(["id", "t"])
    assert sumsq.fit("y ~ .", frame).names == ["Intercept", "x"]
    fits = (sumsq.fit("y ~ lag(x) + t | id", each, **PANEL) for each in (frame, DATA))
    assert_same(*fits)


def test_rows_of_an_anova_have_distinct_labels():
    table = sumsq.fit("y ~ k + C(k) + Residuals", DATA.assign(Residuals=DATA.x)).anova()
    assert table.term.tolist() == ["k", "C(k)", "`Residuals`", "Residuals"]


def shared_case(name):
    if not SHARED.exists():
        pytest.skip("../shared/data is absent")
    cases = json.loads((SHARED / "cases.json").read_text())["cases"]
    case = next(each for each in cases if each["id"] == name)
    return SHARED / case["file"], case["expected"]


@pytest.mark.parametrize("kind", ["contr.helmert", "contr.sum", "contr.poly"])
def test_the_recorded_contrasts(kind):
    path, expected = shared_case("contrasts")
    fit = sumsq.fit(f"mpg ~ C(cyl, {kind}) + C(gear, {kind}) + wt", path)
    assert_allclose(
        [fit.coef, fit.se], [[*expected[kind][k].values()] for k in ("coef", "se")], 1e-9
    )


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("bs", "bs(income, df = 6) + education"),
        ("bs_knots", "bs(income, knots = c(4000, 9000), degree = 2)"),
        ("ns", "ns(income, df = 4) + ns(education, df = 2)"),
        ("scale", "scale(income) * scale(education)"),
        ("poly", "poly(income, 3) + education"),
    ],
)
def test_the_recorded_bases_predict_outside_the_data(name, terms, tmp_path):
    path, expected = shared_case("splines_scale")
    sumsq.fit(f"prestige ~ {terms}", path).save(tmp_path / "model.json")
    fit, model = sumsq.load(tmp_path / "model.json"), expected["models"][name]
    if name != "poly":  # R's are orthogonal
        assert_allclose([fit.coef, fit.se], [[*model[k].values()] for k in ("coef", "se")], 1e-9)
    recorded = [model["predict"][key] for key in ("fit", "pi95_lower", "pi95_upper")]
    assert_allclose(fit.predict(expected["new"], "prediction").to_numpy().T, recorded, 1e-9)


def test_a_number_in_relevel_must_mean_what_it_does_in_r():
    assert sumsq.fit("y ~ relevel(factor(k), 2)", DATA).names[1] == "k[1]"
    with pytest.raises(sumsq.SumsqError, match="for a position"):
        sumsq.fit("y ~ relevel(factor(k), 2)", DATA.assign(k=DATA.k + 1))


def test_lags_beside_effects_ask_for_the_panel():
    with pytest.warns(sumsq.SumsqWarning, match="pass panel="):
        sumsq.fit("y ~ lag(x) | id", DATA)


def test_splines_are_nested_only_if_their_knots_are():
    line, three, four = (
        sumsq.fit(f"y ~ {t}", DATA, weights="w") for t in ("z", "ns(z, 3)", "ns(z, 4)")
    )
    assert sumsq.anova(line, three).df[1] == 2
    with pytest.raises(sumsq.SumsqError, match="not nested"):
        sumsq.anova(three, four)


def test_a_step_leaves_the_other_slopes():
    fit = sumsq.fit("y ~ I(x > 1) + lag(z)", DATA)
    with pytest.warns(sumsq.SumsqWarning, match="only in steps"):
        assert fit.slopes().coef.tolist() == fit.slopes("lag(z)").coef.tolist() == [fit.coef[2]]


def test_a_calibration_takes_its_weights_at_the_unknown():
    fit = sumsq.fit("y ~ z", DATA.assign(y=DATA.y + 9 * DATA.z), weights="1/z^2")
    found = fit.inverse([30.0, 50.0])
    assert_allclose(found, fit.inverse([30.0, 50.0], weights=1 / found.x.to_numpy() ** 2))
