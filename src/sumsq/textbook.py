"""Linear regression as a textbook writes it: y = w·x + b, solved in closed form."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sumsq.api import fit
from sumsq.errors import SumsqError, listed
from sumsq.intake.array_input import as_array
from sumsq.results.fit import Fit
from sumsq.variants import require_choice
from sumsq.views import remarks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LinearRegression:
    """X is (n,) or (n, p), and y is (n,). `w` and `b` are None until `train` has run."""

    def __init__(self, X: Any, y: Any) -> None:
        self.X, self.y = X, y
        self.w: np.ndarray | None = None
        self.b: float | None = None
        self._fit: Fit | None = None

    def train(self, method: str = "pinv") -> tuple[np.ndarray, float]:
        """Return w, of shape (p,), and b: by the pseudo-inverse, or with "inv" by (XᵀX)⁻¹Xᵀy.

        The two agree wherever the inverse exists.
        """
        require_choice("method", method, ("pinv", "inv"))
        as_array(self.X, "X")
        if (shape := as_array(self.y, "y").shape)[1:] not in ((), (1,)):
            raise SumsqError(f"y has the shape {shape}. Pass one value for each row of X.")
        result = fit(self.X, self.y, aliased="pinv")
        if result.spec.levels:
            raise SumsqError(
                f"X must hold numbers, unlike {listed(each.label for each in result.spec.levels)}. "
                "For categories, use sumsq.fit."
            )
        if method == "inv" and result.rank < len(result.names):
            cause = remarks.aliased_columns(result.spec, result.factorization)
            raise SumsqError(
                f"XᵀX is singular, so it has no inverse. {cause} "
                'Remove the column, or use method="pinv".'
            )
        self._fit, self.w, self.b = result, result.coef[1:].copy(), float(result.coef[0])
        return self.w, self.b

    def predict(self, x: Any) -> float | np.ndarray:
        """A number for one row of shape (p,), and an array of shape (n,) for (n, p)."""
        result = self._trained()
        values = result.predict(x)
        return float(values[0]) if len(values) == 1 and np.ndim(x) < 2 else values

    def get(self) -> tuple[np.ndarray, np.ndarray, Any, Any]:
        """X with a column of ones first, y, w and b."""
        self._trained()
        y = np.array(self.y, float).reshape(-1)
        return np.column_stack([np.ones(len(y)), np.asarray(self.X, float)]), y, self.w, self.b

    def plot(self, *arguments: Any, **options: Any) -> "Figure":
        """The points with the trained line. It takes the options of `Fit.plot`."""
        return self._trained().plot(*arguments, **options)

    def _trained(self) -> Fit:
        if self._fit is None:
            raise SumsqError("The model has no w and b yet. Call train() first.")
        return self._fit
