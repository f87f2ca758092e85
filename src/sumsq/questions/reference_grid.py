"""The reference grid, over which a marginal mean averages: every combination of some values.

It may be vast, but a term reads few variables, so each is averaged over a grid of its own.
"""

import copy
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import ColumnView, PreciseMatrix, column_arithmetic
from sumsq.questions.column_survey import categories_in, places_among, typical_values
from sumsq.questions.fitted_rows import FittedRows, fold_fitted_rows
from sumsq.questions.term_layout import TermLayout, cell_numbers, columns_read
from sumsq.questions.variables import Variables, as_list, for_display, has_zone
from sumsq.sources.base import Batch, Labels
from sumsq.sources.levels import Level
from sumsq.variants import require_choice

_MOST_CELLS = 5 * 10**7  # of a grid, or of the weights of all the estimates


class MeansRequest(NamedTuple):
    of: Any  # a name, or several
    by: Any = None
    at: Mapping[str, Any] | None = None
    weights: str = "equal"


class ReferenceGrid:
    """`rows` gives the design. It is called only for a mean, a frequency or a time zone.

    The values of the variables that are `left_open` come later, from `at`.
    """

    def __init__(
        self,
        fit: Estimate,
        request: MeansRequest,
        rows: Callable[[], Design],
        left_open: Collection[str] = (),
    ) -> None:
        require_choice("weights", request.weights, ("equal", "proportional"))
        self._fit = fit
        self._variables = variables = Variables(fit.spec, fit.settings.roles.exact)
        self.of = [variables.name_of(name) for name in as_list(request.of)]
        self.by = [variables.name_of(name) for name in as_list(request.by)]
        self._shown = [*self.by, *reversed(self.of)]  # the last varies fastest
        if len(set(self._shown)) < len(self._shown):
            raise SumsqError("A variable is named twice, among the means and by=. Name it once.")
        self._at = variables.chosen_values(request.at)

        # A computed category, such as cut(x, 3), follows its columns if the question names them.
        named = {*self._shown, *self._at}
        self._derived = [
            factor
            for factor in variables.computed
            if factor.label not in named and named & columns_read([factor.expression]).keys()
        ]
        needed = [*self._shown, *(n for each in variables.layouts for n in self._names_in(each))]
        categories = [name for name in needed if name in variables.categories]
        self.values = {name: list(variables.levels_of(name)) for name in categories} | self._at
        known = {*self.values, *left_open}
        if unknown := [name for name in dict.fromkeys(needed) if name not in known]:
            self.values |= typical_values(fit, rows(), unknown)
        times = [name for name in fit.spec.times if name not in variables.categories]
        if any(name in left_open or self._needs_zone(name) for name in times):
            variables.read_zones(rows())
        self._frequencies = None
        averaged = (name for each in variables.layouts for name in self._averaged_in(each))
        if request.weights == "proportional" and any(map(self._is_counted, averaged)):
            self._frequencies = self._count(rows())

    def at(self, values: Mapping[str, list[Level]]) -> "ReferenceGrid":
        """The grid with these values of the variables that were left open."""
        grid = copy.copy(self)
        grid.values = {**self.values, **values}
        return grid

    def _needs_zone(self, time: str) -> bool:
        """A time that was given without a zone is already what the column's clocks show."""
        values = self.values.get(time, ())
        return any(has_zone(value) or not isinstance(value, date) for value in values)

    def _names_in(self, layout: TermLayout) -> list[str]:
        derived = [f.expression for f in layout.codings if f in self._derived]
        categories = [f.label for f in layout.codings if f not in self._derived]
        return list(dict.fromkeys([*categories, *columns_read([*layout.products, *derived])]))

    def _is_counted(self, name: str) -> bool:
        """Whether the fitted rows give the frequencies of a variable's values."""
        is_category = name in self._variables.categories
        return is_category or (name not in self._at and len(self.values[name]) > 1)

    def _averaged_in(self, layout: TermLayout) -> tuple[str, ...]:
        return tuple(name for name in self._names_in(layout) if name not in self._shown)

    def _count(self, design: Design) -> dict[tuple[str, ...], np.ndarray]:
        """For each term, the total weight of the rows in each combination that it averages over."""
        values = {name: levels for name, levels in self.values.items() if self._is_counted(name)}
        averaged = list(dict.fromkeys(map(self._averaged_in, self._variables.layouts)))
        shapes = [[len(values[n]) if n in values else 1 for n in names] for names in averaged]
        reader = design.reader

        def measure(rows: FittedRows) -> list[np.ndarray]:
            batch, codes = rows.batch, {}
            categories = categories_in(batch, reader)
            weights = np.broadcast_to(np.square(rows.root_weights), batch.rows)
            for name, levels in values.items():
                places = places_among(levels, name, batch, categories)
                codes[name], weights = np.maximum(places, 0), np.where(places < 0, 0.0, weights)
            totals, first = [], np.zeros(batch.rows, np.intp)
            for names, shape in zip(averaged, shapes, strict=True):
                cells, count = cell_numbers([codes.get(n, first) for n in names], shape)
                totals.append(np.bincount(first if cells is None else cells, weights, count))
            return totals

        totals = fold_fitted_rows(self._fit, design, measure, lambda a, b: list(map(np.add, a, b)))
        return dict(zip(averaged, map(np.reshape, totals, shapes), strict=True))

    def count_of(self, names: Sequence[str]) -> int:
        return math.prod(len(self.values[name]) for name in names)

    def _grid(self, names: Sequence[str]) -> dict[str, Labels]:
        codes = np.indices([len(self.values[name]) for name in names])
        return {n: Labels(own.ravel(), self.values[n]) for n, own in zip(names, codes, strict=True)}

    def labels(self) -> dict[str, Labels]:
        grid = self._grid(self._shown)
        return {n: Labels(grid[n].codes, for_display(self.values[n])) for n in (*self.of, *self.by)}

    def forms(self) -> PreciseMatrix:
        """A row for each mean: its weights on the coefficients, and last its offset."""
        spec, means = self._fit.spec, self.count_of(self._shown)
        require_within_limit(means * len(spec.columns))
        weights = np.zeros((means, len(spec.columns)))
        weights[:, 0] = spec.formula.intercept
        forms = PreciseMatrix.of(weights)
        for layout in self._variables.layouts:
            forms.put(layout.places.ravel(), self._averages(layout, means))
        return forms

    @np.errstate(all="ignore")
    def _averages(self, layout: TermLayout, means: int) -> PreciseMatrix:
        variables, averaged = self._variables, self._averaged_in(layout)
        each_mean = self.count_of(averaged)
        require_within_limit(means * each_mean)
        grid = self._grid([*self._shown, *averaged])
        evaluator = variables.evaluator(
            variables.with_values(Batch(means * each_mean, {}, str), grid)
        )

        codes = [np.repeat(np.arange(means), each_mean)]
        for factor in layout.codings:
            if factor in self._derived:
                own, found = evaluator.coded(factor.expression)
            else:
                own, found = grid[factor.label].codes, self.values[factor.label]
            codes.append(variables.codes_of(factor, own, found))
        cells, count = cell_numbers(codes, [means, *map(len, layout.codings.values())])

        weights = np.ones([len(self.values[name]) for name in averaged])
        if self._frequencies is not None:
            weights = weights * self._frequencies[averaged]
        by_row, sums = ColumnView(np.tile(weights.ravel(), means)), []
        for node in layout.products:
            weighted = column_arithmetic.times(evaluator.value(node), by_row)
            sums.append(PreciseMatrix.sums_by_key(weighted, cells, count).reshaped(means))
        total = PreciseMatrix.sums_by_key(ColumnView(weights.ravel()), None, 1)
        return layout.weights(PreciseMatrix.side_by_side(sums), {}) / total


def require_within_limit(cells: int) -> None:
    if cells > _MOST_CELLS:
        raise SumsqError(
            f"This question needs a table of {cells:,} numbers, and the limit is {_MOST_CELLS:,}. "
            "Choose some of the levels with at=."
        )
