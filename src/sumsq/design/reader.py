"""From one batch of columns to one block of numbers. A reader holds no data, so it can travel."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sumsq.design.date_rules import date_rules
from sumsq.design.evaluation import Evaluator, floats_of, numbers_in
from sumsq.design.plan import Plan
from sumsq.design.precise_evaluation import DecimalEvaluator, DoubleDoubleEvaluator
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError
from sumsq.formula import names_in, spell
from sumsq.formula.coding import fully_coded, possible_fully_coded
from sumsq.formula.tree import Factor, Formula, Name, Node, Product
from sumsq.formula.walk import read_as_text, term_factors
from sumsq.linalg import (
    Block,
    Cell,
    ColumnView,
    Indicator,
    Weighting,
    beyond_floats,
    column_arithmetic,
)
from sumsq.ratios import Ratio
from sumsq.sources.base import Batch, Labels, Numbers, Use, Wanted
from sumsq.sources.batches import absent, take
from sumsq.sources.codes import compact, in_use
from sumsq.sources.factorize import factorize
from sumsq.sources.levels import Level, level_keys

if TYPE_CHECKING:
    from sumsq.linalg.rational import ExactBlock

Coded = dict[Factor, tuple[np.ndarray, list[Level]]]  # each category's codes and levels in a batch


class Roles(NamedTuple):
    """The columns that a fit reads besides those of its formula, and how it reads them all."""

    weights: str | None = None
    weighting: Weighting = Weighting.NONE
    clusters: tuple[str, ...] = ()
    order: str | None = None
    strict: bool = False  # a missing cell is an error
    exact: bool = False
    keys: tuple[str, ...] = ()  # of groups
    panel: str | None = None  # the units that are each observed over time
    drops_singletons: bool = True
    complete: tuple[str, ...] = ()  # other columns whose missing cells drop a row

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that are read as labels."""
        return self.clusters + self.keys + (() if self.panel is None else (self.panel,))


def described(role: str) -> str:
    """A role's column for a sentence. One that was given as values is named by its keyword."""
    return f"the values of {role}" if role.endswith("=") else repr(role)


class Reader:
    def __init__(self, formula: Formula, roles: Roles) -> None:
        self.formula, self.roles = formula, roles
        factors = term_factors(formula)
        bare = [f for f in factors if isinstance(f.expression, Name)]
        computed = [f for f in factors if not isinstance(f.expression, Name)]
        numeric = [
            name
            for f in (formula.response, *formula.offsets, *computed, *formula.slopes)
            for name in names_in(f.expression)
        ]
        numeric += [name for name in (roles.weights, roles.order) if name is not None]
        leading = read_as_text(formula)

        def as_wanted(name: str, use: Use) -> Wanted:
            return name, Use.LEADING if use is Use.NUMBER and name in leading else use

        self.sources: dict[Factor, Wanted] = {}
        for factor in bare:
            (name,) = names_in(factor.expression)
            self.sources[factor] = as_wanted(name, self.use_of(factor, name in numeric))
        wanted = [as_wanted(name, Use.NUMBER) for name in numeric] + list(self.sources.values())
        wanted += [(name, Use.LABEL) for name in (*formula.effect_columns, *roles.labels)]
        self.wanted = tuple(dict.fromkeys(wanted + [(name, Use.AUTO) for name in roles.complete]))
        has_products = any(len(term) > 1 for term in formula.terms + formula.instruments)
        self.computes = bool(computed or formula.offsets) or has_products
        self._plans: dict[frozenset[Factor], Plan] = {}
        self._looks_for_booleans = formula.booleans is None and bool(possible_fully_coded(formula))
        self._date_rules = [] if formula.is_fitted else date_rules(formula)

    def use_of(self, factor: Factor, numeric: bool) -> Use:
        if factor.category:
            return Use.CATEGORY
        if factor in self.formula.categories:
            return Use.LABEL
        return Use.NUMBER if numeric or factor in (self.formula.booleans or ()) else Use.AUTO

    def _booleans(self, batch: Batch, coded: Coded) -> Collection[Factor]:
        """The booleans that need a column for False. For the rest, 0 and 1 is the same coding."""
        if not self._looks_for_booleans:
            return self.formula.booleans or ()
        found = {
            factor
            for factor, wanted in self.sources.items()
            if isinstance(column := batch.columns[wanted], Numbers) and column.values.dtype == bool
        }
        return found and found & fully_coded(self.formula, found | coded.keys())

    def code(self, batch: Batch) -> tuple[Plan, Coded]:
        """Find the batch's categories, and the levels it uses."""
        coded: Coded = {
            factor: in_use(column)
            for factor, wanted in self.sources.items()
            if isinstance(column := batch.columns[wanted], Labels)
        }
        for factor in self._booleans(batch, coded):
            numbers = numbers_in(batch, self.sources[factor][0])
            coded[factor] = in_use(factorize(numbers.values, numbers.missing))
        for rule in self._date_rules:
            rule.check(batch)
        categories = frozenset(coded)
        if categories not in self._plans:
            self._plans[categories] = Plan(self.formula, categories)
        return self._plans[categories], coded

    def read(self, batch: Batch) -> Block:
        return self.block(batch, *self.code(batch))

    def block(
        self, batch: Batch, plan: Plan, coded: Coded, skip: np.ndarray | bool = False
    ) -> Block:
        """`skip` marks further rows to leave out."""
        evaluator = DecimalEvaluator(batch) if self.roles.exact else DoubleDoubleEvaluator(batch)
        predictors = [evaluator.term(nodes) for nodes in plan.products]
        response = evaluator.term((plan.response,))
        # The kernels see only numbers, so the response carries the other columns' gaps.
        gaps = functools.reduce(np.logical_or, self._other_gaps(batch, coded), skip)
        if gaps is not False and np.any(gaps):
            response = column_arithmetic.blanked(response, np.asarray(gaps))
        weights = None
        if self.roles.weights is not None:
            given = numbers_in(batch, self.roles.weights)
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

    def _other_gaps(self, batch: Batch, coded: Coded) -> Iterator[np.ndarray | bool]:
        """The missing cells of all but the dense columns: categories, clusters, times and so on."""
        for wanted in self.wanted:
            column = batch.columns[wanted]
            if isinstance(column, Labels) and column.codes.min(initial=0) < 0:
                yield absent(column)
        for factor in coded:
            if isinstance(boolean := batch.columns[self.sources[factor]], Numbers):
                yield absent(boolean)
        if self.roles.order is not None:
            yield absent(numbers_in(batch, self.roles.order))
        for name in self.roles.complete:
            yield absent(batch.columns[name, Use.AUTO])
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
        evaluator = ExactEvaluator(batch, self.roles.exact)
        dense = [ExactColumn(Ratio(np.ones(batch.rows, np.int64)), NO_ROUNDING)]
        dense += map(evaluator.product_of, (*spec.plan.products, (spec.plan.response,)))
        masks = dict(cell_masks(indicators_of(spec.plan, self.code(batch)[1])))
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
            given = evaluator.value(Name(self.roles.weights))
            if self.roles.weighting is Weighting.ERRORS:
                given = evaluator.reciprocal(evaluator.multiply(given, given))
            weights = given.ratio
        return ExactBlock(ratios, weights, dropped, roundings)

    def screen(self, batch: Batch) -> tuple[np.ndarray, int]:
        """The rows that count, and how many were dropped. Raise for the first impossible cell."""
        counts = np.ones(batch.rows, bool)
        if self.roles.weights is not None:
            counts = self._screen_weights(batch, self.roles.weights)
        usable = counts.copy()
        for name, use in self.wanted:
            usable &= np.logical_not(gaps := absent(batch.columns[name, use]))
            if self.roles.strict and (gaps & counts).any():
                raise SumsqError(
                    f"Column {name!r} has a missing cell in {_first(batch, gaps & counts)}. "
                    'Fill it in, or pass missing="drop" to leave such rows out.'
                )
        plan = self.code(batch)[0]
        slopes = [slope.expression for slope in self.formula.slopes]
        expressions = [*as_expressions(plan), plan.response, *slopes]
        evaluator = Evaluator(batch)
        names = dict.fromkeys(name for node in expressions for name in names_in(node))
        for node in (*map(Name, names), *expressions):
            with np.errstate(all="ignore"):
                wrong = usable & ~np.isfinite(evaluator.value(node))
            if wrong.any():
                raise _not_finite(node, evaluator, wrong)
        return usable, int(counts.sum() - usable.sum())

    def _screen_weights(self, batch: Batch, name: str) -> np.ndarray:
        weights = floats_of(numbers_in(batch, name))
        errors = self.roles.weighting is Weighting.ERRORS
        if (wrong := (weights <= 0 if errors else weights < 0) | (weights == np.inf)).any():
            rule = (
                "y_err must be finite and above 0"
                if errors
                else "Weights must be finite and not negative"
            )
            raise SumsqError(
                f"{rule}, but {name!r} is {weights[wrong][0]} in {_first(batch, wrong)}. "
                "Correct the cell, or make it missing to leave the row out."
            )
        return weights != 0


# A reader learns nothing from its data but plans, so repeated fits of one model may share it.
reader_for = functools.lru_cache(maxsize=32)(Reader)


def as_expressions(plan: Plan) -> list[Node]:
    """The dense predictors, each preceded by its factors."""
    nodes: list[Node] = []
    for factors in plan.products:
        nodes += factors
        if len(factors) > 1:
            nodes.append(Product(tuple(("*", factor) for factor in factors)))
    return nodes


def _first(batch: Batch, rows: np.ndarray) -> str:
    return batch.locate(int(np.argmax(rows)))


def _not_finite(node: Node, evaluator: Evaluator, wrong: np.ndarray) -> SumsqError:
    place = _first(evaluator.batch, wrong)
    if isinstance(node, Name):
        return SumsqError(
            f"Column {node.name!r} holds infinity in {place}, or a number too large for float64. "
            "Correct the cell, or make it missing (NaN) to leave the row out."
        )
    cells = ", ".join(f"{n} = {evaluator.value(Name(n))[wrong][0]:g}" for n in names_in(node))
    return SumsqError(
        f"{spell(node)} is undefined or infinite in {place}, where {cells}. "
        "Leave the row out, rescale the column, or change the formula."
    )


def indicators_of(plan: Plan, coded: Coded) -> list[Indicator]:
    """For each term with categories, the combinations of levels in a batch and each row's."""
    indicators = []
    for term, covariate, factors in plan.category_terms:
        # A column that is all missing has no levels, and its rows are left out: None stands in.
        codes, levels = coded[factors[0]]
        combinations = [(key,) for key in level_keys(levels) or [None]]
        for factor in factors[1:]:
            more_codes, levels = coded[factor]
            keys = level_keys(levels) or [None]
            pairs = codes.astype(np.int64) * len(keys) + more_codes
            codes, present = compact(pairs, len(combinations) * len(keys))
            places = (divmod(pair, len(keys)) for pair in present.tolist())
            combinations = [(*combinations[earlier], keys[key]) for earlier, key in places]
        cells = [Cell(covariate, term, each) for each in combinations or [(None,)]]
        indicators.append(Indicator(codes, cells))
    return indicators


def cell_masks(indicators: Sequence[Indicator]) -> Iterator[tuple[Cell, np.ndarray]]:
    for codes, cells in indicators:
        for code, cell in enumerate(cells):
            yield cell, codes == code


def dummy_column(block: Block, cell: Cell) -> ColumnView:
    """One cell's column, spelled out."""
    ((codes, cells),) = (each for each in block.indicators if each.cells[0].term == cell.term)
    mask = codes == cells.index(cell) if cell in cells else np.zeros(block.rows, bool)
    if not cell.covariate:
        return ColumnView(mask)
    covariate = block.views[cell.covariate - 1]
    keeps = mask | ~np.isfinite(covariate.high)  # a missing cell drops its row at every level
    low = None if covariate.low is None else np.where(keeps, covariate.low, 0)
    return covariate._replace(high=np.where(keeps, covariate.high, 0), low=low)
