"""From moments to a solution, reading the rows again where the error bound asks for it."""

import math
from collections.abc import Sequence

from sumsq.core.block import ColumnKey, Rows
from sumsq.core.factors import factor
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
) -> Solution | None:
    """Regress the last of `columns` on the others. None says that only the exact tier will do.

    Without `rows` to read again, the result may fall short of the promise, and says by how much.
    """
    centred = columns[0] == 0
    factors = factor(moments.record, moments.places(columns), centred, ridge, None, threads)
    if rows is not None and factors.status:
        mended = Mender(moments, columns, ridge, rows, factors).mend()
        if mended is None:
            return None
        factors = mended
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
        moments.record.item(0), log_weights, rss, mss, digits, doubt, rss_doubt,
    )  # fmt: skip
