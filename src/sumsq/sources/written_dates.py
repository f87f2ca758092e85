"""New rows whose dates are text, read in the format that the fitted rows showed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources import dates
from sumsq.sources.base import Batch, Labels, Part, Request, Source, Use, Wanted, Wrapper
from sumsq.sources.files.columns.date_cells import read_dates
from sumsq.sources.files.columns.text_cells import Cells
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.reading_notes import ReadingNotes


class WrittenDates(Wrapper):
    def __init__(self, source: Source, formats: Mapping[str, str]) -> None:
        """Columns that are plainly dates are left to the source."""
        super().__init__(source)
        evident = source.dates()
        self._formats = {
            name: each for name, each in formats.items() if source.find(name) not in evident
        }

    def parts(self, request: Request) -> Iterator[Part]:
        written = [
            (name, use)
            for name, use in request.columns
            if name in self._formats and use in (Use.AUTO, Use.NUMBER)
        ]
        columns = (
            (name, Use.TEXT if (name, use) in written else use) for name, use in request.columns
        )
        parts = self._source.parts(request._replace(columns=tuple(dict.fromkeys(columns))))
        return (partial(self._with_dates, part, written) for part in parts)

    def _with_dates(self, part: Part, written: Sequence[Wanted]) -> Batch:
        batch = part()
        columns = dict(batch.columns)
        for name, use in written:
            labels = batch.columns[name, Use.TEXT]
            assert isinstance(labels, Labels)
            text = pl.Series([*labels.levels, None], dtype=pl.String)[labels.codes]
            cells = Cells(text, name, batch.locate, ReadOptions(path="path"), ReadingNotes())
            is_iso = text.str.contains(r"^\d{4}-\d\d-\d\d").all()
            style = dates.DateStyle(
                dates.DAY_FIRST if is_iso else self._formats[name], dates.unit_of(text)
            )
            try:
                columns[name, use] = read_dates(cells, style)
            except SumsqError:
                example = text.drop_nulls()[0]
                raise SumsqError(
                    f"Column {name!r} held dates in the fit, written as {self._formats[name]}, but "
                    f"not all its cells here are, from {example!r} on. Pass dates."
                ) from None
        return batch._replace(columns=columns)
