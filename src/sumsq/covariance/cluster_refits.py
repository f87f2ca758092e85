"""Fitting a model again without one cluster, which is exact whatever the model."""

from collections.abc import Iterator, Sequence

import numpy as np

from sumsq.covariance.cluster_sums import Clustering
from sumsq.covariance.covariance_estimator import Solved
from sumsq.design.design import Design
from sumsq.design.holding import collect, in_memory
from sumsq.design.reader import Reader
from sumsq.linalg import Aliasing, Factorization
from sumsq.sources.filtered import Filtered

_MOST_CELLS = 10**9  # that all the refits may read: about a minute
_LEAST_CELLS = 200_000  # a refit costs at least as much as reading so many
_HELD_CELLS = 1 << 25


def can_refit(fit: Solved, count: int) -> bool:
    columns = len(fit.spec.with_instruments.columns)
    cells = max(fit.factorization.nobs * columns, columns**3 // 4, _LEAST_CELLS)
    return count * cells <= _MOST_CELLS


def refits(
    fit: Solved, clusters: Clustering, numbers: Sequence[int]
) -> Iterator[Factorization | None]:
    """Without each of these clusters in turn. None where instruments then identify nothing."""
    refit = _barred if fit.design.formula.has_bar else _plain
    return (refit(fit, _without(fit.design, clusters, number)) for number in numbers)


def _without(design: Design, clusters: Clustering, number: int) -> Design:
    # Rows that the cluster leaves alone at a level decide nothing, and may be all that there are.
    reader = Reader(design.formula, design.roles._replace(drops_singletons=False))
    others = Filtered(design.source, reader.wanted, lambda batch: clusters.numbers(batch) != number)
    return Design(reader, others, design.threads)


def _plain(fit: Solved, design: Design) -> Factorization:
    aliasing = Aliasing.MINIMUM_NORM if fit.factorization.is_minimum_norm else Aliasing.DROP
    moments, _ = design.moments()
    return design.problem(fit.spec, moments, aliasing).solve()


def _barred(fit: Solved, design: Design) -> Factorization | None:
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
