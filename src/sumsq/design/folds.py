"""Which fold of a cross-validation each row is in, whatever the batches and threads."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.sources.base import Batch, Labels, Part, Request, Source, Use, Wanted, Wrapper
from sumsq.sources.codes import in_use
from sumsq.sources.filtered import Filtered
from sumsq.sources.levels import Level, level_keys
from sumsq.variants import require_count

_DEALT: Wanted = ("folds=", Use.NUMBER)
FoldKey = Level | None  # a dealt number, or a label; None for a row with no label


def scrambled(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's one-to-one mixing of unsigned integers."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def dealt(start: int, stop: int, count: int, seed: int) -> np.ndarray:
    """The folds of the rows at these positions.

    Each run of `count` rows is dealt to the folds in a random order. So the folds differ by one row
    at most, and no row's fold depends on how many rows follow.
    """
    first, last = start // count * count, -(-stop // count) * count
    stream = scrambled(np.array([seed % 2**64], np.uint64))
    draws = scrambled(np.arange(first, last, dtype=np.uint64) + stream)
    return np.argsort(draws.reshape(-1, count), axis=1).ravel()[start - first : stop - first]


def rows_by_fold(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if numbers.max(initial=0) < 2**15:  # NumPy sorts these by radix
        numbers = numbers.astype(np.int16)
    order = np.argsort(numbers, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        if len(rows):
            yield int(numbers[rows[0]]), rows


class _WithFolds(Wrapper):
    """A source with a column of folds. Positions are known only in turn, so it is read in turn."""

    def __init__(self, source: Source, count: int, seed: int) -> None:
        super().__init__(source)
        self._count, self._seed = count, seed

    def parts(self, request: Request) -> Iterator[Part]:
        own = tuple(wanted for wanted in request.columns if wanted != _DEALT)
        start = 0
        for batch in self._source.map(request._replace(columns=own), lambda each: each, 1):
            yield partial(self._with_folds, batch, start)
            start += batch.rows

    def _with_folds(self, batch: Batch, start: int) -> Batch:
        codes = dealt(start, start + batch.rows, self._count, self._seed)
        return batch._replace(columns={**batch.columns, _DEALT: Labels(codes, range(self._count))})


class FoldColumn(NamedTuple):
    """Reads each row's fold from a batch. It holds no data, so it can be sent to workers."""

    wanted: Wanted
    folds: int  # 0 until labels have been counted
    numbers: dict[str, int] | None = None  # of each label, if the folds were given as labels
    apart: range | None = None  # if given, `members` joins all other folds as number `folds`

    def of(self, batch: Batch) -> np.ndarray:
        """From 0 to `folds` - 1, and -1 for a row with no label."""
        column = cast(Labels, batch.columns[self.wanted])
        if self.numbers is None:
            return column.codes
        numbers = [self.numbers.get(key, -1) for key in level_keys(list(column.levels))]
        return np.array([*numbers, -1])[column.codes]

    def members(self, batch: Batch) -> dict[FoldKey, np.ndarray]:
        """The rows of each fold that has any, under its label until the labels are counted."""
        if self.folds:
            return self.members_by_number(self.of(batch))
        codes, levels = cast(Labels, batch.columns[self.wanted])[:2]
        keys = [*level_keys(list(levels)), None]
        found: dict[FoldKey, np.ndarray] = {}
        for code, rows in rows_by_fold(codes):
            key = keys[max(code, -1)]
            found[key] = np.append(found[key], rows) if key in found else rows
        return found

    def members_by_number(self, numbers: np.ndarray) -> dict[FoldKey, np.ndarray]:
        if self.apart is not None:
            numbers = np.where((numbers < 0) | np.isin(numbers, self.apart), numbers, self.folds)
        return {None if number < 0 else number: rows for number, rows in rows_by_fold(numbers)}

    def outside(self, fold: int, batch: Batch) -> np.ndarray:
        return self.of(batch) != fold


@dataclass(frozen=True)
class Folds:
    given: Design  # whose source has any column of labels
    column: FoldColumn
    seed: int | None = None  # unless the folds are labelled

    @cached_property
    def design(self) -> Design:
        """One whose source has the column, even if it is dealt. Arrays can do without."""
        if self.seed is None:
            return self.given
        if not self.given.source.has_row_order():
            raise SumsqError(
                "Folds are dealt by position, but this query may give its rows in another order at "
                "each run. Pass folds= with the name of a column of fold labels."
            )
        source = _WithFolds(self.given.source, self.column.folds, self.seed)
        return Design(self.given.reader, source, self.given.threads)

    @classmethod
    def random(cls, design: Design, count: int, seed: int) -> "Folds":
        require_count("folds", count, 2)
        require_count("seed", seed, 0)
        return cls(design, FoldColumn(_DEALT, int(count)), int(seed))

    @classmethod
    def labelled(cls, design: Design, name: str) -> "Folds":
        """A fold for each value of a column."""
        return cls(design, FoldColumn((name, Use.LABEL), 0))

    def numbered(self) -> "Folds":
        """With labels counted, in the sorted order of their texts. That takes a pass."""
        if self.seed is not None:
            return self
        design, wanted = self.design, self.column.wanted

        def step(seen: set[str] | None, batch: Batch) -> set[str]:
            levels = in_use(cast(Labels, batch.columns[wanted]))[1]
            return (seen or set()) | set(level_keys(levels))

        labels = design.source.fold(Request((wanted,)), step, operator.or_, 1)
        if len(labels) < 2:
            raise SumsqError("folds= has fewer than 2 distinct labels. Give each fold its own.")
        numbers = {label: number for number, label in enumerate(sorted(labels))}
        return Folds(design, FoldColumn(wanted, len(numbers), numbers))

    def keeping_apart(self, chosen: range) -> "Folds":
        """With all the other folds as one. Labels must have been numbered."""
        return replace(self, column=self.column._replace(apart=chosen))

    def members(self, rows: int) -> dict[FoldKey, np.ndarray]:
        """The rows of each fold, for a table in memory that has this many."""
        if self.seed is not None:
            return self.column.members_by_number(dealt(0, rows, self.column.folds, self.seed))
        request = Request((self.column.wanted,), rows=rows)
        (members,) = self.design.source.map(request, self.column.members, 1)
        return members

    def without(self, fold: int) -> Design:
        """The model of the rows that are left when a fold is held out."""
        design, column = self.design, self.column
        source = Filtered(design.source, (column.wanted,), partial(column.outside, fold))
        return Design(design.reader, source, design.threads)
