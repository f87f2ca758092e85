"""The predictors that an effect plot is drawn along and split by, and their values in the rows."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.columns import floats_of
from sumsq.design.design import Design
from sumsq.design.reader import Reader
from sumsq.design.spec import BOOLEAN
from sumsq.errors import SumsqError
from sumsq.formula.tree import Lagged
from sumsq.inference.estimate import Estimate
from sumsq.questions.column_survey import categories_in, column_named, places_among, typical_values
from sumsq.questions.term_layout import columns_read
from sumsq.questions.variables import Variables
from sumsq.sources.base import Batch, Durations, Labels, Numbers
from sumsq.sources.levels import Level
from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.observations import observations

_MOST_LEVELS = 50
_FEW_VALUES = 6  # a number with no more has a curve for each


def is_data(estimate: Estimate, given: object) -> bool:
    """Whether the first argument of plot() is the rows. Text is, if it can only be a path."""
    if not isinstance(given, str):
        return given is not None
    spec = estimate.spec
    labels = [factor.label for term in spec.formula.terms for factor in term]
    if given in (*spec.predictors, *labels) or Variables(spec, exact=False).find(given):
        return False
    return os.path.exists(given) or bool(re.search(r"[/\\*]|\.\w+$", given))


class Plotted(NamedTuple):
    """A predictor of a figure."""

    name: str
    levels: Sequence[Level] | None = None  # None for a number
    is_date: bool = False
    is_nearest: bool = False  # whether the levels are some of a number's values

    def values_in(self, batch: Batch, reader: Reader) -> np.ndarray:
        """Each row's number, with times in days, or its place among the levels."""
        if self.levels is None or self.is_nearest:
            column = column_named(batch, self.name)
            assert isinstance(column, Numbers)
            if self.levels is None:
                return floats_of(column)
            values = np.array(self.levels, float)
            return np.searchsorted((values[1:] + values[:-1]) / 2, floats_of(column))
        return places_among(self.levels, self.name, batch, categories_in(batch, reader))


class Predictors:
    """Those of a fit's terms. A computed category, such as cut(x, 3), counts as its columns."""

    def __init__(self, estimate: Estimate, design: Design) -> None:
        self._estimate, self._design = estimate, design
        self._variables = variables = Variables(estimate.spec, exact=False)
        self.factors = [factor for term in estimate.spec.formula.terms for factor in term]
        computed = [factor.label for factor in variables.computed]
        categories = [name for name in variables.categories if name not in computed]
        expressions = [f.expression for f in self.factors if f.label not in categories]
        expressions += [f.expression for f in self.factors if f not in estimate.spec.levels]
        self.names = list(dict.fromkeys([*categories, *columns_read(expressions)]))

    def _name_of(self, given: object) -> str:
        """A term of one column, such as log(x), stands for it; and so may x for its only lag."""
        variables = self._variables
        if variables.find(given) is None:
            terms = [factor.expression for factor in self.factors if factor.label == given]
            columns = variables.columns.values()
            lags = [
                each.name for each in columns if isinstance(each, Lagged) and each.column == given
            ]
            if len(found := list(columns_read(terms)) or lags) == 1:
                return found[0]
        name = variables.name_of(given)
        if name not in self.names and name not in variables.categories:
            raise SumsqError(f"{name!r} is only in an offset, so it has no effect to draw.")
        return name

    def _described(self, name: str) -> Plotted:
        if name in self._variables.categories:
            return Plotted(name, self._variables.levels_of(name))

        def describe(batch: Batch) -> Plotted | None:
            column = column_named(batch, name)
            if isinstance(column, Labels):
                return None
            if column.values.dtype == bool:
                return Plotted(name, BOOLEAN)
            is_date = bool(column.ticks_per_day) and not isinstance(column, Durations)
            return Plotted(name, None, is_date)

        return self._design.of_sample_batch(describe) or Plotted(
            name, typical_values(self._estimate, self._design, [name])[name]
        )

    def by_default(self) -> tuple[Plotted | None, Plotted | None] | None:
        """x and by, if the model has no more than a number and a category. Otherwise None."""
        if self._estimate.spec.formula.has_bar or len(self.names) > 2:
            return None
        described = list(map(self._described, self.names))
        numbers = [each for each in described if each.levels is None]
        categories = [each for each in described if each.levels is not None]
        if len(numbers) > 1 or len(categories) > 1 or any(map(_has_too_many, categories)):
            return None
        shown = iter([*numbers, *categories])
        return next(shown, None), next(shown, None)

    def chosen(self, x: object, by: object) -> tuple[Plotted, Plotted | None]:
        split = None if by is None else self._described(self._name_of(by))
        if x is None:
            others = [name for name in self.names if split is None or name != split.name]
            if len(others) != 1:
                raise SumsqError("by= splits the effect of a predictor. Name that one with x=.")
            x = others[0]
        along = self._described(self._name_of(x))
        if split and split.name == along.name:
            raise SumsqError(f"x= and by= both name {along.name!r}. Leave by= out.")
        if crowded := [each.name for each in (along, split) if each and _has_too_many(each)]:
            raise SumsqError(
                f"{crowded[0]!r} has more levels than the {_MOST_LEVELS} that a figure has room "
                "for. Draw some of them with plot_coefficients(keep=...)."
            )
        return along, self._at_few_values(split) if split and split.levels is None else split

    def _at_few_values(self, number: Plotted) -> Plotted:
        """All of a number's values if they are few; or else its 10th, 50th and 90th percentiles."""
        reader, cloud = self._design.reader, Cloud(1, [1 << 14])
        for rows in observations(
            self._estimate, self._design, lambda batch: [number.values_in(batch, reader)]
        ):
            cloud.add(*rows.values)
        values = np.unique(cloud.points[0])
        if len(values) > _FEW_VALUES:
            values = np.unique(cloud.quantiles([0.1, 0.5, 0.9]))
        return number._replace(levels=values.tolist(), is_nearest=True)


def _has_too_many(predictor: Plotted) -> bool:
    return len(predictor.levels or ()) > _MOST_LEVELS
