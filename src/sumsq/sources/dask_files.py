"""Files that are read on a Dask cluster."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sumsq.errors import SumsqError, missing_extra
from sumsq.sources.base import Batch, Part, Request, Wrapper
from sumsq.sources.dask_passes import OnDask, PartitionTask
from sumsq.sources.files.source import Files
from sumsq.sources.reading_notes import ReadingNotes
from sumsq.sources.remote import Findings


class OnCluster(OnDask, Wrapper):
    """Files that every worker can open at the same path."""

    _source: Files

    def __init__(self, files: Files) -> None:
        self._source, self.names = files, files.names

    def parts(self, request: Request) -> Iterator[Part]:
        return self._source.parts(request)

    def tasks(self, request: Request) -> list[PartitionTask]:
        parts = list(self.parts(request))  # first, since a changed file starts new notes
        return [PartitionTask(partial(_read, part, self._source.noted)) for part in parts]

    def absorb(self, findings: Findings, request: Request) -> None:
        self._source.noted.absorb(findings.notes)


def _read(part: Part, notes: ReadingNotes, findings: Findings) -> Iterator[Batch]:
    """On a worker, the part and `notes` share one fresh copy of the notes."""
    yield part()
    findings.notes |= notes.entries()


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
