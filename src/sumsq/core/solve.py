"""From moments to a solution, reading the rows again where the error bound asks for it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sumsq.core.block import ColumnKey, Rows
from sumsq.core.factors import factor
from sumsq.core.float32 import needed_tolerances
from sumsq.core.mending import Mender
from sumsq.core.moments import Moments
from sumsq.core.solution import Solution
from sumsq.kernels import layout as at


def solve(
    moments: Moments,
    columns: Sequence[ColumnKey],
    ridge: float,
    rows: Rows | None,
    threads: int | None = None,
    inputs: Callable[[], Sequence[int | None]] | None = None,
) -> Solution | None:
    """Regress the last of `columns` on the others. None says that only the exact tier will do.

    Without `rows` to read again, the result may fall short of the promise, and says by how much.
    """
    centred = columns[0] == 0
    factors = factor(moments.record, moments.places(columns), centred, ridge, None, threads)
    row_errors = None
    given = factors.facts[at.ROUGH]
    if factors.status & at.RANK_UNCONFIRMED and given[:-1].max() > at.ALIAS_TOLERANCE and inputs:
        needed = _tolerances(moments, columns, factors.facts, inputs())
        if (given != needed).any():
            moments = moments.with_tolerances(columns, needed)
            factors = factor(moments.record, moments.places(columns), centred, 0.0, None, threads)
    if rows is not None and factors.status:
        mender = Mender(moments, columns, ridge, rows, factors)
        if (mended := mender.mend()) is None:
            return None
        factors, row_errors = mended, mender.row_errors
    elif factors.facts.item(at.RANK, 0) < len(columns) - 1:
        row_errors = factors.row_errors()
    w, facts = factors
    nobs, _, _, rss, mss, doubt, _, rss_error, _, coef_error, status = facts[at.NOBS :, 0].tolist()
    _, dropped, log_weights, root_scale = moments.state[at.TALLY, : at.TALLY_CELLS].tolist()
    rss_doubt = 0.0
    if int(status) & at.RSS_SHORT:
        rss_doubt = rss_error / rss if rss > 0 else math.inf
    digits = 15 if coef_error < 6e-16 else int(-math.log10(min(1.0, coef_error + 2 * at.UNIT)))
    return Solution(
        columns, facts[at.SCALE], root_scale, w[:2], w[2:], factors.kept, facts[at.NORM],
        facts[at.GRAIN], facts[at.COEF, :-1], facts[at.UNIT_SE, :-1], int(nobs), int(dropped),
        moments.record.item(0), log_weights, rss, mss, digits, doubt, rss_doubt, None, row_errors,
        facts[at.ROUGH], None if centred else moments.sums([*columns[:-1], 0]),
    )  # fmt: skip


def _tolerances(
    moments: Moments, columns: Sequence[ColumnKey], facts: np.ndarray, inputs: Sequence[int | None]
) -> np.ndarray:
    places = moments.places(columns)
    lower = np.tril(moments.record[: moments.size, : moments.size])
    gram = lower + np.tril(lower, -1).T
    centred = (gram - np.outer(gram[0], gram[0] / gram[0, 0]))[np.ix_(places, places)]
    return needed_tolerances(centred, facts[at.NORM], facts[at.ROUGH], inputs)
