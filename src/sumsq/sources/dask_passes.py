"""Passes that run on Dask's workers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from sumsq.errors import SumsqError, missing_extra
from sumsq.sources.base import Batch
from sumsq.sources.remote import (
    FAN_IN,
    Folded,
    Mapped,
    Read,
    RemoteSource,
    folded,
    identity,
    mapped,
    merged,
)

try:
    import dask
except ImportError as error:
    raise SumsqError(missing_extra("dask", "Fitting on Dask")) from error

S = TypeVar("S")


class PartitionTask(NamedTuple):
    read: Read
    inputs: tuple[Any, ...] = ()  # delayed values


class OnDask(RemoteSource):
    def fold_tasks(
        self,
        tasks: Sequence[PartitionTask],
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
    ) -> Folded[S]:
        # One node each, so that what the steps hold is sent once and not with every task.
        step, merge = (dask.delayed(identity)(each) for each in (step, merge))
        results = [dask.delayed(folded)(step, task.read, *task.inputs) for task in tasks]
        while len(results) > 1:
            groups = (results[k : k + FAN_IN] for k in range(0, len(results), FAN_IN))
            results = [dask.delayed(merged)(merge, *group) for group in groups]
        return results[0].compute()

    def map_tasks(
        self, tasks: Sequence[PartitionTask], work: Callable[[Batch], S]
    ) -> Iterable[Mapped[S]]:
        results = [dask.delayed(mapped)(work, task.read, *task.inputs) for task in tasks]
        return dask.compute(*results)
