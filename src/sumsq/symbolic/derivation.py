"""The derivation that users hold."""

from functools import cached_property
from typing import Any

from sympy import QQ, Eq, Expr, Rational, Symbol

from sumsq.symbolic import media
from sumsq.symbolic.calculus import minimise
from sumsq.symbolic.matrices import MatrixForm, matrix_form
from sumsq.symbolic.notation import Block
from sumsq.symbolic.problem import Problem
from sumsq.symbolic.steps import steps_of
from sumsq.typeset import for_stdout


class Derivation:
    """A least-squares problem solved by calculus and by matrices. Print it to see the steps.

    Unknowns are keyed by name, in the order of a fit's coefficients: the intercept comes first.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._calculus = problem, minimise(problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivation, (self._problem,)

    def _by_name(self, values: Any) -> dict[str, Any]:
        return dict(zip(self._problem.unknowns, values, strict=True))

    @property
    def unknowns(self) -> dict[str, Symbol]:
        return self._by_name(self._calculus.loss.ring.symbols)

    @property
    def columns(self) -> dict[str, str]:
        """The column that each unknown multiplies."""
        return self._by_name(self._problem.spec.names)

    @cached_property
    def loss(self) -> Expr:
        """The mean squared error, with any ridge penalty, as a polynomial in the unknowns."""
        return self._calculus.loss.as_expr()

    @cached_property
    def gradient(self) -> dict[str, Expr]:
        """The partial derivative of the loss by each unknown."""
        return self._by_name(partial.as_expr() for partial in self._calculus.gradient)

    @cached_property
    def equations(self) -> list[Eq]:
        """Each partial derivative set to 0."""
        return [Eq(partial, 0, evaluate=False) for partial in self.gradient.values()]

    @cached_property
    def solution(self) -> dict[str, Rational]:
        """What solves the equations; if many do, the shortest, as the pseudo-inverse chooses."""
        return self._by_name(QQ.to_sympy(value.const()) for value in self._calculus.solution)

    @property
    def least_loss(self) -> Rational:
        """The loss at the solution."""
        return QQ.to_sympy(self._calculus.least)

    @cached_property
    def matrix(self) -> MatrixForm:
        """`XtX`, `Xty`, the (pseudo-)`inverse`, and the `solution` that they give."""
        return matrix_form(self._problem)

    @cached_property
    def _steps(self) -> list[Block]:
        return steps_of(self._problem, self._calculus, self.matrix)

    def __repr__(self) -> str:
        return for_stdout(media.as_text(self._steps))

    def to_markdown(self) -> str:
        """Markdown, with the mathematics between $$ signs."""
        return media.as_markdown(self._steps)

    def to_latex(self) -> str:
        """The body of a LaTeX document. It needs the package amsmath."""
        return media.as_latex(self._steps)

    def to_html(self) -> str:
        """An HTML fragment that needs no script, font or network."""
        return media.as_html(self._steps)

    # A notebook shows the first, and exports the second to PDF.
    _repr_html_ = to_html
    _repr_latex_ = to_latex
