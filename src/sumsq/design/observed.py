"""What the batches so far have shown about a formula's columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sumsq.design.plan import Categories, Plan
from sumsq.design.reader import Reader
from sumsq.design.spec import BOOLEAN, NO_TYPES, ColumnTypes, Spec, levels_in_order, numeric_spec
from sumsq.formula.tree import Factor
from sumsq.linalg import Cell
from sumsq.sources.base import Batch, Labels, Numbers
from sumsq.sources.batches import mixed_types
from sumsq.sources.levels import Level, level_key, of_one_type

_MOST_COUNTED = 10**6  # levels; past this, counting would take the memory that a refusal saves


class Observed(NamedTuple):
    plan: Plan
    levels: dict[Factor, set[Level]]  # those of dropped rows too
    declared: dict[Factor, list[Level]]  # the order of the levels, where a column gives one
    times: frozenset[str]  # the columns that hold dates or times
    booleans: frozenset[Factor] = frozenset()  # those among the categories
    types: ColumnTypes = NO_TYPES

    @classmethod
    def of(cls, reader: Reader, batch: Batch, plan: Plan, coded: Categories) -> "Observed":
        times, boolean_columns = {}, []
        for (name, _), column in batch.columns.items():
            if isinstance(column, Numbers) and name in reader.formula_columns:
                if column.ticks_per_day:
                    times[reader.formula_columns[name]] = column
                elif column.values.dtype.kind == "b":
                    boolean_columns.append(name)
        types = NO_TYPES
        if times or boolean_columns:
            formats = {(name, each.date_format) for name, each in times.items() if each.date_format}
            zones = {(name, each.zone) for name, each in times.items() if each.zone}
            types = ColumnTypes(frozenset(formats), frozenset(boolean_columns), frozenset(zones))
        levels, declared, booleans = {}, {}, []
        for factor, (_, found) in coded.items():
            levels[factor] = set(found)
            cells = batch.columns[reader.sources[factor]] if factor in reader.sources else None
            if isinstance(cells, Labels) and cells.declared:
                declared[factor] = list(cells.levels)
            elif not (isinstance(cells, Labels) or factor.category):
                booleans.append(factor)
        return cls(plan, levels, declared, frozenset(times), frozenset(booleans), types)

    def wider_than(self, columns: int) -> bool:
        """Whether the levels so far take the model past this many columns."""
        return bool(self.levels) and self.plan.width(self.levels) > columns

    def require_within_limit(self) -> None:
        if self.levels:
            self.plan.check_size(self.levels)

    def merged(self, other: "Observed") -> "Observed":
        """Refuses if the columns disagree in type."""
        for factor in self.plan.categories ^ other.plan.categories:
            if factor in self.booleans | other.booleans:
                raise mixed_types(factor.label, "booleans", "plain numbers")
            raise mixed_types(factor.label, "text", "plain numbers or booleans")
        for name in self.times ^ other.times:
            raise mixed_types(name, "dates", "plain numbers")
        levels = {factor: mine | other.levels[factor] for factor, mine in self.levels.items()}
        if sum(map(len, levels.values())) >= _MOST_COUNTED:
            self.plan.check_size(levels)
        declared = {
            factor: max(self.declared.get(factor, []), other.declared.get(factor, []), key=len)
            for factor in self.declared.keys() | other.declared.keys()
        }
        booleans, types = self.booleans & other.booleans, self.types.merged(other.types)
        return Observed(self.plan, levels, declared, self.times, booleans, types)

    def spec(self, cells: Iterable[Cell]) -> Spec:
        """The model's columns, given the cells that usable rows fall in."""
        if not self.levels:
            return numeric_spec(self.plan.formula, self.times, self.types)
        factors = {each.term: each.factors for each in self.plan.category_terms}
        seen: dict[Factor, set[Level]] = {factor: set() for factor in self.levels}
        for cell in cells:
            for factor, level in zip(factors[cell.term], cell.levels, strict=True):
                seen[factor].add(level)
        levels = {factor: self._levels_of(factor, keys) for factor, keys in seen.items()}
        return Spec(self.plan.formula, levels, self.times, types=self.types)

    def _levels_of(self, factor: Factor, keys: set[str]) -> Sequence[Level]:
        """The levels with these keys. One that any batch gave as text is text."""
        if factor in self.booleans:
            return BOOLEAN
        if factor.contrasts:
            return list(factor.levels)
        met = self.levels[factor]
        if values := [level for level in met if not isinstance(level, str)]:
            if len(values) < len(met) and any(isinstance(level, bool) for level in values):
                raise mixed_types(factor.label, "booleans", "text")
            by_key = dict(zip(map(level_key, values), of_one_type(values), strict=True))
            keys = {key if key in met else by_key[key] for key in keys}
        return levels_in_order(factor, keys, self.declared.get(factor, []))
