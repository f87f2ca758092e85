"""Fitting a model again without some of its rows, which is exact whatever the model."""

from collections.abc import Callable

import numpy as np

from sumsq.covariance.covariance_estimator import Solved
from sumsq.design.design import Design
from sumsq.design.holding import collect, in_memory
from sumsq.design.reader import Reader
from sumsq.errors import SumsqError
from sumsq.linalg import Aliasing, Factorization
from sumsq.sources.base import Batch
from sumsq.sources.filtered import Filtered

FEW_REFITS = 16  # so many are made whatever they cost
_MOST_CELLS = 10**9  # that all the refits may read: about a minute
_LEAST_CELLS = 200_000  # a refit costs at least as much as reading so many
_HELD_CELLS = 1 << 25


def can_refit(fit: Solved, count: int) -> bool:
    columns = len(fit.spec.with_instruments.columns)
    cells = max(fit.factorization.nobs * columns, columns**3 // 4, _LEAST_CELLS)
    return count <= FEW_REFITS or count * cells <= _MOST_CELLS


def refit(fit: Solved, choose: Callable[[Batch], np.ndarray]) -> Factorization | None:
    """To the chosen rows. None if instruments then identify nothing."""
    design = fit.design
    chosen = Filtered(design.source, design.reader.wanted, choose)
    if not design.formula.has_bar:
        return _plain(fit, Design(design.reader, chosen, design.threads))

    def with_singletons(are_dropped: bool) -> Factorization | None:
        reader = Reader(design.formula, design.roles._replace(drops_singletons=are_dropped))
        return _multipart(fit, Design(reader, chosen, design.threads))

    try:
        return with_singletons(are_dropped=True)  # they decide no coefficient
    except SumsqError:  # but may be all that is left
        return with_singletons(are_dropped=False)


def _plain(fit: Solved, design: Design) -> Factorization:
    aliasing = Aliasing.MINIMUM_NORM if fit.factorization.is_minimum_norm else Aliasing.DROP
    moments, _ = design.moments()
    return design.problem(fit.spec, moments, aliasing).solve()


def _multipart(fit: Solved, design: Design) -> Factorization | None:
    """The fit may be a first stage, whose spec is not that of the rows."""
    from sumsq.design.absorbed import AbsorbedDesign, absorb_effects
    from sumsq.linalg.refitting import solved_like

    if isinstance(fit.design, AbsorbedDesign):
        spec, rows = fit.design.spec, fit.design.source.rows
        if (rows or np.inf) * len(design.reader.wanted) <= _HELD_CELLS:
            design = in_memory(design, collect(design))
        return solved_like(fit.factorization, absorb_effects(design, spec).problem)
    spec = fit.spec if fit.spec.formula.instruments else fit.design.survey()
    problem = design.problem(spec.with_instruments, design.moments()[0], Aliasing.DROP)
    return solved_like(fit.factorization, problem)
