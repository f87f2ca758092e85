"""What leaving out one row does to a fit, in ball arithmetic, for where 1 - h cancels."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import arb

from sumsq.linalg.combinations import CoefficientChanges
from sumsq.numerics import ball_arithmetic as balls
from sumsq.numerics.exact_moments import ExactBlock, ExactMoments
from sumsq.numerics.exact_solver import factor_exactly
from sumsq.numerics.minimum_norm import shortest_change
from sumsq.numerics.solution import Solution
from sumsq.ratios import Ratio


class ExactInfluence(NamedTuple):
    change: CoefficientChanges  # (XᵀWX)⁻¹·√w·x: the DFBETA, if e / (1 - h) were 1
    residual: float
    complement: float  # 1 - h
    rss_without: float


def exact_influences(
    solution: Solution, moments: ExactMoments, rows: Sequence[ExactBlock]
) -> list[ExactInfluence]:
    """Each of `rows` is a block of one row."""
    factors, kept = factor_exactly(moments.gram, solution.kept), np.flatnonzero(solution.kept)
    influences = []
    for row in rows:
        with balls.precision(factors.bits):
            units = balls.from_floats(solution.scale) * solution.root_scale
            cells = balls.to_balls(np.array([_first(column) for column in row.columns]))
            weight = Fraction(1) if row.weights is None else _first(row.weights)
            parts = factors.l_inverse @ cells * arb(balls.to_rational(weight)).sqrt()
            shares = parts[kept] / factors.d_lt[kept, kept]
            complement = arb(1) - shares @ parts[kept]
            without = (factors.d_lt[-1, -1] - parts[-1] * parts[-1] / complement) * units[-1] ** 2
            figures = np.array([parts[-1] * units[-1], complement, without])
            residual, complement, without = balls.to_double_double(figures)[0]
            change = balls.to_double_double(shares @ factors.l_inverse[kept] / units)
        if solution.is_minimum_norm:
            change = shortest_change(solution, change)
        without = without if complement else math.nan
        influences.append(
            ExactInfluence(CoefficientChanges(change[:, None]), residual, complement, without)
        )
    return influences


def _first(column: Ratio) -> Fraction:
    return Fraction(int(column.numerators[0]), column.denominator)
