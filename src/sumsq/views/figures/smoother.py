"""Cleveland's (1979) local linear regression, of the points of a cloud."""

import numpy as np

from sumsq.views.figures.cloud import Cloud

_STEPS = 60


def smoothed(cloud: Cloud, span: float) -> tuple[np.ndarray, np.ndarray]:
    """Each value is fitted to the nearest share `span` of the rows, with tricube weights.

    It is R's lowess with iter=0, so it follows the mean, as least squares does.
    """
    order = np.argsort(cloud.points[0])
    x, y, counts = cloud.points[0, order], cloud.points[1, order], cloud.counts[order]
    grid = np.unique(x)
    if len(grid) > _STEPS:  # the outermost rows of very many would each pull the line to itself
        edge = 0.001 * cloud.thinned
        grid = np.unique(cloud.quantiles(edge + (1 - 2 * edge) * _towards_the_ends(_STEPS)))
    neighbours = max(int(span * cloud.total + 1e-7), 2)
    return grid, np.array([_local_line(x - at, y, counts, neighbours) for at in grid])


def _towards_the_ends(count: int) -> np.ndarray:
    """Shares from 0 to 1, which are closer together where rows are sparse."""
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def _local_line(x: np.ndarray, y: np.ndarray, counts: np.ndarray, neighbours: int) -> float:
    """The value at x = 0."""
    distances = np.abs(x)
    nearest = np.argsort(distances, kind="stable")  # of two sorted runs, so it only merges
    reach = distances[nearest[np.searchsorted(np.cumsum(counts[nearest]), neighbours)]]
    x = x / reach if reach else np.sign(x)
    near = np.abs(x) < 1
    x, y = x[near], y[near]
    weights = counts[near] * (1 - np.abs(x) ** 3) ** 3
    weights /= weights.sum()
    x_mean, y_mean = weights @ x, weights @ y
    variance = weights @ np.square(x - x_mean)
    slope = weights @ ((x - x_mean) * y) / variance if variance > 1e-6 else 0.0
    return float(y_mean - slope * x_mean)
