"""Factor a Gram matrix as LDLᵀ in double-double, and bound the error of the result.

The response is the last column. Row j of the basis L⁻¹ combines the columns into what earlier
columns leave of column j, so the last row holds the coefficients and the last pivot is the RSS.

Branches only skip needless work, so one source solves one fit in floats or one in every lane.
"""

import math
from typing import Any

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.double_double import (
    add,
    add_product,
    fetch,
    multiply,
    put,
    reciprocal,
    times,
    two_sum,
)
from sumsq.kernels.jit import inlined, inner, kernel
from sumsq.kernels.simd import anywhere, larger, pointer, sqrt, where


@inlined
def stage(
    record: Any,
    size: int,
    width: int,
    order: Any,
    q: int,
    ridge: float,
    w: Any,
    facts: Any,
    lanes: int,
) -> None:
    """Copy the columns `order` of a record into every `lanes`-th float of `w` and `facts`.

    `w` has four q × q planes: the basis (high, low), and DLᵀ (high, low) which starts as the Gram
    matrix. A negative entry of `order` is a column of zeros.
    """
    state = record + 2 * size * width
    for i in range(q):
        a = order[i]
        for j in range(i, q):
            b = order[j]
            high = low = 0.0
            if min(a, b) >= 0:
                cell = max(a, b) * width + min(a, b)
                high, low = record[cell], record[size * width + cell]
            w[((2 * q + i) * q + j) * lanes], w[((3 * q + i) * q + j) * lanes] = high, low
        for row in range(layout.DECISION):
            blank = 1.0 if row == layout.SCALE else 0.0
            facts[(row * q + i) * lanes] = state[row * width + a] if a >= 0 else blank
        penalty = 0.0
        if ridge > 0.0 and a != 0 and i < q - 1:
            scale = (
                facts[(layout.SCALE * q + i) * lanes]
                * state[layout.TOTALS * width + layout.ROOT_SCALE]
            )
            penalty = max(ridge * scale * scale, layout.TINY)
        facts[(layout.PENALTY * q + i) * lanes] = penalty
    facts[layout.NOBS * q * lanes] = state[layout.TOTALS * width + layout.USED]


@inlined
def _subtract_row(planes: Any, target: int, source: int, count: int, factor: Any) -> None:
    for j in range(count):
        updated = add_product(fetch(planes, target + j), factor, fetch(planes, source + j))
        put(planes, target + j, updated)


@inlined
def _measure(upper: Any, facts: Any, q: int) -> None:
    """Add the ridge, and turn each column's errors into lengths."""
    ones = upper[0][0]
    for j in range(q):
        squares, shift = upper[0][j * q + j], facts[layout.SHIFT * q + j]
        apart = squares + shift * shift * ones
        norm = sqrt(larger(apart * (1 - 1e-15) + 2.0 * shift * upper[0][j], 0.0))
        rough = facts[layout.ROUNDING * q + j]
        facts[layout.NORM * q + j] = norm
        facts[layout.RANK_TOLERANCE * q + j] = rough * norm
        if anywhere(rough == 0.0):
            # Whole numbers have no input rounding, so their distance from zero does not count.
            facts[layout.RANK_TOLERANCE * q + j] += where(
                rough == 0.0, layout.ALIAS_TOLERANCE * sqrt(squares), 0.0
            )
        if anywhere(facts[layout.INPUT_ERROR * q + j] != 0.0):
            facts[layout.INPUT_ERROR * q + j] *= sqrt(2.0 * apart)
        diagonal = add(fetch(upper, j * q + j), (facts[layout.PENALTY * q + j], 0.0))
        put(upper, j * q + j, diagonal)
        own_error = (2.0 * q * q + 24.0 * q) * layout.UNIT_ROUNDOFF**2 * diagonal[0]
        facts[layout.GRAM_ERROR * q + j] = sqrt(facts[layout.GRAM_ERROR * q + j] + own_error)


@inner
def eliminate(w: Any, facts: Any, q: int, centred: bool, start: int, stop: int) -> None:
    """Finish rows start to stop, dropping the undecided columns that earlier ones explain.

    Rows before `start` must have been subtracted from them, by `bands.subtract_band`.
    """
    basis, upper = (w, w + q * q), (w + 2 * q * q, w + 3 * q * q)
    inverses = facts + layout.INVERSE_HIGH * q, facts + layout.INVERSE_LOW * q
    rank = suspects = slack_share = drift_share = slack = input_error = zero = (
        facts[layout.NOBS * q] * 0.0
    )
    if start == 0:
        _measure(upper, facts, q)
    else:
        rank, suspects = facts[layout.RANK * q], facts[layout.SUSPECTS * q]
        slack_share, drift_share = facts[layout.VARIANCE_ERROR * q], facts[layout.EFFECT_ERROR * q]
    for k in range(start, stop):
        put(basis, k * q + k, (zero + 1.0, zero))
        for j in range(k, q):
            put(upper, k * q + j, two_sum(upper[0][k * q + j], upper[1][k * q + j]))
        slack = input_error = grain = zero
        for j in range(k + 1):
            entry = two_sum(basis[0][k * q + j], basis[1][k * q + j])
            put(basis, k * q + j, entry)
            slack += abs(entry[0]) * facts[layout.GRAM_ERROR * q + j]
            input_error += abs(entry[0]) * facts[layout.INPUT_ERROR * q + j]
            grain += abs(entry[0]) * facts[layout.RANK_TOLERANCE * q + j]
        if k == q - 1:
            break
        pivot, decision = fetch(upper, k * q + k), facts[layout.DECISION * q + k]
        limit = grain + 2.0 * (slack + input_error)
        suspect = (pivot[0] <= limit * limit) & (decision == layout.UNDECIDED)
        dropped = suspect | (decision == layout.DROP)
        suspects += where(suspect & (slack > 0.0), 1.0, 0.0)
        rank += where(dropped, 0.0, 1.0)
        # A pivot that is mere noise still has to give a usable basis.
        noise = slack * slack * 1e-4
        pivot = larger(pivot[0], noise), where(pivot[0] > noise, pivot[1], 0.0)
        put(upper, k * q + k, pivot)
        high, low = reciprocal(pivot)
        put(inverses, k, (where(dropped, 0.0, high), where(dropped, 0.0, low)))
        slack_share += slack * slack * inverses[0][k]
        drift_share += input_error * input_error * inverses[0][k]
        for i in range(k + 1, stop):
            factor = times(multiply(fetch(upper, k * q + i), fetch(inverses, k)), -1.0)
            put(basis, i * q + k, factor)
            if anywhere(factor[0] != 0.0):
                _subtract_row(basis, i * q, k * q, k, factor)
                _subtract_row(upper, i * q + i, k * q + i, q - i, factor)
    facts[layout.RANK * q], facts[layout.SUSPECTS * q] = rank, suspects
    facts[layout.VARIANCE_ERROR * q], facts[layout.EFFECT_ERROR * q] = slack_share, drift_share
    if stop == q:
        _conclude(w, facts, q, centred, slack, input_error)


@inlined
def _conclude(w: Any, facts: Any, q: int, centred: bool, slack: Any, input_error: Any) -> None:
    """The sums of squares and their bounds. `slack` and `input_error` are the residual's."""
    basis, upper = (w, w + q * q), (w + 2 * q * q, w + 3 * q * q)
    inverses, zero = facts + layout.INVERSE_HIGH * q, facts[layout.NOBS * q] * 0.0
    y = q - 1
    rss, penalty, mss = fetch(upper, y * q + y), zero, zero
    least, ridged = larger(rss[0], 0.0), zero
    for j in range(y):
        coefficient = fetch(basis, y * q + j)
        shrunk = multiply(coefficient, (facts[layout.PENALTY * q + j], zero))
        rss = add_product(rss, times(shrunk, -1.0), coefficient)
        penalty += shrunk[0] * coefficient[0]
        ridged += facts[layout.PENALTY * q + j]
        if j > 0 or not centred:
            mss += upper[0][j * q + y] * inverses[j] * upper[0][j * q + y]
    # First-order bounds in orthonormal coordinates, stretched to cover the higher orders.
    slack_share, drift_share = (
        facts[layout.VARIANCE_ERROR * q],
        sqrt(facts[layout.EFFECT_ERROR * q]),
    )
    doubt = slack_share + drift_share * (2.0 + drift_share)
    stretch = 1.0 / larger(1.0 - 2.0 * doubt, 0.0)
    residual = sqrt(least) + slack + input_error
    effect_error = (sqrt(slack_share) * slack + drift_share * residual + input_error) * stretch
    rss_error = (slack * slack + 2.0 * input_error * residual) * stretch
    rss_error += 2.0 * sqrt(penalty) * effect_error
    passes_through = (facts[layout.RANK * q] == facts[layout.NOBS * q]) & (ridged == 0.0)
    facts[layout.RSS * q] = where(passes_through, 0.0, larger(rss[0] + rss[1], 0.0))
    facts[layout.RSS_ERROR * q] = where(passes_through, 0.0, rss_error)
    facts[layout.MSS * q] = mss + penalty
    facts[layout.VARIANCE_ERROR * q], facts[layout.EFFECT_ERROR * q] = doubt, effect_error
    floor = layout.UNIT_ROUNDOFF * facts[layout.NORM * q + y]
    facts[layout.RSS_FLOOR * q] = larger(floor * floor, facts[layout.RSS_FLOOR * q])

    for k in range(1, q):  # undo the shifts, which only the intercept feels
        intercept = fetch(basis, k * q)
        for j in range(1, k + 1):
            shift = facts[layout.SHIFT * q + j]
            if anywhere(shift != 0.0):
                intercept = add_product(intercept, fetch(basis, k * q + j), (-shift, 0.0))
        put(basis, k * q, two_sum(intercept[0], intercept[1]))


@inner
def assess(w: Any, facts: Any, q: int) -> None:
    """Read coefficients and standard errors off the basis, and hold them against the promise."""
    y = q - 1
    zero = facts[layout.NOBS * q] * 0.0
    worst = shifted = penalty = zero
    for j in range(q):
        facts[layout.UNIT_SE * q + j] = zero
        shifted += abs(w[y * q + j] * facts[layout.SHIFT * q + j])
        penalty += facts[layout.PENALTY * q + j]
    for k in range(y):
        for j in range(k + 1):
            facts[layout.UNIT_SE * q + j] += (
                w[k * q + j] * facts[layout.INVERSE_HIGH * q + k] * w[k * q + j]
            )
    for j in range(y):
        dropped = facts[layout.INVERSE_HIGH * q + j] == 0.0
        coefficient, unit_se = 0.0 - w[y * q + j], sqrt(facts[layout.UNIT_SE * q + j])
        error = unit_se * facts[layout.EFFECT_ERROR * q]
        if j == 0:
            error += (q * q + 8.0) * layout.UNIT_ROUNDOFF**2 * shifted
        size = larger(
            abs(coefficient),
            layout.SMALL_SHARE * facts[layout.NORM * q + y] / facts[layout.NORM * q + j],
        )
        share = where(dropped | (error == 0.0), 0.0, error / size)
        worst = larger(worst, where(share == share, share, math.inf))
        units = where(dropped, math.nan, facts[layout.SCALE * q + j] / facts[layout.SCALE * q + y])
        facts[layout.COEF * q + j], facts[layout.UNIT_SE * q + j] = (
            coefficient * units,
            unit_se * units,
        )
    facts[layout.COEF_ERROR * q] = worst

    rss, rss_error, slack = (
        facts[layout.RSS * q],
        facts[layout.RSS_ERROR * q],
        facts[layout.GRAM_ERROR * q + y],
    )
    sound = (worst <= layout.COEF_GOAL) & (slack < math.inf)
    sound = sound & (
        facts[layout.VARIANCE_ERROR * q] <= where(penalty > 0.0, 0.1, layout.VARIANCE_GOAL)
    )
    sound = sound & (4.0 * slack * slack <= layout.VARIANCE_GOAL * (rss + facts[layout.MSS * q]))
    settled = (rss_error <= layout.VARIANCE_GOAL * rss) | (
        rss + rss_error <= facts[layout.RSS_FLOOR * q]
    )
    facts[layout.STATUS * q] = (
        where(facts[layout.SUSPECTS * q] > 0.0, float(layout.RANK_UNCONFIRMED), 0.0)
        + where(settled, 0.0, float(layout.RSS_SHORT))
        + where(sound, 0.0, float(layout.BOUND_SHORT))
    )


@kernel
def solve(
    record: np.ndarray,
    order: np.ndarray,
    centred: bool,
    ridge: float,
    w: np.ndarray,
    facts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Take one fit through rows start to stop. With none left, only assess it again."""
    q, size, width = facts.shape[1], (len(record) - layout.STATE_ROWS) // 2, record.shape[1]
    cells, known = pointer(w), pointer(facts)
    if start == 0:
        stage(pointer(record), size, width, pointer(order), q, ridge, cells, known, 1)
    if start < stop:
        eliminate(cells, known, q, centred, start, stop)
    if stop == q:
        assess(cells, known, q)
