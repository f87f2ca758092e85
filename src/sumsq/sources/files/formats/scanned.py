"""A typed table in any file that can be made a LazyFrame."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.conversion import read_category
from sumsq.sources.files.failures import reading
from sumsq.sources.files.formats.typed import Decoder, RowRange, TypedTable, share
from sumsq.sources.files.paths import File
from sumsq.sources.reading_notes import ReadingNotes

Scan = Callable[[str], pl.LazyFrame]
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+")


class ScannedTable(TypedTable):
    def __init__(self, file: File, scan: Scan, notes: ReadingNotes, can_seek: bool = True) -> None:
        """Unless `scan` can seek to a row, the file is read as one part."""
        self.scan, self._can_seek, self._size = scan, can_seek, file.size()
        with reading(file.shown):
            frame = scan(file.path)
            super().__init__(file, frame.collect_schema(), notes)
            self._height: int = frame.select(pl.len()).collect().item()
        self.rows = self._height

    def ranges(self, names: Sequence[str], step: int) -> Iterator[RowRange]:
        if not self._can_seek:
            step = max(self._height, 1)
        for start in range(0, self._height, step):
            stop = min(start + step, self._height)
            load = partial(_load, self.file, self.scan, names, start, stop)
            yield RowRange(start, share(self._size, self._height, start, stop), load)

    def partitions(self) -> Iterable[tuple[str, str]]:
        return self.file.partitions

    def decoder(self, name: str) -> Decoder | None:
        """Digits that are stored as text, and that name a partition, are codes and not amounts."""
        values = (value for key, value in self.partitions() if key == name)
        is_code = self.schema[name] == pl.String and any(map(_WHOLE_NUMBER.fullmatch, values))
        return read_category if is_code else None


def _load(file: File, scan: Scan, names: Sequence[str], start: int, stop: int) -> pl.DataFrame:
    what = f"rows {start + 1} to {stop} of {file.shown}"
    with reading(what, ValueError):
        rows = scan(file.path).slice(start, stop - start)
        # By position, since polars takes some names for patterns.
        places = map(rows.collect_schema().names().index, names)
        frame = rows.select(pl.nth(list(places))).collect()
    if frame.height != stop - start:
        raise SumsqError(f"Cannot read all of {what}: it has changed, or is corrupt.")
    return frame
