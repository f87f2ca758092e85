"""From one batch of columns to one block of numbers. A reader holds no data, so it can travel."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.date_rules import date_rules
from sumsq.design.evaluation import Evaluator, floats_of, numbers_in
from sumsq.design.plan import Plan
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError
from sumsq.formula import names_in, spell
from sumsq.formula.coding import fully_coded, possible_fully_coded
from sumsq.formula.tree import Factor, Formula, Name, Node, Product
from sumsq.formula.walk import term_factors
from sumsq.kernels import layout
from sumsq.numerics.block import Block, Cell, ColumnView, ExactBlock, Indicator, beyond_floats
from sumsq.ratios import Ratio
from sumsq.sources.base import Batch, Labels, Numbers, Use, Wanted
from sumsq.sources.batches import absent, take
from sumsq.sources.codes import compact, in_use
from sumsq.sources.factorize import factorize
from sumsq.sources.levels import level_keys

Coded = dict[Factor, tuple[np.ndarray, list[Any]]]  # each category's codes and levels in a batch


class Roles(NamedTuple):
    """The columns that a fit reads besides those of its formula, and how it reads them all."""

    weights: str | None = None
    weighting: int = layout.UNWEIGHTED
    clusters: tuple[str, ...] = ()
    order: str | None = None
    strict: bool = False  # a missing cell is an error
    exact: bool = False
    keys: tuple[str, ...] = ()  # of groups


class Reader:
    def __init__(self, formula: Formula, roles: Roles) -> None:
        self.formula, self.roles = formula, roles
        factors = term_factors(formula)
        bare = [f for f in factors if isinstance(f.expression, Name)]
        computed = [f for f in factors if not isinstance(f.expression, Name)]
        numeric = [
            name
            for f in (formula.response, *formula.offsets, *computed)
            for name in names_in(f.expression)
        ]
        numeric += [name for name in (roles.weights, roles.order) if name is not None]
        self.sources: dict[Factor, Wanted] = {}
        for factor in bare:
            (name,) = names_in(factor.expression)
            self.sources[factor] = name, self.use_of(factor, name in numeric)
        wanted = [(name, Use.NUMBER) for name in numeric] + list(self.sources.values())
        self.wanted = tuple(
            dict.fromkeys(wanted + [(name, Use.LABEL) for name in roles.clusters + roles.keys])
        )
        self.computes = bool(computed or formula.offsets) or any(len(t) > 1 for t in formula.terms)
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

    def code(self, batch: Batch, check_size: bool = True) -> tuple[Plan, Coded]:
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
        plan = self._plans[categories]
        if check_size:
            plan.check_size({factor: levels for factor, (_, levels) in coded.items()})
        return plan, coded

    def block(
        self, batch: Batch, plan: Plan, coded: Coded, skip: np.ndarray | bool = False
    ) -> Block:
        runs = self._runs(batch, plan)
        # The kernel sees only numbers, so the response carries the other columns' gaps.
        labels = [c for c in map(batch.columns.get, self.wanted) if isinstance(c, Labels)]
        gaps = [absent(column) for column in labels if column.codes.min(initial=0) < 0]
        for factor in coded:
            if isinstance(boolean := batch.columns[self.sources[factor]], Numbers):
                gaps.append(absent(boolean))
        if self.roles.order is not None:
            gaps.append(absent(numbers_in(batch, self.roles.order)))
        if (gap := functools.reduce(np.logical_or, gaps, skip)) is not False and np.any(gap):
            from sumsq.numerics.column_arithmetic import blanked

            runs[-1] = blanked(runs[-1], np.asarray(gap))
        weights = None
        if self.roles.weights is not None:
            weights = floats_of(given := numbers_in(batch, self.roles.weights))
            if beyond_floats(given.values):
                # A rounded weight moves the fit no more than rounding the response would.
                runs[-1] = runs[-1]._replace(
                    input_error=runs[-1].input_error + 2 * layout.UNIT_ROUNDOFF
                )
        indicators = indicators_of(plan, coded)
        return Block(
            batch.rows, len(runs) + 1, runs, weights, self.roles.weighting, indicators, batch
        )

    def _runs(self, batch: Batch, plan: Plan) -> list[ColumnView]:
        from sumsq.design.precise_evaluation import DecimalEvaluator, DoubleDoubleEvaluator

        evaluator = (DecimalEvaluator if self.roles.exact else DoubleDoubleEvaluator)(batch)
        runs = [evaluator.term(nodes) for nodes in (*plan.products, (plan.response,))]
        # Only an intercept can absorb a shift, and only in a column that is not split by levels.
        for j in plan.carriers - {0} if self.formula.intercept else range(1, len(runs) + 1):
            runs[j - 1] = runs[j - 1]._replace(flags=runs[j - 1].flags | layout.UNSHIFTED)
        return runs

    def exact_block(self, batch: Batch, spec: Spec) -> ExactBlock:
        from sumsq.design.exact_evaluation import EXACT, Exact, ExactEvaluator

        usable, dropped = self.screen(batch)
        if not usable.all():
            batch = take(batch, np.flatnonzero(usable))
        evaluator = ExactEvaluator(batch, self.roles.exact)
        dense = [Exact(Ratio(np.ones(batch.rows, np.int64)), EXACT)]
        dense += map(evaluator.product_of, (*spec.plan.products, (spec.plan.response,)))
        masks = dict(cell_masks(indicators_of(spec.plan, self.code(batch)[1])))
        columns = []
        for key in spec.columns:
            ratio, roughness = dense[key if isinstance(key, int) else key.carrier]
            if isinstance(key, Cell):
                ratio = Ratio(
                    np.where(masks.get(key, False), ratio.numerators, 0), ratio.denominator
                )
            columns.append(Exact(ratio, roughness))
        weights = None
        if self.roles.weights is not None:
            given = evaluator.value(Name(self.roles.weights))
            if self.roles.weighting == layout.ERRORS:
                given = evaluator.reciprocal(evaluator.multiply(given, given))
            weights = given.ratio
        return ExactBlock(
            [c.ratio for c in columns], weights, dropped, [c.roughness for c in columns]
        )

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
        plan = self.code(batch, check_size=False)[0]
        expressions = [*as_expressions(plan), plan.response]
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
        errors = self.roles.weighting == layout.ERRORS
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
        nodes += [*factors, Product(tuple(("*", f) for f in factors))] if factors[1:] else factors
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
    indicators = []
    for term, carrier, factors in plan.category_terms:
        codes, levels = coded[factors[0]]
        combinations = [(level,) for level in level_keys(levels) or [None]]
        for factor in factors[1:]:
            more, levels = coded[factor]
            count = len(levels := level_keys(levels) or [None])
            codes, present = compact(
                codes.astype(np.int64) * count + more, len(combinations) * count
            )
            combinations = [
                (*combinations[k // count], levels[k % count]) for k in present.tolist()
            ]
        cells = [Cell(carrier, term, each) for each in combinations or [(None,)]]
        indicators.append(Indicator(codes, cells))
    return indicators


def cell_masks(indicators: Sequence[Indicator]) -> Iterator[tuple[Cell, np.ndarray]]:
    for codes, cells in indicators:
        for code, cell in enumerate(cells):
            yield cell, codes == code
