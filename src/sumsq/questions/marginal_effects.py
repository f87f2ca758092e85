"""Average marginal effects: derivatives, or differences between levels, averaged over rows."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError, listed, warn
from sumsq.formula import Factor
from sumsq.formula.algebra import ZERO
from sumsq.formula.derivative import derivative
from sumsq.formula.tree import Node
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.column_survey import column_named, typical_values
from sumsq.questions.estimates import Columns, LinearEstimates, labelled
from sumsq.questions.row_sums import (
    RowSum,
    constant_totals,
    group_totals,
    grouping_of,
    groups_in_order,
)
from sumsq.questions.term_layout import TermLayout, columns_read
from sumsq.questions.variables import Variables, as_list, for_display
from sumsq.sources.base import Batch, Labels
from sumsq.sources.levels import Level, level_text, match_levels


class _Contribution(NamedTuple):
    """One term's part in an average."""

    layout: TermLayout
    summed: RowSum
    fixed: dict[Factor, np.ndarray]  # for each category that is set, an indicator of its level
    sign: float  # -1 at the baseline of a contrast, and otherwise 1


class _Effect(NamedTuple):
    term: str
    contrast: str
    at: dict[str, Level]
    contributions: list[_Contribution]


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
    return _Contribution(layout, RowSum(tuple(nodes), varying, relevant), fixed, sign)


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


def _effects_of(
    variables: Variables, name: str, levels: Sequence[Level] | None, chosen: dict[str, list[Level]]
) -> Iterator[_Effect]:
    """A slope, or the contrasts among any `levels`, at each combination of the chosen values."""
    settable = {n: values for n, values in chosen.items() if n != name or levels is None}
    for values in itertools.product(*settable.values()):
        at = dict(zip(settable, values, strict=True))
        if levels is None:
            yield _slope(variables, name, at)
        else:
            yield from _contrasts(variables, name, chosen.get(name, levels), at)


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
    grouping = [grouping_of(variables, design, each) for each in as_list(by)] if design else []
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
    effects = [
        effect
        for name in names
        if name not in steps
        for effect in _effects_of(variables, name, discrete.get(name), chosen)
    ]
    if not effects:
        raise SumsqError("There is no slope or contrast to average. Name a predictor that varies.")

    sums = list(dict.fromkeys(each.summed for effect in effects for each in effect.contributions))
    if grouping or not all(each.is_constant for each in sums):
        totals = group_totals(fit, cast(Design, rows(True)), variables, sums, grouping)
    else:
        totals = constant_totals(sums)
    groups = groups_in_order(totals.groups, grouping, variables)
    forms = _averages(fit, effects, sums, totals.for_groups(groups))

    shown = list(itertools.product(effects, groups))
    labels = [("term", [e.term for e, _ in shown]), ("contrast", [e.contrast for e, _ in shown])]
    for k, given in enumerate(as_list(by)):
        labels.append((given, [group[k] for _, group in shown]))
    for name in (name for name in chosen if any(name in effect.at for effect in effects)):
        labels.append((name, for_display([effect.at.get(name) for effect, _ in shown])))
    return labelled(labels, LinearEstimates.of(fit, forms).columns(level))


def _averages(
    fit: Estimate, effects: list[_Effect], sums: list[RowSum], totals: PreciseMatrix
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
