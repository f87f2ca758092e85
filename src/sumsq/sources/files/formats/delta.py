"""A Delta Lake table at its current version. Its folder also holds the files of earlier ones."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from sumsq.errors import SumsqError, missing_extra
from sumsq.sources.base import ColumnValues
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.conversion import read_rows
from sumsq.sources.files.failures import reading
from sumsq.sources.files.formats.scanned import ScannedTable
from sumsq.sources.files.formats.typed import Decoder
from sumsq.sources.files.paths import File
from sumsq.sources.pandas_metadata import PandasMetadata
from sumsq.sources.reading_notes import ReadingNotes

# polars reads Spark's INT96 times in nanoseconds here, and gives this for any that do not fit.
_LAST_MICROSECOND = 2**63 // 1000


class DeltaLakeTable(ScannedTable):
    def __init__(self, file: File, notes: ReadingNotes) -> None:
        try:
            from deltalake import DeltaTable
            from deltalake.exceptions import DeltaError, DeltaProtocolError
        except ImportError:
            raise SumsqError(missing_extra("delta", f"The Delta Lake table {file.shown}")) from None
        with reading(file.shown, DeltaError):
            try:
                table = DeltaTable(file.path)
                # The version is pinned, for workers that open the table for themselves.
                frame = pl.scan_delta(file.path, version=table.version())
                frame.collect_schema()
            except (DeltaProtocolError, pl.exceptions.ComputeError) as error:
                raise SumsqError(
                    f"The Delta Lake table {file.shown} has a feature that is not read ({error}). "
                    "Read it with Spark, and pass that frame or save it as Parquet."
                ) from error
            self._partitions = {pair for each in table.partitions() for pair in each.items()}
            super().__init__(file, partial(_scanned, frame), notes)
        self.hide(PandasMetadata().index_among(self.names))

    def decoder(self, name: str) -> Decoder | None:
        return _read_times if self.schema[name] == pl.Datetime else super().decoder(name)

    def partitions(self) -> Iterable[tuple[str, str]]:
        return ((key, value or "") for key, value in self._partitions)


def _scanned(frame: pl.LazyFrame, path: str) -> pl.LazyFrame:
    """One scan serves every slice, so that the log is read once."""
    return frame


def _read_times(series: pl.Series, request: ColumnRequest) -> ColumnValues:
    if (is_clipped := series.dt.epoch("us").abs() == _LAST_MICROSECOND).any():
        where = request.locate(is_clipped.arg_true()[0])
        raise request.unusable(
            f"an INT96 time outside the years 1678 to 2261, on {where}",
            "Pass the table as a Spark frame, or export it as plain Parquet.",
        )
    return read_rows(series, request)
