"""Predictions from many fits: each new row by the fit of its key, or by every fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.design import naming_bad_rows
from sumsq.design.indicators import dummy_column
from sumsq.design.new_rows import NewRows
from sumsq.design.roles import Roles, described
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, counted, quiet, warn
from sumsq.inference.estimate import Estimate
from sumsq.inference.prediction import PredictOptions, Predictor, with_dates_and_lags
from sumsq.linalg import BadRow, Block, Cell, ColumnView
from sumsq.linalg.stacked import Solutions
from sumsq.linalg.stacked_coefficients import StackedCoefficients
from sumsq.many.keys import Grouping, find_keys, key_at, rows_by_fit
from sumsq.many.naming import Naming
from sumsq.sources.base import Batch, Labels, Request, Source, Use, Wanted
from sumsq.sources.batches import take
from sumsq.sources.in_memory import InMemory

# Given the positions of some fits, those of them that can be made.
WholeFits = Callable[[np.ndarray], Mapping[int, Estimate]]

_BATCH_ROWS = 1 << 20  # each batch looks up all its keys, so few are quicker


class Equations(NamedTuple):
    """The fits that predict: all of them, but of windows only the last of each series."""

    fits: np.ndarray  # their positions
    coefficients: StackedCoefficients
    # Coefficients alone have no absorbed effects, and cannot tell which rows are estimable.
    needs_whole_fit: np.ndarray

    @classmethod
    def of(cls, solutions: Solutions, spec: Spec, naming: Naming, roles: Roles) -> "Equations":
        fits = np.arange(len(solutions.nobs))
        if naming.ends_at_rows:
            fits = _last_of_each_series(fits[naming.in_order()], naming, roles)
        is_partial = np.isnan(solutions.coef[fits]).any(axis=1) | bool(spec.formula.absorbed)
        needs_whole_fit = is_partial & ~solutions.is_skipped[fits]
        return cls(fits, StackedCoefficients.of(solutions, fits), needs_whole_fit)


def _last_of_each_series(in_time: np.ndarray, naming: Naming, roles: Roles) -> np.ndarray:
    if not roles.keys:
        return in_time[-1:]
    series = Grouping(_keys_at(in_time, naming, roles))
    return np.sort(in_time[series.index[series.bounds[1:] - 1]])


def _keys_at(fits: np.ndarray, naming: Naming, roles: Roles) -> list[Labels]:
    return [key._replace(codes=key.codes[fits]) for key in map(naming.key_column, roles.keys)]


def predictor_columns(block: Block, spec: Spec) -> list[ColumnView]:
    """A column for each coefficient, with the dummies spelled out."""
    dense = [ColumnView(np.broadcast_to(1.0, block.rows)), *block.views]
    keys = spec.plan_columns
    return [dummy_column(block, key) if isinstance(key, Cell) else dense[key] for key in keys]


class _PredictorOfReadRows(Predictor):
    """For rows that already have their dates and lags."""

    def _as_fitted(self, source: Source) -> Source:
        return source


class FitsPredictor(NamedTuple):
    spec: Spec
    roles: Roles
    naming: Naming
    equations: Equations
    whole_fits: WholeFits

    @property
    def uses_every_fit(self) -> bool:
        """Whether predictions are rows × fits, since nothing in a row could choose a fit."""
        return not (self.roles.keys or self.naming.ends_at_rows)

    def of_source(
        self,
        source: Source,
        unseen: str,
        by: Sequence[str] = (),
        also: Sequence[Wanted] = (),
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """Each batch's predictions, and its columns. `by` names the keys, if not as in the fit."""
        PredictOptions(unseen=unseen).check()
        reader = NewRows(self.spec, self.roles.exact, unseen)
        known = _keys_at(self.equations.fits, self.naming, self.roles)
        names = self._key_names(source, by)
        keys = [(name, _use_of(own)) for name, own in zip(names, known, strict=True)]
        source = with_dates_and_lags(source, reader, self.spec, self.roles._replace(keys=names))
        # Any column will do to count the rows by.
        wanted = [*reader.wanted, *keys, *also] or [(name, Use.TEXT) for name in source.names[:1]]
        if not wanted:
            raise SumsqError("The new data has no columns, and so no rows. Add any column.")
        request = Request(tuple(dict.fromkeys(wanted)), self.roles.exact, _BATCH_ROWS)
        lost = 0
        for batch in source.map(request, lambda batch: batch, 1):
            block = reader.read(batch)
            is_complete = _is_complete(block, reader, batch)
            if self.uses_every_fit:
                values = self._by_every_fit(batch, block, unseen)
                is_lost = np.isnan(values).any(axis=1)
            else:
                fits = self._fits_of(batch, known, keys, unseen)
                values = self._by_own_fit(batch, block, fits, unseen)
                is_lost = np.isnan(values) & (fits >= 0)
            lost += int(np.count_nonzero(is_lost & is_complete))
            yield values, batch
        if lost:
            noun = "last window" if self.naming.ends_at_rows else self.naming.noun
            warn(
                f"The prediction is NaN for {counted(lost, 'row')}, where the {noun} has no fit, "
                "or has no rows like the new one: that is at a level it lacks, or breaks the "
                "pattern of an aliased column. Check the new rows, and the coefficients for NaN."
            )

    def _key_names(self, source: Source, by: Sequence[str]) -> tuple[str, ...]:
        keys = self.roles.keys
        if by and len(by) != len(keys):
            raise SumsqError(
                f"by= gives {counted(len(by), 'column')}, but the fits have {len(keys)}. "
                + ("Give the new rows' keys as the fit had them." if keys else "Leave it out.")
            )
        for name in by or keys:
            if source.find(name) is None:
                raise SumsqError(
                    f"Each row is predicted by its own fit, so the new rows need "
                    f"{described(name)} too. Add that column, or pass its values as by=."
                )
        return tuple(by or keys)

    def _fits_of(
        self, batch: Batch, known: list[Labels], keys: list[Wanted], unseen: str
    ) -> np.ndarray:
        """Each row's place among the equations, or -1."""
        if not keys:
            return np.zeros(batch.rows, np.intp)
        found = [column for key in keys if isinstance(column := batch.columns[key], Labels)]
        fits = find_keys(known, found)
        if unseen == "raise" and fits.min(initial=0) < 0:
            is_new = (fits < 0) & np.all([column.codes >= 0 for column in found], axis=0)
            if is_new.any():
                row = int(np.argmax(is_new))
                key = key_at(found, row)
                raise SumsqError(
                    f"No fit has the key {', '.join(map(repr, key))}, which is in "
                    f'{batch.locate(row)}. Pass unseen="nan" to predict NaN for such rows.'
                )
        return fits

    def _by_own_fit(self, batch: Batch, block: Block, fits: np.ndarray, unseen: str) -> np.ndarray:
        equations, columns = self.equations, predictor_columns(block, self.spec)
        # The block's response is minus any offset, and NaN where a level is missing.
        values = equations.coefficients.by_own_fit(columns, fits, block.views[-1])
        if equations.needs_whole_fit.any():
            rows_of = rows_by_fit(fits, equations.needs_whole_fit)
            whole = self.whole_fits(equations.fits[list(rows_of)])
            for k, rows in rows_of.items():
                values[rows] = _predicted(whole.get(equations.fits[k]), take(batch, rows), unseen)
        return values

    def _by_every_fit(self, batch: Batch, block: Block, unseen: str) -> np.ndarray:
        equations, columns = self.equations, predictor_columns(block, self.spec)
        values = equations.coefficients.by_every_fit(columns, block.rows, [block.views[-1]])
        fits = np.flatnonzero(equations.needs_whole_fit)
        whole = self.whole_fits(fits)
        for k in fits.tolist():
            values[:, k] = _predicted(whole.get(k), batch, unseen)
        return values


def _use_of(keys: Labels) -> Use:
    """In a file, 007 is the key 7 only where the keys are numbers."""
    has_text = not isinstance(keys.levels, np.ndarray) and str in set(map(type, keys.levels))
    return Use.LABEL if has_text else Use.CATEGORY


def _is_complete(block: Block, reader: NewRows, batch: Batch) -> np.ndarray:
    """Which rows have every cell. An infinite or undefined one is refused, as in a single fit."""
    is_complete, has_infinity = np.ones(block.rows, bool), np.zeros(block.rows, bool)
    for view in block.views:
        is_complete &= ~np.isnan(view.high)
        has_infinity |= np.isinf(view.high)
    if (is_complete & has_infinity).any():
        with naming_bad_rows(reader, batch):
            raise BadRow
    return is_complete


def _predicted(estimate: Estimate | None, batch: Batch, unseen: str) -> np.ndarray | float:
    if estimate is None or not batch.rows:
        return np.nan
    predictor = _PredictorOfReadRows(estimate, PredictOptions(unseen=unseen))
    with quiet():  # one warning counts the rows of all the fits
        parts = predictor.of_source(InMemory(batch, estimate.settings.library))
        return np.concatenate([columns["fit"] for columns, _ in parts])
