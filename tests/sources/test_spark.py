"""Spark frames, on one local session. Each pass is a slow job, so the fits are few."""

import datetime
import importlib
import os
import shutil
import sys
import types
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from oracles import Exact, digits

import sumsq

sql = pytest.importorskip("pyspark.sql")
F = sql.functions
pytestmark = [
    pytest.mark.skipif(not (shutil.which("java") or os.getenv("JAVA_HOME")), reason="needs Java"),
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]

ROWS = 400
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": np.arange(ROWS),
        "t": 1.7e9 + np.arange(400.0),
        "x": rng.normal(size=ROWS),
        "g": [*"bc" * 195, *"a" * 10],
        "firm": rng.integers(0, 30, ROWS),
        "w": rng.random(ROWS),
        "y": rng.normal(size=ROWS),
    }
)
refused = lambda text: pytest.raises(sumsq.SumsqError, match=text)  # noqa: E731


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.log.level": "OFF",
        "spark.sql.execution.arrow.pyspark.enabled": "true",  # or a pandas frame becomes an RDD
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as own:
            yield own


@pytest.fixture(scope="module")
def frame(spark):
    """In two partitions, of which only the last has the level 'a'."""
    return spark.createDataFrame(FRAME)


def test_a_weighted_fit_with_categories(frame, tmp_path):
    fit = sumsq.fit("y ~ t + x + g", frame, weights="w")
    design = np.column_stack([FRAME.t, FRAME.x, FRAME.g == "b", FRAME.g == "c"])
    exact = Exact(design, FRAME.y, FRAME.w)
    assert exact.digits_of(fit.coef) >= 14
    assert digits([*fit.se, *fit.residuals()], [*exact.se, *exact.residuals]) >= 12
    fit.save(tmp_path / "model.json")
    assert str(sumsq.load(tmp_path / "model.json")) == str(fit)
    assert np.allclose(fit.predict(FRAME), FRAME.y - np.array(exact.residuals, float))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"y_err": 2.0}),
        ("y ~ x", {"cov": "HC3"}),
        ("y ~ x", {"cluster": "firm"}),
        ("y ~ x", {"cov": "HAC", "lags": 3, "order": "w"}),
        ("y ~ x | firm + g", {"cov": "HC1"}),
    ],
)
def test_later_passes(frame, formula, options):
    fit, held = (sumsq.fit(formula, data, **options) for data in (frame, FRAME))
    assert digits([*fit.coef, *fit.se], [*held.coef, *held.se]) >= 12


def test_groups_an_accumulator_and_a_plot(frame):
    fits = sumsq.fit_groups("y ~ x", frame, by="g")
    for level, rows in FRAME.groupby("g"):
        assert Exact(rows.x, rows.y).digits_of(fits.coef[list(fits.keys).index(level)]) >= 14
    total = sumsq.Accumulator("y ~ x").update(frame.filter("id < 300")).update(FRAME[300:])
    assert Exact(FRAME.x, FRAME.y).digits_of(total.fit().coef) >= 14
    drawn, held = (sumsq.fit("y ~ x", data).plot().axes[0] for data in (frame, FRAME))
    assert np.allclose(drawn.dataLim.bounds, held.dataLim.bounds)


def bytes_to_driver(spark, name, work):
    """By Spark's own count, over all the jobs that the work starts."""
    context = spark.sparkContext
    context.setJobGroup(name, name)
    work()
    context.setJobGroup("others", "others")
    inner, tracker = context._jsc.sc(), context.statusTracker()
    inner.listenerBus().waitUntilEmpty()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(name))
    stages = {stage for job in jobs for stage in job.stageIds}
    return sum(inner.statusStore().lastStageAttempt(stage).resultSize() for stage in stages)


def test_no_rows_reach_the_driver(spark):
    rows = 300_000
    frame = spark.range(0, rows, 1, 2).selectExpr(
        "sin(id) AS x", "cos(id) AS y", "concat('g', id % 3) AS g", "id % 50 AS firm"
    )
    fits = []

    def fit():
        fits.append(sumsq.fit("y ~ x + g", frame, cluster="firm"))
        fits.append(sumsq.fit_groups("y ~ x", frame, by="g"))

    assert bytes_to_driver(spark, "fits", fit) < rows / 3
    assert fits[0].nobs == sum(fits[1].nobs) == rows
    assert bytes_to_driver(spark, "residuals", fits[0].residuals) > 4 * rows  # the count can tell


def test_empty_and_null_partitions_merge_in_a_tree(spark, monkeypatch):
    monkeypatch.setattr("sumsq.sources.spark.FAN_IN", 2)
    frame = spark.range(0, 50, 1, 5).filter("id >= 10 AND (id < 30 OR id >= 40)")
    frame = frame.selectExpr(
        "if(id < 20, NULL, id) AS x", "if(id < 20, NULL, char(97 + id % 2)) AS g", "id * id AS y"
    )
    with pytest.warns(sumsq.SumsqWarning, match="10 rows with a missing cell"):
        fit = sumsq.fit("y ~ x + g", frame)
    x = np.r_[20:30, 40:50]
    assert Exact(np.column_stack([x, x % 2]), x * x).digits_of(fit.coef) >= 14
    with refused("every partition is empty"):
        sumsq.fit("y ~ x", frame.filter("false"))


def test_types_and_awkward_names(frame):
    typed = frame.selectExpr(
        "CAST(pow(id, 2) / 8 AS DECIMAL(30, 3)) AS `a.b`",
        "date_add(DATE '2020-01-01', CAST(firm AS INT)) AS d",
        "timestamp_seconds(t) AS T",
        "make_dt_interval(0, CAST(id % 7 AS INT)) AS t",
        "id % 3 = 0 AS flag",
        "y",
    )
    start = datetime.date(2020, 1, 1)
    held = {
        "a.b": [Decimal(k * k) / 8 for k in range(ROWS)],
        "d": [start + datetime.timedelta(k) for k in FRAME.firm],
        "T": pd.to_datetime(FRAME.t, unit="s", utc=True),
        "t": pd.to_timedelta(FRAME.id % 7, unit="h"),
        "flag": FRAME.id % 3 == 0,
        "y": FRAME.y,
    }
    fit, expected = sumsq.fit("y ~ .", typed), sumsq.fit("y ~ .", held)
    assert fit.names == expected.names
    assert digits(fit.coef, expected.coef) >= 13


def test_text_gets_one_verdict(frame):
    with pytest.warns(sumsq.SumsqWarning, match="Read text as numbers"):
        fit = sumsq.fit("y ~ x", frame.withColumn("x", F.expr("string(x)")))
    assert Exact(FRAME.x, FRAME.y).digits_of(fit.coef) >= 14
    with refused("mostly numbers, but row 0 of partition 0 has 'b'"):
        sumsq.fit("y ~ x", frame.withColumn("x", F.expr("if(id = 0, g, string(x))")))


def test_errors_on_an_executor_are_plain(frame):
    with refused("infinity in row 199 of partition 1") as failure:
        sumsq.fit("y ~ x", frame.withColumn("x", F.expr("if(id = 399, double('inf'), x)")))
    assert "Traceback" not in str(failure.value)
    with refused("cannot be computed.*no such luck") as failure:
        sumsq.fit(
            "y ~ x", frame.withColumn("x", F.expr("if(id = 9, raise_error('no such luck'), x)"))
        )
    assert "org.apache.spark.sql.execution" not in str(failure.value)


@pytest.mark.parametrize(
    "changing",
    [
        "x + unix_micros(now()) % 1000 * w",
        "x + double(reflect('java.lang.Math', 'random'))",
    ],
)
def test_a_frame_whose_runs_differ_is_computed_once(frame, changing):
    fit = sumsq.fit("y ~ x", frame.withColumn("x", F.expr(changing)), cov="HC0")
    e, x = fit.residuals(), (fit.fitted() - fit.coef[0]) / fit.coef[1]
    changes = np.linalg.pinv(np.column_stack([np.ones(ROWS), x])) * e
    assert np.allclose(fit.vcov, changes @ changes.T, rtol=1e-7, atol=0)


def test_which_frames_are_computed_for_each_pass(spark, frame):
    from sumsq.sources.spark import _runs_are_identical

    assert _runs_are_identical(frame.union(frame).filter("x > 0").select(F.log("w")))
    for other in (
        frame.repartition(3),
        frame.groupBy("g").count(),
        frame.join(frame, "id"),
        frame.orderBy("x"),
        frame.sample(0.5),
        spark.range(9).limit(3),
        frame.select(F.udf(abs)("x")),
        spark.sparkContext.parallelize([(1,)]).toDF("a int"),
    ):
        assert not _runs_are_identical(other)


def test_a_file_that_has_changed_is_refused(spark, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("1,2\n2,3\n3,7\n")
    fit = sumsq.fit("y ~ x", spark.read.csv(str(path), schema="x int, y int"))
    path.write_text("2,3\n1,2\n3,7\n")
    with refused("data has changed"):
        fit.residuals()


def test_nothing_depends_on_position(frame):
    for attempt in (
        lambda: sumsq.fit(frame.select("x"), frame.select("y")),
        lambda: sumsq.fit(frame.x, frame.y),
        lambda: sumsq.fit(FRAME.x, frame.select("y")),
        lambda: sumsq.fit("y ~ x", frame, weights=FRAME.w),
        lambda: sumsq.fit("y ~ x", frame, weights=frame.w),
        lambda: sumsq.fit("y ~ x", frame, cluster=frame.firm),
    ):
        with refused(r'no order.*fit\("y ~ x", frame'):
            attempt()
    with refused(r"could not be matched.*toPandas"):
        sumsq.fit("y ~ x", FRAME).predict(frame)
    with pytest.warns(sumsq.SumsqWarning, match="Pass order="):
        sumsq.fit("y ~ x", frame, cov="HAC", lags=2)


def test_what_cannot_be_fitted_is_named(spark, frame, monkeypatch):
    with refused("'x' holds values of type array<double>"):
        sumsq.fit("y ~ x", frame.withColumn("x", F.array("x")))
    with refused("More than one column is named 'x'"):
        sumsq.fit("y ~ x", frame.select("x", "x", "y"))
    with refused("is a stream.*Accumulator"):
        sumsq.fit("value ~ 1", spark.readStream.format("rate").load())

    # Stand-ins, since the real ones need gRPC and an older pandas.
    connect = type("DataFrame", (sql.DataFrame,), {"__getattr__": object.__getattribute__})
    connect.__module__ = "pyspark.sql.connect.dataframe"
    with refused("Spark Connect.*classic session"):
        sumsq.fit("y ~ x", object.__new__(connect))
    on_spark = types.ModuleType("pyspark.pandas")
    on_spark.DataFrame = on_spark.Series = type("DataFrame", (), {})
    monkeypatch.setitem(sys.modules, "pyspark.pandas", on_spark)
    with refused(r"pandas-on-Spark.*to_spark\(\)"):
        sumsq.fit("y ~ x", on_spark.DataFrame())


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "sumsq.sources.spark", raising=False)
    with refused(r"pip install .*\[spark\]"):
        importlib.import_module("sumsq.sources.spark")


def test_a_stopped_session(spark, frame):
    """This comes last, since it ends the session."""
    fit = sumsq.fit("y ~ x", frame)
    spark.stop()
    assert "400" in str(fit)
    for attempt in (fit.residuals, lambda: sumsq.fit("y ~ x", frame)):
        with refused("session has stopped"):
            attempt()
