"""Turning the failures of the system and the libraries into errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from sumsq.errors import SumsqError

# A panic is no Exception, and a damaged file can cause one.
POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


@contextmanager
def reading(what: str, *others: type[BaseException]) -> Iterator[None]:
    failures: tuple[type[BaseException], ...] = (*POLARS_FAILURES, *others)
    try:
        yield
    except failures as error:
        if isinstance(error, OSError) and error.strerror:
            raise SumsqError(f"Cannot read {what}: {error.strerror}.") from error
        cause = str(error).strip().partition("\n")[0][:200]
        raise SumsqError(
            f"Cannot read {what}, which seems cut off or corrupt ({cause}). "
            "Copy or export it again."
        ) from error
