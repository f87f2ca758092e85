"""One fit for each column of Y. The predictors' products are formed once for all of them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sumsq.design.arrays import BlockInMemory
from sumsq.design.design import Design
from sumsq.design.precise_evaluation import DoubleDoubleEvaluator
from sumsq.design.reader import Reader
from sumsq.errors import SumsqError, counted
from sumsq.formula.tree import Factor, Name
from sumsq.intake import inputs
from sumsq.intake.array_input import as_array, is_array_like, is_readable, responses_of
from sumsq.intake.options import Options
from sumsq.kernels import layout
from sumsq.many.dense import Dense
from sumsq.many.family import Family, hold
from sumsq.many.records import solve
from sumsq.numerics.block import BadRow, ColumnView
from sumsq.numerics.moments import accumulate
from sumsq.sources.base import Labels, Numbers, Use
from sumsq.sources.batches import absent
from sumsq.sources.changes import changed_data, sample_of
from sumsq.sources.conversion import sliceable, to_column
from sumsq.sources.in_memory import InMemory
from sumsq.sources.opening import require_order
from sumsq.sources.pandas_index import first_index, require_same_index

_BY_ROW = "weights", "y_err", "cluster", "order"
_TOGETHER = 240  # responses in one panel; their unused products take room all the same


class Responses(Family):
    noun = "response"
    holds_rows = True

    def __init__(self, X: Any, Y: Any, options: Options) -> None:
        matrix = as_array(Y, "y") if is_array_like(Y) else None
        self._matrix = matrix if matrix is not None and is_readable(matrix) else None
        self._given = responses_of(Y, options.exact)
        require_order(self._given)
        others = {f"{name}=": getattr(options, name) for name in _BY_ROW}
        named = {f"y[{name!r}]": column for name, column in self._given.items()}
        require_same_index(X=X, y=Y, **(named if isinstance(Y, Mapping) else {}), **others)
        self._names, self.options = list(self._given), options
        # A response of zeros carries the gaps in the predictors that all responses share.
        zeros = np.broadcast_to(0.0, len(self._read(0).values))
        super().__init__(inputs.design_of(*inputs.model_of(X, zeros, options), options), options)
        held, self.batch = hold(self.design)
        self.dense = Dense(self.design.reader, held.survey(), options)
        self.block = self.dense.block(self.batch)
        self.keys = {"response": Labels(np.arange(len(self._names)), self._names)}
        count = len(self._names)
        if self._matrix is None:
            self._samples = [sample_of(self._as_given(k)) for k in range(count)]
        else:
            self._samples = [sample_of(self._matrix)] * count

    def _as_given(self, fit: int) -> Any:
        """A response's values, or the matrix of them all."""
        name = self._names[fit]
        return sliceable(self._given[name], str(name)) if self._matrix is None else self._matrix

    def require_unchanged(self, fit: int) -> None:
        super().require_unchanged(fit)
        if not self._samples[fit].matches(self._as_given(fit)):
            raise changed_data()

    def index(self) -> Any:
        index = super().index()
        return first_index(self._given.values()) if index is None else index

    def rows_of(self, fit: int) -> slice:
        return slice(None)

    def _read(self, fit: int) -> Numbers:
        name = self._names[fit]
        column = to_column(self._given[name], str(name), Use.NUMBER, self.options.exact)
        assert isinstance(column, Numbers)
        return column

    def _column(self, fit: int) -> Numbers:
        name, column = self._names[fit], self._read(fit)
        if len(column.values) != self.batch.rows:
            raise SumsqError(
                f"Response {name!r} has {counted(len(column.values), 'row')}, but X has "
                f"{self.batch.rows:,}. Give each one value for every row."
            )
        return column

    def _together(
        self, fits: np.ndarray, equilibration: np.ndarray, outcomes: layout.Outcomes
    ) -> int:
        """Fit some responses on the rows that all of them have, and return the rows dropped."""
        flags = 0 if self.dense.model.centred else layout.UNSHIFTED
        if self._matrix is not None and fits[-1] - fits[0] == len(fits) - 1:
            runs = [ColumnView(self._matrix[:, fits[0] : fits[-1] + 1], flags=flags)]
        else:
            evaluator = DoubleDoubleEvaluator(self.batch)
            runs = [evaluator.column(self._column(k)) for k in fits]
            runs = [run._replace(flags=run.flags | flags) for run in runs]
        shared = self.block
        block = shared._replace(columns=shared.columns + len(fits), views=[*shared.views, *runs])
        equilibration = (
            np.r_[equilibration, np.zeros(len(fits))] if len(equilibration) else equilibration
        )
        moments = accumulate(BlockInMemory(block, self.options.threads), equilibration, len(fits))
        model = self.dense.model._replace(
            order=np.append(self.dense.model.order[:-1], shared.columns)
        )
        solve(moments.record[None], model, outcomes, fits, len(fits))
        if not moments.in_range:
            outcomes.status[fits] = layout.BOUND_SHORT
        return moments.dropped

    def run(self, equilibration: np.ndarray) -> layout.Outcomes:
        count = len(self._names)
        outcomes, self.dropped = layout.Outcomes.blank(count, len(self.dense.spec.names)), 0
        try:
            for fits in np.array_split(np.arange(count), -(-count // _TOGETHER)):
                if not (dropped := self._together(fits, equilibration, outcomes)):
                    continue
                self.dropped = max(self.dropped, dropped)
                alike: dict[bytes, list[int]] = {}  # each response drops only its own gaps
                for k in fits.tolist():
                    gaps = np.flatnonzero(absent(self._column(k)))
                    alike.setdefault(gaps.tobytes(), []).append(k)
                for same in alike.values() if len(alike) > 1 else ():
                    outcomes.absent[same] = 0
                    self._together(np.array(same), equilibration, outcomes)
        except BadRow:
            self.refuse()
            raise
        return outcomes

    def refuse(self) -> None:
        for k in range(len(self._names)):
            try:
                self._design(k).refuse_bad_cells()
            except SumsqError as error:
                raise SumsqError(f"In {self.describe(k)}: {error}") from None

    def _design(self, fit: int) -> Design:
        reader, name, columns = self.design.reader, self._names[fit], dict(self.batch.columns)
        if isinstance(name, str) and all(name != taken for taken, _ in columns):
            formula = dataclasses.replace(reader.formula, response=Factor(Name(name), name))
            reader = Reader(formula, reader.roles)
        columns[reader.formula.response.label, Use.NUMBER] = self._column(fit)
        rows = InMemory(self.batch._replace(columns=columns), self.library)
        return Design(reader, rows, self.design.threads)

    def designs(self, fits: np.ndarray, first: layout.Outcomes) -> Iterator[Design]:
        return map(self._design, fits.tolist())
