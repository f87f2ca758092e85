"""Dask frames, series and arrays as a source."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from sumsq.errors import SumsqError, unknown_name
from sumsq.sources.base import Batch, Request, Source, Use, array_names
from sumsq.sources.changes import unpaired
from sumsq.sources.dask_collections import (
    SplitColumn,
    blanks_as_text,
    checksum_of,
    column_names,
    cut_like,
    has_row_order,
    holds_text,
    is_constant_column,
    is_dask_array,
    is_dask_frame,
    is_repeatable,
    partition_lengths,
    partitions_of,
    shuffles_in,
    without_rows,
)
from sumsq.sources.dask_passes import OnDask, PartitionTask
from sumsq.sources.frames import DictSource
from sumsq.sources.opening import collected, table_source
from sumsq.sources.remote import (
    LEAST_BATCH_ROWS,
    Findings,
    RemoteFrame,
    Rulings,
    in_partition,
    judge_by,
)


class DaskSource(OnDask, RemoteFrame):
    """Dask frames, series and arrays side by side. Arrays take the names given with them.

    What comes out of a shuffle is computed once and persisted, since its order may differ at each
    run. Anything else is computed for each pass, and a sample of its rows must stay the same.
    """

    def __init__(self, collections: Sequence[tuple[Any, Sequence[str]]]) -> None:
        super().__init__()
        self._collections = [
            (each, column_names(each, names, k)) for k, (each, names) in enumerate(collections)
        ]
        self._first, self.names = self._collections[0]
        self.library = "polars" if is_dask_array(self._first) else "pandas"
        self._is_text: dict[str, bool] = {}
        self._persisted: _Partitions | None = None

    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> Source:
        shape: Any = data.shape if hasattr(type(data), "shape") else ()
        width = shape[1] if len(shape) > 1 else 1
        if not shape or math.isnan(width):
            raise SumsqError(
                f"This Dask {type(data).__name__} is not a table with known columns. "
                "Pass a Dask frame, or an array after compute_chunk_sizes()."
            )
        return cls([(data, array_names(width))])

    @classmethod
    def require_row_order(cls, values: Any, name: str) -> None:
        if not has_row_order(values):  # which may be a bag or a delayed value, and so no table
            raise unpaired(name)

    @classmethod
    def collect(cls, values: Any) -> Any:
        return values.compute()

    def has_row_order(self) -> bool:
        return has_row_order(self._first)

    def find(self, name: str) -> str | None:
        return name if any(name in names for _, names in self._collections) else None

    def dates(self) -> list[str]:
        source = table_source(without_rows(self._first)) if is_dask_frame(self._first) else None
        return source.dates() if source else []

    def index(self) -> Any:
        """The pandas index of all the rows, which takes a pass."""
        if not is_dask_frame(self._first):
            return None
        if self._persisted is None:
            return self._first.index.compute()
        indexes = [dask.delayed(_index_of)(shares[0]) for shares in self._persisted.shares]
        first, *others = dask.compute(*indexes)
        return first.append(others)

    def with_column(self, name: str, values: Any) -> "DaskSource":
        """This source and one more column, cut at the same rows."""
        if dask.is_dask_collection(values):
            column_names(values, [name], 1)
            values = cut_like(self._first, name, values)
        else:
            values = SplitColumn(name, collected(values, name), partition_lengths(self._first))
        is_one_run = is_constant_column(values) or (
            is_dask_frame(self._first) and is_dask_frame(values)
        )
        if not (is_one_run or (is_repeatable(self._first) and is_repeatable(values))):
            raise unpaired(name)
        return DaskSource([*self._collections, (values, [name])])

    def _typed(self, collection: Any, names: list[str]) -> Any:
        """Objects that are all missing in a partition cannot show that their column is text."""
        frame = collection if collection.ndim == 2 else collection.to_frame()
        labels = dict(zip(names, frame.columns, strict=True))
        for name, dtype in zip(names, frame.dtypes, strict=True):
            if dtype == np.dtype(object) and name not in self._is_text:
                found = frame[labels[name]].map_partitions(holds_text).compute()
                self._is_text[name] = bool(found.any())
        if texts := [labels[name] for name in names if self._is_text.get(name)]:
            return frame.map_partitions(
                blanks_as_text, texts, meta=without_rows(frame), enforce_metadata=False
            )
        return collection

    def tasks(self, request: Request) -> list[PartitionTask]:
        wanted = dict.fromkeys(name for name, _ in request.columns)
        for name in wanted:
            if self.find(name) is None:
                raise unknown_name(name, self.names)
        partitions = self._persisted or self._partitions_with(wanted)
        if self._persisted is None and partitions.shuffles:
            # The first pass asks for all of the model's columns. Later ones look at dates too.
            partitions = self._partitions_with({*wanted, *self.dates(), *self.names[:1]})
            self._require_one_run(partitions)
            (shares,) = dask.persist(partitions.shares)
            partitions = self._persisted = partitions._replace(shares=shares)
        request = request._replace(rows=max(request.rows, LEAST_BATCH_ROWS))
        read = partial(_read_partition, request, self.rulings(request), partitions.names)
        return [
            PartitionTask(partial(read, number), shares)
            for number, shares in enumerate(partitions.shares)
        ]

    def may_spell_values(self, name: str, use: Use) -> bool:
        if name in self._is_text:
            return self._is_text[name]
        collection, names = next(
            (collection, names) for collection, names in self._collections if name in names
        )
        if isinstance(collection, SplitColumn):
            return collection.holds_text
        is_table = is_dask_frame(collection) and collection.ndim == 2
        dtype = collection.dtypes.iloc[names.index(name)] if is_table else collection.dtype
        return use is Use.NUMBER if dtype.name == "category" else dtype.kind in "OUT"

    def _partitions_with(self, wanted: Collection[str]) -> "_Partitions":
        frames, others = [], []
        for collection, own in self._collections:
            used = [k for k, name in enumerate(own) if name in wanted]
            if not used:
                continue
            if not is_dask_frame(collection):
                others.append((collection, own))
                continue
            if collection.ndim == 2:
                collection = collection[[collection.columns[k] for k in used]]
                own = [own[k] for k in used]
            frames.append((self._typed(collection, own), own))
        partitions = [partitions_of([collection for collection, _ in frames])] if frames else []
        partitions += [partitions_of([collection]) for collection, _ in others]
        names = [own for _, own in frames + others]
        # Frames are optimised together, so only their joint graph shows what they share.
        graphs = [collection for collection, _ in others if is_dask_array(collection)]
        if frames:
            share = partitions[0][0]
            graphs.append(share if len(frames) > 1 else share[0])
        shuffles = set().union(*map(shuffles_in, graphs))
        return _Partitions(names, list(zip(*partitions, strict=True)), shuffles)

    def _require_one_run(self, partitions: "_Partitions") -> None:
        """Columns lie side by side only if each has come through every one of the shuffles."""
        varying = [(each, own) for each, own in self._collections if not is_constant_column(each)]
        optimised = (each.optimize() if is_dask_frame(each) else each for each, _ in varying)
        counts = {len(shuffles_in(each)) for each in optimised}
        if len(varying) > 1 and counts != {len(partitions.shuffles)}:
            _, names = varying[1]
            raise unpaired(names[0])


class _Partitions(NamedTuple):
    names: list[list[str]]  # of each collection's columns
    shares: list[tuple[Any, ...]]  # for each partition, delayed tuples of the collections' rows
    shuffles: set[str]


def _index_of(share: tuple[Any, ...]) -> Any:
    return share[0].index


def _read_partition(
    request: Request,
    rulings: Rulings,
    names: list[list[str]],
    number: int,
    findings: Findings,
    *shares: tuple[Any, ...],
) -> Iterator[Batch]:
    findings.checksums[str(names), number] = checksum_of(*shares)
    columns: dict[str, Any] = {}
    for own, rows in zip(names, itertools.chain(*shares), strict=True):
        if getattr(rows, "ndim", 1) == 1:
            columns[own[0]] = rows
        else:
            cells = getattr(rows, "iloc", rows)
            columns |= {name: cells[:, k] for k, name in enumerate(own)}
    source = DictSource(columns, partial(judge_by, rulings, findings))
    if not source.rows:  # an empty partition says nothing reliable about the columns' types
        return
    for part in source.parts(request):
        yield in_partition(part(), number)
    findings.notes |= source.noted.entries()
