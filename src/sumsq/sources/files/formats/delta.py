"""A Delta Lake table at its current version. Its folder also holds the files of earlier ones."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from sumsq.errors import SumsqError, missing_extra
from sumsq.sources.files.failures import reading
from sumsq.sources.files.formats.scanned import ScannedTable
from sumsq.sources.files.paths import File
from sumsq.sources.reading_notes import ReadingNotes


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

    def partitions(self) -> Iterable[tuple[str, str]]:
        return ((key, value or "") for key, value in self._partitions)


def _scanned(frame: pl.LazyFrame, path: str) -> pl.LazyFrame:
    """One scan serves every slice, so that the log is read once."""
    return frame
