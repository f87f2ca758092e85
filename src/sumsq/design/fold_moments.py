"""The moments of every fold of a cross-validation, in one pass."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq import limits
from sumsq.design.arrays import ArrayDesign
from sumsq.design.design import Design, cores_for, naming_bad_rows
from sumsq.design.folds import FoldKey, Folds
from sumsq.design.observed import Observed
from sumsq.errors import SumsqError
from sumsq.linalg import BadRow, Block, Moments, RunningMoments
from sumsq.sources.base import Batch, Request
from sumsq.threads import ordered_map

_GATHERED_CELLS = 1 << 19  # are copied at once, and stay in cache until they are summed
_LEAST_ROWS = 512  # of those, or passing over a wide Gram matrix would cost more than the rows


class _ByFold(NamedTuple):
    observed: Observed
    folds: dict[FoldKey, RunningMoments]

    def merged(self, other: "_ByFold") -> "_ByFold":
        both = {
            key: each + other.folds[key] for key, each in self.folds.items() if key in other.folds
        }
        return _ByFold(self.observed.merged(other.observed), self.folds | other.folds | both)


def _require_room(folds: int, columns: int) -> None:
    most = limits.FOLD_CELLS // (columns + 32) ** 2
    if folds > most:
        raise SumsqError(
            f"With {columns:,} columns there is room for {most:,} folds, but there are {folds:,} "
            "or more. Pass a smaller folds=."
        )


def _gathered(block: Block, rows: np.ndarray) -> Iterator[Block]:
    most = max(_GATHERED_CELLS // block.columns, _LEAST_ROWS)
    return (block.take(rows[start : start + most]) for start in range(0, len(rows), most))


def _added(running: RunningMoments | None, block: Block, rows: np.ndarray) -> RunningMoments:
    running = running or RunningMoments(Moments(block.columns))
    for part in _gathered(block, rows):
        running.add(part)
    return running


def _of_source(folds: Folds) -> _ByFold:
    reader, column = folds.design.reader, folds.column

    def step(state: _ByFold | None, batch: Batch) -> _ByFold:
        plan, coded = reader.code(batch)
        observed, found = Observed.of(reader, batch, plan, coded), state.folds if state else {}
        if state:
            observed = state.observed.merged(observed)
        observed.require_within_limit()
        block, members = reader.block(batch, plan, coded), column.members(batch)
        width = block.columns + sum(len(each.cells) for each in block.indicators)
        _require_room(len(found.keys() | members.keys()), width)
        with naming_bad_rows(reader, batch):
            for key, rows in members.items():
                found[key] = _added(found.get(key), block, rows)
        return _ByFold(observed, found)

    design = Design(reader.also_asking([column.wanted]), folds.design.source, folds.design.threads)
    return design.fold_batches(step, _ByFold.merged)


def _of_arrays(design: ArrayDesign, folds: Folds) -> _ByFold:
    """Whole rows of the matrix are gathered, which is quicker than a column at a time."""
    block = design.block
    request = Request((folds.column.wanted,), rows=block.rows)
    (members,) = folds.design.source.map(request, folds.column.members, 1)
    _require_room(len(members), block.columns)
    cores = cores_for(block.rows, block.columns, design.threads)
    try:
        found = list(ordered_map(lambda rows: _added(None, block, rows), members.values(), cores))
    except BadRow:
        design.name_the_cell()
    return _ByFold(design.observed, dict(zip(members, found, strict=True)))


def moments_by_fold(design: Design, folds: Folds) -> tuple[list[Moments], Observed]:
    """`folds` are of the design's rows. A fold may have no usable row."""
    observed, found = (
        _of_arrays(design, folds) if isinstance(design, ArrayDesign) else _of_source(folds)
    )
    moments = {key: found[key].total() for key in sorted(found, key=str)}
    if None in moments and moments[None].nobs:
        raise SumsqError("folds= has no label for some rows. Give every fitted row a fold.")
    return list(moments.values()), observed
