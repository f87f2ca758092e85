"""The factorisation of a Gram matrix, in threaded bands where it is wide."""

from typing import NamedTuple

import numpy as np

from sumsq.kernels import bands, layout, ldl
from sumsq.numerics.moments import NO_INDEX
from sumsq.threads import ordered_map, usable_cores

_CELLS_PER_THREAD, _ROWS_AT_ONCE = 30_000, 48


class Factors(NamedTuple):
    """The solver's arrays, as kernels/layout.py describes them."""

    w: np.ndarray
    facts: np.ndarray

    @property
    def status(self) -> int:
        return int(self.facts.item(layout.STATUS, 0))

    @property
    def kept(self) -> np.ndarray:
        return self.facts[layout.INVERSE_HIGH, :-1].astype(bool)

    @property
    def decisions(self) -> np.ndarray:
        return np.where(self.facts[layout.INVERSE_HIGH] != 0, layout.KEEP, layout.DROP)

    def row_errors(self) -> np.ndarray:
        """Bounds on the error of each column's fit on the earlier ones, as lengths."""
        sizes, doubt = np.abs(self.w[0]), self.facts[layout.VARIANCE_ERROR, 0]
        slack = self.facts[layout.GRAM_ERROR].copy()
        # The bounds are those of shifted columns, whose intercept differs by at most the shifts.
        slack += np.abs(self.facts[layout.SHIFT]) * slack[0]
        errors = 2 * (np.sqrt(doubt) * (sizes @ slack) + sizes @ self.facts[layout.INPUT_ERROR])
        errors[-1] = self.facts[layout.EFFECT_ERROR, 0]
        return errors

    def reassess(self) -> None:
        q = self.facts.shape[1]
        ldl.solve(self.facts, NO_INDEX, False, 0.0, self.w, self.facts, q, q)


def factor(
    record: np.ndarray,
    order: np.ndarray,
    centred: bool = False,
    ridge: float = 0.0,
    decisions: np.ndarray | None = None,
    threads: int | None = 1,
) -> Factors:
    q = len(order)
    w, facts = np.zeros((4, q, q)), np.zeros((layout.FACT_ROWS, q))
    if ridge or decisions is not None:
        facts[layout.DECISION] = layout.KEEP if ridge else decisions
    band = q if q <= 2 * bands.BAND else bands.BAND
    for start in range(0, q, band):
        stop = min(start + band, q)
        ldl.solve(record, order, centred, ridge, w, facts, start, stop)
        if stop < q:
            _subtract_band(w, facts, start, threads)
    return Factors(w, facts)


def _subtract_band(w: np.ndarray, facts: np.ndarray, start: int, threads: int | None) -> None:
    q, stop = facts.shape[1], start + bands.BAND
    cores = min(threads or usable_cores(), (q - stop) * q // _CELLS_PER_THREAD) or 1

    def work(turn: int) -> None:
        # Later rows are shorter, so each thread takes some from all along the matrix.
        for first in range(stop + turn * _ROWS_AT_ONCE, q, cores * _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, q)
            bands.subtract_band(w, facts, start, first, last, bands.room_for(last - first))

    list(ordered_map(work, range(cores), cores))
