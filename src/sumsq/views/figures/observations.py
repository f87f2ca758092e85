"""The rows of a fit as plots need them, a batch at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.design.evaluation import Evaluator
from sumsq.design.new_rows import offset_of
from sumsq.inference.estimate import Estimate
from sumsq.inference.per_row import row_values
from sumsq.linalg import Block, WhitenedRows
from sumsq.sources.base import Batch


class Observations(NamedTuple):
    """Only rows that the fit used."""

    position: np.ndarray  # among the input rows, from 0
    fitted: np.ndarray
    residual: np.ndarray  # unweighted
    weighted_residual: np.ndarray  # in the factorization's unit
    leverage: np.ndarray  # zero unless asked for
    values: list[np.ndarray]
    row_in_batch: np.ndarray
    locate: Callable[[int], str] | None  # the batch's, unless that lies on another machine

    def locator(self, row: int) -> Callable[[], str] | None:
        return partial(self.locate, int(self.row_in_batch[row])) if self.locate else None


def observations(
    estimate: Estimate,
    design: Design,
    values_of: Callable[[Batch], list[np.ndarray]] = lambda batch: [],
    leverage: bool = False,
) -> Iterator[Observations]:
    """Raises at the end if the data is not what was fitted."""
    factorization, formula = estimate.factorization, estimate.spec.formula
    whitener = factorization.whitener() if leverage else factorization.residual_reader()
    if estimate.parts.effects:
        design = estimate.parts.effects.subtracted_from(design, estimate.spec)

    def of_rows(rows: WhitenedRows, block: Block) -> np.ndarray:
        fitted = whitener.fitted(block.take(rows.rows))
        return np.array([fitted, whitener.raw_residuals(rows), rows.residuals, rows.leverage])

    is_remote = design.source.is_remote

    def of_batch(batch: Batch, table: np.ndarray) -> Any:
        if formula.absorbed:  # the coefficients alone would leave the effects out
            table[0] = Evaluator(batch).value(formula.response.expression) - table[1]
        elif formula.offsets:
            table[0] += offset_of(formula, batch)
        return np.vstack([table, *values_of(batch)]), None if is_remote else batch.locate

    selected = design.source.selected() if design.roles.where else None
    places, start = None if selected is None else np.flatnonzero(selected), 0
    for table, locate in row_values(estimate, design, whitener, of_rows, of_batch):
        rows, used = table.shape[1], np.flatnonzero(~np.isnan(table[2]))
        fitted, residual, weighted, hat, *values = table if len(used) == rows else table[:, used]
        positions = start + used if places is None else places[start + used]
        yield Observations(positions, fitted, residual, weighted, hat, values, used, locate)
        start += rows
