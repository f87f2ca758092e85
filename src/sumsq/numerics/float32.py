"""Which float32 columns the rank test may blame on their rounding.

Celsius and Kelvin are rounded apart, so they differ by noise. A constant stays constant when
rounded, and a square is formed from the rounded values, so neither ever differs by noise.
"""

from collections.abc import Sequence

import numpy as np

from sumsq.kernels.layout import ALIAS_TOLERANCE, ALIAS_TOLERANCE_FLOAT32

_SPACING = 2.0**-23  # of float32 values, relative to their size
_NEAR = 30 * ALIAS_TOLERANCE_FLOAT32  # leaves room for the rounding of many other columns


def needed_tolerances(
    gram: np.ndarray, norms: np.ndarray, tolerances: np.ndarray, inputs: Sequence[int | None]
) -> np.ndarray:
    """Lower float32's tolerance to float64's, but in input columns that the others determine.

    `gram` is about the means, and `norms` are lengths about 0. Column j holds the values of
    column inputs[j], or is computed from the data if that is None.
    """
    own = [j for j, source in enumerate(inputs) if source == j and norms[j] > 0]
    relative = gram[np.ix_(own, own)] / np.outer(norms[own], norms[own])
    # 1 / (G⁻¹)ⱼⱼ is what the other columns leave of column j. The ridge keeps G invertible.
    inverse = np.linalg.inv(relative + _SPACING**2 * np.eye(len(own)))
    unexplained = 1 / np.abs(inverse.diagonal())
    is_determined = (unexplained < _NEAR**2) & (unexplained < 0.01 * relative.diagonal())
    determined = set(np.compress(is_determined, own).tolist())
    needed = tolerances.copy()
    for j, source in enumerate(inputs):
        if source not in determined:
            needed[j] = min(needed[j], ALIAS_TOLERANCE)
    return needed
