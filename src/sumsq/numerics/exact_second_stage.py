"""The second stage of two-stage least squares in fractions. second_stage.py has the formulas."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sumsq.numerics.exact_moments import ExactMoments
from sumsq.numerics.exact_solver import regress_exactly
from sumsq.numerics.second_stage import Stages


def projected_moments(
    moments: ExactMoments, stages: Stages, first_kept: np.ndarray, kept: Sequence[bool]
) -> ExactMoments:
    """Moments whose ordinary solution has the coefficients and the RSS of the second stage."""
    gram, projected = moments.gram.copy(), [*stages.instrumented, -1]
    is_instrument = np.zeros(len(gram), bool)
    is_instrument[stages.first_stage] = first_kept
    first_stages = regress_exactly(gram, is_instrument, projected)
    gram[np.ix_(projected, projected)] = gram[projected][:, is_instrument] @ first_stages
    second = moments._replace(gram=gram).take(stages.structural)

    coefficients = np.full(stages.predictors, Fraction(0))
    is_kept = np.array(kept, bool)
    coefficients[is_kept] = regress_exactly(second.gram, is_kept, [-1])[:, 0]
    residual = np.array([*-coefficients, Fraction(1)])
    rss = residual @ moments.take(stages.structural).gram @ residual
    second.gram[-1, -1] = second.gram[-1, :-1] @ coefficients + rss
    return second
