"""Average marginal effects: derivatives, or differences between levels, averaged over rows."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

from sumsq.design.design import Design
from sumsq.design.reader import Reader
from sumsq.design.spec import sorted_levels
from sumsq.errors import SumsqError, listed, unknown_name, warn
from sumsq.formula import Factor
from sumsq.formula.algebra import ZERO
from sumsq.formula.derivative import derivative
from sumsq.formula.tree import Node, Number
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.column_survey import column_named, typical_values
from sumsq.questions.estimates import Columns, LinearEstimates, labelled
from sumsq.questions.fitted_rows import FittedRows, fold_fitted_rows
from sumsq.questions.term_layout import TermLayout, cell_numbers, columns_read
from sumsq.questions.variables import Variables, as_list, for_display
from sumsq.sources.base import Batch, Labels, Use, Wanted
from sumsq.sources.codes import compact, in_use
from sumsq.sources.levels import Level, level_text, match_levels

Values = tuple[tuple[str, Level], ...]  # variables, each with its value in all the rows
Group = tuple[Level, ...]  # a level of each variable in by=


class _Sum(NamedTuple):
    """What a pass is to add up: some expressions, in each cell of some categories."""

    nodes: tuple[Node, ...]
    categories: tuple[Factor, ...]
    values: Values

    @property
    def is_constant(self) -> bool:
        return not self.categories and all(isinstance(node, Number) for node in self.nodes)


class _Contribution(NamedTuple):
    """One term's part in an average."""

    layout: TermLayout
    summed: _Sum
    fixed: dict[Factor, np.ndarray]  # for each category that is set, an indicator of its level
    sign: float  # -1 at the baseline of a contrast, and otherwise 1


class _Effect(NamedTuple):
    term: str
    contrast: str
    at: dict[str, Level]
    contributions: list[_Contribution]


class _Totals(NamedTuple):
    """A row for each group: its count of rows, and then all the sums side by side."""

    groups: list[Group]
    sums: PreciseMatrix

    def merged(self, other: "_Totals") -> "_Totals":
        groups = list(dict.fromkeys(self.groups + other.groups))
        return _Totals(groups, self.for_groups(groups) + other.for_groups(groups))

    def for_groups(self, groups: list[Group]) -> PreciseMatrix:
        places = {group: place for place, group in enumerate(self.groups)}
        zeros = PreciseMatrix.of(np.zeros((1, self.sums.floats.shape[1])))
        return PreciseMatrix.stacked([self.sums, zeros]).take([places.get(g, -1) for g in groups])


def _contribution(
    variables: Variables,
    layout: TermLayout,
    nodes: Sequence[Node],
    values: Mapping[str, Level],
    sign: float,
) -> _Contribution:
    """A category that is set needs no new sums, so its levels cost one pass between them."""
    fixed = {}
    for factor, coding in layout.codings.items():
        if factor.label in values:
            (place,) = match_levels([values[factor.label]], variables.spec.levels[factor])
            fixed[factor] = np.eye(1, len(coding), place)[0]
    varying = tuple(factor for factor in layout.codings if factor not in fixed)
    read = columns_read([*nodes, *(factor.expression for factor in varying)])
    relevant = tuple((name, value) for name, value in values.items() if name in read)
    return _Contribution(layout, _Sum(tuple(nodes), varying, relevant), fixed, sign)


def _has_slope(variables: Variables, name: str) -> bool:
    nodes = (node for layout in variables.layouts for node in layout.products)
    return any(derivative(node, variables.columns[name]) != ZERO for node in nodes)


def _slope(variables: Variables, name: str, at: dict[str, Level]) -> _Effect:
    contributions = []
    for layout in variables.layouts:
        nodes = [derivative(node, variables.columns[name]) for node in layout.products]
        if any(node != ZERO for node in nodes):
            contributions.append(_contribution(variables, layout, nodes, at, 1.0))
    return _Effect(name, "slope", at, contributions)


def _contrasts(
    variables: Variables, name: str, levels: Sequence[Level], at: dict[str, Level]
) -> list[_Effect]:
    """Each level less the first."""

    def reads(layout: TermLayout) -> bool:
        nodes = [*layout.products, *(factor.expression for factor in layout.codings)]
        return name in columns_read(nodes) or name in (factor.label for factor in layout.codings)

    def contributions(level: Level, sign: float) -> list[_Contribution]:
        values, layouts = at | {name: level}, filter(reads, variables.layouts)
        return [_contribution(variables, each, each.products, values, sign) for each in layouts]

    baseline, first = contributions(levels[0], -1.0), level_text(levels[0])
    return [
        _Effect(name, f"{level_text(level)} - {first}", at, contributions(level, 1.0) + baseline)
        for level in levels[1:]
    ]


def _groups_in(
    batch: Batch, by: Sequence[Wanted | str], reader: Reader
) -> tuple[np.ndarray, list[Group]]:
    """Each row's group, and the groups. A missing cell is the level None."""
    codes = np.zeros(batch.rows, np.intp)
    groups: list[Group] = [()]
    for each in by:
        if isinstance(each, str):
            own, levels = next(c for f, c in reader.code(batch)[1].items() if f.label == each)
        else:
            column = cast(Labels, batch.columns[each])
            own, levels = in_use(column)
            own, levels = np.where(column.codes < 0, len(levels), own), [*levels, None]
        codes, present = compact(
            codes.astype(np.int64) * len(levels) + own, len(groups) * len(levels)
        )
        groups = [(*groups[k // len(levels)], levels[k % len(levels)]) for k in present.tolist()]
    return codes, groups


def _totals(
    fit: Estimate, design: Design, variables: Variables, sums: list[_Sum], by: list[Wanted | str]
) -> _Totals:
    reader, spec = design.reader, fit.spec

    @np.errstate(all="ignore")
    def measure(rows: FittedRows) -> _Totals:
        batch = rows.batch
        group_codes, groups = _groups_in(batch, by, reader) if by else (None, [()])
        leading = [] if group_codes is None else [group_codes]
        first = np.zeros(batch.rows, np.int8)
        coded = {}
        if any(each.categories for each in sums):
            coded = {factor.label: each for factor, each in reader.code(batch)[1].items()}

        def counts(cells: np.ndarray | None, count: int) -> PreciseMatrix:
            found = np.array([batch.rows]) if cells is None else np.bincount(cells, None, count)
            return PreciseMatrix.of(found[:, None])

        found, evaluators = [counts(group_codes, len(groups))], {}
        for nodes, categories, values in sums:
            if values not in evaluators:
                columns = {name: Labels(first, [value]) for name, value in values}
                evaluators = {values: variables.evaluator(variables.with_values(batch, columns))}
            evaluator, codes = evaluators[values], list(leading)
            for factor in categories:
                is_changed = dict(values).keys() & columns_read([factor.expression])
                own = evaluator.coded(factor.expression) if is_changed else coded[factor.label]
                codes.append(variables.codes_of(factor, *own))
            shape = [len(groups)] * len(leading) + [len(spec.levels[f]) for f in categories]
            cells, count = cell_numbers(codes, shape)
            for node in nodes:
                if isinstance(node, Number):
                    total = counts(cells, count) * PreciseMatrix.of_fractions([{0: node.value}], 1)
                else:
                    total = PreciseMatrix.sums_by_key(evaluator.value(node), cells, count)
                found.append(total.reshaped(len(groups)))
        return _Totals(groups, PreciseMatrix.side_by_side(found))

    also = [each for each in by if not isinstance(each, str)]
    return fold_fitted_rows(fit, design, measure, _Totals.merged, also)


def _grouping(variables: Variables, design: Design, given: Any) -> Wanted | str:
    """The label of one of the model's categories, or else a column to read."""
    if (name := variables.find(given)) in variables.categories:
        return str(name)
    if not isinstance(given, str) or design.source.find(given) is None:
        raise unknown_name(given, design.source.names)
    return given, Use.CATEGORY


def _in_order(groups: list[Group], by: list[Wanted | str], variables: Variables) -> list[Group]:
    ranks = []
    for each, found in zip(by, map(set, zip(*groups, strict=True)), strict=True):
        levels = sorted_levels(found - {None})
        places = match_levels(
            levels, variables.levels_of(each) if isinstance(each, str) else levels
        )
        ranks.append(dict(zip(levels, places, strict=True)) | {None: max(places, default=0) + 1})

    def position(group: Group) -> list[int]:
        return [rank[level] for rank, level in zip(ranks, group, strict=True)]

    return sorted(groups, key=position)


def _discrete_levels(fit: Estimate, design: Design, names: list[str]) -> dict[str, Sequence[Level]]:
    """The levels of those of the columns `names` that hold booleans or text."""

    def kinds(batch: Batch) -> dict[str, Sequence[Level]]:
        found: dict[str, Sequence[Level]] = {}
        for name in names:
            column = column_named(batch, name)
            if isinstance(column, Labels) or column.values.dtype == bool:
                found[name] = [] if isinstance(column, Labels) else [False, True]
        return found

    levels = design.of_sample_batch(kinds)
    if texts := [name for name, known in levels.items() if not known]:
        levels |= typical_values(fit, design, texts)
    return levels


def slopes(
    fit: Estimate,
    rows: Callable[[bool], Design | None],
    of: Any,
    by: Any,
    at: Mapping[str, Any] | None,
    level: float,
) -> Columns:
    """Every used row counts once. `at` gives every row the same values, as Stata's margins does.

    `rows` gives the design. Unless it is told that they are needed, it may give None.
    """
    fit.require_errors("marginal effects")
    variables = Variables(fit.spec, fit.settings.roles.exact)
    every = dict.fromkeys([*variables.numeric, *variables.categories])
    names = [variables.name_of(name) for name in (every if of is None else as_list(of))]
    chosen = variables.chosen_values(at)
    design = rows(bool(as_list(by)))
    grouping = [_grouping(variables, design, each) for each in as_list(by)] if design else []
    discrete = {name: variables.levels_of(name) for name in names if name in variables.categories}
    if design and (columns := [name for name in names if name not in discrete]):
        discrete |= _discrete_levels(fit, design, columns)

    if steps := [n for n in names if n not in discrete and not _has_slope(variables, n)]:
        message = (
            f"The model changes with {listed(steps)} only in steps, so there is no slope. To "
            "compare the steps, make them a category, as in C(x > 5), and name that."
        )
        if of is not None or steps == names:
            raise SumsqError(message)
        warn(message)
    effects = []
    for name in (name for name in names if name not in steps):
        others = {n: values for n, values in chosen.items() if n != name or n not in discrete}
        for values in itertools.product(*others.values()):
            setting = dict(zip(others, values, strict=True))
            if name in discrete:
                effects += _contrasts(variables, name, chosen.get(name, discrete[name]), setting)
            else:
                effects.append(_slope(variables, name, setting))
    if not effects:
        raise SumsqError("There is no slope or contrast to average. Name a predictor that varies.")

    sums = list(dict.fromkeys(each.summed for effect in effects for each in effect.contributions))
    if grouping or not all(each.is_constant for each in sums):
        totals = _totals(fit, cast(Design, rows(True)), variables, sums, grouping)
    else:  # all rows give the same, so one stands for them
        numbers = [Fraction(1), *(cast(Number, node).value for each in sums for node in each.nodes)]
        one_row = dict(enumerate(numbers))
        totals = _Totals([()], PreciseMatrix.of_fractions([one_row], len(one_row)))
    groups = _in_order(totals.groups, grouping, variables)
    forms = _averages(fit, effects, sums, totals.for_groups(groups))

    shown = list(itertools.product(effects, groups))
    labels = [("term", [e.term for e, _ in shown]), ("contrast", [e.contrast for e, _ in shown])]
    for k, given in enumerate(as_list(by)):
        labels.append((given, [group[k] for _, group in shown]))
    for name in (name for name in chosen if any(name in effect.at for effect in effects)):
        labels.append((name, for_display([effect.at.get(name) for effect, _ in shown])))
    return labelled(labels, LinearEstimates.of(fit, forms).columns(level))


def _averages(
    fit: Estimate, effects: list[_Effect], sums: list[_Sum], totals: PreciseMatrix
) -> PreciseMatrix:
    """A row for each effect and group."""
    spec, own, start = fit.spec, {}, 1
    for each in sums:
        cells = math.prod(len(spec.levels[factor]) for factor in each.categories)
        own[each] = totals.columns(range(start, start + len(each.nodes) * cells))
        start += len(each.nodes) * cells
    rows = []
    for effect in effects:
        forms = PreciseMatrix.of(np.zeros((len(totals), len(spec.columns))))
        for layout, summed, fixed, sign in effect.contributions:
            places, weights = layout.places.ravel(), layout.weights(own[summed], fixed)
            so_far = forms.columns(places)
            forms.put(places, so_far + weights if sign > 0 else so_far - weights)
        rows.append(forms / totals.columns([0]))
    return PreciseMatrix.stacked(rows)
