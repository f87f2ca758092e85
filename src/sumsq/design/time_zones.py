"""Times given to a finished fit, on the clock that its own times were read by."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from sumsq.design.spec import Spec
from sumsq.sources.base import Batch, Numbers, Part, Request, Source, Wrapper

S = TypeVar("S")


def in_fitted_zones(source: Source, spec: Spec) -> Source:
    """So one moment has one hour(d), whichever zone it is given in. A time with none is left."""
    return _InZones(source, dict(sorted(spec.types.zones))) if spec.types.zones else source


class _InZones(Wrapper):
    def __init__(self, source: Source, zones: dict[str, str]) -> None:
        super().__init__(source)
        self._converted = partial(_converted, zones)  # it holds no source, so it can go to workers
        self.is_remote = source.is_remote

    def parts(self, request: Request) -> Iterator[Part]:
        def read(part: Part) -> Batch:
            return converted(part())

        converted = self._converted
        return (partial(read, part) for part in self._source.parts(request))

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        converted = self._converted
        return self._source.fold(
            request, lambda state, batch: step(state, converted(batch)), merge, cores
        )

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        converted = self._converted
        return self._source.map(request, lambda batch: work(converted(batch)), cores)


def _converted(zones: dict[str, str], batch: Batch) -> Batch:
    """The ticks are in UTC, so only the zone's name changes."""
    columns = dict(batch.columns)
    for (name, use), column in batch.columns.items():
        if name in zones and isinstance(column, Numbers) and column.zone:
            columns[name, use] = column._replace(zone=zones[name])
    return batch._replace(columns=columns)
