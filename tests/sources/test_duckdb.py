import datetime
import importlib
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from oracles import Exact, digits

import sumsq
from sumsq.sources.base import Request, Use
from sumsq.sources.opening import open_source

duckdb = pytest.importorskip("duckdb")

ROWS = 600
rng = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "id": np.arange(ROWS),
        "x": rng.normal(size=ROWS),
        "g": [*"bc" * 295, *"a" * 10],
        "firm": rng.integers(0, 30, ROWS),
        "w": rng.random(ROWS),
        "y": rng.normal(size=ROWS),
    }
)
refused = lambda text: pytest.raises(sumsq.SumsqError, match=text)  # noqa: E731


@pytest.fixture
def con(monkeypatch):
    monkeypatch.setattr("sumsq.sources.duckdb._BATCH_ROWS", 128)
    with duckdb.connect() as con:
        con.from_arrow(FRAME.to_arrow()).to_table("t")
        yield con


def test_a_table_gives_the_exact_fit(con):
    fit = sumsq.fit("y ~ x + g", con.table("t"), weights="w")
    design = np.column_stack([FRAME["x"], FRAME["g"] == "b", FRAME["g"] == "c"])
    exact = Exact(design, FRAME["y"].to_numpy(), FRAME["w"].to_numpy())
    assert exact.digits_of(fit.coef) >= 14
    assert digits([*fit.se, *fit.residuals()], [*exact.se, *exact.residuals]) >= 12


@pytest.mark.parametrize("sql", ["FROM t", "SELECT DISTINCT * FROM t"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {"cov": "HC3"}),
        ("y ~ x", {"cov": "HAC", "lags": 3, "order": "w"}),
        ("y ~ x | firm + g", {"cluster": "firm"}),
    ],
)
def test_later_passes(con, sql, formula, options):
    fit, held = (sumsq.fit(formula, data, **options) for data in (con.sql(sql), FRAME))
    assert digits([*fit.coef, *fit.se], [*held.coef, *held.se]) >= 12


def test_groups(con):
    fits, held = (sumsq.fit_groups("y ~ x", d, by="g", cov="HC1") for d in (con.table("t"), FRAME))
    assert fits.keys == held.keys
    assert digits(fits.se, held.se) >= 12


def test_only_the_columns_in_use_are_computed_and_a_scan_keeps_none(con, monkeypatch):
    monkeypatch.setattr("sumsq.sources.query.KeptRun", None)
    relation = con.sql("SELECT *, g::INTEGER AS impossible FROM t WHERE id >= 100")
    assert sumsq.fit("y ~ x", relation, cov="HC3").nobs == 500
    with refused("cannot be read.*Could not convert"):
        sumsq.fit("y ~ impossible", relation)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, avg(x) AS x, avg(y) AS y FROM t GROUP BY id",
        "FROM t JOIN (SELECT id FROM t) USING (id)",
        "FROM t ORDER BY firm LIMIT 300",
        "FROM t USING SAMPLE 300",
        "FROM t USING SAMPLE 50% (bernoulli)",
        "FROM t WHERE random() < 0.5",
        "SELECT x, y + sin(epoch_us(now()) + id) AS y FROM t",
        "FROM noisy",
        "FROM simulated",
        "SELECT jitter(x) AS x, y FROM t",
    ],
)
def test_a_query_whose_runs_may_differ_is_run_once_and_pairs_with_nothing(con, sql):
    con.sql("CREATE MACRO jitter(a) AS a + random()")
    con.sql("CREATE VIEW noisy AS SELECT jitter(x) AS x, y FROM t")
    simulated = con.sql("SELECT random() AS x, y FROM t")  # noqa: F841  (DuckDB finds it by name)
    relation = con.sql(sql)
    fit = sumsq.fit("y ~ x", relation, cov="HC0")
    e, x = fit.residuals(), (fit.fitted() - fit.coef[0]) / fit.coef[1]
    design = np.column_stack([np.ones(len(x)), x])
    changes = np.linalg.pinv(design) * e
    assert np.allclose(design.T @ e, 0, atol=1e-6)
    assert np.allclose(fit.vcov, changes @ changes.T, rtol=1e-7, atol=0)
    with refused("cannot be paired"):
        sumsq.fit(relation.select("x"), relation.select("y"))
    with refused(r"could not be matched.*\.pl\(\)"):
        fit.predict(relation)


@pytest.mark.parametrize(
    "sql",
    [
        "FROM t LIMIT 300 OFFSET 5",
        "SELECT ln(w) AS x, y FROM t WHERE g <> 'b' UNION ALL SELECT x, y FROM t",
        "FROM FRAME",
    ],
)
def test_a_query_in_a_fixed_order_pairs_and_predicts(con, sql):
    relation = con.sql(sql)
    x, y = relation.select("x, y").pl().to_numpy().T
    fit = sumsq.fit(relation.select("x"), relation.select("y"))
    assert Exact(x, y).digits_of(fit.coef) >= 14
    assert np.allclose(fit.predict(relation), fit.coef[0] + fit.coef[1] * x)


def test_a_connection_may_have_given_up_the_order(con):
    con.sql("SET preserve_insertion_order = false")
    with refused("cannot be paired"):
        sumsq.fit("y ~ x", con.table("t"), weights=FRAME["w"])


def test_a_connection_may_print_other_plans(con):
    con.sql("SET explain_output = 'all'")
    fit = sumsq.fit("y ~ x", con.table("t"))
    assert Exact(FRAME["x"].to_numpy(), FRAME["y"].to_numpy()).digits_of(fit.coef) >= 14


def test_a_stream_that_can_be_read_only_once(con):
    relation = con.from_arrow(FRAME.to_arrow().to_reader())
    fit, held = (sumsq.fit("y ~ x", data, cov="HC3") for data in (relation, FRAME))
    assert digits(fit.se, held.se) >= 12


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET y = y + 1 WHERE id = 590",
        "DELETE FROM t WHERE id = 590",
        "CREATE OR REPLACE TABLE t AS FROM t ORDER BY w",
    ],
)
def test_a_table_that_has_changed_is_refused(con, change):
    fit = sumsq.fit("y ~ x", con.table("t"))
    before = fit.residuals()
    con.sql("ALTER TABLE t DROP COLUMN w; ALTER TABLE t ADD COLUMN w DOUBLE DEFAULT random()")
    assert np.array_equal(fit.residuals(), before)
    con.sql(change)
    with refused("data has changed"):
        fit.residuals()


def test_a_closed_connection(con, tmp_path):
    relation = con.table("t")
    fit = sumsq.fit("y ~ x", relation, cov="HC3")
    con.close()
    assert "HC3" in str(fit)
    fit.save(tmp_path / "model.json")
    for attempt in (fit.residuals, lambda: sumsq.fit("y ~ x", relation)):
        with refused("connection is closed"):
            attempt()


def test_a_bare_connection(con):
    with refused(r'con\.sql\("SELECT'):
        sumsq.fit("y ~ x", con)


def test_the_users_own_result_is_left_whole(con):
    relation = con.table("t")
    con.execute("FROM range(5000)").fetchone()
    with refused("connection is busy"):
        sumsq.fit("y ~ x", relation)
    assert len(con.fetchall()) == 4999
    assert sumsq.fit("y ~ x", relation).nobs == ROWS


@pytest.mark.parametrize("options", [{}, {"weights": np.ones(100_000)}])
def test_a_failed_fit_leaves_the_connection_free(con, options):
    relation = con.sql("SELECT range AS x, 1 / (range - 3) AS y FROM range(100000)")
    with refused("infinity in row 3") as failure:
        sumsq.fit("y ~ x", relation, **options)
    assert failure.traceback  # which a notebook keeps too
    assert con.sql("SELECT 1").fetchall() == [(1,)]


def test_two_passes_at_once(con):
    source, wanted = open_source(con.table("t")), ("id", Use.NUMBER)
    passes = source.parts(Request((wanted,))), source.parts(Request((wanted,)))
    pairs = [[part().columns[wanted].values for part in pair] for pair in zip(*passes, strict=True)]
    assert np.array_equal(np.hstack(pairs), [np.arange(ROWS)] * 2)


def test_text_gets_one_verdict(con):
    with pytest.warns(sumsq.SumsqWarning, match="Read text as numbers"):
        fit = sumsq.fit("y ~ x", con.sql("SELECT x::VARCHAR AS x, y FROM t"))
    assert Exact(FRAME["x"].to_numpy(), FRAME["y"].to_numpy()).digits_of(fit.coef) >= 14
    with refused("mostly numbers, but row 590 has 'a'"):
        sumsq.fit("y ~ x", con.sql("SELECT if(g = 'a', g, x::VARCHAR) AS x, y FROM t"))


EPOCH = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
DAY = datetime.timedelta(days=1)
TYPES = {
    "(id / 8)::DECIMAL(30, 3)": lambda k: Decimal(k) / 8,
    "id::HUGEINT << 117": lambda k: float(k << 117),
    "id::UHUGEINT << 118": lambda k: float(k << 118),
    "id::BIGNUM": lambda k: k,
    "DATE '2020-01-01' + id::INTEGER": lambda k: EPOCH.date() + k * DAY,
    "TIMESTAMPTZ '2020-01-01 02:00:00+02' + to_hours(id)": lambda k: EPOCH + k * DAY / 24,
    "to_months(id::INTEGER) + to_hours(id % 7)": lambda k: (30 * k + k % 7 / 24) * DAY,
    "id % 3 = 0": lambda k: k % 3 == 0,
}


@pytest.mark.parametrize("sql", TYPES)
def test_types_and_their_nulls(con, sql):
    relation = con.sql(f"SELECT CASE WHEN id >= 150 THEN {sql} END AS v, y FROM t")
    with pytest.warns(sumsq.SumsqWarning, match="150 rows"):
        fit = sumsq.fit("y ~ v", relation)
    held = sumsq.fit("y ~ v", {"v": list(map(TYPES[sql], range(150, ROWS))), "y": FRAME["y"][150:]})
    assert fit.names == held.names
    assert digits(fit.coef, held.coef) >= 13


def test_an_enum_keeps_its_declared_order(con):
    fit = sumsq.fit("y ~ g", con.sql("SELECT g::ENUM('c', 'unused', 'a', 'b') AS g, y FROM t"))
    c, a, b = (FRAME.filter(g=level)["y"].mean() for level in "cab")
    assert np.allclose(fit.coef, [c, a - c, b - c], rtol=1e-12, atol=0)


def test_decimals_are_exact(con):
    relation = con.sql("FROM (VALUES (0.1, 0.3), (0.2, 0.4), (0.3, 0.8)) v(x, y)")
    assert list(sumsq.fit("y ~ x", relation, exact=True).exact_coef) == [0, Fraction(5, 2)]


def test_an_infinite_date_is_missing(con):
    relation = con.sql("SELECT if(id = 0, 'infinity', DATE '2020-01-01' + id::INT) AS d, y FROM t")
    with pytest.warns(sumsq.SumsqWarning, match="1 row with a missing cell"):
        assert sumsq.fit("y ~ d", relation).nobs == ROWS - 1


def test_awkward_names_and_no_rows(con):
    relation = con.sql('SELECT w AS "X", x, y AS "a.""b", id, id FROM t')
    fit = sumsq.fit('`a."b` ~ x', relation)
    assert Exact(FRAME["x"].to_numpy(), FRAME["y"].to_numpy()).digits_of(fit.coef) >= 14
    with refused("More than one column is named 'id'"):
        sumsq.fit("x ~ id", relation)
    with refused("no rows to fit"):
        sumsq.fit("y ~ x + g", con.sql("FROM t WHERE w > 1"))


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "sumsq.sources.duckdb", raising=False)
    with refused(r"pip install .*\[duckdb\]"):
        importlib.import_module("sumsq.sources.duckdb")
