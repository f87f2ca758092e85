"""What an estimator must say of itself."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, SupportsFloat

from sumsq.estimators.penalties import is_rule
from sumsq.linalg import Factorization, Problem
from sumsq.variants import Registry, Variant


class Estimator(Variant, ABC):
    """A call chooses the estimator that owns a keyword which it sets, and otherwise OLS."""

    has_errors: ClassVar[bool] = False  # whether its standard errors and tests would be valid
    # Whether `solve` is just `problem.solve(self.quadratic_penalty)`. Then many fits are solved
    # together, and the report derives the solution.
    is_quadratic: ClassVar[bool] = False

    @property
    @abstractmethod
    def title(self) -> str:
        """Of the summary."""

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
        return next(f"{name}=" for name in self.given_options())

    def given_options(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        options = self.options()
        return {k.name: options[k.name] for k in self.keywords() if options[k.name] != k.default}

    def rules(self) -> dict[str, str]:
        """The penalties that cross-validation has yet to choose."""
        return {name: value for name, value in self.options().items() if is_rule(value)}

    def notes(self) -> list[str]:
        """Sentences for the summary."""
        return []


ESTIMATORS = Registry[Estimator]()
