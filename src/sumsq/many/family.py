"""What groups, windows and responses have in common, and how all their fits keep the promise."""

import contextlib
import functools
from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np

from sumsq.covariance.classical import NoErrors
from sumsq.covariance.sandwich import TooFewRows
from sumsq.design.design import Design, no_rows
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, counted, dropped_rows, pass_on, quiet, warn
from sumsq.fitting import pipeline
from sumsq.intake.options import Options
from sumsq.kernels import layout
from sumsq.many.dense import Dense
from sumsq.many.keys import keys_of, values_of
from sumsq.many.member import MemberRows
from sumsq.numerics.block import Block
from sumsq.numerics.moments import NO_EQUILIBRATION, equilibration_of
from sumsq.results.fit import Fit
from sumsq.sources.base import Batch, Labels
from sumsq.sources.batches import joined
from sumsq.sources.in_memory import InMemory

HELD_ROWS = 1 << 20  # how many rows a rerun gathers at once
FEWER_ROWS = "To fit windows with fewer rows, lower min_nobs= or window=."
_SHORT = layout.RANK_UNCONFIRMED | layout.RSS_SHORT | layout.BOUND_SHORT


def hold(design: Design) -> tuple[Design, Batch]:
    """All of a design's rows in memory; a frame's columns are not copied."""
    batch = joined(list(design.map_batches(lambda each: each, whole=True)))
    if not batch.rows:
        raise no_rows(0)
    return Design(design.reader, InMemory(batch, design.library), design.threads), batch


def _has_key(names: tuple[str, ...], key: list[object], batch: Batch) -> np.ndarray:
    found = np.ones(batch.rows, bool)
    for column, part in zip(keys_of(batch, names), key, strict=True):
        levels = values_of(column._replace(codes=np.arange(len(column.levels))))
        codes = [code for code, level in enumerate(levels) if part in (level, str(level))]
        found &= np.isin(column.codes, codes)
    return found


class Family:
    """Many fits of one model. A subclass says which rows each of them has."""

    noun: str
    ordered = False
    dense: Dense
    keys: dict[str, Labels]  # the columns that tell the fits apart
    block: Block  # all the rows, where they are held
    dropped = 0
    holds_rows = False

    def __init__(self, design: Design, options: Options) -> None:
        self.design, self.options, self.library = design, options, design.library

    def without_rows(self) -> "Family":
        bare = _Rowless.__new__(_Rowless)
        vars(bare).update(noun=self.noun, ordered=self.ordered, library=self.library)
        vars(bare).update(dense=self.dense, keys=self.key_columns())
        bare.own_index = self.table_index()
        bare.own_axis = self.axis() if self.ordered else None
        return bare

    def run(self, equilibration: np.ndarray) -> layout.Outcomes:
        """One pass for all fits; with `equilibration`, on rows balanced for the rank test."""
        raise NotImplementedError

    def rerun(
        self, fits: np.ndarray, first: layout.Outcomes
    ) -> Iterator[tuple[np.ndarray, layout.Outcomes]]:
        """Fit the residuals of some near-perfect fits, where that can be done for many at once."""
        return iter(())

    def designs(self, fits: np.ndarray, first: layout.Outcomes) -> Iterator[Design]:
        """Each of some fits as a design of its own."""
        raise NotImplementedError

    def member(self, fit: int, first: layout.Outcomes) -> Design:
        """The design of one fit for a user to keep."""
        self.require_unchanged(fit)
        design = next(self.designs(np.array([fit]), first))
        index = functools.partial(self._index_of_fit, fit)
        rows = MemberRows(design.source, index, functools.partial(self.require_unchanged, fit))
        return Design(design.reader, rows, design.threads)

    def require_unchanged(self, fit: int) -> None:
        holds_copy = self.holds_rows and self.design.source.paths()  # of files, and nothing else
        if not holds_copy:
            self.design.require_unchanged()

    def index(self) -> Any:
        """The pandas index of all the rows, or None."""
        return self.design.source.index()

    def table_index(self) -> Any:
        """A label for each fit, where the fits stand for rows."""
        return None

    def _index_of_fit(self, fit: int) -> Any:
        index = self.index()
        return None if index is None else index[self.rows_of(fit)]

    def rows_of(self, fit: int) -> np.ndarray | slice:
        """Where a fit's rows lie in the data, in the fit's order. Here, those with its key."""
        has_key = functools.partial(_has_key, self.design.roles.keys, self._key(fit))
        return np.flatnonzero(np.concatenate(list(self.design.map_batches(has_key))))

    def _key(self, fit: int) -> list[object]:
        return [values_of(each._replace(codes=each.codes[[fit]]))[0] for each in self.keys.values()]

    def describe(self, fit: int) -> str:
        key = self._key(fit)
        spelled = (str(part) if isinstance(part, date) else repr(part) for part in key)
        return f"{self.noun} {', '.join(spelled)}"

    def key_columns(self) -> dict[str, Labels]:
        return self.keys

    def axis(self) -> tuple[str, Any, np.ndarray]:
        """For ordered fits: an axis' label, its values, and the fits to draw along it."""
        raise NotImplementedError

    def refuse(self) -> None:
        """Raise for the first cell that is not allowed."""
        self.design.refuse_bad_cells()

    def equilibration(self) -> np.ndarray:
        return equilibration_of(self.block)

    def held(self, batch: Batch) -> Design:
        return Design(self.design.reader, InMemory(batch, self.library), self.design.threads)

    def single(self, design: Design, absent: int) -> Fit:
        """One fit by the ordinary way, with the levels that all share."""
        spec = self.dense.spec
        if design.reader.formula != spec.formula:  # a response under its own name
            spec = Spec(design.reader.formula, spec.levels, spec.times)
        options, blank = self.options, self.dense.blank(absent)
        spec, problem = pipeline.problem_of(design, options, spec)
        with contextlib.suppress(TooFewRows):
            return pipeline.fit_problem(spec, problem, design, options, blank)
        plain = pipeline.fit_problem(spec, problem, design, options._replace(cov=NoErrors()), blank)
        settings = plain.settings._replace(cov=options.cov)
        return Fit(spec, plain.factorization, plain.covariance, settings, design)

    def settle(self) -> layout.Outcomes:
        """Fit them all, then mend those whose bounds fall short, the cheapest way first."""
        options, outcomes = self.options, self.run(NO_EQUILIBRATION)
        status, dropped = outcomes.status, self.dropped
        if dropped and options.missing == "raise":
            self.refuse()
        if (
            not options.estimator.has_errors or options.y_err is not None
        ):  # then no error depends on the RSS
            status &= ~np.uint8(layout.RSS_SHORT)
        if options.exact or options.cov.is_robust or not options.estimator.is_quadratic:
            status[status != layout.SKIPPED] |= layout.BOUND_SHORT
        elif status.any():
            self._mend(outcomes)
        if options.aliased != "drop":
            status[np.isnan(outcomes.coef).any(axis=1) & (status != layout.SKIPPED)] |= (
                layout.BOUND_SHORT
            )
        self._fit_singly(np.flatnonzero(status & _SHORT), outcomes)
        for absent in np.unique(outcomes.absent).tolist() if self.dense.dependants else ():
            blank = np.array(self.dense.blank(absent), np.intp)
            cells = np.ix_(np.flatnonzero(outcomes.absent == absent), blank)
            outcomes.coef[cells] = outcomes.se[cells] = np.nan
            status[cells[0]] |= layout.DEGENERATE if absent else 0
        self._remark(outcomes, dropped)
        return outcomes

    def _mend(self, outcomes: layout.Outcomes) -> None:
        status = outcomes.status
        if len(doubtful := np.flatnonzero(status & layout.RANK_UNCONFIRMED)):
            judged = self.run(self.equilibration()).coef[doubtful]
            agreed = (np.isnan(judged) == np.isnan(outcomes.coef[doubtful])).all(axis=1)
            status[doubtful[agreed]] &= ~np.uint8(layout.RANK_UNCONFIRMED)
        for fits, again in self.rerun(
            np.flatnonzero(status & _SHORT == layout.RSS_SHORT), outcomes
        ):
            settled = (again.status & layout.RSS_SHORT == 0) & (again.df == outcomes.df[fits])
            outcomes.se[fits[settled]] = again.se[settled]
            status[fits[settled]] &= ~np.uint8(layout.RSS_SHORT)

    def _fit_singly(self, fits: np.ndarray, outcomes: layout.Outcomes) -> None:
        for k, design in zip(fits.tolist(), self.designs(fits, outcomes), strict=False):
            try:
                with quiet():
                    fit = self.single(design, int(outcomes.absent[k]))
            except SumsqError as error:
                raise SumsqError(f"In {self.describe(k)}: {error}") from None
            outcomes.coef[k], outcomes.se[k], outcomes.r2[k] = fit.coef, fit.se, fit.r2
            outcomes.nobs[k], outcomes.df[k] = fit.nobs, fit.covariance.df
            shown: Any = [fit.r2, *fit.coef, *(fit.se if self.options.estimator.has_errors else ())]
            outcomes.status[k] = layout.DEGENERATE * np.isnan(shown).any()

    def _remark(self, outcomes: layout.Outcomes, dropped: int) -> None:
        if not outcomes.nobs.any():
            raise no_rows(dropped)
        pass_on(self.design.notes())
        if dropped:
            warn(dropped_rows(dropped))
        robust = ", or a robust variance that is undefined" if self.options.cov.is_robust else ""
        expected = layout.SKIPPED if self.ordered else 0  # the first windows are always too short
        if len(odd := np.flatnonzero(outcomes.status & ~np.uint8(expected))):
            warn(
                f"{len(odd):,} of {counted(len(outcomes.status), self.noun)} had too few rows, or "
                f"a constant or aliased column{robust}; the first is {self.describe(int(odd[0]))}. "
                "What is undefined there is NaN. Index the result by its key for the details."
            )
        elif (outcomes.status == layout.SKIPPED).all():
            warn(
                f"Every result is NaN: no {self.noun} has more than "
                f"{counted(int(outcomes.nobs.max()), 'usable row')}. {FEWER_ROWS}"
            )


class _Rowless(Family):
    """What is left of a family in a pickle: enough for tables and plots."""

    own_axis: Any
    own_index: Any = None

    def table_index(self) -> Any:
        return self.own_index

    def axis(self) -> tuple[str, Any, np.ndarray]:
        return self.own_axis

    def member(self, fit: int, first: layout.Outcomes) -> Design:
        raise SumsqError(
            "Fits pickle without their rows, which a whole Fit is made from. "
            "Take fits[key] before pickling, or read the arrays and table()."
        )
