"""Rows that all but decide their own fit, so that 1 - h or RSS - e²/(1 - h) cancels in float64."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sumsq import limits
from sumsq.covariance.covariance_estimator import Solved
from sumsq.linalg import Block, CoefficientChanges, WhitenedRows
from sumsq.sources.base import Batch
from sumsq.sources.batches import take

if TYPE_CHECKING:
    from sumsq.linalg.rational import ExactBlock

NEAR_ONE = 1e-5  # closer to a leverage of 1, or to the whole RSS, float64 loses the promised digits
LEVERAGE_ROUNDING = 1e-13
MOST_ERROR = 3e-10  # relative, that rounding may leave in a standard error of 9 digits
_CHEAP_CELLS = 10**6  # the exact tier takes about a second for this many


class InfluentialRow(NamedTuple):
    position: int  # among the input rows
    place: str  # for a message
    whitened: np.ndarray
    change: CoefficientChanges  # its DFBETA, if e / (1 - h) were 1
    residual: float
    complement: float  # 1 - h
    rss_without: float


def influential_rows(
    fit: Solved, is_influential: Callable[[WhitenedRows], np.ndarray]
) -> list[InfluentialRow]:
    """Find the rows, and redo them in the exact tier where that is needed or cheap."""
    spec, factorization, design = fit
    rows, blocks = _find(fit, is_influential)
    # In a large fit, a leverage within rounding of 1 is taken for 1: a level with a single row.
    is_cheap = factorization.nobs * len(spec.columns) <= _CHEAP_CELLS
    is_needed = any(row.complement for row in rows)
    if len(spec.columns) > limits.EXACT_COLUMNS or not (is_cheap or is_needed):
        return rows
    exact = factorization.exact_influences(design.exact_moments(spec), blocks)
    return [row._replace(**better._asdict()) for row, better in zip(rows, exact, strict=True)]


def _find(
    fit: Solved, is_influential: Callable[[WhitenedRows], np.ndarray]
) -> tuple[list[InfluentialRow], list["ExactBlock"]]:
    # What a worker runs must not hold the design, and so its source.
    spec, factorization, reader = fit.spec, fit.factorization, fit.design.reader
    whitener, rss = factorization.whitener(), float(factorization.rss)

    def search(batch: Batch, block: Block) -> tuple[int, list[tuple[InfluentialRow, "ExactBlock"]]]:
        found = []
        for rows in whitener(block):
            complements = 1 - rows.leverage
            for r in np.flatnonzero(is_influential(rows)).tolist():
                position, residual = rows.rows.start + r, float(rows.residuals[r])
                complement = float(complements[r]) if complements[r] > LEVERAGE_ROUNDING else 0.0
                row = InfluentialRow(
                    position=position,
                    place=batch.locate(position),
                    whitened=rows.whitened[:, r].copy(),
                    change=factorization.change_along(rows.whitened[:, r]),
                    residual=residual,
                    complement=complement,
                    rss_without=rss - residual**2 / complement if complement else np.nan,
                )
                alone = take(batch, slice(position, position + 1))
                found.append((row, reader.exact_block(alone, spec)))
        return batch.rows, found

    rows, blocks, start = [], [], 0
    for count, found in fit.design.map_with_batches(search):
        rows += [row._replace(position=start + row.position) for row, _ in found]
        blocks += [block for _, block in found]
        start += count
    return rows, blocks
