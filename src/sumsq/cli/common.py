"""What the commands share: the files they read, and the ones they must not overwrite."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from sumsq.errors import SumsqError
from sumsq.variants import Keyword

if TYPE_CHECKING:
    from sumsq.sources.files.read_options import ReadOptions
    from sumsq.sources.files.source import Files

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def count_or_column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def flags_of(keywords: Iterable[Keyword]) -> Decorator:
    """A flag for each keyword that some estimators or covariances declare."""
    flags = [
        click.option(
            f"--{key.name.replace('_', '-')}", type=key.kind, default=key.default,
            is_flag=key.kind is bool, metavar=key.metavar, help=key.help,
        )
        for key in keywords
    ]  # fmt: skip
    return together(*flags)


file_options = together(
    click.option("--encoding", metavar="NAME", help="Of text files; UTF-8 by default."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--range", metavar="CELLS", help="The table's lines, 9:1150, or cells, B3:F40."),
    click.option("--separator", metavar="CHAR", help="Between cells; worked out by default."),
    click.option("--decimal", metavar="CHAR", help="The decimal mark, . or ,"),
    click.option("--percent", metavar="points|fraction", help="Whether 5% is 5 or 0.05."),
    click.option("--date-format", multiple=True, metavar="FORMAT", help="Such as %d/%m/%Y."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--skip-rows", type=int, metavar="N", help="Lines above the table."),
    click.option("--skip-footer", type=int, metavar="N", help="Lines below the table."),
    click.option("--totals", metavar="drop|keep", help="For rows that are labelled as totals."),
    click.option("--fill", is_flag=True, default=None, help="Pad short rows, and cut long ones."),
    click.option(
        "--na", multiple=True, metavar="TEXT", help="A cell that means missing; repeatable."
    ),
    click.option(
        "--na-in", nargs=2, multiple=True, metavar="COL TEXT", help="The same, in one column."
    ),
    click.option("--numbers", multiple=True, metavar="COL", help="Take its figures as they stand."),
)

model_options = together(
    click.option("--weights", metavar="COL", help="Relative inverse variances."),
    click.option(
        "--missing",
        type=click.Choice(["drop", "raise"]),
        default="drop",
        help="For rows with a missing cell.",
    ),
    click.option("--threads", type=int, metavar="N", help="All usable cores by default."),
)


def format_option(*more: str) -> Decorator:
    styles = click.Choice(["text", "markdown", "latex", *more])
    return click.option("--format", "style", type=styles, default="text", help="How to print.")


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
