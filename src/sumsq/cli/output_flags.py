"""The flags of `sumsq fit` that say what to print and write, and the doing of it."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from sumsq import distributions, progress
from sumsq.cli.file_arguments import check_outputs
from sumsq.cli.output import show
from sumsq.cli.question_flags import FurtherTable, Questions, with_intervals
from sumsq.cli.shared_flags import together
from sumsq.errors import SumsqError
from sumsq.json_values import json_ready
from sumsq.results.fit import Fit
from sumsq.views.export import coefficient_columns
from sumsq.views.figure_files import check_figure_path, save_figure
from sumsq.views.tables import render_table

if TYPE_CHECKING:
    from sumsq.many.fits import Fits

_MOST_ON_SCREEN = 2000
_USUAL_LEVEL = 0.95

output_options = together(
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    click.option("-o", "--output", metavar="OUT.csv|parquet", help="Write the coefficient table."),
    click.option(
        "--level",
        type=float,
        default=_USUAL_LEVEL,
        metavar="L",
        help="Of intervals; 0.95 by default.",
    ),
    click.option("--plot", metavar="OUT.png|svg|pdf", help="Draw the fit."),
    click.option("--report", metavar="OUT.html", help="Write a self-contained report."),
    click.option("--save", metavar="MODEL.json", help="Keep the model, for sumsq predict."),
)


class Outputs(NamedTuple):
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

    def check_files(self, inputs: Sequence[str]) -> None:
        """Before the work starts."""
        check_outputs(self.files, inputs)
        if self.output:
            from sumsq.cli.table_files import table_format

            table_format(self.output)
        if self.plot:
            check_figure_path(self.plot)

    def refuse_those_of_one_fit(self) -> None:
        flags = ["report"] if self.report else self.questions.asked
        if flags:
            raise SumsqError(
                f"--{flags[0].replace('_', '-')} needs a single fit. "
                "Leave it out, or --by, --window and cbind()."
            )

    def show_one(self, fit: Fit, seed: int) -> None:
        """Everything that can fail comes before anything is printed."""
        tables = self.questions.tables(fit, self.level, seed)
        if self.plot:
            save_figure(fit.plot(level=self.level), self.plot)
        if self.report:
            fit.report(self.report)
        if self.save:
            fit.save(self.save)
        if self.output or self.style == "csv":
            self._write_table(coefficient_columns(fit, self.level))
        if self.are_files_alone or self.style == "csv":
            return
        show(self._json(fit, tables) if self.as_json else self._summary(fit, tables))

    def show_many(self, fits: "Fits") -> None:
        if self.plot:
            save_figure(fits.plot(level=self.level), self.plot)
        if self.save:
            fits.save(self.save)
        if self.output or self.style == "csv":
            self._write_table(fits.columns(self.level))
        if self.are_files_alone or self.style == "csv":
            return
        if self.as_json:
            show(json.dumps(fits.to_dict(self.level)))
        elif progress.is_terminal(sys.stdout) and len(fits) * len(fits.names) > _MOST_ON_SCREEN:
            show(fits.render(self.style, most_rows=40, level=self.level))
            progress.say("For all the rows, send the output to a file or a pipe.")
        else:
            show(fits.render(self.style, most_rows=None, level=self.level))

    def _json(self, fit: Fit, tables: list[FurtherTable]) -> str:
        added: dict[str, Any] = {}
        if self.level != _USUAL_LEVEL:
            added = {"conf_int": fit.conf_int(self.level), "level": self.level}
        added |= {each.key: each.columns for each in tables}
        return json.dumps(fit.to_dict() | json_ready(added))

    def _summary(self, fit: Fit, tables: list[FurtherTable]) -> str:
        if self.level != _USUAL_LEVEL:  # the summary's own intervals are at 95%
            title = with_intervals("Coefficients", self.level)
            tables = [FurtherTable("table", title, coefficient_columns(fit, self.level)), *tables]
        writers = {"text": fit.__repr__, "markdown": fit.to_markdown, "latex": fit.to_latex}
        further = [render_table(each.columns, self.style, each.title) for each in tables]
        return "\n\n".join([writers[self.style](), *further])

    def _write_table(self, columns: dict[str, Any]) -> None:
        from sumsq.cli.table_files import write_columns

        write_columns(columns, self.output)
