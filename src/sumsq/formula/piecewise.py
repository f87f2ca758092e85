"""Piecewise polynomials, and B-splines in that form."""

from typing import NamedTuple

import numpy as np

_FEW_BREAKS = 12  # which are quicker to count than to search


class Piecewise(NamedTuple):
    """Several functions with the same breaks. Piece 0 lies below the first break.

    Each piece is a polynomial in t = (x - origin) / width, where its origin is the break at its
    left; piece 0 has the first. So values at the breaks suffer no cancellation.
    """

    breaks: np.ndarray
    coefficients: np.ndarray  # pieces × powers of t × functions

    @property
    def width(self) -> float:
        return self.breaks[-1] - self.breaks[0]

    def without_first(self) -> "Piecewise":
        return self._replace(coefficients=self.coefficients[..., 1:])

    def derivative(self) -> "Piecewise":
        powers = np.arange(self.coefficients.shape[1])[:, None]
        lowered = np.roll(self.coefficients * powers, -1, axis=1)
        return self._replace(coefficients=lowered / self.width)

    def values(self, function: int, x: np.ndarray) -> np.ndarray:
        if len(self.breaks) <= _FEW_BREAKS:
            pieces = (x >= self.breaks[:, None]).sum(axis=0, dtype=np.int8).astype(np.intp)
        else:
            pieces = np.searchsorted(self.breaks, x, side="right")
        t = x - np.append(self.breaks[0], self.breaks).take(pieces)
        t /= self.width
        highest, *lower = self.coefficients[:, ::-1, function].T
        values = highest.take(pieces)
        for coefficient in lower:  # Horner's rule
            values *= t
            values += coefficient.take(pieces)
        return values


def b_splines(low: float, interior: np.ndarray, high: float, degree: int) -> Piecewise:
    """All the B-splines on these knots, by the recurrence of Cox and de Boor on polynomials."""
    knots = np.concatenate([[low] * (degree + 1), interior, [high] * (degree + 1)])
    breaks = np.unique(knots)
    origins = np.append(low, breaks)[:, None, None]
    # Of degree 0, a spline is 1 on one interval. The two outer pieces continue their neighbours.
    intervals = np.searchsorted(knots, origins.ravel(), side="right") - 1
    splines = np.zeros((len(origins), degree + 1, len(knots) - 1))
    splines[np.arange(len(origins)), 0, intervals.clip(max=len(knots) - degree - 2)] = 1.0
    for order in range(1, degree + 1):
        left, right = knots[:-order], knots[order:]
        shares = splines / np.where(right > left, right - left, np.inf)
        times_t = np.roll(shares, 1, axis=1) * (high - low)
        rising = shares * (origins - left) + times_t  # times x - left
        falling = shares * (right - origins) - times_t  # times right - x
        splines = rising[..., :-1] + falling[..., 1:]
    return Piecewise(breaks, splines)
