"""log(x) and its kin: functions that NumPy computes, in float64."""

import dataclasses
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from sumsq.formula.algebra import times, total
from sumsq.formula.arithmetic import parse_equation
from sumsq.formula.function_registry import (
    ArithmeticFunction,
    Differentiate,
    Evaluates,
    Parameter,
    Transform,
    Value,
    is_whole,
    option,
    whole_constant,
)
from sumsq.formula.rewriting import rewritten
from sumsq.formula.tree import Call, Name, Node, Number, Power, Product


class Elementary(Transform):
    def __init__(
        self, name: str, compute: Callable[..., np.ndarray], *aliases: str, **slopes: str
    ) -> None:
        """`slopes` names each operand, and gives the partial derivative by it."""
        self.name, self.aliases = name, aliases
        self.parameters = tuple(map(Parameter, slopes))
        self._compute, self._slopes = compute, slopes

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        return evaluator.rounded(self._compute, *map(evaluator.value, call.operands))

    def derivative(self, call: Call, of: Differentiate) -> Node:
        operands = dict(zip(self._slopes, call.operands, strict=True))

        def filled_in(node: Node) -> Node:
            return operands[node.name] if isinstance(node, Name) else node

        slopes = (parse_equation(f"slope = {text}")[1] for text in self._slopes.values())
        by_operand = zip(slopes, call.operands, strict=True)
        return total(*(("+", times(rewritten(f, filled_in), of(x))) for f, x in by_operand))


class Logarithm(Elementary):
    """log(x, 10) is log10(x)."""

    def __init__(self) -> None:
        super().__init__("log", np.log, "ln", x="1/x")
        self.parameters += (
            option("base", lambda base: isinstance(base, Fraction) and base > 0 and base != 1),
        )

    def expression(self, call: Call) -> Node:
        base, natural = call.constant("base"), dataclasses.replace(call, constants=())
        if not isinstance(base, Fraction):
            return call
        if base in (2, 10):
            return dataclasses.replace(natural, function=f"log{base}")
        return Product((("*", natural), ("/", Call("log", (Number(base),)))))


class Rounding(Elementary):
    """Halves go to the even neighbour, as in R and NumPy."""

    def __init__(self) -> None:
        super().__init__("round", np.round, x="0")
        digits = option(
            "digits",
            accepts=lambda digits: is_whole(digits) and abs(digits) <= 15,
            aliases=("decimals",),
            is_spelled_bare=True,
        )
        self.parameters += (digits,)

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        digits = whole_constant(call, "digits")
        rounded: Callable[..., Any] = partial(np.round, decimals=digits)
        return evaluator.rounded(rounded, evaluator.value(call.operands[0]))


class PowerOf(ArithmeticFunction):
    """NumPy's spellings of x^p."""

    def __init__(self, name: str, *aliases: str, exponent: int | None = None) -> None:
        self.name, self.aliases, self._exponent = name, aliases, exponent
        self.parameters = (Parameter("x"),) if exponent else (Parameter("x"), Parameter("p"))

    def expression(self, call: Call) -> Node:
        base = call.operands[0]
        exponent = Number(Fraction(self._exponent)) if self._exponent else call.operands[1]
        return base if exponent == Number(Fraction(1)) else Power(base, exponent)


ELEMENTARY = (
    Logarithm(),
    Elementary("log2", np.log2, x="1/(x * log(2))"),
    Elementary("log10", np.log10, x="1/(x * log(10))"),
    Elementary("log1p", np.log1p, x="1/(1 + x)"),
    Elementary("exp", np.exp, x="exp(x)"),
    Elementary("expm1", np.expm1, x="exp(x)"),
    Elementary("sqrt", np.sqrt, x="0.5/sqrt(x)"),
    Elementary("cbrt", np.cbrt, x="1/(3 * cbrt(x)^2)"),
    Elementary("abs", np.abs, "absolute", x="sign(x)"),
    Elementary("sin", np.sin, x="cos(x)"),
    Elementary("cos", np.cos, x="-sin(x)"),
    Elementary("tan", np.tan, x="1/cos(x)^2"),
    Elementary("asin", np.arcsin, "arcsin", x="1/sqrt(1 - x^2)"),
    Elementary("acos", np.arccos, "arccos", x="-1/sqrt(1 - x^2)"),
    Elementary("atan", np.arctan, "arctan", x="1/(1 + x^2)"),
    Elementary("sinh", np.sinh, x="cosh(x)"),
    Elementary("cosh", np.cosh, x="sinh(x)"),
    Elementary("tanh", np.tanh, x="1 - tanh(x)^2"),
    Elementary("asinh", np.arcsinh, "arcsinh", x="1/sqrt(1 + x^2)"),
    Elementary("atanh", np.arctanh, "arctanh", x="1/(1 - x^2)"),
    Elementary("sign", np.sign, x="0"),
    Elementary("floor", np.floor, x="0"),
    Elementary("ceiling", np.ceil, "ceil", x="0"),
    Elementary("trunc", np.trunc, "as.integer", "int", x="0"),
    Rounding(),
    Elementary("mod", np.mod, x="1", m="-floor(x/m)"),
    Elementary("floor_divide", np.floor_divide, x="0", m="0"),
    PowerOf("power", "pow"),
    PowerOf("square", exponent=2),
)
