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
    in_two_floats: bool

    def row_error(self, terms: int) -> float:
        """A bound on the error of one residual, relative to the sum of its terms' sizes."""
        if self.in_two_floats:
            return 4 * ((terms + 3) * layout.UNIT_ROUNDOFF) ** 2
        return 64 * ((terms + 3) * layout.UNIT_ROUNDOFF) ** 3

    @property
    def product_error(self) -> float:
        """A bound on what each row adds to the error of xᵀWr, relative to ‖x‖‖r‖."""
        if self.in_two_floats:
            return 2.0**8 * layout.UNIT_ROUNDOFF**2
        return 2.0**24 * layout.UNIT_ROUNDOFF**3


def sum_residuals(
    rows: Rows,
    moments: Moments,
    columns: Sequence[ColumnKey],
    combination: np.ndarray,
    rss_only: bool,
    in_two_floats: bool = False,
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
            rss_only, in_two_floats, sums, block.rows, work,
        ):  # fmt: skip
            raise BadRow
        return sums

    def merge(some: np.ndarray, others: np.ndarray) -> np.ndarray:
        total = np.zeros_like(some)
        total[:, ::lanes] = leading_parts(np.hstack([some, others]), 3)
        return total

    sums = rows.fold(step, merge)
    products = np.where(places[:-1, None] >= 0, sums[places[:-1]], 0.0)
    rss = float(leading_parts(sums[[dense - 1]], 1)[0, 0])
    return ResidualSums(rss, products, in_two_floats)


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
