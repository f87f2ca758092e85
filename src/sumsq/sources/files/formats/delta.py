"""A Delta Lake table at its current version. Its folder also holds the files of earlier ones."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from sumsq.errors import SumsqError, missing_extra
from sumsq.sources.files.failures import reading
from sumsq.sources.files.formats.scanned import ScannedTable
from sumsq.sources.files.formats.typed import RowRange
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

    def ranges(self, names: Sequence[str], step: int) -> Iterator[RowRange]:
        for rows in super().ranges(names, step):
            yield rows._replace(load=partial(_with_times_checked, rows, self.file))

    def partitions(self) -> Iterable[tuple[str, str]]:
        return ((key, value or "") for key, value in self._partitions)


def _scanned(frame: pl.LazyFrame, path: str) -> pl.LazyFrame:
    """One scan serves every slice, so that the log is read once."""
    return frame


def _with_times_checked(rows: RowRange, file: File) -> pl.DataFrame:
    frame = rows.load()
    for times in (column for column in frame if column.dtype == pl.Datetime):
        is_clipped = times.alias("").dt.epoch("us").abs() == _LAST_MICROSECOND
        if is_clipped.any():
            row = rows.start + is_clipped.arg_true()[0] + 1
            raise SumsqError(
                f"Column {times.name!r} holds an INT96 time outside the years 1678 to 2261, on "
                f"row {row} of {file.shown}. Pass the table as a Spark frame, or export it as "
                "plain Parquet."
            )
    return frame
