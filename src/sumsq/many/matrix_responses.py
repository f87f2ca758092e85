"""One fit for each column of Y."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sumsq.design.design import Design
from sumsq.design.precise_evaluation import DoubleDoubleEvaluator
from sumsq.design.reader import Reader
from sumsq.errors import SumsqError, counted
from sumsq.formula.tree import Factor, Name
from sumsq.intake import inputs
from sumsq.intake.array_input import as_array, is_array_like, is_readable, responses_of
from sumsq.intake.column_options import ways_of
from sumsq.intake.options import Options
from sumsq.linalg import ColumnView
from sumsq.many.responses import Responses
from sumsq.sources.base import Numbers, Source, Use
from sumsq.sources.batches import take_numbers
from sumsq.sources.changes import changed_data, sample_of
from sumsq.sources.conversion import sliceable, to_column
from sumsq.sources.in_memory import InMemory
from sumsq.sources.opening import require_order
from sumsq.sources.pandas_index import first_index, require_aligned
from sumsq.sources.reading_notes import ReadingNotes


class MatrixResponses(Responses):
    def __init__(self, X: Any, Y: Any, options: Options) -> None:
        array = as_array(Y, "y") if is_array_like(Y) else None
        self._array = array if array is not None and is_readable(array) else None
        self._given = responses_of(Y, options.exact)
        require_order(self._given)
        named = {f"y[{name!r}]": column for name, column in self._given.items()}
        arguments = [("X", X), *(named.items() if isinstance(Y, Mapping) else [("y", Y)])]
        self._names = list(self._given)
        self._exact, self._notes = options.exact, ReadingNotes()
        self._rows = len(self._read(0).values)
        zeros = np.broadcast_to(0.0, self._rows)
        formula, source = inputs.model_of(X, zeros, options)
        require_aligned([*arguments, *_column_options(options, source)])  # zeros have no index
        super().__init__(inputs.design_of(formula, source, options), self._names, options)
        self._selected = self.selected()
        count = len(self._names)
        if self._array is None:
            self._samples = [sample_of(self._as_given(k)) for k in range(count)]
        else:
            self._samples = [sample_of(self._array)] * count

    def notes(self) -> list[str]:
        return [*super().notes(), *self._notes.sentences()]

    def _as_given(self, fit: int) -> Any:
        """A response's values, or the matrix of them all."""
        name = self._names[fit]
        return sliceable(self._given[name], str(name)) if self._array is None else self._array

    def require_unchanged(self, fit: int | None = None) -> None:
        super().require_unchanged(fit)
        fits = range(len(self._samples)) if fit is None else [fit]
        if not all(self._samples[k].matches(self._as_given(k)) for k in fits):
            raise changed_data()

    def index(self) -> Any:
        index = super().index()
        return first_index(self._given.values()) if index is None else index

    def _read(self, fit: int) -> Numbers:
        name = self._names[fit]
        column = to_column(self._given[name], str(name), Use.NUMBER, self._exact, self._notes)
        assert isinstance(column, Numbers)
        return column

    def _column(self, fit: int) -> Numbers:
        name, column = self._names[fit], self._read(fit)
        if len(column.values) != self._rows:
            raise SumsqError(
                f"Response {name!r} has {counted(len(column.values), 'row')}, but X has "
                f"{self._rows:,}. Give each one value for every row."
            )
        return column if self._selected is None else take_numbers(column, self._selected)

    def views(self, fits: np.ndarray) -> list[ColumnView]:
        are_adjacent = fits[-1] - fits[0] == len(fits) - 1
        if self._array is not None and are_adjacent and self._selected is None:
            return [ColumnView(self._array[:, fits[0] : fits[-1] + 1])]
        evaluator = DoubleDoubleEvaluator(self._batch)
        return [evaluator.column(self._column(fit)) for fit in fits]

    def design_of(self, fit: int) -> Design:
        reader, name, columns = self.design.reader, self._names[fit], dict(self._batch.columns)
        if isinstance(name, str) and all(name != taken for taken, _ in columns):
            formula = dataclasses.replace(reader.formula, response=Factor(Name(name), name))
            reader = Reader(formula, reader.roles)
        columns[reader.formula.response.label, Use.NUMBER] = self._column(fit)
        rows = InMemory(self._batch._replace(columns=columns), self.design.library)
        return Design(reader, rows, self.design.threads)


def _column_options(options: Options, source: Source) -> Iterator[tuple[str, Any]]:
    """Each keyword that may have a value for every row, with each column that it gives."""
    for name in ("weights", "y_err", "order", "panel", "where"):
        yield f"{name}=", getattr(options, name)
    for name in ("cluster", "absorb"):
        for way in ways_of(getattr(options, name), source):
            yield f"{name}=", way
