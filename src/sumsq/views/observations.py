"""The rows of a fit as plots need them, a batch at a time."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.inference.estimate import Estimate
from sumsq.inference.row_pass import RowPass
from sumsq.inference.rows import fitted_values, require_same_rows
from sumsq.numerics.block import Block
from sumsq.sources.base import Batch
from sumsq.sources.batches import take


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
    pieces, scale = RowPass(estimate.solution, leverage), estimate.solution.scale[-1]
    fitted_of = fitted_values(estimate)

    def measure(block: Block) -> list[np.ndarray]:
        tables = []
        with np.errstate(all="ignore"):
            for piece in pieces(block):
                batch, residuals = take(block.batch, piece.rows), piece.residuals
                fitted = fitted_of(block, piece)
                unweighted = residuals / piece.root_weights / scale
                columns = fitted, unweighted, residuals, piece.leverage, *values_of(batch)
                tables.append(np.array(columns))
        return tables

    start, nobs, squares = 0, 0, []
    for table in itertools.chain.from_iterable(design.general.map(measure)):
        rows, used = table.shape[1], np.flatnonzero(~np.isnan(table[2]))
        fitted, residual, working, hat, *values = table if len(used) == rows else table[:, used]
        yield Observations(start + used, fitted, residual, working, hat, values)
        start, nobs = start + rows, nobs + len(used)
        squares.append(float(np.square(working).sum()))
    require_same_rows(estimate, design, nobs, math.fsum(squares))
