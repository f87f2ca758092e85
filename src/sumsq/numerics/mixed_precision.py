"""Mixed precision for wide data: a Gram matrix summed in floats, and then iterative refinement.

The first pass costs rows × columns², and takes under half as long as in double-double. The second
costs only rows × columns. It restores the coefficients and the RSS, but not the variances, so this
serves only columns that are far from collinear.

Nothing here calls BLAS, whose threads spin for a while afterwards and would slow the next pass.
"""

import functools
import math
import operator

import numpy as np

from sumsq import kernels
from sumsq.kernels import layout
from sumsq.numerics.block import BadRow, Block, ColumnView, Rows
from sumsq.numerics.factoring import LDL
from sumsq.numerics.moments import Moments
from sumsq.numerics.normal_equations import NormalEquations
from sumsq.numerics.refinement import refine
from sumsq.threads import ordered_map, spans, usable_cores

# It saves time from here on: see the `wide` benchmark.
_LEAST_PRODUCTS = 4e8
_LEAST_VECTORS = 16  # across a row
_LEAST_ROWS_PER_COLUMN = 12

_SPARE_ROWS = 256  # how many more rows than columns the sample has
_LEAST_SPARE_ROWS = 64  # once those with a missing cell are gone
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
def shifts_if_easy(sample: Block, rows: int, threads: int | None) -> np.ndarray | None:
    """What to take from each predictor and the response; None if the bounds seem sure to fail.

    This is only a forecast, which spares hard data a wasted pass. No digit depends on it.
    """
    if sample.indicators:
        return None
    try:
        moments = _moments_of(sample, threads)
    except BadRow:  # the precise pass will name it
        return None
    count, q = moments.nobs, sample.columns
    p = q - 2  # the columns are the constant, the predictors and the response
    has_extreme_units = (moments.state[layout.SCALE, :q] != 1).any()
    if count < p + _LEAST_SPARE_ROWS or has_extreme_units:
        return None
    gram = moments.record[:q, :q]
    means = gram[1:, 0] / moments.weight_sum if sample.has_intercept else np.zeros(p + 1)
    centred = (gram[1:, 1:] - np.outer(gram[1:, 0], means)).T.astype(np.float32, order="C")
    squares = centred.diagonal().copy()
    means += moments.state[layout.SHIFT, 1:q]
    z = means / np.sqrt(squares / moments.weight_sum)

    # A pivot over its total is 1 - R² of the column on those before it, adjusted for their number.
    totals = squares * (count - np.arange(1, p + 2)) / count
    float_error = kernels.float_tile.FLOAT_ERROR
    needed = float_error * _expected_growth(z[:-1], count, rows) / _EACH_VARIANCE_GOAL
    floors = np.append(np.full(p, needed), _FLOAT32_NOISE) * totals
    if not kernels.pivots.eliminate_roughly(centred, floors):
        return None
    unexplained = centred.diagonal() / totals
    rss_holds = 2 * p * float_error / unexplained[:-1].min() <= _FIRST_RSS_GOAL * unexplained[-1]
    return np.where(np.abs(z) > _NEAR_ZERO, means, 0.0) if rss_holds else None


def _moments_of(block: Block, threads: int | None) -> Moments:
    """In floats, with at least a panel of rows for each thread."""

    def of_span(span: tuple[int, int]) -> Moments:
        moments = Moments(block.columns)
        moments.add(block.take(slice(*span)), in_floats=True)
        return moments

    shares = spans(
        block.rows, min(threads or usable_cores(), round(block.rows / kernels.panel.ROWS))
    )
    return functools.reduce(operator.add, ordered_map(of_span, shares, len(shares)))


def _expected_growth(z: np.ndarray, count: int, rows: int) -> float:
    """About what `_each_variance_error` will multiply the error by, for uncorrelated columns.

    For a slope, chance correlations of about 0.8 / √rows with each other column add up. For the
    intercept, the means do. `z` holds those of `count` rows, in standard deviations.
    """
    p = len(z)
    of_slopes = 3 * (2 + 0.8 * p / math.sqrt(rows)) ** 2  # the 2 and the 3 allow for neighbours
    # The intercept has h = (1 + ‖z‖², -z), which gives about (Σ|z|)² / (1 + ‖z‖²).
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
    for in_two_floats in (True, False):  # and then in three, if that was not enough
        if ldl.shortfall:
            refine(ldl, equations, rows, in_two_floats)
    if ldl.shortfall or not _each_variance_error(ldl, equations.threads) <= _EACH_VARIANCE_GOAL:
        return None
    return ldl


def _each_variance_error(ldl: LDL, threads: int | None) -> float:
    """A bound on the relative error of any one coefficient's variance.

    An error E in G moves (G⁻¹)ⱼⱼ by hᵀEh to first order, where h is column j of G⁻¹. With
    |E| <= g·gᵀ, that is at most (|h|ᵀg)². `variance_error` bounds every combination at once, and is
    larger by about the number of columns.
    """
    root = ldl.l_inverse[0, :-1, :-1] * np.sqrt(ldl.inverse_pivots[:-1, None])  # G⁻¹ = rootᵀ·root
    # G is of the shifted columns, whose intercept is b₀ + Σ sⱼbⱼ. That takes the place of b₀ in h.
    shifted = root[:, 0] + np.einsum("ij,j->i", root, ldl.shift[:-1])
    # So G⁻¹ is the Gram matrix of root's columns, which the kernel forms as it would for data.
    views = [ColumnView(shifted), ColumnView(root)]
    products = _moments_of(Block(len(root), len(root) + 2, views, has_intercept=False), threads)
    g = np.r_[0, ldl.gram_error[0], 0, ldl.gram_error[1:-1]]  # none for the block's 1s, or for b₀
    g /= products.state[layout.SCALE, : len(g)]
    lower = np.abs(np.tril(products.record[: len(g), : len(g)]))
    sizes = np.einsum("ij,j->i", lower, g) + np.einsum("ij,i->j", lower, g) - lower.diagonal() * g
    first_order = float(np.max(sizes[2:] ** 2 / lower.diagonal()[2:]))
    first_order += 3 * math.sqrt(ldl.whitened_input_error)  # inputs off by e add 2‖e‖ + ‖e‖²
    return 1.01 * first_order  # for the higher orders, and the rounding here
