from typing import Any

import click

from sumsq.cli.common import file_options, model_options, open_files, split_formula
from sumsq.cli.guess import formula_for
from sumsq.cli.output import show


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="FILE FORMULA")
@model_options
@file_options
def derive(arguments: tuple[str, ...], style: str, **options: Any) -> None:
    """Differentiate the mean squared error and solve it exactly, step by step.

    FORMULA is "y ~ x", or an equation such as "y = a*x**2 + b".
    """
    import sumsq

    files, formula = split_formula(arguments, "~=")
    source = open_files(files, options)
    steps = sumsq.derive(formula or formula_for(source, "derive", files), source, **options)
    show(str(steps) if style == "text" else getattr(steps, f"to_{style}")())
