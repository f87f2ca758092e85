"""`sumsq.derive`: from a call to a derivation."""

from functools import partial
from typing import Any

from sumsq.design.design import Design
from sumsq.errors import SumsqError, dropped_rows, pass_on, unknown_name, warn
from sumsq.estimators.penalties import is_rule
from sumsq.fitting.pipeline import fit_problem
from sumsq.intake import inputs
from sumsq.intake.options import Options, option_names
from sumsq.linalg import ExactProblem
from sumsq.results.fit import Fit
from sumsq.symbolic.derivation import Derivation
from sumsq.symbolic.equation import equation_model, is_equation
from sumsq.symbolic.exercise import Exercise, exercise_of

_KEYWORDS = ("weights", "where", "intercept", "ridge", "missing", "threads")


def derive(
    X: Any = None, y: Any = None, *, formula: str | None = None, data: Any = None, **options: Any
) -> Derivation:
    """Differentiate the mean squared error and solve, exactly, keeping every step.

    Call it as `derive(X, y)`, `derive("y ~ x", data)` or `derive("y = a*x**2 + b", data)`. In an
    equation, the names that are not columns are the unknowns. `weights`, `where`,
    `intercept`, `ridge`, `missing` and `threads` mean what they do in `sumsq.fit`.
    """
    if formula is not None or data is not None:
        X, y = inputs.by_keyword(X, y, formula, data)
    chosen, unknowns = _options(options), None
    if isinstance(X, str) and is_equation(X):
        if not chosen.intercept:
            raise SumsqError(
                "intercept=False applies to X, y. In an equation, leave the constant out."
            )
        source = inputs.open_source(y)
        model, unknowns = equation_model(X, source)
    else:
        model, source = inputs.model_of(X, y, chosen)
    design = inputs.design_of(model, source, chosen)
    exercise = exercise_of(design, chosen.estimator.quadratic_penalty, unknowns)
    pass_on(design.notes())
    if exercise.dropped:
        warn(f'{dropped_rows(exercise.dropped)} Pass missing="raise" to find such rows.')
    return Derivation(exercise, partial(_as_fit, exercise, design, chosen))


def _as_fit(exercise: Exercise, design: Design, options: Options) -> Fit:
    """The same solution as a fit, which can draw itself and its confidence band."""
    design.require_unchanged()
    spec, options = exercise.spec, options._replace(aliased="pinv")
    moments = partial(design.exact_moments, spec)
    problem = ExactProblem(spec, options.aliasing, moments, rational=True)
    return fit_problem(spec, problem, design, options)


def _options(keywords: dict[str, Any]) -> Options:
    for name in keywords.keys() - _KEYWORDS:
        if name not in option_names():
            raise unknown_name(name, _KEYWORDS, "option")
        raise SumsqError(
            f"derive does not take {name}=, only {', '.join(_KEYWORDS)}. "
            "Leave it out, or use sumsq.fit."
        )
    if is_rule(keywords.get("ridge")):
        raise SumsqError("derive needs ridge= as a number. sumsq.fit can choose one, as fit.ridge.")
    return Options.of(keywords | {"exact": True})
