"""A predictor's effect: the marginal means along it, with the others at their typical values."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.estimates import LinearEstimates
from sumsq.questions.reference_grid import MeansRequest, ReferenceGrid
from sumsq.questions.variables import Variables
from sumsq.views.figures.predictors import Plotted

_MOST_CELLS = 1 << 19  # of the linear forms that are held at once
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)  # with a zone, so the grid reads the column's


class EffectCurves:
    """The fit less any offset, along `x` at each level of `by`. NaN where it is not estimable.

    Other numbers are at their means, and other categories are weighted as in the rows.
    """

    def __init__(
        self, estimate: Estimate, design: Design, x: Plotted | None, by: Plotted | None
    ) -> None:
        self._estimate, self._x, self._by = estimate, x, by
        shown = [each for each in (x, by) if each]
        variables = Variables(estimate.spec, estimate.settings.roles.exact)
        # Any value here spares a pass for the column's mean. `_forms_at` replaces it.
        numbers = [each.name for each in shown if each.levels is None or each.is_nearest]
        at = {name: _EPOCH if name in estimate.spec.times else 0 for name in numbers}
        has_others = bool({*variables.names} - {each.name for each in shown})
        weights = "proportional" if has_others else "equal"
        request = MeansRequest([each.name for each in shown], at=at, weights=weights)
        self._grid = ReferenceGrid(estimate, request, lambda: design)

    def _forms_at(self, x: Sequence[float], level: int) -> PreciseMatrix:
        if self._by:
            assert self._by.levels is not None
            self._grid.values[self._by.name] = [self._by.levels[level]]
        if self._x:
            levels = self._x.levels
            self._grid.values[self._x.name] = [levels[int(k)] for k in x] if levels else list(x)
        forms = self._grid.forms() if self._x else self._grid.forms().take([0] * len(x))
        offset_column = np.array([len(self._estimate.names)])
        forms.put(offset_column, PreciseMatrix.of(np.zeros((len(x), 1))))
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
