"""Standard output, which may be closed, full, or short of characters."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TextIO

from sumsq.errors import SumsqError
from sumsq.typeset import for_stdout
from sumsq.writing import cannot_write


@contextlib.contextmanager
def standard_output() -> Iterator[TextIO]:
    if sys.stdout is None or sys.stdout.closed:
        raise SumsqError("Standard output is closed. Send it to a file, or to /dev/null.")
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # the command ends quietly
    except OSError as error:
        raise cannot_write("to standard output", error) from error


def show(text: str) -> None:
    with standard_output() as stream:
        print(for_stdout(text), file=stream)
