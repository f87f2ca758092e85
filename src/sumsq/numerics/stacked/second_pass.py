"""Read the rows of many solved fits again, for their robust errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq import kernels, threads
from sumsq.kernels import layout
from sumsq.kernels.layout import Meat, PackedRows, RobustFits, StackModel
from sumsq.numerics.block import Block, ColumnView, beyond_floats
from sumsq.numerics.column_arithmetic import parts_of
from sumsq.numerics.stacked.segments import shares

MOST_CELLS = 1 << 19  # a larger fit leaves the cache, and is as quick by itself
_SHARE_ROWS = 1 << 15
_USES_PER_COPY = 16  # windows and responses share rows, so a share takes more of them


class RowRanges(NamedTuple):
    """Some fits in the order of their rows: fits[k] has the places from starts[k] to stops[k]."""

    fits: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    block: Block
    rows: np.ndarray | None = None  # the block's row at each place, unless places are rows
    responses: Sequence[ColumnView] = ()  # a column for each fit, in place of the block's


class RobustErrors(NamedTuple):
    """A row for each fit of some `RowRanges`."""

    se: np.ndarray  # with no small-sample factor
    nobs: np.ndarray  # 0 if the fit must be made by itself
    n_clusters: np.ndarray


def robust_errors(
    ranges: RowRanges,
    coef: np.ndarray,
    model: StackModel,
    meat: Meat,
    clusters: np.ndarray | None,
    cores: int,
) -> RobustErrors:
    """`coef` has a row for each of the ranges, and `clusters` a code for each row of the block."""
    kernel, count = kernels.robust_errors, len(ranges.fits)
    found = RobustErrors(np.full(coef.shape, np.nan), *np.zeros((2, count), np.int64))
    shared, responses = _single_columns(ranges.block.views), _single_columns(ranges.responses)
    predictors, sizes = model.columns[:-1], ranges.stops - ranges.starts
    levels = 0 if clusters is None else int(clusters.max()) + 1

    def solve_share(share: slice) -> None:
        starts, stops = ranges.starts[share], ranges.stops[share]
        places = slice(int(starts.min()), int(stops.max()))
        rows = places if ranges.rows is None else ranges.rows[places]
        packed = _packed(ranges.block, shared, responses[share], clusters, rows)
        own = ranges.block.columns + np.arange(len(starts))
        fits = RobustFits(
            starts=starts - places.start,
            stops=stops - places.start,
            responses=own if responses else np.full(len(starts), model.columns[-1]),
            coef=coef[share],
            se=found.se[share],
            nobs=found.nobs[share],
            n_clusters=found.n_clusters[share],
        )
        longest = int(sizes[share].max())
        stride = kernel.column_stride(longest + min(meat.span, longest))
        work = np.empty(kernel.workspace_cells(len(predictors), stride))
        numbers = np.zeros(levels, np.int64)
        kernel.sandwich_errors(
            packed, predictors, model.has_intercept, meat, fits, stride, work, numbers
        )

    new_rows = np.diff(ranges.stops, prepend=ranges.starts[0]).clip(0)
    parts = shares(new_rows + sizes // _USES_PER_COPY + 1, _SHARE_ROWS)
    list(threads.ordered_map(solve_share, parts, cores))
    return found


def _single_columns(views: Sequence[ColumnView]) -> list[ColumnView]:
    columns = []
    for view in views:
        if view.high.ndim == 1:
            columns.append(view)
            continue
        for j, high in enumerate(view.high.T):
            columns.append(
                view._replace(high=high, low=None if view.low is None else view.low[:, j])
            )
    return columns


def _packed(
    block: Block,
    shared: list[ColumnView],
    responses: list[ColumnView],
    clusters: np.ndarray | None,
    rows: slice | np.ndarray,
) -> PackedRows:
    """Some rows of the block's dense columns, and then of the further responses."""
    views = [view.take(rows) for view in shared + responses]
    high, low = np.empty((2, len(views) + 1, len(views[0].high)))
    has_low = np.zeros(len(high), bool)
    high[0] = 1.0
    for j, view in enumerate(views, 1):
        if view.low is None and not beyond_floats(view.high):
            high[j] = view.high
        else:
            (high[j], low[j]), has_low[j] = parts_of(view), True

    roots = high[0]
    if block.weights is not None:
        assert block.weighting == layout.WEIGHTS  # known errors go with no robust covariance
        roots = np.sqrt(block.weights[rows], dtype=np.float64)
    return PackedRows(
        high=high,
        low=low,
        has_low=has_low,
        input_error=float(max(view.input_error for view in views)),
        root_weights=np.where(np.isnan(high[: block.columns]).any(axis=0), 0.0, roots),
        clusters=np.empty(0, np.int64) if clusters is None else clusters[rows].astype(np.int64),
    )
