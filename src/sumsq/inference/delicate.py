"""Rows that all but decide their own fit. What sets them apart is redone in the exact tier."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sumsq import limits
from sumsq.design.design import Design
from sumsq.inference.estimate import Estimate
from sumsq.inference.row_pass import Piece, RowPass
from sumsq.numerics.block import ExactBlock
from sumsq.numerics.exact_moments import ExactMoments
from sumsq.numerics.projection import double_double
from sumsq.numerics.solution import Solution
from sumsq.sources.base import Batch
from sumsq.sources.batches import take

_ROUNDING = 1e-13  # of a leverage in float64
_CHEAP_CELLS = 10**6  # the exact tier takes about a second for this many


class DelicateRow(NamedTuple):
    """In the units of a Piece."""

    position: int
    place: str
    coordinates: np.ndarray
    pull: np.ndarray  # how its residual moves the coefficients, in high and low parts
    residual: float
    complement: float  # 1 - leverage
    rss_without: float


def delicate_rows(
    estimate: Estimate, design: Design, is_delicate: Callable[[Piece], np.ndarray]
) -> list[DelicateRow]:
    spec, solution, design = estimate.spec, estimate.solution, design.general
    reader, pieces, rss = design.reader, RowPass(solution), float(solution.rss)
    contrasts = solution.contrasts

    def find(batch: Batch) -> tuple[int, list[tuple[DelicateRow, ExactBlock]]]:
        found = []
        for piece in pieces(reader.block(batch, *reader.code(batch))):
            leverage = piece.leverage
            for r in np.flatnonzero(is_delicate(piece)).tolist():
                at, e, rest = (
                    piece.rows.start + r,
                    float(piece.residuals[r]),
                    1 - float(leverage[r]),
                )
                rest = rest if rest > _ROUNDING else 0.0
                without = rss - e * e / rest if rest else np.nan
                own = piece.coordinates[:, r].copy()
                pull = double_double(np.append(contrasts @ own, 0.0))
                row = DelicateRow(at, batch.locate(at), own, pull, e, rest, without)
                found.append((row, reader.exact_block(take(batch, slice(at, at + 1)), spec)))
        return batch.rows, found

    rows, blocks, start = [], [], 0
    for count, found in design.map_batches(find):
        rows += [row._replace(position=start + row.position) for row, _ in found]
        blocks += [block for _, block in found]
        start += count
    # In a large fit, a leverage within rounding of 1 is taken for 1: a level with a single row.
    cheap = solution.nobs * len(spec.columns) <= _CHEAP_CELLS
    if len(spec.columns) > limits.EXACT_COLUMNS or not (
        cheap or any(row.complement for row in rows)
    ):
        return rows
    from sumsq.numerics.exact_solver import leave_one_out

    moments = design.fold_exact(spec, ExactMoments.of, ExactMoments.merged)
    exact = leave_one_out(moments, solution, blocks)
    rows = [DelicateRow._make(row[:3] + values) for row, values in zip(rows, exact, strict=True)]
    if estimate.settings.aliased == "pinv" and estimate.aliased:
        return [row._replace(pull=_shortest(solution, row.pull)) for row in rows]
    return rows


def _shortest(solution: Solution, pull: np.ndarray) -> np.ndarray:
    """Spread a change of the coefficients as the pseudo-inverse spreads the coefficients."""
    from sumsq.numerics.minimum_norm import minimum_norm

    basis = solution.basis.copy()
    basis[:, -1] = pull
    return minimum_norm(solution._replace(basis=basis)).basis[:, -1]
