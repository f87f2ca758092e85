"""Faults that other regression tools have, each on a small input with its exact answer."""

import datetime
import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import BASE, HEIGHTS, Exact, digits

import sumsq
from sumsq import SumsqError, SumsqWarning

X, Y = BASE["x"], BASE["y"]
both_tiers = pytest.mark.parametrize("exact", [False, True])


def assert_right(got, right):
    assert digits(got, right) >= 14


def test_heights():
    fit = sumsq.fit("son ~ father", HEIGHTS)
    assert_right(fit.coef, [F(53659, 62500), F(964, 1875)])
    assert_right([fit.mse, *fit.predict([1.51])], [F(20713, 28125000), 1.63488533333333])
    exact = sumsq.fit("son ~ father", HEIGHTS, exact=True)
    assert exact.exact_coef == [F(53659, 62500), F(964, 1875)]
    assert (exact.mse, fit.exact_coef) == (20713 / 28125000, None)


@both_tiers
@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_every_kind_of_table(make, exact):
    fit = sumsq.fit("y ~ x", make(BASE), exact=exact)
    assert_right([*fit.coef, fit.rss, fit.r2], [F(2, 5), F(46, 35), F(132, 35), F(529, 595)])
    assert_right(fit.se, [0.90395954397465, 0.23211538298959886])
    library = {pd.DataFrame: "pandas", pa.table: "pyarrow"}.get(make, "polars")
    assert type(fit.table()).__module__.startswith(library)
    assert_right(fit.fitted() + fit.residuals(), Y)
    assert fit["x"] == ("x", fit.coef[1], fit.se[1], fit.t[1], fit.p[1])


@both_tiers
@pytest.mark.parametrize(
    ("x", "y", "name"),
    [
        (X, Y, "x1"),
        (range(1, 7), np.array(Y)[:, None], "x1"),
        ([[Decimal(v)] for v in X], [F(v) for v in Y], "x1"),
        (pd.Series(X, name="size"), pd.Series(Y, dtype="Int64"), "size"),
        (pl.DataFrame({"y": X}), pl.Series("y", Y), "y"),
        (np.ma.masked_array(X), pa.array(Y), "x1"),
    ],
)
def test_every_kind_of_x_and_y(x, y, name, exact):
    fit = sumsq.fit(x, y, exact=exact)
    assert fit.names == ["Intercept", name]
    assert_right(
        [*fit.coef, *fit.predict([7]), *fit.predict({name: 0})],
        [F(2, 5), F(46, 35), F(48, 5), F(2, 5)],
    )


@both_tiers
def test_offsets_units_and_powers(exact):
    t = [1700000000 + 10 * i for i in range(6)]
    assert_right(sumsq.fit(t, Y, exact=exact).coef, [F(-1563999988, 7), F(23, 175)])
    dollars = 1e6 * np.array([12, 45, 23, 81, 56, 34, 67, 90])
    both = np.column_stack([dollars, [0, 1, 1, 0, 1, 0, 0, 1]])
    assert_right(
        sumsq.fit(both, [15, 98, 76, 84, 109, 37, 70, 143], exact=exact).coef, [3, 1e-6, 50]
    )
    u = np.arange(2015, 2023)
    fit = sumsq.fit("y ~ poly(u, 3)", {"u": u, "y": (u - 2018) ** 3}, exact=exact)
    assert fit.coef.tolist() == [-8217949832, 12216972, -6054, 1]
    assert fit.names == ["Intercept", "u", "u^2", "u^3"]
    assert fit.predict({"u": [2023]}) == pytest.approx(125, rel=1e-14)


@both_tiers
def test_coefficients_that_are_not_identified(exact):
    data = {"g": [0, 0, 0, 1, 1, 1], "h": [1, 1, 1, 0, 0, 0], "y": Y}
    with pytest.warns(SumsqWarning, match="'h' is aliased.*'Intercept', 'g'"):
        fit = sumsq.fit("y ~ g + h", data, exact=exact)
    assert_right(fit.coef[:2], [F(10, 3)] * 2)
    assert (fit.aliased, fit.df_resid, np.isnan(fit.coef[2])) == (["h"], 4, True)
    assert_right(
        sumsq.fit("y ~ g + h", data, aliased="pinv", exact=exact).coef, [F(10, 3), F(10, 3), 0]
    )
    with pytest.raises(SumsqError, match="'h' is aliased"):
        sumsq.fit("y ~ g + h", data, aliased="raise", exact=exact)


@pytest.mark.parametrize("shape", [(30, 6), (4, 9)])
def test_pinv_is_numpys_on_well_scaled_data(shape):
    rng = np.random.default_rng(0)
    matrix, y = (
        rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])),
        rng.normal(size=shape[0]),
    )
    inverse = np.linalg.pinv(np.column_stack([np.ones(len(y)), matrix]), rcond=1e-10)
    fit = sumsq.fit(matrix, y, aliased="pinv")
    np.testing.assert_allclose(fit.coef, inverse @ y, 1e-10)
    np.testing.assert_allclose(fit.vcov, inverse @ inverse.T * fit.sigma**2, 1e-9)
    np.testing.assert_allclose(fit.fitted(), fit.predict(matrix), 1e-13)


@both_tiers
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_dependence_hidden_by_rounding(exact, dtype):
    c = np.array([0.1, 0.7, 1.3, 2.2, 2.9, 3.4], dtype)
    k = np.array([273.25, 273.85, 274.45, 275.35, 276.05, 276.55], dtype)
    with pytest.warns(SumsqWarning, match="'k' is aliased"):
        fit = sumsq.fit("y ~ c + k", {"c": c, "k": k, "y": Y}, exact=exact)
    assert digits(fit.coef[:2], [F(4195, 2482), F(2325, 1241)]) >= (14 if dtype == "f8" else 6)


@pytest.mark.parametrize("seed", range(30))
def test_rank_ignores_units_tails_and_weights(seed):
    rng = np.random.default_rng(seed)
    free = rng.standard_cauchy((50, 3)) ** (seed % 4) + rng.normal(size=(50, 3))
    matrix = np.column_stack([free, free @ rng.normal(size=3) + 7, rng.normal(size=50)])
    weights = 10.0 ** rng.uniform(-12, 12, 50) if seed % 3 else None
    with pytest.warns(SumsqWarning, match="aliased"):
        fit = sumsq.fit(
            matrix * 10.0 ** rng.integers(-30, 30, 5),
            rng.normal(size=50),
            weights=weights,
            exact=seed > 24,
        )
    assert fit.aliased == ["x4"]


@both_tiers
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_missing_cells_are_dropped_and_counted(gap, exact):
    data = {"x": X, "y": [2, 3, gap, 4, 7, 9]}
    with pytest.warns(SumsqWarning, match="1 row with a missing cell"):
        fit = sumsq.fit("y ~ x", data, exact=exact)
    assert_right(fit.coef, [F(8, 43), F(115, 86)])
    assert (fit.nobs, fit.dropped_rows) == (5, 1)
    assert (
        np.isnan(fit.residuals()).tolist() == np.isnan(fit.fitted()).tolist() == [0, 0, 1, 0, 0, 0]
    )
    with pytest.raises(SumsqError, match="'y' has a missing cell in row 2"):
        sumsq.fit("y ~ x", data, missing="raise", exact=exact)


@both_tiers
def test_weights(exact):
    fit = sumsq.fit(X, Y, weights=[1, 1, 1, 1, 0, 0], exact=exact)
    assert_right([*fit.coef, fit.p[1]], [1.5, 0.8, 0.2])
    assert (fit.nobs, fit.df_resid, fit.dropped_rows) == (4, 2, 0)
    fit = sumsq.fit(X, Y, weights=[1, 1, 1, 4, 4, 4], exact=exact)
    assert_right(
        [*fit.coef, fit.rss, fit.mse], [F(-43, 79), F(235, 158), F(1911, 158), F(1911, 158 * 15)]
    )


@both_tiers
def test_no_intercept_and_ridge(exact):
    fit = sumsq.fit(X, [11, 10, 12, 11, 13, 12], intercept=False, exact=exact)
    assert_right([*fit.coef, fit.r2], [F(248, 91), F(61504, 72709)])
    assert "uncentred" in str(fit)
    assert_right(sumsq.fit(X, Y, ridge=1, exact=exact).coef, [F(24, 37), F(46, 37)])


def test_prediction_matches_columns_and_levels_by_name():
    a, b = np.arange(1, 7), np.array([1, 0, 2, 1, 3, 0])
    fit = sumsq.fit(pd.DataFrame({"a": a, "b": b}), 1 + 2 * a + 10 * b)
    assert (
        fit.predict(pd.DataFrame({"b": [1], "a": [7]})).tolist()
        == fit.predict([7, 1]).tolist()
        == [25]
    )
    fit = sumsq.fit("y ~ g", {"g": list("aabbcc"), "y": Y})
    with pytest.raises(SumsqError, match="'g' has the level 'z'"):
        fit.predict({"g": ["b", "z"]})
    np.testing.assert_equal(fit.predict({"g": ["c", "z", None]}, unseen="nan"), [8, np.nan, np.nan])


def test_level_order():
    ordered = pd.Categorical(list("llmmhh"), categories=["unused", "l", "m", "h"])
    assert sumsq.fit("y ~ g", {"g": ordered, "y": Y}).names[1:] == ["g[m]", "g[h]"]
    assert sumsq.fit("y ~ C(g)", {"g": [10, 10, 9, 9, 100, 100], "y": Y}).names[1:] == [
        "g[10]",
        "g[100]",
    ]
    assert sumsq.fit('y ~ C(g, ref="m")', {"g": list("llmmhh"), "y": Y}).names[1:] == [
        "g[h]",
        "g[l]",
    ]
    with pytest.warns(SumsqWarning, match="2 rows"):
        fit = sumsq.fit("y ~ g", {"g": list("aabbcc"), "y": [None, None, *Y[2:]]})
    assert fit.names == ["Intercept", "g[c]"]


@both_tiers
@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_dates_count_days(unit, exact):
    days = 18000 + np.array(X)
    fit = sumsq.fit("y ~ t", {"t": days.astype("M8[D]").astype(f"M8[{unit}]"), "y": Y}, exact=exact)
    assert_right(fit.coef, Exact(days, Y).coef)
    assert_right(fit.predict({"t": [datetime.date(1970, 1, 1) + datetime.timedelta(18007)]}), [9.6])


def test_a_late_decimal_is_not_cut_to_an_integer(tmp_path):
    lines = ["x,y", *(f"{i % 10},{1 + 2 * (i % 10)}" for i in range(30000)), "0.5,2"]
    (path := tmp_path / "late.csv").write_text("\n".join(lines))
    fit = sumsq.fit("y ~ x", path)
    assert (fit.coef.tolist(), fit.rss, fit.nobs) == ([1, 2], 0, 30001)


@both_tiers
def test_what_is_undefined_is_nan(exact):
    assert np.isnan(sumsq.fit(X, [0.1] * 6, exact=exact).r2)
    fit = sumsq.fit([0.1, 0.7], [0.3, 0.2], exact=exact)
    assert np.isnan(
        [*fit.se, *fit.p, fit.sigma, fit.f, fit.f_p, fit.adj_r2, fit.loglik, *fit.conf_int().flat]
    ).all()
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["se"] == [None, None]


def test_a_fit_is_immutable_and_pickles_without_rows():
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    fit = sumsq.fit(rows[:, 0], rows[:, 1])
    with pytest.raises(AttributeError):
        fit.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 0
    pickled = pickle.dumps(fit)
    assert len(pickled) < 4000
    with pytest.raises(SumsqError, match="data="):
        pickle.loads(pickled).residuals()
    assert (pickle.loads(pickled).residuals(data=tuple(rows.T)) == fit.residuals()).all()
    rows[17, 0] += 1e-3
    with pytest.raises(SumsqError, match="changed"):
        fit.residuals()


def test_memory_does_not_grow_with_the_rows():
    matrix = np.random.default_rng(0).normal(size=(400_000, 6))
    for rows in (matrix[:9], matrix):  # the first call compiles
        tracemalloc.start()
        sumsq.fit(rows[:, 1:], rows[:, 0], threads=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < matrix.nbytes / 30


def test_several_threads_may_fit_at_once():
    def slope(k):
        x = np.arange(200_000 if k % 2 else 9)
        return sumsq.fit(x, k * x, exact=k % 4 == 0).coef[1]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(slope, range(24))) == list(range(24))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[1, 2], [3]], [1, 2]), {}, "ragged: row 0 has 2 values and row 1 has 1"),
        (([], []), {}, "no rows"),
        ((X, Y[:5]), {}, "X has 6 rows, but y has 5"),
        ((X,), {}, "y is missing"),
        ((np.zeros((2, 2, 2)), [1, 2]), {}, "3 dimensions"),
        (([[1, 2], [3, np.inf], [4, 5]], [1, 2, 3]), {}, "'x2' holds infinity in row 1"),
        ((X, [np.nan] * 6), {}, "all 6 have a missing cell"),
        ((X, list("abcdef")), {}, "'y'"),
        ((X, Y), {"weights": [1, 1, -1, 1, 1, 1]}, "not negative.*row 2"),
        ((X, Y), {"weights": [1, 2]}, "has 2 rows"),
        ((X, Y), {"weights": [0] * 6}, "weight of 0"),
        ((X, Y), {"y_err": [1, 1, 1, 0, 1, 1]}, "above 0.*row 3"),
        ((X, Y), {"ridge": -1}, "ridge must"),
        ((X, Y), {"ridge": "1"}, "ridge must"),
        ((X, Y), {"threads": 0}, "threads must"),
        ((X, Y), {"wieghts": X}, "Did you mean 'weights'"),
        ((X, Y), {"aliased": "keep"}, "'pinv'"),
        ((X, Y), {"cov": "HC9"}, "'HC3'"),
        ((X, Y), {"cov": "HAC"}, "needs lags="),
        ((X, Y), {"cov": "HAC", "lags": 6}, "below the 6 rows"),
        (
            (X, Y),
            {"cov": "HAC", "lags": 1, "order": [1, 2, 2, 3, 4, 5]},
            "repeated value in row 1 and row 2",
        ),
        ((X, Y), {"lags": 2}, "only to"),
        ((X, Y), {"cov": "HC1", "cluster": X}, "conflicts"),
        ((X, Y), {"cov": "HC1", "ridge": 1}, "conflicts"),
        ((X, Y), {"weights": X, "y_err": X}, "conflicts"),
        ((X, Y), {"cluster": [1] * 6}, "at least 2 clusters"),
        ((pd.Series(X), pd.Series(Y, index=X)), {}, "indexes"),
        (("y ~ z", BASE), {}, "no column 'z'"),
        (("y ~ x +", BASE), {}, r"\^"),
        (("y ~ x", BASE), {"intercept": False}, r"0 \+"),
        (("y ~ x", BASE), {"weights": "w"}, "no column 'w'"),
        (("y ~ x",), {}, "needs data"),
        (("y ~ x", "nowhere.csv"), {}, "no file 'nowhere.csv'"),
        (("y ~ log(x - 2)", BASE), {}, "undefined or infinite in row 0, where x = 1"),
        (("y ~ exp(-x)", {"x": [1, np.inf], "y": [1, 2]}), {}, "infinity in row 1"),
        (("y ~ I(x^9)", {"x": [1, 1e99], "y": [1, 2]}), {}, "infinite in row 1"),
        (("y ~ C(id)", {"id": np.arange(80000), "y": np.ones(80000)}), {}, "'id' has .* levels"),
        ((np.ones((2, 5001)), [1, 2]), {}, "5,000"),
    ],
)
def test_mistakes_are_named(arguments, options, message, exact):
    with pytest.raises(SumsqError, match=message):
        sumsq.fit(*arguments, **options, exact=exact)


def test_exact_refuses_more_than_200_columns():
    with pytest.raises(SumsqError, match="up to 200"):
        sumsq.fit(np.ones((2, 200)), [1, 2], exact=True)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["FALSE", "TRUE"], [False, True]),
        (["1.50", "2.25"], [1.5, 2.25]),
        (["2020-01-01", "2020-01-02"], [datetime.datetime(2020, 1, day) for day in (1, 2)]),
    ],
)
def test_levels_match_between_files_and_frames(texts, values, tmp_path):
    path, frame = tmp_path / "g.csv", pd.DataFrame({"g": values * 3, "y": Y})
    path.write_text("g,y\n" + "".join(f"{g},{y}\n" for g, y in zip(texts * 3, Y, strict=True)))
    for fitted, new in [(path, frame), (frame, path)]:
        assert_right(sumsq.fit("y ~ C(g)", fitted).predict(new), [F(14, 3), F(16, 3)] * 3)


def test_an_empty_row_of_a_file_keeps_its_place_in_a_prediction(tmp_path):
    (path := tmp_path / "new.csv").write_text("x,z\n7,2\n,\n0,3\n")
    np.testing.assert_allclose(sumsq.fit("y ~ x", BASE).predict(path), [9.6, np.nan, 0.4], 1e-14)


def test_levels_that_arrive_slowly_are_refused_before_they_take_memory():
    rows = np.arange(1_200_000)
    query = pl.LazyFrame({"id": rows // 200, "x": rows % 7, "y": rows % 5})
    sumsq.fit("y ~ C(id) + I(x^2)", query.head(999))  # compiles
    tracemalloc.start()
    with pytest.raises(SumsqError, match="6,000 levels"):
        sumsq.fit("y ~ C(id) + I(x^2)", query, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert sumsq.fit("y ~ C(id)", query.head(260_000)).rank == 1300
