"""The flags that several commands have, and the ways to declare them."""

import contextlib
from collections.abc import Callable, Iterable

import click

from sumsq.variants import Keyword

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
