"""The columns as they were before the effects were swept out, which their rounding is judged by."""

from typing import NamedTuple

import numpy as np

from sumsq.kernels import layout
from sumsq.numerics import rank
from sumsq.numerics.factoring import factor
from sumsq.numerics.moments import Moments
from sumsq.numerics.solution import Provenance

_ARITHMETIC = 1e-22  # of a column's length: a constant whole number has no other tolerance


class Undemeaned(NamedTuple):
    """Each array has an entry for every dense column but the constant, in the working `units`."""

    scale: np.ndarray
    root_scale: float
    norm: np.ndarray
    rank_tolerance: np.ndarray
    input_error: np.ndarray  # a length
    spread: np.ndarray  # the length about the mean

    @classmethod
    def of(cls, moments: Moments, provenance: Provenance) -> "Undemeaned":
        """`moments` need hold only the columns' sums and squares."""
        columns, state = range(1, moments.dense), moments.state[:, 1 : moments.dense]
        # The last pivot of [1 x] is the sum of squares about the mean, in double-double.
        pairs = [factor(moments.record, np.array([0, j]), centred=True) for j in columns]
        norm = np.array([pair.norm[1] for pair in pairs])
        spread = np.sqrt([pair.rss for pair in pairs])

        rounding = state[layout.ROUNDING]
        if rank.has_float32(rounding):
            capped = rank.capped(rounding, norm, spread, provenance)
            as_float64 = np.minimum(rounding, layout.ALIAS_TOLERANCE)
            rounding = np.where(np.append(provenance.is_operand, False), as_float64, capped)
        if_exact = layout.ALIAS_TOLERANCE * spread + _ARITHMETIC * norm
        tolerance = np.where(rounding > 0, rounding * norm, if_exact)
        input_error = state[layout.INPUT_ERROR] * norm
        return cls(state[layout.SCALE], moments.root_scale, norm, tolerance, input_error, spread)

    def units_in(self, other: Moments) -> np.ndarray:
        """What turns these lengths into the working units of other moments of the same columns."""
        scale = other.state[layout.SCALE, 1 : other.dense]
        return scale / self.scale * (other.root_scale / self.root_scale)
