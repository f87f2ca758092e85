"""Moments about the means, of columns that are rescaled to lengths near 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.kernels.layout import UNIT_ROUNDOFF
from sumsq.numerics.block import ColumnKey
from sumsq.numerics.moments import Moments
from sumsq.numerics.penalised.centred_gram import (
    CentredGram,
    FormedGram,
    GramOfOtherRows,
    GramOfRecord,
)
from sumsq.numerics.precise_vectors import minus, over, plus, times
from sumsq.numerics.projecting import double_double

_MOST_CANCELLED = 1e-4  # a difference of squares below this share of them is summed afresh


class CentredMoments(NamedTuple):
    """Of the columns x·scale·√w·root_scale. `means`, `squares` and Σ w are double-double."""

    gram: CentredGram  # about the means if there is an intercept; the response is last
    means: np.ndarray
    squares: np.ndarray  # each column's, about its mean; 0 for a constant one
    weight_sum: np.ndarray
    nobs: int
    has_intercept: bool
    scale: np.ndarray  # powers of two
    root_scale: float
    noise: float  # a bound on the error of any cell of `gram`
    is_doubtful: bool  # whether a column that counts as constant may not be
    rounding: np.ndarray  # the share of each column that may be input rounding

    @classmethod
    def of(
        cls,
        moments: Moments,
        columns: Sequence[ColumnKey],
        has_intercept: bool,
        like: "CentredMoments | None" = None,
    ) -> "CentredMoments":
        """`columns` are the slopes' and the response. With `like`, they are scaled as there."""
        places, all_sums = moments.places(columns), moments.sums([0, *columns])
        is_seen, weight_sum, sums = places >= 0, all_sums[:, :1], all_sums[:, 1:]
        state = np.where(is_seen, moments.state[:, places], 0.0)
        own_scale = np.where(is_seen, state[layout.SCALE], 1.0)
        means = over(sums, weight_sum)
        diagonal = moments.record[[places, places + moments.size], places] * is_seen
        squares = minus(diagonal, times(sums, means))

        # As lengths: the error of the record, of centring it, and of the inputs.
        errors = np.sqrt(state[layout.GRAM_ERROR]) + 4 * UNIT_ROUNDOFF * np.sqrt(diagonal[0])
        errors += np.abs(means[0]) * np.sqrt(moments.state[layout.GRAM_ERROR, 0])
        input_errors = state[layout.INPUT_ERROR] * 2
        input_errors *= np.sqrt(diagonal[0] + state[layout.SHIFT] ** 2 * weight_sum[0])
        is_constant = squares[0] <= (2 * (errors + input_errors)) ** 2
        squares[:, is_constant] = 0.0
        is_zero = is_constant if has_intercept else diagonal[0] == 0

        if like is None:
            lengths = np.sqrt(np.where(is_zero, 1.0, (squares if has_intercept else diagonal)[0]))
            scale, root_scale = np.ldexp(own_scale, -np.frexp(lengths)[1]), moments.root_scale
        else:
            scale, root_scale = like.scale, like.root_scale
        ratios, weight_ratio = scale / own_scale, root_scale / moments.root_scale
        units = np.where(is_zero, 0.0, ratios * weight_ratio)
        left, right = (np.concatenate([each, [units]]) for each in (sums * has_intercept, means))

        noise = float(np.max((errors * units) ** 2 + 2 * input_errors * units))
        # Under weights of very different sizes, a column may only seem to be constant.
        is_unsure = is_zero & (diagonal[0] > 0) & (state[layout.COUNT] < moments.nobs)
        return cls(
            gram=GramOfRecord(moments.record, places, left, right),
            means=plus(means, double_double(state[layout.SHIFT])) * ratios,
            squares=squares * (ratios * weight_ratio) ** 2,
            weight_sum=weight_sum * weight_ratio**2,
            nobs=moments.nobs,
            has_intercept=has_intercept,
            scale=scale,
            root_scale=root_scale,
            noise=noise if moments.in_range else np.inf,
            is_doubtful=bool(is_unsure.any() and moments.log_weights),
            rounding=state[layout.ROUNDING],
        )

    @property
    def norms(self) -> np.ndarray:
        """The lengths of the columns, about 0."""
        return np.sqrt(self.squares[0] + self.means[0] ** 2 * self.weight_sum[0])

    @property
    def diagonal(self) -> np.ndarray:
        """That of `gram`, in float64."""
        return self.squares[0] if self.has_intercept else self.norms**2

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        """Whole rows of `gram`."""
        return self.gram.cells(chosen, np.arange(len(self.scale)))

    def with_response(self) -> np.ndarray:
        """The last row of `gram`: Xᵀy, and then yᵀy."""
        return self.rows(np.array([len(self.scale) - 1]))[:, 0]

    def formed(self) -> "CentredMoments":
        """The same, with every cell of `gram` formed now."""
        return self._replace(gram=FormedGram(self.rows(np.arange(len(self.scale)))))

    def without(self, part: "CentredMoments") -> "CentredMoments | None":
        """The moments of the other rows. None if they would lose digits.

        This is the parallel formula of Chan, Golub and LeVeque (1983), backwards.
        """
        weight_sum = minus(self.weight_sum, part.weight_sum)
        if not weight_sum[0, 0] > _MOST_CANCELLED * self.weight_sum[0, 0]:
            return None
        gaps = minus(part.means, self.means)
        moves = times(gaps, over(part.weight_sum, weight_sum))
        weighted_moves = times(moves, self.weight_sum)
        squares = minus(minus(self.squares, part.squares), times(weighted_moves, gaps))
        if np.any(squares[0] < _MOST_CANCELLED * self.squares[0]):
            return None
        is_constant = self.squares[0] == 0
        squares[:, is_constant] = gaps[:, is_constant] = weighted_moves[:, is_constant] = 0.0
        # The gaps are known only as well as the means, which may be far from 0.
        gap_error = 8 * UNIT_ROUNDOFF**2 * float(np.max(self.norms * ~is_constant))
        return self._replace(
            gram=GramOfOtherRows(self.gram, part.gram, weighted_moves * self.has_intercept, gaps),
            means=minus(self.means, moves),
            squares=squares,
            weight_sum=weight_sum,
            nobs=self.nobs - part.nobs,
            noise=2 * (self.noise + part.noise + gap_error),
        )
