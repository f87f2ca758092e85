"""log(x) and its kin: functions that NumPy computes, in float64."""

from collections.abc import Callable

import numpy as np

from sumsq.formula.function_registry import Evaluates, Parameter, Transform, Value
from sumsq.formula.tree import Call


class Elementary(Transform):
    is_rounded = True

    def __init__(
        self, name: str, compute: Callable[..., np.ndarray], operands: tuple[str, ...] = ("x",)
    ) -> None:
        self.name = name
        self.aliases = (f"np.{name}", f"numpy.{name}")
        self.parameters = tuple(Parameter(operand) for operand in operands)
        self._compute = compute

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        return evaluator.rounded(self._compute, *map(evaluator.value, call.operands))


ELEMENTARY = (
    Elementary("log", np.log),
    Elementary("log2", np.log2),
    Elementary("log10", np.log10),
    Elementary("log1p", np.log1p),
    Elementary("exp", np.exp),
    Elementary("sqrt", np.sqrt),
    Elementary("abs", np.abs),
    Elementary("sin", np.sin),
    Elementary("cos", np.cos),
)
