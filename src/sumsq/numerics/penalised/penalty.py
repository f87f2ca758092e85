"""What is added to the sum of squares."""

from typing import NamedTuple


class Penalty(NamedTuple):
    """The loss is Σ w·e² + ridge·Σ (s·b)² + 2·(Σ w)·lasso·Σ |s·b|, with a free intercept.

    s is 1, or with `standardize` the column's weighted standard deviation, with divisor Σ w.
    """

    lasso: float = 0.0
    ridge: float = 0.0
    standardize: bool = False
    positive: bool = False  # no slope may be below 0

    def at(self, name: str, value: float) -> "Penalty":
        """The same, with this value of "lasso" or "ridge"."""
        return self._replace(lasso=value) if name == "lasso" else self._replace(ridge=value)
