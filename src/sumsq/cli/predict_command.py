import contextlib
import io
import os
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from sumsq.cli.common import check_outputs, file_options, open_files
from sumsq.cli.output import standard_output
from sumsq.errors import SumsqError, pass_on, unknown_name
from sumsq.writing import cannot_write, replacing

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from sumsq.results.fit import Fit
    from sumsq.sources.base import Batch, Source, Wanted

_Results = Iterator[tuple[dict[str, "np.ndarray"], "Batch"]]

_ROWS_AT_ONCE = 125_000
_RISKY = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"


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
@click.option("--keep", multiple=True, metavar="COL", help="A column to copy; repeatable.")
@click.option("-o", "--output", metavar="OUT.csv|parquet", help="Standard output by default.")
@file_options
def predict(
    model: str, files: tuple[str, ...], keep: tuple[str, ...], output: str | None, **options: Any
) -> None:
    """Predict with a model that `sumsq fit --save` wrote, a row out for each row in."""
    from sumsq import api
    from sumsq.sources.base import Use

    output = None if output == "-" else output
    suffix = os.path.splitext(output or "")[1].lower()
    if suffix not in ("", ".csv", ".txt", ".parquet"):
        raise SumsqError(f"Cannot write {suffix} files. End the name in .csv or .parquet.")
    fit, source = api.load(model), open_files(files, options, keep_empty_rows=True)
    check_outputs([output], [model, *source.paths()])
    is_inverse = options.pop("inverse")
    outputs = ["fit", "low", "high"] if options["interval"] else ["fit"]
    outputs = ["x", "low", "high"] if is_inverse else outputs
    for name in keep:
        if source.find(name) is None:
            raise unknown_name(name, source.names)
        if name in outputs:
            raise SumsqError(
                f"--keep {name} clashes with a column of the output. Rename it in the file."
            )
    kept = [(name, Use.TEXT) for name in dict.fromkeys(keep)]
    names = [*(name for name, _ in kept), *outputs]
    frames = (
        frame
        for columns, batch in (_inverted if is_inverse else _predicted)(fit, source, kept, options)
        for frame in _frames([*(batch.columns[each] for each in kept), *columns.values()])
    )
    if output:
        with replacing(output) as stream:
            (_write_parquet if suffix == ".parquet" else _write_csv)(names, frames, stream)
    else:
        with standard_output() as text:
            _write_csv(names, frames, text.buffer)
    pass_on(source.notes())


def _predicted(
    fit: "Fit", source: "Source", kept: list["Wanted"], options: dict[str, Any]
) -> _Results:
    from sumsq.inference.prediction import PredictOptions, Predictor

    if options.pop("replicates") or options["interval"] in ("inversion", "wald"):
        raise SumsqError("--replicates, and those intervals, apply only to --inverse. Add it.")
    return Predictor(fit, PredictOptions(**options)).of_source(source, kept)


def _inverted(
    fit: "Fit", source: "Source", kept: list["Wanted"], options: dict[str, Any]
) -> _Results:
    from sumsq.intake.readings import readings_in
    from sumsq.linalg import Weighting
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
    keyword = "y_err" if fit.settings.roles.weighting is Weighting.ERRORS else "weights"
    spread = {keyword: number_or_column(options["weights"])}
    replicates = number_or_column(options["replicates"] or "1")
    for each in readings_in(fit, source, replicates, also=kept, **spread):
        yield curve.invert(each.values, each.spread, each.awaits_weights), each.batch
    curve.warn_of_extrapolation()


def _frames(columns: list[Any]) -> Iterator["pl.DataFrame"]:
    """Named by position, since polars takes some names for patterns."""
    import polars as pl

    from sumsq.sources.output_frames import make_table

    frame = make_table({str(place): column for place, column in enumerate(columns)}, "polars")
    return frame.cast({pl.Null: pl.String}).iter_slices(_ROWS_AT_ONCE)


def _as_text(cells: "pl.Expr") -> "pl.Expr":
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    import polars as pl

    risky = cells.str.contains(_RISKY) & ~cells.str.contains(_NUMBER)
    return pl.when(risky).then("'" + cells).otherwise(cells)


def _write_csv(names: list[str], frames: Iterator["pl.DataFrame"], stream: BinaryIO) -> None:
    import polars as pl

    first = next(frames)  # so that an early error leaves no header behind
    for frame in chain([pl.DataFrame([names], orient="row"), first], frames):
        texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        safe = frame.with_columns(_as_text(pl.col(name)).alias(name) for name in texts)
        stream.write(safe.write_csv(include_header=False).encode())
    stream.flush()


def _write_parquet(names: list[str], frames: Iterator["pl.DataFrame"], stream: BinaryIO) -> None:
    """polars cannot append to a Parquet file, so the batches wait on disk and stream from there."""
    import polars as pl

    with tempfile.TemporaryDirectory() as folder:
        paths: list[str] = []
        for frame in frames:
            paths.append(os.path.join(folder, f"{len(paths)}.parquet"))
            frame.columns = names
            content = io.BytesIO()
            frame.write_parquet(content, compression="lz4", statistics=False)
            try:
                Path(paths[-1]).write_bytes(content.getbuffer())
            except OSError as error:
                where = f"to the temporary folder {tempfile.gettempdir()!r} (TMPDIR moves it)"
                raise cannot_write(where, error) from error
        sink = _Sink(stream)
        pl.scan_parquet(paths, glob=False).sink_parquet(sink)  # type: ignore[call-overload]
        if sink.failure:
            raise sink.failure


class _Sink(io.RawIOBase):
    """Keeps a failure to write from polars, which would hide its cause in an error of its own."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, content: Any) -> int:
        if self.failure is None:
            try:
                self._stream.write(content)
            except OSError as error:
                self.failure = error
        return len(content)
