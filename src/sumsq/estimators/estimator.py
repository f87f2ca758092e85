"""What an estimator must say of itself."""

from abc import ABC, abstractmethod
from typing import ClassVar, SupportsFloat

from sumsq.linalg import Factorization, Problem
from sumsq.variants import Registry, Variant


class Estimator(Variant, ABC):
    """A call chooses the estimator that owns a keyword which it sets, and otherwise OLS."""

    title: ClassVar[str]  # of the summary
    has_errors: ClassVar[bool] = False  # whether its standard errors and tests would be valid
    # Whether `solve` is just `problem.solve(self.quadratic_penalty)`. Then many fits are solved
    # together, and the report derives the solution.
    is_quadratic: ClassVar[bool] = False

    @abstractmethod
    def solve(self, problem: Problem) -> Factorization: ...

    @property
    def quadratic_penalty(self) -> SupportsFloat:
        """The λ of a term λ·Σ slope² in the loss."""
        return 0

    @property
    def is_requested(self) -> bool:
        """Whether any of its keywords differs from its default."""
        return self != type(self)()

    @property
    def selecting_keyword(self) -> str:
        return f"{self.keywords()[0].name}="

    def notes(self) -> list[str]:
        """Sentences for the summary."""
        return []


ESTIMATORS = Registry[Estimator]()
