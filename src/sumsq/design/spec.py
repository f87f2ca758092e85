"""A formula with its levels: the names and meaning of a model's columns, with no rows."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from fractions import Fraction

import numpy as np

from sumsq.design.plan import Plan
from sumsq.errors import SumsqError, listed
from sumsq.formula import contrast_coding, first_stage_formula, names_in
from sumsq.formula.assembly import column_factor
from sumsq.formula.coding import possible_fully_coded
from sumsq.formula.tree import Factor, Formula, Name, Node
from sumsq.linalg import Cell, ColumnKey, Provenance
from sumsq.sources.levels import Level, level_key, level_keys

# The levels of a boolean, even if the rows have one only. Other categories' levels are lists.
BOOLEAN = (False, True)


class Spec:
    """`levels` lists each category's levels, baseline first. `times` names the time columns.

    Its columns are the predictors, and in the spec `with_instruments` then those too.
    """

    def __init__(
        self,
        formula: Formula,
        levels: Mapping[Factor, Sequence[Level]],
        times: Collection[str],
        has_instruments: bool = False,
    ) -> None:
        self.booleans = frozenset(factor for factor in levels if levels[factor] == BOOLEAN)
        if self.booleans or possible_fully_coded(formula) - levels.keys():
            formula = dataclasses.replace(formula, booleans=self.booleans)
        self.formula, self.levels, self.times = formula, levels, sorted(times)
        self.plan = Plan(formula, frozenset(levels))
        self.plan.check_size(levels)
        self._terms, self.contrasts = formula.terms, contrast_coding(formula, levels.__contains__)
        if has_instruments:
            first_stage = first_stage_formula(formula, formula.response)
            self._terms += formula.instruments
            self.contrasts += contrast_coding(first_stage, levels.__contains__)[
                len(formula.exogenous) :
            ]
        self._name_columns()
        # The keys of the columns and then the response. Absorbing effects makes each one dense.
        dense = range(1, len(self.names) + 1)
        self.columns: list[ColumnKey] = [*(dense if formula.absorbed else self.plan_columns), -1]
        is_whole = has_instruments or not formula.instruments
        self._with_instruments = None if is_whole else Spec(formula, levels, times, True)

    @property
    def with_instruments(self) -> "Spec":
        return self._with_instruments or self

    def _name_columns(self) -> None:
        plan, has_intercept = self.plan, self.formula.intercept
        self.names = ["Intercept"] if has_intercept else []
        self.plan_columns: list[ColumnKey] = [0] if has_intercept else []  # in the plan's blocks
        self.term_columns: list[range] = []
        covariates = {each.term: each.covariate for each in plan.category_terms}
        for number, term in enumerate(self._terms):
            first = len(self.names)
            choices = [
                self._choices(factor, contrast)
                for factor, contrast in zip(term, self.contrasts[number], strict=True)
            ]
            for backwards in itertools.product(*reversed(choices)):  # R varies the first fastest
                chosen = backwards[::-1]
                self.names.append(":".join(name for name, _ in chosen))
                cell = tuple(key for _, key in chosen if key is not None)
                self.plan_columns.append(
                    Cell(covariates[number], number, cell) if cell else plan.dense_terms[number]
                )
            self.term_columns.append(range(first, len(self.names)))

    def _choices(self, factor: Factor, contrast: bool) -> list[tuple[str, Level]]:
        """The name and the level's key for each column that a factor gives a term."""
        if factor not in self.levels:
            return [(factor.label, None)]
        if contrast and factor in self.booleans:
            return [(factor.label, level_key(True))]
        names = [f"{factor.label}[{level}]" for level in self.levels[factor]]
        left_out = len(self.baselines(factor)) if contrast else 0
        return list(zip(names, level_keys(self.levels[factor]), strict=True))[left_out:]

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
        return [":".join(factor.label for factor in term) for term in self.formula.terms]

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
def numeric_spec(formula: Formula, times: frozenset[str] = frozenset()) -> Spec:
    """With no levels, a spec is the same for all data."""
    return Spec(formula, {}, times)


def sorted_levels(levels: Iterable[Level], declared: Sequence[Level] = ()) -> list[Level]:
    """In the declared order if that covers them all, else by value, or as text if mixed."""
    levels = set(levels)
    if levels <= set(declared):
        return [level for level in declared if level in levels]
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=lambda level: (str(level), isinstance(level, str)))


def baseline_first(factor: Factor, levels: list[Level]) -> list[Level]:
    if not factor.references:
        return levels
    call = f"{factor.part_of.function if factor.part_of else 'C'}({factor.label}, ref=...)"
    places: list[int] = []
    for given in factor.references:
        reference: Level = given
        if isinstance(given, Fraction):
            reference = int(given) if given.denominator == 1 else float(given)
        (place,) = match_levels([reference], levels)
        if place < 0:
            raise SumsqError(
                f"{call} asks for the level {reference!r}, which no usable row has. "
                f"Choose one of {listed(levels)}."
            )
        if place in places:
            raise SumsqError(f"{call} names the level {reference!r} twice. Remove one.")
        places.append(place)
    others = [level for place, level in enumerate(levels) if place not in places]
    return [levels[place] for place in places] + others


def match_levels(found: Iterable[Level], levels: Sequence[Level]) -> list[int]:
    """The place of each among `levels`, or -1. A file's text matches a frame's typed value."""
    places = {str(level): place for place, level in enumerate(levels)}
    places |= {level: place for place, level in enumerate(levels)}
    found = list(found)
    matched = [places.get(level, places.get(str(level), -1)) for level in found]
    if -1 in matched:
        typed = {_value_of(v): k for k, v in enumerate(levels) if not isinstance(v, str)}
        texts: dict[Level, int] = {}
        for k, level in enumerate(levels):
            if isinstance(level, str):  # a value that two texts spell matches neither
                texts[_value_of(level)] = -1 if _value_of(level) in texts else k
        for k, level in enumerate(found):
            if matched[k] < 0:
                value = _value_of(level)
                spelled = -1 if isinstance(level, str) else texts.get(value, -1)
                matched[k] = typed.get(value, spelled)
    return matched


def _value_of(level: Level) -> Level:
    """What a level means, whichever reader typed it: 1.50, TRUE, or a date at midnight."""
    if isinstance(level, str | date):
        text = str(level).strip()
        # Leading zeros mark a code, and 007 is not 7.
        for parse in (float, datetime.fromisoformat) if not re.match("0[0-9]", text) else ():
            with contextlib.suppress(ValueError):
                return parse(text)
        return {"true": True, "false": False}.get(text.lower(), text)
    return level
