"""Signs of life on standard error, for work that takes long."""

import sys
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import TextIO, TypeVar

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


def tracked(parts: Iterator[T], size: int | None) -> AbstractContextManager[Iterator[T]]:
    """Pass on the parts of a source of `size` bytes, with a bar once that proves slow."""
    return closing(_with_bar(parts, size)) if size else nullcontext(parts)


def _with_bar(parts: Iterator[T], size: int) -> Generator[T, None, None]:
    done = 0
    started = time.monotonic()
    for part in parts:
        yield part
        done += getattr(part, "size", 0)
        if time.monotonic() - started > _SECONDS_BEFORE_BAR and is_terminal(sys.stderr):
            break
    else:
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=size, completed=done)
        for part in parts:
            yield part
            bar.advance(task, getattr(part, "size", 0))
