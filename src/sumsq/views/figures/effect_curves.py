"""A predictor's effect: the marginal means along it, with the others at their typical values."""

from collections.abc import Mapping, Sequence

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.estimates import LinearEstimates
from sumsq.questions.marginal_means import MeansRequest, _ReferenceGrid
from sumsq.questions.variables import Variables
from sumsq.sources.base import Batch, Labels, Numbers
from sumsq.views.figures.predictors import Plotted

_MOST_CELLS = 1 << 19  # of the linear forms that are held at once


class _AnyEstimate(Estimate):
    """A curve needs no standard errors, so a penalised fit has one too."""

    def require_errors(self, wanted: str) -> None:
        return None


class _ZonedVariables(Variables):
    """Chosen times keep their column's zone, which hour(d) and its kin read."""

    zones: Mapping[str, str | None] = {}

    def with_values(self, batch: Batch, values: Mapping[str, Labels]) -> Batch:
        batch = super().with_values(batch, values)
        columns = {
            wanted: column._replace(zone=self.zones.get(wanted[0]))
            if isinstance(column, Numbers)
            else column
            for wanted, column in batch.columns.items()
        }
        return batch._replace(columns=columns)


class EffectCurves(_ReferenceGrid):
    """The fit less any offset, along `x` at each level of `by`. NaN where it is not estimable.

    Other numbers are at their means, and other categories are weighted as in the rows.
    """

    def __init__(
        self, estimate: Estimate, design: Design, x: Plotted | None, by: Plotted | None
    ) -> None:
        self._estimate, self._x, self._split = estimate, x, by
        shown = [each for each in (x, by) if each]
        variables = _ZonedVariables(estimate.spec, estimate.settings.roles.exact)
        variables.zones = {each.name: each.zone for each in shown}
        # Any value here spares a pass for the column's mean. `_forms_at` replaces it.
        numbers = [each.name for each in shown if each.levels is None or each.is_nearest]
        at = {name: "1970-01-01" if name in estimate.spec.times else 0 for name in numbers}
        has_others = bool({*variables.names} - {each.name for each in shown})
        weights = "proportional" if has_others else "equal"
        request = MeansRequest([each.name for each in shown], at=at, weights=weights)
        super().__init__(_AnyEstimate(*estimate.fields), request, lambda: design)
        self._variables = variables

    def _forms_at(self, x: Sequence[float], level: int) -> PreciseMatrix:
        if self._split:
            assert self._split.levels is not None
            self.values[self._split.name] = [self._split.levels[level]]
        if self._x:
            levels = self._x.levels
            self.values[self._x.name] = [levels[int(k)] for k in x] if levels else list(x)
        forms = self.forms() if self._x else self.forms().take([0] * len(x))
        offset = np.array([len(self._estimate.names)])
        forms.put(offset, PreciseMatrix.of(np.zeros((len(x), 1))))
        return forms

    def at(self, x: np.ndarray, level: int, origin: float | None = None) -> LinearEstimates:
        """`x` has numbers, or places among the levels. Any `origin` has its value subtracted."""
        distinct, places = np.unique(x, return_inverse=True)
        size = max(_MOST_CELLS // len(self._estimate.spec.columns), 1)
        parts = []
        for start in range(0, len(distinct), size):
            forms = self._forms_at(distinct[start : start + size].tolist(), level)
            if origin is not None:
                forms = forms - self._forms_at([origin], level)
            parts.append(np.array(LinearEstimates.of(self._estimate, forms)))
        return LinearEstimates(*np.hstack(parts)[:, places])

    def along(
        self, x: np.ndarray, seen: np.ndarray, level: int, origin: float | None
    ) -> tuple[np.ndarray, LinearEstimates]:
        """At `x`; or only at the values `seen`, if between them lies a level that no row had."""
        try:
            return x, self.at(x, level, origin)
        except SumsqError:
            return np.unique(seen), self.at(np.unique(seen), level, origin)
