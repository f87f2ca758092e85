"""The second route: the normal equations as matrices, and their (pseudo-)inverse."""

from typing import NamedTuple

import numpy as np
from sympy import QQ, ImmutableMatrix
from sympy.polys.matrices import DomainMatrix

from sumsq.numerics.exact_solver import with_ridge
from sumsq.symbolic import media, numerals
from sumsq.symbolic.calculus import rational
from sumsq.symbolic.notation import words
from sumsq.symbolic.problem import Problem
from sumsq.typeset import for_stdout


class MatrixForm(NamedTuple):
    """`solution` is `inverse * Xty`. Rows are in the order of the unknowns, the intercept first."""

    XtX: ImmutableMatrix  # with any weights, and any ridge on its diagonal
    Xty: ImmutableMatrix
    inverse: ImmutableMatrix  # the pseudo-inverse, unless `invertible`
    solution: ImmutableMatrix
    invertible: bool

    def __repr__(self) -> str:
        names = ("XtX", "Xty", "inverse", "solution")
        return for_stdout(
            media.as_text([numerals.grid(words(name), getattr(self, name)) for name in names])
        )


def matrix_form(problem: Problem) -> MatrixForm:
    gram = with_ridge(problem.gram, problem.ridge, problem.spec.formula.intercept)
    XtX, Xty = _matrix(gram[:-1, :-1]), _matrix(gram[:-1, -1:])
    if problem.aliased:
        # Filling in the null space makes the matrix invertible, and the product empties it again.
        null = XtX.nullspace()
        filled = (XtX + null.transpose() * null).inv()
        inverse = filled * XtX * filled
    else:
        inverse = XtX.inv()
    parts = [ImmutableMatrix(each.to_Matrix()) for each in (XtX, Xty, inverse, inverse * Xty)]
    return MatrixForm._make([*parts, not problem.aliased])


def _matrix(cells: np.ndarray) -> DomainMatrix:
    return DomainMatrix([list(map(rational, row)) for row in cells], cells.shape, QQ)
