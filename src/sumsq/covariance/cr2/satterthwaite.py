"""Satterthwaite's t, and Hotelling's T² as clubSandwich's HTZ (Pustejovsky and Tipton, 2018).

Both take the estimated covariance of q combinations for a Wishart matrix with the same mean and the
same total variance. Where that mean is the identity, it has η = q·(q + 1) / variance degrees of
freedom. For one combination η is Satterthwaite's.
"""

import base64
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sumsq.covariance.cr2.variance_of_variance import (
    ByCluster,
    HighLeverage,
    QuadraticForm,
    Spectra,
)
from sumsq.covariance.small_sample import FTest, SmallSampleTests
from sumsq.errors import warn
from sumsq.json_values import Json, require, typed
from sumsq.linalg import lengths

_MOST_MULTIPLICATIONS = 2 * 10**11  # for one joint test: about ten seconds


@dataclass(frozen=True, eq=False)
class Satterthwaite(SmallSampleTests):
    to_effects: np.ndarray  # L: a direction c among the effects is cᵀL in the coordinates of V
    mean: np.ndarray  # of the estimated covariance, in those coordinates
    variance: ByCluster | QuadraticForm

    def df_t(self, directions: np.ndarray) -> np.ndarray:
        if not len(directions):
            return np.empty(0)
        c = directions @ self.to_effects
        c /= lengths(c)[:, None]
        return 2 * np.einsum("ni,ni->n", c @ self.mean, c) ** 2 / self.variance.total(c[:, None])

    def f_test(self, chi2: float, directions: np.ndarray) -> FTest:
        q = len(directions)
        if self.variance.multiplications(q) > _MOST_MULTIPLICATIONS:
            warn(
                f"The joint test of {q:,} restrictions is NaN: with so many columns and clusters, "
                'its degrees of freedom would take too long. Test fewer, or use cov="CR3".'
            )
            return FTest(math.nan, math.nan)
        c = np.linalg.qr((directions @ self.to_effects).T).Q.T
        try:
            c = np.linalg.solve(np.linalg.cholesky(c @ self.mean @ c.T), c)
        except np.linalg.LinAlgError:  # some combination has no variance, on average
            return FTest(math.nan, math.nan)
        variance = float(self.variance.total(c[None])[0])
        eta = q * (q + 1) / variance if variance else math.nan
        df = eta - (q - 1)
        return FTest(chi2 / q * df / eta, df) if df > 0 else FTest(math.nan, math.nan)

    def stored(self) -> Json:
        stored = {"to_effects": _encoded(self.to_effects), "mean": _encoded(self.mean)}
        if isinstance(self.variance, QuadraticForm):
            return stored | {"form": _encoded(self.variance.matrix)}
        signs, ordinary, high = self.variance
        return stored | {
            "signs": _encoded(signs),
            "ordinary": [list(map(_encoded, spectra)) for spectra in ordinary],
            "high": [list(map(_encoded, spectra)) for spectra in high.clusters],
            "correlations": _encoded(high.correlations),
        }

    @classmethod
    def read(cls, stored: Json, rank: int) -> Self:
        to_effects, mean = _square(stored["to_effects"], rank), _square(stored["mean"], rank)
        if "form" in stored:
            form = _square(stored["form"], rank * (rank + 1) // 2)
            return cls(to_effects, mean, QuadraticForm(form))
        signs = _decoded(stored["signs"])
        require(signs.ndim == 1 and len(signs) >= rank, "signs")
        ordinary = [_read_spectra(each, len(signs)) for each in stored["ordinary"]]
        high = [_read_spectra(each, len(signs)) for each in stored["high"]]
        require((ordinary or high) and all(len(each.rows) == 1 for each in high), "a cluster")
        correlations = _square(stored["correlations"], sum(each.is_small.sum() for each in high))
        return cls(to_effects, mean, ByCluster(signs, ordinary, HighLeverage(high, correlations)))


def _encoded(array: np.ndarray) -> Json:
    """These can be large. Their bytes take half the room of their digits, and far less time."""
    data = base64.b64encode(array.astype("<f8", copy=False).tobytes())
    return {"shape": list(array.shape), "float64": data.decode()}


def _decoded(stored: Json) -> np.ndarray:
    data = base64.b64decode(typed(stored["float64"], str), validate=True)
    array = np.frombuffer(data, "<f8").reshape(stored["shape"])
    require(np.isfinite(array).all(), "an array")
    return array


def _square(stored: Json, size: int) -> np.ndarray:
    matrix = _decoded(stored)
    require(matrix.shape == (size, size), "the shape of a matrix")
    return matrix


def _read_spectra(stored: Json, width: int) -> Spectra:
    rows, gains = map(_decoded, stored)
    require(gains.ndim == 2 and gains.size and rows.shape == (*gains.shape, width), "a cluster")
    return Spectra(rows, gains)
