"""The sums over the fitted rows that marginal effects average, in one pass for all groups."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

from sumsq.design.design import Design
from sumsq.design.spec import sorted_levels
from sumsq.errors import unknown_name
from sumsq.formula import Factor
from sumsq.formula.function_registry import Coded
from sumsq.formula.tree import Node, Number
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.column_survey import categories_in
from sumsq.questions.fitted_rows import FittedRows, fold_fitted_rows
from sumsq.questions.term_layout import cell_numbers, columns_read
from sumsq.questions.variables import Variables
from sumsq.sources.base import Batch, Labels, Use, Wanted
from sumsq.sources.codes import compact, in_use
from sumsq.sources.levels import Level, match_levels

Values = tuple[tuple[str, Level], ...]  # variables, each with its value in all the rows
Group = tuple[Level, ...]  # a level of each variable in by=


class RowSum(NamedTuple):
    """What a pass is to add up: some expressions, in each cell of some categories."""

    nodes: tuple[Node, ...]
    categories: tuple[Factor, ...]
    values: Values

    @property
    def is_constant(self) -> bool:
        return not self.categories and all(isinstance(node, Number) for node in self.nodes)


class GroupTotals(NamedTuple):
    """A row for each group: its count of rows, and then all the sums side by side."""

    groups: list[Group]
    sums: PreciseMatrix

    def merged(self, other: "GroupTotals") -> "GroupTotals":
        groups = list(dict.fromkeys(self.groups + other.groups))
        return GroupTotals(groups, self.for_groups(groups) + other.for_groups(groups))

    def for_groups(self, groups: list[Group]) -> PreciseMatrix:
        places = {group: place for place, group in enumerate(self.groups)}
        zeros = PreciseMatrix.of(np.zeros((1, self.sums.floats.shape[1])))
        return PreciseMatrix.stacked([self.sums, zeros]).take([places.get(g, -1) for g in groups])


def constant_totals(sums: list[RowSum]) -> GroupTotals:
    """Where all rows give the same, one stands for them."""
    numbers = [Fraction(1), *(cast(Number, node).value for each in sums for node in each.nodes)]
    return GroupTotals([()], PreciseMatrix.of_fractions([dict(enumerate(numbers))], len(numbers)))


def _groups_in(
    batch: Batch, by: Sequence[Wanted | str], categories: Mapping[str, Coded]
) -> tuple[np.ndarray, list[Group]]:
    """Each row's group, and the groups. A missing cell is the level None."""
    codes = np.zeros(batch.rows, np.intp)
    groups: list[Group] = [()]
    for each in by:
        if isinstance(each, str):
            own, levels = categories[each]
        else:
            column = cast(Labels, batch.columns[each])
            own, levels = in_use(column)
            own, levels = np.where(column.codes < 0, len(levels), own), [*levels, None]
        codes, present = compact(
            codes.astype(np.int64) * len(levels) + own, len(groups) * len(levels)
        )
        groups = [(*groups[k // len(levels)], levels[k % len(levels)]) for k in present.tolist()]
    return codes, groups


def group_totals(
    fit: Estimate, design: Design, variables: Variables, sums: list[RowSum], by: list[Wanted | str]
) -> GroupTotals:
    reader, spec = design.reader, fit.spec

    @np.errstate(all="ignore")
    def measure(rows: FittedRows) -> GroupTotals:
        batch = rows.batch
        coded = categories_in(batch, reader) if by or any(s.categories for s in sums) else {}
        group_codes, groups = _groups_in(batch, by, coded) if by else (None, [()])
        leading = [] if group_codes is None else [group_codes]
        first = np.zeros(batch.rows, np.int8)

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
        return GroupTotals(groups, PreciseMatrix.side_by_side(found))

    also = [each for each in by if not isinstance(each, str)]
    return fold_fitted_rows(fit, design, measure, GroupTotals.merged, also)


def grouping_of(variables: Variables, design: Design, given: Any) -> Wanted | str:
    """The label of one of the model's categories, or else a column to read."""
    if (name := variables.find(given)) in variables.categories:
        return str(name)
    if not isinstance(given, str) or design.source.find(given) is None:
        raise unknown_name(given, design.source.names)
    return given, Use.CATEGORY


def groups_in_order(
    groups: list[Group], by: list[Wanted | str], variables: Variables
) -> list[Group]:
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
