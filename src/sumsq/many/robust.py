"""Robust errors for many fits together, by the formula that their covariance states."""

import numpy as np

from sumsq.covariance.covariance_estimator import MeatFormula
from sumsq.covariance.sandwich import CANCELLED
from sumsq.design.columns import numbers_in
from sumsq.design.design import cores_for
from sumsq.linalg.stacked import MOST_CELLS, Meat, RowRanges, Solutions, robust_errors
from sumsq.many.regressions import Regressions
from sumsq.sources.base import Batch
from sumsq.sources.batches import labels_in


def with_robust_errors(
    solutions: Solutions, regressions: Regressions, formula: MeatFormula
) -> Solutions:
    """Replace the classical errors. Any fit that is in doubt is marked to be made singly."""
    model, roles = regressions.matrix.model, regressions.design.roles
    is_wanted = ~(solutions.is_skipped | solutions.falls_short)
    is_wanted[solutions.perfect.fits] = False
    is_wanted &= solutions.nobs * len(model.columns) <= MOST_CELLS
    wanted = np.flatnonzero(is_wanted)

    se, falls_short = np.full_like(solutions.se, np.nan), ~solutions.is_skipped
    df_resid = solutions.df_resid
    df_t = df_resid.copy()
    # A span beyond every fit's rows leaves them all undone, and need not fit in an integer.
    span = min(formula.span, MOST_CELLS)
    meat = Meat(power=float(formula.power), span=span, singular=CANCELLED)
    for batch, ranges in regressions.row_ranges(wanted, solutions.nobs[wanted]):
        if not len(ranges.fits):
            continue
        clusters = labels_in(batch, roles.clusters)[0].codes if formula.by_cluster else None
        rows = int(solutions.nobs[ranges.fits].sum())
        cores = cores_for(4 * rows, len(model.columns), regressions.options.threads)
        found = robust_errors(ranges, solutions.coef[ranges.fits], model, meat, clusters, cores)
        holds = found.nobs == solutions.nobs[ranges.fits]
        if regressions.options.cov.reads_time and roles.order is not None:
            holds &= ~_repeats_a_time(ranges, batch, roles.order)

        fits, n_clusters = ranges.fits[holds], found.n_clusters[holds]
        factor = formula.factor(solutions.nobs[fits], df_resid[fits], n_clusters)
        se[fits] = found.se[holds] * np.sqrt(factor).reshape(-1, 1)
        falls_short[fits] = False
        if formula.by_cluster:
            df_t[fits] = n_clusters - 1
    return solutions._replace(se=se, falls_short=falls_short, df_t=df_t)


def _repeats_a_time(ranges: RowRanges, batch: Batch, order: str) -> np.ndarray:
    """Which fits have two rows at one time. By itself, such a fit says where they are."""
    times = numbers_in(batch, order).values
    if ranges.rows is not None:
        times = times[ranges.rows]
    repeats = np.r_[0, np.cumsum(times[1:] == times[:-1])]
    return repeats[ranges.stops - 1] > repeats[ranges.starts]
