"""What all kinds of many fits have in common: one model, and the rows of each fit."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from sumsq.covariance.classical import NoErrors
from sumsq.covariance.sandwich import TooFewRows
from sumsq.design.columns import numbers_in
from sumsq.design.design import Design
from sumsq.design.spec import Spec
from sumsq.design.time_order import TimeSeries
from sumsq.errors import NoFit, SumsqError, quiet
from sumsq.fitting import pipeline
from sumsq.intake.options import Options
from sumsq.linalg import ColumnView
from sumsq.linalg.stacked import RowRanges, Solutions
from sumsq.many.member import MemberRows
from sumsq.many.model_matrix import ModelMatrix
from sumsq.many.naming import Naming
from sumsq.results.fit import Fit
from sumsq.sources.base import Batch
from sumsq.sources.changes import changed_data


class Regressions(ABC):
    """Many fits of one model, which are known here by their positions."""

    holds_rows = True

    def __init__(self, design: Design, options: Options, matrix: ModelMatrix) -> None:
        self.design, self.options, self.matrix = design, options, matrix
        if options.estimator.rules() and not isinstance(options.folds, Integral | None):
            raise SumsqError(
                "Among many fits, each deals its own rows to folds. Give folds= as a count."
            )
        if design.formula.has_bar:
            from sumsq.fitting.multipart import check_options

            check_options(design.formula, options)

    @abstractmethod
    def solve(self, keep_results: bool) -> Solutions:
        """All fits together, as `solve_stack` does."""

    @property
    @abstractmethod
    def naming(self) -> Naming: ...

    @abstractmethod
    def describe(self, fit: int) -> str:
        """For a message."""

    @abstractmethod
    def designs(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[int, Design]]:
        """Each of some fits, whose sizes are `nobs`, with a design of its own, in any order."""

    @abstractmethod
    def rows_of(self, fit: int) -> np.ndarray | slice:
        """Where a fit's rows lie in the data, in the fit's order."""

    def batches(self) -> Iterator[Batch]:
        """All the rows, in the input's order."""
        return self.design.map_batches(lambda batch: batch)

    def responses(self) -> list[ColumnView]:
        """Each fit's response, less any offset, unless all have that of the design."""
        return []

    def row_ranges(self, fits: np.ndarray, nobs: np.ndarray) -> Iterator[tuple[Batch, RowRanges]]:
        """The rows of some fits, for their robust errors. A fit left out is made singly.

        Each batch has the clusters and times of its block's rows.
        """
        return iter(())

    def in_time_order(self, series: TimeSeries, batch: Batch) -> TimeSeries:
        """Sorted, if the covariance depends on the order of the rows and a column gives it."""
        order = self.design.roles.order
        if order is None or not self.options.cov.reads_time:
            return series
        return series.by_time(numbers_in(batch, order))

    def error_in(self, fit: int, error: SumsqError) -> SumsqError:
        return SumsqError(f"In {self.describe(fit)}: {error}")

    def index(self) -> Any:
        """The pandas index of the rows that `rows_of` counts among, or None."""
        index = self.design.source.index()
        selected = None if index is None else self.design.source.selected()
        return index if selected is None else index[selected]

    def selected(self) -> np.ndarray | None:
        """Where each fit has all the rows, those of them that where= chose."""
        return None

    def notes(self) -> list[str]:
        return self.design.notes()

    def refuse_bad_cells(self) -> None:
        self.design.refuse_bad_cells()

    def require_unchanged(self, fit: int | None = None) -> None:
        """Raise if the data of one fit has changed, or by default that of any."""
        holds_copy = self.holds_rows and self.design.source.is_only_files()
        if not holds_copy:
            self.design.require_unchanged()

    def whole_fits(self, fits: np.ndarray, solutions: Solutions) -> Iterator[tuple[int, Fit]]:
        """Those of some fits that can be made, from their rows again. `fits` must ascend."""
        if not len(fits):
            return
        for k, design in self.designs(fits, solutions.nobs[fits]):
            try:
                fit = self.fit_singly(k, design, solutions)
            except NoFit:
                continue
            require_same_fit(fit, k, solutions)
            yield k, fit

    def lasting_design(self, fit: int, nobs: int) -> Design:
        """The design of one fit for a user to keep, which notices if the data changes."""
        self.require_unchanged(fit)
        _, design = next(self.designs(np.array([fit]), np.array([nobs])))
        index = partial(self._index_of, fit)
        require_unchanged = partial(self.require_unchanged, fit)
        rows = MemberRows(design.source, index, require_unchanged, self.selected)
        return Design(design.reader, rows, design.threads)

    def _index_of(self, fit: int) -> Any:
        index = self.index()
        return None if index is None else index[self.rows_of(fit)]

    def fit_singly(self, position: int, design: Design, solutions: Solutions) -> Fit:
        """One fit by the ordinary way, with the levels that all share. It may raise NoFit."""
        spec, lacks_baseline = self.matrix.spec, solutions.lacks_baseline[position]
        if design.reader.formula != spec.formula:  # a response under its own name
            spec = Spec(design.reader.formula, spec.levels, spec.times, types=spec.types)
        with quiet():
            fit = self._fit(design, spec)
        if (effects := fit.parts.effects) and fit.singletons and fit.aliased and spec.levels:
            # The rows at a baseline may all have been singletons.
            lacks_baseline = self.matrix.lacks_baseline(effects.subtracted_from(design, spec))
        blank = tuple(np.flatnonzero(self.matrix.not_estimable(lacks_baseline)).tolist())
        settings = fit.settings._replace(cov=self.options.cov, blank=blank)
        return Fit(fit.spec, fit.factorization, fit.covariance, settings, fit.parts, design)

    def _fit(self, design: Design, spec: Spec) -> Fit:
        try:
            return pipeline.fit_quietly(design, self.options, spec)
        except TooFewRows:  # for its covariance, which must not stop the other fits
            return pipeline.fit_quietly(design, self.options._replace(cov=NoErrors()), spec)


def require_same_fit(fit: Fit, position: int, solutions: Solutions) -> None:
    """A fit's rows were read again, so this notices changes that a sample of them would miss."""
    is_other = fit.factorization.differs_from(solutions.coef[position])
    if is_other or fit.nobs != solutions.nobs[position]:
        raise changed_data()
