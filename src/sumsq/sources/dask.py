"""Sources whose partitions are reduced where they lie, on Dask's workers."""

import functools
import itertools
import math
import numbers
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from sumsq.errors import SumsqError, counted, missing_extra, unknown_name
from sumsq.sources.base import Batch, LazySource, Part, Request, Source, Wrapper
from sumsq.sources.changes import changed_data, unpaired
from sumsq.sources.conversion import sliceable
from sumsq.sources.frame_source import TextVerdicts
from sumsq.sources.frames import DictSource
from sumsq.sources.opening import collected, table_source
from sumsq.sources.text_rule import Verdict

try:
    import dask
    import dask.array
except ImportError as error:
    raise SumsqError(missing_extra("dask", "Fitting on Dask")) from error

if TYPE_CHECKING:
    from sumsq.sources.files.source import Files
    from sumsq.sources.reading_notes import ReadingNotes

S = TypeVar("S")

_FAN_IN = 8
_COMPARED_ROWS = 128  # of each partition, from one pass to the next
# The tasks of shuffles. The first three keep rows as they arrive. The order from the others depends
# on the number of partitions, which Dask's optimiser chooses by the columns in use.
_SHUFFLE = re.compile(r"(zpartd|shuffle-transfer|hash-join-transfer|taskshuffle|broadcastjoin)-\w+")
_EMPTY = "There are no rows: every partition is empty. Check the data."


def _merged(merge: Callable[[S, S], S], *states: S | None) -> S | None:
    present = [state for state in states if state is not None]
    return functools.reduce(merge, present) if present else None


def _folded(
    step: Callable[[Any, Batch], S], parts: Callable[..., Iterator[Part]], *pieces: Any
) -> S | None:
    state = None
    for part in parts(*pieces):
        state = step(state, part())
    return state


def _mapped(
    work: Callable[[Batch], S], parts: Callable[..., Iterator[Part]], *pieces: Any
) -> list[S]:
    return [work(part()) for part in parts(*pieces)]


class _Remote(Source):
    is_remote = True

    def tasks(self, request: Request) -> list[tuple[Any, ...]]:
        """For each partition: a function that gives its parts, and then its arguments."""
        raise NotImplementedError

    def _compute(self, results: list[Any], tasks: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        """The values of delayed results that are made from these tasks."""
        return dask.compute(*results)

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        # One node each, so that what the steps hold is sent once and not with every task.
        step, merge = (dask.delayed(_identity)(each) for each in (step, merge))
        tasks = self.tasks(request)
        states = [dask.delayed(_folded)(step, *task) for task in tasks]
        while len(states) > 1:
            groups = (states[k : k + _FAN_IN] for k in range(0, len(states), _FAN_IN))
            states = [dask.delayed(_merged)(merge, *group) for group in groups]
        if (state := self._compute(states, tasks)[0]) is None:
            raise SumsqError(_EMPTY)
        return state

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        tasks, start, count = self.tasks(request), 0, 0
        while start < len(tasks):  # a few at a time: the caller may want only the first
            stop = start + min(start + 1, 2 * _FAN_IN)
            wave = [dask.delayed(_mapped)(work, *task) for task in tasks[start:stop]]
            results = list(itertools.chain(*self._compute(wave, tasks[start:stop])))
            yield from results
            start, count = stop, count + len(results)
        if not count:
            raise SumsqError(_EMPTY)


def _identity(value: S) -> S:
    return value


class _Unjudged(Exception):
    """A partition has met text that only its whole column can settle. It gives the name."""


def _verdict(known: dict[str, Verdict], name: str) -> Verdict:
    if name not in known:
        raise _Unjudged(name)
    return known[name]


class DaskSource(_Remote, LazySource):
    """Dask frames, series and arrays side by side. Arrays take the names given with them.

    What comes out of a shuffle is computed once and persisted, since its order may differ at each
    run. Anything else is computed for each pass, and a sample of its rows must stay the same.
    """

    def __init__(self, pieces: Sequence[tuple[Any, Sequence[str]]]) -> None:
        self._pieces = [(each, _names(each, names, k)) for k, (each, names) in enumerate(pieces)]
        self._first, self.names = self._pieces[0]
        self.library = "polars" if _is_array(self._first) else "pandas"
        self._is_text: dict[str, bool] = {}
        self._verdicts: dict[str, Verdict] = {}
        self._persisted: _Partitions | None = None
        self._checksums: dict[object, int] = {}

    @classmethod
    def open(cls, data: Any, keep_empty_rows: bool = False) -> Source:
        shape: Any = data.shape if hasattr(type(data), "shape") else ()
        width = shape[1] if len(shape) > 1 else 1
        if not shape or math.isnan(width):
            raise SumsqError(
                f"This Dask {type(data).__name__} is not a table with known columns. "
                "Pass a Dask frame, or an array after compute_chunk_sizes()."
            )
        return cls([(data, [f"x{number}" for number in range(1, width + 1)])])

    @classmethod
    def require_row_order(cls, values: Any, name: str) -> None:
        if not _has_row_order(values):  # which may be a bag or a delayed value, and so no table
            raise unpaired(name)

    @classmethod
    def collect(cls, values: Any) -> Any:
        return values.compute()

    def has_row_order(self) -> bool:
        return _has_row_order(self._first)

    def find(self, name: str) -> str | None:
        return name if any(name in names for _, names in self._pieces) else None

    def dates(self) -> list[str]:
        source = table_source(self._first._meta)
        return source.dates() if source else []

    def index(self) -> Any:
        """The pandas index of all the rows, which takes a pass."""
        if not _is_frame(self._first):
            return None
        if self._persisted is None:
            return self._first.index.compute()
        shares = (shares[0] for shares in self._persisted.shares)
        first, *others = dask.compute(*map(dask.delayed(_index_of), shares))
        return first.append(others)

    def with_column(self, name: str, values: Any) -> "DaskSource":
        """This source and one more column, cut at the same rows."""
        if dask.is_dask_collection(values):
            _names(values, [name], 1)
            values = _cut_like(self._first, name, values)
        else:
            values = _Slices.of(name, collected(values, name), _lengths(self._first))
        is_one_run = _is_constant(values) or (_is_frame(self._first) and _is_frame(values))
        if not (is_one_run or (_is_repeatable(self._first) and _is_repeatable(values))):
            raise unpaired(name)
        return DaskSource([*self._pieces, (values, [name])])

    def _typed(self, piece: Any, names: list[str]) -> Any:
        """Objects that are all missing in a partition cannot show that their column is text."""
        frame = piece if piece.ndim == 2 else piece.to_frame()
        labels = dict(zip(names, frame.columns, strict=True))
        for name, dtype in zip(names, frame.dtypes, strict=True):
            if dtype == np.dtype(object) and name not in self._is_text:
                found = frame[labels[name]].map_partitions(_starts_as_text).compute()
                self._is_text[name] = bool(found.any())
        if texts := [labels[name] for name in names if self._is_text.get(name)]:
            return frame.map_partitions(_as_text, texts, meta=frame._meta, enforce_metadata=False)
        return piece

    def tasks(self, request: Request) -> list[tuple[Any, ...]]:
        wanted = dict.fromkeys(name for name, _ in request.columns)
        for name in wanted:
            if self.find(name) is None:
                raise unknown_name(name, self.names)
        partitions = self._persisted or self._partitions_of(wanted)
        if self._persisted is None and partitions.shuffles:
            # The first pass asks for all of the model's columns. Later ones look at dates too.
            partitions = self._partitions_of({*wanted, *self.dates(), *self.names[:1]})
            self._require_one_run(partitions)
            (shares,) = dask.persist(partitions.shares)
            partitions = self._persisted = partitions._replace(shares=shares)
        verdicts = functools.partial(_verdict, dict(self._verdicts))
        request = request._replace(rows=max(request.rows, 1 << 13), verdicts=verdicts)
        return [
            (functools.partial(_parts_of, request, partitions.names, number), *shares)
            for number, shares in enumerate(partitions.shares)
        ]

    def _partitions_of(self, wanted: Collection[str]) -> "_Partitions":
        frames, others = [], []
        for piece, own in self._pieces:
            if used := [k for k, name in enumerate(own) if name in wanted]:
                if _is_frame(piece) and piece.ndim == 2:
                    piece, own = piece[[piece.columns[k] for k in used]], [own[k] for k in used]
                if _is_frame(piece):
                    frames.append((self._typed(piece, own), own))
                else:
                    others.append((piece, own))
        partitions = [_partitions([piece for piece, _ in frames])] if frames else []
        partitions += [_partitions([piece]) for piece, _ in others]
        names = [own for _, own in frames + others]
        # Frames are optimised together, so only their joint graph shows what they share.
        graphs = [piece for piece, _ in others if _is_array(piece)]
        if frames:
            share = partitions[0][0]
            graphs.append(share if frames[1:] else share[0])
        shuffles = set().union(*map(_shuffles, graphs))
        return _Partitions(names, list(zip(*partitions, strict=True)), shuffles)

    def _require_one_run(self, partitions: "_Partitions") -> None:
        """Columns lie side by side only if each has come through every one of the shuffles."""
        pieces = [piece for piece, _ in self._pieces if not _is_constant(piece)]
        counts = {len(_shuffles(p.optimize() if _is_frame(p) else p)) for p in pieces}
        if pieces[1:] and counts != {len(partitions.shuffles)}:
            raise unpaired(next(own[0] for p, own in self._pieces[1:] if not _is_constant(p)))

    def _compute(self, results: list[Any], tasks: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        checksums = [dask.delayed(_checksum)(*shares) for _, *shares in tasks]
        values, checksums = dask.compute(results, checksums)
        for (parts, *_), checksum in zip(tasks, checksums, strict=True):
            _, names, number = parts.args
            if self._checksums.setdefault((str(names), number), checksum) != checksum:
                raise changed_data()
        return tuple(values)

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        try:
            return super().fold(request, step, merge, cores)
        except _Unjudged as doubt:
            (name,) = doubt.args
        self._verdicts[name] = TextVerdicts(self, request)(name)
        return self.fold(request, step, merge, cores)

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        done = 0
        try:
            for result in super().map(request, work, cores):
                yield result
                done += 1
            return
        except _Unjudged as doubt:
            (name,) = doubt.args
        self._verdicts[name] = TextVerdicts(self, request)(name)
        yield from itertools.islice(self.map(request, work, cores), done, None)

    def parts(self, request: Request) -> Iterator[Part]:
        verdicts = TextVerdicts(self, request)  # these parts are read here, and can ask at once
        for parts, *pieces in self.tasks(request):
            own, names, number = parts.args
            own = own._replace(verdicts=verdicts)
            yield from _parts_of(own, names, number, *dask.compute(*pieces))


class _Partitions(NamedTuple):
    names: list[list[str]]  # of each piece's columns
    shares: list[tuple[Any, ...]]  # for each partition, delayed tuples of the pieces' rows
    shuffles: set[str]


def _index_of(share: tuple[Any, ...]) -> Any:
    return share[0].index


def _checksum(*shares: tuple[Any, ...]) -> int:
    """Of evenly spaced rows of a partition."""
    checksum = 0
    for piece in itertools.chain(*shares):
        rows = np.asarray(getattr(piece, "iloc", piece)[:: len(piece) // _COMPARED_ROWS + 1])
        # Sums may round otherwise from run to run, which is no change of the data.
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
        cells = repr(rows.tolist()).encode() if rows.dtype.kind in "OT" else rows.tobytes()
        checksum = zlib.crc32(cells, checksum)
    return checksum


def _shuffles(piece: Any) -> set[str]:
    """A name for each shuffle in the graph."""
    keys = piece.__dask_graph__() if dask.is_dask_collection(piece) else ()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return {found[0] for name in names if (found := _SHUFFLE.search(name))}


def _is_repeatable(piece: Any) -> bool:
    """The graph cannot tell what a user's function does to the rows, but two runs of it can."""
    if not _is_frame(piece) or all(type(e).__name__ != "MapPartitions" for e in piece.expr.walk()):
        return True
    checksums = [dask.delayed(_checksum)((part,)) for part in piece.to_delayed()]
    return dask.compute(checksums) == dask.compute(checksums)


def _has_row_order(piece: Any) -> bool:
    return not _shuffles(piece) and _is_repeatable(piece)


def _is_constant(piece: Any) -> bool:
    return isinstance(piece, _Constant)


class _Slices(list[Any]):
    """A column from memory, cut to lie beside the partitions."""

    @classmethod
    def of(cls, name: str, values: Any, lengths: tuple[int, ...]) -> "_Slices":
        if isinstance(values, numbers.Number):
            return _Constant(dask.delayed(np.full)(length, values) for length in lengths)
        _require_rows(name, len(sliceable(values, name)), sum(lengths))
        cells, edges = getattr(values, "iloc", values), itertools.accumulate(lengths, initial=0)
        return cls(dask.delayed(cells[a:b], traverse=False) for a, b in itertools.pairwise(edges))


class _Constant(_Slices):
    """One value for all rows, which fits them in any order."""


def _is_array(piece: Any) -> bool:
    return isinstance(piece, dask.array.Array)


def _is_frame(piece: Any) -> bool:
    """Whether this is a Dask frame or series."""
    return hasattr(type(piece), "map_partitions") and hasattr(type(piece), "ndim")


def _cut_like(first: Any, name: str, values: Any) -> Any:
    """Partitions of unknown length are paired as they are. The workers check that they agree."""
    both = first, values
    counts = {each.numblocks[0] if _is_array(each) else each.npartitions for each in both}
    known = any(_is_array(each) and not math.isnan(each.shape[0]) for each in both)
    if len(counts) == 1 and not known:
        return values
    if all(map(_is_frame, both)):
        raise SumsqError(
            f"{name!r} has {counted(values.npartitions, 'partition')}, but the data has "
            f"{first.npartitions:,}. Repartition them alike, or make them columns of one frame."
        )
    lengths, own = map(_lengths, both)
    _require_rows(name, sum(own), sum(lengths))
    if own == lengths:
        return values
    if _is_frame(values):
        array = values.to_dask_array(lengths=own)
    else:
        array = values.map_blocks(_identity, chunks=(own, *values.chunks[1:]), meta=values._meta)
    return array.rechunk({0: lengths})


def _lengths(piece: Any) -> tuple[int, ...]:
    """The rows in each partition, which may take a pass to count."""
    if _is_frame(piece):
        return tuple(piece.map_partitions(len).compute())
    return (piece.copy().compute_chunk_sizes() if math.isnan(piece.shape[0]) else piece).chunks[0]


def _require_rows(name: str, rows: int, expected: int) -> None:
    if rows != expected:
        raise SumsqError(
            f"The data has {counted(expected, 'row')}, but {name!r} has {rows:,}. Make them agree."
        )


def _as_text(frame: Any, labels: list[Any]) -> Any:
    blank = [label for label in labels if frame[label].isna().all()]
    return frame.astype(dict.fromkeys(blank, "string[pyarrow]"))  # pandas 2's own are objects


def _starts_as_text(column: Any) -> bool:
    return any(isinstance(cell, str) for cell in column.dropna().head(1))


def _together(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _partitions(pieces: list[Any]) -> list[Any]:
    """For each partition, a delayed tuple of the pieces' shares. Only frames come several."""
    first = pieces[0]
    if pieces[1:]:  # as one expression, so that what they are derived from is read once
        plain = dict.fromkeys(
            ("align_dataframes", "enforce_metadata", "transform_divisions"), False
        )
        return first.map_partitions(_together, *pieces[1:], meta=first._meta, **plain).to_delayed()
    if _is_array(first):
        first = (first.rechunk({1: -1}) if first.ndim == 2 else first).to_delayed().ravel()
    return [(each,) for each in (first.to_delayed() if _is_frame(first) else first)]


def _names(piece: Any, given: Sequence[str], place: int) -> list[str]:
    if isinstance(piece, _Slices):
        return list(given)
    if not (_is_array(piece) or _is_frame(piece)) or piece.ndim not in (1, 2):
        raise SumsqError(
            f"This Dask {type(piece).__name__} is not a table. "
            "Pass a Dask frame, or a Dask array of one or two dimensions."
        )
    if place == 0 and _is_frame(piece):
        return list(map(str, piece.columns)) if piece.ndim == 2 else [str(piece.name or given[0])]
    if piece.ndim == 2 and piece.shape[1] != len(given):
        raise SumsqError(f"{given[0]!r} has {piece.shape[1]} columns. On Dask, fit one at a time.")
    return list(given)


def _parts_of(
    request: Request, names: list[list[str]], number: int, *shares: tuple[Any, ...]
) -> Iterator[Part]:
    columns: dict[str, Any] = {}
    for own, piece in zip(names, itertools.chain(*shares), strict=True):
        cells, flat = getattr(piece, "iloc", piece), getattr(piece, "ndim", 1) == 1
        columns |= {name: piece if flat else cells[:, k] for k, name in enumerate(own)}
    source = DictSource(columns)

    def placed(part: Part) -> Batch:
        batch = part()
        return batch._replace(locate=functools.partial(_locate, batch.locate, number))

    # An empty partition says nothing reliable about the columns' types.
    return (functools.partial(placed, part) for part in source.parts(request) if source.rows)


def _locate(locate: Callable[[int], str], partition: int, row: int) -> str:
    return f"{locate(row)} of partition {partition}"


class OnCluster(_Remote, Wrapper):
    """Files that every worker can open at the same path."""

    _source: "Files"

    def __init__(self, files: "Files") -> None:
        self._source, self.names = files, files.names

    def parts(self, request: Request) -> Iterator[Part]:
        return self._source.parts(request)

    def tasks(self, request: Request) -> list[tuple[Any, ...]]:
        parts = list(self.parts(request))
        return [(functools.partial(_noting, part, self._source.noted),) for part in parts]

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        state, entries = super().fold(
            request,
            lambda state, batch: (step(state and state[0], batch), batch.notes),
            lambda a, b: (merge(a[0], b[0]), a[1] + b[1]),
            cores,
        )
        self._source.noted.absorb(entries)
        return state


def _noting(part: Part, notes: "ReadingNotes") -> Iterator[Part]:
    """On a worker, the part and `notes` share one fresh copy of the notes."""
    yield lambda: part()._replace(notes=notes.entries())


def connect(address: str) -> Any:
    """A client of the scheduler at `address`, which then runs all Dask work."""
    try:
        from distributed import Client
    except ImportError as error:
        raise SumsqError(missing_extra("dask", "--scheduler")) from error
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise SumsqError(
            f"No Dask scheduler answers at {address!r} ({error}). "
            "Start one with `dask scheduler`, and pass the address that it prints."
        ) from error
