"""The lasso (Tibshirani, 1996), the elastic net (Zou and Hastie, 2005), and slopes of one sign."""

from typing import Any

from sumsq.errors import SumsqError
from sumsq.estimators.estimator import ESTIMATORS, Estimator
from sumsq.estimators.penalties import is_rule, penalty, require_penalty
from sumsq.estimators.ridge import ridge_keyword
from sumsq.linalg import Factorization, Penalty, Problem
from sumsq.variants import keyword, require_choice


@ESTIMATORS.register
class ElasticNet(Estimator):
    name = "penalised"

    lasso: Any = keyword(0, penalty, "A|cv|cv1se", "Penalise the sizes of the slopes.")
    ridge: Any = ridge_keyword()
    standardize: bool = keyword(False, bool, "", "Penalise slopes per standard deviation.")
    positive: bool = keyword(False, bool, "", "Keep the slopes at 0 or above.")

    def __post_init__(self) -> None:
        require_penalty("lasso", self.lasso)
        require_penalty("ridge", self.ridge)
        require_choice("standardize", self.standardize, (True, False))
        require_choice("positive", self.positive, (True, False))
        if is_rule(self.lasso) and is_rule(self.ridge):
            raise SumsqError(
                "Cross-validation chooses one penalty at a time. Give lasso= or ridge= as a number."
            )

    @property
    def title(self) -> str:
        if self.lasso:
            name = "elastic net" if self.ridge else "lasso"
        else:
            name = "ridge regression" if self.ridge else "least squares"
        return f"Non-negative {name}" if self.positive else name.capitalize()

    @property
    def is_requested(self) -> bool:
        """With no penalty, standardising changes nothing."""
        return bool(self.lasso or self.positive or (self.standardize and self.ridge))

    def solve(self, problem: Problem) -> Factorization:
        return problem.solve_penalised([Penalty(**self.options())])[0]

    def notes(self) -> list[str]:
        slopes = "standardised slopes" if self.standardize else "slopes"
        notes = []
        if self.lasso:
            notes.append(
                f"The lasso adds {float(self.lasso):g} times the sum of the sizes of the {slopes} "
                "to half the mean squared error, which sets some to exactly 0."
            )
        if self.ridge:
            notes.append(
                f"Ridge adds {float(self.ridge):g} times the sum of the squared {slopes} to the "
                "sum of squares."
            )
        if self.standardize and notes:
            notes.append("The coefficients are in the data's own units.")
        if self.positive:
            notes.append("No slope may be below 0.")
        return [
            " ".join([*notes, "Standard errors and p-values would mislead, so there are none."])
        ]
