"""A query that runs in this process, as a source whose passes all see the same rows in order."""

import io
import tempfile
import threading
import weakref
import zlib
from collections.abc import Collection, Iterable, Iterator
from enum import Enum
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.base import LazySource, Part, Request
from sumsq.sources.changes import changed_data
from sumsq.sources.frame_source import FrameSource, read_batch
from sumsq.sources.verdicts import ColumnJudge

_KEPT_BYTES = 1 << 26  # of a query's result in memory; the rest goes to a temporary file
_KEPT_BATCH_ROWS = 1 << 17
_FIRST_ROWS, _STRIDE = 512, 1021  # the rows by which one run is compared with another


class Runs(Enum):
    """How alike a query's runs are, as far as its plan shows."""

    IDENTICAL = "identical"
    SAME_ORDER = "same order"  # but a sum may round otherwise, as threads finish in turn
    UNPROVEN = "unproven"  # in order, unless a step that the plan does not show in full is random
    ANY = "any"


class Query(FrameSource, LazySource):
    """Run for each pass if the runs are identical, and otherwise once.

    An engine gives `_keys`, `dates`, `_read_plan` and `_run`.
    """

    most_in_flight = 3

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._checksums: dict[str, int] = {}
        self._result: KeptRun | None = None

    def _read_plan(self) -> Runs:
        raise NotImplementedError

    def _run(self, names: Collection[str], rows: int) -> Iterator[pl.DataFrame]:
        """Some columns, as at least one frame of about so many rows."""
        raise NotImplementedError

    def _count_rows(self) -> None:
        return None

    @cached_property
    def _runs(self) -> Runs:
        return self._read_plan()

    def has_row_order(self) -> bool:
        return self._runs_agree if self._runs is Runs.UNPROVEN else self._runs is not Runs.ANY

    @cached_property
    def _runs_agree(self) -> bool:
        return self._checksum_of_run() == self._checksum_of_run()

    def _checksum_of_run(self) -> int:
        """Of every cell, in float32: a sum that rounds otherwise is no change of order."""
        checksum = 0
        for frame in self._run(self.names, _KEPT_BATCH_ROWS):
            cells = frame.select(pl.exclude(pl.Object)).cast({pl.Float64: pl.Float32})
            checksum = zlib.crc32(cells.hash_rows().to_numpy().data, checksum)
        return checksum

    def parts(self, request: Request) -> Iterator[Part]:
        judge = ColumnJudge(self)
        offset = 0
        for frame in self._frames(request):
            for rows in frame.iter_slices(request.rows) if len(frame) else [frame]:
                columns = {wanted: rows.get_column(wanted[0]) for wanted in request.columns}
                read = partial(read_batch, columns, request.exact, judge, self.noted, offset)
                yield partial(read, 0, len(rows))
                offset += len(rows)

    def _frames(self, request: Request) -> Iterable[pl.DataFrame]:
        names = {name for name, _ in request.columns}
        if self._runs is Runs.IDENTICAL:
            return self._compared(self._run(names, request.rows))
        if self._result is None:
            # The first pass asks for all of the model's columns. Later ones look at dates too.
            self._result = KeptRun(self._run({*names, *self.dates()}, _KEPT_BATCH_ROWS))
        return self._result

    def _compared(self, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Raise at the end if this run differs from the first, as when a file was rewritten."""
        checksums: dict[str, int] = {}
        start = 0
        for frame in frames:
            first = np.arange(min(_FIRST_ROWS - start, len(frame)))
            spaced = np.arange(-start % _STRIDE, len(frame), _STRIDE)
            for column in frame[np.union1d(first, spaced)]:
                checksums[column.name] = zlib.crc32(_bytes(column), checksums.get(column.name, 0))
            start += len(frame)
            yield frame
        for name, checksum in checksums.items():
            if self._checksums.setdefault(name, checksum) != checksum:
                raise changed_data()


def _bytes(column: pl.Series) -> bytes:
    """The same for each cell, however the rows are cut into batches."""
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return column.to_physical().cast(float).to_numpy().tobytes()
    return "".join(map(repr, column.to_list())).encode()


class KeptRun:
    """The frames of one run of a query, to be read any number of times."""

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        self._frames: list[pl.DataFrame | slice] = []  # or the slice of the file that holds one
        self._lock = threading.Lock()
        size = 0.0
        for frame in frames:
            size += frame.estimated_size()
            stays = size <= _KEPT_BYTES or pl.Object in frame.dtypes
            self._frames.append(frame if stays else self._write(frame))

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _write(self, frame: pl.DataFrame) -> slice:
        try:
            start = self._file.tell()
            self._file.write(frame.write_ipc(None, compression="lz4").getbuffer())
            self._file.flush()
        except OSError as error:
            raise SumsqError(
                f"The query's result cannot be kept in a temporary file ({error}). Set TMPDIR to "
                "a folder with room, or write the result to a Parquet file and fit that."
            ) from error
        return slice(start, self._file.tell())

    def _read(self, span: slice) -> pl.DataFrame:
        with self._lock:
            self._file.seek(span.start)
            content = self._file.read(span.stop - span.start)
        return pl.read_ipc(io.BytesIO(content))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (self._read(each) if isinstance(each, slice) else each for each in self._frames)
