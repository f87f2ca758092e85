"""One rule says what a column of text holds, whatever its source."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sumsq

Y = [2, 3, 5, 4, 7, 9]
pytestmark = pytest.mark.filterwarnings("ignore::sumsq.SumsqWarning")


@pytest.fixture(params=["dict", "pandas", "polars", "lazy", "arrow", "dask", "csv", "parquet"])
def source_of(request, tmp_path):
    def make(cells):
        data = {"v": cells, "y": (Y * len(cells))[: len(cells)]}
        frames = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "lazy": pl.LazyFrame}
        frames |= {"arrow": pa.table, "dict": dict}
        frames["dask"] = lambda data: dd.from_pandas(pd.DataFrame(data), npartitions=len(cells))
        if request.param in frames:
            return frames[request.param](data)
        getattr(pl.DataFrame(data), f"write_{request.param}")(path := tmp_path / "table")
        return path

    return make


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1.5 2.5 3.5 4 5 7", [1.5, 2.5, 3.5, 4, 5, 7]),
        ("1.5 NA 3.5 - n/a 7", [1.5, None, 3.5, None, None, 7]),
        ("TRUE false True FALSE NA true", [1, 0, 1, 0, None, 1]),
        ("1970-01-02 1970-01-04 1970-02-01 NA 1971-01-01 1970-01-02", [1, 3, 31, None, 365, 1]),
        ("02/01/1970 04/01/1970 01/02/1970 14/01/1970 NA 02/01/1970", [1, 3, 31, 13, None, 1]),
        ("1970-01-01T12:00 1970-01-02T06:00+06:00 1970-01-04T00:00Z", [0.5, 1, 3]),
    ],
)
def test_text_that_spells_values_is_those_values(source_of, cells, values):
    fit = sumsq.fit("y ~ v", source := source_of(cells.split()))
    expected = sumsq.fit("y ~ v", {"v": values, "y": Y[: len(values)]})
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-14)
    np.testing.assert_allclose(fit.predict(source), expected.predict({"v": values}), rtol=1e-14)


@pytest.mark.parametrize(
    "cells", ["1.5 2.5 3.5 a b a", "2020-01-01 a 2020-01-02 b", "TRUE FALSE TRUE maybe"]
)
def test_enough_words_make_a_category(source_of, cells):
    fit = sumsq.fit("y ~ 0 + v", source_of(cells.split()))
    assert fit.names == [f"v[{level}]" for level in sorted(set(cells.split()))]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "2.5", "3.5", "4.5", "a", "b"],
        ["2020-01-01", "2020-01-02", "2020-01-03", "soon"],
        ["2020-01-01", "2020-01-02", "2020-02-30"],
        ["01/02/2020", "01/03/2020", "02/02/2020"],
        [f"{k}.5" for k in range(21)] + ["low"] * 30,
    ],
)
def test_what_could_be_either_is_refused(source_of, cells):
    with pytest.raises(sumsq.SumsqError, match=r"olumn 'v'"):
        sumsq.fit("y ~ v", source := source_of(cells))
    assert len(sumsq.fit("y ~ C(v)", source).names) == len(set(cells))


def test_formatted_numbers_in_memory_are_not_taken_for_levels():
    with pytest.raises(sumsq.SumsqError, match=r"row 0 has '\$1'.*numeric type.*C\(v\)"):
        sumsq.fit("y ~ v", {"v": [f"${y - 1}" for y in Y], "y": Y})
