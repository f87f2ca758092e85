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

    @property
    def is_quadratic(self) -> bool:
        """Whether it is a ridge alone, or nothing."""
        return not (self.lasso or self.positive)

    def at(self, name: str, value: float) -> "Penalty":
        """The same, with this value of "lasso" or "ridge"."""
        lasso, ridge = (value, self.ridge) if name == "lasso" else (self.lasso, value)
        return Penalty(lasso, ridge, self.standardize, self.positive)
