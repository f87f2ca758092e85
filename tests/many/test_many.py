import datetime
import json
import pickle
import warnings

import hard_inputs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import BASE, Exact, digits

import sumsq
from sumsq.design import design
from sumsq.many import groups, regressions
from sumsq.numerics.stacked import grouped

every_kind = pytest.mark.parametrize("kind", hard_inputs.KINDS, ids=lambda kind: kind.__name__)


@pytest.fixture(params=["held", "held and large", "streamed"])
def source(request, monkeypatch):
    """Columns as a frame in memory, or as a query that arrives seven rows at a time."""
    monkeypatch.setattr(design, "_WORK_PER_THREAD", 1)
    if request.param == "held and large":
        monkeypatch.setattr(grouped, "_SORTED_CELLS", 0)
    if request.param != "streamed":
        return pl.DataFrame
    whole = design.Design._request
    monkeypatch.setattr(design.Design, "_request", lambda self, most=None: whole(self, 7))
    monkeypatch.setattr(groups, "GATHERED_ROWS", 25)
    return pl.LazyFrame


def part(exact, rows):
    return Exact(exact.X[rows, 1:], exact.y[rows], exact.w[rows])


def assert_promise(fits, k, exact):
    assert exact.digits_of(fits.coef[k]) >= 14
    assert digits(fits.se[k], exact.se) >= 12
    assert abs(fits.r2[k] - float(1 - exact.rss / exact.tss)) <= 1e-12
    assert fits.nobs[k] == len(exact.y)


def noisy(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return {"x": x, "y": 1 + 2 * x + rng.normal(size=n)}


@every_kind
def test_every_group_keeps_the_promise(kind, source):
    problem = hard_inputs.make(kind, 1, 90)
    keys = np.random.default_rng(0).permutation(np.repeat([7, -2, 40], [20, 30, 40]))
    fits = sumsq.fit_groups(
        problem.formula, source(problem.data | {"k": keys}), by="k", **problem.options
    )
    assert fits.keys == [-2, 7, 40]
    for k, key in enumerate(fits.keys):
        assert_promise(fits, k, part(problem.exact, keys == key))
        assert digits(fits[key].se, fits.se[k]) >= 12


@every_kind
@pytest.mark.parametrize("window", [19, None])
def test_every_window_keeps_the_promise(kind, window, monkeypatch):
    monkeypatch.setattr(design, "_WORK_PER_THREAD", 1)
    problem = hard_inputs.make(kind, 2, 45)
    fits = sumsq.fit_rolling(
        problem.formula, problem.data, window=window, min_nobs=19, threads=3, **problem.options
    )
    assert np.isnan(fits.coef[:18]).all()
    for end in range(18, 45, 3):
        assert_promise(fits, end, part(problem.exact, slice(end - 18 if window else 0, end + 1)))


@pytest.mark.parametrize("window", [1, 2, 3, 8, 256, 257, 700, 1500, 5000])
@pytest.mark.parametrize("columns", [1, 9])
def test_windows_of_any_length_match_single_fits(window, columns):
    rng = np.random.default_rng(window)
    X, y = rng.normal(size=(3000, columns)), rng.normal(size=3000)
    y[rng.integers(0, 3000, 40)] = np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sumsq.SumsqWarning)
        fits = sumsq.fit_rolling(X, y, window=window, min_nobs=1)
        for end in [0, 2999, *rng.integers(0, 3000, 25)]:
            rows = slice(max(end - window + 1, 0), end + 1)
            assert fits.nobs[end] == np.isfinite(y[rows]).sum()
            if fits.nobs[end]:
                single = sumsq.fit(X[rows], y[rows])
                np.testing.assert_allclose(
                    [fits.coef[end], fits.se[end]], [single.coef, single.se], 1e-13
                )


def test_a_window_forgets_a_departed_outlier():
    x = np.array([1e9, 1, 2, 4, 3, 5, 7, 6, 8, 9, 11, 10])
    fits = sumsq.fit_rolling("y ~ x", {"x": x, "y": np.r_[0, 1 + 2 * x[1:]]}, window=4)
    assert fits.coef[4:].tolist() == [[1, 2]] * 8
    assert fits.se[4:].max() < 1e-15


@pytest.mark.parametrize("how", [{"window": 30}, {"window": None}, {"by": "k"}])
def test_perfect_and_collinear_fits_are_not_redone_one_by_one(how, monkeypatch):
    monkeypatch.setattr(regressions.Regressions, "fit_singly", None)
    x = np.random.default_rng(0).normal(size=600)
    data = {"x": x, "twin": 3 * x + 1, "y": 0.1 + x / 3, "k": np.arange(600) % 20}
    with pytest.warns(sumsq.SumsqWarning, match="aliased"):
        fits = (sumsq.fit_groups if "by" in how else sumsq.fit_rolling)("y ~ x + twin", data, **how)
    assert np.isnan(fits.coef[:, 2]).all()
    assert digits(fits.coef[-15:, :2], [[0.1, 1 / 3]] * 15) >= 14
    assert fits.se[-15:, :2].max() < 1e-16


def test_degenerate_groups_warn_once_and_spoil_no_other(source):
    data = {
        "k": ["good"] * 6
        + ["one", "two", "two"]
        + ["flat x"] * 3
        + ["flat y"] * 3
        + ["empty", None],
        "x": [*BASE["x"], 1, 1, 2, 5, 5, 5, 1, 2, 3, 1, 1],
        "y": [*BASE["y"], 4, 1, 3, 1, 2, 6, 7, 7, 7, None, 1],
    }
    with pytest.warns(sumsq.SumsqWarning) as caught:
        fits = sumsq.fit_groups("y ~ x", source(data), by="k")
    assert [str(each.message)[:13] for each in caught] == ["2 rows with a", "5 of 6 groups"]
    assert fits.keys == ["empty", "flat x", "flat y", "good", "one", "two"]
    nan = np.nan
    np.testing.assert_allclose(
        fits.coef, [[nan, nan], [3, nan], [7, 0], [0.4, 46 / 35], [4, nan], [-1, 2]], 1e-15
    )
    np.testing.assert_allclose(fits.r2, [nan, 0, nan, 529 / 595, nan, 1], 1e-15)
    assert np.isnan(fits.se[[0, 4, 5]]).all()
    assert fits.nobs.tolist() == [0, 3, 3, 6, 1, 2]
    assert json.loads(json.dumps(fits.to_dict()))["coef"][1] == [3, None]


def test_coefficients_measured_from_an_absent_baseline_are_nan(source):
    data = noisy(60) | {
        "k": np.repeat([1, 2, 3], 20),
        "g": list("abc" * 7)[:20] + list("bc" * 10 + "ac" * 10),
    }
    with pytest.warns(sumsq.SumsqWarning, match="2 of 3"):
        fits = sumsq.fit_groups("y ~ x + g", source(data), by="k")
    assert fits.names == ["Intercept", "x", "g[b]", "g[c]"]
    assert np.isnan(fits.coef).tolist() == [[0, 0, 0, 0], [1, 0, 1, 1], [0, 0, 1, 0]]
    second = Exact(np.column_stack([data["x"][20:40], np.arange(20) % 2]), data["y"][20:40])
    assert digits([fits.coef[1, 1], fits.se[1, 1]], [second.coef[1], second.se[1]]) >= 14
    np.testing.assert_allclose(fits[2].coef, fits.coef[1], 1e-14)


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC3"},
        {"cluster": "c"},
        {"cov": "HAC", "lags": 2},
        {"exact": True},
        {"ridge": 2},
        {"y_err": "w"},
        {"weights": "w"},
    ],
)
def test_groups_take_the_options_of_fit(options, source):
    frame = pl.DataFrame(
        noisy(48)
        | {
            "a": np.arange(48) % 2,
            "b": list("xxy" * 16),
            "c": np.arange(48) // 10,
            "w": np.arange(1, 49),
        }
    )
    fits = sumsq.fit_groups("y ~ x", source(frame), by=["b", "a"], **options)
    assert fits.keys == [("x", 0), ("x", 1), ("y", 0), ("y", 1)]
    for k, (b, a) in enumerate(fits.keys):
        single = sumsq.fit("y ~ x", frame.filter(a=a, b=b), **options)
        np.testing.assert_allclose(
            [fits.coef[k], fits.se[k], fits.p[k]], [single.coef, single.se, single.p], 1e-12
        )
    assert fits.table().columns[:4] == ["b", "a", "term", "coef"]


def test_windows_follow_keys_and_time_but_keep_the_input_order():
    days = pd.date_range("2020-01-01", periods=15)
    frame = pd.DataFrame(noisy(30) | {"k": ["a"] * 15 + ["b"] * 15, "day": [*days, *days]})
    shuffled = frame.sample(frac=1, random_state=0)
    fits = sumsq.fit_rolling("y ~ x", shuffled, window=5, by="k", order="day")
    for position, row in enumerate(shuffled.index):
        if row % 15 < 4:
            assert np.isnan(fits.coef[position]).all()
        else:
            assert_promise(
                fits, position, Exact(frame.x[row - 4 : row + 1], frame.y[row - 4 : row + 1])
            )
            assert digits(fits[position].coef, fits.coef[position]) >= 14
    table = fits.table()
    assert table["day"][::2].tolist() == shuffled["day"].tolist()
    assert table["row"].tolist() == np.repeat(np.arange(30), 2).tolist()
    sumsq.fit_rolling("y ~ x", frame, window=5, by="k")
    with pytest.warns(sumsq.SumsqWarning, match="order='day'"):
        sumsq.fit_rolling("y ~ x", shuffled, window=5, by="k")


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("count", [2, 11, 250])
def test_each_response_drops_its_own_rows(wrap, count):
    rng = np.random.default_rng(count)
    X, Y = rng.normal(size=(30, 2)) + np.array([1.7e9, 0]), rng.normal(size=(30, count))
    Y[3, 1], Y[:, 0] = np.nan, X[:, 1] * 2 + rng.normal(size=30) * 1e-12
    with pytest.warns(sumsq.SumsqWarning, match="1 row"):
        fits = sumsq.fit(X, wrap(Y))
    for k in {0, 1, count - 1}:
        rows = np.isfinite(Y[:, k])
        assert_promise(fits, k, Exact(X[rows], Y[rows, k]))
        np.testing.assert_allclose(fits[fits.keys[k]].se, fits.se[k], 1e-12)


def test_fits_pickle_and_print():
    data = noisy(20) | {"k": [datetime.date(2020, 1, 1 + r % 2) for r in range(20)]}
    original = sumsq.fit_groups("y ~ x", data, by="k")
    assert original[datetime.date(2020, 1, 2)].nobs == 10
    fits = pickle.loads(pickle.dumps(original))
    assert fits.table().equals(original.table())
    with pytest.raises(sumsq.SumsqError, match="without their rows"):
        fits[fits.keys[0]]
    assert "2020-01-02" in str(fits)
    assert (
        len(fits.plot().axes)
        == len(sumsq.fit_rolling("y ~ x", data, window=5, order="k").plot().axes)
        == 2
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sumsq.fit_groups("y ~ x", BASE, by="shop"), "no column 'shop'"),
        (lambda: sumsq.fit_groups("y ~ x", BASE), "needs by="),
        (lambda: sumsq.fit_groups("y ~ x", BASE, by="x", window=3), "no option 'window'"),
        (
            lambda: sumsq.fit_groups("y ~ x", BASE, by="x", aliased="raise"),
            "group 1: 'x' is aliased",
        ),
        (lambda: sumsq.fit_rolling("y ~ x", BASE, window=0), "window must be"),
        (lambda: sumsq.fit_rolling("y ~ x", BASE, window=2.5), "window must be"),
        (lambda: sumsq.fit_rolling("y ~ x", BASE, window=3, min_nobs=4), "exceeds"),
        (lambda: sumsq.fit_rolling("y ~ log(x - 1)", BASE, window=3), "row 0"),
        (lambda: sumsq.fit_rolling("y ~ x", BASE, window=3)[1], "has 2 usable rows"),
        (lambda: sumsq.fit_rolling("y ~ x", BASE, window=3)[6], "0 to 5"),
        (
            lambda: sumsq.fit([1, 2, 3], [[1, 2], [2, np.inf], [4, 1]]),
            "response 1.*infinity in row 1",
        ),
        (
            lambda: sumsq.fit([1, 2, 3], [[1, 2], [2, None], [4, 1]], missing="raise"),
            "response 1.*row 1",
        ),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(sumsq.SumsqError, match=message):
        call()


@pytest.mark.parametrize("size", [1e-200, 1e-160, 1e200])
@pytest.mark.parametrize("scaled", ["x", "y", "xy", "w", "xyw"])
def test_windows_in_a_stretch_of_another_magnitude(size, scaled):
    data = noisy(60) | {"w": np.linspace(1, 2, 60)}
    for name in scaled:
        data[name][45:55] *= size
    fits = sumsq.fit_rolling("y ~ x", data, window=6, weights="w")
    for end in (20, 50, 52, 54):
        x, y, w = (data[name][end - 5 : end + 1] for name in "xyw")
        assert_promise(fits, end, Exact(x, y, w))


def test_windows_that_all_lack_rows_say_so():
    with pytest.warns(sumsq.SumsqWarning, match="more than 6 usable rows.*min_nobs"):
        assert np.isnan(sumsq.fit_rolling("y ~ x", BASE, window=7).coef).all()
    with pytest.raises(sumsq.SumsqError, match="no rows"):
        sumsq.fit_rolling("y ~ x", BASE, window=3, by=[np.nan] * 6)


def test_rows_without_a_time_are_in_no_window_and_ties_keep_their_order():
    data = BASE | {"row": [2, None, 1, 1, 3, 2]}
    with pytest.warns(sumsq.SumsqWarning, match="1 row"):
        fits = sumsq.fit_rolling("y ~ x", data, window=3, order="row")
    assert fits.nobs.tolist() == [3, 0, 1, 2, 3, 3]
    assert_promise(fits, 5, Exact([4, 1, 6], [4, 2, 9]))
    assert fits.table().columns[:2] == ["row_position", "row"]


def test_groups_with_serial_errors_notice_dates_out_of_order():
    data = noisy(20) | {"k": np.arange(20) // 10, "day": (np.arange(20) % 10).astype("M8[D]")}
    sumsq.fit_groups("y ~ x", data, by="k", cov="HAC", lags=1)
    with pytest.warns(sumsq.SumsqWarning, match="order='day'"):
        sumsq.fit_groups("y ~ x", data | {"day": data["day"][::-1]}, by="k", cov="HAC", lags=1)


@pytest.mark.parametrize("key", [np.datetime64("2020-01-01"), np.float32(0.1), np.int8(3)])
def test_a_group_is_found_by_a_cell_of_its_key_column(key):
    fits = sumsq.fit_groups("y ~ x", BASE, by=np.full(6, key))
    np.testing.assert_allclose(fits[key].conf_int(0.9), fits.conf_int(0.9)[0], 1e-13)
    assert fits[key,].nobs == 6


def test_responses_keep_their_names_and_indexes():
    Y = pd.DataFrame({"height": BASE["y"], "x1": BASE["y"][::-1]})
    fits = sumsq.fit(BASE["x"], Y)
    assert [fits[key].to_dict()["formula"] for key in fits] == ["height ~ x1", "y ~ x1"]
    with pytest.raises(sumsq.SumsqError, match="indexes"):
        sumsq.fit(BASE["x"], Y, weights=Y.x1[::-1])
    with pytest.raises(sumsq.SumsqError, match="indexes"):
        sumsq.fit(BASE["x"], {"a": Y.height, "b": Y.x1[::-1]})


def test_wide_responses_and_groups_match_single_fits(monkeypatch):
    monkeypatch.setattr(regressions.Regressions, "fit_singly", None)
    rng = np.random.default_rng(0)
    X, Y, keys = rng.normal(size=(600, 140)), rng.normal(size=(600, 3)), np.arange(600) % 2
    responses, halves = sumsq.fit(X, Y), sumsq.fit_groups(X, Y[:, 0], by=keys)
    for fits, k, single in [
        (responses, 2, sumsq.fit(X, Y[:, 2])),
        (halves, 1, sumsq.fit(X[1::2], Y[1::2, 0])),
    ]:
        got = [*fits.coef[k], *fits.se[k], fits.r2[k], fits.nobs[k]]
        assert digits(got, [*single.coef, *single.se, single.r2, single.nobs]) >= 14


def test_responses_say_how_their_text_was_read():
    Y = {"a": BASE["y"], "b": ["1", "?", "4", "3", "7", "8"]}
    with pytest.warns(sumsq.SumsqWarning) as caught:
        fits = sumsq.fit(BASE["x"], Y)
    assert fits.nobs.tolist() == [6, 5]
    assert any("'?'" in str(each.message) for each in caught)


def test_a_group_too_small_to_cross_validate_has_no_coefficients():
    data = {"x": [1.0, 2, 3, 5, 4], "y": [2.0, 3, 7, 9, 8], "g": [0, 0, 0, 0, 1]}
    with pytest.warns(sumsq.SumsqWarning, match="1 of 2 groups"):
        fits = sumsq.fit_groups("y ~ 0 + x", data, by="g", ridge="cv", folds=2)
    assert np.isnan(fits.coef[:, 0]).tolist() == [False, True]
    assert np.isnan(fits.fitted()).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("keyword", ["where", "weights", "cluster", "absorb"])
def test_the_index_of_many_responses_must_agree_with_those_of_the_options(keyword):
    x = np.arange(6.0)
    responses = pd.DataFrame({"a": x**2, "b": x**3})
    backwards = pd.Series(x > 1)[::-1]
    given = [backwards] if keyword in ("cluster", "absorb") else backwards
    with pytest.raises(sumsq.SumsqError, match=f"indexes of 'y' and '{keyword}=' disagree"):
        sumsq.fit(x, responses, **{keyword: given})
