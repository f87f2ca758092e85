"""`sumsq derive`."""

from typing import Any

import click

import sumsq
from sumsq.cli.file_arguments import open_files, split_formula
from sumsq.cli.guess import formula_for
from sumsq.cli.output import show
from sumsq.cli.shared_flags import file_options, flags_of, format_option, model_options
from sumsq.estimators.ridge import Ridge


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="FILE FORMULA")
@model_options
@format_option()
@flags_of(Ridge.keywords())
@file_options
def derive(arguments: tuple[str, ...], style: str, **options: Any) -> None:
    """Differentiate the mean squared error and solve it exactly, step by step.

    FORMULA is "y ~ x", or an equation such as "y = a*x**2 + b".
    """
    files, formula = split_formula(arguments, "~=")
    source = open_files(files, options)
    steps = sumsq.derive(formula or formula_for(source, "derive", files), source, **options)
    writers = {"text": steps.__str__, "markdown": steps.to_markdown, "latex": steps.to_latex}
    show(writers[style]())
