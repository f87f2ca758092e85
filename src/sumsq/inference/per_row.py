"""Results with one entry for each input row, NaN where the fit left the row out."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from sumsq.design.design import Design
from sumsq.design.evaluation import Evaluator
from sumsq.design.new_rows import offset_of
from sumsq.formula import Formula
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Block, WhitenedRows, Whitener
from sumsq.sources.base import Batch
from sumsq.sources.changes import changed_data

# Gives an array with the rows along its last axis, from those rows and the block they are in.
RowValues = Callable[[WhitenedRows, Block], np.ndarray]


def require_same_rows(estimate: Estimate, nobs: int, rss: float) -> None:
    """Hold a later pass against the first, by its count of rows and its RSS."""
    # Neither a penalised fit nor an instrumented one minimises it.
    is_least = estimate.settings.estimator.has_errors and not estimate.parts.instruments
    if nobs != estimate.nobs or not estimate.factorization.agrees_with(rss, is_least):
        raise changed_data()


def row_values(
    estimate: Estimate,
    design: Design,
    whitener: Whitener,
    values: RowValues,
    of_batch: Callable[[Batch, np.ndarray], np.ndarray] | None = None,
) -> Iterator[np.ndarray]:
    """The `values` a batch at a time. Raises at the end if the data is not what was fitted.

    `of_batch` turns a batch's values into the result, with the help of its columns.
    """

    def of_block(block: Block) -> tuple[list[np.ndarray], int, float]:
        chunks, nobs, rss = [], 0, 0.0
        for rows in whitener(block):
            used = rows.used_only(rows.residuals)
            nobs, rss = nobs + len(used), rss + float(np.square(used).sum())
            with np.errstate(all="ignore"):
                chunks.append(values(rows, block))
        return chunks, nobs, rss

    def with_batch(batch: Batch, block: Block) -> tuple[list[np.ndarray], int, float]:
        assert of_batch is not None
        chunks, nobs, rss = of_block(block)
        with np.errstate(all="ignore"):
            return [of_batch(batch, np.concatenate(chunks, axis=-1))], nobs, rss

    total_nobs, squares = 0, []
    for chunks, nobs, rss in (
        design.map_with_batches(with_batch) if of_batch else design.map(of_block)
    ):
        yield from chunks
        total_nobs += nobs
        squares.append(rss)
    require_same_rows(estimate, total_nobs, math.fsum(squares))


def residuals(estimate: Estimate, design: Design) -> np.ndarray:
    """The response less its fitted value, unweighted."""
    return in_input_rows(_residuals(estimate, design), design)


def fitted(estimate: Estimate, design: Design) -> np.ndarray:
    return in_input_rows(_fitted(estimate, design), design)


def in_input_rows(values: np.ndarray, design: Design) -> np.ndarray:
    """Results along the last axis, with NaN put in for the rows that where= left out."""
    if design.roles.where is None or (selected := design.source.selected()) is None:
        return values
    spread = np.full((*values.shape[:-1], len(selected)), np.nan)
    spread[..., selected] = values
    return spread


def _residuals(estimate: Estimate, design: Design) -> np.ndarray:
    factorization = estimate.factorization
    reader = factorization.residual_reader()
    if estimate.parts.effects:
        design = estimate.parts.effects.subtracted_from(design, estimate.spec)
    chunks = row_values(estimate, design, reader, lambda rows, _: reader.raw_residuals(rows))
    found = np.concatenate(list(chunks))
    if factorization.exact_coef and not factorization.rss:  # they are exactly 0
        found[~np.isnan(found)] = 0.0
    return found


def _fitted(estimate: Estimate, design: Design) -> np.ndarray:
    formula, reader = estimate.spec.formula, estimate.factorization.residual_reader()
    if estimate.parts.effects:
        return _observed(formula, design) - _residuals(estimate, design)

    def values(rows: WhitenedRows, block: Block) -> np.ndarray:
        return reader.fitted(block.take(rows.rows))

    def plus_offsets(batch: Batch, values: np.ndarray) -> np.ndarray:
        return values + offset_of(formula, batch)

    chunks = row_values(estimate, design, reader, values, plus_offsets if formula.offsets else None)
    return np.concatenate(list(chunks))


def _observed(formula: Formula, design: Design) -> np.ndarray:
    def response(batch: Batch) -> np.ndarray:
        with np.errstate(all="ignore"):
            return Evaluator(batch).value(formula.response.expression)

    return np.concatenate(list(design.map_batches(response)))
