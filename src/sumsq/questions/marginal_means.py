"""Estimated marginal means (Searle, Speed and Milliken, 1980), and their pairwise differences."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.questions.estimates import Columns, LinearEstimates, labelled
from sumsq.questions.reference_grid import MeansRequest, ReferenceGrid, require_within_limit
from sumsq.questions.variables import for_display
from sumsq.sources.base import Labels
from sumsq.sources.levels import Level, level_text
from sumsq.variants import require_choice

__all__ = ["MeansRequest", "means", "pairs"]


def means(
    fit: Estimate, request: MeansRequest, rows: Callable[[], Design], level: float
) -> Columns:
    if fit.parts.effects:
        raise SumsqError(
            "A mean includes the absorbed effects, whose errors absorbing them does not give. Use "
            "pairs() (--pairs), in which they cancel, or write each effect as a term, C(firm)."
        )
    fit.require_errors("marginal means")
    grid = ReferenceGrid(fit, request, rows)
    figures = LinearEstimates.of(fit, grid.forms()).columns(level)
    return labelled(list(grid.labels().items()), figures)


def pairs(
    fit: Estimate, request: MeansRequest, rows: Callable[[], Design], adjust: str, level: float
) -> Columns:
    """Each earlier level less each later one. Those within one level of `by` are a family."""
    require_choice("adjust", adjust, ("tukey", "holm", "bonferroni", "none"))
    fit.require_errors("marginal means")
    grid = ReferenceGrid(fit, request, rows)
    count, families = grid.count_of(grid.of), grid.count_of(grid.by)
    if count < 2:
        raise SumsqError(
            "There are no two means to compare. Name a category, or give a number's values, as in "
            'at={"x": [1, 2]}.'
        )
    require_within_limit(families * math.comb(count, 2) * len(fit.spec.columns))
    first, second = np.triu_indices(count, 1)
    starts = np.arange(families)[:, None] * count
    earlier, later = (starts + first).ravel(), (starts + second).ravel()
    forms = grid.forms()
    found = LinearEstimates.of(fit, forms.take(earlier) - forms.take(later))
    figures = found.columns(level)

    if adjust != "none":
        from sumsq.questions.adjustment import adjusted

        for family in np.arange(len(earlier)).reshape(families, -1):
            if len(own := family[np.isfinite(found.t[family])]):
                compared = len({*earlier[own], *later[own]})
                tested = LinearEstimates(*(column[own] for column in found))
                figures["p"][own], critical = adjusted(tested, adjust, compared, level)
                figures["low"][own] = tested.coef - critical * tested.se
                figures["high"][own] = tested.coef + critical * tested.se

    levels = itertools.product(*(for_display(grid.values[name]) for name in reversed(grid.of)))
    texts = [_text_of(each[::-1]) for each in levels]
    contrasts = [f"{texts[a]} - {texts[b]}" for a, b in zip(first, second, strict=True)] * families
    labels = grid.labels()
    by = [(name, Labels(labels[name].codes[earlier], labels[name].levels)) for name in grid.by]
    return labelled([("contrast", contrasts), *by], figures)


def _text_of(levels: Sequence[Level]) -> str:
    return " ".join(map(level_text, levels))
