"""The moments of every fold of a cross-validation, in one pass."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sumsq import limits
from sumsq.design.arrays import ArrayDesign
from sumsq.design.design import Design, cores_for, naming_bad_rows
from sumsq.design.folds import FoldColumn, FoldKey, Folds
from sumsq.design.observed import Observed
from sumsq.errors import SumsqError
from sumsq.linalg import BadRow, Block, Moments, RunningMoments
from sumsq.sources.base import Batch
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


def _require_room(column: FoldColumn, folds: int, columns: int) -> None:
    """Whoever keeps only some folds apart has seen to that."""
    most = limits.FOLD_CELLS // (columns + 32) ** 2
    if folds > most and column.apart is None:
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


def _asking_for_folds(folds: Folds) -> Design:
    return folds.design.read_by(folds.design.reader.also_asking([folds.column.wanted]))


def _of_source(folds: Folds) -> _ByFold:
    reader, column = folds.design.reader, folds.column

    def step(state: _ByFold | None, batch: Batch) -> _ByFold:
        plan, coded = reader.code(batch)
        seen = _ByFold(Observed.of(reader, batch, plan, coded), {})
        observed, found = state.merged(seen) if state else seen
        observed.require_within_limit()
        block, members = reader.block(batch, plan, coded), column.members(batch)
        width = block.columns + sum(len(each.cells) for each in block.indicators)
        _require_room(column, len(found.keys() | members.keys()), width)
        with naming_bad_rows(reader, batch):
            for key, rows in members.items():
                found[key] = _added(found.get(key), block, rows)
        return _ByFold(observed, found)

    return _asking_for_folds(folds).fold_batches(step, _ByFold.merged)


def _of_arrays(design: ArrayDesign, folds: Folds) -> _ByFold:
    """Whole rows of the matrix are gathered, which is quicker than a column at a time."""
    block = design.block
    members = folds.members(block.rows)
    _require_room(folds.column, len(members), block.columns)
    cores = cores_for(block.rows, block.columns, design.threads)
    try:
        found = list(ordered_map(lambda rows: _added(None, block, rows), members.values(), cores))
    except BadRow:
        design.name_the_cell()
    return _ByFold(design.observed, dict(zip(members, found, strict=True)))


def _unlabelled_row(folds: Folds) -> SumsqError:
    """A further pass finds the first usable row that has no label."""
    reader, column = folds.design.reader, folds.column

    def places_in(batch: Batch) -> list[str]:
        rows = column.members(batch).get(None, np.empty(0, int))
        return [batch.locate(row) for row in rows[reader.screen(batch)[0][rows]][:1].tolist()]

    places = itertools.chain.from_iterable(_asking_for_folds(folds).map_batches(places_in))
    place = next(places, "some rows")
    return SumsqError(f"folds= has no label for {place}. Give every fitted row a fold.")


def moments_by_fold(design: Design, folds: Folds) -> tuple[dict[FoldKey, Moments], Observed]:
    """`folds` are of the design's rows. A fold may have no usable row."""
    observed, found = (
        _of_arrays(design, folds) if isinstance(design, ArrayDesign) else _of_source(folds)
    )
    moments = {key: found[key].total() for key in sorted(found, key=str)}
    if None in moments and moments[None].nobs:
        raise _unlabelled_row(folds)
    return moments, observed
