"""Blocks in which every level has a column, so that all fits have the same coefficients."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.design.evaluation import Evaluator
from sumsq.design.indicators import dummy_column
from sumsq.design.plan import Categories
from sumsq.design.reader import Reader
from sumsq.design.spec import Spec
from sumsq.formula import contrast_coding
from sumsq.formula.tree import Factor
from sumsq.intake.options import Options
from sumsq.linalg import Block, Cell
from sumsq.linalg.stacked import StackModel, baseline_column
from sumsq.sources.base import Batch
from sumsq.sources.levels import level_keys


class _Baseline(NamedTuple):
    """Levels without which a category's coefficients mean nothing: any one of them will do."""

    factor: Factor
    levels: tuple[str, ...]  # their keys


class ModelMatrix:
    """Its columns: the plan's own, the dummies, each category's baseline, and the response."""

    def __init__(
        self, reader: Reader, spec: Spec, booleans: set[Factor], options: Options, min_nobs: int = 1
    ) -> None:
        """`booleans` are categories too, even where the spec codes them as 0 and 1."""
        self.reader, self.spec = reader, spec
        # A stack cannot absorb or instrument, so it then only counts rows, which a constant does.
        columns = [0] if spec.formula.has_bar else spec.columns[:-1]
        self._cells = [column for column in columns if isinstance(column, Cell)]
        if options.aliased == "pinv" or not options.estimator.has_errors:
            booleans = set()  # the minimum norm and a penalty define a constant column's effect
        self._needs_baseline = _needs_baseline(spec, {*spec.levels, *booleans})
        first_dummy = len(spec.plan.products) + 1
        first_baseline = first_dummy + len(self._cells)
        response = first_baseline + len(self._needs_baseline)
        self.width = response + 1
        places = {cell: first_dummy + k for k, cell in enumerate(self._cells)}
        predictors = [c if isinstance(c, int) else places[c] for c in columns]
        self.model = StackModel(
            columns=np.array([*predictors, response]),
            baselines=np.arange(first_baseline, response),
            has_intercept=spec.formula.intercept,
            ridge=float(options.estimator.quadratic_penalty),
            weighting=int(reader.roles.weighting),
            has_errors=options.estimator.has_errors,
            errors_are_known=options.cov.errors_are_known,
            min_nobs=min_nobs,
        )

    def block(self, batch: Batch) -> Block:
        plan, coded = self.reader.code(batch)
        block = self.reader.block(batch, plan, coded)
        *views, response = block.views
        views += [dummy_column(block, cell) for cell in self._cells]
        views += [baseline_column(self._at_baseline(b, batch, coded)) for b in self._needs_baseline]
        return block._replace(columns=self.width, views=[*views, response], indicators=())

    def _at_baseline(self, baseline: _Baseline, batch: Batch, coded: Categories) -> np.ndarray:
        if baseline.factor not in coded:
            return ~Evaluator(batch).truth(baseline.factor.expression).values
        codes, levels = coded[baseline.factor]
        keys = enumerate(level_keys(levels))
        return np.isin(codes, [k for k, key in keys if key in baseline.levels])

    def lacks_baseline(self, design: Design) -> np.ndarray:
        """For each category with a baseline, whether no row that this design uses is at it."""
        reader = design.reader

        def has_baseline(batch: Batch) -> list[np.bool_]:
            used, coded = reader.screen(batch)[0], reader.code(batch)[1]
            return [self._at_baseline(b, batch, coded)[used].any() for b in self._needs_baseline]

        return np.logical_not(np.any(list(design.map_batches(has_baseline)), axis=0))

    def not_estimable(self, lacks_baseline: np.ndarray) -> np.ndarray:
        """Which coefficients are undefined, given which categories have no row at their baseline.

        Both masks may have a row for each of many fits.
        """
        mask = np.zeros((*lacks_baseline.shape[:-1], len(self.spec.names)), bool)
        for k, columns in enumerate(self._needs_baseline.values()):
            mask[..., columns] |= lacks_baseline[..., k, None]
        return mask


def _needs_baseline(spec: Spec, categories: set[Factor]) -> dict[_Baseline, list[int]]:
    """For each category with a baseline: its contrasts, and the columns they are measured from."""
    found: dict[Factor, set[int]] = defaultdict(set)
    contrasts = contrast_coding(spec.formula, categories.__contains__)
    for number, term in enumerate(spec.formula.terms):
        for factor in itertools.compress(term, contrasts[number]):
            margin = _columns_spanning(set(term) - {factor}, spec, categories)
            found[factor].update(spec.term_columns[number], margin)
    return {each: sorted(found[factor]) for factor in found for each in _baselines(factor, spec)}


def _baselines(factor: Factor, spec: Spec) -> list[_Baseline]:
    if factor.contrasts:  # each of whose coefficients involves several levels
        return [_Baseline(factor, (key,)) for key in level_keys(factor.levels)]
    levels = spec.baselines(factor) if factor in spec.levels else ()
    return [_Baseline(factor, tuple(level_keys(levels)))]


def _columns_spanning(margin: set[Factor], spec: Spec, categories: set[Factor]) -> Sequence[int]:
    """Those of the first term that is this product of factors, or splits it by further levels."""
    if not margin and spec.formula.intercept:
        return [0]
    if not margin and spec.formula.absorbed:
        return ()
    for term, columns in zip(spec.formula.terms, spec.term_columns, strict=True):
        if margin <= set(term) <= margin | categories:
            return columns
    return ()
