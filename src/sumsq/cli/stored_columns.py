"""Columns as their files store them, for copying to Parquet with their types."""

from collections.abc import Iterator, Sequence

import polars as pl

from sumsq.sources.changes import changed_data
from sumsq.sources.files.formats.arrow import ArrowTable
from sumsq.sources.files.formats.categorical_ipc import CategoricalIpcTable
from sumsq.sources.files.formats.typed import TypedTable
from sumsq.sources.files.source import Files

_ROWS_AT_ONCE = 250_000


class FilesToCopy(Files):
    """Files whose columns can also be read unconverted."""

    def all_names(self) -> list[str]:
        """With a stored pandas index, if it has a name."""
        index = [name for name in self._table(0).hidden if not name.startswith("__index_level_")]
        return [*index, *self.names]

    def has_type(self, asked: str) -> bool:
        """Whether every file stores the column with a type. Labelled codes do not count."""
        for place in range(len(self._files)):
            table, name = self._table(place), self._name_in(place, asked)
            if not isinstance(table, TypedTable) or name not in table.schema:
                return False
            if table.decoder(name) and not isinstance(table, ArrowTable | CategoricalIpcTable):
                return False
        return True

    def stored(self, asked: Sequence[str]) -> Iterator[list[pl.Series]]:
        """Columns that have a type, some rows at a time."""
        for place in range(len(self._files)):
            table, names = self._table(place), [self._name_in(place, name) for name in asked]
            assert isinstance(table, TypedTable)
            for rows in table.ranges(list(dict.fromkeys(names)), _ROWS_AT_ONCE):
                frame = rows.load()
                yield [frame.get_column(name) for name in names]


class StoredColumns:
    """Hands out the rows of some typed columns in step with the batches of another pass."""

    def __init__(self, source: FilesToCopy, names: Sequence[str]) -> None:
        self._names, self._batches = names, source.stored(names)
        self._waiting = pl.DataFrame()

    def take(self, rows: int) -> dict[str, pl.Series]:
        if not self._names:
            return {}
        while self._waiting.height < rows or not self._waiting.width:
            if (columns := next(self._batches, None)) is None:
                raise changed_data()
            more = pl.DataFrame({str(place): each for place, each in enumerate(columns)})
            parts = [self._waiting, more] if self._waiting.height else [more]
            self._waiting = pl.concat(parts, how="vertical_relaxed")
        taken, self._waiting = self._waiting[:rows], self._waiting[rows:]
        return dict(zip(self._names, taken.get_columns(), strict=True))
