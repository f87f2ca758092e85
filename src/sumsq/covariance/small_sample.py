"""Degrees of freedom that depend on what is tested."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from sumsq.json_values import Json


class FTest(NamedTuple):
    f: float
    df_resid: float


class SmallSampleTests(ABC):
    """A covariance holds one if a single `df` does not serve all its tests. It needs no rows.

    `directions` has a row for each combination, and a column for each effect.
    """

    @abstractmethod
    def df_t(self, directions: np.ndarray) -> np.ndarray:
        """The degrees of freedom of each combination's t."""

    @abstractmethod
    def f_test(self, chi2: float, directions: np.ndarray) -> FTest:
        """The joint test of the combinations, given their Wald statistic."""

    @abstractmethod
    def stored(self) -> Json:
        """For a saved model."""

    @classmethod
    @abstractmethod
    def read(cls, stored: Json, rank: int) -> Self:
        """Raises ValueError, or a kin of it, for what `stored` could not have written."""
