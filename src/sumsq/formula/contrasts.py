"""R's codings of a category, other than treatment coding: a row for each level."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumsq.errors import SumsqError

_MOST_POLYNOMIAL_LEVELS = 95  # as in R


class Contrasts(NamedTuple):
    matrix: Callable[[int], np.ndarray]  # levels × (levels - 1)
    suffixes: Callable[[Sequence[Any]], list[str]]  # for the names of its columns
    meaning: str  # of a coefficient, for the summary


def _sum(count: int) -> np.ndarray:
    matrix = np.eye(count, count - 1, dtype=np.int8)
    matrix[-1] = -1
    return matrix


def _helmert(count: int) -> np.ndarray:
    levels, later = np.arange(count, dtype=np.int16)[:, None], np.arange(1, count, dtype=np.int16)
    return np.where(levels == later, later, -(levels < later).astype(np.int16))


def _polynomial(count: int) -> np.ndarray:
    """Orthonormal on equally spaced scores, by their three-term recurrence in whole numbers."""
    if count > _MOST_POLYNOMIAL_LEVELS:
        raise SumsqError(
            f"Polynomial contrasts take up to {_MOST_POLYNOMIAL_LEVELS} levels, and not {count}. "
            "Use a spline of the scores, such as ns(x, df=4)."
        )
    scores = 2 * np.arange(count, dtype=object) - (count - 1)
    columns = [scores**0, scores]
    for k in range(1, count - 1):
        higher = (2 * k + 1) * scores * columns[k] - k * (count**2 - k**2) * columns[k - 1]
        columns.append(higher // (k + 1))
    scaled = [each / max(abs(each)) for each in columns[1:count]]  # into the range of floats
    matrix = np.array(scaled, float).reshape(-1, count)
    return matrix.T / np.linalg.norm(matrix, axis=1)


CONTRASTS = {
    "Sum": Contrasts(
        _sum,
        lambda levels: [f"[S.{level}]" for level in levels[:-1]],
        "a level's difference from the mean of all levels",
    ),
    "Helmert": Contrasts(
        _helmert,
        lambda levels: [f"[H.{level}]" for level in levels[1:]],
        "the kth level's difference from the mean of those before it, over k",
    ),
    "Poly": Contrasts(
        _polynomial,
        lambda levels: [f".{'LQC'[k] if k < 3 else k + 1}" for k in range(len(levels) - 1)],
        "a linear, quadratic or higher trend over equally spaced levels",
    ),
}
