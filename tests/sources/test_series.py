"""Single columns from every library, against the Python values they were made from."""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sumsq.errors import SumsqError
from sumsq.sources.base import Labels, Numbers, Use
from sumsq.sources.conversion import from_polars, to_column


def cells(values, use=Use.AUTO, exact=False):
    """The converted column as a list: None where missing, and times as exact days."""
    column = to_column(values, "v", use, exact)
    if isinstance(column, Labels):
        assert column.codes.dtype.kind == "i"
        assert len(set(column.levels)) == len(column.levels)
        return [None if code < 0 else column.levels[code] for code in column.codes]
    assert column.values.dtype.isnative
    assert column.values.dtype.kind in "iub" or column.values.dtype in (np.float32, np.float64)
    found = column.values.tolist()
    missing = np.isnan(column.values) | (False if column.missing is None else column.missing)
    if column.ticks_per_day:
        found = [Fraction(ticks, column.ticks_per_day) for ticks in found]
    if column.ratio:
        found = [Fraction(int(top), column.ratio.denominator) for top in column.ratio.numerators]
    return [None if gap else cell for cell, gap in zip(found, missing, strict=True)]


def containers(values):
    arrow = pa.array(values)
    return [
        values,
        tuple(values),
        np.array(values, object),
        pd.Series(values, dtype=object),
        pd.Series(pd.arrays.ArrowExtensionArray(arrow)),
        pd.Series(pd.array(values)),
        pl.Series(values),
        arrow,
        pa.chunked_array([arrow[:1], arrow[1:]]),
    ]


@pytest.mark.parametrize(
    "values",
    [
        [1.5, None, -math.inf, 2.0],
        [2**62 + 1, None, -3, 2**62 + 1],
        [3, 1, 2, 1],
        [True, None, False],
        [True, False],
        ["b", None, "", "é", "b"],
    ],
)
@pytest.mark.parametrize("use", [Use.AUTO, Use.CATEGORY, Use.LABEL])
def test_every_container_gives_the_same_cells(values, use):
    for container in containers(values):
        assert cells(container, use) == values, type(container)


NOON_IN_UTC = datetime(1970, 1, 3, 14, tzinfo=timezone(timedelta(hours=2)))


@pytest.mark.parametrize(
    ("value", "days"),
    [
        (date(1969, 12, 30), -2),
        (datetime(1970, 1, 2, 6), Fraction(5, 4)),
        (NOON_IN_UTC.astimezone(UTC), Fraction(5, 2)),
        (timedelta(hours=36), Fraction(3, 2)),
        (time(18), Fraction(3, 4)),
    ],
)
def test_times_count_days(value, days):
    for container in containers([value, None]):
        assert cells(container) == [days, None], type(container)
        if isinstance(value, date):
            assert cells(container, Use.CATEGORY) == [value, None], type(container)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (range(2, 9, 3), [2, 5, 8]),
        (np.array([1, 2], ">i4"), [1, 2]),
        (np.array([1.5, np.nan], ">f8"), [1.5, None]),
        (np.array([1.5], np.float16), [1.5]),
        (np.array([1.5], np.longdouble), [1.5]),
        (np.array([[1], [2]]), [1, 2]),
        (np.array(["a", "b"]), ["a", "b"]),
        (np.array(["a", "b"], np.dtypes.StringDType()), ["a", "b"]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.ma.array([1.0, np.inf], mask=[0, 1]), [1, None]),
        (np.ma.array(["a", "b"], mask=[0, 1]), ["a", None]),
        (np.ma.array(np.array([1, 2], "M8[D]"), mask=[0, 1]), [1, None]),
        (np.array(["1970-02", "NaT"], "M8[M]"), [31, None]),
        (np.array([1], "m8[12h]"), [0.5]),
        ([1, pd.NA, np.ma.masked, np.nan], [1, None, None, None]),
        (["a", np.nan, pd.NA], ["a", None, None]),
        ([NOON_IN_UTC, pd.NaT, np.nan, date(1970, 1, 2)], [2.5, None, None, 1]),
        ([pd.Timestamp(1)], [Fraction(1, 86_400 * 10**9)]),
        ([10**400, None, Decimal("sNaN")], [math.inf, None, None]),
        ([None, None], [None, None]),
        ([np.uint64(2**63), np.int8(-1)], [2**63, -1]),
        ([], []),
        (pd.Index([4, 5]), [4, 5]),
        (pd.Series([NOON_IN_UTC]), [2.5]),
        (pd.Series(pd.PeriodIndex(["1970-02", None], freq="M")), [31, None]),
        (pd.Series(["a", None], dtype="string[python]"), ["a", None]),
        (pd.Series([0, 2], dtype="Sparse[int]"), [0, 2]),
        (pd.cut(pd.Series([1, 9]), [0, 5]), ["(0, 5]", None]),
        (pl.Series([NOON_IN_UTC]).dt.convert_time_zone("Asia/Tokyo"), [2.5]),
        (pl.Series([2**60 + 1, None], dtype=pl.Int128), [2**60 + 1, None]),
        (pl.Series([None]), [None]),
        (pl.Series([None], dtype=pl.String), [None]),
        (pl.Series([Decimal("0.3"), None]), [0.3, None]),
        (pa.array([Decimal("0.3"), None]), [0.3, None]),
        (pa.array([None]), [None]),
        (pa.array(["a", None], pa.string_view()), ["a", None]),
        (pa.chunked_array([], pa.string()), []),
    ],
)
def test_unusual_columns(values, expected):
    assert cells(values) == expected


def test_numbers_are_views():
    base = np.arange(20.0)
    for values in (base[::-3], pd.Series(base, copy=False), pl.Series(base), pa.array(base)):
        assert np.shares_memory(to_column(values, "v", Use.AUTO, False).values, base)


@pytest.mark.parametrize(
    "values",
    [
        [2**70 + 1, 0.1, None],
        [2**53 + 1, 0.1],
        [Fraction(1, 3), "1.51", Decimal("0.1234567890123456789012")],
        ["1.51", " -2e-3", None, "7"],
        pl.Series(["0.1234567890123456789012", None]),
        pl.Series([Decimal("1.51"), None]),
        pa.array([Decimal("1.51"), None]),
        pl.Series([2**100 + 1], dtype=pl.Int128),
        np.array([0.1], np.float16),
    ],
)
def test_exact_cells_mean_what_they_say(values):
    expected = [None if str(cell) == "None" else Fraction(str(cell)) for cell in values]
    assert cells(values, exact=True) == cells(values, Use.NUMBER, exact=True) == expected


def test_a_short_text_cannot_ask_for_a_vast_number():
    with pytest.raises(SumsqError, match="too small"):
        cells(["1e-999999999"], exact=True)
    column = to_column(["1e999999999", "0e-999999999"], "v", Use.NUMBER, True)
    assert column.values.tolist() == [math.inf, 0]


@pytest.mark.parametrize(
    "values",
    [
        [1j],
        np.array([1j]),
        np.array([b"a"]),
        [[1], [2]],
        np.ones((2, 2)),
        pl.Series([[1]]),
        pl.Series([b"a"]),
        pa.array([{"a": 1}]),
        pd.Series([b"a"]),
        3.0,
        "abc",
        {1, 2},
        iter([1]),
    ],
)
def test_unusable_columns_are_named(values):
    with pytest.raises(SumsqError, match="Column 'v'"):
        cells(values)


def test_a_stray_word_is_never_a_category():
    for values in [*containers(["1.5", "2", "low", "4"]), [1.5, 2, "low", 4]]:
        with pytest.raises(SumsqError, match=r"row 2 has 'low'.*C\(v\)"):
            cells(values)
        with pytest.raises(SumsqError, match="row 2 has 'low'"):
            cells(values, Use.NUMBER)
        assert cells(values, Use.CATEGORY) == ["1.5", "2", "low", "4"]


def test_numbers_as_text():
    assert cells(["1.5", "2"]) == [1.5, 2]
    assert cells(["007", "7"], Use.NUMBER) == [7, 7]
    assert cells(["007", "7"], Use.LABEL) == ["007", "7"]
    assert cells(["1", "many", "few"]) == ["1", "many", "few"]
    with pytest.raises(SumsqError, match=r"whole numbers as text.*C\(v\)"):
        cells(["007", "7"])
    with pytest.raises(SumsqError, match="must hold numbers"):
        cells([1, date(2020, 1, 1)], Use.NUMBER)


def test_declared_levels_keep_their_order():
    order = ["2", "3", "1"]
    ordered = pa.DictionaryArray.from_arrays([2, 0], order, ordered=True)
    for values in (pd.Categorical(["1", "2"], order), pl.Series(["1", "2"], dtype=pl.Enum(order))):
        for column in (to_column(each, "v", Use.AUTO, False) for each in (values, ordered)):
            assert (column.codes.tolist(), column.levels, column.declared) == ([2, 0], order, True)
    elsewhere = pl.Series(["elsewhere"], dtype=pl.Categorical)
    column = from_polars(pl.Series(["2", "1"], dtype=elsewhere.dtype), Use.AUTO, False)
    assert (sorted(column.levels), column.declared) == (["1", "2"], False)
    assert isinstance(to_column(pd.Categorical([5, 7]), "v", Use.NUMBER, False), Numbers)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
@pytest.mark.parametrize("rows", [1, 300, 5000])
def test_integers_of_any_range_factorize(dtype, rows):
    random, limits = np.random.default_rng(rows), np.iinfo(dtype)
    for low in (limits.min, limits.max - 9):
        pool = random.integers(low, limits.max, rows // 2 + 1, dtype, endpoint=True)
        values = random.choice(pool, rows)
        assert cells(values, Use.LABEL) == values.tolist()


def test_floats_as_levels():
    found = cells(np.array([2.0, 0.1, -0.0, 0.0, np.nan, 1e30]), Use.CATEGORY)
    assert list(map(repr, found)) == ["2", "0.1", "0", "0", "None", repr(int(1e30))]
    assert cells(np.array([0.1], np.float32), Use.CATEGORY) == [0.1]
    assert cells([1.0, 2.5, None], Use.TEXT) == ["1", "2.5", None]
