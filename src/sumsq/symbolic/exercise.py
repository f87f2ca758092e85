"""All that a derivation needs from the rows: their exact sums, and what to call things."""

import itertools
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple, SupportsFloat

import numpy as np

from sumsq import limits
from sumsq.design.design import Design
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError
from sumsq.formula import Formula
from sumsq.linalg import Aliasing, ExactProblem
from sumsq.linalg.rational import regress_exactly


class Exercise(NamedTuple):
    spec: Spec
    roles: Roles
    unknowns: Sequence[str]  # one for each of the spec's columns
    gram: np.ndarray  # of Fractions; the response, less any offset, is the last column
    weight_sum: Fraction
    ridge: Fraction
    nobs: int
    dropped: int
    aliased: dict[int, list[int]]  # each column that earlier ones explain, and those columns
    snapped: bool  # some of them only within rounding, and `gram` takes that as exact


def require_few(unknowns: int) -> None:
    if unknowns > limits.DERIVE_UNKNOWNS:
        raise SumsqError(
            f"A derivation takes up to {limits.DERIVE_UNKNOWNS} unknowns, but this model has "
            f"{unknowns:,}. Use fewer terms or levels, or sumsq.fit with exact=True."
        )


def _refuse_bar(formula: Formula) -> None:
    if formula.instruments:
        raise SumsqError(
            "A derivation minimises the mean squared error, which two-stage least squares does "
            "not. Derive the first stage as a model of its own, or fit with exact=True for the "
            "fractions."
        )
    if formula.absorbed:
        raise SumsqError(
            "A derivation needs an unknown for each level, and absorbed effects have none. "
            "Write each effect as a term, as in y ~ x + C(firm)."
        )


def exercise_of(
    design: Design, ridge: SupportsFloat, unknowns: Sequence[str] | None = None
) -> Exercise:
    """Read an exact design. Unless they are named, the unknowns are b, and w or w1, w2, …."""
    _refuse_bar(design.formula)
    spec = design.survey()
    if not spec.names:
        raise SumsqError("The model has no unknowns. Add a predictor, or keep the intercept.")
    require_few(len(spec.names))
    problem = ExactProblem(spec, Aliasing.DROP, partial(design.exact_moments, spec), rational=True)
    factorization, moments = problem.solve_with_moments(ridge)
    kept = factorization.kept
    aliased = {j: factorization.explainers(j).tolist() for j in np.flatnonzero(~kept).tolist()}
    gram = _snapped(moments.gram, kept, aliased) if aliased else moments.gram
    return Exercise(
        spec=spec,
        roles=design.roles,
        unknowns=unknowns or _usual_unknowns(len(spec.names), spec.formula.intercept, design),
        gram=gram,
        weight_sum=moments.weight_sum,
        ridge=Fraction(str(ridge)),
        nobs=moments.nobs,
        dropped=moments.dropped,
        aliased=aliased,
        snapped=not np.array_equal(gram, moments.gram),
    )


def _usual_unknowns(count: int, intercept: bool, design: Design) -> list[str]:
    """b, and w or w1, w2, …, or the next letters if the model reads columns of those names."""
    read = [name for name, _ in design.reader.wanted]
    columns = {*read, *map(design.source.find, read)}

    def first_free(letters: str, endings: list[str]) -> list[str]:
        stems = (letter * length for length in itertools.count(1) for letter in letters)
        choices = ([stem + ending for ending in endings] for stem in stems)
        return next(names for names in choices if columns.isdisjoint(names))

    slopes = count - intercept
    numbers = [""] if slopes == 1 else [str(k + 1) for k in range(slopes)]
    return first_free("bcd", [""] * intercept) + first_free("wmak", numbers)


def _snapped(gram: np.ndarray, kept: np.ndarray, aliased: dict[int, list[int]]) -> np.ndarray:
    """The sums once each aliased column is replaced by the combination that explains it.

    Otherwise the equations would have one solution, made of the inputs' rounding errors.
    """
    recipes = np.zeros((len(gram), len(aliased)), object)
    recipes[np.flatnonzero(kept)] = regress_exactly(gram, kept, list(aliased))
    gram = gram.copy()
    for recipe, (j, others) in zip(recipes.T, aliased.items(), strict=True):
        gram[:, j] = gram[:, others] @ recipe[others]
        gram[j] = recipe[others] @ gram[others]
    return gram
