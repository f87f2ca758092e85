"""From moments to a solution, reading the rows again where the error bound asks for it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sumsq.kernels import layout
from sumsq.numerics.block import ColumnKey, Rows
from sumsq.numerics.factors import factor
from sumsq.numerics.float32 import needed_tolerances
from sumsq.numerics.mending import Mender
from sumsq.numerics.moments import Moments
from sumsq.numerics.solution import Solution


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
    given = factors.facts[layout.ROUNDING]
    if (
        factors.status & layout.RANK_UNCONFIRMED
        and given[:-1].max() > layout.ALIAS_TOLERANCE
        and inputs
    ):
        needed = _tolerances(moments, columns, factors.facts, inputs())
        if (given != needed).any():
            moments = moments.with_tolerances(columns, needed)
            factors = factor(moments.record, moments.places(columns), centred, 0.0, None, threads)
    if rows is not None and factors.status:
        mender = Mender(moments, columns, ridge, rows, factors)
        if (mended := mender.mend()) is None:
            return None
        factors, row_errors = mended, mender.row_errors
    elif factors.facts.item(layout.RANK, 0) < len(columns) - 1:
        row_errors = factors.row_errors()
    w, facts = factors
    nobs, _, _, rss, mss, doubt, _, rss_error, _, coef_error, status = facts[
        layout.NOBS :, 0
    ].tolist()
    _, dropped, log_weights, root_scale = moments.state[
        layout.TOTALS, : layout.TOTALS_CELLS
    ].tolist()
    rss_doubt = 0.0
    if int(status) & layout.RSS_SHORT:
        rss_doubt = rss_error / rss if rss > 0 else math.inf
    digits = (
        15
        if coef_error < 6e-16
        else int(-math.log10(min(1.0, coef_error + 2 * layout.UNIT_ROUNDOFF)))
    )
    return Solution(
        columns, facts[layout.SCALE], root_scale, w[:2], w[2:], factors.kept, facts[layout.NORM],
        facts[layout.RANK_TOLERANCE], facts[layout.COEF, :-1], facts[layout.UNIT_SE, :-1],
        int(nobs), int(dropped),
        moments.record.item(0), log_weights, rss, mss, digits, doubt, rss_doubt, None, row_errors,
        facts[layout.ROUNDING], None if centred else moments.sums([*columns[:-1], 0]),
    )  # fmt: skip


def _tolerances(
    moments: Moments, columns: Sequence[ColumnKey], facts: np.ndarray, inputs: Sequence[int | None]
) -> np.ndarray:
    places = moments.places(columns)
    lower = np.tril(moments.record[: moments.size, : moments.size])
    gram = lower + np.tril(lower, -1).T
    centred = (gram - np.outer(gram[0], gram[0] / gram[0, 0]))[np.ix_(places, places)]
    return needed_tolerances(centred, facts[layout.NORM], facts[layout.ROUNDING], inputs)
