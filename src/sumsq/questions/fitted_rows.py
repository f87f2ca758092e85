"""A pass over the rows that a fit used, which also checks that they are still the same."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sumsq.design.design import Design, naming_bad_rows
from sumsq.inference.estimate import Estimate
from sumsq.inference.per_row import require_same_rows
from sumsq.sources.base import Batch, Wanted
from sumsq.sources.batches import take
from sumsq.sources.shortened import Shortened

S = TypeVar("S")

_MOST_ROWS = 1 << 16  # of a batch, so that NumPy's temporaries stay in cache


class FittedRows(NamedTuple):
    batch: Batch
    residuals: np.ndarray  # √w·e, in the factorisation's units
    root_weights: np.ndarray | float


class _Total(NamedTuple, Generic[S]):
    found: S | None
    nobs: int
    rss: float


def fold_fitted_rows(
    fit: Estimate,
    design: Design,
    measure: Callable[[FittedRows], S],
    merge: Callable[[S, S], S],
    also: Sequence[Wanted] = (),
) -> S:
    """Measure each batch's used rows, with any columns `also`, and merge in any grouping."""
    if fit.parts.effects:
        design = fit.parts.effects.subtracted_from(design, fit.spec)
    reader, read_residuals = design.reader, fit.factorization.residual_reader()

    def of_batch(batch: Batch) -> _Total[S]:
        with naming_bad_rows(reader, batch):
            block = reader.read(batch)
            chunks = list(read_residuals(block))
        residuals, roots = np.concatenate([c.residuals for c in chunks]), chunks[0].root_weights
        if block.weights is not None:
            roots = np.concatenate([chunk.root_weights for chunk in chunks])
        if np.isnan(residuals.sum()):
            used = np.flatnonzero(~np.isnan(residuals))
            batch, residuals = take(batch, used), residuals[used]
            roots = roots[used] if isinstance(roots, np.ndarray) else roots
        found = measure(FittedRows(batch, residuals, roots)) if batch.rows else None
        return _Total(found, batch.rows, float(np.square(residuals).sum()))

    def merged(a: _Total[S], b: _Total[S]) -> _Total[S]:
        found = b.found if a.found is None else a.found
        if a.found is not None and b.found is not None:
            found = merge(a.found, b.found)
        return _Total(found, a.nobs + b.nobs, a.rss + b.rss)

    def step(total: _Total[S] | None, batch: Batch) -> _Total[S]:
        return of_batch(batch) if total is None else merged(total, of_batch(batch))

    source = Shortened(design.source, _MOST_ROWS)
    total = Design(reader.also_asking(also), source, design.threads).fold_batches(step, merged)
    require_same_rows(fit, total.nobs, total.rss)
    assert total.found is not None
    return total.found
