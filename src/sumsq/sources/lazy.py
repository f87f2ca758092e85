"""A polars LazyFrame as a source, run by the streaming engine."""

import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sumsq.errors import SumsqError
from sumsq.forks import require_polars
from sumsq.sources.plans import runs_of
from sumsq.sources.query import Query, Runs


class LazyFrameSource(Query):
    def _keys(self) -> Sequence[Any]:
        require_polars()
        try:
            self._schema = self.data.collect_schema()
        except (sys.modules["polars"].exceptions.PolarsError, OSError) as error:
            raise _failed_query(error) from error
        return self._schema.names()

    def _column(self, place: int) -> Any:
        return sys.modules["polars"].Series(dtype=self._schema[self.names[place]])

    def _read_plan(self) -> Runs:
        return runs_of(self.data)

    @classmethod
    def collect(cls, values: Any) -> Any:
        require_polars()
        try:
            frame = values.collect(engine="streaming")
        except (sys.modules["polars"].exceptions.PolarsError, OSError) as error:
            raise _failed_query(error) from error
        return frame.to_series() if frame.width == 1 else frame

    def _run(self, names: Collection[str], rows: int) -> Iterator[Any]:
        require_polars()
        pl = sys.modules["polars"]
        places = sorted(map(self._place, names))
        query = self.data.select(pl.nth(places or [0])) if self.names else self.data
        empty = True
        try:
            for frame in query.collect_batches(chunk_size=rows, engine="streaming"):
                if len(frame):
                    empty = False
                    yield frame
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _failed_query(error) from error
        if empty:
            yield pl.DataFrame(schema=query.collect_schema())


def _failed_query(error: Exception) -> SumsqError:
    return SumsqError(f"The LazyFrame cannot be collected. Correct its query; polars says: {error}")
