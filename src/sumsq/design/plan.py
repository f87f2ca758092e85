"""Which dense columns and indicators a formula needs, once its categories are known."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula import contrast_coding, first_stage_formula
from sumsq.formula.coding import Coding
from sumsq.formula.contrasts import CONTRASTS
from sumsq.formula.function_registry import numeric_columns
from sumsq.formula.spelling import factor_text
from sumsq.formula.tokens import quoted_if_needed, shown
from sumsq.formula.tree import Factor, Formula, Name, Node, Sum
from sumsq.sources.base import Batch, Numbers, Use
from sumsq.sources.levels import Level, match_levels

Categories = dict[Factor, tuple[np.ndarray, list[Level]]]  # each one's codes and levels in a batch


@dataclass(frozen=True)
class ContrastColumn(Name):
    """A column of numbers that codes a category. `Plan.with_contrasts` adds it to a batch."""


class CategoryTerm(NamedTuple):
    term: int
    covariate: int  # the dense column that holds the product of the term's numeric factors
    factors: tuple[Factor, ...]  # its categories


class Plan:
    """Every level gets an indicator. The baselines are left out only when it comes to solving."""

    def __init__(self, formula: Formula, categories: frozenset[Factor]) -> None:
        self.formula, self.categories = formula, categories
        self.products: list[tuple[Node, ...]] = []  # dense columns 1, 2, ...; the response follows
        self.category_terms: list[CategoryTerm] = []
        # By a term's number and one product of its numeric columns, the dense column of that.
        self.places: dict[tuple[int, tuple[Node, ...]], int] = {}
        self.contrast_columns = {f: _contrast_columns(f) for f in categories if f.contrasts}
        covariates: dict[tuple[Node, ...], int] = {(): 0}
        for number, term in enumerate(formula.terms + formula.instruments):
            columns = {factor: self.dense_columns(number, factor) for factor in term}
            factors = tuple(factor for factor in term if columns[factor] is None)
            choices = [each for each in columns.values() if each is not None]
            count = len(self.places) + math.prod(map(len, choices))
            if count > 2 * limits.DESIGN_COLUMNS:
                raise too_wide(count, {})
            for numeric in itertools.product(*choices):
                if not factors or numeric not in covariates:
                    self.products.append(numeric)
                place = len(self.products)
                if factors:
                    place = covariates.setdefault(numeric, place)
                    self.category_terms.append(CategoryTerm(number, place, factors))
                self.places[number, numeric] = place
        self.response = response_less_offsets(formula)

    @cached_property
    def coding(self) -> Coding:
        """As `contrast_coding`, for the terms and then the instruments."""
        formula, is_category = self.formula, self.categories.__contains__
        coding = contrast_coding(formula, is_category)
        if formula.instruments:
            first_stage = first_stage_formula(formula, formula.response)
            coding += contrast_coding(first_stage, is_category)[len(formula.exogenous) :]
        return coding

    def dense_columns(self, term: int, factor: Factor) -> Sequence[Node] | None:
        """The columns of numbers that a factor gives a term, or None if it gives indicators."""
        if factor not in self.categories:
            return numeric_columns(factor.expression)
        if factor.contrasts:
            place = (self.formula.terms + self.formula.instruments)[term].index(factor)
            return self.contrast_columns[factor] if self.coding[term][place] else None
        return None

    def with_contrasts(self, batch: Batch, coded: Categories) -> Batch:
        if not self.contrast_columns:
            return batch
        columns = dict(batch.columns)
        for factor, nodes in self.contrast_columns.items():
            codes, found = coded[factor]
            places = np.array(match_levels(found, factor.levels) or [0])[codes]
            matrix = CONTRASTS[str(factor.contrasts)].matrix(len(factor.levels))
            for node, values in zip(nodes, matrix.T, strict=True):
                columns[node.name, Use.NUMBER] = Numbers(values[places])
        return batch._replace(columns=columns)

    def width(self, levels: Mapping[Factor, Collection[Level]]) -> int:
        cells = (math.prod(len(levels[f]) for f in each.factors) for each in self.category_terms)
        return self.formula.intercept + len(self.places) - len(self.category_terms) + sum(cells)

    def check_size(self, levels: Mapping[Factor, Collection[Level]]) -> None:
        if (columns := self.width(levels)) > limits.DESIGN_COLUMNS:
            raise too_wide(columns, levels)


def response_less_offsets(formula: Formula) -> Node:
    offsets = [("-", offset.expression) for offset in formula.offsets]
    response = formula.response.expression
    return Sum((("+", response), *offsets)) if offsets else response


def _contrast_columns(factor: Factor) -> list[ContrastColumn]:
    text = factor_text(factor)
    return [ContrastColumn(f"{text}[{k}]") for k in range(1, len(factor.levels))]


def too_wide(columns: int, levels: Mapping[Factor, Collection[Level]]) -> SumsqError:
    remedy = "Use fewer predictors."
    if levels:
        worst = max(levels, key=lambda factor: len(levels[factor]))
        remedy = (
            f"Column {worst.label!r} has {len(levels[worst]):,} levels or more. "
            f"Absorb it, as in y ~ x | {shown(quoted_if_needed(worst.label))}, or leave it out, "
            "merge its levels, or use it for cluster= or by= instead."
        )
    return SumsqError(
        f"The model needs {columns:,} design columns, and the limit is "
        f"{limits.DESIGN_COLUMNS:,}. {remedy}"
    )
