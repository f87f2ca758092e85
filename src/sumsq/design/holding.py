"""Rows held in memory, for work that reads them often or out of order."""

import numpy as np

from sumsq.design.design import Design, cores_for, no_rows
from sumsq.sources.base import Batch, Labels, Source
from sumsq.sources.batches import joined
from sumsq.sources.in_memory import InMemory
from sumsq.threads import ordered_map

_HELD_BYTES = 1 << 26  # smaller files are read once and held
_HELD_ROWS = 1 << 22  # unless they are compressed so well that they have more rows than this


def must_stream(source: Source) -> bool:
    if source.size is None:
        return source.rows is None
    return source.size > _HELD_BYTES or (source.rows or 0) > _HELD_ROWS


def collect(design: Design) -> Batch:
    """All of a design's rows in memory; a frame's columns are not copied."""
    batch = joined(list(design.map_batches(lambda each: each, whole=True)))
    if not batch.rows:
        raise no_rows(0)
    return batch


def in_memory(design: Design, batch: Batch) -> Design:
    """The same model, of other rows."""
    return Design(design.reader, InMemory(batch, design.library), design.threads)


def with_short_codes(design: Design, batch: Batch) -> Batch:
    """Every pass reads the labels' codes, and int32 ones in a third of the time."""
    labels = {key: each for key, each in batch.columns.items() if isinstance(each, Labels)}

    def short(column: Labels) -> Labels:
        return column._replace(codes=column.codes.astype(np.int32, copy=False))

    shorter = ordered_map(short, labels.values(), cores_for(batch.rows, 2, design.threads))
    return batch._replace(columns={**batch.columns, **dict(zip(labels, shorter, strict=True))})
