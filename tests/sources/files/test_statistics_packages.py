"""Files of Stata, SPSS and SAS."""

import pickle
from datetime import date, datetime
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sources.files.loading import batches, load, said

import sumsq
from sumsq.errors import SumsqError
from sumsq.sources.base import Request, Use
from sumsq.sources.files import read

WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": lambda *given, **more: pyreadstat.write_sav(*given, row_compress=True, **more),
    "zsav": lambda *given, **more: pyreadstat.write_sav(*given, compress=True, **more),
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
}
with_labels = pytest.mark.parametrize("suffix", ["dta", "sav"])


def saved(suffix, columns, labels=None, name="a", **more):
    more |= {"variable_value_labels": labels} if labels else {}
    WRITERS[suffix](pd.DataFrame(columns), f"{name}.{suffix}", **more)
    return f"{name}.{suffix}"


def days(*moment):
    since = datetime(*moment) - datetime(1970, 1, 1)
    return Fraction(since // datetime.resolution, 86_400 * 10**6)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("rows", [375, 376])
def test_rows_come_in_slices(suffix, rows, small_parts):
    columns = {"X": [None, *np.arange(1, rows) / 8], "G": ["a", "b", None, "c"] * 94}
    columns["G"] = columns["G"][:rows]
    source = read(Path(saved(suffix, columns)).rename("unnamed"))
    assert load(source) == columns
    assert max(batch.rows for batch in batches(source)) <= 125
    last = pickle.loads(pickle.dumps(list(source.parts(Request((("x", Use.AUTO),))))))[-1]()
    assert last.locate(last.rows - 1) == f"row {rows} of 'unnamed'"


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_cut_off_file_is_named(suffix):
    path = Path(saved(suffix, {"X": np.arange(500) / 7}))
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(SumsqError, match=f"'a.{suffix}'.*corrupt"):
        load(read(path))


@with_labels
def test_labels_are_levels_in_the_order_of_their_codes(suffix, small_parts):
    codes = np.repeat([10, 2, 1], 200)
    labels = {"g": {1: "poor", 2: "fair", 5: "unused", 10: "good"}}
    path = saved(suffix, {"g": codes, "y": 3.0 * codes + np.tile([1, -1], 300)}, labels)
    for formula, exact in (("y ~ g", False), ("y ~ g", True), ("y ~ C(g)", False)):
        fit = sumsq.fit(formula, path, exact=exact)
        assert [name[-5:-1] for name in fit.names[1:]] == ["fair", "good"]
        np.testing.assert_allclose(np.array(fit.coef, float), [3, 3, 27], rtol=1e-14)
        np.testing.assert_allclose(np.array(fit.predict(path), float), 3 * codes, rtol=1e-14)
    assert load(read(path), "g", use=Use.TEXT)["g"][0] == "good"
    groups = sumsq.fit_groups("y ~ 1", path, by="g")
    np.testing.assert_allclose(groups.coef, [[3], [6], [30]], rtol=1e-14)


@with_labels
def test_a_labelled_column_gives_its_codes_where_numbers_are_needed(suffix):
    columns = {"g": [1, 2, 3, 1, 3], "x": [1.0, 4, 5, 2, 9]}
    path = saved(suffix, columns, {"g": {1: "c", 2: "b", 3: "a"}})
    for formula, options in (("g ~ x", {}), ("x ~ I(2 * g)", {}), ("x ~ 1", {"weights": "g"})):
        expected = sumsq.fit(formula, columns, **options).coef
        np.testing.assert_array_equal(sumsq.fit(formula, path, **options).coef, expected)


@with_labels
def test_codes_without_a_label_or_with_the_same_one_stay_apart(suffix):
    path = saved(suffix, {"g": [1, 2, 3, 4]}, {"g": {1: "yes", 2: "other", 3: "other"}})
    assert load(read(path)) == {"g": ["yes", "other (2)", "other (3)", "4"]}


@with_labels
@pytest.mark.parametrize("scale", [range(11), range(1, 10), range(-3, 4)])
def test_a_scale_with_labels_at_its_ends_is_numbers(suffix, scale):
    source = read(saved(suffix, {"s": scale}, {"s": {scale[0]: "left", scale[-1]: "right"}}))
    assert load(source) == {"s": list(scale)}
    assert "few values have labels" in said(source)
    assert load(source, use=Use.CATEGORY)["s"][:2] == ["left", str(scale[1])]


@with_labels
@pytest.mark.parametrize("code", [99, -9])
def test_a_labelled_code_apart_from_the_rest_must_be_explained(suffix, code):
    columns = {"age": [20, 35, code, 71], "other": [code, 1, 2, 3]}
    path = saved(suffix, columns, {"age": {code: "refused"}})
    with pytest.raises(SumsqError, match=r"na='refused'.*numbers='age'"):
        load(read(path))
    assert load(read(path, na="refused"), "age") == {"age": [20, 35, None, 71]}
    assert load(read(path, numbers=["age", "other"])) == columns
    assert load(read(path, na=code))["other"] == [None, 1, 2, 3]


def test_a_refusal_next_to_the_scale_must_be_explained():
    labels = {"v": {1: "low", 7: "high", 8: "Don't know", 9: "Refused"}}
    path = saved("dta", {"v": list(range(1, 10))}, labels)
    with pytest.raises(SumsqError, match="8, 9, labelled"):
        load(read(path))
    assert load(read(path, na_in={"v": [8, "Refused"]}))["v"] == [*range(1, 8), None, None]


def test_the_first_file_decides_between_category_and_numbers():
    labels = {"g": {1: "a", 2: "b"}}
    paths = [saved("dta", {"g": g}, labels, name) for name, g in (("a", [1, 2]), ("b", [1, 3, 4]))]
    assert load(read(paths)) == {"g": ["a", "b", "a", "3", "4"]}


def test_statas_lettered_values_are_missing():
    columns = {"g": pd.Series([1, "a", 2, "z"], dtype=object)}
    labels = {"g": {1: "no", 2: "yes", "a": "refused"}}
    path = saved("dta", columns, labels, missing_user_values={"g": ["a", "z"]})
    assert load(read(path)) == {"g": ["no", None, "yes", None]}


def test_spss_user_missing_values_and_labelled_text():
    columns = {"x": [1.5, -7, 99, 2], "s": ["m", "f", "?", "m"]}
    missing = {"x": [{"lo": -9, "hi": -1}, 99], "s": ["?"]}
    path = saved("sav", columns, {"s": {"m": "man", "f": "woman"}}, missing_ranges=missing)
    assert load(read(path)) == {"x": [1.5, None, None, 2], "s": ["man", "woman", None, "man"]}


def test_sas_special_values_are_missing():
    path = Path(saved("xpt", {"X": [1, None, 2]}))
    path.write_bytes(path.read_bytes().replace(b"." + bytes(7), b"R" + bytes(7)))
    assert load(read(path)) == {"X": [1, None, 2]}


@pytest.mark.parametrize("version", [114, 118])
def test_statas_dates_and_floats(version):
    units = ["tc", "td", "tw", "tm", "tq", "th"]
    frame = pd.DataFrame({unit: pd.to_datetime(["2021-01-01", "1950-07-01"]) for unit in units})
    frame["x"] = np.float32([0.1, 0.3])
    frame.to_stata("a.dta", convert_dates={u: u for u in units}, write_index=False, version=version)
    source = read("a.dta")
    expected = {unit: [days(2021, 1, 1), days(1950, 7, 1)] for unit in units}
    expected["tw"][1] = days(1950, 6, 25)
    assert (load(source, *units), source.dates()) == (expected, units)
    assert list(sumsq.fit("x ~ 1", source, exact=True).coef) == [0.2]


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_dates_and_times(suffix):
    moment = (2020, 1, 2, 3, 4, 5, 250_000)
    path = saved(suffix, {"D": [date(1900, 3, 1), None], "T": [datetime(*moment), None]})
    assert load(read(path)) == {"D": [days(1900, 3, 1), None], "T": [days(*moment), None]}


@pytest.mark.parametrize(("suffix", "display"), [("sav", "TIME8"), ("xpt", "TIME8.")])
def test_a_time_may_pass_24_hours(suffix, display):
    path = saved(suffix, {"T": [36 * 3600.0]}, variable_format={"T": display})
    assert load(read(path)) == {"T": [Fraction(3, 2)]}


def test_text_in_another_encoding():
    path = Path(saved("xpt", {"G": ["caf?"]}))
    path.write_bytes(path.read_bytes().replace(b"caf?", b"caf\xe9"))
    with pytest.raises(SumsqError, match="encoding='cp1252'"):
        load(read(path))
    assert load(read(path, encoding="cp1252")) == {"G": ["café"]}


def test_an_instruments_text_may_be_named_dta(opened):
    assert load(opened("x,y\n1,2\n", "a.DTA")) == {"x": [1], "y": [2]}


@pytest.mark.parametrize(
    ("encoding", "word"), [("UTF8", "Zürich"), ("mac_roman", "café"), ("euc_jp", "東京")]
)
def test_an_encoding_overrides_the_one_that_old_stata_files_imply(encoding, word):
    stored = word.encode(encoding)
    path = Path(saved("dta", {"g": ["?" * len(stored)]}, version=13))
    path.write_bytes(path.read_bytes().replace(b"?" * len(stored), stored))
    assert load(read(path, encoding=encoding)) == {"g": [word]}


def test_encodings_that_readstat_cannot_use():
    assert load(read(saved("por", {"G": ["a"]}), encoding="cp1252")) == {"G": ["a"]}
    with pytest.raises(SumsqError, match="not one that this system converts"):
        read(saved("dta", {"g": ["a"]}, version=13), encoding="punycode")


@pytest.mark.parametrize("display", ["%td", "%tw", "%tm"])
def test_milliseconds_under_a_format_of_dates_are_refused(display):
    path = saved("dta", {"t": [1, 1.9e12]}, variable_format={"t": display})
    with pytest.raises(SumsqError, match=f"'t' of 'a.dta' has the format {display}"):
        load(read(path))
