"""Windows by time, with exponential weights, and in steps."""

import json
import pickle
from datetime import timedelta
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import sumsq
from sumsq.cli.fit_command import fit as fit_command
from sumsq.many.regressions import Regressions

pytestmark = pytest.mark.filterwarnings("ignore")
FORMULA = "y ~ x + z"
START = np.datetime64("1969-12-20T00", "h")  # so that some ticks are negative


def series(rows, seed=0):
    """With ties, bursts and long gaps, and a column far from zero."""
    rng = np.random.default_rng(seed)
    hour = np.cumsum(rng.choice([0, 1, 2, 5, 90], rows, p=[0.3, 0.4, 0.2, 0.09, 0.01]))
    x, z = rng.normal(size=rows) + 1e6, rng.normal(size=rows) * 1e-5
    y = 2 * x + 1e5 * z + rng.normal(size=rows)
    return {"x": x, "z": z, "y": y, "w": rng.uniform(0.1, 9, rows), "hour": hour, "t": START + hour}


def exact_coef(data, rows, halvings=None, weights=None):
    """From the normal equations, in 120 digits."""
    with localcontext(prec=120):
        gram = np.full((3, 4), Decimal(0))
        for k, row in enumerate(rows):
            cells = np.array([Decimal(1), *(Decimal(data[name][row]) for name in "xzy")])
            weight = Decimal(1 if weights is None else data[weights][row])
            if halvings is not None:
                with localcontext(prec=40):
                    decay = 2 ** (Decimal(-halvings[k].numerator) / halvings[k].denominator)
                weight *= decay
            gram += np.outer(cells[:3], cells) * weight
        for j in range(3):
            gram[j] /= gram[j, j]
            for i in {0, 1, 2} - {j}:
                gram[i] -= gram[i, j] * gram[j]
        return gram[:, 3].astype(float)


@pytest.fixture
def compiled(monkeypatch):
    """All but a few windows must come from the kernel, or the test would say nothing of it."""
    calls, fit_singly = [], Regressions.fit_singly
    monkeypatch.setattr(Regressions, "fit_singly", lambda *a: calls.append(1) or fit_singly(*a))
    yield
    assert len(calls) <= 2


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("window", "halflife", "step"),
    [
        ("3D", None, 1), ("3D", None, 7), ("100D", None, 40), (50, None, 3), (None, None, 33),
        (None, 7.5, 1), (None, 1.5, 2), (None, "11h", 1), (40, "11h", 1), ("3D", 20, 5),
    ],
)  # fmt: skip
def test_coefficients_keep_14_digits(window, halflife, step, weights, compiled):
    data = series(1500)
    hour = data["hour"]
    data["y"][700] = 1e9  # which must leave no rounding behind
    fits = sumsq.fit_rolling(
        FORMULA, data, window, order="t", halflife=halflife, step=step, weights=weights, min_nobs=20
    )
    assert list(fits.keys) == list(range(0, 1500, step))
    for k in np.linspace(0, len(fits) - 1, 7).astype(int):
        last, halvings = k * step, None
        rows = np.arange(last + 1)
        if isinstance(window, str):
            rows = rows[hour[rows] > hour[last] - 24 * int(window[:-1])]
        elif window:
            rows = rows[-window:]
        if halflife:
            ages, unit = (
                (hour[last] - hour[rows], 11) if halflife == "11h" else (last - rows, halflife)
            )
            rows, ages = rows[ages < 256 * unit], ages[ages < 256 * unit]
            halvings = [int(age) / Fraction(unit) for age in ages]
        assert fits.nobs[k] == len(rows)
        if len(rows) < 20:
            assert np.isnan(fits.coef[k]).all()
        else:
            expected = exact_coef(data, rows, halvings, weights)
            np.testing.assert_allclose(fits.coef[k], expected, rtol=1e-14)


@pytest.mark.parametrize("seed", range(12))
def test_every_window_has_the_mean_that_pandas_finds(seed):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(series(3000, seed)).assign(y=rng.uniform(1, 2, 3000))
    frame.loc[rng.choice(3000, 50), "y"] = np.nan
    if seed % 2:  # a burst that is longer than a panel, and then leaves all at once
        frame.loc[1000:1700, "t"] = frame.t[1000]
    window, step = rng.choice(["1h", "90min", "2D", "70D"]), rng.choice([1, 3, 31, 32, 600])
    fits = sumsq.fit_rolling("y ~ 1", frame, str(window), order="t", step=step, min_nobs=1)
    rolling = frame.rolling(window, on="t").y
    np.testing.assert_allclose(fits.coef[:, 0], rolling.mean()[::step], rtol=1e-11)
    np.testing.assert_array_equal(fits.nobs, rolling.count()[::step])
    assert fits.table().index.equals(frame.index[::step])
    decayed = sumsq.fit_rolling("y ~ 1", frame, halflife=3.3, step=step, min_nobs=1)
    np.testing.assert_allclose(decayed.coef[:, 0], frame.y.ewm(halflife=3.3).mean()[::step], 1e-12)


@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
def test_a_long_series_neither_overflows_nor_underflows(unit, compiled):
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, 100_000))
    data = {"x": x * unit, "z": z + np.arange(len(z)) / 10, "y": (x + z + noise) * unit}
    fits = sumsq.fit_rolling(FORMULA, data, halflife=2)
    assert np.isfinite(fits.se[3:]).all()
    halvings = [Fraction(age, 2) for age in range(511, -1, -1)]
    expected = exact_coef(data, range(100_000 - 512, 100_000), halvings)
    np.testing.assert_allclose(fits.coef[-1], expected, rtol=1e-14)


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w"}, {"weights": "1 / w"}, {"ridge": 3.0}, {"exact": True}]
    + [{"cov": f"HC{k}", "weights": weights} for k in range(4) for weights in (None, "w")],
)
@pytest.mark.parametrize(("halflife", "step"), [(None, 1), (None, 4), ("9h", 1), ("9h", 4)])
def test_each_window_of_a_shuffled_panel_is_the_fit_of_its_rows(halflife, step, options):
    data, rng = series(120), np.random.default_rng(2)
    data["x"] -= 1e6
    data["firm"] = rng.choice(["a", "b"], 120)
    data["z"][17], data["t"][30] = np.nan, "NaT"
    order = rng.permutation(120)
    data = {name: column[order] for name, column in data.items()}
    fits = sumsq.fit_rolling(
        FORMULA,
        data,
        "2D",
        by="firm",
        order="t",
        halflife=halflife,
        step=step,
        min_nobs=9,
        **options,
    )
    keys, hour = list(fits.keys), data["hour"]
    assert keys == sorted(keys) == list(pickle.loads(pickle.dumps(fits)).keys)
    for firm in "ab":
        own = np.flatnonzero((data["firm"] == firm) & ~np.isnat(data["t"]))
        own = own[np.argsort(hour[own], kind="stable")]
        assert [row for row in own if row in keys] == own[::step].tolist()
        for place in range(0, len(own), 12):
            last, rows = own[place], own[: place + 1]
            rows, k = rows[hour[rows] > hour[last] - 48], keys.index(last)
            if fits.nobs[k] < 9:
                continue
            given = {"w": data["w"], "1 / w": 1 / data["w"], None: np.ones(120)}
            weights = given[options.get("weights")][rows]
            if halflife:
                weights = weights * 0.5 ** ((hour[last] - hour[rows]) / 9)
            window = {name: column[rows] for name, column in data.items()}
            alone, member = sumsq.fit(FORMULA, window, **options | {"weights": weights}), fits[last]
            for name in ("coef", "se", "r2", "nobs", "sigma"):
                expected = getattr(alone, name)
                np.testing.assert_allclose(getattr(fits, name)[k], expected, rtol=1e-11)
                np.testing.assert_allclose(getattr(member, name), expected, rtol=1e-11)


@pytest.mark.parametrize("sizes", [{"window": "4D"}, {"halflife": 9}, {"window": 30, "step": 7}])
def test_nearly_perfect_and_aliased_windows(sizes):
    data = series(300)
    data["y"] = 3 + 1e4 * data["z"] + 1e-13 * np.sin(data["hour"] + data["w"])
    data["copy"] = 2 * data["z"]
    fits = sumsq.fit_rolling("y ~ z + copy", data, order="t", min_nobs=10, **sizes)
    assert np.isnan(fits.coef[:, 2]).all()
    for k in np.flatnonzero(fits.nobs >= 10)[::20]:
        np.testing.assert_allclose(fits.se[k], fits[fits.keys[k]].se, rtol=1e-11)


@pytest.mark.parametrize("by", [None, "firm"])
def test_stepped_windows_fit_their_own_last_rows_and_are_saved(by, tmp_path):
    data = series(90) | {"firm": np.arange(90) % 2}
    fits = sumsq.fit_rolling(FORMULA, data, "5D", by=by, order="t", halflife=9, step=4)
    last, fitted = fits.keys[-1], fits.fitted()
    np.testing.assert_allclose(fitted[last], fits[last].fitted()[-1], rtol=1e-14)
    assert np.isnan(np.delete(fitted, fits.keys)).all()
    fits.save(tmp_path / "fits.json")
    assert list(sumsq.load(tmp_path / "fits.json").keys) == fits.keys


def test_the_ways_to_write_a_time_agree():
    data = series(200)
    windows = ["36h", "1.5D", "1 day 12h", timedelta(hours=36), np.timedelta64(2160, "m")]
    counts = [sumsq.fit_rolling(FORMULA, data, each, order="t").nobs for each in windows]
    assert (np.array(counts) == counts[0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "30D"}, "Pass order="),
        ({"window": "30D", "order": "hour"}, "no dates or times in 'hour'"),
        ({"window": "1M", "order": "t"}, "no fixed length"),
        ({"window": "-3D", "order": "t"}, "not a positive length"),
        ({"window": np.timedelta64("NaT", "D"), "order": "t"}, "not a positive length"),
        ({"halflife": 0}, "positive number"),
        ({"halflife": float("nan")}, "positive number"),
        ({"halflife": 5, "y_err": "w"}, "conflicts with y_err="),
        ({"step": 0}, "step must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sumsq.SumsqError, match=message):
        sumsq.fit_rolling(FORMULA, series(50), **options)


def test_a_row_between_steps_is_no_key_but_is_still_checked():
    data = series(50)
    with pytest.raises(sumsq.SumsqError, match="no window 11"):
        sumsq.fit_rolling(FORMULA, data, 5, step=10)[11]
    data["x"][12] = np.inf
    with pytest.raises(sumsq.SumsqError, match="'x'"):
        sumsq.fit_rolling(FORMULA, data, 5, step=10)


def test_the_command_line(tmp_path):
    path = tmp_path / "days.csv"
    path.write_text("day,y\n" + "".join(f"2024-03-{k:02},{k}\n" for k in (1, 2, 4, 5, 6)))
    flags = ["--window", "3D", "--halflife", "1", "--step", "2", "--order", "day", "--json"]
    result = json.loads(CliRunner().invoke(fit_command, [str(path), "y ~ 1", *flags]).stdout)
    assert result["keys"] == [0, 2, 4]
    assert result["coef"] == [[None], [pytest.approx(5 / 1.5)], [pytest.approx(9.5 / 1.75)]]


def test_a_window_of_another_type_is_told_how_to_give_a_time():
    data = {"x": np.arange(9.0), "y": np.arange(9.0) ** 2}
    with pytest.raises(sumsq.SumsqError, match='a timedelta or a time such as "30D"'):
        sumsq.fit_rolling("y ~ x", data, window=(30, "D"))


def test_rows_that_where_leaves_out_take_no_place_in_a_step_or_an_age():
    x, y, z = np.random.default_rng(0).normal(size=(3, 60))
    data, kept = {"x": x, "y": y, "z": z}, np.flatnonzero(z > 0)
    windows = sumsq.fit_rolling("y ~ x", data, halflife=5, step=2, where="z > 0")
    assert list(windows.keys) == kept[::2].tolist()
    rows = kept[kept <= windows.keys[-1]]
    ages = np.arange(len(rows))[::-1]
    slope, intercept = np.polyfit(x[rows], y[rows], 1, w=np.sqrt(0.5 ** (ages / 5)))
    np.testing.assert_allclose(windows.coef[-1], [intercept, slope], rtol=1e-12)


@pytest.mark.parametrize("zone", ["America/New_York", "dateutil/UTC"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_table_shows_times_as_their_zone_does(zone, unit):
    times = pd.date_range("2024-03-07", periods=6, freq="D", tz=zone, unit=unit)
    times = times.insert(2, pd.NaT)
    frame = pd.DataFrame({"time": times, "x": [1, 3, 0, 2, 5, 4, 8], "y": [2, 1, 0, 5, 3, 9, 4]})
    with pytest.warns(sumsq.SumsqWarning, match="missing"):
        fits = sumsq.fit_rolling("y ~ x", frame, 3, order="time")
    assert fits.table()["time"][::2].tolist() == times.tz_localize(None).tolist()
