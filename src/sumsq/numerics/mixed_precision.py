"""Mixed precision for wide data: a Gram matrix summed in floats, and then iterative refinement.

The first pass costs rows × columns², and takes about half as long as in double-double. The second
costs only rows × columns. It restores the coefficients and the RSS, but not the variances, so this
serves only columns that are far from collinear.
"""

import math
import operator

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.numerics.block import Block, Rows, Weighting
from sumsq.numerics.factoring import LDL
from sumsq.numerics.moments import Moments
from sumsq.numerics.normal_equations import NormalEquations
from sumsq.numerics.refinement import refine

# It saves time from here on: see the `wide` benchmark.
_LEAST_PRODUCTS = 4e8
_LEAST_VECTORS = 16  # across a row
_LEAST_ROWS_PER_COLUMN = 12

_SPARE_ROWS = 256  # how many more rows than columns the sample has
_FLOAT32_NOISE = 1e-5  # of 1 - R² in the sample
_NEAR_ZERO = 0.2  # a mean of fewer standard deviations is left in its column

# The bounds that must hold, as relative errors.
_EACH_VARIANCE_GOAL = 1.5e-12  # a standard error has half of it, and is promised 12 digits
_LEVERAGE_GOAL = 5e-10  # for the variance of any combination, which is promised 9
_FIRST_RSS_GOAL = 1e-6  # before refinement, which leaves the effects Qᵀy as they are


def sample_size(rows: int, columns: int) -> int:
    """How many rows to judge the data by. 0 if it is too small for mixed precision to pay."""
    if rows * columns**2 < _LEAST_PRODUCTS or rows < _LEAST_ROWS_PER_COLUMN * columns:
        return 0
    return columns + _SPARE_ROWS if columns >= _LEAST_VECTORS * kernels.simd.LANES else 0


@np.errstate(all="ignore")
def shifts_if_easy(sample: Block, rows: int) -> np.ndarray | None:
    """What to take from each predictor and the response; None if the bounds seem sure to fail.

    This is only a forecast, which spares hard data a wasted pass. No digit depends on it.
    """
    if sample.indicators:
        return None
    values, weights = _usable_rows(sample)
    count, p = len(values), values.shape[1] - 1
    if count < p + _SPARE_ROWS // 4:
        return None
    means = np.einsum("i,ij->j", weights, values) * sample.has_intercept
    values -= means
    values *= np.sqrt(weights)[:, None]
    centred = values.astype(np.float32)  # extreme sizes overflow, and so count as hard
    covariances = centred.T @ centred
    try:
        pivots = np.linalg.cholesky(covariances).diagonal() ** 2
    except np.linalg.LinAlgError:
        return None

    # 1 - R² of each column on those before it, adjusted for their number.
    unexplained = pivots / covariances.diagonal() * count / (count - np.arange(1, p + 2))
    z = means / np.sqrt(covariances.diagonal())
    error = kernels.float_tile.FLOAT_ERROR / unexplained[:-1].min()
    variances_hold = error * _expected_growth(z[:-1], count, rows) <= _EACH_VARIANCE_GOAL
    rss_holds = unexplained[-1] >= max(2 * p * error / _FIRST_RSS_GOAL, _FLOAT32_NOISE)
    return np.where(np.abs(z) > _NEAR_ZERO, means, 0.0) if variances_hold and rss_holds else None


def _usable_rows(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """A copy of them as floats, and weights that add up to 1."""
    values = np.column_stack([view.high for view in block.views]).astype(float, copy=False)
    weights = np.ones(block.rows) if block.weights is None else block.weights.astype(float)
    if block.weighting is Weighting.ERRORS:
        weights = weights**-2
    is_usable = np.isfinite(np.einsum("ij->i", values) + weights) & (weights > 0)
    if not is_usable.all():
        values, weights = values[is_usable], weights[is_usable]
    return values, weights / weights.sum()


def _expected_growth(z: np.ndarray, count: int, rows: int) -> float:
    """About what `_each_variance_error` will multiply the error by, for uncorrelated columns.

    For a slope, chance correlations of about 0.8 / √rows with each other column add up. For the
    intercept, the means do. `z` holds those of `count` rows, in standard deviations.
    """
    p = len(z)
    of_slopes = 3 * (2 + 0.8 * p / math.sqrt(rows)) ** 2
    beyond_chance = max(z @ z - p / count, 0.0)
    of_intercept = min(np.abs(z).sum() ** 2, p * beyond_chance) / (1 + beyond_chance)
    return max(of_slopes, of_intercept)


def accumulate_in_floats(rows: Rows, shifts: np.ndarray) -> Moments:
    def step(moments: Moments | None, block: Block) -> Moments:
        if moments is None:
            moments = Moments.unscaled(block.columns, root_scale=1.0)
            moments.state[layout.SHIFT, 1 : block.columns] = shifts
        moments.add(block, in_floats=True)
        return moments

    return rows.fold(step, operator.add)


def refined_factors(equations: NormalEquations, rows: Rows) -> LDL | None:
    """The factors of such moments, refined. None unless they then keep the promise."""
    ldl = equations.factor()
    is_usable = equations.moments.in_range and ldl.kept.all()
    if not (is_usable and ldl.variance_error <= _LEVERAGE_GOAL):
        return None
    if not ldl.rss_error <= _FIRST_RSS_GOAL * ldl.rss:
        return None
    ldl.variance_allowance = _LEVERAGE_GOAL
    for in_two_floats in (True, False):
        if ldl.shortfall:
            refine(ldl, equations, rows, in_two_floats)
    return ldl if not ldl.shortfall and _each_variance_error(ldl) <= _EACH_VARIANCE_GOAL else None


def _each_variance_error(ldl: LDL) -> float:
    """A bound on the relative error of any one coefficient's variance.

    An error E in G moves (G⁻¹)ⱼⱼ by hᵀEh to first order, where h is column j of G⁻¹. With
    |E| <= g·gᵀ, that is at most (|h|ᵀg)². `variance_error` bounds every combination at once, and is
    larger by about the number of columns.
    """
    root = ldl.l_inverse[0, :-1, :-1] * np.sqrt(ldl.inverse_pivots[:-1, None])
    inverse = root.T @ root
    variances = inverse.diagonal().copy()
    if ldl.shift.any():  # G is of the shifted columns, whose intercept is b₀ + Σ sⱼbⱼ
        inverse[0] += ldl.shift[:-1] @ inverse
    sizes = ldl.gram_error[:-1] @ np.abs(inverse, out=inverse)
    first_order = float(np.max(sizes**2 / variances)) + 3 * math.sqrt(ldl.whitened_input_error)
    return 1.01 * first_order  # for the higher orders, and the rounding here
