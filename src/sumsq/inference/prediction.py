"""Predictions and their intervals, a batch at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sumsq import distributions
from sumsq.design.arrays import BlockInMemory, array_block
from sumsq.design.columns import floats_of, numbers_in, wanted_by
from sumsq.design.design import Design, cores_for, naming_bad_rows
from sumsq.design.new_rows import NewRows
from sumsq.design.plan import ContrastColumn
from sumsq.design.preparation import with_lags
from sumsq.design.roles import Roles, described, weights_in
from sumsq.design.spec import Spec
from sumsq.design.time_zones import in_fitted_zones
from sumsq.errors import SumsqError, counted, listed, warn
from sumsq.formula.tree import Name, Node
from sumsq.inference.estimate import Estimate
from sumsq.linalg import (
    ALIAS_TOLERANCE,
    ALIAS_TOLERANCE_FLOAT32,
    READABLE_DTYPES,
    BadRow,
    Block,
    Cell,
    Weighting,
    lengths,
)
from sumsq.sources.base import Batch, Request, Source, Use, Wanted
from sumsq.sources.opening import open_source
from sumsq.variants import require_choice

Predictions = dict[str, np.ndarray]  # `fit`, and with an interval `low` and `high`

_CELLS_WITH_EFFECTS = 1 << 22  # of a batch


class PredictOptions(NamedTuple):
    interval: str | None = None
    level: float = 0.95
    unseen: str = "raise"
    weights: str | None = None  # the column of the new rows' weights or errors
    weights_from: Node | None = None  # or the expression that `weights` spells

    def check(self) -> None:
        require_choice("interval", self.interval, (None, "confidence", "prediction"))
        require_choice("unseen", self.unseen, ("raise", "nan"))
        distributions.require_level(self.level)


class _Predicted(NamedTuple):
    columns: Predictions
    not_estimable: int  # how many of the rows
    lacks_effects: int = 0  # the same, because of their levels of absorbed effects


def with_dates_and_lags(source: Source, reader: NewRows, spec: Spec, roles: Roles) -> Source:
    """With dates and times read as the fitted ones were, and lags found among the new rows."""
    if spec.types.date_formats:
        from sumsq.sources.written_dates import WrittenDates

        source = WrittenDates(source, dict(spec.types.date_formats))
    source = in_fitted_zones(source, spec)
    if not reader.needs.lags:
        return source
    for name in (roles.order, roles.panel):
        if name is not None and source.find(name) is None:
            raise SumsqError(
                f"The model has lags, so the new rows need {described(name)} too, as a column, "
                "and the earlier rows that the lags reach."
            )
    return with_lags(reader, source, roles)


class Predictor:
    def __init__(self, estimate: Estimate, options: PredictOptions) -> None:
        options.check()
        self.estimate, self.options = estimate, options
        factorization, covariance = estimate.factorization, estimate.covariance
        if options.interval:
            estimate.require_errors("intervals")
            if estimate.parts.effects:
                remedy = "Leave interval= out, or write each effect as a term, C(firm)"
                if estimate.settings.roles.clusters:
                    remedy += (
                        ", with errors that are not clustered by it or by groups of its levels"
                    )
                raise SumsqError(
                    "A prediction's interval needs the errors of the effects, which absorbing them "
                    f"does not give. {remedy}."
                )
            self._critical_t = distributions.critical_t(options.level, covariance.df)
        self._predict = factorization.predictor(
            bool(options.interval), covariance.changes, only_lengths=covariance.root is None
        )
        self._weights: Roles | None = None  # which say where the new rows' weights come from
        roles = estimate.settings.roles
        if options.weights:
            roles = roles._replace(weights=options.weights, weights_from=options.weights_from)
        if options.interval == "prediction" and roles.weights:
            self._weights = roles
        # The pseudo-inverse defines a prediction for every row, but no honest interval.
        self._keeps_fit = estimate.settings.aliased == "pinv"
        is_checked = estimate.aliased and (options.interval or not self._keeps_fit)
        self._null_space = factorization.null_space() if is_checked else None

    def reads_in_place(self, new: object) -> bool:
        """Whether `new` is an array whose columns are the model's own, as they are."""
        spec = self.estimate.spec
        if type(new) is not np.ndarray or new.dtype not in READABLE_DTYPES or not new.size:
            return False
        is_plain = spec.is_plain and not self.estimate.settings.roles.exact and not self._weights
        columns = new.shape[1:] if new.ndim != 1 else (1,)
        return is_plain and columns == (len(spec.predictors),)

    def of_matrix(self, matrix: np.ndarray) -> list[Predictions]:
        spec, matrix = self.estimate.spec, matrix.reshape(len(matrix), -1)
        block = array_block(matrix, np.zeros(len(matrix), np.uint8), spec.formula.intercept)
        rounding = [_rounding_of(matrix.dtype)] * matrix.shape[1]
        work = partial(self._of_block, input_rounding=rounding)
        try:
            parts = list(BlockInMemory(block, threads=None).map(work))
        except BadRow:
            columns = dict(zip(spec.predictors, matrix.T, strict=True))
            Design(self._reader, open_source(columns), threads=None).refuse_bad_cells()
            raise
        if self._null_space is not None:
            self._warn(sum(part.not_estimable for part in parts))
        return [part.columns for part in parts]

    def of_source(
        self, source: Source, also: Sequence[Wanted] = ()
    ) -> Iterator[tuple[Predictions, Batch]]:
        """Each batch's predictions, and its columns `also`."""

        def work(batch: Batch) -> tuple[_Predicted, Batch]:
            block, rounding, lost = self._reader.read(batch), self._input_rounding(batch), 0
            if effects := self.estimate.parts.effects:
                block, lost = effects.of_new_rows(self._reader, batch, block)
            with naming_bad_rows(self._reader, batch):
                predicted = self._of_block(block, rounding, self._noise(batch))
            predicted = predicted._replace(lacks_effects=lost)
            return predicted, batch._replace(columns={each: batch.columns[each] for each in also})

        source = self._as_fitted(source)
        cores = cores_for(source.rows, len(self.estimate.spec.columns), None)
        not_estimable = lacks_effects = 0
        for predicted, kept in source.map(self._request(source, also), work, cores):
            not_estimable += predicted.not_estimable
            lacks_effects += predicted.lacks_effects
            yield predicted.columns, kept
        self._warn(not_estimable)
        if lacks_effects:
            warn(
                f"The prediction is NaN for {counted(lacks_effects, 'row')}, where it is not "
                "estimable: a level was a singleton, or the fitted rows do not connect the row's "
                "levels of the absorbed effects. Check the new rows, or absorb fewer effects."
            )

    @cached_property
    def _reader(self) -> NewRows:
        return NewRows(self.estimate.spec, self.estimate.settings.roles.exact, self.options.unseen)

    def _as_fitted(self, source: Source) -> Source:
        roles = self.estimate.settings.roles
        roles = roles._replace(keys=tuple(filter(source.find, roles.keys)))
        return with_dates_and_lags(source, self._reader, self.estimate.spec, roles)

    def _request(self, source: Source, also: Sequence[Wanted]) -> Request:
        roles, wanted = self.estimate.settings.roles, [*self._reader.wanted, *also]
        if self._weights:
            weights = wanted_by([self._weights.weights_from or Name(str(self._weights.weights))])
            if not all(source.find(name) for name, _ in weights):
                keyword = roles.weights_keyword
                raise SumsqError(
                    f"This fit is weighted, so a prediction interval needs the new rows' "
                    f"{keyword.rstrip('=')}. Pass {keyword} as a column name or as values."
                )
            wanted += weights
        if not wanted:  # any column will do to count the rows by
            if not source.names:
                raise SumsqError(
                    "The new data has no columns, so it has no rows to predict. Add any column."
                )
            wanted.append((source.names[0], Use.TEXT))
        request = Request(tuple(dict.fromkeys(wanted)), roles.exact)
        if self.estimate.parts.effects:  # each batch looks up all its levels, so few are quicker
            rows = _CELLS_WITH_EFFECTS // len(self.estimate.spec.columns)
            return request._replace(rows=min(max(rows, 4096), 1 << 19))
        return request

    @np.errstate(all="ignore")
    def _of_block(
        self, block: Block, input_rounding: list[float], noise: np.ndarray | float = 1.0
    ) -> _Predicted:
        covariance = self.estimate.covariance
        interval, level = self.options.interval, self.options.level
        fit, se = np.empty(block.rows), np.empty(block.rows if interval else 0)
        df = None if covariance.small_sample is None else np.empty_like(se)
        for rows in self._predict(block):
            fit[rows.rows] = rows.values
            if interval:
                is_robust = covariance.root is not None
                ratio = covariance.se_ratio(rows.combinations()) if is_robust else covariance.sigma
                se[rows.rows] = rows.unscaled_se * ratio
                if df is not None:
                    df[rows.rows] = covariance.df_t(rows.combinations())
        columns = {"fit": fit}
        if interval == "prediction":
            scatter = noise * self.estimate.factorization.user_length(covariance.sigma)
            both = np.empty((2, len(se)))
            both[0], both[1] = se, scatter
            se = lengths(both.T)  # as np.hypot, in a fifth of the time
        if interval:
            se *= self._critical_t if df is None else distributions.critical_t(level, df)
            columns |= {"low": fit - se, "high": fit + se}
        if self._null_space is None:
            return _Predicted(columns, 0)

        failing = ~self._null_space.estimable_rows(block, [0.0, *input_rounding, 0.0])
        if not self.estimate.settings.predicts_any_row:
            for name in ("low", "high") if self._keeps_fit else columns:
                columns[name][failing] = np.nan
        return _Predicted(columns, int(failing.sum()))

    def _input_rounding(self, batch: Batch) -> list[float]:
        """For each dense predictor, that of the coarsest input which it is computed from."""
        if self._null_space is None:
            return []
        spec, products = self.estimate.spec, self._reader.code(batch)[0].products
        rounding = [max(_rounding_in(batch, node) for node in nodes) for nodes in products]
        if not spec.formula.absorbed:
            return rounding
        dense = [0.0, *rounding]
        return [dense[key.covariate if isinstance(key, Cell) else key] for key in spec.plan_columns]

    def _noise(self, batch: Batch) -> np.ndarray | float:
        """A new row's standard deviation, in units of σ."""
        if self._weights is None:
            return 1.0
        name, given = self._weights.weights, floats_of(weights_in(batch, self._weights))
        if (wrong := given < 0).any():
            place = batch.locate(int(np.argmax(wrong)))
            raise SumsqError(
                f"Column {name!r} is negative in {place}. Weights and errors cannot be."
            )
        if self.estimate.settings.roles.weighting is Weighting.ERRORS:
            return given
        with np.errstate(divide="ignore"):
            return 1 / np.sqrt(given)

    def _warn(self, not_estimable: int) -> None:
        if not not_estimable:
            return
        aliased = listed(self.estimate.aliased)
        lost = "interval" if self._keeps_fit else "prediction"
        outcome = "arbitrary" if self.estimate.settings.predicts_any_row else "NaN"
        warn(
            f"The {lost} is {outcome} for {counted(not_estimable, 'row')}, where it is not "
            f"estimable. In the fitted rows the other columns decide {aliased} "
            "(aliased), so the data says nothing of a row that breaks that pattern. "
            "Check the new rows, or fit a model with no aliased column."
        )


def _rounding_of(dtype: np.dtype) -> float:
    """The share of a new value that may be rounding."""
    if dtype.kind in "iub":
        return 0.0
    return ALIAS_TOLERANCE_FLOAT32 if dtype == np.float32 else ALIAS_TOLERANCE


def _rounding_in(batch: Batch, node: Node) -> float:
    """The same for a factor. A function of whole numbers, or a time in days, has some."""
    if isinstance(node, ContrastColumn):
        return ALIAS_TOLERANCE
    columns = [
        numbers_in(batch, name)
        for name, use in wanted_by([node])
        if use in (Use.NUMBER, Use.LEADING)
    ]
    is_bare = isinstance(node, Name) and not columns[0].ticks_per_day
    least = 0.0 if is_bare else ALIAS_TOLERANCE
    return max([least, *(_rounding_of(column.values.dtype) for column in columns)])
