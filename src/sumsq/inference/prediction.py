"""Predictions and their intervals, a batch at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq.core.block import BadRow, Block, Run
from sumsq.core.projection import Projection
from sumsq.design.arithmetic import floats_of, numbers_in
from sumsq.design.arrays import WholeBlock
from sumsq.design.design import blaming, cores_for
from sumsq.design.new_rows import NewRows
from sumsq.errors import SumsqError
from sumsq.inference import distributions
from sumsq.inference.choices import choose
from sumsq.inference.covariance import length
from sumsq.inference.estimate import Estimate
from sumsq.inference.hypotheses import require_errors
from sumsq.inference.row_pass import combinations
from sumsq.kernels.layout import ERRORS
from sumsq.sources.base import Batch, Request, Source, Use, Wanted
from sumsq.threads import ordered_map


class Asked(NamedTuple):
    interval: str | None = None
    level: float = 0.95
    unseen: str = "raise"
    weights: str | None = None  # the column of the new rows' weights or errors

    def check(self) -> None:
        choose("interval", self.interval, (None, "confidence", "prediction"))
        choose("unseen", self.unseen, ("raise", "nan"))
        distributions.require_level(self.level)


class Predictor:
    """Gives `fit`, and `low` and `high` if an interval is asked for."""

    def __init__(self, estimate: Estimate, asked: Asked) -> None:
        asked.check()
        self.estimate, self.asked = estimate, asked
        solution, covariance = estimate.solution, estimate.covariance
        if asked.interval:
            require_errors(estimate, "intervals")
            self._reach = distributions.critical_t(asked.level, covariance.df) / solution.scale[-1]
        rows_and_gains = combinations(solution, bool(asked.interval), covariance.direct)
        self._project = Projection(solution.columns, solution.scale, *rows_and_gains)
        weighted = asked.interval == "prediction"
        self._weights = asked.weights or estimate.settings.roles.weights if weighted else None

    @cached_property
    def _reader(self) -> NewRows:
        return NewRows(self.estimate.spec, self.estimate.settings.roles.exact, self.asked.unseen)

    @np.errstate(all="ignore")
    def _of_block(self, block: Block, noise: np.ndarray | float = 1.0) -> dict[str, np.ndarray]:
        solution, covariance = self.estimate.solution, self.estimate.covariance
        interval = self.asked.interval
        fit, spread = np.empty(block.rows), np.empty(block.rows if interval else 0)
        for rows, piece in block.pieces(self._project.outputs):
            values = self._project(piece)[0]
            np.subtract(0.0, values[-1] / solution.scale[-1], out=fit[rows])
            if interval:
                spread[rows] = covariance.spread(values[:-1].T)
        if not interval:
            return {"fit": fit}
        if interval == "prediction":
            scatter = np.broadcast_to(noise / solution.root_scale * covariance.sigma, len(spread))
            spread = length(np.array([spread, scatter]).T)
        spread *= self._reach
        return {"fit": fit, "low": fit - spread, "high": fit + spread}

    def of_matrix(self, matrix: np.ndarray) -> list[dict[str, np.ndarray]] | None:
        """The short way, where the model's columns are the matrix's own. None if it is not open."""
        spec, roles = self.estimate.spec, self.estimate.settings.roles
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        is_plain = spec.is_plain and not roles.exact and not self._weights
        if not is_plain or matrix.shape[1] != len(spec.predictors):
            return None
        runs = Run(matrix), Run(np.zeros(len(matrix), np.uint8))
        rows = WholeBlock(Block(len(matrix), matrix.shape[1] + 2, runs), None)
        try:
            return list(ordered_map(self._of_block, *rows.cut()))
        except BadRow:
            return None  # the long way names the cell

    def of_source(
        self, source: Source, also: Sequence[Wanted] = ()
    ) -> Iterator[tuple[dict[str, np.ndarray], Batch]]:
        """Each batch's predictions, and its columns `also`."""
        reader, weights, roles = self._reader, self._weights, self.estimate.settings.roles
        wanted = [*reader.wanted, *also]
        if weights:
            if source.find(weights) is None:
                keyword = "y_err" if roles.weighting == ERRORS else "weights"
                raise SumsqError(
                    f"This fit is weighted, so a prediction interval needs the new rows' "
                    f"{keyword}. Pass {keyword}= as a column name or as values."
                )
            wanted.append((weights, Use.NUMBER))

        def work(batch: Batch) -> tuple[dict[str, np.ndarray], Batch]:
            with blaming(reader, batch):
                columns = self._of_block(
                    reader.encode(batch), _noise(batch, weights, roles.weighting)
                )
            return columns, Batch(
                batch.rows, {each: batch.columns[each] for each in also}, batch.locate
            )

        if not wanted and not source.names:
            raise SumsqError(
                "The new data has no columns, so it has no rows to predict. Add any column."
            )
        request = Request(
            tuple(dict.fromkeys(wanted)) or ((source.names[0], Use.TEXT),), roles.exact
        )
        return source.map(
            request, work, cores_for(source.rows, len(self.estimate.spec.columns), None)
        )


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
