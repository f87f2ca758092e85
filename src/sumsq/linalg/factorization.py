"""A solved least-squares problem, and the questions that it can answer."""

import math
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from sumsq.kernels.layout import SMALL_SHARE, UNIT_ROUNDOFF, VARIANCE_GOAL
from sumsq.linalg.centring import CentredColumns
from sumsq.linalg.combinations import CoefficientChanges, Combinations, lengths
from sumsq.linalg.grading import graded
from sumsq.linalg.linear_forms import EvaluatedForms, PreciseMatrix, evaluate_forms
from sumsq.linalg.null_space import NullSpace
from sumsq.linalg.principal_axes import PrincipalAxes
from sumsq.linalg.restrictions import Restriction, Restrictions
from sumsq.linalg.whitening import RowPredictor, Whitener, whitening_rows
from sumsq.numerics.block import ColumnKey, ColumnView, block_of
from sumsq.numerics.column_arithmetic import parts_of, plus
from sumsq.numerics.factoring import factor
from sumsq.numerics.moments import Moments
from sumsq.numerics.projecting import double_double
from sumsq.numerics.solution import Solution, response_rounding, rounded

if TYPE_CHECKING:
    from sumsq.linalg.correctly_rounded import RoundedErrors
    from sumsq.linalg.leave_one_out import ExactInfluence
    from sumsq.numerics.exact_moments import ExactBlock, ExactMoments

PROMISED_DIGITS = 14
_LONG = 1000  # rows
_NOISE = 1e-3  # an RSS with a larger relative error is not worth reporting


class Factorization:
    """W^½·X = QR, for the columns that are not aliased, and the fit b = R⁻¹·Qᵀ·W^½·y.

    Coefficients, their errors and predictions are in the user's units. The effects, the weighted
    residuals, `rss` and `mss` may be rescaled, all alike, so that no square overflows. Ratios of
    them need nothing more; convert a single one with `user_length` or `user_squares`.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self.nobs, self.dropped, self.rank = solution.nobs, solution.dropped, solution.rank
        self.kept = solution.kept  # False for an aliased column
        self.is_minimum_norm = solution.is_minimum_norm
        self.coef, self.exact_coef = solution.coef, solution.exact_coef
        self.unscaled_se = solution.unscaled_se  # times √(rss / df), the classical errors
        self.has_factors, self.interchangeable = solution.has_factors, solution.interchangeable
        self.absorbed = solution.absorbed  # the rank of any absorbed effects
        parameters = self.rank + self.absorbed
        self.df_resid = self.nobs - parameters if self.nobs > parameters else 0
        self.rss, self.rss_is_known = solution.rss, solution.rss_error < _NOISE
        self.mss = solution.mss  # what the model explains beyond the intercept, if it has one

    def of_columns(self, columns: Sequence[ColumnKey]) -> "Factorization":
        """The same, for blocks in which its columns have these other keys."""
        return Factorization(self._solution._replace(columns=columns))

    # Sizes

    @property
    def tss(self) -> float | Fraction:
        """The response's sum of squares: about its mean, if the model spans the constant."""
        return self.tss_within if self._solution.tss is None else self._solution.tss

    @property
    def tss_within(self) -> float | Fraction:
        """What any absorbed effects leave of that."""
        tss = self._solution.tss_within
        return self.mss + self.rss if tss is None else tss

    @property
    def log_weights(self) -> float:
        """Σ log w."""
        return self._solution.log_weights

    @property
    def log_rss(self) -> float:
        """In the user's units, where the RSS itself may be beyond float64."""
        log_unit = math.log(self._solution.scale[-1]) + math.log(self._solution.root_scale)
        return math.log(self.rss) - 2 * log_unit

    @property
    def weight_sum(self) -> Fraction:
        return Fraction(self._solution.weight_sum) / Fraction(self._solution.root_scale) ** 2

    @property
    def working_weight_sum(self) -> float:
        """The sum of the squares of `WhitenedRows.root_weights`."""
        return float(self._solution.weight_sum)

    @property
    def effects(self) -> np.ndarray:
        """Qᵀy: what each kept column adds to the earlier ones. An intercept's has no meaning."""
        return self._solution.effects

    @property
    def response_norm(self) -> float:
        return float(self._solution.norm[-1])

    @property
    def contributions(self) -> np.ndarray:
        """|bⱼ|·‖xⱼ‖: the length that each column adds to the fitted values."""
        return np.abs(self._solution.working_coef) * self._solution.norm[:-1]

    @property
    def known_se(self) -> np.ndarray:
        """√diag (XᵀWX)⁻¹ in the user's units, whatever the size of y."""
        solution = self._solution
        se = lengths(solution.r_inverse) * solution.scale[:-1] * solution.root_scale
        return np.where(np.isnan(self.coef), np.nan, se)

    @property
    def unit_sigma(self) -> float:
        """σ, where the weights are the inverse variances themselves."""
        return float(self._solution.scale[-1]) * self._solution.root_scale

    def user_length(self, length: float) -> float:
        return length / float(self._solution.scale[-1]) / self._solution.root_scale

    def user_squares(self, squares: float | Fraction) -> Fraction:
        """Exactly, since it may be beyond float64."""
        unit = Fraction(self._solution.scale[-1]) * Fraction(self._solution.root_scale)
        return Fraction(squares) / unit**2

    def singular_values(self) -> np.ndarray:
        """Of the weighted predictors, about their means if there is an intercept."""
        solution, first = self._solution, int(self._solution.has_intercept)
        r = solution.r[first:, first:-1] / solution.scale[first:-1] / solution.root_scale
        return np.linalg.svd(r, compute_uv=False)

    # Accuracy

    @property
    def digits(self) -> int:
        """Significant digits of the coefficients that an error bound vouches for."""
        return self._solution.digits

    @property
    def variances_keep_promise(self) -> bool:
        return self._solution.variance_error <= VARIANCE_GOAL

    @property
    def has_rough_factors(self) -> bool:
        """Whether they may put a leverage off by more than its rounding, as sums in floats do."""
        return self._solution.variance_error > 1e-15

    @property
    def rss_keeps_promise(self) -> bool:
        return not self._solution.rss_error

    @property
    def response_rounding(self) -> float:
        """The length of the rounding of y."""
        return response_rounding(self.response_norm, float(self._solution.rank_tolerance[-1]))

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are no larger than the rounding of y."""
        return self.rss <= self.response_rounding**2

    @property
    def input_rounding(self) -> float:
        """The largest share of a kept column that the rank test takes for rounding."""
        solution = self._solution
        return float(
            np.max(solution.rank_tolerance[:-1][self.kept] / solution.norm[:-1][self.kept])
        )

    def beyond_float64(self) -> list[str]:
        """Which of "rss", "mse" and "coef" overflow or underflow in the user's units."""
        solution = self._solution
        if {solution.root_scale, *solution.scale.tolist()} == {1.0}:
            return []
        lost, rss = [], self.user_squares(self.rss)
        for name, value in (("rss", rss), ("mse", rss / self.weight_sum)):
            if value and self.rss_is_known and not sys.float_info.min <= rounded(value) < math.inf:
                lost.append(name)
        sizes = np.abs(self.coef)
        underflows = (sizes < sys.float_info.min) & (np.abs(solution.working_coef) > 1e-20)
        if np.any(underflows | (sizes == math.inf)):
            lost.append("coef")
        return lost

    def agrees_with(self, rss: float, is_least: bool) -> bool:
        """Whether a second pass that found this RSS can have read the same rows.

        `is_least` says that the coefficients minimise the RSS, so that their errors hardly move it.
        """
        solution, expected = self._solution, math.sqrt(self.rss)
        # Each residual is good to its own rounding, and to about 1e-30 of the terms it is made of.
        terms = float(self.contributions.sum()) + self.response_norm
        noise = max(1e-24 * terms, 1e-12 * expected)
        rounding = UNIT_ROUNDOFF * self.response_norm
        if is_least and not self.is_perfect:
            noise += 2 * (math.hypot(expected, rounding) - expected)
        else:
            noise += rounding
        if not self.rss_keeps_promise:  # all that is known is that it is small
            noise = max(noise, 1e-12 * terms)
        if solution.is_minimum_norm:  # which takes near-dependence for dependence
            noise += float(np.abs(solution.l_inverse[0, -1]) @ solution.rank_tolerance)
        return abs(math.sqrt(rss) - expected) <= 2 * noise

    @np.errstate(all="ignore")
    def differs_from(self, coef: np.ndarray) -> bool:
        """Whether these coefficients are too far off to be of the same rows. NaN is skipped."""
        solution = self._solution
        # As in the promise, one that adds only a small share of ‖y‖ is measured against that.
        least = SMALL_SHARE * solution.norm[-1] / solution.norm[:-1]
        sizes = np.maximum(np.abs(self.coef), least * solution.scale[:-1] / solution.scale[-1])
        return bool((np.abs(coef - self.coef) > 1e-9 * sizes).any())

    # Combinations of the coefficients. `changes` are those that a covariance holds, if any.

    def coefficients(self, changes: CoefficientChanges | None = None) -> Combinations:
        solution = self._solution
        moves = np.empty((len(self.kept), 0)) if changes is None else changes.working[0, :, :-1].T
        return Combinations.normalized(solution.r_inverse, solution.working_coef, moves)

    def slopes(self, changes: CoefficientChanges | None = None) -> Combinations:
        """The hypothesis that only the intercept matters, in a form fit for a Wald test."""
        solution, first = self._solution, int(self._solution.has_intercept)
        if changes is not None and not solution.is_minimum_norm:
            return self.zero(np.flatnonzero(self.kept)[first:].tolist()).for_wald(changes)
        moves = np.empty((self.rank, 0)) if changes is None else solution.r @ changes.working[0].T
        return Combinations(np.eye(self.rank), solution.effects, moves).take(slice(first, None))

    def precise_coef(self) -> list[Fraction]:
        """To about 32 digits, with 0 for an aliased one."""
        solution = self._solution
        last_row = PreciseMatrix(solution.l_inverse[:, -1:])  # (-b, 1)
        units = [Fraction(scale) / Fraction(solution.scale[-1]) for scale in solution.scale[:-1]]
        return [-last_row.fraction(0, j) * unit for j, unit in enumerate(units)]

    def evaluate(self, forms: PreciseMatrix, changes: CoefficientChanges | None) -> EvaluatedForms:
        return evaluate_forms(self._solution, forms, changes)

    def restrictions(self, restrictions: Sequence[Restriction]) -> Restrictions:
        return Restrictions.of(self._solution, restrictions)

    def zero(self, columns: Sequence[int]) -> Restrictions:
        return Restrictions.zero(self._solution, columns)

    def effects_after(self, given: Sequence[int], added: Sequence[int]) -> np.ndarray:
        """The effects of the columns `added`, fitted after those `given`. Any may be aliased."""
        solution, p = self._solution, len(self.kept)
        columns = np.ascontiguousarray(solution.r[int(solution.has_intercept) :].T)
        columns[np.abs(columns) <= solution.rank_tolerance[:, None]] = 0.0
        moments = Moments(p + 2)
        moments.add(block_of(columns))
        ldl = factor(moments.record, np.array([*given, *added, p]) + 1)
        own = slice(len(given), -1)
        effects = ldl.d_lt[0, own, -1] * np.sqrt(ldl.inverse_pivots[own]) / ldl.scale[-1]
        return effects[ldl.kept[len(given) :]]

    # The columns

    def explainers(self, column: int) -> np.ndarray:
        """The positions of the earlier columns that explain an aliased one."""
        return np.flatnonzero(self._solution.explainers(column))

    def null_space(self) -> NullSpace:
        return NullSpace(self._solution)

    def centred_columns(self) -> CentredColumns:
        return CentredColumns(self._solution)

    # The rows

    def whitener(self, for_meat: bool = False) -> Whitener:
        """`for_meat` saves time on many rows, which are then right to 1e-15 of their length."""
        is_long = for_meat and self.nobs > _LONG
        return Whitener(self._solution, *whitening_rows(self._solution), is_long)

    def residual_reader(self) -> Whitener:
        """A quicker whitener, whose rows have residuals but no coordinates."""
        return Whitener(self._solution, self._solution.l_inverse[:, -1:])

    def predictor(
        self, with_errors: bool, changes: CoefficientChanges | None, only_lengths: bool = False
    ) -> RowPredictor:
        return RowPredictor(self._solution, with_errors, changes, only_lengths)

    def principal_axes(self, root: np.ndarray) -> PrincipalAxes:
        return PrincipalAxes(self._solution, root)

    def graded_r_inverse(self) -> np.ndarray:
        """R⁻¹ for coefficients that are rotated as `grading.graded` says."""
        solution = self._solution
        unscaled = CoefficientChanges(solution.l_inverse[:, :-1][:, solution.kept])
        return graded(unscaled.mixed(np.diag(solution.pivots[0] ** -0.5)), solution.scale)

    def change_along(self, whitened: np.ndarray) -> CoefficientChanges:
        """R⁻¹·q: the change of the coefficients that moves the effects by q."""
        change = np.append(self._solution.r_inverse @ whitened, 0.0)
        return CoefficientChanges(double_double(change[None]))

    def change_to(self, refit: "Factorization") -> CoefficientChanges:
        """The coefficients of another fit of the same columns, less these."""
        own, other = self._solution, refit._solution
        ratios = other.scale / own.scale
        # The last row of L⁻¹ is (-b, 1).
        minus_refit = other.l_inverse[:, -1] * (ratios / ratios[-1])
        change = plus(ColumnView(*own.l_inverse[:, -1]), ColumnView(*-minus_refit))
        return CoefficientChanges(parts_of(change)[:, None])

    # In ball arithmetic, which is slow to import

    def exact_influences(
        self, moments: "ExactMoments", rows: Sequence["ExactBlock"]
    ) -> list["ExactInfluence"]:
        from sumsq.linalg.leave_one_out import exact_influences

        return exact_influences(self._solution, moments, rows)

    def rounded_errors(self, variance: Fraction) -> "RoundedErrors":
        """An exact fit's vcov, se and t, each rounded once."""
        from sumsq.linalg.correctly_rounded import classical_errors

        return classical_errors(self._solution, variance)

    def squared_effects(self, chosen: np.ndarray) -> Fraction:
        from sumsq.linalg.correctly_rounded import squared_effects

        return squared_effects(self._solution, chosen)
