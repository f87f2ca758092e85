"""The most extreme rows of a panel, named as the user knows them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sumsq.sources.base import Source
from sumsq.sources.file_place import FilePlace
from sumsq.sources.levels import level_text
from sumsq.views.figures.observations import Observations

_NAMED = 3


class MarkedRow(NamedTuple):
    size: float
    x: float
    y: float
    position: int
    locate: Callable[[], str] | None  # put off, since counting a file's lines takes time


def marked(rows: Observations, row: int, size: float = 0, x: float = 0, y: float = 0) -> MarkedRow:
    return MarkedRow(size, x, y, int(rows.position[row]), rows.locator(row))


class Extremes:
    """The rows with the largest sizes so far, the largest first."""

    def __init__(self) -> None:
        self.rows: list[MarkedRow] = []

    def add(self, rows: Observations, sizes: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        least = self.rows[-1].size if len(self.rows) == _NAMED else 0
        larger = np.flatnonzero(sizes > least)
        if len(larger) > _NAMED:
            larger = larger[np.argpartition(-sizes[larger], _NAMED)[:_NAMED]]
        self.rows += [marked(rows, k, sizes[k], x[k], y[k]) for k in larger.tolist()]
        self.rows = sorted(self.rows, key=lambda row: (-row.size, row.position))[:_NAMED]


def row_names(source: Source, rows: Iterable[MarkedRow]) -> tuple[dict[int, str], str]:
    """A name for each row's position, and how a caption says what the names are."""
    locators = {row.position: row.locate for row in rows}
    index = None if source.is_remote else source.index()  # a remote one would be loaded whole
    if index is not None:
        return {position: _index_text(index[position]) for position in locators}, "by their index"
    places = {position: locate() if locate else "" for position, locate in locators.items()}
    in_files = {k: place for k, place in places.items() if isinstance(place, FilePlace)}
    if not in_files or len(in_files) < len(places):
        return {position: str(position) for position in places}, "counted from 0"
    numberings = {place.numbering for place in in_files.values()}
    if len(numberings) > 1:
        return places, "by their place"
    numbers = {position: str(place.number) for position, place in in_files.items()}
    return numbers, f"by their {numberings.pop()}"


def _index_text(label: object) -> str:
    return ", ".join(map(level_text, label)) if isinstance(label, tuple) else level_text(label)
