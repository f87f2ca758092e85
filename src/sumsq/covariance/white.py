"""Heteroskedasticity-consistent covariances (White, 1980; MacKinnon and White, 1985)."""

import functools
import math
import operator
from typing import ClassVar, NamedTuple

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.covariance_estimator import COVARIANCES, Solved
from sumsq.covariance.high_leverage import NEAR_ONE, influential_rows
from sumsq.covariance.matrix import Covariance
from sumsq.design.design import Design
from sumsq.design.reader import Roles
from sumsq.errors import counted, warn
from sumsq.linalg import Block, CrossProducts, Whitener


@COVARIANCES.register
class HC0(sandwich.Sandwich):
    """The meat is Σ q·qᵀ·e²."""

    name = "HC0"
    power: ClassVar[float] = 0.0  # each residual is divided by this power of 1 - h

    def correction(self, nobs: int, df_resid: int) -> float:
        return 1.0

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        factorization = fit.factorization
        factor = math.sqrt(self.correction(factorization.nobs, factorization.df_resid))

        def root_in(whitener: Whitener) -> np.ndarray:
            return white_meat(fit.design, whitener, self.power).products.root() * factor

        meat = white_meat(fit.design, factorization.whitener(for_meat=not self.power), self.power)
        covariance = sandwich.with_root(classical, meat.products.root() * factor)
        if meat.lacks_rows:
            covariance = self._with_high_leverage(fit, covariance)
        return sandwich.repaired_if_singular(
            fit, covariance, root_in, knows_leverage=bool(self.power)
        )

    def _with_high_leverage(self, fit: Solved, covariance: Covariance) -> Covariance:
        rows = influential_rows(fit, lambda rows: 1 - rows.leverage < NEAR_ONE)
        if moving := [row for row in rows if row.complement]:
            changes = functools.reduce(operator.add, (row.change for row in moving))
            sizes = [row.residual / row.complement**self.power for row in moving]
            covariance = covariance._replace(changes=changes.mixed(np.diag(sizes)))
        if alone := [row for row in rows if not row.complement]:
            more = f" and {counted(len(alone) - 3, 'more row')}" if len(alone) > 3 else ""
            warn(
                f"The leverage is 1 in {', '.join(row.place for row in alone[:3])}{more}, so "
                f"{self.name} errors are NaN for the coefficients that such a row alone decides. "
                "Leave the row out, or merge its level with another."
            )
            covariance = covariance.also_undefined(np.column_stack([r.whitened for r in alone]))
        return covariance

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        return [f"Standard errors are robust ({self.name}): they allow for unequal variance."]


@COVARIANCES.register
class HC1(HC0):
    name = "HC1"

    def correction(self, nobs: int, df_resid: int) -> float:
        return nobs / df_resid


@COVARIANCES.register
class HC2(HC0):
    name = "HC2"
    power = 0.5


@COVARIANCES.register
class HC3(HC0):
    name = "HC3"
    power = 1.0


class WhiteMeat(NamedTuple):
    products: CrossProducts
    lacks_rows: bool  # those whose 1 - h has cancelled in float64

    def merged(self, other: "WhiteMeat") -> "WhiteMeat":
        return WhiteMeat(self.products + other.products, self.lacks_rows or other.lacks_rows)


def white_meat(design: Design, whitener: Whitener, power: float = 0.0) -> WhiteMeat:
    def step(meat: WhiteMeat | None, block: Block) -> WhiteMeat:
        products, lacks_rows = meat or WhiteMeat(CrossProducts(whitener.rank), False)
        for rows in whitener(block):
            if power:
                complement = 1 - rows.leverage
                if (near_one := complement < NEAR_ONE).any():
                    complement[near_one], lacks_rows = np.inf, True
                np.divide(rows.residuals, complement**power, out=rows.residuals)
            products.add(sandwich.scores(rows))
        return WhiteMeat(products, lacks_rows)

    return design.fold(step, WhiteMeat.merged)
