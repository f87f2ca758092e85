"""`sumsq compare`."""

from typing import Any

import click

import sumsq
from sumsq.cli.file_arguments import check_outputs
from sumsq.cli.output import show
from sumsq.cli.shared_flags import format_option
from sumsq.errors import SumsqError
from sumsq.views.figure_files import save_figure


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL.json...")
@click.option("--label", "labels", multiple=True, metavar="TEXT", help="A heading; one per model.")
@click.option("--keep", multiple=True, metavar="NAME", help="A coefficient, term or pattern.")
@click.option("--drop", multiple=True, metavar="NAME", help="One to leave out. Both may repeat.")
@click.option("--rename", nargs=2, multiple=True, metavar="OLD NEW", help="Repeatable.")
@click.option("--digits", type=int, default=3, metavar="N", help="3 by default.")
@click.option("--stars", is_flag=True, help="Mark p below 0.1, 0.05 and 0.01.")
@click.option(
    "--show",
    "beneath",
    type=click.Choice(["se", "t", "p", "ci", "none"]),
    default="se",
    help="What stands under each coefficient.",
)
@click.option(
    "--level", type=float, default=0.95, metavar="L", help="Of intervals; 0.95 by default."
)
@format_option("html")
@click.option("-o", "--output", metavar="OUT.md|tex|html|docx", help="Write the table to a file.")
@click.option("--plot", metavar="OUT.png|svg|pdf", help="Draw the coefficients and intervals.")
def compare(
    models: tuple[str, ...],
    labels: tuple[str, ...],
    keep: tuple[str, ...],
    drop: tuple[str, ...],
    rename: tuple[tuple[str, str], ...],
    beneath: str,
    style: str,
    output: str | None,
    plot: str | None,
    **options: Any,
) -> None:
    """Set models that `sumsq fit --save` wrote side by side, as a table for a paper."""
    output = None if output == "-" else output
    if output and style != "text":
        raise SumsqError("-o conflicts with --format: the file's ending decides. Leave one out.")
    if labels and len(labels) != len(models):
        raise SumsqError(f"Give --label once for each model: {len(models)}, not {len(labels)}.")
    check_outputs([output, plot], models)
    table = sumsq.compare(
        [sumsq.load(path) for path in models],
        labels=list(labels) or None,
        keep=list(keep) or None,
        drop=list(drop) or None,
        rename=dict(rename),
        show=None if beneath == "none" else beneath,
        **options,
    )
    if plot:
        save_figure(table.plot(), plot)
    if output:
        table.save(output)
    else:
        show(table.render(style))
