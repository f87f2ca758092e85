"""Blocks in which every level has a column, so that all fits have the same coefficients."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sumsq.design.design import Design
from sumsq.design.evaluation import numbers_in
from sumsq.design.reader import Coded, Reader, dummy_column
from sumsq.design.spec import Spec
from sumsq.formula import contrast_coding
from sumsq.formula.tree import Factor
from sumsq.intake.options import Options
from sumsq.linalg import Block, Cell
from sumsq.linalg.stacked import StackModel, baseline_column
from sumsq.sources.base import Batch, Numbers
from sumsq.sources.levels import level_keys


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
        views += [baseline_column(self._at_baseline(f, batch, coded)) for f in self._needs_baseline]
        return block._replace(columns=self.width, views=[*views, response], indicators=())

    def _at_baseline(self, factor: Factor, batch: Batch, coded: Coded) -> np.ndarray:
        if factor not in coded:
            return numbers_in(batch, self.reader.sources[factor][0]).values == 0
        codes, levels = coded[factor]
        baselines = level_keys(self.spec.baselines(factor))
        return np.isin(codes, [k for k, key in enumerate(level_keys(levels)) if key in baselines])

    def lacks_baseline(self, design: Design) -> np.ndarray:
        """For each category with a baseline, whether no row that this design uses is at it."""
        reader = design.reader

        def has_baseline(batch: Batch) -> list[np.bool_]:
            used, coded = reader.screen(batch)[0], reader.code(batch)[1]
            return [self._at_baseline(f, batch, coded)[used].any() for f in self._needs_baseline]

        return np.logical_not(np.any(list(design.map_batches(has_baseline)), axis=0))

    def not_estimable(self, lacks_baseline: np.ndarray) -> np.ndarray:
        """Which coefficients are undefined, given which categories have no row at their baseline.

        Both masks may have a row for each of many fits.
        """
        mask = np.zeros((*lacks_baseline.shape[:-1], len(self.spec.names)), bool)
        for k, columns in enumerate(self._needs_baseline.values()):
            mask[..., columns] |= lacks_baseline[..., k, None]
        return mask


def booleans_in(reader: Reader, batch: Batch) -> set[Factor]:
    """The predictors that are booleans, unless the formula has settled that already."""
    if reader.formula.booleans is not None:
        return set(reader.formula.booleans)
    columns = {factor: batch.columns[wanted] for factor, wanted in reader.sources.items()}
    return {f for f, c in columns.items() if isinstance(c, Numbers) and c.values.dtype == bool}


def _needs_baseline(spec: Spec, categories: set[Factor]) -> dict[Factor, list[int]]:
    """For each category with a baseline: its contrasts, and the columns they are measured from."""
    found: dict[Factor, set[int]] = defaultdict(set)
    contrasts = contrast_coding(spec.formula, categories.__contains__)
    for number, term in enumerate(spec.formula.terms):
        for factor in itertools.compress(term, contrasts[number]):
            margin = _columns_spanning(set(term) - {factor}, spec, categories)
            found[factor].update(spec.term_columns[number], margin)
    return {factor: sorted(columns) for factor, columns in found.items()}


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
