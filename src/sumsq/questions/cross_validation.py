"""The error of predicting rows that the fit has not seen."""

import math
import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sumsq.covariance import Solved
from sumsq.covariance.leverage.high_leverage import influential_rows
from sumsq.covariance.leverage.leverages import Leverages
from sumsq.design.design import Design
from sumsq.design.fold_moments import moments_by_fold
from sumsq.design.folds import Folds, rows_by_fold
from sumsq.errors import SumsqError, warn
from sumsq.inference.estimate import Estimate
from sumsq.inference.per_row import require_same_rows
from sumsq.inference.precise_factors import with_precise_factors
from sumsq.linalg import Aliasing, Block, Factorization, Moments, NoLeverages, rounded
from sumsq.questions.fitted_rows import FittedRows, fold_fitted_rows
from sumsq.sources.base import Batch
from sumsq.sources.batches import take
from sumsq.sources.changes import changed_data

_MOST_CELLS = 1 << 26  # of all the folds' Gram matrices together


class CrossValidation(NamedTuple):
    """With e a row's error when it is held out: Σ w·e² / Σ w, 1 - Σ w·e² / TSS, and Σ w·e²."""

    mse: float
    r2: float
    press: float


def _result(fit: Estimate, press: Fraction | None) -> CrossValidation:
    if press is None:
        warn(
            "The cross-validated error is NaN: some held-out rows cannot be predicted from the "
            "others, as when they hold all of a level. Merge rare levels, or choose other folds."
        )
        return CrossValidation(math.nan, math.nan, math.nan)
    factorization = fit.factorization
    tss = factorization.user_squares(factorization.tss)
    r2 = rounded(1 - press / tss) if tss else math.nan
    return CrossValidation(rounded(press / factorization.weight_sum), r2, rounded(press))


def _refuse_instruments(fit: Estimate) -> None:
    if fit.parts.instruments:
        raise SumsqError(
            "Two-stage least squares gives up prediction for consistency, so its error of "
            "prediction does not judge it. Cross-validate the model without instruments."
        )


def leave_one_out(fit: Estimate, design: Design) -> CrossValidation:
    """A row's error is e / (1 - h), so nothing is fitted again."""
    _refuse_instruments(fit)
    if not fit.settings.estimator.is_quadratic:
        raise SumsqError("This fit has no leverages to leave rows out by. Pass folds=10.")
    fit = with_precise_factors(fit, design)
    try:
        press = _press(fit, design)
    except NoLeverages as cause:
        raise SumsqError(
            f"The leverages cannot be found here: {cause}. Absorb fewer effects."
        ) from None
    return _result(fit, fit.factorization.user_squares(press) if math.isfinite(press) else None)


def _press(fit: Estimate, design: Design) -> float:
    if fit.parts.effects:
        from sumsq.design.absorbed import absorb_effects

        design = absorb_effects(design, fit.spec, for_leverages=True).design
    leverages, whitener = Leverages.of(design), fit.factorization.whitener()
    near_one = leverages.near_one

    def step(total: np.ndarray | None, batch: Batch, block: Block) -> np.ndarray:
        """The count of rows, the RSS, the PRESS, and the count of rows where 1 - h cancels."""
        total = np.zeros(4) if total is None else total
        for rows, leverage, _ in leverages.read(whitener, batch, block):
            e, complement = rows.used_only(rows.residuals), 1 - rows.used_only(leverage)
            is_safe = complement >= near_one
            errors = e[is_safe] / complement[is_safe]
            total = total + np.array([len(e), np.sum(e * e), np.sum(errors**2), np.sum(~is_safe)])
        return total

    nobs, rss, press, cancelled = design.fold_with_batches(step, operator.add).tolist()
    require_same_rows(fit, int(nobs), rss)
    if not cancelled:
        return float(press)
    if fit.settings.estimator.quadratic_penalty:
        raise SumsqError(
            "Some rows have a leverage so near 1 that leaving them out by formula would lose its "
            "digits. Raise the penalty, or pass folds=10."
        )
    solved = Solved(fit.spec, fit.factorization, design)
    if fit.parts.effects:
        from sumsq.covariance.leverage.near_one import summed_again

        found = summed_again(solved, leverages, lambda _, complement: complement < near_one)
    else:
        found = influential_rows(solved, lambda rows: 1 - rows.leverage < near_one)
    if len(found) < cancelled or not all(row.complement > 0 for row in found):
        return math.nan
    return float(press + math.fsum((row.residual / row.complement) ** 2 for row in found))


def by_folds(fit: Estimate, folds: Folds) -> CrossValidation:
    """One pass finds each fold's moments, and another the errors of the fits that leave one out."""
    _refuse_instruments(fit)
    if fit.parts.effects:
        raise SumsqError(
            "With absorbed effects, only single rows can be left out. Leave folds= out, or write "
            "each effect as a term, C(firm)."
        )
    folds = folds.numbered()
    count, press = folds.column.folds, Fraction(0)
    if folds.column.numbers is None and count > fit.nobs:
        raise SumsqError(
            f"There are {count:,} folds for {fit.nobs:,} rows. Leave folds= out, to hold out each."
        )
    at_once = max(_MOST_CELLS // (8 * (len(fit.spec.columns) + 16) ** 2), 1)
    for first in range(0, count, at_once):
        refits = _refits(fit, folds, range(first, min(first + at_once, count)))
        whole_rank = {k: each for k, each in refits.items() if each and each.rank >= fit.rank}
        press += _held_out_squares(fit, folds, whole_rank)  # which also notices other data
        if len(whole_rank) < len(refits):
            return _result(fit, None)
    return _result(fit, press)


def _refits(fit: Estimate, folds: Folds, chosen: range) -> dict[int, Factorization | None]:
    """The fit without each chosen fold that has rows. None if it has them all."""
    by_fold, _ = moments_by_fold(folds.given, folds.keeping_apart(chosen))
    moments = {fold: each for fold, each in by_fold.items() if each.nobs}
    if sum(each.nobs for each in moments.values()) != fit.nobs:
        raise changed_data()
    refits: dict[int, Factorization | None] = {}
    for fold, rest in zip(moments, _each_left_out(list(moments.values()), None), strict=True):
        if not (isinstance(fold, int) and fold in chosen):
            continue
        if rest is None:
            refits[fold] = None
        else:
            problem = folds.without(fold).problem(fit.spec, rest, Aliasing.DROP)
            refits[fold] = fit.settings.estimator.solve(problem)
    return refits


def _each_left_out(parts: Sequence[Moments], outside: Moments | None) -> Iterator[Moments | None]:
    """For each part, the sum of the others. By halves, since a difference would lose digits."""
    if len(parts) == 1:
        yield outside
        return
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, other in ((first, second), (second, first)):
        added = list(other) if outside is None else [outside, *other]
        yield from _each_left_out(own, Moments.sum_of(added))


def _held_out_squares(fit: Estimate, folds: Folds, refits: dict[int, Factorization]) -> Fraction:
    reader, column = folds.design.reader, folds.column
    readers = {fold: refit.residual_reader() for fold, refit in refits.items()}

    def measure(rows: FittedRows) -> Fraction:
        total = Fraction(0)
        for fold, own in rows_by_fold(column.of(rows.batch)):
            if fold in refits:
                chunks = readers[fold](reader.read(take(rows.batch, own)))
                squares = math.fsum(np.square(chunk.residuals).sum() for chunk in chunks)
                total += refits[fold].user_squares(squares)
        return total

    return fold_fitted_rows(fit, folds.design, measure, operator.add, [column.wanted])
