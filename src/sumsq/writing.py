"""Writing a file so that a failure never leaves half of one."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sumsq.errors import SumsqError

_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def _is_stream(path: str | os.PathLike[str], target: Path) -> bool:
    """Devices and pipes cannot be replaced, nor can a file that the shell holds open."""
    return os.path.abspath(path).startswith(_DESCRIPTORS) or (
        target.exists() and not target.is_file()
    )


def cannot_write(where: str, error: OSError) -> SumsqError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        remedy = "Free some space, or write to another disk."
    else:
        remedy = "Choose a file name in a folder that exists and that you may write to."
    return SumsqError(f"Cannot write {where}: {error.strerror or error}. {remedy}")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` once the block ends without error."""
    if not isinstance(path, str | os.PathLike):
        raise SumsqError(f"The output must be a path, not {path!r}. Pass a file name.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.parent / f".sumsq-{os.urandom(8).hex()}.tmp"
    try:
        if _is_stream(path, target):
            with open(path, "ab") as stream:
                yield stream
            return
        with open(draft, "xb") as stream:
            if target.exists():  # at once, or others could read the draft of a private file
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise cannot_write(repr(os.fspath(path)), error) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
