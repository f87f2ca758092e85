"""Columns as their files store them, for copying to Parquet with their types."""

from collections.abc import Iterator, Sequence

import polars as pl

from sumsq.sources.changes import changed_data
from sumsq.sources.files.formats.typed import TypedTable
from sumsq.sources.files.source import Files

_ROWS_AT_ONCE = 250_000


def all_names(source: Files) -> list[str]:
    """With a stored pandas index, if it has a name."""
    first, _ = next(source.tables())
    index = [name for name in first.hidden if not name.startswith("__index_level_")]
    return [*index, *source.names]


def has_type(source: Files, asked: str) -> bool:
    """Whether every file stores the column with a type."""
    return all(table.has_type(name) for table, (name,) in source.tables([asked]))


def _stored(source: Files, asked: Sequence[str]) -> Iterator[list[pl.Series]]:
    """Columns that have a type, some rows at a time."""
    for table, names in source.tables(asked):
        assert isinstance(table, TypedTable)
        for rows in table.ranges(list(dict.fromkeys(names)), _ROWS_AT_ONCE):
            frame = rows.load()
            yield [frame.get_column(name) for name in names]


class StoredColumns:
    """Hands out the rows of some typed columns in step with the batches of another pass."""

    def __init__(self, source: Files, names: Sequence[str]) -> None:
        self._names, self._batches = names, _stored(source, names)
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
