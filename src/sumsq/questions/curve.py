"""A model of one numeric column, as a curve with a standard error at every point."""

import math

import numpy as np

from sumsq.design.columns import floats_of, numbers_in
from sumsq.design.design import Design
from sumsq.design.roles import Roles, weights_in
from sumsq.design.spec import Spec
from sumsq.formula import Node
from sumsq.formula.derivative import derivative
from sumsq.formula.tree import Name
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PreciseMatrix, Weighting
from sumsq.questions.estimates import LinearEstimates
from sumsq.questions.term_layout import columns_read, term_layouts
from sumsq.questions.variables import Variables
from sumsq.sources.base import Batch, Numbers, Use
from sumsq.sources.changes import changed_data


def only_column(spec: Spec) -> Name | None:
    """The one numeric column that the model's terms read, if that is all that they read."""
    if spec.levels or spec.formula.absorbed or spec.times:
        return None
    factors = [*(f for term in spec.formula.terms for f in term), *spec.formula.offsets]
    columns = list(columns_read([factor.expression for factor in factors]).values())
    return columns[0] if len(columns) == 1 else None


def data_range(fit: Estimate, design: Design, column: Name) -> tuple[float, float] | None:
    """The least and greatest value in the fitted rows. None if the column holds no numbers."""
    reader = design.reader
    if not any((column.name, use) in reader.wanted for use in (Use.NUMBER, Use.LEADING, Use.AUTO)):
        return None

    def merged(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.array([min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2]])

    def step(so_far: np.ndarray | None, batch: Batch) -> np.ndarray:
        x = np.empty(0)
        is_used = reader.screen(batch)[0]
        if any(isinstance(c, Numbers) for (n, _), c in batch.columns.items() if n == column.name):
            x = floats_of(numbers_in(batch, column.name))[is_used]
        ends = np.fmin.reduce(x, initial=math.inf), np.fmax.reduce(x, initial=-math.inf)
        own = np.array([*ends, is_used.sum()])
        return own if so_far is None else merged(so_far, own)

    low, high, count = design.fold_batches(step, merged).tolist()
    if count != fit.nobs:
        raise changed_data()
    return (low, high) if low <= high else None


def noise_in(batch: Batch, roles: Roles) -> np.ndarray:
    """Each row's standard deviation, in units of σ."""
    if not roles.weights:
        return np.ones(batch.rows)
    given = floats_of(weights_in(batch, roles))
    return np.abs(given) if roles.weighting is Weighting.ERRORS else 1 / np.sqrt(given)


def noise_along(column: str, x: np.ndarray, roles: Roles) -> np.ndarray:
    """The same at each value of a column, where the weights are a function of it alone."""
    return noise_in(Batch(len(x), {(column, Use.NUMBER): Numbers(x)}, str), roles)


class Curve:
    """Where it is undefined or not estimable, it is NaN."""

    def __init__(self, fit: Estimate, column: Name) -> None:
        self._fit, self._variables = fit, Variables(fit.spec, exact=False)
        self._column, self._layouts = column, list(term_layouts(fit.spec))
        nodes = [node for layout in self._layouts for node in layout.products]
        self._nodes, self._slopes = nodes, [derivative(node, column) for node in nodes]
        self.is_straight = all(node == column for node in nodes)

    @np.errstate(all="ignore")
    def _estimates(self, nodes: list[Node], x: np.ndarray, intercept: bool) -> LinearEstimates:
        columns = {each: Numbers(x) for each in self._variables.wanted}
        evaluator = self._variables.evaluator(Batch(len(x), columns, str))
        weights = np.zeros((len(x), len(self._fit.spec.columns)))
        weights[:, 0] = intercept
        forms = PreciseMatrix.of(weights)
        values = [PreciseMatrix.of_column(evaluator.value(node)) for node in nodes]
        places = np.concatenate([layout.places.ravel() for layout in self._layouts])
        forms.put(places, PreciseMatrix.side_by_side(values))
        return LinearEstimates.of(self._fit, forms)

    def at(self, x: np.ndarray) -> LinearEstimates:
        return self._estimates(self._nodes, x, self._fit.spec.formula.intercept)

    def slope(self, x: np.ndarray) -> np.ndarray:
        return self._estimates(self._slopes, x, False).coef

    def spread(self, x: np.ndarray) -> np.ndarray:
        """A reading's standard deviation in units of σ, by the fit's expression for its weights."""
        return noise_along(self._column.name, x, self._fit.settings.roles)
