"""What the batches so far have shown about a formula's columns."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sumsq.design.plan import Plan
from sumsq.design.reader import Coded, Reader
from sumsq.design.spec import BOOLEAN, Spec, baseline_first, numeric_spec, sorted_levels
from sumsq.formula import columns_of
from sumsq.formula.tree import Factor
from sumsq.numerics.block import Cell
from sumsq.sources.base import Batch, Labels, Numbers
from sumsq.sources.batches import mixed_types
from sumsq.sources.levels import level_key, of_one_type


class Observed(NamedTuple):
    plan: Plan
    levels: dict[Factor, set[Any]]  # those of dropped rows too
    declared: dict[Factor, list[Any]]
    times: set[str]
    booleans: frozenset[Factor] = frozenset()  # those among the categories

    @classmethod
    def of(cls, reader: Reader, batch: Batch, plan: Plan, coded: Coded) -> "Observed":
        columns = {f: batch.columns[reader.sources[f]] for f in coded}
        declared = {
            f: list(c.levels) for f, c in columns.items() if isinstance(c, Labels) and c.declared
        }
        times = {
            n for (n, _), c in batch.columns.items() if isinstance(c, Numbers) and c.ticks_per_day
        }
        if times:
            times &= set(columns_of(plan.formula))
        levels = {f: set(found) for f, (_, found) in coded.items()}
        booleans = frozenset([f for f, c in columns.items() if isinstance(c, Numbers)])
        return cls(plan, levels, declared, times, booleans)

    def merged(self, other: "Observed") -> "Observed":
        """Refuses before any moments are merged, if the columns disagree or grow too many."""
        for factor in self.plan.categories ^ other.plan.categories:
            if factor in self.booleans | other.booleans:
                raise mixed_types(factor.label, "booleans", "plain numbers")
            raise mixed_types(factor.label, "text", "plain numbers or booleans")
        for name in self.times ^ other.times:
            raise mixed_types(name, "dates", "plain numbers")
        levels = {factor: mine | other.levels[factor] for factor, mine in self.levels.items()}
        self.plan.check_size(levels)
        declared = {
            factor: max(self.declared.get(factor, []), other.declared.get(factor, []), key=len)
            for factor in self.declared.keys() | other.declared.keys()
        }
        return Observed(self.plan, levels, declared, self.times, self.booleans & other.booleans)

    def spec(self, cells: Iterable[Cell]) -> Spec:
        """The model's columns, given the cells that usable rows fall in."""
        if not self.levels:
            return numeric_spec(self.plan.formula, frozenset(self.times))
        factors = {each.term: each.factors for each in self.plan.category_terms}
        seen: dict[Factor, set[Any]] = {factor: set() for factor in self.levels}
        for cell in cells:
            for factor, level in zip(factors[cell.term], cell.levels, strict=True):
                seen[factor].add(level)
        levels = {factor: self._levels_of(factor, keys) for factor, keys in seen.items()}
        return Spec(self.plan.formula, levels, self.times)

    def _levels_of(self, factor: Factor, keys: set[str]) -> Sequence[Any]:
        """The levels with these keys. One that any batch gave as text is text."""
        if factor in self.booleans:
            return BOOLEAN
        texts = [level for level in self.levels[factor] if isinstance(level, str)]
        values = [level for level in self.levels[factor] if not isinstance(level, str)]
        if texts and any(isinstance(level, bool) for level in values):
            raise mixed_types(factor.label, "booleans", "text")
        by_key = dict(zip(map(level_key, values), of_one_type(values), strict=True))
        by_key |= {text: text for text in texts}
        found = sorted_levels((by_key[key] for key in keys), self.declared.get(factor, []))
        return baseline_first(factor, found)
