"""Linear restrictions Cb = d, restated so that testing them loses no digits."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from sumsq.errors import SumsqError
from sumsq.kernels.layout import KEEP
from sumsq.linalg.combinations import CoefficientChanges, Combinations
from sumsq.linalg.null_space import NullSpace
from sumsq.linalg.whitening import whitening_rows
from sumsq.numerics.block import Weighting, block_of
from sumsq.numerics.factoring import factor
from sumsq.numerics.moments import Moments
from sumsq.numerics.projecting import double_double, matmul
from sumsq.numerics.solution import Solution

# The weights of some coefficients, by position, and the constant that they sum to.
Restriction = tuple[Mapping[int, Fraction], Fraction]

_COLLINEAR = 1e5  # a larger condition number leaves a Wald test too few digits


class Restrictions:
    def __init__(self, solution: Solution, working: np.ndarray) -> None:
        self._solution = solution
        self._working = working  # double-double rows of (C, d)

    @classmethod
    def of(cls, solution: Solution, restrictions: Sequence[Restriction]) -> "Restrictions":
        """Raises OverflowError if a constant is too large beside its weights."""
        working = np.zeros((2, len(restrictions), len(solution.columns)))
        for k, (weights, constant) in enumerate(restrictions):
            scaled = {j: weight * Fraction(solution.scale[j]) for j, weight in weights.items()}
            largest = max(map(abs, scaled.values()))
            scaled[-1] = constant * Fraction(solution.scale[-1])
            for j, value in scaled.items():
                high = float(value / largest)
                working[:, k, j] = high, value / largest - Fraction(high)
        return cls(solution, working)

    @classmethod
    def zero(cls, solution: Solution, columns: Sequence[int]) -> "Restrictions":
        """That each of some coefficients is 0."""
        return cls(solution, double_double(np.eye(len(solution.columns))[list(columns)]))

    def estimable(self) -> np.ndarray:
        """Which restrictions the data decides, whichever aliased columns were dropped."""
        return NullSpace(self._solution).estimable(self._working[0, :, :-1])

    def orthonormal(self, changes: CoefficientChanges | None = None) -> Combinations:
        """The same hypothesis along orthonormal directions. The first k span the first k rows."""
        rows, factors = self._whitened(changes)
        count, rank = rows.shape[1], self._solution.rank
        order = np.append(np.arange(1, count + 1), -1)
        weights = factors[:rank] ** 2
        for _ in range(3):  # Cholesky QR: each round gains about 13 digits of orthogonality
            if not (np.isfinite(rows[:, :, :rank]).all() and np.isfinite(weights).all()):
                raise SumsqError(
                    "This test needs numbers beyond the range of float64. Rescale the model's "
                    "columns, or remove those that nearly repeat others."
                )
            block = block_of(*np.ascontiguousarray(rows[:, :, :rank]))
            moments = Moments(count + 1)
            moments.add(block._replace(weights=weights, weighting=Weighting.WEIGHTS))
            ldl = factor(moments.record, order, decisions=np.full(count + 1, KEEP))
            rows = matmul(ldl.l_inverse[:, :-1, :-1] * ldl.scale[:-1], rows)
            if ldl.variance_error < 1e-15:
                break
        return self._combinations(rows, factors)

    def for_wald(self, changes: CoefficientChanges | None) -> Combinations:
        """Orthonormal, unless that would mix a quiet group's value with a noisy one's rounding."""
        if changes is not None:
            as_stated = self._combinations(*self._whitened(changes))
            if np.linalg.cond(as_stated.directions) < _COLLINEAR:
                return as_stated
        return self.orthonormal(changes)

    def _whitened(self, changes: CoefficientChanges | None) -> tuple[np.ndarray, np.ndarray]:
        """Each (C, d) is taken as a row (x, y), whose residual is d - Cb."""
        combinations, factors = whitening_rows(self._solution, changes)
        return matmul(self._working, combinations.transpose(0, 2, 1)), factors

    def _combinations(self, rows: np.ndarray, factors: np.ndarray) -> Combinations:
        values, rank = rows[0] * factors, self._solution.rank
        return Combinations.normalized(values[:, :rank], -values[:, -1], values[:, rank:-1])
