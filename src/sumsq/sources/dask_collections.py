"""Dask frames, series and arrays: their partitions, their order, and laying them side by side."""

import itertools
import math
import numbers
import re
import zlib
from collections.abc import Sequence
from typing import Any

import dask
import dask.array
import numpy as np

from sumsq.errors import SumsqError, counted
from sumsq.sources.conversion import holds_objects, sliceable
from sumsq.sources.remote import identity

_COMPARED_ROWS = 128  # of each partition, from one pass to the next
# The tasks of shuffles. The first three keep rows as they arrive. The order from the others depends
# on the number of partitions, which Dask's optimiser chooses by the columns in use.
_SHUFFLE = re.compile(
    r"(zpartd|shuffle-transfer|hash-join-transfer|taskshuffle|simpleshuffle|broadcastjoin)-\w+"
)
# The steps that call a user's function on a partition, and the one that hides them once optimised.
_OPAQUE_STEPS = {"MapPartitions", "MapOverlap", "Fused"}


def checksum_of(*shares: tuple[Any, ...]) -> int:
    """Of evenly spaced rows of a partition."""
    checksum = 0
    for collection in itertools.chain(*shares):
        step = len(collection) // _COMPARED_ROWS + 1
        rows = np.asarray(getattr(collection, "iloc", collection)[::step])
        # Sums may round otherwise from run to run, which is no change of the data.
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
        cells = repr(rows.tolist()).encode() if rows.dtype.kind in "OT" else rows.tobytes()
        checksum = zlib.crc32(cells, checksum)
    return checksum


def shuffles_in(collection: Any) -> set[str]:
    """A name for each shuffle in the graph."""
    keys = collection.__dask_graph__() if dask.is_dask_collection(collection) else ()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return {found[0] for name in names if (found := _SHUFFLE.search(name))}


def is_repeatable(collection: Any) -> bool:
    """The graph cannot tell what a user's function does to the rows, but two runs of it can."""
    steps = collection.expr.walk() if is_dask_frame(collection) else ()
    if _OPAQUE_STEPS.isdisjoint(type(step).__name__ for step in steps):
        return True
    checksums = [dask.delayed(checksum_of)((part,)) for part in collection.to_delayed()]
    return dask.compute(checksums) == dask.compute(checksums)


def has_row_order(collection: Any) -> bool:
    return not shuffles_in(collection) and is_repeatable(collection)


def is_constant_column(collection: Any) -> bool:
    return isinstance(collection, SplitColumn) and collection.is_constant


class SplitColumn:
    """A column from memory, cut to lie beside partitions of the given lengths."""

    def __init__(self, name: str, values: Any, lengths: tuple[int, ...]) -> None:
        self.is_constant = isinstance(values, numbers.Number)  # and so fits rows in any order
        if self.is_constant:
            self.holds_text = False
            self.partitions = [dask.delayed(np.full)(length, values) for length in lengths]
            return
        column = sliceable(values, name)
        _require_rows(name, len(column), sum(lengths))
        self.holds_text = holds_text(column if holds_objects(column) else np.asarray(column))
        cells = getattr(values, "iloc", values)
        spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        self.partitions = [dask.delayed(cells[a:b], traverse=False) for a, b in spans]


def holds_text(cells: Any) -> bool:
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "OUT":
        return False
    return any(isinstance(cell, str) for cell in cells)


def is_dask_array(collection: Any) -> bool:
    return isinstance(collection, dask.array.Array)


def without_rows(frame: Any) -> Any:
    """The empty pandas frame or series that has a Dask one's columns and types."""
    from dask.dataframe.utils import make_meta  # slow to import, and arrays do without it

    return make_meta(frame)


def is_dask_frame(collection: Any) -> bool:
    """Whether this is a Dask frame or series."""
    return hasattr(type(collection), "map_partitions") and hasattr(type(collection), "ndim")


def cut_like(first: Any, name: str, values: Any) -> Any:
    """Partitions of unknown length are paired as they are. The workers check that they agree."""
    both = first, values
    counts = {each.numblocks[0] if is_dask_array(each) else each.npartitions for each in both}
    known = any(is_dask_array(each) and not math.isnan(each.shape[0]) for each in both)
    if len(counts) == 1 and not known:
        return values
    if all(map(is_dask_frame, both)):
        raise SumsqError(
            f"{name!r} has {counted(values.npartitions, 'partition')}, but the data has "
            f"{first.npartitions:,}. Repartition them alike, or make them columns of one frame."
        )
    lengths, own = map(partition_lengths, both)
    _require_rows(name, sum(own), sum(lengths))
    if own == lengths:
        return values
    if is_dask_frame(values):
        array = values.to_dask_array(lengths=own)
    else:
        array = values.map_blocks(identity, chunks=(own, *values.chunks[1:]), dtype=values.dtype)
    return array.rechunk({0: lengths})


def partition_lengths(collection: Any) -> tuple[int, ...]:
    """The rows in each partition, which may take a pass to count."""
    if is_dask_frame(collection):
        return tuple(collection.map_partitions(len).compute())
    if math.isnan(collection.shape[0]):
        collection = collection.copy().compute_chunk_sizes()
    return collection.chunks[0]


def _require_rows(name: str, rows: int, expected: int) -> None:
    if rows != expected:
        raise SumsqError(
            f"The data has {counted(expected, 'row')}, but {name!r} has {rows:,}. Make them agree."
        )


def blanks_as_text(frame: Any, labels: list[Any]) -> Any:
    blank = [label for label in labels if frame[label].isna().all()]
    return frame.astype(dict.fromkeys(blank, "string[pyarrow]"))  # pandas 2's own are objects


def _together(*collections: Any) -> tuple[Any, ...]:
    return collections


def partitions_of(collections: list[Any]) -> list[Any]:
    """For each partition, a delayed tuple of the collections' rows. Several must be frames."""
    first = collections[0]
    if len(collections) > 1:  # as one expression, so that what they are derived from is read once
        together = first.map_partitions(
            _together,
            *collections[1:],
            meta=without_rows(first),
            align_dataframes=False,
            enforce_metadata=False,
            transform_divisions=False,
        )
        return together.to_delayed()
    if isinstance(first, SplitColumn):
        partitions = first.partitions
    elif is_dask_array(first):
        partitions = (first.rechunk({1: -1}) if first.ndim == 2 else first).to_delayed().ravel()
    else:
        partitions = first.to_delayed()
    return [(partition,) for partition in partitions]


def column_names(collection: Any, given: Sequence[str], place: int) -> list[str]:
    """A frame that comes first keeps its own names. Any other collection takes those given."""
    if isinstance(collection, SplitColumn):
        return list(given)
    is_array_or_frame = is_dask_array(collection) or is_dask_frame(collection)
    if not is_array_or_frame or collection.ndim not in (1, 2):
        raise SumsqError(
            f"This Dask {type(collection).__name__} is not a table. "
            "Pass a Dask frame, or a Dask array of one or two dimensions."
        )
    if place == 0 and is_dask_frame(collection):
        if collection.ndim == 1:
            return [str(collection.name or given[0])]
        return list(map(str, collection.columns))
    if collection.ndim == 2 and collection.shape[1] != len(given):
        raise SumsqError(
            f"{given[0]!r} has {collection.shape[1]} columns. On Dask, fit one at a time."
        )
    return list(given)
