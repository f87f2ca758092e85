"""Ridge regression (Hoerl and Kennard, 1970), with a free intercept."""

import math
from decimal import Decimal
from numbers import Real
from typing import SupportsFloat

from sumsq.errors import SumsqError
from sumsq.estimators.estimator import ESTIMATORS, Estimator
from sumsq.linalg import Factorization, Problem
from sumsq.variants import keyword


@ESTIMATORS.register
class Ridge(Estimator):
    name = "ridge"
    title = "Ridge regression"
    is_quadratic = True

    ridge: SupportsFloat = keyword(0, float, "A", "Penalise the squared slopes.")

    def __post_init__(self) -> None:
        if not _is_penalty(self.ridge):
            raise SumsqError(f"ridge must be a finite number, 0 or more, but is {self.ridge!r}.")

    def solve(self, problem: Problem) -> Factorization:
        return problem.solve(self.ridge)

    @property
    def quadratic_penalty(self) -> SupportsFloat:
        return self.ridge

    def notes(self) -> list[str]:
        return [
            f"Ridge adds {float(self.ridge):g} times the sum of the squared slopes to the sum of "
            "squares. That pulls the slopes towards 0 on purpose, so standard errors and p-values "
            "would mislead, and there are none."
        ]


def _is_penalty(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return False
    try:
        return 0 <= float(value) < math.inf
    except (OverflowError, ValueError):
        return False
