"""A predictor's effect: the marginal means along it, with the others at their typical values."""

from collections.abc import Sequence

import numpy as np

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix
from sumsq.questions.estimates import LinearEstimates
from sumsq.questions.reference_grid import MeansRequest, ReferenceGrid
from sumsq.sources.levels import Level
from sumsq.views.figures.predictors import Plotted

_MOST_CELLS = 1 << 19  # of the linear forms that are held at once


class EffectCurves:
    """The fit less any offset, along `x` at each level of `by`. NaN where it is not estimable.

    Other numbers are at their means, and other categories are weighted as in the rows.
    """

    def __init__(
        self, estimate: Estimate, design: Design, x: Plotted | None, by: Plotted | None
    ) -> None:
        self._estimate, self._x, self._by = estimate, x, by
        shown = [each.name for each in (x, by) if each]
        request = MeansRequest(shown, weights="proportional")
        self._grid = ReferenceGrid(estimate, request, lambda: design, left_open=shown)

    def _forms_at(self, x: Sequence[float], level: int) -> PreciseMatrix:
        values: dict[str, list[Level]] = {}
        if self._by:
            assert self._by.levels is not None
            values[self._by.name] = [self._by.levels[level]]
        if self._x:
            levels = self._x.levels
            values[self._x.name] = [levels[int(k)] for k in x] if levels else list(x)
        forms = self._grid.at(values).forms()
        if self._x is None:
            forms = forms.take([0] * len(x))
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
