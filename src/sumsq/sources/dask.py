"""Sources whose partitions are reduced where they lie, on Dask's workers."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from sumsq.errors import SumsqError, missing_extra, unknown_name
from sumsq.sources.base import Batch, Part, Request, Source
from sumsq.sources.frames import frame_source, with_columns

try:
    import dask
    import dask.array
except ImportError as error:
    raise SumsqError(missing_extra("dask", "Fitting on Dask")) from error

if TYPE_CHECKING:
    from sumsq.sources.files.notes import Notes
    from sumsq.sources.files.source import Files

S = TypeVar("S")

_FAN_IN = 8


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
    def tasks(self, request: Request) -> list[tuple[Any, ...]]:
        """For each partition: a function that gives its parts, and then that function's arguments."""
        raise NotImplementedError

    def fold(
        self,
        request: Request,
        step: Callable[[Any, Batch], S],
        merge: Callable[[S, S], S],
        cores: int,
    ) -> S:
        # One node each, so that what the steps hold is sent once and not with every task.
        step, merge = (dask.delayed(_identity)(each) for each in (step, merge))
        states = [dask.delayed(_folded)(step, *task) for task in self.tasks(request)]
        while len(states) > 1:
            groups = (states[k : k + _FAN_IN] for k in range(0, len(states), _FAN_IN))
            states = [dask.delayed(_merged)(merge, *group) for group in groups]
        if (state := states[0].compute()) is None:
            raise SumsqError("There are no rows to fit: every partition is empty. Check the data.")
        return state

    def map(self, request: Request, work: Callable[[Batch], S], cores: int) -> Iterator[S]:
        tasks, start = self.tasks(request), 0
        while start < len(tasks):  # a few at a time: the caller may want only the first
            stop = start + min(start + 1, 2 * _FAN_IN)
            for results in dask.compute(
                *(dask.delayed(_mapped)(work, *t) for t in tasks[start:stop])
            ):
                yield from results
            start = stop


def _identity(value: S) -> S:
    return value


class DaskSource(_Remote):
    """Dask frames, series and arrays side by side. Arrays take the names given with them."""

    def __init__(self, pieces: Sequence[tuple[Any, Sequence[str]]]) -> None:
        self._pieces = [(each, _names(each, names, k)) for k, (each, names) in enumerate(pieces)]
        first, self.names = self._pieces[0]
        self.library = "polars" if isinstance(first, dask.array.Array) else "pandas"

    def find(self, name: str) -> str | None:
        return name if any(name in names for _, names in self._pieces) else None

    def dates(self) -> list[str]:
        source = frame_source(self._pieces[0][0]._meta)
        return source.dates() if source else []

    def beside(self, name: str, values: Any) -> Source:
        """This source and one more column, cut at the same rows."""
        first = self._pieces[0][0]
        chunks = first.chunks[0] if isinstance(first, dask.array.Array) else (float("nan"),)
        if (rows := sum(chunks)) == rows:  # the lengths are known
            values = (
                values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else values
            )
            values = dask.array.asarray(values)
            if values.size == values.size != rows:
                raise SumsqError(
                    f"X has {rows:,} rows, but {name!r} has {values.size:,} values. Make them agree."
                )
            values = values.rechunk({0: chunks}) if values.size == rows else values
        if not dask.is_dask_collection(values):
            return with_columns(self, {name: values})
        return DaskSource([*self._pieces, (values, [name])])

    def tasks(self, request: Request) -> list[tuple[Any, ...]]:
        wanted = dict.fromkeys(name for name, _ in request.columns)
        for name in wanted:
            if self.find(name) is None:
                raise unknown_name(name, self.names)
        names, partitions = [], []
        for piece, own in self._pieces:
            if used := [k for k, name in enumerate(own) if name in wanted]:
                if hasattr(piece, "columns") and piece.ndim == 2:
                    piece, own = piece[[piece.columns[k] for k in used]], [own[k] for k in used]
                if isinstance(piece, dask.array.Array):
                    piece = piece.rechunk({1: -1}) if piece.ndim == 2 else piece
                    partitions.append(list(piece.to_delayed().ravel()))
                else:
                    partitions.append(piece.to_delayed())
                names.append(own)
        if len({len(each) for each in partitions}) > 1:
            raise SumsqError(
                "The Dask inputs have different numbers of partitions. Repartition them alike."
            )
        request = request._replace(rows=max(request.rows, 1 << 13))
        return [
            (functools.partial(_parts_of, request, names, number), *pieces)
            for number, pieces in enumerate(zip(*partitions, strict=True))
        ]

    def parts(self, request: Request) -> Iterator[Part]:
        for parts, *pieces in self.tasks(request):
            yield from parts(*dask.compute(*pieces))


def _names(piece: Any, given: Sequence[str], place: int) -> list[str]:
    if not hasattr(piece, "to_delayed") or getattr(piece, "ndim", 0) not in (1, 2):
        raise SumsqError(
            f"A Dask {type(piece).__name__} is not a table. Pass a Dask frame or array."
        )
    if place == 0 and not isinstance(piece, dask.array.Array):
        return list(map(str, piece.columns)) if piece.ndim == 2 else [str(piece.name or given[0])]
    if piece.ndim == 2 and piece.shape[1] != len(given):
        raise SumsqError(f"{given[0]!r} has {piece.shape[1]} columns. On Dask, fit one at a time.")
    return list(given)


def _parts_of(
    request: Request, names: list[list[str]], number: int, *pieces: Any
) -> Iterator[Part]:
    columns = {}
    for own, piece in zip(names, pieces, strict=True):
        cells = getattr(piece, "iloc", piece)
        columns |= {name: piece if piece.ndim == 1 else cells[:, k] for k, name in enumerate(own)}
    source = frame_source(columns)
    assert source is not None

    def placed(part: Part) -> Batch:
        batch = part()
        return batch._replace(locate=functools.partial(_locate, batch.locate, number))

    # An empty partition says nothing reliable about the columns' types.
    return (functools.partial(placed, part) for part in source.parts(request) if source.rows)


def _locate(locate: Callable[[int], str], partition: int, row: int) -> str:
    return f"{locate(row)} of partition {partition}"


def beside(source: Source, name: str, values: Any) -> Source:
    if isinstance(source, DaskSource):
        return source.beside(name, values)
    return with_columns(source, {name: values.compute()})


class OnCluster(_Remote):
    """Files that every worker can open at the same path."""

    def __init__(self, files: "Files") -> None:
        self._files, self.names = files, files.names

    def find(self, name: str) -> str | None:
        return self._files.find(name)

    def dates(self) -> list[str]:
        return self._files.dates()

    def notes(self) -> list[str]:
        return self._files.notes()

    def stamp(self) -> object:
        return self._files.stamp()

    def parts(self, request: Request) -> Iterator[Part]:
        return self._files.parts(request)

    def tasks(self, request: Request) -> list[tuple[Any, ...]]:
        parts = list(self.parts(request))
        return [(functools.partial(_noting, part, self._files.noted),) for part in parts]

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
        self._files.noted.absorb(entries)
        return state


def _noting(part: Part, notes: "Notes") -> Iterator[Part]:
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
