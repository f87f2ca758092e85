"""The result of `sumsq.fit_path`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sumsq.errors import SumsqError
from sumsq.estimators.penalties import RULES
from sumsq.inference.estimate import frozen
from sumsq.json_values import Json, json_ready, typed
from sumsq.linalg.penalty_choice import HeldOutErrors
from sumsq.many.fits import Fits
from sumsq.many.penalty_fits import PenaltyFits
from sumsq.many.saved_arrays import describe_array, restore_array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PenaltyPath(Fits):
    """`Fits` keyed by a penalty. With folds, "cv" and "cv1se" serve as keys too."""

    def __init__(self, fits: PenaltyFits) -> None:
        super().__init__(fits)
        self._errors, self._deviations = fits.errors, fits.standard_deviations

    @classmethod
    def restored(cls, model: Json) -> Self:
        path, stored = super().restored(model), model["path"]
        slopes = len(path.names) - path._spec.formula.intercept
        path._deviations = restore_array(stored["standard_deviations"], "f", (slopes,))
        path._errors = None
        if stored["cv"] is not None:
            mse, se = restore_array(stored["cv"], "f", (2, len(path)))
            path._errors = HeldOutErrors(mse, se, typed(stored["scale"], float))
        return path

    def _described(self) -> Json:
        errors = self._errors
        path = {
            "standard_deviations": describe_array(self._deviations),
            "cv": errors and describe_array(np.array([errors.scaled_mse, errors.scaled_se])),
            "scale": errors and errors.scale,
        }
        return super()._described() | {"path": path}

    def _held_out(self) -> HeldOutErrors:
        if self._errors is None:
            raise SumsqError("This path was not cross-validated. Pass folds=10 to fit_path.")
        return self._errors

    @property
    def cv_mse(self) -> np.ndarray | None:
        """The mean squared error of held-out rows, for each penalty. None without folds."""
        return None if self._errors is None else frozen(self._errors.mse)

    @property
    def cv_se(self) -> np.ndarray | None:
        """Its standard error, from the spread between the folds."""
        return None if self._errors is None else frozen(self._errors.se)

    def _position(self, key: Any) -> int:
        if isinstance(key, str) and key in RULES:
            return self._held_out().best(self.keys, RULES[key].within_one_se)
        return super()._position(key)

    def columns(self, level: float = 0.95) -> dict[str, Any]:
        columns = super().columns(level)
        if self._errors is not None:
            columns["cv_mse"] = np.repeat(self._errors.mse, len(self.names))
            columns["cv_se"] = np.repeat(self._errors.se, len(self.names))
        return columns

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        errors: dict[str, Any] = json_ready({"cv_mse": self.cv_mse, "cv_se": self.cv_se})
        return super().to_dict(level) | errors

    def render(self, format: str = "text", most_rows: int | None = 20, level: float = 0.95) -> str:
        """A row for each penalty, with the count of the slopes that are not 0."""
        from sumsq.views.tables import render_table

        (name,), slopes = self._naming.columns(), self.coef[:, int(self._spec.formula.intercept) :]
        counts = np.count_nonzero(np.abs(slopes) > 0, axis=1)  # an aliased one is NaN
        columns = {name: np.array(self.keys), "slopes": counts, "r2": self.r2}
        if self._errors is not None:
            columns |= {"cv_mse": self._errors.mse, "cv_se": self._errors.se}
        title = f"{self._title}: the {name} path"
        return render_table(columns, format, title, most_rows)

    def plot(self, level: float = 0.95) -> "Figure":
        """The slopes along the path, and with folds their error. There are no intervals."""
        from sumsq.views import plots

        curve, first = None, int(self._spec.formula.intercept)
        if self._errors is not None:
            chosen = {rule: self.keys[self._position(rule)] for rule in RULES}
            curve = plots.ErrorCurve(self._errors.mse, self._errors.se, chosen)
        (name,), slopes = self._naming.columns(), self.coef[:, first:]
        values = np.array(self.keys)
        return plots.path_figure(name, values, self.names[first:], slopes, self._deviations, curve)
