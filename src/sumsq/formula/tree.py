"""Formulas as data. Sums and products are flat, so a tree is only as deep as its brackets."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

Scalar = str | bool | Fraction | float  # a float is only ever infinite
Constant = Scalar | tuple[Scalar, ...]  # an argument that is the same in every row: "b", c(1, 2)


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Lagged(Name):
    """A column so many periods earlier. Its source offers it under a name of its own."""

    column: str
    periods: int


@dataclass(frozen=True)
class Number:
    value: Fraction


@dataclass(frozen=True)
class Call:
    function: str  # its name in the registry, never an alias
    operands: tuple["Node", ...]
    constants: tuple[tuple[str, Constant], ...] = ()  # (keyword, value)
    learned: tuple[Fraction, ...] = ()  # its function's `statistics`, once a fit has found them

    def constant(self, keyword: str) -> Constant | None:
        return dict(self.constants).get(keyword)


@dataclass(frozen=True)
class Sum:
    parts: tuple[tuple[str, "Node"], ...]  # ("+" or "-", operand); one "-" part is a negation


@dataclass(frozen=True)
class Product:
    parts: tuple[tuple[str, "Node"], ...]  # ("*" or "/", operand); the first is "*"


@dataclass(frozen=True)
class Power:
    base: "Node"
    exponent: "Node"  # constant exponents are folded to a Number


@dataclass(frozen=True)
class Condition:
    """True, false or missing in each row: x > y, g == "a", g %in% c(1, 2), is.na(x), !a, a & b."""

    sign: str
    operands: tuple["Node", ...]
    listed: tuple[Scalar, ...] = ()  # the right side, where that is text or a list


Node = Name | Number | Call | Sum | Product | Power | Condition


@dataclass(frozen=True)
class Factor:
    """One variable of a term. Whether a bare name is a category is up to the data."""

    expression: Node
    label: str  # as coefficient names show it: x, x^2, log(x), I(a + b), and g for C(g)
    category: bool = False  # asked for by C(), factor() or i()
    references: tuple[Scalar, ...] = ()  # the levels of ref=; only i() may have several
    # The i() call that made it. Such a category drops its reference levels, if it has any, and
    # no other, whatever margins the model has.
    part_of: Call | None = None
    # relevel() made it. R takes a number there for a position, where C() takes it for a level.
    is_relevelled: bool = False
    order: tuple[Scalar, ...] = ()  # the levels of levels=
    contrasts: str | None = None  # "Sum", "Helmert" or "Poly"; None is treatment coding
    levels: tuple[Any, ...] = ()  # for `contrasts`, whose columns depend on them; a fit finds them

    def __hash__(self) -> int:
        return hash(self.label)  # much cheaper than the expression's


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class FixedEffect:
    """A level of its own, and any slopes, for each combination of some columns' values."""

    columns: tuple[str, ...]
    slopes: tuple[Factor, ...] = ()

    @property
    def label(self) -> str:
        return "^".join(self.columns)


@dataclass(frozen=True)
class Formula:
    """response ~ terms | absorbed | instrumented terms ~ instruments."""

    response: Factor
    terms: tuple[Term, ...]  # without the intercept: the instrumented ones, then in R's order
    intercept: bool = True  # False beside absorbed effects, which span the constant
    offsets: tuple[Factor, ...] = ()
    absorbed: tuple[FixedEffect, ...] = ()
    instrumented: int = 0  # how many of the terms
    instruments: tuple[Term, ...] = ()  # those that are not among the terms
    responses: tuple[Factor, ...] = ()  # those of cbind(), of which `response` is the first
    # What a fit has settled, so that data given to it later is read in the same way.
    categories: frozenset[Factor] = frozenset()  # even if later cells look like numbers
    booleans: frozenset[Factor] | None = None  # those with a column for False; None if unsettled
    is_fitted: bool = False  # if so, its arithmetic on dates is not questioned again

    @property
    def has_bar(self) -> bool:
        return bool(self.absorbed or self.instruments)

    @property
    def has_constant(self) -> bool:
        """An intercept, or absorbed effects, which hold one."""
        return self.intercept or bool(self.absorbed)

    @property
    def exogenous(self) -> tuple[Term, ...]:
        return self.terms[self.instrumented :]

    @property
    def slopes(self) -> list[Factor]:
        return [slope for effect in self.absorbed for slope in effect.slopes]

    @property
    def effect_columns(self) -> list[str]:
        return [name for effect in self.absorbed for name in effect.columns]

    def __hash__(self) -> int:
        return hash((self.response.label, len(self.terms)))  # for small caches, and cheap
