"""Predictions and their intervals, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.core.projection import Projection
from sumsq.design.arithmetic import floats_of, numbers_in
from sumsq.design.design import blaming, cores_for
from sumsq.design.new_rows import NewRows
from sumsq.errors import SumsqError
from sumsq.inference import distributions
from sumsq.inference.estimate import Estimate
from sumsq.inference.hypotheses import require_errors
from sumsq.inference.row_pass import combinations
from sumsq.kernels.layout import ERRORS
from sumsq.sources.base import Batch, Request, Source, Use, Wanted


class Asked(NamedTuple):
    interval: str | None = None
    level: float = 0.95
    unseen: str = "raise"
    weights: str | None = None  # the column of the new rows' weights or errors


def predictions(
    estimate: Estimate, source: Source, asked: Asked, also: Sequence[Wanted] = ()
) -> Iterator[tuple[dict[str, np.ndarray], Batch]]:
    """For each batch: `fit`, with `low` and `high` if asked for, and the batch's columns `also`."""
    if asked.interval not in (None, "confidence", "prediction"):
        raise SumsqError(f'interval must be "confidence" or "prediction", not {asked.interval!r}.')
    if asked.unseen not in ("raise", "nan"):
        raise SumsqError(f'unseen must be "raise" or "nan", not {asked.unseen!r}.')
    solution, covariance, roles = estimate.solution, estimate.covariance, estimate.settings.roles
    reader = NewRows(estimate.spec, roles.exact, asked.unseen)
    wanted, weights = [*reader.wanted, *also], None
    if asked.interval:
        require_errors(estimate, "intervals")
        reach = distributions.critical_t(asked.level, covariance.df) / solution.scale[-1]
    if asked.interval == "prediction" and (weights := asked.weights or roles.weights):
        if source.find(weights) is None:
            keyword = "y_err" if roles.weighting == ERRORS else "weights"
            raise SumsqError(
                f"This fit is weighted, so a prediction interval needs the new rows' {keyword}, and "
                f"they have no column {weights!r}. Pass {keyword}= as a column name or as values."
            )
        wanted.append((weights, Use.NUMBER))
    rows_and_gains = combinations(solution, bool(asked.interval), covariance.direct)
    project = Projection(solution.columns, solution.scale, *rows_and_gains)

    def work(batch: Batch) -> tuple[dict[str, np.ndarray], Batch]:
        fit, spread = np.empty(batch.rows), np.empty(batch.rows if asked.interval else 0)
        with blaming(reader, batch):
            for rows, piece in reader.encode(batch).pieces(project.outputs):
                values = project(piece)[0]
                fit[rows] = 0.0 - values[-1] / solution.scale[-1]
                if asked.interval:
                    spread[rows] = covariance.spread(values[:-1].T)
        kept = batch._replace(columns={each: batch.columns[each] for each in also})
        if not asked.interval:
            return {"fit": fit}, kept
        if asked.interval == "prediction":
            noise = _noise(batch, weights, roles.weighting) * covariance.sigma / solution.root_scale
            spread = np.hypot(spread, noise)
        return {"fit": fit, "low": fit - reach * spread, "high": fit + reach * spread}, kept

    if not wanted and not source.names:
        raise SumsqError(
            "The new data has no columns, so it has no rows to predict. Add any column."
        )
    request = Request(tuple(dict.fromkeys(wanted)) or ((source.names[0], Use.TEXT),), roles.exact)
    return source.map(request, work, cores_for(source.rows, len(solution.columns), None))


def _noise(batch: Batch, name: str | None, weighting: int) -> np.ndarray | float:
    """A new row's standard deviation, in units of sigma."""
    if name is None:
        return 1.0
    given = floats_of(numbers_in(batch, name))
    if (wrong := given < 0).any():
        place = batch.locate(int(np.argmax(wrong)))
        raise SumsqError(f"Column {name!r} is negative in {place}. Weights and errors cannot be.")
    with np.errstate(divide="ignore"):
        return given if weighting == ERRORS else 1 / np.sqrt(given)
