"""Parquet, and Arrow IPC as a file or a stream, with what pandas has recorded in them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import polars as pl

from sumsq.errors import SumsqError, missing_extra
from sumsq.sources.conversion import read_category
from sumsq.sources.files.failures import reading
from sumsq.sources.files.file_table import FileFormat
from sumsq.sources.files.formats.categorical_ipc import CategoricalIpcTable
from sumsq.sources.files.formats.scanned import Scan, ScannedTable
from sumsq.sources.files.formats.typed import Decoder, TypedTable
from sumsq.sources.files.paths import File
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.pandas_metadata import PandasMetadata, arrow_categories
from sumsq.sources.reading_notes import ReadingNotes

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_MESSAGE_MARK = b"\xff\xff\xff\xff"
_NEEDS_PYARROW = missing_extra("arrow", "That")


class ArrowTable(ScannedTable):
    def __init__(
        self,
        file: File,
        scan: Scan,
        pandas: PandasMetadata,
        notes: ReadingNotes,
        can_seek: bool = True,
    ) -> None:
        super().__init__(file, scan, notes, can_seek)
        self._categoricals = pandas.categoricals
        self.hide(pandas.index_among(self.names))

    def decoder(self, name: str) -> Decoder | None:
        if name not in self._categoricals:
            return super().decoder(name)
        order = self.order_of(name)
        if order is None and self._categoricals[name] and self.schema[name] == pl.Categorical:
            remedy = "Pass the frame itself." if find_spec("pyarrow") else _NEEDS_PYARROW
            self.notes.add("Sorted the levels of", name, f", whose order was not read. {remedy}")
        return partial(read_category, order=order or ())

    def order_of(self, name: str) -> list[Any] | None:
        """The levels in a column's dictionary, which polars does not show."""
        return None


class ParquetTable(ArrowTable):
    def __init__(self, file: File, options: ReadOptions, notes: ReadingNotes) -> None:
        with reading(file.shown), open(file.path, "rb") as stream:
            pandas = PandasMetadata.parse(pl.read_parquet_metadata(stream).get("pandas"))
            super().__init__(file, _scan_parquet, pandas, notes)
            # Spark's INT96 times come in nanoseconds, which end in 2262, unless asked otherwise.
            if int96 := dict(self._int96_columns()):
                self.schema = {**self.schema, **int96}
                self.scan = partial(_scan_parquet, schema=self.schema)

    def _int96_columns(self) -> Iterator[tuple[str, pl.DataType]]:
        """polars gives microseconds for these alone, and has no other way to name them."""
        for place, (name, dtype) in enumerate(self.schema.items()):
            if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns":
                coarser = pl.Datetime("us", dtype.time_zone)
                frame = _scan_parquet(self.file.path, {**self.schema, name: coarser})
                with suppress(pl.exceptions.SchemaError):
                    frame.select(pl.nth(place)).head(1).collect()
                    yield name, coarser

    def order_of(self, name: str) -> list[Any] | None:
        if not find_spec("pyarrow"):
            return None
        from pyarrow import parquet

        with reading(self.file.shown, ValueError), parquet.ParquetFile(self.file.path) as stored:
            first = next(stored.iter_batches(batch_size=1, columns=[name]), None)
        return arrow_categories(first[name]) if first and hasattr(first[name], "dictionary") else []


def _scan_parquet(path: str, schema: dict[str, pl.DataType] | None = None) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, schema=schema)


def _is_parquet(start: bytes, file: File) -> bool:
    # Text could start with PAR1 too, so either the first page's header or the name must agree.
    return start.startswith(b"PAR1" if file.name.endswith(_PARQUET_SUFFIXES) else b"PAR1\x15")


def _scan_ipc(path: str) -> pl.LazyFrame:
    return pl.scan_ipc(path, glob=False, hive_partitioning=False)


def _scan_ipc_stream(path: str) -> pl.LazyFrame:
    with open(path, "rb") as stream:
        return pl.read_ipc_stream(stream).lazy()


def _ipc_metadata(file: File) -> bytes | None:
    """polars does not show it. It is a string in the first message, ended by a zero byte."""
    before, _, after = file.read(0, 128).partition(_MESSAGE_MARK)
    length = min(int.from_bytes(after[:4], "little"), file.size())
    message = file.read(len(before), len(before) + 8 + length)
    start = message.find(b'{"index_columns"')
    return None if start < 0 else message[start:].partition(b"\0")[0]


def _open_ipc(is_stream: bool, file: File, options: ReadOptions, notes: ReadingNotes) -> TypedTable:
    pandas = PandasMetadata.parse(_ipc_metadata(file))
    if pandas.categoricals and find_spec("pyarrow"):
        # pandas' own Arrow type fails on the intervals of cut(), or makes the file seem corrupt.
        with suppress(TypeError, SumsqError):
            return CategoricalIpcTable(file, is_stream, pandas, notes)
    scan = _scan_ipc_stream if is_stream else _scan_ipc
    return ArrowTable(file, scan, pandas, notes, can_seek=not is_stream)


PARQUET = FileFormat(suffixes=_PARQUET_SUFFIXES, recognises=_is_parquet, open=ParquetTable)
IPC_FILE = FileFormat(
    suffixes=(".arrow", ".ipc", ".feather"),
    recognises=lambda start, file: start.startswith(b"ARROW1\0"),
    open=partial(_open_ipc, False),
)
IPC_STREAM = FileFormat(
    suffixes=(".arrows",),
    recognises=lambda start, file: start.startswith(_MESSAGE_MARK),
    open=partial(_open_ipc, True),
)
