"""Options that are columns: weights, errors, clusters, times and keys."""

from typing import Any

import numpy as np

from sumsq.errors import unknown_name
from sumsq.intake.array_input import is_frame, is_single, responses_of
from sumsq.sources.base import Source
from sumsq.sources.opening import extended


def ways_of(cluster: Any, source: Source) -> list[Any]:
    """One entry for each way of clustering or grouping: a name, or values."""
    if cluster is None:
        return []
    if is_frame(cluster) or getattr(cluster, "ndim", 1) == 2:
        return list(responses_of(cluster, False).values())
    several = isinstance(cluster, list | tuple) and all(
        hasattr(each, "__len__") for each in cluster
    )
    if several and cluster and isinstance(cluster[0], str) and source.find(cluster[0]) is None:
        # Either misspelt names, or a label for each row.
        several = len(cluster) != source.rows and len(cluster) < 4
    return list(cluster) if several else [cluster]


class Extras:
    """Names for options that may be a column's name or values of their own."""

    def __init__(self, source: Source) -> None:
        self._source, self._values = source, dict[str, Any]()

    def name(self, keyword: str, given: Any) -> str:
        if not isinstance(given, str):
            if is_single(given) and self._source.rows is not None:
                given = np.full(self._source.rows, given)
            self._values[keyword] = given
            return keyword
        if self._source.find(given) is None:
            raise unknown_name(given, self._source.names)
        return given

    def names(self, keyword: str, given: Any) -> tuple[str, ...]:
        ways = ways_of(given, self._source)
        return tuple(
            self.name(f"{keyword}{k + 1 if ways[1:] else ''}=", way) for k, way in enumerate(ways)
        )

    @property
    def source(self) -> Source:
        return extended(self._source, self._values)
