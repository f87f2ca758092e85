"""Arrow IPC with pandas' categories, through pyarrow.

polars loses the order of their levels, and refuses the code that pandas gives a missing one.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.conversion import read_category
from sumsq.sources.files.failures import reading
from sumsq.sources.files.formats.typed import Decoder, RowRange, TypedTable
from sumsq.sources.files.paths import File
from sumsq.sources.pandas_metadata import PandasMetadata, arrow_categories
from sumsq.sources.reading_notes import ReadingNotes


class CategoricalIpcTable(TypedTable):
    def __init__(
        self, file: File, is_stream: bool, pandas: PandasMetadata, notes: ReadingNotes
    ) -> None:
        self.file, self._is_stream, self._pandas = file, is_stream, pandas
        first, _ = next(self._batches(), (None, 0))
        if first is None:
            raise SumsqError(f"{file.shown} has no rows. Give a file with a table in it.")
        self._orders = {
            name: arrow_categories(first[name]) if hasattr(first[name], "dictionary") else []
            for name in pandas.categoricals.keys() & first.column_names
        }
        super().__init__(file, self._frame(first, first.column_names).schema, notes)
        self.hide(pandas.index_among(self.names))

    def decoder(self, name: str) -> Decoder | None:
        return partial(read_category, order=self._orders[name]) if name in self._orders else None

    def ranges(self, names: Sequence[str], step: int) -> Iterator[RowRange]:
        start, counted = 0, 0
        for batch, used in self._batches():
            if batch.num_rows:
                yield RowRange(start, used - counted, self._frame(batch, names).clone)
            start, counted = start + batch.num_rows, used

    def _batches(self) -> Iterator[tuple[Any, int]]:
        """Each with the bytes of the file that are used up so far, or about that."""
        from pyarrow import OSFile, ipc

        with reading(self.file.shown, ValueError), OSFile(self.file.path) as raw:
            if self._is_stream:
                yield from ((batch, raw.tell()) for batch in ipc.open_stream(raw))
                return
            stored = ipc.open_file(raw)
            count = stored.num_record_batches
            yield from (
                (stored.get_batch(at), raw.size() * (at + 1) // count) for at in range(count)
            )

    def _frame(self, batch: Any, names: Sequence[str]) -> pl.DataFrame:
        columns = {name: self._pandas.restore(name, batch[name]) for name in names}
        for name in self._orders.keys() & names:
            columns[name] = columns[name].dictionary_decode()
        return pl.DataFrame({name: pl.Series(column) for name, column in columns.items()})
