"""Coordinates of the rows in which the residuals' covariance has a form of low rank.

The raw residuals are (I - H)·y, with H = X·(XᵀWX)⁻¹·XᵀW. If y has the identity for its covariance,
theirs is

    (I - H)(I - H)ᵀ = I - VVᵀ + NNᵀ = I + Z·J·Zᵀ,    Z = [V N],  J = diag(-I, I)

Here W^½·Q = V·Lᵀ, with V orthonormal and L lower triangular, and N = W^-½·Q·L - V is how far H is
from symmetric. With no weights V is Q, and there is no N.
"""

import operator
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sumsq.covariance.clusters.cluster_blocks import Coordinates
from sumsq.design.design import Design
from sumsq.linalg import Block, CrossProducts, WhitenedRows
from sumsq.sources.base import Batch

ROUNDING = 2e-16  # of a whitened coordinate
SINGULAR = 200  # a length within this many times its rounding is 0


class HatCoordinates:
    """Z, with the raw residuals.

    `orthonormal` gives a Q that spans all that the model fits. Its first `reported` coordinates
    are the effects that need a covariance. As L is triangular, they depend only on V's first.
    `rounding` is that of a cell of Q.
    """

    def __init__(
        self, design: Design, orthonormal: Coordinates, reported: int, rounding: float = ROUNDING
    ) -> None:
        self._orthonormal, self.reported = orthonormal, reported
        self.fitted = orthonormal.rank  # the columns of V
        self.is_weighted = design.roles.weights is not None
        self.rank = 2 * self.fitted if self.is_weighted else self.fitted
        self.signs = np.where(np.arange(self.rank) < self.fitted, -1.0, 1.0)
        self.signs_between = self.signs  # J, for two rows of different clusters
        self.lower: np.ndarray = np.eye(self.fitted)  # L
        self.condition = 1.0
        if self.is_weighted:
            self.lower = _weighted_products(design, orthonormal).root()
            self.condition = float(np.linalg.cond(self.lower))
        self.rounding = rounding * self.condition  # of a cell of V

    @cached_property
    def inverse(self) -> np.ndarray:
        """L⁻¹, by substitution, so that a cell near 0 keeps its digits."""
        return np.linalg.inv(self.lower.T).T

    @property
    def to_effects(self) -> np.ndarray:
        """Turns a score in the reported coordinates of V into one among the effects."""
        return self.lower[: self.reported, : self.reported]

    def read(self, batch: Batch, block: Block) -> Iterator[WhitenedRows]:
        chunks = self._orthonormal.read(batch, block)
        return map(self._of_weighted, chunks) if self.is_weighted else chunks

    @np.errstate(all="ignore")  # in rows of weight 0
    def _of_weighted(self, rows: WhitenedRows) -> WhitenedRows:
        v = self.inverse @ rows.whitened * rows.root_weights
        n = self.lower.T @ rows.whitened / rows.root_weights - v
        return WhitenedRows(rows.rows, np.vstack([v, n]), rows.residuals / rows.root_weights, 1.0)


def _weighted_products(design: Design, orthonormal: Coordinates) -> CrossProducts:
    """QᵀWQ."""

    def step(products: CrossProducts | None, batch: Batch, block: Block) -> CrossProducts:
        products = products or CrossProducts(orthonormal.rank)
        for rows in orthonormal.read(batch, block):
            products.add(rows.whitened * rows.root_weights)
        return products

    return design.fold_with_batches(step, operator.add)
