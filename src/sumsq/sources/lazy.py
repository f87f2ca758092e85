"""A polars LazyFrame as a source, run by the streaming engine."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from sumsq.errors import SumsqError
from sumsq.forks import require_polars
from sumsq.sources.plans import runs_of
from sumsq.sources.query import Query, Runs


class LazyFrameSource(Query):
    def _keys(self) -> Sequence[Any]:
        require_polars()
        with _plain_errors():
            self._schema = self.data.collect_schema()
        return self._schema.names()

    def _column(self, place: int) -> Any:
        return pl.Series(dtype=self._schema[self.names[place]])

    def _read_plan(self) -> Runs:
        return runs_of(self.data)

    @classmethod
    def collect(cls, values: Any) -> Any:
        require_polars()
        with _plain_errors():
            frame = values.collect(engine="streaming")
        return frame.to_series() if frame.width == 1 else frame

    def _run(self, names: Collection[str], rows: int) -> Iterator[pl.DataFrame]:
        require_polars()
        places = sorted(map(self._place, names))
        query = self.data.select(pl.nth(places or [0])) if self.names else self.data
        is_empty = True
        with _plain_errors():
            for frame in query.collect_batches(chunk_size=rows, engine="streaming"):
                if len(frame):
                    is_empty = False
                    yield frame
        if is_empty:
            yield pl.DataFrame(schema=query.collect_schema())


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise SumsqError(
            f"The LazyFrame cannot be collected. Correct its query; polars says: {error}"
        ) from error
