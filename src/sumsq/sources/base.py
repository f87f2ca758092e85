"""What every source delivers: batches of numbers and labels, a part at a time."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sumsq import progress, threads
from sumsq.ratios import Ratio
from sumsq.sources.changes import unpaired

S = TypeVar("S")


class Use(Enum):
    """What a column is wanted for, which settles how its cells are read."""

    AUTO = "auto"  # Numbers for numbers, booleans and times; Labels for text and categoricals
    NUMBER = "number"  # Numbers, or an error that names the column and a cell
    LEADING = "leading"  # the same, but text gives the number that it begins with
    CATEGORY = "category"  # Labels; cells of a file that spell the same number are one level
    LABEL = "label"  # Labels; cells of a file stay apart unless spelled alike (007 is not 7)
    TEXT = "text"  # Labels that are the cells as written, for the output; they may repeat

    __hash__ = object.__hash__  # Enum's own runs in Python, and these are keys everywhere


class Numbers(NamedTuple):
    """A numeric column. `values` is often a view of the caller's data: never write to it."""

    values: np.ndarray  # 1-D, any stride; native float64, float32, integer or bool
    missing: np.ndarray | None = None  # a mask, where NaN in `values` cannot say so
    ticks_per_day: int | None = None  # set for dates, times and durations: integer ticks
    ratio: Ratio | None = None  # on an exact request, the value of text, Decimal or Fraction
    zone: str | None = None  # of times that have one. Their ticks are in UTC all the same
    date_format: str | None = None  # of dates that were read from text


class Durations(Numbers):
    """Ticks that count from no date."""


class Labels(NamedTuple):
    """A column of levels. Each batch has its own codes, and may list levels it does not use."""

    codes: np.ndarray  # signed integers that index `levels`; -1 is missing
    levels: Sequence[Any] | np.ndarray  # distinct str, int, float, bool, date or datetime
    declared: bool = False  # the order of `levels` is the user's own


ColumnValues = Numbers | Labels
Wanted = tuple[str, Use]


class Request(NamedTuple):
    columns: tuple[Wanted, ...]  # one column may be wanted for two uses
    exact: bool = False
    rows: int = 1 << 17  # the most rows in a batch from memory; files choose their own


class Batch(NamedTuple):
    rows: int
    columns: Mapping[Wanted, ColumnValues]
    locate: Callable[[int], str]  # "row 3", or "line 5 of 'a.csv'", for a row of this batch


# The reading of one batch, put off so that any thread may do it.
Part = Callable[[], Batch]


class Source:
    """A table that can be read any number of times, in the same order.

    A subclass sets `names` and defines `parts`. `opening.KINDS` says which objects it serves.
    """

    names: Sequence[str]
    library = "polars"  # the frame library that results come back in
    rows: int | None = None  # where known without reading; of a selection, the most there can be
    size: int | None = None  # bytes on disk, for sources that stream
    most_in_flight = 1 << 10  # how many parts may be loaded at once
    waits_for_parser = False  # whether reading a part leaves its thread idle, while polars works
    is_remote = False  # whether `fold` and `map` send their steps to other processes

    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> "Source":
        """The source for a user's object. Only files have empty rows that could be skipped."""
        return cls(data)  # type: ignore[call-arg]

    def find(self, name: str) -> str | None:
        """The entry of `names` that a user's spelling means."""
        return name if name in self.names else None

    def hint(self, name: str) -> str:
        """A sentence on how to get at a column that `find` does not know, if there is a way."""
        return ""

    def parts(self, request: Request) -> Iterator[Part]:
        """Cheap steps in row order. Calling one, from any thread, does the real reading."""
        raise NotImplementedError

    def split(self, part: Part) -> Iterable[Part]:
        """Smaller parts for this process's threads, where a large one is cheaper to load whole."""
        return (part,)

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        """Reduce all batches to one state. States start as None and merge in any grouping."""
        cores = self._threads_for(cores)
        with progress.tracked(self.parts(request), self.size) as parts:
            parts = itertools.chain.from_iterable(map(self.split, parts))
            states = threads.fold(lambda state, part: step(state, part()), parts, cores)
        return functools.reduce(merge, states)

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        """The result for each batch, in row order."""
        cores = self._threads_for(cores)
        with progress.tracked(self.parts(request), self.size) as parts:
            parts = itertools.chain.from_iterable(map(self.split, parts))
            yield from threads.ordered_map(lambda part: work(part()), parts, cores)

    def _threads_for(self, cores: int) -> int:
        """One thread more keeps a parser's own threads busy, and saves a tenth on CSV."""
        return min(cores + (self.waits_for_parser and cores > 1), self.most_in_flight)

    def with_column(self, name: str, values: Any) -> "Source":
        """This source and one more column, which `find` knows but `names` does not list."""
        from sumsq.sources.extended import Extended  # a subclass of this class

        return Extended(self, name, values)

    def has_row_order(self) -> bool:
        """Whether the rows come in an order that the user can know, the same at every run.

        Without one, nothing may depend on a row's position. Finding out may take passes.
        """
        return True

    def is_quick_to_reread(self) -> bool:
        """Whether its columns lie in memory, as arrays."""
        return False

    def index(self) -> Any:
        """The pandas index of the rows, or None if they have none."""
        return None

    def selected(self) -> np.ndarray | None:
        """Which of the user's rows these are, if where= has left some out. It takes a pass."""
        return None

    def pandas_inputs(self) -> list[tuple[Any, Any]]:
        """The user's objects behind the columns that may have a pandas index, with their names."""
        return []

    def dates(self) -> list[str]:
        """The columns that hold dates or times."""
        return []

    def notes(self) -> list[str]:
        """What the passes so far have skipped or reinterpreted, each said once."""
        return []

    def paths(self) -> list[str]:
        """The files that are read, which no output may replace."""
        return []

    def is_only_files(self) -> bool:
        """Whether no batch can be a view of the user's memory."""
        return False

    def stamp(self) -> object:
        """A value that differs once the data has changed, where that is cheap to know."""
        return None


class LazySource(Source):
    """A source for a computation yet to be run, whose objects may also be given as y or weights."""

    @classmethod
    def require_row_order(cls, values: Any, name: str) -> None:
        """Refuse a column whose rows cannot be paired with others by position."""
        if not cls.open(values).has_row_order():
            raise unpaired(name)

    @classmethod
    def collect(cls, values: Any) -> Any:
        """Run the computation. The result is a series or an array, or a frame of several."""
        raise NotImplementedError


class Wrapper(Source):
    """A source that answers questions about its columns and its state as another one does."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.names, self.library, self.rows = source.names, source.library, source.rows
        self.size, self.most_in_flight = source.size, source.most_in_flight

    def index(self) -> Any:
        return self._source.index()

    def find(self, name: str) -> str | None:
        return self._source.find(name)

    def hint(self, name: str) -> str:
        return self._source.hint(name)

    def dates(self) -> list[str]:
        return self._source.dates()

    def notes(self) -> list[str]:
        return self._source.notes()

    def paths(self) -> list[str]:
        return self._source.paths()

    def is_only_files(self) -> bool:
        return self._source.is_only_files()

    def stamp(self) -> object:
        return self._source.stamp()

    def has_row_order(self) -> bool:
        return self._source.has_row_order()

    def selected(self) -> np.ndarray | None:
        return self._source.selected()


def array_names(count: int) -> list[str]:
    """What the columns of a bare matrix are called."""
    return [f"x{number}" for number in range(1, count + 1)]
