"""Axes on which a transformed column is drawn straight, with ticks in the column's own units."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

from sumsq.formula.tree import Call, Name, Node, Number, Power, Product, Sum
from sumsq.formula.walk import nodes_in
from sumsq.views.figures import titles

Function = Callable[[np.ndarray], np.ndarray]


def _root_undone(values: np.ndarray) -> np.ndarray:
    return np.square(np.maximum(values, 0))


def _cube(values: np.ndarray) -> np.ndarray:
    return values**3


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return 1 / values


_FUNCTIONS: dict[str, tuple[Function, Function]] = {  # each with its inverse
    "log": (np.log, np.exp),
    "log1p": (np.log1p, np.expm1),
    "sqrt": (np.sqrt, _root_undone),
    "cbrt": (np.cbrt, _cube),
    "asinh": (np.arcsinh, np.sinh),
    "reciprocal": (_reciprocal, _reciprocal),
}
_BASES = {"log2": 2, "log10": 10}
_TICKS = 7
# The ticks in each decade of a logarithmic axis, by the greatest ratio of its ends.
_MULTIPLES = ((20, (1, 1.5, 2, 3, 5, 7)), (1e3, (1, 2, 5)), (math.inf, (1,)))


class Transformation(NamedTuple):
    """`node` is function(column + shift) / divisor."""

    node: Node
    column: str
    function: str
    shift: float = 0.0
    divisor: float = 1.0

    @np.errstate(all="ignore")
    def forward(self, values: np.ndarray) -> np.ndarray:
        return _FUNCTIONS[self.function][0](np.add(values, self.shift)) / self.divisor

    @np.errstate(all="ignore")
    def inverse(self, values: np.ndarray) -> np.ndarray:
        return _FUNCTIONS[self.function][1](np.multiply(values, self.divisor)) - self.shift

    def is_monotone_over(self, transformed: np.ndarray) -> bool:
        """A reciprocal has a pole between values of both signs."""
        return self.function != "reciprocal" or bool((transformed > 0).all())


def transformation_of(node: Node) -> Transformation | None:
    """None unless the expression is an invertible function of one column."""
    divisor = 1.0
    match node:
        case Call(function, (operand,)) if function in _FUNCTIONS or function in _BASES:
            if base := _BASES.get(function) or node.constant("base"):
                function, divisor = "log", math.log(float(base))  # type: ignore[arg-type]
        case Product((("*", Number(top)), ("/", operand))) if top > 0:
            function, divisor = "reciprocal", float(1 / top)
        case Power(operand, Number(exponent)) if exponent in (-1, 0.5):
            function = "reciprocal" if exponent == -1 else "sqrt"
        case _:
            return None
    match operand:
        case Name(name):
            return Transformation(node, name, function, 0.0, divisor)
        case Sum((("+", Name(name)), (sign, Number(shift)))):
            return Transformation(node, name, function, float(f"{sign}1") * float(shift), divisor)
        case Sum((("+", Number(shift)), ("+", Name(name)))):
            return Transformation(node, name, function, float(shift), divisor)
    return None


def shared_transformation(expressions: Sequence[Node], column: str) -> Transformation | None:
    """The one through which all the expressions read a column, as log(x) + log(x)^2 do."""
    counts = Counter(nodes_in(expressions))
    for node, count in counts.items():
        found = transformation_of(node)
        if found and found.column == column and count == counts[Name(column)]:
            return found
    return None


class AxisScale(NamedTuple):
    """How one side of a fit is drawn. Its values come as the model has them, transformed."""

    name: str  # of those values
    transformation: Transformation | None = None
    scale: str | None = None  # as the user asked for it

    @property
    def label(self) -> str:
        if self.transformation is None or self.scale == "model":
            return self.name
        return self.transformation.column

    def shown(self, values: np.ndarray) -> np.ndarray:
        if self.transformation is None or self.scale == "model":
            return values
        if self.transformation.function == "reciprocal":  # a band may reach past the pole
            values = np.where(np.less_equal(values, 0), np.nan, values)
        return self.transformation.inverse(values)

    def apply(self, axes: Axes, side: Literal["x", "y"], low: float, high: float) -> None:
        """Set the scale, and a view of the values from `low` to `high`."""
        if (transformation := self.transformation) is None or self.scale is not None:
            return
        axis = axes.xaxis if side == "x" else axes.yaxis
        set_scale = axes.set_xscale if side == "x" else axes.set_yscale
        if transformation.function == "log" and not transformation.shift:
            set_scale("log")
        else:
            # Negated, 1/x rises with x, so that the ticks run the usual way.
            sign = -1 if transformation.function == "reciprocal" else 1
            rising = transformation._replace(divisor=sign * abs(transformation.divisor))
            set_scale("function", functions=(rising.forward, rising.inverse))
        margin = 0.05 * (high - low) or 0.05 * abs(high) or 0.5
        least = {"reciprocal": low / 2, "sqrt": 0.0}.get(transformation.function, -math.inf)
        ends = transformation.inverse(np.array([max(low - margin, least), high + margin]))
        axes.set(**{f"{side}lim": tuple(np.sort(ends))})
        axis.set_major_locator(_RoundTicks(transformation))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(_tick_text))


def _tick_text(value: float, position: int | None = None) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e7:
        return f"{value:,.12g}".replace("-", "−")
    return titles.number(value, 12).removeprefix("1×")


class _RoundTicks(Locator):
    """Round numbers, at about equal distances along a transformed axis."""

    def __init__(self, transformation: Transformation) -> None:
        self._transformation = transformation

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        transformation = self._transformation
        if transformation.function == "log" and 0 < 4 * vmin < vmax and not transformation.shift:
            multiples = next(each for ratio, each in _MULTIPLES if vmax / vmin <= ratio)
            return LogLocator(subs=multiples, numticks=9).tick_values(vmin, vmax)
        start, middle, stop = transformation.forward(np.linspace(vmin, vmax, 3))
        if abs(middle - (start + stop) / 2) <= 0.1 * abs(stop - start):  # it is nearly linear
            return MaxNLocator(_TICKS, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
        # Each tick is the roundest number in a stretch of its own, with gaps between stretches.
        starts = np.linspace(start, stop, _TICKS, endpoint=False)
        ends = transformation.inverse(np.array([starts, starts + 0.6 * (stop - start) / _TICKS]))
        return [_roundest(*sorted(each)) for each in ends.T.tolist() if np.isfinite(each).all()]


def _roundest(low: float, high: float) -> float:
    if low <= 0 <= high:
        return 0.0
    largest = math.ceil(math.log10(max(abs(low), abs(high))))
    for power in range(largest, largest - 15, -1):
        for step in (10.0**power, 10.0**power / 2, 10.0**power / 5):
            if (multiple := math.ceil(low / step) * step) <= high:
                return multiple
    return low
