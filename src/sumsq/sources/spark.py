"""A Spark frame as a source. Its rows stay on the executors, which send back what they sum."""

import contextlib
import io
import math
import pickle
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeVar

from sumsq.errors import SumsqError, missing_extra, unknown_name
from sumsq.sources.base import Batch, Request, Source, Use
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.frame_source import read_batch, repeated_name
from sumsq.sources.libraries import is_a
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.remote import (
    FAN_IN,
    LEAST_BATCH_ROWS,
    Findings,
    Folded,
    Mapped,
    RemoteFrame,
    Rulings,
    folded,
    in_partition,
    judge_by,
    mapped,
    merged,
)

try:
    import pandas  # noqa: F401  (mapInArrow asks for it)
    import pyarrow as pa
    from py4j.protocol import Py4JError
    from pyspark import TaskContext, cloudpickle
    from pyspark.errors import PySparkException
    from pyspark.sql import functions, types
except ImportError as error:
    raise SumsqError(missing_extra("spark", "Fitting a Spark frame")) from error

S = TypeVar("S")

_BATCH_ROWS = 1 << 17
_TEXT = types.StringType, types.CharType, types.VarcharType
_DATES = types.DateType, types.TimestampType, types.TimestampNTZType

# The steps of a physical plan that give the same rows in the same places at each run.
_ROW_WISE_STEPS = re.compile(
    r"AdaptiveSparkPlan|Project|Filter|Union|Coalesce|Generate|ColumnarToRow|Range"
    r"|(File|Batch|LocalTable|InMemoryTable)Scan|InMemoryRelation|Scan hive"
)
_INDENT = re.compile(r"^[ :+-]*(\*\(\d+\) )?")
_CHANGING = re.compile(
    r"\b(randn?|random|randstr|uniform|uuid|shuffle|now|curdate|localtimestamp|current_\w+"
    r"|unix_timestamp|(try_)?reflect|java_method|UDF)\("
)


class _Task(NamedTuple):
    frame: Any  # the columns in use, and then a hash of each row
    read: Callable[..., Iterator[Batch]]
    partition: int


class SparkSource(RemoteFrame):
    """A frame that shuffles, samples or calls a function is computed once and kept by Spark.

    Any other is computed for each pass, and a checksum of each partition must stay the same.
    """

    library = "pandas"

    def __init__(self, frame: Any, names: Sequence[str]) -> None:
        """Columns past the `names` are those of `with_column`."""
        super().__init__()
        self.names = names
        self._frame, self._columns = frame, frame.columns
        cores = frame.sparkSession.sparkContext.defaultParallelism
        self.tasks_at_once = max(self.tasks_at_once, cores)
        self._chosen: Any = None  # the frame that the passes read, with columns named by number

    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> Source:
        if is_a(data, "pyspark.pandas", "DataFrame", "Series"):
            raise SumsqError(
                "This is a pandas-on-Spark object. Pass the Spark frame behind it, "
                "frame.to_spark(), after astype(str) on any categorical column, which would "
                "otherwise arrive as its codes."
            )
        if is_a(data, "pyspark.sql", "Column"):
            raise _unpaired("A Spark column")
        if ".connect." in type(data).__module__:
            raise SumsqError(
                "This frame belongs to Spark Connect, which cannot run a pass on chosen "
                "partitions. Use a classic session; or write the frame to Parquet and fit that "
                "folder; or, if its columns fit in memory, fit frame.select(...).toArrow()."
            )
        _require_running(data)
        with _plain_errors():
            if data.isStreaming:
                raise SumsqError(
                    "This Spark frame is a stream, which has no last row. Pass each of its "
                    "batches to the update() of a sumsq.Accumulator, with foreachBatch()."
                )
            return cls(data, data.columns)

    @classmethod
    def require_row_order(cls, values: Any, name: str) -> None:
        raise _unpaired(repr(name))

    def has_row_order(self) -> bool:
        return False  # even a scan, since Spark takes the largest files first

    def with_column(self, name: str, values: Any) -> Source:
        if not isinstance(values, Real):
            raise _unpaired(repr(name))
        return SparkSource(self._frame.select("*", functions.lit(values).alias(name)), self.names)

    def find(self, name: str) -> str | None:
        return name if name in self._columns else None

    def dates(self) -> list[str]:
        return [field.name for field in self._frame.schema if isinstance(field.dataType, _DATES)]

    def may_spell_values(self, name: str, use: Use) -> bool:
        return isinstance(self._frame.schema[name].dataType, _TEXT)

    def _numbers(self, names: Iterable[str]) -> list[str]:
        """Spark would read a dot in a name as a path, and ignore case, so columns go by number."""
        numbers = []
        for name in names:
            if name not in self._columns:
                raise unknown_name(name, self.names)
            if self._columns.count(name) > 1:
                raise repeated_name(name)
            dtype = self._frame.schema[name].dataType
            if not isinstance(dtype, types.AtomicType | types.NullType):
                column = ColumnRequest(name, Use.AUTO, exact=False)
                raise column.unusable(f"values of type {dtype.simpleString()}")
            numbers.append(str(self._columns.index(name)))
        return numbers

    def _repeatable(self, names: Collection[str]) -> Any:
        numbered = self._frame.toDF(*map(str, range(len(self._columns))))
        # The first pass asks for all of the model's columns. Later ones look at dates too.
        used = numbered.select(self._numbers(dict.fromkeys([*names, *self.dates()])))
        return numbered if _runs_are_identical(used) else used.localCheckpoint()

    def tasks(self, request: Request) -> list[_Task]:
        names = tuple(dict.fromkeys(name for name, _ in request.columns))
        numbers = self._numbers(names)
        _require_running(self._frame)
        with _plain_errors():
            if self._chosen is None:
                self._chosen = self._repeatable(names)
            frame = self._chosen.select(*numbers, functions.xxhash64(functions.lit(0), *numbers))
            partitions = frame.rdd.getNumPartitions()
        self.require_same("partitions", partitions)
        read = partial(_read_partition, request, self.rulings(request), names)
        return [_Task(frame, read, partition) for partition in range(partitions)]

    def fold_tasks(
        self, tasks: Sequence[_Task], step: Callable[[Any, Batch], S], merge: Callable[[S, S], S]
    ) -> Folded[S]:
        if not tasks:
            return None, Findings()
        with _plain_errors():
            results, count = _results(tasks[0], partial(folded, step)), len(tasks)
            while count > FAN_IN**2:  # fewer cost the driver less than a shuffle would
                count = math.ceil(count / FAN_IN)
                groups = results.groupBy(lambda result: result.number // FAN_IN, count)
                results = groups.map(partial(_merged_group, merge))
            return _merged_in_order(merge, results.collect())

    def map_tasks(self, tasks: Sequence[_Task], work: Callable[[Batch], S]) -> Iterable[Mapped[S]]:
        with _plain_errors():
            results = _results(tasks[0], partial(mapped, work))
            chosen = results.context.runJob(results, list, [task.partition for task in tasks])
        return map(_Result.value, chosen)


def _unpaired(what: str) -> SumsqError:
    return SumsqError(
        f"{what} cannot be paired with other columns by position, since the rows of a Spark frame "
        "have no order. Put all the columns in one frame and name them, as in "
        'fit("y ~ x", frame, weights="w").'
    )


def _require_running(frame: Any) -> None:
    if frame.sparkSession.sparkContext._jsc is None:  # there is no public way to ask
        raise SumsqError(
            "The frame's Spark session has stopped, and this needs its rows. "
            "Keep the session running for as long as the fit is in use."
        )


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError) as error:
        raise SumsqError(
            "The Spark frame cannot be computed. Check its query, "
            f"and that sumsq is installed on every executor. Spark says: {_reason(error)}"
        ) from error


def _reason(error: Exception) -> str:
    """A message without Java's stack."""
    lines = [line for line in str(error).splitlines() if not line.startswith("\t")]
    return "\n".join(dict.fromkeys(lines)).strip()


def _runs_are_identical(frame: Any) -> bool:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        frame.explain(extended=True)
    plans = printed.getvalue()
    physical = plans.partition("== Physical Plan ==")[2]
    steps = [_INDENT.sub("", line) for line in physical.splitlines() if line]
    # Calls are looked for in the logical plans too, since the optimiser replaces now().
    return bool(steps) and all(map(_ROW_WISE_STEPS.match, steps)) and not _CHANGING.search(plans)


class _Result(NamedTuple):
    """What a task gave. An error is a result too, or Spark would retry the task and wrap it."""

    number: int
    pickled: bytes

    @classmethod
    def of(cls, number: int, task: Callable[..., Any], *arguments: Any) -> "_Result":
        try:
            return cls(number, cloudpickle.dumps(task(*arguments)))
        except Exception as error:
            return cls(number, cloudpickle.dumps(error))

    def value(self) -> Any:
        if isinstance(value := pickle.loads(self.pickled), Exception):
            raise value
        return value


def _results(task: _Task, reduce: Callable[..., Any]) -> Any:
    """An RDD with a `_Result` in each partition."""
    read = task.read  # the frame cannot travel

    def run(record_batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        assert context is not None
        result = _Result.of(
            context.partitionId(), reduce, read, context.partitionId(), record_batches
        )
        yield pa.RecordBatch.from_pylist([result._asdict()])

    rows = task.frame.mapInArrow(run, "number long, pickled binary").rdd
    return rows.map(lambda row: _Result(row.number, bytes(row.pickled)))


def _merged_in_order(merge: Callable[[S, S], S], results: Iterable[_Result]) -> Folded[S]:
    return merged(merge, *map(_Result.value, sorted(results)))


def _merged_group(merge: Callable[[S, S], S], group: tuple[int, Iterable[_Result]]) -> _Result:
    number, results = group
    return _Result.of(number, _merged_in_order, merge, results)


def _read_partition(
    request: Request,
    rulings: Rulings,
    names: tuple[str, ...],
    findings: Findings,
    partition: int,
    record_batches: Iterable[pa.RecordBatch],
) -> Iterator[Batch]:
    judge, notes = partial(judge_by, rulings, findings), ReadingNotes()
    checksum = offset = 0
    for table in _tables(record_batches, min(max(request.rows, LEAST_BATCH_ROWS), _BATCH_ROWS)):
        *cells, hashes = table.columns
        checksum = zlib.crc32(hashes.to_numpy(), checksum)
        columns = {wanted: cells[names.index(wanted[0])] for wanted in request.columns}
        batch = read_batch(columns, request.exact, judge, notes, offset, 0, len(table))
        yield in_partition(batch, partition)
        offset += len(table)
    findings.checksums[names, partition] = checksum
    findings.notes |= notes.entries()


def _tables(record_batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Spark's short batches, joined into tables of about so many rows."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, record_batches):
        if waiting and sum(map(len, waiting)) + len(batch) > rows:
            yield pa.Table.from_batches(waiting)
            waiting = []
        waiting.append(batch)
    if waiting:
        yield pa.Table.from_batches(waiting)
