"""A kind of source, or a file format, is one class or value and one registration."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import pytest

import sumsq
from sumsq.sources import opening
from sumsq.sources.base import Batch, Source
from sumsq.sources.column_request import row_at
from sumsq.sources.conversion import to_column
from sumsq.sources.files import formats
from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.formats.scanned import ScannedTable

# y = 1 + 2x in group a and 4 + 2x in group b, with residuals 1, -2, 1 in each.
ROWS = [
    {"g": g, "x": x, "y": start + 2 * x + residual}
    for g, start in (("a", 1), ("b", 4))
    for x, residual in ((0, 1), (1, -2), (2, 1))
]


@dataclass
class Pages:
    """Rows that come a page at a time, as from a web service."""

    pages: list
    is_ordered: bool = True


class PagesSource(Source):
    def __init__(self, data):
        self._data, self.names = data, list(data.pages[0][0])

    def has_row_order(self):
        return self._data.is_ordered

    def parts(self, request):
        return (partial(read_page, page, request) for page in self._data.pages)


def read_page(page, request):
    columns = {
        (name, use): to_column([row[name] for row in page], name, use, request.exact)
        for name, use in request.columns
    }
    return Batch(len(page), columns, row_at)


def scan_toy(path):
    return pl.scan_csv(path, skip_rows=1, separator="~")


TOY = FileFormat(
    suffixes=(".toy",),
    recognises=lambda start, file: start.startswith(b"TOY\n"),
    open=lambda file, options, notes: ScannedTable(file, scan_toy, notes),
)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(sys.modules, "toy_source", sys.modules[__name__])
    kind = opening.SourceKind(lambda data: isinstance(data, Pages), "toy_source:PagesSource")
    monkeypatch.setattr(opening, "KINDS", [*opening.KINDS, kind])
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, TOY])


@pytest.fixture(params=["object", "file", "folder"])
def data(request, tmp_path):
    if request.param == "object":
        return Pages([ROWS[:2], ROWS[2:]])
    (tmp_path / "rows.toy").write_text("TOY\n" + pl.DataFrame(ROWS).write_csv(separator="~"))
    return tmp_path if request.param == "folder" else tmp_path / "rows.toy"


def test_a_new_kind_fits_predicts_and_groups(data):
    fit = sumsq.fit("y ~ x + g", data, cov="HC1", weights=np.ones(6))
    np.testing.assert_allclose(fit.coef, [1, 2, 3], rtol=1e-14)
    np.testing.assert_allclose(fit.residuals(), [1, -2, 1] * 2, rtol=1e-14)
    np.testing.assert_allclose(fit.predict(data), [1, 3, 5, 4, 6, 8], rtol=1e-14)
    groups = sumsq.fit_groups("y ~ x", data, by="g")
    np.testing.assert_allclose(groups.coef, [[1, 2], [4, 2]], rtol=1e-14)


def test_a_new_kind_without_a_row_order_is_never_paired_by_position():
    data = Pages([ROWS], is_ordered=False)
    fit = sumsq.fit("y ~ x + g", data)
    with pytest.raises(sumsq.SumsqError, match="matched with their rows"):
        fit.predict(data)
    with pytest.raises(sumsq.SumsqError, match="cannot be paired"):
        sumsq.fit("y ~ x", data, weights=np.ones(6))


def test_recognising_imports_no_library():
    script = (
        "import sys; from sumsq.sources.opening import table_source\n"
        "assert table_source(object()) is None\n"
        "assert not {'pandas', 'polars', 'pyarrow', 'narwhals', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
