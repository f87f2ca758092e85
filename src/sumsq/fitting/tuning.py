"""Choosing a penalty by cross-validation, in the one pass that the fit itself takes."""

import dataclasses
from typing import NamedTuple

from sumsq.design.design import Design, no_rows
from sumsq.design.fold_moments import moments_by_fold
from sumsq.design.spec import Spec
from sumsq.errors import NoFit
from sumsq.estimators import Estimator
from sumsq.estimators.penalties import RULES
from sumsq.fitting import problems
from sumsq.inference.estimate import Tuning
from sumsq.intake.fold_option import folds_of
from sumsq.intake.options import Options
from sumsq.linalg import Moments, Penalty
from sumsq.linalg.penalty_choice import PenaltyChoice

_USUAL_FOLDS = 10


class FoldedProblem(NamedTuple):
    spec: Spec
    problem: PenaltyChoice  # of all the rows
    folds: list[Moments]


def folded_problem(design: Design, options: Options, spec: Spec | None = None) -> FoldedProblem:
    folds = _USUAL_FOLDS if options.folds is None else options.folds
    by_fold, observed = moments_by_fold(design, folds_of(design, folds, options.seed))
    parts = list(by_fold.values())
    if not parts:
        raise no_rows(0)
    moments = Moments.sum_of(parts)
    problems.require_rows(moments, design)
    parts = [part for part in parts if part.nobs]
    if len(parts) < 2:
        raise NoFit(
            "All the usable rows are in one fold, which leaves none to fit it from. "
            "Add rows, or give folds= two or more distinct labels."
        )
    spec = spec or problems.spec_of(observed, moments)
    problems.require_coefficients(spec)
    problem = design.problem(spec, moments, options.aliasing)
    return FoldedProblem(spec, PenaltyChoice(problem), parts)


def tuned(folded: FoldedProblem, options: Options) -> tuple[Estimator, Tuning]:
    """The estimator with a number in place of its rule, and how that was found."""
    ((name, rule),) = options.estimator.rules().items()
    choice = folded.problem
    others = Penalty(**options.estimator.options()).at(name, 0.0)
    values = choice.candidates(name, others)
    penalties = [others.at(name, value) for value in values]
    errors = choice.cross_validate(folded.folds, penalties)
    best = errors.best(values, RULES[rule].within_one_se)
    tuning = Tuning(name, rule, len(folded.folds), float(errors.mse[best]), best == len(values) - 1)
    return dataclasses.replace(options.estimator, **{name: values[best]}), tuning
