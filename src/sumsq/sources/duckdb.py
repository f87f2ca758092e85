"""A DuckDB relation as a source, streamed from the connection that it belongs to."""

import contextlib
import json
import re
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from sumsq.errors import SumsqError, missing_extra
from sumsq.forks import require_polars
from sumsq.sources.base import Source
from sumsq.sources.query import KeptRun, Query, Runs

try:
    import duckdb
    import pyarrow as pa
    from duckdb import ResourceInUseException  # before 2.0, a query cut short the one before it
except ImportError as error:
    raise SumsqError(missing_extra("duckdb", "Fitting a DuckDB relation")) from error

_BATCH_ROWS = 1 << 17
_LONG_INTEGERS = {"hugeint": pl.Int128, "uhugeint": pl.UInt128, "bignum": pl.Int128}

# The operators of a plan that keep the order of the rows. One that is not listed may do anything.
_ROW_WISE_STEPS = re.compile(
    r"PROJECTION|FILTER|UNION|UNNEST|(STREAMING_)?LIMIT|EMPTY_RESULT|RANGE|GENERATE_SERIES"
    r"|(SEQ|PARQUET|PANDAS|COLUMN_DATA|EXPRESSION|DUMMY)_SCAN|READ_(PARQUET|CSV|(ND)?JSON)(_AUTO)?"
)
# These keep it too, but may read a stream that cannot be read again, or sum in another order.
_OPAQUE_STEPS = {"PYTHON_ARROW_SCAN", "STREAMING_WINDOW"}
# A LIMIT may be planned as a search for its rows' numbers, and then a sort by them.
_LIMIT_BY_ROW_NUMBER = {"HASH_JOIN rowid = rowid", "ORDER_BY rowid ASC"}
_CLOCK = re.compile(r"\b(now|today|age)\s*\(|\b((get_)?current_|local|transaction_)\w*(time|date)")
_PYTHON_VARIABLE = 'from "__duckdb_source_'  # a frame, or a relation whose SQL is not shown
_CALL = re.compile(r'(\w+)"?\s*\(')


class Relation(Query):
    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> Source:
        if isinstance(data, duckdb.DuckDBPyConnection):
            raise SumsqError(
                "This is a DuckDB connection, which is also what execute() returns. Pass a "
                'relation instead: con.table("sales"), or con.sql("SELECT * FROM sales").'
            )
        return cls(data)

    def __init__(self, data: Any) -> None:
        self._streams = weakref.WeakSet[_Stream]()
        self._lock = threading.Lock()
        super().__init__(data)

    def _keys(self) -> Sequence[Any]:
        with _plain_errors():
            self._types = self.data.types
            return self.data.columns

    def dates(self) -> list[str]:
        columns = zip(self.names, self._types, strict=True)
        return [name for name, dtype in columns if _holds_dates(dtype)]

    def _read_plan(self) -> Runs:
        with _plain_errors():
            return _runs_of(self.data)

    @classmethod
    def collect(cls, values: Any) -> Any:
        source = cls(values)
        frame = pl.concat(source._run(source.names, _BATCH_ROWS))
        return frame.to_series() if frame.width == 1 else frame

    def _run(self, names: Collection[str], rows: int) -> Iterator[pl.DataFrame]:
        require_polars()
        with self._lock, _plain_errors():
            for stream in list(self._streams):
                stream.free_connection()
            self._refresh()  # the table may have gained or lost other columns
            places = {name: self._place(name) for name in names} or {self.names[0]: 0}
            selected = (_selected(place, self._types[place]) for place in places.values())
            reader = self.data.select(", ".join(selected)).to_arrow_reader(min(rows, _BATCH_ROWS))
            types = {name: self._types[place] for name, place in places.items()}
            stream = _Stream(_frames_of(reader, types))
            self._streams.add(stream)
        return stream


class _Stream:
    """The frames of a run. A connection has one open result at most, so another pass ends this."""

    def __init__(self, frames: Iterator[pl.DataFrame]) -> None:
        self._frames = frames
        self._lock = threading.Lock()
        self._holds_connection = True
        self._error: BaseException | None = None

    def __iter__(self) -> "_Stream":
        return self

    def __next__(self) -> pl.DataFrame:
        with self._lock:
            if self._error:
                raise self._error
            return next(self._frames)

    def free_connection(self) -> None:
        """Fetch the rest of the frames now, and keep them."""
        with self._lock:
            if self._holds_connection:
                self._holds_connection = False
                try:
                    self._frames = iter(KeptRun(self._frames))
                except BaseException as error:
                    self._error = error  # or this pass would seem to have reached its end
                    raise


def _holds_dates(dtype: Any) -> bool:
    return dtype.id.startswith(("date", "timestamp"))


def _selected(place: int, dtype: Any) -> str:
    """The SQL for a column, in a form that reaches polars whole."""
    column = f"#{place + 1}"
    if dtype.id in _LONG_INTEGERS:  # as Arrow's decimals, the largest would wrap round
        return f"CAST({column} AS VARCHAR)"
    if dtype.id == "interval":  # a month is 30 days, as in DuckDB's own frames
        return f"epoch_us({column})"
    if _holds_dates(dtype):  # 'infinity' would arrive as a date in the far future
        return f"CASE WHEN isfinite({column}) THEN {column} END"
    return column


def _restored(column: pl.Series, dtype: Any) -> pl.Series:
    """A selected column, with the type that it has in DuckDB."""
    if dtype.id in _LONG_INTEGERS:
        return column.cast(_LONG_INTEGERS[dtype.id])
    if dtype.id == "interval":
        return column.cast(pl.Duration("us"))
    if dtype.id == "enum":  # Arrow's dictionary does not say that its order was declared
        return column.cast(pl.Enum(dict(dtype.children)["values"]))
    return column


def _frames_of(reader: pa.RecordBatchReader, types: dict[str, Any]) -> Iterator[pl.DataFrame]:
    def frame_of(rows: pa.RecordBatch | pa.Table) -> pl.DataFrame:
        columns = zip(types.items(), rows.columns, strict=True)
        return pl.DataFrame(
            {name: _restored(pl.Series(name, cells), dtype) for (name, dtype), cells in columns}
        )

    with _plain_errors(), reader:
        is_empty = True
        for batch in reader:
            is_empty = False
            yield frame_of(batch)
        if is_empty:
            yield frame_of(reader.schema.empty_table())


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ResourceInUseException as error:
        raise SumsqError(
            "The relation's DuckDB connection is busy with another result. Fetch the rest of that "
            "first, as with con.fetchall(), or make the relation on a con.cursor() of its own."
        ) from error
    except duckdb.ConnectionException as error:
        raise SumsqError(
            "The relation's DuckDB connection is closed, and this needs its rows. Keep the "
            "connection open for as long as the fit is in use, or fit relation.pl()."
        ) from error
    except (duckdb.Error, OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise SumsqError(
            f"The relation cannot be read. Correct its query; DuckDB says: {error}"
        ) from error


def _runs_of(relation: Any) -> Runs:
    ((has_usual_settings,),) = _ask(
        relation,
        "SELECT current_setting('preserve_insertion_order') "
        "AND upper(current_setting('explain_output')) = 'PHYSICAL_ONLY'",
    )
    if not has_usual_settings:
        return Runs.ANY
    plan = relation.explain(format="json")
    steps = set(_steps(json.loads(plan)))
    if steps >= _LIMIT_BY_ROW_NUMBER:
        steps -= _LIMIT_BY_ROW_NUMBER
    other_steps = {step for step in steps if not _ROW_WISE_STEPS.fullmatch(step)}
    if other_steps - _OPAQUE_STEPS:
        return Runs.ANY
    # A plan shows a computed column by its name alone, so functions are looked for in the SQL.
    sql, calls_volatile = _with_definitions(relation, f"{relation.sql_query()} {plan}".lower())
    if calls_volatile:
        return Runs.ANY
    if other_steps or _CLOCK.search(sql) or _PYTHON_VARIABLE in sql:
        return Runs.UNPROVEN
    return Runs.IDENTICAL


def _steps(nodes: list[dict[str, Any]]) -> Iterator[str]:
    """Each operator's name, with what it samples, joins on or sorts by."""
    for node in nodes:
        details = (
            node["extra_info"].get(key) for key in ("Sample Method", "Conditions", "Order By")
        )
        yield " ".join([node["name"], *map(str, filter(None, details))])
        yield from _steps(node["children"])


def _with_definitions(relation: Any, sql: str) -> tuple[str, bool]:
    """The SQL and that of the views and macros it names; and whether any call is volatile."""
    views = _ask(relation, "SELECT lower(view_name), sql FROM duckdb_views() WHERE NOT internal")
    if not views and "(" not in sql:  # listing the functions takes 20 ms
        return sql, False
    functions = _ask(
        relation,
        "SELECT lower(function_name), macro_definition FROM duckdb_functions() "
        "WHERE stability = 'VOLATILE' OR macro_definition IS NOT NULL",
    )
    while True:
        calls = set(_CALL.findall(sql))
        named = [text for name, text in views if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql)]
        named += [text for name, text in functions if name in calls]
        if None in named:  # a volatile function, such as random(), has no definition
            return sql, True
        if not (new := {text.lower() for text in named if text.lower() not in sql}):
            return sql, False
        sql = " ".join([sql, *new])


def _ask(relation: Any, sql: str) -> list[tuple[Any, ...]]:
    """Run SQL on a relation's connection, to which it gives no other access."""
    return relation.query("sumsq_relation", sql).fetchall()
