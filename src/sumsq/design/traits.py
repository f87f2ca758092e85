"""What the batches so far have shown about a formula's columns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sumsq.core.block import Cell
from sumsq.design.plan import Plan
from sumsq.design.reader import Coded, Reader
from sumsq.design.spec import Spec, baseline_first, numeric_spec, sorted_levels
from sumsq.errors import SumsqError
from sumsq.formula import columns_of
from sumsq.formula.tree import Factor
from sumsq.sources.base import Batch, Labels, Numbers


class Traits(NamedTuple):
    plan: Plan
    levels: dict[Factor, set[Any]]  # those of dropped rows too
    declared: dict[Factor, list[Any]]
    times: set[str]

    @classmethod
    def of(cls, reader: Reader, batch: Batch, plan: Plan, coded: Coded) -> "Traits":
        columns = {f: batch.columns[reader.sources[f]] for f in coded}
        declared = {
            f: list(c.levels) for f, c in columns.items() if isinstance(c, Labels) and c.declared
        }
        times = {
            n for (n, _), c in batch.columns.items() if isinstance(c, Numbers) and c.ticks_per_day
        }
        if times:
            times &= set(columns_of(plan.formula))
        return cls(plan, {f: set(levels) for f, (_, levels) in coded.items()}, declared, times)

    def merged(self, other: "Traits") -> "Traits":
        """Refuses before any moments are merged, if the columns disagree or grow too many."""
        changed = [(f.label, "text") for f in self.plan.categories ^ other.plan.categories]
        for name, kind in changed + [(name, "dates") for name in self.times ^ other.times]:
            raise SumsqError(
                f"Column {name!r} holds {kind} in some batches and plain numbers in others. "
                "Give it one type throughout."
            )
        levels = {factor: mine | other.levels[factor] for factor, mine in self.levels.items()}
        self.plan.check_size(levels)
        declared = {
            factor: max(self.declared.get(factor, []), other.declared.get(factor, []), key=len)
            for factor in self.declared.keys() | other.declared.keys()
        }
        return Traits(self.plan, levels, declared, self.times)

    def spec(self, cells: Iterable[Cell]) -> Spec:
        """The model's columns, given the cells that usable rows fall in."""
        if not self.levels:
            return numeric_spec(self.plan.formula, frozenset(self.times))
        factors = {each.term: each.factors for each in self.plan.category_terms}
        seen: dict[Factor, set[Any]] = {factor: set() for factor in self.levels}
        for cell in cells:
            for factor, level in zip(factors[cell.term], cell.levels, strict=True):
                seen[factor].add(level)
        levels = {
            factor: baseline_first(factor, sorted_levels(found, self.declared.get(factor, [])))
            for factor, found in seen.items()
        }
        return Spec(self.plan.formula, levels, self.times)
