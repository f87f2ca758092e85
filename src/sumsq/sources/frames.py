"""Tables in memory as sources: frames, dicts of columns, and structured arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumsq.sources.base import Source
from sumsq.sources.changes import ArrowSample
from sumsq.sources.column_request import Judge
from sumsq.sources.conversion import holds_dates, sliceable
from sumsq.sources.frame_source import FrameSource
from sumsq.sources.libraries import is_a
from sumsq.sources.opening import open_source, require_order
from sumsq.sources.pandas_index import require_aligned, require_same_length
from sumsq.sources.pandas_metadata import PandasMetadata


def column_source(name: str, values: Any) -> Source:
    """A single column as a table. That of a pandas series gives its results in pandas."""
    source = DictSource({name: values})
    if is_a(values, "pandas", "Series"):
        source.library = "pandas"
    return source


class DictSource(FrameSource):
    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> Source:
        require_order(data)
        return cls(data)

    def _keys(self) -> Sequence[Any]:
        return list(self.data)

    def _count_rows(self) -> int:
        self._columns = list(map(sliceable, self.data.values(), self.names))
        rows = len(self._columns[0]) if self._columns else 0
        for name, column in zip(self.names, self._columns, strict=True):
            require_same_length(self.names[0], rows, name, len(column))
        require_aligned(self.pandas_inputs())
        return rows

    def _column(self, place: int) -> Any:
        return self._columns[place]

    def pandas_inputs(self) -> list[tuple[Any, Any]]:
        return [pair for pair in self.data.items() if type(pair[1]) not in (list, np.ndarray)]


class StructuredArraySource(FrameSource):
    def _keys(self) -> Sequence[Any]:
        return self.data.dtype.names

    def _column(self, place: int) -> Any:
        return sliceable(self.data[self.names[place]], self.names[place])

    def dates(self) -> list[str]:
        return [name for name in self.names if self.data.dtype[name].kind == "M"]


class PandasSource(FrameSource):
    library = "pandas"

    def _keys(self) -> Sequence[Any]:
        """The columns, and then the named levels of the index, which `y ~ .` leaves out."""
        columns, levels = self.data.columns.tolist(), self.data.index.names
        self._width = len(columns)
        self._levels = [name for name in levels if name is not None and name not in columns]
        self.hidden = list(map(str, self._levels))
        return columns + self._levels

    def _column(self, place: int) -> Any:
        if place >= self._width:
            level = self._levels[place - self._width]
            return sliceable(self.data.index.get_level_values(level), str(level))
        # pandas' own accessor is private, but 15 times as fast as building a Series.
        return sliceable(self.data._get_column_array(place), self.names[place])


class PolarsSource(FrameSource):
    _sample_of = ArrowSample  # each series is made here, so needs no clone

    def _column(self, place: int) -> Any:
        return self.data.to_series(place)

    def _count_rows(self) -> int:
        return self.data.height

    def dates(self) -> list[str]:
        others = (at for at, dtype in enumerate(self.data.dtypes) if not dtype.is_numeric())
        return [self.names[at] for at in others if holds_dates(self._column(at))]


class ArrowSource(FrameSource):
    library = "pyarrow"

    def __init__(self, data: Any, judge: Judge | None = None) -> None:
        schema = data.schema
        self._stored_names = schema.names
        self._pandas = PandasMetadata.parse((schema.metadata or {}).get(b"pandas"))
        self.hidden = self._pandas.index_among(self._stored_names)
        super().__init__(data, judge)

    def _keys(self) -> Sequence[Any]:
        return self._stored_names

    def _column(self, place: int) -> Any:
        name = self._stored_names[place]
        return sliceable(self._pandas.restore(name, self.data.column(place)), name)


class NarwhalsSource(FrameSource):
    """Any other frame that narwhals knows."""

    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> Source:
        import narwhals

        frame = narwhals.from_native(data)
        if frame.implementation.name in ("PANDAS", "POLARS", "PYARROW"):
            return open_source(frame.to_native())
        return cls(frame)

    def _column(self, place: int) -> Any:
        series = self.data[:, place]
        is_pandas_like = series.implementation.is_pandas_like()
        return sliceable(series.to_pandas() if is_pandas_like else series.to_polars(), series.name)
