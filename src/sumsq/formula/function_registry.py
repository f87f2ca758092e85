"""What a function of the formula language is, and the table of all of them.

The functions themselves are in `functions/`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, Protocol, TypeGuard, TypeVar

import numpy as np

from sumsq.errors import SumsqError
from sumsq.formula.tokens import Cursor
from sumsq.formula.tree import Call, Constant, Name, Node, Term

Value = TypeVar("Value")  # a column of floats, of double-doubles or of fractions
Coded = tuple[np.ndarray, Sequence[Any]]  # each row's place among some levels, or -1; and those
Statistic = Literal["mean", "sd"] | float  # a float is the quantile at that probability
ReadAs = Literal["number", "leading", "category", "label", "auto"]  # as a source's `Use`
Differentiate = Callable[[Node], Node]


@dataclass(frozen=True)
class Parameter:
    """An expression is given by position. A constant may be given by keyword too."""

    name: str
    is_constant: bool = False
    keyword_only: bool = False
    takes_list: bool = False  # of constants, as c(1, 2), [1, 2] or 1:3
    required: bool = True
    accepts: Callable[[Node | Constant], bool] = lambda argument: True
    remedy: str | None = None  # for a wrong or missing argument; by default, the signature
    aliases: tuple[str, ...] = ()
    is_spelled_bare: bool = False  # a constant that names show without its keyword: lag(x, 2)
    is_category: bool = False  # an expression that may be wrapped in factor()
    is_quoted_column: bool = False  # text that names a column
    repeats: bool = False  # an expression that any number of others may follow
    # For a constant with a grammar of its own. It is given the way to read an expression.
    read: Callable[[Cursor, Callable[[], Node]], Constant | None] | None = None


def option(name: str, accepts: Callable[[Any], bool], **more: Any) -> Parameter:
    """A constant that may be left out."""
    return Parameter(name, is_constant=True, required=False, accepts=accepts, **more)


def is_flag(argument: object) -> bool:
    return isinstance(argument, bool)


def is_whole(argument: object) -> TypeGuard[Fraction]:
    return isinstance(argument, Fraction) and argument.denominator == 1


def listed_in(constant: object) -> tuple[Any, ...]:
    """The items of a list. A single constant is a list of one, and None an empty one."""
    if constant is None:
        return ()
    return constant if isinstance(constant, tuple) else (constant,)


def whole_constant(call: Call, keyword: str, default: int = 0) -> int:
    """An argument that has been accepted as a whole number, or as a flag, which gives 0 or 1."""
    value = call.constant(keyword)
    return int(value) if isinstance(value, Fraction | bool) else default


def is_column(argument: Node | Constant) -> bool:
    return isinstance(argument, Name)


class Function:
    name: str  # as coefficient names and saved models spell it
    aliases: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = (Parameter("x"),)  # the expressions come first
    takes_condition = False  # so an unknown keyword, as in I(x = 1), is likely meant as ==

    def signature(self) -> str:
        names = [f"{each.name}=…" if each.keyword_only else each.name for each in self.parameters]
        return f"{self.name}({', '.join(names)})"

    def objection(self, call: Call) -> str | None:
        """A message for arguments that are each right, but wrong together."""
        return None


class TermFunction(Function, ABC):
    """Stands for terms of the model, as poly(x, 3) does, so it cannot be used in arithmetic."""

    is_offset = False  # its terms have a coefficient of 1, and so make no columns

    @abstractmethod
    def terms(self, call: Call) -> Iterable[Term]:
        """Where a term has several factors, each is `part_of` the call, which spells them all."""


class ArithmeticFunction(Function, ABC):
    """Stands for one number in each row."""

    @abstractmethod
    def expression(self, call: Call) -> Node:
        """What takes the call's place in the tree."""


class Evaluates(Protocol[Value]):
    """What a transform may ask of an evaluator, whichever precision that works in."""

    def value(self, node: Node) -> Value: ...

    def floats(self, a: Value) -> np.ndarray: ...

    def rounded(self, function: Callable[..., np.ndarray], *operands: Value) -> Value: ...

    def select(self, condition: Node, if_true: Node, if_false: Node) -> Value: ...

    def of_dates(self, function: Callable[[np.ndarray], np.ndarray], column: Node) -> Value:
        """Whole numbers from a column's datetime64 values, as clocks in its zone show them."""

    def coded(self, node: Node) -> Coded: ...


class Transform(ArithmeticFunction):
    """Stays in the tree as a call, and is computed from the data, as log(x) is."""

    is_rounded = True  # to float64, even with exact=True
    needs_dates = False  # in each column that is an argument
    reads: ReadAs = "number"  # each column that is an argument
    fills_gaps = False  # it may have a value where an argument is missing

    def expression(self, call: Call) -> Node:
        return call

    def statistics(self, call: Call) -> tuple[Statistic, ...]:
        """What it learns of its first argument at the fit. They become `call.learned`."""
        return ()

    def as_terms(self, call: Call) -> list[Call]:
        """The calls that it stands for among the terms, as lag(x, 1:3) does for three."""
        return [call]

    @abstractmethod
    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value: ...

    def derivative(self, call: Call, of: Differentiate) -> Node:
        """`of` gives the derivative of any other expression."""
        raise SumsqError(f"{self.name}() has no derivative. Compare predictions instead.")


class Abbreviation(Transform):
    """A name for some arithmetic, as diff(x) is for x - lag(x)."""

    is_rounded = False

    @abstractmethod
    def definition(self, call: Call) -> Node:
        """Before it has `learned`, any expression that is missing in the same rows will do."""

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        return evaluator.value(self.definition(call))

    def derivative(self, call: Call, of: Differentiate) -> Node:
        return of(self.definition(call))


class Basis(Transform):
    """One term of several columns, as a spline is."""

    @abstractmethod
    def columns(self, call: Call) -> list[Call]: ...


class Classifier(Transform):
    """Gives each row a level, as cut(x, 3) does."""

    is_rounded = False

    @abstractmethod
    def classify(self, call: Call, evaluator: Evaluates[Value]) -> Coded: ...

    @abstractmethod
    def in_order(self, call: Call, levels: Iterable[str]) -> list[str]: ...

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        raise SumsqError(f"{self.name}() makes a category. Use it as a term, not in arithmetic.")


FUNCTIONS: dict[str, Function] = {}  # by name, and by each alias


def register(*functions: Function) -> None:
    for function in functions:
        for name in (function.name, *function.aliases):
            assert name not in FUNCTIONS, f"two functions are named {name}"
            FUNCTIONS[name] = function


def transform_of(call: Call) -> Transform:
    """The function of a call in a tree."""
    function = FUNCTIONS[call.function]
    assert isinstance(function, Transform)
    return function


def numeric_columns(node: Node) -> Sequence[Node]:
    """The columns of a numeric factor: several for a basis, and otherwise the expression itself."""
    if isinstance(node, Call) and isinstance(function := transform_of(node), Basis):
        return function.columns(node)
    return (node,)


def function_named(name: str) -> Function | None:
    """With or without a package, as in np.log and splines::ns."""
    bare = name.rpartition("::")[2].removeprefix("np.").removeprefix("numpy.").removeprefix("math.")
    return FUNCTIONS.get(name) or FUNCTIONS.get(bare)


def is_call_of(node: Node, kind: type[Function]) -> bool:
    return isinstance(node, Call) and isinstance(FUNCTIONS[node.function], kind)
