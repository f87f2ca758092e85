"""What a function of the formula language is, and the table of all of them.

The functions themselves are in `functions/`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from sumsq.formula.tree import Call, Constant, Name, Node, Term

Value = TypeVar("Value")  # a column of floats, of double-doubles or of fractions


@dataclass(frozen=True)
class Parameter:
    """An expression is given by position. A constant may be given by keyword too."""

    name: str
    is_constant: bool = False
    keyword_only: bool = False
    takes_list: bool = False  # of constants, as c(1, 2) or [1, 2]
    required: bool = True
    accepts: Callable[[Node | Constant], bool] = lambda argument: True
    remedy: str | None = None  # for a wrong or missing argument; by default, the signature


def is_column(argument: Node | Constant) -> bool:
    return isinstance(argument, Name)


class Function:
    name: str  # as coefficient names and saved models spell it
    aliases: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = (Parameter("x"),)  # the expressions come first

    def signature(self) -> str:
        names = [f"{each.name}=…" if each.keyword_only else each.name for each in self.parameters]
        return f"{self.name}({', '.join(names)})"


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

    def rounded(self, function: Callable[..., np.ndarray], *operands: Value) -> Value: ...


class Transform(ArithmeticFunction):
    """Stays in the tree as a call, and is computed from the data, as log(x) is."""

    is_rounded = True  # to float64, even with exact=True
    needs_dates = False  # in each column that is an argument
    takes_text = False  # its columns give the numbers that their cells begin with, wherever used

    def expression(self, call: Call) -> Node:
        return call

    @abstractmethod
    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value: ...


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


def transform_names() -> list[str]:
    """Without their aliases."""
    names = (each.name for each in FUNCTIONS.values() if isinstance(each, Transform))
    return list(dict.fromkeys(names))
