"""Which dense columns and indicators a formula needs, once its categories are known."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.tokens import quoted_if_needed, shown
from sumsq.formula.tree import Factor, Formula, Node, Sum
from sumsq.sources.levels import Level


class CategoryTerm(NamedTuple):
    term: int
    covariate: int  # the dense column that holds the product of the term's numeric factors
    factors: tuple[Factor, ...]  # its categories


class Plan:
    """Every level gets an indicator. The baselines are left out only when it comes to solving."""

    def __init__(self, formula: Formula, categories: frozenset[Factor]) -> None:
        self.formula, self.categories = formula, categories
        self.products: list[tuple[Node, ...]] = []  # dense columns 1, 2, ...; the response follows
        self.dense_terms: dict[int, int] = {}
        self.category_terms: list[CategoryTerm] = []
        covariates: dict[tuple[Node, ...], int] = {(): 0}
        for number, term in enumerate(formula.terms + formula.instruments):
            numeric = tuple(factor.expression for factor in term if factor not in categories)
            if len(numeric) == len(term):
                self.products.append(numeric)
                self.dense_terms[number] = len(self.products)
                continue
            if numeric not in covariates:
                self.products.append(numeric)
                covariates[numeric] = len(self.products)
            factors = tuple(factor for factor in term if factor in categories)
            self.category_terms.append(CategoryTerm(number, covariates[numeric], factors))
        self.response = formula.response.expression
        if formula.offsets:
            offsets = (("-", offset.expression) for offset in formula.offsets)
            self.response = Sum((("+", self.response), *offsets))

    def width(self, levels: Mapping[Factor, Collection[Level]]) -> int:
        cells = (math.prod(len(levels[f]) for f in each.factors) for each in self.category_terms)
        return self.formula.intercept + len(self.dense_terms) + sum(cells)

    def check_size(self, levels: Mapping[Factor, Collection[Level]]) -> None:
        if (columns := self.width(levels)) > limits.DESIGN_COLUMNS:
            raise too_wide(columns, levels)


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
