"""The rows of a fit as plots need them, a batch at a time."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sumsq.core.projection import Projection
from sumsq.design.design import Design, blaming
from sumsq.design.new_rows import offset_of
from sumsq.inference.estimate import Estimate
from sumsq.inference.row_pass import RowPass
from sumsq.inference.rows import require_same_rows
from sumsq.sources.base import Batch

_BATCH_ROWS = 1 << 16


class Observations(NamedTuple):
    """Only rows that the fit used."""

    position: np.ndarray  # among the input rows, from 0
    fitted: np.ndarray
    residual: np.ndarray  # unweighted
    working_residual: np.ndarray  # weighted, in the units of the solution
    leverage: np.ndarray  # zero unless asked for
    values: list[np.ndarray]


def observations(
    estimate: Estimate,
    design: Design,
    values_of: Callable[[Batch], list[np.ndarray]] = lambda batch: [],
    leverage: bool = False,
) -> Iterator[Observations]:
    """Raises at the end if the data is not what was fitted."""
    solution, formula, reader = estimate.solution, estimate.spec.formula, design.reader
    pieces, scale = RowPass(solution, leverage), solution.scale[-1]
    # The response less its residual would lose a small fitted value beside a huge outlier.
    coefficients = -solution.basis[:, -1:]
    coefficients[:, :, -1] = 0.0
    project = Projection(solution.columns, solution.scale, coefficients)

    def measure(batch: Batch) -> np.ndarray:
        with blaming(reader, batch), np.errstate(all="ignore"):
            block, values = reader.block(batch, *reader.code(batch)), values_of(batch)
            table = np.empty((4 + len(values), batch.rows))
            table[0] = project(block)[0, 0] / scale + offset_of(formula, batch, slice(None))
            for piece in pieces(block):
                residuals = piece.residuals / piece.root_weights / scale
                table[1:4, piece.rows] = residuals, piece.residuals, piece.leverage
        table[4:] = np.reshape(values, (len(values), batch.rows))
        return table

    start, nobs, squares = 0, 0, []
    for table in design.general.map_batches(measure, _BATCH_ROWS):
        rows, used = table.shape[1], np.flatnonzero(~np.isnan(table[2]))
        fitted, residual, working, hat, *values = table if len(used) == rows else table[:, used]
        yield Observations(start + used, fitted, residual, working, hat, values)
        start, nobs = start + rows, nobs + len(used)
        squares.append(float(np.square(working).sum()))
    require_same_rows(estimate, design, nobs, math.fsum(squares))
