"""The one error and the one warning that users see."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar

_PACKAGE = os.path.dirname(__file__) + os.sep
_quiet = ContextVar("quiet", default=False)

DATA_CHANGED = (
    "The data has changed in shape or type since it was first read. "
    "Fit again, or fit a copy that nothing else alters."
)
BAD_CODE = (
    "A categorical column has a code that belongs to none of its categories. "
    "Build the column again from its values."
)


class SumsqError(ValueError):
    """A mistake in the data or the call. The message names the culprit and the remedy."""


class NoFit(SumsqError):
    """These rows cannot give the model: an error for one fit, and NaN for one of many."""


class AllSingletons(NoFit):
    """No row is left once the singletons of the absorbed effects are dropped."""


class SumsqWarning(UserWarning):
    """Something was dropped, skipped or reinterpreted on the way to a result."""


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hold back this thread's warnings, for work that reports in its own way."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def warn(message: str) -> None:
    """Warn from the caller's own line, however deep in the package the cause lies."""
    if _quiet.get():
        return
    level = 2
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level += 1
        frame = frame.f_back
    warnings.warn(message, SumsqWarning, stacklevel=level)


def pass_on(notes: Sequence[str]) -> None:
    """Say once what a reader skipped or reinterpreted."""
    if notes:
        warn(" ".join(notes))


def listed(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dropped_rows(count: int) -> str:
    return f"{counted(count, 'row')} with a missing cell {'was' if count == 1 else 'were'} dropped."


def closest_name(name: str, known: Sequence[str], cutoff: float = 0.6) -> str | None:
    """The known name that this may be a misspelling of, whatever their case."""
    import difflib

    folded = {each.casefold(): each for each in known}
    matches = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def unknown_name(name: object, known: Sequence[str], kind: str = "column") -> SumsqError:
    close = closest_name(str(name), known)
    hint = "" if close is None else f" Did you mean {close!r}?"
    return SumsqError(f"There is no {kind} {name!r}.{hint} The {kind}s are {listed(known, 30)}.")


def missing_extra(extra: str, feature: str) -> str:
    return (
        f"{feature} needs the extra sumsq[{extra}]. "
        f'In a clone of sumsq, run: pip install ".[{extra}]"'
    )
