"""A factorisation as JSON values, and back. docs/saved-models.md states the form."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sumsq import json_values as values
from sumsq.json_values import Json
from sumsq.linalg.combinations import CoefficientChanges
from sumsq.linalg.factorization import Factorization
from sumsq.numerics.block import ColumnKey
from sumsq.numerics.solution import Solution

_PER_COLUMN = ("scale", "norm", "rank_tolerance")
_PER_COEFFICIENT = ("coef", "unscaled_se")
_COUNTS = ("nobs", "dropped", "digits", "absorbed")
_TOTALS = ("tss", "tss_within")  # which may be None
_NUMBERS = ("root_scale", "weight_sum", "log_weights", "rss", "mss", "variance_error", "rss_error")
_LARGEST_TO_SQUARE = 2.0**500


def _masks(q: int, is_full: bool, has_factors: bool) -> tuple[np.ndarray, np.ndarray]:
    """Which cells of L⁻¹ and of DLᵀ are stored."""
    if not has_factors:
        return np.ones((1, q), bool), np.ones((0, 0), bool)
    lower = np.tri(q, dtype=bool)
    return np.ones((q, q), bool) if is_full else lower, lower.T


def store_factorization(factorization: Factorization, minimum_norm: bool) -> Json:
    solution = factorization._solution
    fields = solution._asdict()
    lower, upper = _masks(len(solution.columns), minimum_norm, solution.has_factors)
    return {
        **{name: values.of_array(fields[name]) for name in _PER_COLUMN + _PER_COEFFICIENT},
        **{name: fields[name] for name in _COUNTS},
        **{name: values.of_number(fields[name]) for name in _NUMBERS + _TOTALS},
        "interchangeable": solution.interchangeable,
        "kept": solution.kept.tolist(),
        "l_inverse": [values.of_array(part[lower]) for part in solution.l_inverse],
        "d_lt": [values.of_array(part[upper]) for part in solution.d_lt],
        "sums": None if solution.sums is None else values.of_array(solution.sums),
        "exact_coef": solution.exact_coef and list(map(values.of_number, solution.exact_coef)),
    }


def _read_factors(
    stored: Json, q: int, minimum_norm: bool, has_factors: bool
) -> tuple[np.ndarray, np.ndarray]:
    # Lengths are checked first, so that memory stays in proportion to the file.
    triangle = q * (q + 1) // 2
    sizes = (q * q if minimum_norm else triangle, triangle) if has_factors else (q, 0)
    lower = [values.to_array(part, sizes[0]) for part in stored["l_inverse"]]
    upper = [values.to_array(part, sizes[1]) for part in stored["d_lt"]]
    values.require(len(lower) == len(upper) == 2, "a factor")
    lower_mask, upper_mask = _masks(q, minimum_norm, has_factors)
    l_inverse, d_lt = np.zeros((2, *lower_mask.shape)), np.zeros((2, *upper_mask.shape))
    l_inverse[:, lower_mask], d_lt[:, upper_mask] = lower, upper
    return l_inverse, d_lt


def read_factorization(
    stored: Json, columns: Sequence[ColumnKey], minimum_norm: bool, uses_pivots: bool
) -> Factorization:
    """Raises ValueError, or a kin of it, for what `store_factorization` could not have written."""
    q, exact = len(columns), stored["exact_coef"]
    l_inverse, d_lt = _read_factors(stored, q, minimum_norm, uses_pivots or any(stored["d_lt"]))
    kept = np.array([values.typed(each, bool) for each in stored["kept"]], bool)
    values.require(len(kept) == q - 1, "kept")
    values.require(exact is None or len(exact) == q - 1, "exact_coef")
    fields: Json = {
        **{name: values.to_array(stored[name], q) for name in _PER_COLUMN},
        **{name: values.to_array(stored[name], q - 1) for name in _PER_COEFFICIENT},
        **{name: values.typed(stored[name], int) for name in _COUNTS},
        **{name: values.to_number(stored[name]) for name in _NUMBERS},
        **{name: values.to_number(stored[name]) for name in _TOTALS if stored[name] is not None},
    }
    fields |= {name: float(fields[name]) for name in ("root_scale", "log_weights")}
    values.require(all(0 <= fields[name] < 2**63 for name in _COUNTS), "a count")
    if stored["sums"] is not None:
        fields["sums"] = values.to_array(stored["sums"], 2 * q).reshape(2, q)
    if stored["interchangeable"] is not None:
        fields["interchangeable"] = range(q - 1)[stored["interchangeable"]]
    if exact is not None:
        fields["exact_coef"] = [None if c is None else Fraction(values.to_number(c)) for c in exact]
    solution = Solution(
        columns=columns,
        l_inverse=l_inverse,
        d_lt=d_lt,
        kept=kept,
        is_minimum_norm=minimum_norm and not kept.all(),
        **fields,
    )
    positive = [*solution.scale, solution.root_scale, solution.weight_sum, solution.nobs]
    if uses_pivots:  # a ridge's go unused, and may be beyond float64
        positive += solution.pivots[0].tolist()
    values.require(all(0 < each < math.inf for each in positive), "a scale, a pivot or a count")
    squares = solution.rss, solution.mss, solution.tss or 0, solution.tss_within or 0
    values.require(all(0 <= float(each) < math.inf for each in squares), "a sum of squares")
    values.require(np.isfinite(l_inverse[:, -1]).all(), "a coefficient")
    if uses_pivots:
        values.require(np.isfinite(l_inverse).all() and np.isfinite(d_lt).all(), "a factor")
        values.require(np.abs(d_lt[1]).max() <= np.abs(d_lt[0]).max(), "a low part")
        values.require((np.abs(solution.effects) < _LARGEST_TO_SQUARE).all(), "a factor")
        values.require(np.isfinite(solution.norm).all(), "a column's length")
    values.require(solution.has_factors or kept.all(), "kept")
    values.require((solution.norm >= 0).all(), "a column's length")
    return Factorization(solution)


def store_changes(changes: CoefficientChanges) -> Json:
    return values.of_array(changes.working)


def read_changes(stored: Json, columns: Sequence[ColumnKey]) -> CoefficientChanges:
    return CoefficientChanges(values.to_array(stored).reshape(2, -1, len(columns)))
