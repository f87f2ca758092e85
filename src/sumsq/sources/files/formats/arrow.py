"""The formats that polars scans: Parquet, and Arrow IPC as a file or a stream."""

import polars as pl

from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.formats.typed import TypedTable
from sumsq.sources.files.paths import File

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")


def _scan_parquet(path: str) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _scan_ipc(path: str) -> pl.LazyFrame:
    return pl.scan_ipc(path, glob=False, hive_partitioning=False)


def _scan_ipc_stream(path: str) -> pl.LazyFrame:
    with open(path, "rb") as stream:
        return pl.read_ipc_stream(stream).lazy()


def _is_parquet(start: bytes, file: File) -> bool:
    # Text could start with PAR1 too, so either the first page's header or the name must agree.
    is_named = file.typed.lower().endswith(_PARQUET_SUFFIXES)
    return start.startswith(b"PAR1" if is_named else b"PAR1\x15")


PARQUET = FileFormat(
    suffixes=_PARQUET_SUFFIXES,
    recognises=_is_parquet,
    open=lambda file, options, notes: TypedTable(file, _scan_parquet, notes),
)
IPC_FILE = FileFormat(
    suffixes=(".arrow", ".ipc", ".feather"),
    recognises=lambda start, file: start.startswith(b"ARROW1\0"),
    open=lambda file, options, notes: TypedTable(file, _scan_ipc, notes),
)
IPC_STREAM = FileFormat(
    suffixes=(".arrows",),
    recognises=lambda start, file: start.startswith(b"\xff\xff\xff\xff"),
    open=lambda file, options, notes: TypedTable(file, _scan_ipc_stream, notes, can_seek=False),
)
