"""The second route: the normal equations as matrices, and their (pseudo-)inverse."""

from typing import NamedTuple

import numpy as np
from sympy import QQ, ImmutableMatrix
from sympy.polys.matrices import DomainMatrix

from sumsq.document import render
from sumsq.document.elements import Document
from sumsq.document.maths import Upright
from sumsq.linalg.rational import with_ridge
from sumsq.symbolic import numerals
from sumsq.symbolic.calculus import rational
from sumsq.symbolic.exercise import Exercise
from sumsq.typeset import for_stdout


class MatrixForm(NamedTuple):
    """`solution` is `inverse * Xty`. Rows are in the order of the unknowns, the intercept first."""

    XtX: ImmutableMatrix  # with any weights, and any ridge on its diagonal
    Xty: ImmutableMatrix
    inverse: ImmutableMatrix  # the pseudo-inverse, unless `invertible`
    solution: ImmutableMatrix
    invertible: bool

    def _document(self) -> Document:
        named = {
            "XtX": self.XtX,
            "Xty": self.Xty,
            "inverse": self.inverse,
            "solution": self.solution,
        }
        matrices = [numerals.named_matrix(Upright(name), each) for name, each in named.items()]
        return Document("derivation", matrices)

    def __repr__(self) -> str:
        return for_stdout(render(self._document(), "text"))

    def _repr_html_(self) -> str:
        return render(self._document(), "html")

    def _repr_latex_(self) -> str:
        return render(self._document(), "latex")


def matrix_form(exercise: Exercise) -> MatrixForm:
    gram = with_ridge(exercise.gram, exercise.ridge, exercise.spec.formula.intercept)
    XtX, Xty = _matrix(gram[:-1, :-1]), _matrix(gram[:-1, -1:])
    if exercise.aliased:
        # If the rows of N span A's null space, F = (A + NᵀN)⁻¹ exists, and A⁺ = F A F.
        null = XtX.nullspace()
        filled = (XtX + null.transpose() * null).inv()
        inverse = filled * XtX * filled
    else:
        inverse = XtX.inv()
    return MatrixForm(
        XtX=_immutable(XtX),
        Xty=_immutable(Xty),
        inverse=_immutable(inverse),
        solution=_immutable(inverse * Xty),
        invertible=not exercise.aliased,
    )


def _immutable(matrix: DomainMatrix) -> ImmutableMatrix:
    return ImmutableMatrix(matrix.to_Matrix())


def _matrix(cells: np.ndarray) -> DomainMatrix:
    return DomainMatrix([list(map(rational, row)) for row in cells], cells.shape, QQ)
