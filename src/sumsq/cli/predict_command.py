"""`sumsq predict`."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from sumsq.cli.file_arguments import check_outputs, limit_threads, read_options
from sumsq.cli.shared_flags import file_options
from sumsq.errors import SumsqError, pass_on, unknown_name

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from sumsq.many.fits import Fits
    from sumsq.results.fit import Fit
    from sumsq.sources.base import Batch, Source, Wanted
    from sumsq.sources.files.source import Files

_Results = Iterator[tuple[dict[str, "np.ndarray"], "Batch"]]


@click.command()
@click.argument("model", metavar="MODEL.json")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--interval",
    type=click.Choice(["confidence", "prediction", "inversion", "wald"]),
    help="Add low and high. The last two are for --inverse.",
)
@click.option("--inverse", is_flag=True, help="Find x, low and high from readings of the response.")
@click.option("--replicates", metavar="N|COL", help="How many readings each one is the mean of.")
@click.option(
    "--level", type=float, default=0.95, metavar="L", help="Of the interval; 0.95 by default."
)
@click.option(
    "--unseen", type=click.Choice(["raise", "nan"]), default="raise", help="For a new level."
)
@click.option(
    "--weights", "--y-err", metavar="COL", help="Of the new rows, for a prediction interval."
)
@click.option(
    "--keep", multiple=True, metavar="COL", help="A column to copy; repeatable. '*' is all."
)
@click.option("-o", "--output", metavar="OUT.csv|parquet", help="Standard output by default.")
@file_options
def predict(
    model: str,
    files: tuple[str, ...],
    inverse: bool,
    keep: tuple[str, ...],
    output: str | None,
    **options: Any,
) -> None:
    """Predict with a model that `sumsq fit --save` wrote, a row out for each row in."""
    limit_threads(None)
    from sumsq import api
    from sumsq.cli.stored_columns import StoredColumns, has_type
    from sumsq.cli.table_files import frames_of, table_format, write_frames
    from sumsq.results.fit import Fit
    from sumsq.sources.base import Use
    from sumsq.sources.files.source import Files

    output = None if output == "-" else output
    is_parquet = table_format(output) == "parquet"
    fit = api.load(model)
    source = Files(files, read_options(options)._replace(keep_empty_rows=True))
    check_outputs([output], [model, *source.paths()])
    if not isinstance(fit, Fit):
        _refuse_those_of_one_fit({"inverse": inverse, **options})
        outputs, results_of = _outputs_of_many(fit), partial(_predicted_by_many, fit)
    elif inverse:
        outputs, results_of = ["x", "low", "high"], partial(_inverted, fit)
    else:
        outputs = ["fit", "low", "high"] if options["interval"] else ["fit"]
        results_of = partial(_predicted, fit)
    kept = _kept_names(keep, source, outputs)
    typed = [name for name in kept if is_parquet and has_type(source, name)]
    untyped = [name for name in kept if name not in typed]

    def frames() -> Iterator["pl.DataFrame"]:
        stored, wanted = StoredColumns(source, typed), [(name, Use.TEXT) for name in untyped]
        for columns, batch in results_of(source, wanted, options):
            texts = {name: batch.columns[name, use] for name, use in wanted}
            copies = texts | stored.take(batch.rows)
            cells = [*(copies[name] for name in kept), *columns.values()]
            yield from frames_of(cells, nan_as_null=is_parquet)

    write_frames([*kept, *outputs], frames(), output, untyped)
    pass_on(source.notes())


def _kept_names(keep: tuple[str, ...], source: "Files", outputs: list[str]) -> list[str]:
    """A star stands for all columns, unless one has that name."""
    from sumsq.cli.stored_columns import all_names

    names = []
    for name in keep:
        if source.find(name) is not None:
            names.append(name)
        elif name == "*":
            named = set(map(source.find, keep))
            names += [each for each in all_names(source) if each not in named]
        else:
            raise unknown_name(name, source.names)
    for name in names:
        if name in outputs:
            raise SumsqError(
                f"--keep {name} clashes with a column of the output. "
                "Rename it in the file, or name only the other columns."
            )
    return list(dict.fromkeys(names))


def _predicted(
    fit: "Fit", source: "Source", kept: list["Wanted"], options: dict[str, Any]
) -> _Results:
    from sumsq.inference.prediction import PredictOptions, Predictor
    from sumsq.intake.column_options import Extras

    if options.pop("replicates") or options["interval"] in ("inversion", "wald"):
        raise SumsqError("--replicates, and those intervals, apply only to --inverse. Add it.")
    if options["weights"]:
        keyword = fit.settings.roles.weights_keyword
        column, expression = Extras(source).weights(keyword, options["weights"])
        options = options | {"weights": column, "weights_from": expression}
    return Predictor(fit, PredictOptions(**options)).of_source(source, kept)


def _refuse_those_of_one_fit(options: dict[str, Any]) -> None:
    for flag in ("interval", "inverse", "replicates", "weights"):
        if options[flag]:
            raise SumsqError(
                f"--{flag} needs a single fit, and this model has many. "
                "Leave it out, or fit and save the one that you need."
            )


def _outputs_of_many(fits: "Fits") -> list[str]:
    return [f"fit_{key}" for key in fits.keys] if fits.predictor().uses_every_fit else ["fit"]


def _predicted_by_many(
    fits: "Fits", source: "Source", kept: list["Wanted"], options: dict[str, Any]
) -> _Results:
    names = _outputs_of_many(fits)
    for values, batch in fits.predictor().of_source(source, options["unseen"], also=kept):
        columns = values.reshape(batch.rows, len(names)).T.copy()
        yield dict(zip(names, columns, strict=True)), batch


def _inverted(
    fit: "Fit", source: "Source", kept: list["Wanted"], options: dict[str, Any]
) -> _Results:
    from sumsq.intake.readings import readings_in
    from sumsq.questions.calibration import Calibration

    def no_rows(are_needed: bool) -> None:
        if are_needed:
            raise SumsqError(
                "This model was saved without the range of its data, which reading a curve "
                "backwards needs. Fit and save it again, from a small file."
            )

    def number_or_column(text: str | None) -> float | str | None:
        with contextlib.suppress(ValueError):
            return float(text) if text and source.find(text) is None else text
        return text

    curve = Calibration(fit, no_rows, options["interval"] or "inversion", options["level"])
    keyword = fit.settings.roles.weights_keyword.rstrip("=")
    spread = {keyword: number_or_column(options["weights"])}
    replicates = number_or_column(options["replicates"] or "1")
    for each in readings_in(fit, source, replicates, also=kept, **spread):
        yield curve.invert(each.values, each.spread, each.awaits_weights), each.batch
    curve.warn_of_extrapolation()
