"""Heteroskedasticity-consistent covariances (White, 1980; MacKinnon and White, 1985)."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from sumsq.covariance import sandwich
from sumsq.covariance.covariance_estimator import COVARIANCES, MeatFormula, Solved
from sumsq.covariance.leverage.high_leverage import NEAR_ONE, InfluentialRow, influential_rows
from sumsq.covariance.matrix import Covariance
from sumsq.design.design import Design
from sumsq.design.roles import Roles
from sumsq.errors import SumsqError, counted, warn
from sumsq.linalg import Block, CrossProducts, NoLeverages, WhitenedRows, Whitener, lengths
from sumsq.sources.base import Batch
from sumsq.statistics import Numeric

if TYPE_CHECKING:
    from sumsq.covariance.leverage.leverages import Leverages

_CLEAR_OF_ONE = 1e-3  # of 1 - h


@COVARIANCES.register
class HC0(sandwich.Sandwich):
    """The meat is Σ q·qᵀ·e²."""

    name = "HC0"
    power: ClassVar[float] = 0.0  # each residual is divided by this power of 1 - h

    def correction(self, nobs: Numeric, df_resid: Numeric) -> Numeric:
        return 1.0

    def meat_formula(self, roles: Roles) -> MeatFormula:
        return MeatFormula(lambda nobs, df_resid, _: self.correction(nobs, df_resid), self.power)

    def robust(self, fit: Solved, classical: Covariance) -> Covariance:
        if not (self.power and fit.design.formula.has_bar):
            return self._robust(fit, classical, None)
        from sumsq.covariance.leverage.leverages import Leverages

        try:
            return self._robust(fit, classical, Leverages.of(fit.design))
        except NoLeverages as cause:
            raise SumsqError(f'{self.name} cannot be found here: {cause}. Use cov="HC1".') from None

    def _robust(
        self, fit: Solved, classical: Covariance, leverages: "Leverages | None"
    ) -> Covariance:
        factorization = fit.factorization
        factor = math.sqrt(self.correction(factorization.nobs, factorization.df_resid))

        def root_in(whitener: Whitener) -> np.ndarray:
            return white_meat(fit.design, whitener, self.power, leverages).products.root() * factor

        # Rows that are whitened in floats serve unless some 1 - h is small, or effects share in it.
        meat = None
        if leverages is None:
            whitener = factorization.whitener(for_meat=True)
            meat = white_meat(fit.design, whitener, self.power, least=_CLEAR_OF_ONE)
        if meat is None or meat.lacks_rows:
            meat = white_meat(fit.design, factorization.whitener(), self.power, leverages)
        covariance = sandwich.with_root(classical, meat.products.root() * factor)
        if meat.lacks_rows:
            covariance = self._with_high_leverage(covariance, _high_leverage(fit, leverages))
        return sandwich.repaired_if_singular(
            fit, covariance, root_in, knows_leverage=bool(self.power)
        )

    def _with_high_leverage(self, covariance: Covariance, rows: list[InfluentialRow]) -> Covariance:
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
            directions = np.array([row.whitened for row in alone])
            covariance = covariance.also_undefined(directions.T / lengths(directions))
        return covariance

    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        return [f"Standard errors are robust ({self.name}): they allow for unequal variance."]


@COVARIANCES.register
class HC1(HC0):
    name = "HC1"

    def correction(self, nobs: Numeric, df_resid: Numeric) -> Numeric:
        return nobs / df_resid


@COVARIANCES.register
class HC2(HC0):
    name = "HC2"
    power = 0.5
    needs_leverages = True


@COVARIANCES.register
class HC3(HC0):
    name = "HC3"
    power = 1.0
    needs_leverages = True


def _high_leverage(fit: Solved, leverages: "Leverages | None") -> list[InfluentialRow]:
    if leverages is None:
        return influential_rows(fit, lambda rows: 1 - rows.leverage < NEAR_ONE)
    from sumsq.covariance.leverage.near_one import summed_again

    return summed_again(fit, leverages, lambda _, complement: complement < leverages.near_one)


class WhiteMeat(NamedTuple):
    products: CrossProducts
    lacks_rows: bool  # those whose 1 - h has cancelled in float64

    def merged(self, other: "WhiteMeat") -> "WhiteMeat":
        return WhiteMeat(self.products + other.products, self.lacks_rows or other.lacks_rows)


def white_meat(
    design: Design,
    whitener: Whitener,
    power: float = 0.0,
    leverages: "Leverages | None" = None,
    least: float = NEAR_ONE,
) -> WhiteMeat:
    """Without `leverages`, h is from the whitened rows, and 1 - h < `least` leaves a row out."""

    def adjusted(batch: Batch, block: Block) -> Iterator[tuple[WhitenedRows, bool]]:
        if leverages is None:
            for rows in whitener(block):
                yield rows, bool(power) and _adjust(rows, 1 - rows.leverage, power, least)
            return
        for rows, leverage, is_absorbed in leverages.read(whitener, batch, block):
            complement = np.where(is_absorbed, np.inf, 1 - leverage)
            yield rows, _adjust(rows, complement, power, leverages.near_one)

    def step(meat: WhiteMeat | None, batch: Batch, block: Block) -> WhiteMeat:
        products, lacks_rows = meat or WhiteMeat(CrossProducts(whitener.rank), False)
        for rows, lacks_some in adjusted(batch, block):
            products.add(sandwich.scores(rows))
            lacks_rows |= lacks_some
        return WhiteMeat(products, lacks_rows)

    return design.fold_with_batches(step, WhiteMeat.merged)


def _adjust(rows: WhitenedRows, complement: np.ndarray, power: float, least: float) -> bool:
    """Divide the residuals by a power of 1 - h, or make them 0. Says whether any became 0."""
    near_one = complement < least
    if has_some := bool(np.count_nonzero(near_one)):
        complement[near_one] = np.inf
    np.divide(rows.residuals, complement**power, out=rows.residuals)
    return has_some
