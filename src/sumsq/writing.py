"""Writing a file so that a failure never leaves half of one."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sumsq.errors import SumsqError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` once the block ends without error."""
    if not isinstance(path, str | os.PathLike):
        raise SumsqError(f"The output must be a path, not {path!r}. Pass a file name.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.parent / f".sumsq-{secrets.token_hex(8)}.tmp"
    try:
        if (target.exists() and not target.is_file()) or (
            os.path.exists(path) and not target.exists()
        ):
            with open(path, "wb") as stream:  # a device or a pipe cannot be replaced
                yield stream
            return
        with open(draft, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise SumsqError(
            f"Cannot write {os.fspath(path)!r}: {error.strerror or error}. "
            "Choose a file name in a folder that exists and that you may write to."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
