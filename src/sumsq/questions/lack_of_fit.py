"""The test of a model against the pure error of replicates: rows with equal predictors."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from sumsq import distributions
from sumsq.design.design import Design
from sumsq.design.folds import scrambled
from sumsq.design.new_rows import NewRows
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import ColumnView, Distinct, column_arithmetic, rounded
from sumsq.questions.fitted_rows import FittedRows, fold_fitted_rows
from sumsq.sources.base import ColumnValues, Labels
from sumsq.sources.levels import level_keys

_MOST_GROUPS = 1 << 21  # held at once; past that, each pass takes a share of them


class LackOfFit(NamedTuple):
    """F on `df` and `df_resid` degrees of freedom, of `sum_sq` against `pure_error`."""

    f: float
    p: float
    df: int
    df_resid: int
    sum_sq: float
    pure_error: float


class _Replicates(NamedTuple):
    """For each group of replicates: a 128-bit digest of its predictors, and its residuals' sums."""

    keys: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    squares: np.ndarray  # about the mean

    def pooled(self) -> "_Replicates":
        """With one entry for each key."""
        distinct = Distinct(4)
        codes = distinct.add(self.keys.view(np.int32))
        weights = np.bincount(codes, self.weights)
        means = np.bincount(codes, self.weights * self.means) / weights
        squares = self.squares + self.weights * (self.means - means[codes]) ** 2
        keys = distinct.keys.copy().view(np.uint64)
        return _Replicates(keys, weights, means, np.bincount(codes, squares))


def _pooled(parts: list[_Replicates]) -> _Replicates:
    return _Replicates(*map(np.concatenate, zip(*parts, strict=True))).pooled()


def _merged(some: list[_Replicates], others: list[_Replicates]) -> list[_Replicates]:
    """An empty list stands for too many groups."""
    if not (some and others):
        return []
    parts = some + others
    if sum(len(part.keys) for part in parts[1:]) < len(parts[0].keys):
        return parts  # pooling at every batch would take quadratic time
    pooled = _pooled(parts)
    return [pooled] if len(pooled.keys) <= _MOST_GROUPS else []


def _bits(column: ColumnValues) -> list[np.ndarray]:
    """Integers that tell a column's values apart, whatever type a batch gave them."""
    if isinstance(column, Labels):
        texts = (str(key).encode(errors="replace") for key in level_keys(list(column.levels)))
        digests = b"".join(hashlib.blake2b(text, digest_size=16).digest() for text in texts)
        return list(np.frombuffer(digests, np.uint64).reshape(-1, 2)[column.codes].T)
    view = ColumnView(column.values)
    if column.ticks_per_day:
        view = column_arithmetic.over(
            view, ColumnView(np.full(len(view.high), column.ticks_per_day))
        )
    return list((column_arithmetic.parts_of(view) + 0.0).view(np.uint64))  # -0 becomes 0


def _sums_of_share(fit: Estimate, design: Design, share: int, shares: int) -> _Replicates | None:
    predictors = NewRows(fit.spec, False, "raise").wanted
    names = {name for name, _ in predictors}
    wanted = [each for each in design.reader.wanted if each[0] in names]

    def measure(rows: FittedRows) -> list[_Replicates]:
        first, second = np.zeros((2, rows.batch.rows), np.uint64)
        for bits in (each for key in wanted for each in _bits(rows.batch.columns[key])):
            first = scrambled(first ^ bits)
            second = scrambled(second + first) ^ bits
        weights = np.broadcast_to(np.square(rows.root_weights), len(first))
        residuals, own = rows.residuals / rows.root_weights, first % shares == share
        singly = np.column_stack([first, second]), weights, residuals, np.zeros(len(first))
        return [_Replicates(*(each[own] for each in singly)).pooled()]

    parts = fold_fitted_rows(fit, design, measure, _merged)
    return _pooled(parts) if parts else None


def lack_of_fit(fit: Estimate, design: Design) -> LackOfFit:
    fit.require_errors("test of lack of fit")
    if fit.parts.instruments or fit.settings.cov.is_robust:
        cause = "instruments" if fit.parts.instruments else f"a {fit.cov_type} covariance"
        raise SumsqError(
            "The test of lack of fit splits the sum of squares of a fit with independent errors of "
            f"known relative variance, so it has no meaning with {cause}. Fit without, or add "
            "terms to the model and test() them."
        )
    groups, sum_sq, pure_error = 0, 0.0, 0.0
    pending = [(0, 1)]  # the keys that leave this remainder, when divided by this count
    while pending:
        share, shares = pending.pop()
        if (sums := _sums_of_share(fit, design, share, shares)) is None:
            pending += [(share + k * shares, 4 * shares) for k in range(4)]
            continue
        groups += len(sums.keys)
        sum_sq += float(np.sum(sums.weights * sums.means**2))
        pure_error += float(sums.squares.sum())

    df_resid = fit.nobs - groups
    df = fit.df_resid - df_resid
    if not df_resid:
        raise SumsqError(
            "No two rows have the same predictors, so there is no pure error to test against. "
            'Repeat some measurements, or use diagnostics(["RESET"]).'
        )
    if df <= 0:
        raise SumsqError(
            f"The model fits each of the {groups:,} groups of replicates by its own mean, so it "
            "cannot lack fit. Test a model with fewer coefficients."
        )
    f = sum_sq / df / (pure_error / df_resid) if pure_error else math.inf
    f = math.nan if fit.factorization.is_perfect else f
    squares = (rounded(fit.factorization.user_squares(each)) for each in (sum_sq, pure_error))
    return LackOfFit(f, distributions.f_above(f, df, df_resid), df, df_resid, *squares)
