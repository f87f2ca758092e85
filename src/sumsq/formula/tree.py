"""Formulas as data. Sums and products are flat, so a tree is only as deep as its brackets."""

from dataclasses import dataclass
from fractions import Fraction

FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Number:
    value: Fraction


@dataclass(frozen=True)
class Call:
    function: str  # one of FUNCTIONS
    argument: "Node"


@dataclass(frozen=True)
class Sum:
    parts: tuple[tuple[str, "Node"], ...]  # ("+" or "-", operand); one "-" part is a negation


@dataclass(frozen=True)
class Days(Sum):
    """days(d, since="2022-01-01"): a column of dates less that date's count of days."""

    since: str


@dataclass(frozen=True)
class Product:
    parts: tuple[tuple[str, "Node"], ...]  # ("*" or "/", operand); the first is "*"


@dataclass(frozen=True)
class Power:
    base: "Node"
    exponent: "Node"  # constant exponents are folded to a Number


Node = Name | Number | Call | Sum | Product | Power


@dataclass(frozen=True)
class Factor:
    """One variable of a term. Whether a bare name is a category is up to the data."""

    expression: Node
    label: str  # as coefficient names show it: x, x^2, log(x), I(a + b), and g for C(g)
    category: bool = False  # asked for by C() or factor()
    reference: str | Fraction | None = None  # the baseline level of C(g, ref=...)

    def __hash__(self) -> int:
        return hash(self.label)  # much cheaper than the expression's


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    response: Factor
    terms: tuple[Term, ...]  # in R's order, without the intercept
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    # What a fit has settled, so that data given to it later is read in the same way.
    categories: frozenset[Factor] = frozenset()  # whatever their cells spell
    booleans: frozenset[Factor] | None = None  # coded by level; None leaves it to the data
    is_fitted: bool = False  # its arithmetic has been accepted, by this release or an earlier one
