"""From one batch of columns to one block of numbers. A reader holds no data, so it can travel."""

import copy
import functools
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from sumsq.design.columns import floats_of, numbers_in
from sumsq.design.date_rules import date_rules
from sumsq.design.evaluation import Evaluator
from sumsq.design.indicators import cell_masks, indicators_of
from sumsq.design.needs import Needs
from sumsq.design.plan import Categories, Plan
from sumsq.design.precise_evaluation import DecimalEvaluator, DoubleDoubleEvaluator
from sumsq.design.roles import Roles, weights_in
from sumsq.design.screening import refuse_undefined, usable_rows
from sumsq.design.spec import Spec
from sumsq.formula.coding import fully_coded, possible_fully_coded
from sumsq.formula.tree import Condition, Factor, Formula
from sumsq.linalg import (
    Block,
    Cell,
    ColumnView,
    Weighting,
    beyond_floats,
    column_arithmetic,
)
from sumsq.ratios import Ratio
from sumsq.sources.base import Batch, Labels, Numbers, Use, Wanted
from sumsq.sources.batches import absent, take
from sumsq.sources.codes import in_use
from sumsq.sources.factorize import factorize

if TYPE_CHECKING:
    from sumsq.linalg.rational import ExactBlock


class Reader:
    def __init__(self, formula: Formula, roles: Roles) -> None:
        self.formula, self.roles = formula, roles
        self.needs = needs = Needs(formula, roles, self.use_of)
        self.sources, self.wanted, self.formula_columns = needs.sources, needs.wanted, needs.columns
        has_products = any(len(term) > 1 for term in formula.terms + formula.instruments)
        self.computes = bool(needs.computed or formula.offsets) or has_products
        self._plans: dict[frozenset[Factor], Plan] = {}
        self._looks_for_booleans = formula.booleans is None and bool(possible_fully_coded(formula))
        self._date_rules = [] if formula.is_fitted else list(date_rules(needs.expressions))

    def also_asking(self, columns: Iterable[Wanted]) -> "Reader":
        """A reader whose batches have these columns too. A gap in one of them drops no row."""
        wider = copy.copy(self)
        wider.wanted = tuple(dict.fromkeys([*self.wanted, *columns]))
        return wider

    def use_of(self, factor: Factor, numeric: bool) -> Use:
        return Needs.usual_use(self.formula, factor, numeric)

    def booleans_in(self, batch: Batch) -> set[Factor]:
        """The predictors that are conditions or columns of booleans, unless the formula says."""
        if self.formula.booleans is not None:
            return set(self.formula.booleans)
        columns = {factor: batch.columns[wanted] for factor, wanted in self.sources.items()}
        found = {f for f, c in columns.items() if isinstance(c, Numbers) and c.values.dtype == bool}
        computed = (factor for factor in self.needs.computed if not factor.category)
        return found | {factor for factor in computed if isinstance(factor.expression, Condition)}

    def _coded_booleans(self, batch: Batch, coded: Categories) -> Collection[Factor]:
        """The booleans that need a column for False. For the rest, 0 and 1 is the same coding."""
        if not self._looks_for_booleans:
            return self.formula.booleans or ()
        found = self.booleans_in(batch)
        return found and found & fully_coded(self.formula, found | coded.keys())

    def code(self, batch: Batch) -> tuple[Plan, Categories]:
        """Find the batch's categories, and the levels it uses."""
        for rule in self._date_rules:
            rule.check(batch)
        coded: Categories = {
            factor: in_use(column)
            for factor, wanted in self.sources.items()
            if isinstance(column := batch.columns[wanted], Labels)
        }
        for factor in self.needs.computed_categories:
            coded[factor] = in_use(Labels(*Evaluator(batch).coded(factor.expression)))
        for factor in self._coded_booleans(batch, coded):
            if factor in self.sources:
                booleans = numbers_in(batch, self.sources[factor][0])
            else:
                booleans = Evaluator(batch).truth(factor.expression)
            coded[factor] = in_use(factorize(booleans.values, booleans.missing))
        categories = frozenset(coded)
        if categories not in self._plans:
            self._plans[categories] = Plan(self.formula, categories)
        return self._plans[categories], coded

    def read(self, batch: Batch) -> Block:
        return self.block(batch, *self.code(batch))

    def block(
        self, batch: Batch, plan: Plan, coded: Categories, skip: np.ndarray | bool = False
    ) -> Block:
        """`skip` marks further rows to leave out."""
        precise = DecimalEvaluator if self.roles.exact else DoubleDoubleEvaluator
        evaluator = precise(plan.with_contrasts(batch, coded))
        predictors = [evaluator.term(nodes) for nodes in plan.products]
        response = evaluator.term((plan.response,))
        # The kernels see only numbers, so the response carries the other columns' gaps.
        gaps = functools.reduce(np.logical_or, self._other_gaps(batch, coded), skip)
        if gaps is not False and np.any(gaps):
            response = column_arithmetic.blanked(response, np.asarray(gaps))
        weights = None
        if self.roles.weights is not None:
            given = weights_in(batch, self.roles)
            weights = floats_of(given)
            if beyond_floats(given.values):
                response = column_arithmetic.with_rounded_weights(response)
        views: list[ColumnView] = [*predictors, response]
        indicators, intercept = indicators_of(plan, coded), self.formula.intercept
        return Block(
            batch.rows, len(views) + 1, views, weights, self.roles.weighting, indicators, intercept
        )

    def slopes(self, batch: Batch) -> list[ColumnView]:
        """The variables of the absorbed effects' slopes."""
        evaluator = DoubleDoubleEvaluator(batch)
        return [evaluator.term((slope.expression,)) for slope in self.formula.slopes]

    def _gaps_of(self, category: Factor, batch: Batch) -> np.ndarray | bool:
        if category in self.sources:
            return absent(batch.columns[self.sources[category]])
        return Evaluator(batch).coded(category.expression)[0] < 0

    def _other_gaps(self, batch: Batch, coded: Categories) -> Iterator[np.ndarray | bool]:
        """The missing cells of all but the dense columns: categories, clusters, times and so on."""
        for wanted in self.needs.required:
            column = batch.columns[wanted]
            if isinstance(column, Labels) and column.codes.min(initial=0) < 0:
                yield absent(column)
        for factor in coded:
            if factor not in self.sources or isinstance(
                batch.columns[self.sources[factor]], Numbers
            ):
                yield self._gaps_of(factor, batch)
        if self.roles.order is not None:
            yield absent(numbers_in(batch, self.roles.order))
        if self.needs.of_whole_model:
            yield from (gaps for _, gaps in self.needs.of_whole_model.gaps(batch))
        if self.formula.absorbed:
            for slope in self.slopes(batch):
                if np.isinf(slope.high).any():
                    Reader.screen(self, batch)  # which names the cell, if its row counts
                yield ~np.isfinite(slope.high)

    def exact_block(self, batch: Batch, spec: Spec) -> "ExactBlock":
        from sumsq.design.exact_evaluation import ExactColumn, ExactEvaluator
        from sumsq.linalg.rational import NO_ROUNDING, ExactBlock

        usable, dropped = self.screen(batch)
        if not usable.all():
            batch = take(batch, np.flatnonzero(usable))
        coded = self.code(batch)[1]
        evaluator = ExactEvaluator(spec.plan.with_contrasts(batch, coded), self.roles.exact)
        dense = [ExactColumn(Ratio(np.ones(batch.rows, np.int64)), NO_ROUNDING)]
        dense += map(evaluator.product_of, (*spec.plan.products, (spec.plan.response,)))
        masks = dict(cell_masks(indicators_of(spec.plan, coded)))
        ratios, roundings = [], []
        for key in spec.columns:
            ratio, rounding = dense[key.covariate if isinstance(key, Cell) else key]
            if isinstance(key, Cell):
                ratio = ratio._replace(
                    numerators=np.where(masks.get(key, False), ratio.numerators, 0)
                )
            ratios.append(ratio)
            roundings.append(rounding)
        weights = None
        if self.roles.weights is not None:
            if self.roles.weights_from and self.roles.exact:
                given = evaluator.value(self.roles.weights_from)
            else:
                given = evaluator.column(weights_in(batch, self.roles))
            if self.roles.weighting is Weighting.ERRORS:
                given = evaluator.reciprocal(evaluator.multiply(given, given))
            weights = given.ratio
        return ExactBlock(ratios, weights, dropped, roundings)

    def screen(self, batch: Batch) -> tuple[np.ndarray, int]:
        """The rows that count, and how many were dropped. Raise for the first impossible cell."""
        plan = self.code(batch)[0]
        usable, dropped = usable_rows(batch, self.needs, self.roles)
        refuse_undefined(batch, plan, usable)
        return usable, dropped


# A reader learns nothing from its data but plans, so repeated fits of one model may share it.
reader_for = functools.lru_cache(maxsize=32)(Reader)
