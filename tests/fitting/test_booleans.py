"""A boolean is a category of two levels, as in R."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sumsq
from sumsq.sklearn import LinearRegression

# Where b is False, y = x. Where it is True, y = 3x.
DATA = {"y": [1, 2, 3, 3, 6, 9], "x": [1, 2, 3, 1, 2, 3], "b": [False] * 3 + [True] * 3}
NAMES = ["Intercept", "b", "b[False]:x", "b[True]:x"]
GAPPED = {"y": [*DATA["y"], 50], "x": [*DATA["x"], 1], "b": [*DATA["b"], None]}
pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")


def written(method, name):
    def write(data, folder):
        getattr(pl.DataFrame(data), method)(folder / name)
        return folder / name

    return write


def workbook(data, folder):
    pd.DataFrame(data).to_excel(folder / "a.xlsx", index=False)
    return folder / "a.xlsx"


SOURCES = {
    "lists": lambda data, _: data,
    "NaN": lambda data, _: data | {"b": [np.nan if b is None else b for b in data["b"]]},
    "text": lambda data, _: data | {"b": [b if b is None else str(b) for b in data["b"]]},
    "numpy": lambda data, _: {name: np.array(cells) for name, cells in data.items()},
    "pandas": lambda data, _: pd.DataFrame(data),
    "nullable": lambda data, _: pd.DataFrame(data).convert_dtypes(),
    "polars": lambda data, _: pl.DataFrame(data),
    "lazy": lambda data, _: pl.LazyFrame(data),
    "arrow": lambda data, _: pa.table(data),
    "dask": lambda data, _: dd.from_pandas(pd.DataFrame(data), npartitions=2),
    "csv": written("write_csv", "a.csv"),
    "parquet": written("write_parquet", "a.parquet"),
    "xlsx": workbook,
}


@pytest.mark.parametrize("data", [DATA, GAPPED], ids=["whole", "gap"])
@pytest.mark.parametrize("source", SOURCES)
def test_each_level_has_its_own_slope(source, data, tmp_path):
    source = SOURCES[source](data, tmp_path)
    fit = sumsq.fit("y ~ b + b:x", source)
    assert (fit.names, fit.nobs) == (NAMES, 6)
    assert fit.coef == pytest.approx([0, 0, 1, 3], abs=1e-14)
    assert fit.predict(source)[:6] == pytest.approx(DATA["y"], abs=1e-13)
    assert list(sumsq.fit("y ~ b + b:x", source, exact=True).exact_coef) == [0, 0, 1, 3]


@pytest.mark.parametrize(
    "terms",
    ["x * b", "0 + b", "0 + x + b", "0 + b + g", "0 + g + b", "b:c", "b + b:c", "g:b + x", "x:b:c"],
)
def test_the_coding_is_that_of_any_other_category(terms):
    random = np.random.default_rng(1)
    data = dict(zip("xy", random.normal(size=(2, 60)), strict=True))
    data |= dict(zip("bc", random.random((2, 60)) < 0.5, strict=True))
    data["g"] = random.choice(list("pqr"), 60)
    words = data | {name: np.where(data[name], "yes", "no") for name in "bc"}
    fit, expected = (sumsq.fit(f"y ~ {terms}", each, cov="HC1") for each in (data, words))
    np.testing.assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-12)


def test_a_boolean_is_a_number_in_arithmetic_and_as_a_response():
    assert sumsq.fit("y ~ x * b", DATA).names == ["Intercept", "x", "b", "x:b"]
    fit = sumsq.fit("y ~ 0 + b + I(b * x)", DATA)
    assert fit.names == ["b[False]", "b[True]", "I(b * x)"]
    assert fit.coef == pytest.approx([2, 0, 3], abs=1e-14)
    assert sumsq.fit("b ~ 1", DATA).coef == [0.5]
    assert sumsq.fit("y ~ 1", DATA, weights="b").coef == [6]


def test_plain_columns_stay_0_and_1(tmp_path):
    X = pd.DataFrame(DATA)[["b", "x"]]
    fit = sumsq.fit(X, DATA["y"], intercept=False, exact=True)
    numbers = sumsq.fit(X.astype(int), DATA["y"], intercept=False, exact=True)
    assert (fit.names, fit.exact_coef) == (["b", "x"], numbers.exact_coef)
    estimator = LinearRegression(fit_intercept=False).fit(X, DATA["y"])
    assert estimator.coef_ == pytest.approx(numbers.coef, rel=1e-14)
    fit.save(tmp_path / "m.json")
    again = sumsq.load(tmp_path / "m.json").residuals(data=(X, DATA["y"]))
    assert again == pytest.approx(numbers.residuals())


def test_both_levels_exist_where_the_rows_have_one():
    half = {name: cells[3:] for name, cells in DATA.items()}
    fit = sumsq.fit("y ~ 0 + b", half)
    assert (fit.names, list(fit.aliased), fit.coef[1]) == (["b[False]", "b[True]"], ["b[False]"], 6)
    other = {name: cells[:3] for name, cells in DATA.items()}
    fit = sumsq.Accumulator("y ~ b + b:x").update(half).update(other).fit()
    assert (fit.names, list(fit.coef)) == (NAMES, pytest.approx([0, 0, 1, 3], abs=1e-14))


def test_groups_windows_and_derivations():
    data = {name: cells * 2 for name, cells in DATA.items()} | {"k": [0] * 9 + [1] * 3}
    fits = sumsq.fit_groups("y ~ 0 + b:x", data, by="k")
    np.testing.assert_allclose(fits.coef, [[1, 3], [np.nan, 3]])
    assert fits.names == fits[1].names == NAMES[2:]
    windows = sumsq.fit_rolling("y ~ 0 + b:x", data, window=6)
    np.testing.assert_allclose(windows.coef[5:], [[1, 3]] * 7)
    assert "b[False]:x" in str(sumsq.derive("y ~ b + b:x", DATA))


def test_later_data_may_be_0_and_1(tmp_path):
    data = DATA | {"y": [1, 2, 4, 3, 6, 9]}
    fit, numbers = sumsq.fit("y ~ b + b:x", data), data | {"b": [0, 0, 0, 1, 1, 1]}
    fit.save(tmp_path / "m.json")
    for each in (fit, pickle.loads(pickle.dumps(fit)), sumsq.load(tmp_path / "m.json")):
        assert each.names == NAMES
        np.testing.assert_allclose(each.predict([[1, 2], [0, 3], [np.nan, 1]]), [6, 23 / 6, np.nan])
        assert each.residuals(data=numbers) == pytest.approx(fit.residuals())
        with pytest.raises(sumsq.SumsqError, match=r"level 0\.5"):
            each.predict({"b": 0.5, "x": 1})
    slope = sumsq.fit("y ~ b + b:x", numbers)
    assert slope.residuals(data=data) == pytest.approx(slope.residuals())


@pytest.mark.parametrize("formula", ["y ~ x * b", "y ~ b + b:x"])
def test_a_plot_has_a_line_for_each_level(formula):
    (axes,) = sumsq.fit(formula, DATA).plot().axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["False", "True"]
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx([3, 9])


@pytest.mark.parametrize("later", [[1, 1, 1], [True, True, True]])
def test_files_are_held_to_the_first_ones_booleans(later, tmp_path):
    frame = pl.DataFrame(DATA)
    frame[:3].write_parquet(tmp_path / "a.parquet")
    frame[3:].with_columns(b=pl.Series(later)).write_parquet(tmp_path / "b.parquet")
    frame[:1].with_columns(b=None).write_parquet(tmp_path / "c.parquet")
    fit = sumsq.fit("y ~ b + b:x", tmp_path)
    assert (fit.names, list(fit.coef)) == (NAMES, pytest.approx([0, 0, 1, 3], abs=1e-14))
