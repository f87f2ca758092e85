"""Every private or unstable name and behaviour of a library that sumsq relies on.

If a new release of a library breaks one, its test here fails and names the files to mend.
"""

import ctypes
import functools
import inspect
import io
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import ROOT
from processes import run

SOURCE = ROOT / "src" / "sumsq"
TABLE = {"x": [1.0, 2.0, 4.0, 8.0], "g": [0, 1, 0, 1]}


def used_in(*files):
    def decorate(test):
        @functools.wraps(test)
        def with_note(*arguments, **fixtures):
            assert all((SOURCE / file).exists() for file in files), f"One of {files} has moved."
            try:
                test(*arguments, **fixtures)
            except Exception as error:
                error.add_note(f"sumsq relies on this in {', '.join(files)}.")
                raise

        return with_note

    return decorate


def lacking(owner, names):
    return [name for name in names.split() if not hasattr(owner, name)]


def test_no_private_name_is_missing_from_this_file():
    source = "\n".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    used = set(re.findall(r"\.(_[a-z]\w*)", source))
    used |= set(re.findall(r'getattr\([\w.]+, "(_[a-z]\w*)"', source))
    imports = " ".join(re.findall(r"from (?!sumsq)[\w.]+ import (.*)", source))
    used |= set(re.findall(r"\b_[a-z]\w*", imports))
    own = set(re.findall(r"(?:def |self\.|    )(_[a-z]\w*)", source))
    of_named_tuples = {"_asdict", "_fields", "_make", "_replace"}
    listed = set(re.findall(r"\w+", Path(__file__).read_text("utf-8")))
    assert used - own - of_named_tuples - listed == set()


# Python and NumPy


@used_in("errors.py")
def test_python_gives_the_current_frame():
    assert sys._getframe(0).f_code.co_filename == __file__


@used_in("numerics/block.py")
def test_numpy_keeps_an_address_just_after_the_head_of_the_object():
    array = np.arange(4.0)[1:]
    assert (
        ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value == array.ctypes.data
    )


# Numba and llvmlite


@used_in("kernels/jit.py")
def test_numba_takes_another_cache_and_omits_wrappers():
    import numba
    from numba.core.caching import NullCache
    from numba.core.cpu import CPUTargetOptions

    assert isinstance(numba.njit(lambda: 0)._cache, NullCache)
    assert not lacking(CPUTargetOptions, "no_cfunc_wrapper no_cpython_wrapper")
    assert not lacking(numba.config, "DISABLE_JIT")


@used_in("kernels/linking.py")
def test_numba_links_a_function_that_has_no_machine_code_of_its_own():
    import numba
    from numba.core.codegen import JITCodeLibrary

    steps = "_optimize_final_module _finalize_final_module _get_module_for_linking"
    assert not lacking(JITCodeLibrary, steps)
    from sumsq.kernels.jit import inner

    double = inner(lambda x: 2 * x)
    assert numba.njit(lambda x: double(x) + 1)(3) == 7
    (compiled,) = double.overloads.values()
    assert not lacking(compiled.library, "_finalized _final_module")
    assert compiled.fndesc.llvm_func_name + ":" not in compiled.library.get_asm_str()


@used_in("kernels/cache.py", "kernels/jit.py")
def test_numba_caches_through_an_index_and_data_files(tmp_path, monkeypatch):
    import numba
    from numba.core import caching

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    cache = caching.FunctionCache(lacking)
    assert not lacking(cache, "load_overload save_overload")
    assert isinstance(cache._cache_file, caching.IndexDataCacheFile)
    assert lacking.__qualname__ in cache._impl.filename_base

    stamp = cache._impl.locator.get_source_stamp()
    files = caching.IndexDataCacheFile(cache.cache_path, cache._impl.filename_base, stamp)
    written, open_for_write = [], files._open_for_write
    files._open_for_write = lambda path: written.append(path) or open_for_write(path)
    files.save("key", "code")
    name = files._load_index()["key"]
    assert set(written) == {files._index_path, files._data_path(name)}
    assert files._load_data(name) == files.load("key") == "code"


@used_in("kernels/simd.py", "kernels/tile.py", "kernels/panel.py")
def test_numba_has_its_tools_for_emitting_code():
    import numba
    from numba.core import cgutils
    from numba.core.registry import cpu_target
    from numba.core.typing import templates
    from numba.np.arrayobj import get_array_memory_extents

    context = cpu_target.target_context
    assert not lacking(cgutils, "alloca_once alloca_once_value for_range_slice unpack_tuple")
    assert not lacking(cgutils, "get_or_insert_function make_anonymous_struct")
    assert not lacking(context, "cast get_abi_sizeof get_dummy_value make_array make_tuple")
    assert not lacking(context.call_conv, "return_user_exc")
    assert not lacking(templates, "AbstractTemplate infer_global")
    assert not lacking(numba.config, "CPU_FEATURES")
    assert len(inspect.signature(get_array_memory_extents).parameters) == 7


@used_in("kernels/simd.py", "kernels/tile.py", "kernels/panel.py")
def test_llvmlite_still_has_the_typed_pointers_that_it_deprecates():
    from llvmlite import ir

    assert ir.DoubleType().as_pointer().pointee == ir.DoubleType()


# polars


@used_in("sources/plans.py")
@pytest.mark.parametrize(
    ("step", "printed"),
    [
        (lambda rows: rows, 'DF ["x", "g"]'),
        (lambda rows: rows.filter(pl.col("x") > 1), "FILTER"),
        (lambda rows: rows.with_columns(pl.col("x").shuffle()), 'col("x").shuffle()'),
        (lambda rows: rows.select(np.log(pl.col("x"))), "python_udf("),
        (lambda rows: rows.sort("g", maintain_order=True), "SORT BY [maintain_order: true"),
        (lambda rows: rows.group_by("g").sum(), "AGGREGATE[maintain_order: false"),
        (lambda rows: pl.concat([rows, rows]), "UNION[maintain_order: true"),
        (lambda rows: rows.join(rows, on="g"), "INNER JOIN"),
    ],
)
def test_polars_prints_the_steps_of_a_plan(step, printed):
    assert printed in step(pl.LazyFrame(TABLE)).explain(optimized=False)


@used_in("sources/plans.py")
def test_polars_has_a_walker_that_shows_the_order_of_a_join():
    rows = pl.LazyFrame(TABLE)
    walker = rows.join(rows, on="g", how="left", maintain_order="left_right")._ldf.visit()
    walker.set_node(walker.get_node())
    node = walker.view_current_node()
    assert type(node).__name__ == "Join" and len(walker.get_inputs()) == 2
    assert (node.options[0], node.options[-1]) == ("Left", "left_right")


@used_in("sources/lazy.py")
def test_polars_collects_batches_in_order():
    batches = list(pl.LazyFrame(TABLE).collect_batches(chunk_size=2, engine="streaming"))
    assert [batch["x"].to_list() for batch in batches] == [[1, 2], [4, 8]]


@used_in("sources/conversion.py")
def test_polars_codes_text_by_a_mapping_of_its_own():
    mapping = pl.Categories.random()
    coded = pl.Series(["b", "a", "b"]).cast(pl.Categorical(mapping))
    levels = mapping.to_series()  # which is empty once no series uses the mapping
    assert levels.gather(coded.to_physical()).to_list() == ["b", "a", "b"]
    assert pl.Series(["a"], dtype=pl.Enum(["b", "a"])).to_physical().to_list() == [1]


@used_in("sources/dates.py", "sources/files/columns/date_cells.py")
def test_polars_stores_a_time_as_ticks_since_1970():
    times = pl.Series(["1970-01-02"]).str.to_datetime("%Y-%m-%d", time_unit="us")
    assert times.to_physical().to_list() == [86_400 * 10**6]


@used_in("sources/clock.py", "sources/dates.py", "sources/duckdb.py")
def test_polars_has_integers_of_128_bits():
    assert pl.select(pl.lit(2**62).cast(pl.Int128) * 4).item() == 2**64
    assert pl.Series([str(2**127)]).cast(pl.UInt128).to_list() == [2**127]


@used_in("sources/pandas_metadata.py", "sources/conversion.py", "sources/files/formats/typed.py")
def test_polars_keeps_the_periods_of_pandas_as_an_extension_type():
    file = io.BytesIO()
    pd.DataFrame({"t": pd.period_range("1970-03", periods=1, freq="M")}).to_parquet(file)
    periods = pl.read_parquet(file.getvalue())["t"]
    assert isinstance(periods.dtype, pl.Extension) and periods.dtype.ext_name() == "pandas.period"
    assert json.loads(periods.dtype.ext_metadata())["freq"] == "M"
    assert periods.ext.storage().to_list() == [2]


@used_in("sources/files/formats/arrow.py")
def test_polars_scans_parquet_by_a_given_schema(tmp_path):
    pl.DataFrame(TABLE).write_parquet(path := tmp_path / "a.parquet")
    schema = {"x": pl.Float64, "g": pl.Int64}
    assert pl.scan_parquet(path, schema=schema).collect().to_dict(as_series=False) == TABLE


THREAD_NAMES = """
import pathlib, sys, time, polars
names = lambda: [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
polars.scan_parquet({path!r}).collect_schema()
polars.thread_pool_size()
for _ in range(500):  # a thread takes its name once it runs
    if "polars-0\\n" in names() and "tokio" in "".join(names()):
        break
    time.sleep(0.01)
print(*names())
"""


@used_in("forks.py")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_polars_names_its_threads(tmp_path):
    pl.DataFrame(TABLE).write_parquet(path := tmp_path / "a.parquet")
    names = run(THREAD_NAMES.format(path=str(path)))
    assert "polars-0" in names and "tokio" in names


# pandas


@used_in("sources/frames.py")
def test_pandas_gives_the_array_of_a_column():
    assert pd.DataFrame(TABLE)._get_column_array(1).tolist() == TABLE["g"]


@used_in("sources/conversion.py")
def test_pandas_gives_the_numpy_type_of_a_nullable_one():
    assert pd.Int32Dtype().numpy_dtype == np.int32


@used_in("sources/files/formats/arrow.py")
def test_pandas_metadata_can_be_found_in_the_bytes_of_a_feather_file():
    pd.DataFrame(TABLE).to_feather(file := io.BytesIO())
    start = file.getvalue().index(b'{"index_columns"')
    assert len(json.loads(file.getvalue()[start:].partition(b"\0")[0])["columns"]) == 2


# Dask


@pytest.fixture
def on_dask():
    import dask.dataframe

    return dask.dataframe.from_pandas(pd.DataFrame(TABLE), npartitions=2)


@used_in("sources/dask_collections.py")
def test_dask_names_the_steps_that_call_a_function(on_dask):
    def steps(frame):
        return {type(step).__name__ for step in frame.expr.walk()}

    assert "MapPartitions" in steps(on_dask.map_partitions(abs))
    assert "MapOverlap" in steps(on_dask.map_overlap(abs, before=1, after=0))
    assert "Fused" in steps(on_dask.map_partitions(abs).abs().optimize())


@used_in("sources/dask_collections.py")
@pytest.mark.parametrize(
    ("shuffled", "task"),
    [
        (lambda rows: rows.shuffle("g", shuffle_method="disk"), "zpartd-"),
        (lambda rows: rows.shuffle("g", shuffle_method="p2p"), "shuffle-transfer-"),
        (lambda rows: rows.shuffle("g", shuffle_method="tasks"), "taskshuffle-"),
        (lambda rows: rows.shuffle("g", shuffle_method="simple"), "simpleshuffle-"),
        (lambda rows: rows.merge(rows, on="g", shuffle_method="p2p"), "hash-join-transfer-"),
        (
            lambda rows: rows.merge(rows, on="g", shuffle_method="tasks", broadcast=True),
            "broadcastjoin-",
        ),
    ],
)
def test_dask_names_the_tasks_of_a_shuffle(on_dask, shuffled, task):
    assert any(task in str(key) for key in shuffled(on_dask).__dask_graph__())


@used_in("sources/pandas_metadata.py")
def test_dask_stores_an_unnamed_index(on_dask, tmp_path):
    on_dask.to_parquet(tmp_path)
    assert "__null_dask_index__" in pl.read_parquet_schema(tmp_path / "part.0.parquet")


# DuckDB


@pytest.fixture(scope="module")
def con():
    import duckdb

    with duckdb.connect() as own:
        own.sql("CREATE TABLE t AS SELECT range AS x FROM range(100000)")
        yield own


def operators(nodes):
    for node in nodes:
        yield node["name"], node["extra_info"]
        yield from operators(node["children"])


@used_in("sources/duckdb.py")
@pytest.mark.parametrize(
    ("sql", "operator", "detail"),
    [
        ("FROM t", "SEQ_SCAN", "Table"),
        ("FROM t USING SAMPLE 50% (system)", "SEQ_SCAN", "Sample Method"),
        ("FROM t ORDER BY x", "ORDER_BY", "Order By"),
        ("FROM t JOIN t AS u USING (x)", "HASH_JOIN", "Conditions"),
    ],
)
def test_duckdb_prints_the_operators_of_a_plan(con, sql, operator, detail):
    plan = json.loads(con.sql(sql).explain(format="json"))
    assert detail in dict(operators(plan))[operator]


@used_in("sources/duckdb.py")
def test_duckdb_renames_a_python_variable_in_its_sql(con):
    frame = pl.DataFrame(TABLE)  # noqa: F841
    assert 'from "__duckdb_source_' in con.sql("SELECT x FROM frame").sql_query().lower()


# Spark. The text of its plans needs a session, so test_spark.py tests that, in
# test_which_frames_are_computed_for_each_pass.


@used_in("sources/spark.py")
def test_spark_forgets_its_java_context_when_it_stops():
    pyspark = pytest.importorskip("pyspark")
    assert "self._jsc = None" in inspect.getsource(pyspark.SparkContext.stop)


@used_in("sources/spark.py")
def test_spark_has_a_cloudpickle_of_its_own():
    cloudpickle = pytest.importorskip("pyspark.cloudpickle")
    assert pickle.loads(cloudpickle.dumps(lambda: 7))() == 7


@used_in("sources/spark.py")
def test_spark_keeps_the_frames_of_spark_connect_in_a_package_of_that_name():
    sql = pytest.importorskip("pyspark.sql")
    assert Path(sql.__file__).with_name("connect").joinpath("dataframe.py").exists()


# Others


@used_in("sklearn.py")
def test_scikit_learn_checks_weights_and_parameters():
    from sklearn.linear_model import LinearRegression
    from sklearn.utils.validation import _check_sample_weight

    weights = _check_sample_weight(2, np.ones((3, 1)), dtype=np.float64, ensure_non_negative=True)
    assert weights.tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="fit_intercept"):
        LinearRegression(fit_intercept="yes")._validate_params()


@used_in("views/figures/drawing.py")
def test_pyplot_adopts_a_figure_that_is_given_in_place_of_a_class():
    from matplotlib import pyplot
    from matplotlib.figure import Figure

    pyplot.switch_backend("agg")
    figure = Figure()
    assert pyplot.figure(FigureClass=lambda **_: figure) is figure
    assert pyplot.fignum_exists(figure.canvas.manager.num)
    pyplot.close(figure)


@used_in("document/word.py")
def test_python_docx_shows_the_xml_of_rows_and_cells():
    import docx
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    row = docx.Document().add_table(1, 1).rows[0]
    assert row._tr.get_or_add_trPr().tag == qn("w:trPr")
    assert row.cells[0]._tc.get_or_add_tcPr().tag == qn("w:tcPr")
    assert OxmlElement("w:top", {qn("w:sz"): "4"}).get(qn("w:sz")) == "4"


@used_in("symbolic/calculus.py", "symbolic/matrices.py")
def test_sympy_solves_with_the_internals_of_its_polynomials():
    from sympy import QQ
    from sympy.polys.matrices import DomainMatrix
    from sympy.polys.rings import PolyRing
    from sympy.polys.solvers import solve_lin_sys

    ring = PolyRing("a b", QQ)
    a, b = ring.gens
    assert solve_lin_sys([a + b - 1], ring) == {a: 1 - b}  # b is free, and left out
    assert DomainMatrix([[QQ(2)]], (1, 1), QQ).inv().to_list() == [[QQ(1, 2)]]
