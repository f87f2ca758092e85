"""The files that a command reads, and the ones that it must not overwrite."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sumsq.errors import SumsqError

if TYPE_CHECKING:
    from sumsq.sources.files.read_options import ReadOptions
    from sumsq.sources.files.source import Files


def split_formula(arguments: Sequence[str], signs: str = "~") -> tuple[list[str], str | None]:
    """The files, and the one argument that holds one of `signs` without being a path."""

    def is_formula(text: str) -> bool:
        is_path = (
            os.path.lexists(text)
            or text.startswith("~")
            or text.lower().endswith((".csv", ".parquet"))
        )
        return not is_path and any(sign in text for sign in signs)

    formulas = [text for text in arguments if is_formula(text)]
    if "~" in arguments or (not formulas and os.path.expanduser("~") in arguments[1:]):
        raise SumsqError(
            'Put the formula in quotes, as in "y ~ x": the shell takes a bare ~ for a folder.'
        )
    if "|" in arguments:
        raise SumsqError('Put the whole formula in one pair of quotes, as in "y ~ x | firm".')
    formula = formulas[0] if formulas else None
    if formulas[1:]:
        raise SumsqError(f"{formulas[0]!r} is no file, and there can be only one formula.")
    files = [text for text in arguments if text != formula]
    if not files:
        raise SumsqError("There is no file to read. Give its path, or - for standard input.")
    return files, formula


def limit_threads(threads: int | None) -> None:
    """To be called before polars is imported: it reads its limit once, and knows no other."""
    from sumsq.threads import usable_cores

    if "polars" not in sys.modules:
        threads = min(max(threads or usable_cores(), 1), os.cpu_count() or 1)
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))


def open_files(files: Sequence[str], options: dict[str, Any]) -> "Files":
    """Takes the file options out of `options`."""
    limit_threads(options.get("threads"))
    from sumsq.sources.files.source import Files

    return Files(files, read_options(options))


def read_options(options: dict[str, Any]) -> "ReadOptions":
    """Takes them out of `options`."""
    from sumsq.sources.files.read_options import ReadOptions

    given = {name: options.pop(name) for name in ReadOptions._fields if name in options}
    pairs = given["na_in"]
    given["na_in"] = {
        name: [cell for key, cell in pairs if key == name] for name, _ in pairs
    } or None
    given = {name: value for name, value in given.items() if value != ()}
    return ReadOptions(**given)


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    """Refuse before the work starts, if its results could not be written or would destroy data."""
    named = [path for path in outputs if path is not None]
    paths = [os.path.realpath(os.path.expanduser(path)) for path in named]
    for given, path in zip(named, paths, strict=True):
        if given == "-" or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path)):
            raise SumsqError(f"Cannot write {given!r}. Choose a file name in a folder that exists.")
        if paths.count(path) > 1:
            raise SumsqError(f"Two outputs would be written to {given!r}. Give each its own name.")
        if os.path.isfile(path) and any(
            os.path.exists(i) and os.path.samefile(path, i) for i in map(os.path.expanduser, inputs)
        ):
            raise SumsqError(f"Writing {given!r} would overwrite an input. Choose another name.")
