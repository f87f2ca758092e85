"""Rows to predict for, encoded as the fitted ones were."""

import dataclasses
from collections.abc import Collection
from fractions import Fraction

import numpy as np

from sumsq.design.evaluation import Evaluator
from sumsq.design.reader import Reader
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, listed
from sumsq.formula.tree import Factor, Formula, Number, Sum
from sumsq.linalg import Block
from sumsq.sources.base import Batch, Labels, Numbers, Use
from sumsq.sources.batches import absent
from sumsq.sources.levels import Level, match_levels

_ZERO = Factor(Number(Fraction(0)), "0")


class NewRows(Reader):
    """A reader whose response is zero less any offset, so that a residual is minus a prediction."""

    def __init__(self, spec: Spec, exact: bool, unseen: str) -> None:
        self.spec, self.unseen = spec, unseen
        formula = dataclasses.replace(
            spec.formula,
            response=_ZERO,
            responses=(),
            instruments=(),
            booleans=spec.booleans & {factor for term in spec.formula.terms for factor in term},
            is_fitted=True,
        )
        super().__init__(formula, Roles(exact=exact))

    def use_of(self, factor: Factor, numeric: bool) -> Use:
        levels = self.spec.levels.get(factor)
        if levels is None or factor in self.spec.booleans:
            return Use.NUMBER
        return Use.LABEL if any(isinstance(level, str) for level in levels) else Use.CATEGORY

    def read(self, batch: Batch) -> Block:
        self._check_times(batch)
        plan, coded = self.code(batch)
        unknown = np.zeros(batch.rows, bool)
        for factor, (codes, found) in coded.items():
            levels = self.spec.levels[factor]
            places = np.array(match_levels(found, levels) or [0])[codes]
            if (new := places < 0).any():
                is_present = ~np.asarray(self._gaps_of(factor, batch))
                self.check_seen(batch, factor.label, Labels(codes, found), new & is_present, levels)
            unknown |= new
            coded[factor] = np.maximum(places, 0), list(levels)
        return self.block(batch, plan, coded, unknown)

    def check_seen(
        self, batch: Batch, name: str, column: Labels, is_new: np.ndarray, levels: Collection[Level]
    ) -> None:
        if self.unseen != "nan" and is_new.any():
            row = int(np.argmax(is_new))
            level = np.asarray(column.levels, object)[column.codes[row]]
            raise SumsqError(
                f"Column {name!r} has the level {level!r} in {batch.locate(row)}, which the fit "
                f"never saw. Its levels are {listed(np.asarray(levels, object))}. "
                'Pass unseen="nan" to predict NaN for such rows.'
            )

    def check_cells_seen(
        self, batch: Batch, name: str, columns: list[Labels], is_new: np.ndarray
    ) -> None:
        """The same for an effect whose levels are the combinations of several columns."""
        if self.unseen != "nan" and is_new.any():
            row = int(np.argmax(is_new))
            cell = tuple(np.asarray(each.levels, object)[each.codes[row]] for each in columns)
            raise SumsqError(
                f"The effect {name!r} has the level {cell!r} in {batch.locate(row)}, a combination "
                'which the fit never saw. Pass unseen="nan" to predict NaN for such rows.'
            )

    def _check_times(self, batch: Batch) -> None:
        for (read, use), column in batch.columns.items():
            name = self.formula_columns.get(read)
            if name is None or not isinstance(column, Numbers) or (read, use) not in self.wanted:
                continue
            has_changed = bool(column.ticks_per_day) != (name in self.spec.times)
            if has_changed and not np.all(absent(column)):
                then, now = ("numbers", "dates") if column.ticks_per_day else ("dates", "numbers")
                raise SumsqError(
                    f"Column {name!r} held {then} in the fit, but holds {now} here. Pass {then}."
                )


def offset_of(formula: Formula, batch: Batch) -> np.ndarray:
    """The sum of a formula's offsets, of which it must have some."""
    with np.errstate(all="ignore"):
        return Evaluator(batch).value(
            Sum(tuple(("+", each.expression) for each in formula.offsets))
        )
