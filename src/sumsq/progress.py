"""Signs of life on standard error, for work that takes long."""

import sys
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from types import GeneratorType
from typing import TYPE_CHECKING, TextIO, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_SECONDS_BEFORE_BAR = 1.0
always_announce = False  # the command line speaks even when its output is piped
_announced = False


def is_terminal(stream: TextIO | None) -> bool:
    try:
        return stream.isatty()  # type: ignore[union-attr]
    except (AttributeError, ValueError):  # it is closed, or a stand-in that only writes
        return False


def say(line: str) -> None:
    """Write to standard error. If that is closed or full, the work goes on."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(line, file=sys.stderr, flush=True)


def announce_compiling() -> None:
    global _announced
    if not _announced and (always_announce or is_terminal(sys.stderr)):
        _announced = True
        say("sumsq is compiling for this processor, which takes a few seconds.")


class Bar(ExitStack):
    """A bar that appears on a terminal once the work has proved slow."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title, self._started = title, time.monotonic()
        self._progress: Progress | None = None

    def show(self, share: float) -> None:
        if self._progress is None:
            if time.monotonic() - self._started < _SECONDS_BEFORE_BAR:
                return
            if not is_terminal(sys.stderr):
                return
            self._progress = self.enter_context(_rich_progress())
            self._progress.add_task(self._title, total=1.0)
        self._progress.update(self._progress.task_ids[0], completed=share)


def _rich_progress() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    # Rich would otherwise replace the program's streams, and read what it prints as markup.
    return Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )


def tracked(parts: Iterator[T], size: int | None) -> AbstractContextManager[Iterator[T]]:
    """Pass on the parts of a source of `size` bytes, with a bar once that proves slow.

    A pass that fails is closed, since its traceback would keep a database's connection busy.
    """
    if size:
        parts = _with_bar(parts, size)
    return closing(parts) if isinstance(parts, GeneratorType) else nullcontext(parts)


def _with_bar(parts: Iterator[T], size: int) -> Generator[T, None, None]:
    done = 0
    with Bar("Reading") as bar:
        for part in parts:
            yield part
            done += getattr(part, "size", 0)
            bar.show(done / size)
