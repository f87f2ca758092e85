"""The value of an expression on a batch: the rules for any precision, and plain floats."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Generic

import numpy as np

from sumsq.design.columns import floats_of, numbers_in
from sumsq.design.conditions import Conditions
from sumsq.formula.function_registry import Classifier, Coded, Value, transform_of
from sumsq.formula.inputs import defined
from sumsq.formula.tree import Call, Condition, Name, Node, Number, Power, Product, Sum
from sumsq.sources.base import Batch, Labels, Numbers, Use
from sumsq.sources.factorize import factorize
from sumsq.sources.times import on_the_clock


class BaseEvaluator(ABC, Generic[Value]):
    """Sums, products and whole powers are as exact as the subclass. The rest round to float64."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._known: dict[Node, Value] = {}

    def value(self, node: Node) -> Value:
        if (known := self._known.get(node)) is None:
            known = self._known[node] = self._evaluate(node)
        return known

    def product_of(self, nodes: Sequence[Node]) -> Value:
        return functools.reduce(self.multiply, map(self.value, nodes))

    def _evaluate(self, node: Node) -> Value:
        match node:
            case Name(name):
                return self.column(numbers_in(self.batch, name))
            case Number(number):
                return self.constant(number)
            case Call():
                return transform_of(node).evaluate(node, self)
            case Condition():
                return self.column(self.truth(node))
            case Sum(parts):
                signed = (
                    self.value(part) if sign == "+" else self.negate(self.value(part))
                    for sign, part in parts
                )
                return functools.reduce(self.add, signed)
            case Product(((_, first), *rest)):
                result = self.value(first)
                for sign, part in rest:
                    operation = self.multiply if sign == "*" else self.divide
                    result = operation(result, self.value(part))
                return result
            case Power(base, Number(exponent)) if exponent.denominator == 1 and exponent != 0:
                return self._whole_power(base, int(exponent))
            case Power(base, power):
                return self.rounded(np.power, self.value(base), self.value(power))
        raise AssertionError(node)

    def _whole_power(self, base: Node, exponent: int) -> Value:
        """By halving the exponent, so that x^2, ..., x^k take one product each."""

        def power(times: int) -> Node:
            return base if times == 1 else Power(base, Number(Fraction(times)))

        if exponent < 0:
            return self.divide(self.constant(Fraction(1)), self.value(power(-exponent)))
        if exponent == 1:
            return self.value(base)
        return self.product_of([power(exponent // 2), power(exponent - exponent // 2)])

    def rounded(self, function: Callable[..., np.ndarray], *operands: Value) -> Value:
        """A function computed in float64. It is not finite wherever an operand is not."""
        floats = [self.floats(operand) for operand in operands]
        with np.errstate(all="ignore"):
            result = function(*floats)
        for operand in floats:  # or exp(-inf), 1/inf and NaN^0 would pass for ordinary numbers
            np.copyto(result, operand, where=~np.isfinite(operand))
        return self.column(Numbers(result))

    @functools.cached_property
    def _conditions(self) -> Conditions:
        """They are decided in float64 at every precision, so that all passes agree on them."""
        plain = Evaluator(self.batch)
        return Conditions(self.batch, plain.value, plain.coded)

    def truth(self, node: Node) -> Numbers:
        """Booleans, with their gaps. A number is true unless it is 0."""
        with np.errstate(all="ignore"):
            return self._conditions.truth(node)

    def select(self, condition: Node, if_true: Node, if_false: Node) -> Value:
        truth = self.truth(condition)
        values = self.chosen(truth.values, if_true, if_false)
        if truth.missing is None or not truth.missing.any():
            return values
        return self.add(values, self.column(Numbers(np.zeros(self.batch.rows), truth.missing)))

    def of_dates(self, function: Callable[[np.ndarray], np.ndarray], column: Node) -> Value:
        name = defined(column)
        assert isinstance(name, Name)
        dates = numbers_in(self.batch, name.name)
        if not dates.ticks_per_day:  # every cell is missing
            return self.column(dates)
        return self.column(Numbers(function(on_the_clock(dates)), dates.missing))

    def coded(self, node: Node) -> Coded:
        """An expression as a category. A column must have been read as one."""
        node, columns = defined(node), self.batch.columns
        if isinstance(node, Call) and isinstance(function := transform_of(node), Classifier):
            return function.classify(node, self)
        if isinstance(node, Name):
            labels = columns.get((node.name, Use.CATEGORY)) or columns[node.name, Use.LABEL]
            assert isinstance(labels, Labels)
        elif isinstance(node, Condition):
            truth = self.truth(node)
            labels = factorize(truth.values, truth.missing)
        else:
            labels = factorize(self.floats(self.value(node)))
        return labels.codes, np.asarray(labels.levels, object).tolist()

    def constant(self, number: Fraction) -> Value:
        return self.column(Numbers(np.full(self.batch.rows, float(number))))

    def divide(self, a: Value, b: Value) -> Value:
        return self.rounded(np.divide, a, b)

    @abstractmethod
    def column(self, column: Numbers) -> Value: ...

    @abstractmethod
    def floats(self, a: Value) -> np.ndarray: ...

    @abstractmethod
    def chosen(self, rows: np.ndarray, a: Node, b: Node) -> Value:
        """`a` in some rows, and `b` in the others."""

    @abstractmethod
    def negate(self, a: Value) -> Value: ...

    @abstractmethod
    def add(self, a: Value, b: Value) -> Value: ...

    @abstractmethod
    def multiply(self, a: Value, b: Value) -> Value: ...


class Evaluator(BaseEvaluator[np.ndarray]):
    """In plain float64."""

    def column(self, column: Numbers) -> np.ndarray:
        return floats_of(column)

    def floats(self, a: np.ndarray) -> np.ndarray:
        return a

    def chosen(self, rows: np.ndarray, a: Node, b: Node) -> np.ndarray:
        return np.where(rows, self.value(a), self.value(b))

    def negate(self, a: np.ndarray) -> np.ndarray:
        return -a

    def add(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a + b

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a * b
