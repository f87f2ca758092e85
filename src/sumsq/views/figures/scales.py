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
_SCALE_NAMES = {"log1p": "log", "sqrt": "square-root", "cbrt": "cube-root"}
_FEWEST_TICKS, _MOST_TICKS = 4, 8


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
        case Call(function, (operand,)) if function in _BASES:
            function, divisor = "log", math.log(_BASES[function])
        case Call(function, (operand,)) if function in _FUNCTIONS:
            pass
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
            added = float(shift if sign == "+" else -shift)
            return Transformation(node, name, function, added, divisor)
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

    @property
    def axis_label(self) -> str:
        """With the name of any scale that is not even."""
        if self.transformation is None or self.scale is not None:
            return self.label
        function = self.transformation.function
        return f"{self.label} ({_SCALE_NAMES.get(function, function)} scale)"

    @property
    def has_pole(self) -> bool:
        """Whether the model's value 0 is drawn at infinity."""
        if self.transformation is None or self.scale == "model":
            return False
        return self.transformation.function == "reciprocal"

    def limits_shown(self, limits: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """An interval that reaches past a pole is unbounded, so it ends far outside the view."""
        if self.has_pole:
            limits = np.maximum(limits, observed.min(initial=math.inf) / 1000)
        return self.shown(limits)

    def shown(self, values: np.ndarray) -> np.ndarray:
        if self.transformation is None or self.scale == "model":
            return values
        if self.has_pole:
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
        axis.set_major_locator(_RoundTicks(transformation, is_across=side == "x"))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(_tick_text))


def _tick_text(value: float, position: int | None = None) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e7:
        return f"{value:,.12g}".replace("-", "−")
    return titles.number(value, 12).removeprefix("1×")


class _RoundTicks(Locator):
    """The roundest numbers that have room along a transformed axis."""

    def __init__(self, transformation: Transformation, is_across: bool) -> None:
        self._transformation, self._is_across = transformation, is_across

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        transformation = self._transformation
        if transformation.function == "log" and not transformation.shift and 0 < 1e3 * vmin < vmax:
            return LogLocator(numticks=9).tick_values(vmin, vmax)
        even = list(MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10]).tick_values(vmin, vmax))
        steps = np.abs(np.diff(transformation.forward(np.linspace(vmin, vmax, _MOST_TICKS))))
        if steps.max() <= 3 * steps.min():  # the axis is nearly linear
            return self._with_room(even, vmin, vmax)
        largest = math.floor(math.log10(max(abs(vmin), abs(vmax))))
        powers = list(range(largest, largest - 20, -1))
        if transformation.function == "reciprocal":  # small values have the most room
            powers.reverse()
        for multiples, enough in (((1, 5, 2), _FEWEST_TICKS + 1), ((1, 5, 2, 3, 7), _FEWEST_TICKS)):
            rounded = [float(f"{s}{m}e{p}") for m in multiples for p in powers for s in "+-"]
            ticks = self._with_room([0.0, *rounded], vmin, vmax)
            if len(ticks) >= enough:
                return ticks
        return max(self._with_room(even, vmin, vmax), ticks, key=len)

    def _with_room(self, candidates: list[float], vmin: float, vmax: float) -> list[float]:
        """Those in view, unless their labels would touch that of an earlier one."""
        start, stop = self._transformation.forward(np.array([vmin, vmax]))
        taken: dict[float, tuple[float, float]] = {}  # as shares of the axis: place, half-width
        for value in candidates:
            if vmin <= value <= vmax:
                along = float(self._transformation.forward(np.array(value)))
                place = (along - start) / (stop - start)
                reach = 0.015 + 0.006 * len(_tick_text(value)) if self._is_across else 0.025
                if all(abs(place - other) >= reach + room for other, room in taken.values()):
                    taken[value] = place, reach
        return sorted(taken)
