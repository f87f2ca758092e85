"""The second stage of two-stage least squares, from the one Gram matrix of all the columns.

With P the projection on the exogenous columns and the instruments, b solves XᵀPX·b = XᵀPy. That is
an ordinary Gram matrix, in which the instrumented columns and the response have lost their
first-stage residuals. The RSS is that of the structural residuals y - Xb.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.numerics.block import ColumnKey, ColumnView
from sumsq.numerics.column_arithmetic import parts_of, plus
from sumsq.numerics.factoring import LDL, decisions_for, factor
from sumsq.numerics.moments import Moments
from sumsq.numerics.projecting import matmul
from sumsq.numerics.solution import Solution

_FIRST_ORDER = 1e-3  # the bounds below hold while the first stage's variances err by less


class Stages(NamedTuple):
    """Positions among all the columns: the predictors, the instruments and the response."""

    predictors: int  # how many
    instrumented: list[int]
    first_stage: list[int]  # its predictors: the exogenous ones, and then the instruments

    @property
    def structural(self) -> list[int]:
        return [*range(self.predictors), -1]


def second_stage(
    moments: Moments,
    columns: Sequence[ColumnKey],
    stages: Stages,
    first_kept: np.ndarray,
    ols: Solution,
) -> Solution | None:
    """None if the bounds miss the promise. `ols` settles the rank and the columns' sizes."""
    places, projected = moments.places(columns), [*stages.instrumented, -1]
    first, count = len(stages.first_stage), len(projected)
    is_kept = np.append(first_kept, np.zeros(count - 1, bool))
    order = places[stages.first_stage + projected]
    reduced = factor(moments.record, order, decisions=decisions_for(is_kept))
    if not (moments.in_range and reduced.variance_error < _FIRST_ORDER and order.min() >= 0):
        return None
    # Nothing was eliminated after the instruments, so the rest is the residuals' Gram matrix.
    upper = np.triu(reduced.d_lt[:, first:, first:])
    residual_gram = upper + np.triu(upper, 1).transpose(0, 2, 1)
    gram_errors, input_errors = _residual_errors(reduced, first)

    record = _less(moments, places[projected], residual_gram, gram_errors, input_errors)
    structural = [columns[j] for j in stages.structural]
    ldl = factor(record, places[stages.structural], ols.has_intercept, 0.0, decisions_for(ols.kept))
    units = ldl.scale / ols.scale * (moments.root_scale / ols.root_scale)
    ldl.norm[:], ldl.rank_tolerance[:] = ols.norm * units, ols.rank_tolerance * units

    # y - Xb is P·(y - Xb) and, at right angles to that, the same sum of the residuals.
    weights = ldl.l_inverse[:, -1:, projected]
    ldl.rss += max(matmul(matmul(weights, residual_gram), weights.transpose(0, 2, 1))[0, 0, 0], 0.0)
    sizes, lengths = np.abs(weights[0, 0]), np.sqrt(np.abs(residual_gram[0].diagonal()))
    misfit = ldl.effect_error * (np.sqrt(ldl.unit_variances[projected[:-1]]) @ lengths[:-1])
    misfit += sizes @ input_errors
    ldl.rss_error += (sizes @ gram_errors) ** 2 + misfit * (2 * math.sqrt(ldl.rss) + misfit)
    ldl.d_lt[:, -1, -1] = ldl.rss, 0.0
    ldl.reassess()
    return None if ldl.shortfall else ldl.solution(moments, structural)


def _residual_errors(reduced: LDL, first: int) -> tuple[np.ndarray, np.ndarray]:
    """GRAM_ERROR and INPUT_ERROR, as lengths, of each projected column and of its residual."""
    rows = reduced.l_inverse[0, first:]
    shifted = np.abs(rows)
    # Only the intercept depends on the shifts, and their sum is rounded in float64.
    rounding = 1e-15 * np.abs(rows) @ np.abs(reduced.shift)
    shifted[:, 0] = np.abs(rows[:, 0] + rows @ reduced.shift) + rounding
    # An error in the instruments turns the projection, and so moves a share of the residual.
    turn = math.sqrt(reduced.whitened_input_error)
    lengths = np.sqrt(np.abs(reduced.d_lt[0].diagonal()[first:]))
    input_errors = np.abs(rows) @ reduced.input_error + turn * lengths
    return 2 * shifted @ reduced.gram_error, 2 * input_errors


def _less(
    moments: Moments,
    places: np.ndarray,
    residual_gram: np.ndarray,
    gram_errors: np.ndarray,
    input_errors: np.ndarray,
) -> np.ndarray:
    """A record in which the columns at `places` have lost these products, and have these errors."""
    projected = moments.copy()
    rows = np.maximum.outer(places, places).ravel()  # a record holds the lower triangle
    columns = np.minimum.outer(places, places).ravel()
    high, low = projected.record[: moments.size], projected.record[moments.size :]
    before = ColumnView(high[rows, columns], low[rows, columns])
    after = plus(before, ColumnView(*-residual_gram.reshape(2, -1)))
    high[rows, columns], low[rows, columns] = parts_of(after)
    high[places, places] = np.abs(high[places, places])
    lengths = np.sqrt(high[places, places])
    lengths = np.where(lengths > 0, lengths, np.inf)
    projected.state[layout.GRAM_ERROR, places] = gram_errors**2
    projected.state[layout.INPUT_ERROR, places] = input_errors / lengths
    return projected.record
