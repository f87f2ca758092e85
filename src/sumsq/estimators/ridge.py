"""Ridge regression (Hoerl and Kennard, 1970), with a free intercept."""

from typing import Any, SupportsFloat

from sumsq.estimators.estimator import ESTIMATORS, Estimator
from sumsq.estimators.penalties import penalty, require_penalty
from sumsq.linalg import Factorization, Problem
from sumsq.variants import keyword


def ridge_keyword() -> Any:
    return keyword(0, penalty, "A|cv|cv1se", "Penalise the squared slopes.")


@ESTIMATORS.register
class Ridge(Estimator):
    name = "ridge"
    title = "Ridge regression"
    is_quadratic = True

    ridge: Any = ridge_keyword()

    def __post_init__(self) -> None:
        require_penalty("ridge", self.ridge)

    def solve(self, problem: Problem) -> Factorization:
        return problem.solve(self.ridge)

    @property
    def quadratic_penalty(self) -> SupportsFloat:
        return 0 if self.rules() else self.ridge

    def notes(self) -> list[str]:
        return [
            f"Ridge adds {float(self.ridge):g} times the sum of the squared slopes to the sum of "
            "squares. That pulls the slopes towards 0 on purpose, so standard errors and p-values "
            "would mislead, and there are none."
        ]
