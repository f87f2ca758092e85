"""The fitted values and residuals of many fits, with an entry for each input row."""

from collections.abc import Iterator

import numpy as np

from sumsq.design.new_rows import offset_of
from sumsq.inference.per_row import in_input_rows
from sumsq.linalg import Block
from sumsq.linalg.stacked import Solutions
from sumsq.linalg.stacked_coefficients import StackedCoefficients
from sumsq.many.keys import find_keys, rows_by_fit
from sumsq.many.predicting import predictor_columns
from sumsq.many.regressions import Regressions
from sumsq.many.window_naming import ByRow
from sumsq.sources.base import Batch
from sumsq.sources.batches import labels_in
from sumsq.sources.changes import changed_data


class FittedRows:
    """Each row by its group's fit, or by the window that ends at it; or else by every fit."""

    def __init__(self, regressions: Regressions, solutions: Solutions, are_residuals: bool) -> None:
        self._regressions, self._solutions = regressions, solutions
        self._are_residuals = are_residuals
        self._naming, self._keys = regressions.naming, regressions.design.roles.keys
        self._coefficients = StackedCoefficients.of(solutions, slice(None))

    def values(self) -> np.ndarray:
        regressions = self._regressions
        regressions.require_unchanged()
        if self._keys or self._naming.ends_at_rows:
            values = self._by_own_fit()
        else:
            values = _joined([self._by_every_fit(batch) for batch in regressions.batches()])
            for k, own in self._made_singly(self._needs_whole_fit()):
                values[:, k] = own
        return in_input_rows(values.T, regressions.design).T

    def _by_own_fit(self) -> np.ndarray:
        parts, owners = [], []
        for batch, fits in self._batches_with_fits():
            block = self._regressions.design.reader.read(batch)
            fits = np.where(_is_used(block), fits, -1)
            columns = predictor_columns(block, self._regressions.matrix.spec)
            response = block.views[-1] if self._are_residuals else None
            products = self._coefficients.by_own_fit(columns, fits, response)
            parts.append(self._finished(products, batch))
            owners.append(fits)
        values, fits = _joined(parts), _joined(owners)
        is_counted = not (self._naming.ends_at_rows or self._regressions.design.formula.has_bar)
        if is_counted and np.count_nonzero(fits >= 0) != self._solutions.nobs.sum():
            raise changed_data()
        if (needs_whole_fit := self._needs_whole_fit()).any():
            values[np.append(needs_whole_fit, False)[fits]] = np.nan
            all_fits = _joined([fits for _, fits in self._batches_with_fits()])
            rows = rows_by_fit(all_fits, needs_whole_fit)
            for k, own in self._made_singly(needs_whole_fit):
                values[rows[k]] = own[-1] if self._naming.ends_at_rows else own
        return values

    def _batches_with_fits(self) -> Iterator[tuple[Batch, np.ndarray]]:
        """With each row's fit, or -1."""
        naming = self._naming
        for batch in self._regressions.batches():
            if isinstance(naming, ByRow):  # then there is one batch
                last_rows = naming.last_rows()
                fits = np.full(batch.rows, -1)
                fits[last_rows] = np.arange(len(last_rows))
            else:
                known = [naming.key_column(name) for name in self._keys]
                fits = find_keys(known, labels_in(batch, self._keys))
            yield batch, fits

    def _by_every_fit(self, batch: Batch) -> np.ndarray:
        regressions = self._regressions
        block = regressions.design.reader.read(batch)
        responses = regressions.responses() or [block.views[-1]]
        columns = predictor_columns(block, regressions.matrix.spec)
        less = responses if self._are_residuals else []
        values = self._finished(self._coefficients.by_every_fit(columns, block.rows, less), batch)
        is_missing = np.column_stack([np.isnan(response.high) for response in responses])
        np.copyto(values, np.nan, where=is_missing | ~_is_used(block)[:, None])
        values[:, self._needs_whole_fit()] = np.nan
        return values

    def _finished(self, products: np.ndarray, batch: Batch) -> np.ndarray:
        """From xᵀb, which for residuals is already less the response."""
        formula = self._regressions.design.formula
        if self._are_residuals:
            return np.subtract(0.0, products, out=products)
        return (products.T + offset_of(formula, batch)).T if formula.offsets else products

    def _needs_whole_fit(self) -> np.ndarray:
        """The coefficients leave out absorbed effects, and a single fit hides some of its own."""
        solutions, regressions = self._solutions, self._regressions
        if regressions.design.formula.absorbed:
            return ~solutions.is_skipped
        is_single = solutions.falls_short | (regressions.options.aliased != "drop")
        hides_some = is_single & solutions.lacks_baseline.any(axis=1)
        has_none = np.isnan(self._coefficients.coef[:, 0])
        return (hides_some | has_none) & ~solutions.is_skipped

    def _made_singly(self, is_wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for k, fit in self._regressions.whole_fits(np.flatnonzero(is_wanted), self._solutions):
            yield k, fit.residuals() if self._are_residuals else fit.fitted()


def _is_used(block: Block) -> np.ndarray:
    """A row counts if it has every cell, and a weight above 0."""
    is_used = np.ones(block.rows, bool) if block.weights is None else block.weights > 0
    for view in block.views:
        is_used &= ~np.isnan(view.high)
    return is_used


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
