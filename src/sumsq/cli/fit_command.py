"""`sumsq fit`."""

import contextlib
import json
import sys
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import click

from sumsq import api, distributions, progress
from sumsq.cli.common import (
    check_outputs,
    count_or_column,
    file_options,
    flags_of,
    format_option,
    model_options,
    open_files,
    split_formula,
)
from sumsq.cli.guess import formula_for, formula_of_columns
from sumsq.cli.output import show
from sumsq.cli.question_flags import FurtherTable, Questions, question_options, with_intervals
from sumsq.covariance import COVARIANCES
from sumsq.errors import SumsqError
from sumsq.estimators import ESTIMATORS
from sumsq.fitting.pipeline import fit_design
from sumsq.intake.inputs import model_of, single_design
from sumsq.intake.options import Options
from sumsq.json_values import json_ready
from sumsq.results.fit import Fit
from sumsq.sources.base import Source
from sumsq.views.export import coefficient_columns
from sumsq.views.tables import render_table

if TYPE_CHECKING:
    from sumsq.many.fits import Fits

_MOST_ON_SCREEN = 2000
_USUAL_LEVEL = 0.95
_COV_NAMES = [name for name, kind in COVARIANCES.items() if kind.is_option]


class _Outputs(NamedTuple):
    """The flags that say what to print and write."""

    as_json: bool
    style: str
    level: float
    output: str | None
    plot: str | None
    report: str | None
    save: str | None
    questions: Questions

    @property
    def files(self) -> list[str | None]:
        return [self.output, self.plot, self.report, self.save]

    @property
    def are_files_alone(self) -> bool:
        """With standard output closed, or with -o and nothing else to print."""
        asks_to_print = self.as_json or self.style in ("markdown", "latex") or self.questions.asked
        return bool((sys.stdout is None and any(self.files)) or (self.output and not asks_to_print))

    def check(self) -> None:
        if self.as_json and self.style != "text":
            raise SumsqError("--json conflicts with --format. Leave one of them out.")
        if self.style == "csv" and self.questions.asked:
            flag = self.questions.asked[0].replace("_", "-")
            raise SumsqError(
                f"CSV holds only the coefficients, and --{flag} adds a table. "
                "Use --json, or -o OUT.csv without --format csv."
            )
        if self.level != _USUAL_LEVEL:
            distributions.require_level(self.level)

    def refuse_those_of_one_fit(self) -> None:
        flags = ["report"] * bool(self.report) + self.questions.asked
        if flags:
            raise SumsqError(
                f"--{flags[0].replace('_', '-')} needs a single fit. "
                "Leave it out, or --by, --window and cbind()."
            )


class _Split(NamedTuple):
    """The flags that ask for many fits."""

    by: tuple[str, ...]
    window: int | str | None
    expanding: bool
    min_nobs: int | None
    halflife: float | str | None
    step: int | None

    @property
    def is_rolling(self) -> bool:
        return self.window is not None or self.expanding or self.halflife is not None

    def check(self) -> None:
        if self.window is not None and self.expanding:
            raise SumsqError("--window conflicts with --expanding. Leave one of them out.")
        for flag, value in (("--min-nobs", self.min_nobs), ("--step", self.step)):
            if value is not None and not self.is_rolling:
                raise SumsqError(
                    f"{flag} applies only to --window, --expanding and --halflife. "
                    "Add one, or leave it out."
                )


def _rows_or_time(text: str) -> float | str:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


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
@click.option("--by", multiple=True, metavar="COL", help="One fit for each value; repeatable.")
@click.option(
    "--window", type=_rows_or_time, metavar="N|TIME", help="One fit for each N rows, or each 30D."
)
@click.option("--expanding", is_flag=True, help="One fit for the rows up to each row.")
@click.option(
    "--halflife", type=_rows_or_time, metavar="N|TIME", help="The age at which weights halve."
)
@click.option("--step", type=int, metavar="N", help="Keep only every Nth window.")
@click.option("--min-nobs", type=int, metavar="N", help="The fewest usable rows in a window.")
@question_options
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("-o", "--output", metavar="OUT.csv|parquet", help="Write the coefficient table.")
@click.option(
    "--level", type=float, default=_USUAL_LEVEL, metavar="L", help="Of intervals; 0.95 by default."
)
@click.option("--plot", metavar="OUT.png|svg|pdf", help="Draw the fit.")
@click.option("--report", metavar="OUT.html", help="Write a self-contained report.")
@click.option("--save", metavar="MODEL.json", help="Keep the model, for sumsq predict.")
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
    options["questions"] = Questions(**{name: options.pop(name) for name in Questions._fields})
    options["questions"].check()
    if options["output"] == "-":
        options.update(output=None, style="csv")
    outputs = _Outputs(**{name: options.pop(name) for name in _Outputs._fields})
    split = _Split(**{name: options.pop(name) for name in _Split._fields})
    outputs.check()
    files, formula = split_formula(arguments)
    source = open_files(files, options)
    check_outputs(outputs.files, source.paths())
    if outputs.output:
        from sumsq.cli.table_files import table_format

        table_format(outputs.output)
    if outputs.plot:
        from sumsq.views.figure_files import check_figure_path

        check_figure_path(outputs.plot)
    if formula is not None:
        if y or xs or not intercept:
            raise SumsqError(
                "A formula conflicts with -y, -x and --no-intercept. Use one or the other."
            )
    elif y is not None:
        taken = [options[name] for name in ("weights", "y_err", "order", "panel")]
        taken += [*absorb, *cluster, *split.by]
        formula = formula_of_columns(source, y, xs, intercept, [name for name in taken if name])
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
        split.check()
        if split.by or split.is_rolling:
            outputs.refuse_those_of_one_fit()
            _show_many(_fit_many(formula, data, split, options), outputs)
        elif model_of(formula, data, Options.of(options))[0].responses:
            outputs.refuse_those_of_one_fit()
            _show_many(cast("Fits", api.fit(formula, data, **options)), outputs)
        else:
            chosen = Options.of(options)
            design = single_design(formula, data, chosen)
            _show_one(fit_design(design, chosen, is_only_fit=True), outputs)


def _fit_many(formula: str, source: Source, split: _Split, options: dict[str, Any]) -> "Fits":
    if not split.is_rolling:
        return api.fit_groups(formula, source, list(split.by), **options)
    by = list(split.by) or None
    sizes: dict[str, Any] = {
        "min_nobs": split.min_nobs,
        "halflife": split.halflife,
        "step": split.step,
    }
    return api.fit_rolling(formula, source, split.window, by=by, **sizes, **options)


def _show_one(fit: Fit, outputs: _Outputs) -> None:
    """Everything that can fail comes before anything is printed."""
    tables = outputs.questions.tables(fit, outputs.level)
    _save_plot(fit, outputs)
    if outputs.report:
        fit.report(outputs.report)
    if outputs.save:
        fit.save(outputs.save)
    if outputs.output or outputs.style == "csv":
        _write_table(coefficient_columns(fit, outputs.level), outputs)
    if outputs.are_files_alone or outputs.style == "csv":
        return
    if outputs.as_json:
        added = {each.key: each.columns for each in tables}
        interval = {} if outputs.level == _USUAL_LEVEL else _interval(fit, outputs.level)
        show(json.dumps(fit.to_dict() | json_ready(interval | added)))
        return
    if outputs.level != _USUAL_LEVEL:  # the summary's own intervals are at 95%
        title = with_intervals("Coefficients", outputs.level)
        tables.insert(0, FurtherTable("table", title, coefficient_columns(fit, outputs.level)))
    writers = {"text": fit.__repr__, "markdown": fit.to_markdown, "latex": fit.to_latex}
    further = [render_table(each.columns, outputs.style, each.title) for each in tables]
    show("\n\n".join([writers[outputs.style](), *further]))


def _show_many(fits: "Fits", outputs: _Outputs) -> None:
    _save_plot(fits, outputs)
    if outputs.save:
        fits.save(outputs.save)
    if outputs.output or outputs.style == "csv":
        _write_table(fits.columns(outputs.level), outputs)
    if outputs.are_files_alone or outputs.style == "csv":
        return
    if outputs.as_json:
        show(json.dumps(fits.to_dict(outputs.level)))
    elif progress.is_terminal(sys.stdout) and len(fits) * len(fits.names) > _MOST_ON_SCREEN:
        show(fits.render(outputs.style, most_rows=40, level=outputs.level))
        progress.say("For all the rows, send the output to a file or a pipe.")
    else:
        show(fits.render(outputs.style, most_rows=None, level=outputs.level))


def _interval(fit: Fit, level: float) -> dict[str, Any]:
    return {"conf_int": fit.conf_int(level), "level": level}


def _write_table(columns: dict[str, Any], outputs: _Outputs) -> None:
    from sumsq.cli.table_files import write_columns

    write_columns(columns, outputs.output)


def _save_plot(result: "Fit | Fits", outputs: _Outputs) -> None:
    if outputs.plot:
        from sumsq.views.plots import save_figure

        save_figure(result.plot(level=outputs.level), outputs.plot)
