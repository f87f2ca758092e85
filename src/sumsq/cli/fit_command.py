"""`sumsq fit`."""

import contextlib
import json
import sys
from typing import TYPE_CHECKING, Any

import click

from sumsq import progress
from sumsq.cli.common import (
    check_outputs,
    file_options,
    flags_of,
    model_options,
    open_files,
    split_formula,
)
from sumsq.cli.guess import formula_for, formula_of_columns
from sumsq.cli.output import show
from sumsq.covariance import COVARIANCES
from sumsq.errors import SumsqError
from sumsq.estimators import ESTIMATORS

if TYPE_CHECKING:
    from sumsq.results.fit import Fit
    from sumsq.sources.base import Source

_SHOWN = ("as_json", "style", "plot", "report", "save", "anova", "test", "diagnostics")
_ONE_FIT_ONLY = ("report", "save", "anova", "test", "diagnostics")
_MOST_ON_SCREEN = 2000
_COV_NAMES = [name for name, kind in COVARIANCES.items() if kind.is_option]


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="FILE... [FORMULA]")
@click.option("-y", metavar="COL", help="The response, instead of a formula.")
@click.option("-x", "xs", multiple=True, metavar="COL", help="A predictor; all others by default.")
@click.option("--intercept/--no-intercept", default=True, help="With -y and -x.")
@model_options
@flags_of(ESTIMATORS.keywords.values())
@click.option("--y-err", metavar="COL", help="Known standard deviations of y.")
@click.option("--cov", metavar="KIND", help=f"{', '.join(_COV_NAMES)}; classical by default.")
@flags_of(COVARIANCES.keywords.values())
@click.option("--order", metavar="COL", help="The time, for HAC, Durbin-Watson and windows.")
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
@click.option("--by", multiple=True, metavar="COL", help="One fit for each value; repeatable.")
@click.option("--window", type=int, metavar="N", help="One fit for each N rows in a row.")
@click.option("--expanding", is_flag=True, help="One fit for the rows up to each row.")
@click.option("--min-nobs", type=int, metavar="N", help="The fewest usable rows in a window.")
@click.option(
    "--anova", type=click.IntRange(1, 2), metavar="1|2", help="Add an analysis of variance."
)
@click.option("--test", multiple=True, metavar="HYPOTHESIS", help='Add a test, such as "a = b".')
@click.option("--diagnostics", is_flag=True, help="Add tests of the residuals.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--plot", metavar="OUT.png|svg|pdf", help="Draw the fit.")
@click.option("--report", metavar="OUT.html", help="Write a self-contained report.")
@click.option("--save", metavar="MODEL.json", help="Keep the model, for sumsq predict.")
@click.option("--scheduler", metavar="ADDRESS", help="Read the files on a Dask cluster.")
@file_options
def fit(
    arguments: tuple[str, ...],
    y: str | None,
    xs: tuple[str, ...],
    scheduler: str | None,
    **options: Any,
) -> None:
    """Fit a linear model to files, folders or globs; - reads standard input.

    FORMULA is in R's notation, such as "y ~ x + log(z) + group".
    """
    shown = {name: options.pop(name) for name in _SHOWN}
    if shown["as_json"] and shown["style"] != "text":
        raise SumsqError("--json conflicts with --format. Leave one of them out.")
    files, formula = split_formula(arguments)
    source = open_files(files, options)
    check_outputs([shown[name] for name in ("plot", "report", "save")], source.paths())
    if shown["plot"]:
        from sumsq.views.figure_files import check_figure_path

        check_figure_path(shown["plot"])
    formula = _formula(source, files, formula, y, xs, options)
    with contextlib.ExitStack() as stack:
        data: Source = source
        if scheduler:
            from sumsq.sources.dask_files import OnCluster, connect

            stack.enter_context(connect(scheduler))
            data = OnCluster(source)
        _show(_run(formula, data, options, shown), shown)


def _formula(
    source: "Source",
    files: list[str],
    formula: str | None,
    y: str | None,
    xs: tuple[str, ...],
    options: dict[str, Any],
) -> str:
    intercept = options.pop("intercept")
    if formula is not None:
        if y or xs or not intercept:
            raise SumsqError(
                "A formula conflicts with -y, -x and --no-intercept. Use one or the other."
            )
        return formula
    if y is not None:
        taken = [
            options["weights"],
            options["y_err"],
            options["order"],
            *options["cluster"],
            *options["by"],
        ]
        return formula_of_columns(source, y, xs, intercept, list(filter(None, taken)))
    if xs:
        raise SumsqError("-x needs -y, the column to predict. Add it.")
    return formula_for(source, "fit", files, intercept)


def _run(formula: str, source: "Source", options: dict[str, Any], shown: dict[str, Any]) -> Any:
    from sumsq import api
    from sumsq.fitting.pipeline import fit_design
    from sumsq.intake.inputs import single_design
    from sumsq.intake.options import Options

    by, window, expanding, min_nobs = (
        options.pop(name) for name in ("by", "window", "expanding", "min_nobs")
    )
    options["cluster"] = list(options["cluster"]) or None
    rolling = window is not None or expanding
    if window is not None and expanding:
        raise SumsqError("--window conflicts with --expanding. Leave one of them out.")
    if min_nobs is not None and not rolling:
        raise SumsqError(
            "--min-nobs applies only to --window and --expanding. Add one, or leave it out."
        )
    if not (by or rolling):
        chosen = Options.of(options)
        return fit_design(single_design(formula, source, chosen), chosen, is_only_fit=True)
    for name in filter(shown.get, _ONE_FIT_ONLY):
        raise SumsqError(f"--{name} needs a single fit. Leave it out, or --by and --window.")
    if rolling:
        return api.fit_rolling(
            formula, source, window, by=list(by) or None, min_nobs=min_nobs, **options
        )
    return api.fit_groups(formula, source, list(by), **options)


def _further_tables(result: "Fit", shown: dict[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each by its JSON key, with its title."""
    tables = {}
    if kind := shown["anova"]:
        from sumsq.inference.anova import anova

        tables["anova"] = f"Analysis of variance, type {kind}", anova(result, kind)
    if tests := [result.test(hypothesis)._asdict() for hypothesis in shown["test"]]:
        tables["test"] = "Wald tests", {name: [each[name] for each in tests] for name in tests[0]}
    if shown["diagnostics"]:
        tables["diagnostics"] = (
            "Tests of the residuals",
            result.diagnostics().to_dict(as_series=False),
        )
    return tables


def _show(result: Any, shown: dict[str, Any]) -> None:
    """Everything that can fail comes before anything is printed."""
    from sumsq.json_values import json_ready
    from sumsq.views.tables import render_table

    tables, style = _further_tables(result, shown), shown["style"]
    if shown["plot"]:
        from sumsq.views.plots import save_figure

        save_figure(result.plot(), shown["plot"])
    for name in filter(shown.get, ("report", "save")):
        getattr(result, name)(shown[name])
    if sys.stdout is None and any(map(shown.get, ("plot", "report", "save"))):
        return  # with standard output closed, the files are the result
    if shown["as_json"]:
        further = {key: json_ready(columns) for key, (_, columns) in tables.items()}
        show(json.dumps(result.to_dict() | further))
    elif hasattr(result, "render"):
        is_flood = (
            progress.is_terminal(sys.stdout) and len(result) * len(result.names) > _MOST_ON_SCREEN
        )
        show(result.render(style, most_rows=40 if is_flood else None))
        if is_flood:
            progress.say("For all the rows, send the output to a file or a pipe.")
    else:
        summary = str(result) if style == "text" else getattr(result, f"to_{style}")()
        show(
            "\n\n".join([summary, *(render_table(c, style, title) for title, c in tables.values())])
        )
