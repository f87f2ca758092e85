"""A formula with its levels: the names and meaning of a model's columns, with no rows."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.design.plan import Plan
from sumsq.errors import SumsqError, listed
from sumsq.formula import names_in
from sumsq.formula.assembly import column_factor
from sumsq.formula.coding import possible_fully_coded
from sumsq.formula.contrasts import CONTRASTS
from sumsq.formula.function_registry import Basis, Classifier, is_call_of, transform_of
from sumsq.formula.spelling import factor_text
from sumsq.formula.tree import Call, Factor, Formula, Name, Node, Scalar
from sumsq.linalg import Cell, ColumnKey, Provenance
from sumsq.sources.levels import Level, level_key, level_keys, match_levels

# The levels of a boolean, even if the rows have one only. Other categories' levels are lists.
BOOLEAN = (False, True)


class ColumnTypes(NamedTuple):
    """What the fitted rows showed of their columns, beyond levels and times."""

    date_formats: frozenset[tuple[str, str]] = frozenset()  # of the times that were text
    booleans: frozenset[str] = frozenset()  # however they are coded
    zones: frozenset[tuple[str, str]] = frozenset()  # of the times that had one

    def merged(self, other: "ColumnTypes") -> "ColumnTypes":
        return ColumnTypes(
            date_formats=self.date_formats | other.date_formats,
            booleans=self.booleans & other.booleans,
            zones=self.zones | other.zones,
        )


NO_TYPES = ColumnTypes()


class _Choice(NamedTuple):
    """One of the columns that a factor gives a term: a level's indicator, or numbers."""

    name: str
    level: Level = None  # its key
    numbers: Node | None = None


class Spec:
    """`levels` lists each category's levels, baseline first. `times` names the time columns.

    Its columns are the predictors. In the spec `with_instruments`, the instruments follow them.
    """

    def __init__(
        self,
        formula: Formula,
        levels: Mapping[Factor, Sequence[Level]],
        times: Collection[str],
        has_instruments: bool = False,
        types: ColumnTypes = NO_TYPES,
    ) -> None:
        self.booleans = frozenset(factor for factor in levels if levels[factor] == BOOLEAN)
        if self.booleans or possible_fully_coded(formula) - levels.keys():
            formula = dataclasses.replace(formula, booleans=self.booleans)
        self.formula, self.levels, self.times = formula, levels, sorted(times)
        self.plan = Plan(formula, frozenset(levels))
        self.plan.check_size(levels)
        self.types = types
        self._terms = formula.terms + (formula.instruments if has_instruments else ())
        self.contrasts = self.plan.coding[: len(self._terms)]
        self._name_columns()
        # The keys of the columns and then the response. Absorbing effects makes each one dense.
        dense = range(1, len(self.names) + 1)
        self.columns: list[ColumnKey] = [*(dense if formula.absorbed else self.plan_columns), -1]
        self._with_instruments: Spec | None = None
        if formula.instruments and not has_instruments:
            self._with_instruments = Spec(formula, levels, times, has_instruments=True)

    @property
    def with_instruments(self) -> "Spec":
        return self._with_instruments or self

    def _name_columns(self) -> None:
        plan, has_intercept = self.plan, self.formula.intercept
        self.names = ["Intercept"] if has_intercept else []
        self.plan_columns: list[ColumnKey] = [0] if has_intercept else []  # in the plan's blocks
        self.term_columns: list[range] = []
        for number, term in enumerate(self._terms):
            first = len(self.names)
            choices = [
                self._choices(number, factor, contrast)
                for factor, contrast in zip(term, self.contrasts[number], strict=True)
            ]
            for backwards in itertools.product(*reversed(choices)):  # R varies the first fastest
                chosen = backwards[::-1]
                self.names.append(":".join(each.name for each in chosen))
                cell = tuple(each.level for each in chosen if each.numbers is None)
                place = plan.places[number, tuple(each.numbers for each in chosen if each.numbers)]
                self.plan_columns.append(Cell(place, number, cell) if cell else place)
            self.term_columns.append(range(first, len(self.names)))

    def _choices(self, term: int, factor: Factor, contrast: bool) -> list[_Choice]:
        label, columns = factor.label, self.plan.dense_columns(term, factor)
        if columns is not None:
            suffixes = [""]
            if factor.contrasts:
                suffixes = CONTRASTS[factor.contrasts].suffixes(factor.levels)
            elif is_call_of(factor.expression, Basis):
                suffixes = [f"[{k + 1}]" for k in range(len(columns))]
            named = zip(suffixes, columns, strict=True)
            return [_Choice(label + suffix, numbers=node) for suffix, node in named]
        if contrast and factor in self.booleans:
            return [_Choice(label, level_key(True))]
        names = [f"{label}[{level}]" for level in self.levels[factor]]
        left_out = len(self.baselines(factor)) if contrast else 0
        return list(map(_Choice, names, level_keys(self.levels[factor])))[left_out:]

    def baselines(self, factor: Factor) -> Sequence[Level]:
        """The levels that a contrast has no column for: one, unless i() names several."""
        return self.levels[factor][: len(factor.references) or 1]

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether the dense columns are just the predictors, as they are."""
        plain = [(Name(name),) for name in self.predictors]
        return self.plan.products == plain and not (
            self.levels or self.times or self.formula.offsets or self.formula.has_bar
        )

    @functools.cached_property
    def provenance(self) -> Provenance:
        count, terms = len(self.names), self._terms
        numeric = [[f.expression for f in term if f not in self.levels] for term in terms]
        computed = [len(nodes) > 1 or not all(type(n) is Name for n in nodes) for nodes in numeric]
        operands = {
            Name(name)
            for nodes in itertools.compress(numeric, computed)
            for node in nodes
            for name in names_in(node)
        }
        provenance = Provenance(np.zeros(count, bool), np.zeros(count, bool), np.arange(count))
        main_effects: dict[Node, int] = {}  # terms come smallest first
        for number, (nodes, columns) in enumerate(zip(numeric, self.term_columns, strict=True)):
            provenance.is_computed[columns] = computed[number]
            if computed[number] or not nodes:
                continue
            provenance.is_operand[columns] = nodes[0] in operands
            if len(terms[number]) == 1:
                main_effects[nodes[0]] = columns[0]
            elif nodes[0] in main_effects:
                provenance.main_effect[columns] = main_effects[nodes[0]]
        return provenance

    @property
    def instrumented(self) -> list[int]:
        """The positions of those columns."""
        return [j for columns in self.term_columns[: self.formula.instrumented] for j in columns]

    @property
    def term_names(self) -> list[str]:
        """All distinct, and none is that of an ANOVA's last row: x and C(x) are told apart."""
        terms = self.formula.terms
        names = [":".join(factor.label for factor in term) for term in terms]
        counts = Counter([*names, "Residuals"])
        for k, term in enumerate(terms):
            if counts[names[k]] > 1:
                in_full = ":".join(dict.fromkeys(map(factor_text, term)))
                names[k] = "`Residuals`" if in_full == "Residuals" else in_full
        return names

    @functools.cached_property
    def predictors(self) -> list[str]:
        """The data's columns that the terms, offsets and effects read, in the formula's order."""
        formula = self.formula
        factors = [*itertools.chain(*formula.exogenous), *formula.offsets]
        for effect in formula.absorbed:
            factors += [*map(column_factor, effect.columns), *effect.slopes]
        factors += itertools.chain(*formula.terms[: formula.instrumented])
        factors += itertools.chain(*self._terms[len(formula.terms) :])  # any instruments
        used = dict.fromkeys(name for factor in factors for name in names_in(factor.expression))
        in_response = [name for name in names_in(formula.response.expression) if name in used]
        return list(dict.fromkeys([*in_response, *used]))


@functools.lru_cache(maxsize=32)
def numeric_spec(
    formula: Formula, times: frozenset[str] = frozenset(), types: ColumnTypes = NO_TYPES
) -> Spec:
    """With no levels, a spec is the same for all data."""
    return Spec(formula, {}, times, types=types)


def sorted_levels(levels: Iterable[Level], declared: Sequence[Level] = ()) -> list[Level]:
    """In the declared order if that covers them all, else by value, or as text if mixed."""
    levels = set(levels)
    if levels <= set(declared):
        return [level for level in declared if level in levels]
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=lambda level: (str(level), isinstance(level, str)))


def levels_in_order(
    factor: Factor, found: Iterable[Level], declared: Sequence[Level]
) -> list[Level]:
    """As the formula lists them, or as its function or its column orders them. Baselines lead."""
    node, levels = factor.expression, sorted_levels(found, declared)
    if isinstance(node, Call) and isinstance(function := transform_of(node), Classifier):
        levels = function.in_order(node, levels)
    if factor.order:
        places = match_levels(levels, list(map(_as_level, factor.order)))
        if -1 in places:
            raise SumsqError(
                f"{factor_text(factor)} does not list the level {levels[places.index(-1)]!r}. "
                "Add it to levels=, or leave its rows out with where=."
            )
        levels = [levels[k] for k in np.argsort(places)]
    return _baseline_first(factor, levels)


def _as_level(constant: Scalar) -> Level:
    if isinstance(constant, Fraction):
        return int(constant) if constant.denominator == 1 else float(constant)
    return constant


def _baseline_first(factor: Factor, levels: list[Level]) -> list[Level]:
    if not factor.references:
        return levels
    call = f"{factor.part_of.function if factor.part_of else 'C'}({factor.label}, ref=...)"
    places: list[int] = []
    for reference in map(_as_level, factor.references):
        (place,) = match_levels([reference], levels)
        if place < 0:
            raise SumsqError(
                f"{call} asks for the level {reference!r}, which no usable row has. "
                f"Choose one of {listed(levels)}."
            )
        is_position = factor.is_relevelled and reference in range(1, len(levels) + 1)
        if is_position and place != reference - 1:
            raise SumsqError(
                f"In relevel({factor.label}, {reference}), R would take the number for a position, "
                f"and so the level {levels[reference - 1]!r}. Name the level that you mean, as in "
                f"C({factor.label}, ref={reference})."
            )
        if place in places:
            raise SumsqError(f"{call} names the level {reference!r} twice. Remove one.")
        places.append(place)
    others = [level for place, level in enumerate(levels) if place not in places]
    return [levels[place] for place in places] + others
