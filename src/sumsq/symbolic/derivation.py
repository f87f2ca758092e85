"""The derivation that users hold."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeVar

from sympy import QQ, Eq, Expr, Rational, Symbol

from sumsq.design.design import Design
from sumsq.design.reader import Reader
from sumsq.document import render
from sumsq.document.elements import DisplayMath, Document
from sumsq.document.maths import variable
from sumsq.errors import SumsqError
from sumsq.symbolic import numerals
from sumsq.symbolic.by_name import ByName, TypesetByName
from sumsq.symbolic.calculus import minimise
from sumsq.symbolic.exercise import Exercise, exercise_of
from sumsq.symbolic.matrices import MatrixForm, matrix_form
from sumsq.symbolic.steps import gradient_lines, steps_of
from sumsq.typeset import for_stdout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sumsq.results.fit import Fit

T = TypeVar("T")


class Derivation:
    """A least-squares problem solved by calculus and by matrices. Print it to see the steps.

    Unknowns are keyed by name, in the order of a fit's coefficients: the intercept comes first.
    A SymPy symbol of that name serves as a key too, whatever its assumptions.
    """

    def __init__(self, exercise: Exercise, as_fit: Callable[[], "Fit"] | None = None) -> None:
        self._exercise = exercise
        self._as_fit = as_fit  # which holds the rows, and so is not pickled
        self._calculus = minimise(exercise)

    def __reduce__(self) -> tuple[type["Derivation"], tuple[Exercise]]:
        return Derivation, (self._exercise,)

    def _by_name(self, values: Iterable[T]) -> ByName[T]:
        return ByName(zip(self._exercise.unknowns, values, strict=True))

    @property
    def unknowns(self) -> ByName[Symbol]:
        """The symbols that `loss` is written in, for use with `diff` and `solve`."""
        return self._by_name(self._calculus.loss.ring.symbols)

    @property
    def columns(self) -> ByName[str]:
        """The column that each unknown multiplies."""
        return self._by_name(self._exercise.spec.names)

    @cached_property
    def loss(self) -> Expr:
        """The mean squared error, with any ridge penalty, as a polynomial in the unknowns."""
        return self._calculus.loss.as_expr()

    @cached_property
    def gradient(self) -> TypesetByName[Expr]:
        """The partial derivative of the loss by each unknown."""
        partials = self._by_name(partial.as_expr() for partial in self._calculus.gradient)
        return TypesetByName(partials, gradient_lines(self._exercise, self._calculus))

    @cached_property
    def equations(self) -> list[Eq]:
        """Each partial derivative set to 0."""
        return [Eq(partial, 0, evaluate=False) for partial in self.gradient.values()]

    @cached_property
    def solution(self) -> TypesetByName[Rational]:
        """What solves the equations; if many do, the shortest, as the pseudo-inverse chooses."""
        values = self._by_name(QQ.to_sympy(value.const()) for value in self._calculus.solution)
        lines = [DisplayMath([variable(name), *numerals.answer(values[name])]) for name in values]
        return TypesetByName(values, lines)

    @property
    def least_loss(self) -> Rational:
        """The loss at the solution."""
        return QQ.to_sympy(self._calculus.least_loss)

    @cached_property
    def matrix(self) -> MatrixForm:
        """`XtX`, `Xty`, the (pseudo-)`inverse`, and the `solution` that they give."""
        return matrix_form(self._exercise)

    @cached_property
    def _steps(self) -> Document:
        return steps_of(self._exercise, self._calculus, self.matrix)

    def plot(self, *arguments: Any, **options: Any) -> "Figure":
        """The points with the line that was derived. It takes the options of `Fit.plot`."""
        if self._as_fit is None:
            raise SumsqError(
                "A derivation pickles without its rows, which a plot needs. Derive it again."
            )
        return self._as_fit().plot(*arguments, **options)

    def __repr__(self) -> str:
        return for_stdout(render(self._steps, "text"))

    def to_markdown(self) -> str:
        """Markdown, with the mathematics between $$ signs."""
        return render(self._steps, "markdown")

    def to_latex(self) -> str:
        """The body of a LaTeX document. It needs the package amsmath."""
        return render(self._steps, "latex")

    def to_html(self) -> str:
        """An HTML fragment that needs no script, font or network."""
        return render(self._steps, "html")

    # A notebook shows the first, and exports the second to PDF.
    _repr_html_ = to_html
    _repr_latex_ = to_latex


def derive_design(design: Design, ridge: SupportsFloat = 0) -> Derivation:
    """The derivation for a fit's own rows. It repeats none of the fit's warnings."""
    reader = Reader(design.reader.formula, design.roles._replace(exact=True))
    return Derivation(exercise_of(Design(reader, design.source, design.threads), ridge))
