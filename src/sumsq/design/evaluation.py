"""The value of an expression on a batch, in plain floats. Subclasses carry more digits."""

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.formula.tree import Call, Name, Node, Number, Power, Product, Sum
from sumsq.sources.base import Batch, Numbers, Use


def numbers_in(batch: Batch, name: str) -> Numbers:
    column = batch.columns.get((name, Use.NUMBER)) or batch.columns[name, Use.AUTO]
    assert isinstance(column, Numbers)
    return column


def floats_of(column: Numbers) -> np.ndarray:
    values = column.values.astype(np.float64, copy=False)
    if column.ticks_per_day:
        values = values / column.ticks_per_day
    return values if column.missing is None else np.where(column.missing, np.nan, values)


class Evaluator:
    """Sums, products and whole powers are as exact as the subclass. The rest round to float64."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._known: dict[Node, Any] = {}

    def value(self, node: Node) -> Any:
        if (known := self._known.get(node)) is None:
            known = self._known[node] = self._evaluate(node)
        return known

    def product_of(self, nodes: Sequence[Node]) -> Any:
        return functools.reduce(self.multiply, map(self.value, nodes))

    def _evaluate(self, node: Node) -> Any:
        match node:
            case Name(name):
                return self.column(numbers_in(self.batch, name))
            case Number(number):
                return self.constant(number)
            case Call(function, argument):
                return self.rounded(getattr(np, function), self.value(argument))
            case Sum(parts):
                signed = (
                    self.value(part) if sign == "+" else self.negate(self.value(part))
                    for sign, part in parts
                )
                return functools.reduce(self.add, signed)
            case Product(((_, first), *rest)):
                result = self.value(first)
                for sign, part in rest:
                    result = (self.multiply if sign == "*" else self.divide)(
                        result, self.value(part)
                    )
                return result
            case Power(base, Number(exponent)) if exponent.denominator == 1 and exponent != 0:
                return self._whole_power(base, int(exponent))
            case Power(base, power):
                return self.rounded(np.power, self.value(base), self.value(power))
        raise AssertionError(node)

    def _whole_power(self, base: Node, exponent: int) -> Any:
        def power(times: int) -> Node:
            return base if times == 1 else Power(base, Number(Fraction(times)))

        if exponent < 0:
            return self.divide(self.constant(Fraction(1)), self.value(power(-exponent)))
        if exponent == 1:
            return self.value(base)
        return self.product_of([power(exponent // 2), power(exponent - exponent // 2)])

    def rounded(self, function: Callable[..., np.ndarray], *operands: Any) -> Any:
        floats = [self.floats(operand) for operand in operands]
        with np.errstate(all="ignore"):
            result = function(*floats)
        for operand in floats:  # or exp(-inf), 1/inf and NaN^0 would pass for ordinary numbers
            np.copyto(result, operand, where=~np.isfinite(operand))
        return self.column(Numbers(result))

    def constant(self, number: Fraction) -> Any:
        return self.column(Numbers(np.full(self.batch.rows, float(number))))

    def divide(self, a: Any, b: Any) -> Any:
        return self.rounded(np.divide, a, b)

    def column(self, column: Numbers) -> Any:
        return floats_of(column)

    def floats(self, a: Any) -> np.ndarray:
        return a

    def negate(self, a: Any) -> Any:
        return -a

    def add(self, a: Any, b: Any) -> Any:
        return a + b

    def multiply(self, a: Any, b: Any) -> Any:
        return a * b
