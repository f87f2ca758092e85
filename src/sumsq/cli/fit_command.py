"""`sumsq fit`."""

import contextlib
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from sumsq import api
from sumsq.cli.file_arguments import open_files, split_formula
from sumsq.cli.guess import formula_for, formula_of_columns
from sumsq.cli.output_flags import Outputs, output_options
from sumsq.cli.question_flags import Questions, question_options
from sumsq.cli.shared_flags import (
    count_or_column,
    file_options,
    flags_of,
    format_option,
    model_options,
)
from sumsq.cli.split_flags import Split, split_options
from sumsq.covariance import COVARIANCES
from sumsq.errors import SumsqError
from sumsq.estimators import ESTIMATORS
from sumsq.fitting.pipeline import fit_design
from sumsq.intake.inputs import model_of, single_design
from sumsq.intake.options import Options
from sumsq.sources.base import Source

if TYPE_CHECKING:
    from sumsq.many.fits import Fits

_Flags = TypeVar("_Flags", Questions, Outputs, Split)
_COV_NAMES = [name for name, kind in COVARIANCES.items() if kind.is_option]


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="FILE... [FORMULA]")
@click.option("-y", metavar="COL", help="The response, instead of a formula.")
@click.option("-x", "xs", multiple=True, metavar="COL", help="A predictor; all others by default.")
@click.option("--intercept/--no-intercept", default=True, help="With -y and -x.")
@click.option("--absorb", multiple=True, metavar="COL", help="A fixed effect; repeatable.")
@click.option(
    "--singletons",
    type=click.Choice(["drop", "keep"]),
    default="drop",
    help="For rows alone at a level of an effect.",
)
@model_options
@format_option("csv")
@click.option("--where", metavar="EXPR", help='The rows to use, such as "year >= 2010".')
@flags_of(ESTIMATORS.keywords.values())
@click.option("--folds", type=count_or_column, metavar="N|COL", help="For cv; 10 by default.")
@click.option("--seed", type=int, default=0, metavar="N", help="Deals the rows to the folds.")
@click.option("--y-err", metavar="COL", help="Known standard deviations of y.")
@click.option("--cov", metavar="KIND", help=f"{', '.join(_COV_NAMES)}; classical by default.")
@flags_of(COVARIANCES.keywords.values())
@click.option("--order", metavar="COL", help="The time, for HAC, DK, Durbin-Watson and windows.")
@click.option("--panel", metavar="COL", help="The unit, for HAC within each.")
@click.option(
    "--cluster", multiple=True, metavar="COL", help="Clustered errors; twice for two ways."
)
@click.option(
    "--aliased",
    type=click.Choice(["drop", "pinv", "raise"]),
    default="drop",
    help="For collinear columns.",
)
@click.option("--exact", is_flag=True, help="Solve in rational arithmetic.")
@split_options
@question_options
@output_options
@click.option("--scheduler", metavar="ADDRESS", help="Read the files on a Dask cluster.")
@file_options
def fit(
    arguments: tuple[str, ...],
    y: str | None,
    xs: tuple[str, ...],
    intercept: bool,
    absorb: tuple[str, ...],
    cluster: tuple[str, ...],
    scheduler: str | None,
    **options: Any,
) -> None:
    """Fit a linear model to files, folders or globs; - reads standard input.

    FORMULA is in R's notation, such as "y ~ x + log(z) + group". Absorbed effects follow a bar,
    and instruments come last: "y ~ x | firm + year | price ~ cost". Keep the quotes.
    """
    options["questions"] = _taken(Questions, options)
    options["questions"].check()
    if options["output"] == "-":
        options.update(output=None, style="csv")
    outputs, split = _taken(Outputs, options), _taken(Split, options)
    outputs.check()
    split.check()
    files, formula = split_formula(arguments)
    source = open_files(files, options)
    outputs.check_files(source.paths())
    if formula is not None:
        if y or xs or not intercept:
            raise SumsqError(
                "A formula conflicts with -y, -x and --no-intercept. Use one or the other."
            )
    elif y is not None:
        taken = [options[name] for name in ("weights", "y_err", "order", "panel", "folds")]
        taken += [*absorb, *cluster, *split.by, outputs.questions.folds]
        columns = [name for name in taken if isinstance(name, str)]
        formula = formula_of_columns(source, y, xs, intercept, columns)
    elif xs:
        raise SumsqError("-x needs -y, the column to predict. Add it.")
    else:
        formula = formula_for(source, "fit", files, intercept, absorb)
    options["absorb"] = list(absorb) or None
    options["cluster"] = list(cluster) or None

    with contextlib.ExitStack() as stack:
        data: Source = source
        if scheduler:
            from sumsq.sources.dask_files import OnCluster, connect

            stack.enter_context(connect(scheduler))
            data = OnCluster(source)
        _fit_and_show(formula, data, options, split, outputs)


def _taken(flags: type[_Flags], options: dict[str, Any]) -> _Flags:
    """A group of flags, taken out of `options`."""
    return flags(**{name: options.pop(name) for name in flags._fields})


def _fit_and_show(
    formula: str, data: Source, options: dict[str, Any], split: Split, outputs: Outputs
) -> None:
    if split.by or split.is_rolling:
        outputs.refuse_those_of_one_fit()
        outputs.show_many(split.fits(formula, data, options))
        return
    chosen = Options.of(options)
    if model_of(formula, data, chosen)[0].responses:  # several, as from cbind()
        outputs.refuse_those_of_one_fit()
        outputs.show_many(cast("Fits", api.fit(formula, data, **options)))
    else:
        design = single_design(formula, data, chosen)
        outputs.show_one(fit_design(design, chosen, is_only_fit=True), chosen.seed)
