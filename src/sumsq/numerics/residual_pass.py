"""A pass over the residuals, whose cost grows with the columns and not with their square."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.numerics.block import BadRow, Block, ColumnKey, Rows
from sumsq.numerics.moments import Moments


class ResidualSums(NamedTuple):
    rss: float
    products: np.ndarray  # XᵀWr: each row holds floats that add up to one column's product


def sum_residuals(
    rows: Rows,
    moments: Moments,
    columns: Sequence[ColumnKey],
    combination: np.ndarray,
    rss_only: bool,
) -> ResidualSums:
    """The residual is `columns`, in the scales of `moments`, combined by a double-double vector."""
    places, cells, dense = moments.places(columns), moments.cells, moments.dense
    nowhere = moments.size  # the place of the cells that the model has no column for
    arranged = np.zeros((2, nowhere + 1))
    arranged[:, places[places >= 0]] = combination[:, places >= 0]
    lanes, state = kernels.simd.LANES, moments.state.copy()
    state[layout.SHIFT] = 0.0

    def step(sums: np.ndarray | None, block: Block) -> np.ndarray:
        sums = np.zeros((nowhere + 1, 3 * lanes)) if sums is None else sums
        slots, covariates = block.slots(lambda cell: cells.get(cell, nowhere))
        work = kernels.panel.scratch(dense, kernels.residuals.SCRATCH)
        if kernels.residuals.add_residual_products(
            block.table(), slots, covariates, state, int(block.weighting), dense, arranged,
            rss_only, sums, block.rows, work,
        ):  # fmt: skip
            raise BadRow
        return sums

    def merge(some: np.ndarray, others: np.ndarray) -> np.ndarray:
        total = np.zeros_like(some)
        total[:, ::lanes] = leading_parts(np.hstack([some, others]), 3)
        return total

    sums = rows.fold(step, merge)
    products = np.where(places[:-1, None] >= 0, sums[places[:-1]], 0.0)
    return ResidualSums(float(leading_parts(sums[[dense - 1]], 1)[0, 0]), products)


def leading_parts(terms: np.ndarray, count: int) -> np.ndarray:
    """Each row's exact sum, as `count` floats of falling size. NaN if a term is not finite."""
    parts = np.zeros((len(terms), count))
    for row, floats in zip(
        parts, np.where(np.isfinite(terms), terms, np.nan).tolist(), strict=True
    ):
        for k in range(count):
            row[k] = math.fsum(floats)
            floats.append(-row[k])
    return parts
