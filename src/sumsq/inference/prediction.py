"""Predictions and their intervals, a batch at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq.design.arrays import WholeBlock
from sumsq.design.design import blaming, cores_for
from sumsq.design.evaluation import floats_of, numbers_in
from sumsq.design.new_rows import NewRows
from sumsq.errors import SumsqError, counted, listed, warn
from sumsq.formula import names_in
from sumsq.formula.tree import Name, Node
from sumsq.inference import distributions
from sumsq.inference.choices import choose
from sumsq.inference.covariance import length
from sumsq.inference.estimable_rows import RowCheck, precision_of
from sumsq.inference.estimate import Estimate
from sumsq.inference.hypotheses import require_errors
from sumsq.inference.row_pass import combinations
from sumsq.kernels.layout import ALIAS_TOLERANCE, ERRORS
from sumsq.numerics.block import BadRow, Block, ColumnView
from sumsq.numerics.projection import Projection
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


class _Part(NamedTuple):
    columns: dict[str, np.ndarray]
    not_estimable: int = 0  # how many of its rows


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
        # The pseudo-inverse defines a prediction for every row, but no honest interval.
        self._keeps_fit = estimate.settings.aliased == "pinv"
        checked = estimate.aliased and (asked.interval or not self._keeps_fit)
        self._check = RowCheck(solution) if checked else None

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

    @np.errstate(all="ignore")
    def _part(self, block: Block, noise: np.ndarray | float = 1.0) -> _Part:
        """The block's predictions, with NaN for what is not estimable."""
        columns = self._of_block(block, noise)
        if self._check is None:
            return _Part(columns)
        rows = self._check.not_estimable(block, self._precisions(block))
        if not self.estimate.settings.predicts_any_row:
            for name in ("low", "high") if self._keeps_fit else columns:
                columns[name][rows] = np.nan
        return _Part(columns, int(rows.sum()))

    def _precisions(self, block: Block) -> list[float]:
        """For each dense column, that of the coarsest input which it is computed from."""
        if block.batch is None:
            given = [precision_of(block.views[0].high.dtype)] * (block.columns - 2)
        else:
            given = [
                max(_precision_in(block.batch, node) for node in product)
                for product in self.estimate.spec.plan.products
            ]
        return [0.0, *given, 0.0]

    def _warn(self, not_estimable: int) -> None:
        if not not_estimable:
            return
        lost = "interval" if self._keeps_fit else "prediction"
        outcome = "arbitrary" if self.estimate.settings.predicts_any_row else "NaN"
        warn(
            f"The {lost} is {outcome} for {counted(not_estimable, 'row')}, "
            "where it is not estimable. "
            f"In the fitted rows the other columns decide {listed(self.estimate.aliased)} "
            "(aliased), so the data says nothing of a row that breaks that pattern. "
            "Check the new rows, or fit a model with no aliased column."
        )

    def of_matrix(self, matrix: np.ndarray) -> list[dict[str, np.ndarray]] | None:
        """The short way, where the model's columns are the matrix's own. None if it is not open."""
        spec, roles = self.estimate.spec, self.estimate.settings.roles
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        is_plain = spec.is_plain and not roles.exact and not self._weights
        if not is_plain or matrix.shape[1] != len(spec.predictors):
            return None
        runs = ColumnView(matrix), ColumnView(np.zeros(len(matrix), np.uint8))
        rows = WholeBlock(Block(len(matrix), matrix.shape[1] + 2, runs), None)
        try:
            parts = list(ordered_map(self._part, *rows.cut()))
        except BadRow:
            return None  # the long way names the cell
        self._warn(sum(part.not_estimable for part in parts))
        return [part.columns for part in parts]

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

        def work(batch: Batch) -> tuple[_Part, Batch]:
            with blaming(reader, batch):
                part = self._part(reader.encode(batch), _noise(batch, weights, roles.weighting))
            kept = {each: batch.columns[each] for each in also}
            return part, Batch(batch.rows, kept, batch.locate)

        if not wanted and not source.names:
            raise SumsqError(
                "The new data has no columns, so it has no rows to predict. Add any column."
            )
        request = Request(
            tuple(dict.fromkeys(wanted)) or ((source.names[0], Use.TEXT),), roles.exact
        )
        cores = cores_for(source.rows, len(self.estimate.spec.columns), None)
        not_estimable = 0
        for part, kept in source.map(request, work, cores):
            not_estimable += part.not_estimable
            yield part.columns, kept
        self._warn(not_estimable)


def _precision_in(batch: Batch, node: Node) -> float:
    """A factor's relative rounding. A function of whole numbers, or a time in days, has some."""
    columns = [numbers_in(batch, name) for name in names_in(node)]
    is_bare = isinstance(node, Name) and not columns[0].ticks_per_day
    least = 0.0 if is_bare else ALIAS_TOLERANCE
    return max([least, *(precision_of(column.values.dtype) for column in columns)])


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
