"""The fit of a formula with parts after a bar: absorbed effects, instruments, or both."""

from sumsq.covariance import Solved
from sumsq.design.absorbed import AbsorbedDesign, absorb_effects
from sumsq.design.design import Design
from sumsq.design.spec import Spec
from sumsq.errors import NoFit, SumsqError, counted, listed, warn
from sumsq.fitting.first_stage import first_stage_fit
from sumsq.fitting.problems import problem_of, refuse_aliased
from sumsq.formula import Formula
from sumsq.inference.estimate import NO_PARTS, FittedParts
from sumsq.inference.fixed_effects import FittedEffects
from sumsq.inference.instruments import Instruments
from sumsq.intake.options import Options, conflict
from sumsq.linalg import ExactProblem, Factorization, RereadableProblem
from sumsq.linalg.two_stage import Stages, TwoStages
from sumsq.results.fit import Fit


def fit_multipart(design: Design, options: Options, spec: Spec | None) -> Fit:
    check_options(design.formula, options)
    problem: RereadableProblem | ExactProblem
    rows = design
    if design.formula.absorbed:
        spec, rows, problem = absorb_effects(design, spec, options.cov.needs_leverages)
    else:
        spec, problem = problem_of(design, options, spec)

    stages, instruments = _stages_of(spec), None
    if spec.formula.instruments:
        if not stages.instrumented:
            raise NoFit(
                "The instrumented terms have no columns, since a category among them has only "
                "one level. Remove them and their instruments."
            )
        two_stages, first_stages = TwoStages(problem, stages), {}
        _require_identified(spec, stages, two_stages)
        factorization = two_stages.second()
        for j, first in zip(stages.instrumented, two_stages.first, strict=True):
            parts = _effects(rows, first, [*stages.first_stage, j])
            solved = Solved(spec, first, rows)
            first_stages[spec.names[j]] = first_stage_fit(solved, j, parts, design, options)
        instruments = Instruments(first_stages, two_stages.reduced_form())
    else:
        factorization = options.estimator.solve(problem)
    if options.aliased == "raise":
        refuse_aliased(spec, factorization)

    covariance = options.cov.estimate(Solved(spec, factorization, rows))
    settings = options.settings(design.roles, design.library)
    parts = _effects(rows, factorization, stages.structural)._replace(instruments=instruments)
    return Fit(spec, factorization, covariance, settings, parts, design)


def check_options(formula: Formula, options: Options) -> None:
    part = "absorbed effects" if formula.absorbed else "instruments"
    if options.aliased == "pinv":
        reason = "only a plain least-squares solution has a minimum norm that means something"
        raise conflict('aliased="pinv"', part, reason)
    if options.exact and formula.absorbed:
        raise SumsqError(
            "exact=True conflicts with absorbed effects, which are found by iteration. Leave it "
            "out, since the default keeps 14 digits, or write each effect as a term, C(firm)."
        )
    estimator = options.estimator
    if formula.absorbed and (estimator.rules() or not estimator.is_quadratic):
        raise SumsqError(
            "Beside absorbed effects, the only penalty is ridge= with a number. For the lasso, "
            "standardize=, positive= or cross-validation, write each effect as a term, C(firm)."
        )
    if formula.instruments and not estimator.has_errors:
        reason = "a penalty brings back the bias that instruments remove"
        raise conflict(estimator.selecting_keyword, "instruments", reason)


def _stages_of(spec: Spec) -> Stages:
    instrumented = spec.instrumented
    others = [j for j in range(len(spec.with_instruments.names)) if j not in instrumented]
    return Stages(len(spec.names), instrumented, others)


def _require_identified(spec: Spec, stages: Stages, two_stages: TwoStages) -> None:
    names, kept = spec.with_instruments.names, two_stages.first[0].kept
    instrumented = [names[j] for j in stages.instrumented if two_stages.ols.kept[j]]
    idle = [
        names[j]
        for j, is_kept in zip(stages.first_stage, kept, strict=True)
        if j >= stages.predictors and not is_kept
    ]
    others = "the effects, " if spec.formula.absorbed else ""
    repeats = f"{listed(idle)}, which {others}the exogenous columns or other instruments explain"
    if two_stages.instruments < len(instrumented):
        uncounted = f" That leaves out {repeats}." if idle else ""
        raise NoFit(
            f"There are too few instruments: {two_stages.instruments} for "
            f"{counted(len(instrumented), 'instrumented column')} ({listed(instrumented)})."
            f"{uncounted} Add an instrument, or instrument fewer columns."
        )
    if unidentified := two_stages.unidentified():
        raise NoFit(
            f"The instruments do not identify {listed(names[j] for j in unidentified)}: they "
            "explain nothing of it that the other columns do not. Choose other instruments, or "
            "remove a predictor that it repeats."
        )
    if idle:
        warn(f"The first stage leaves out {repeats}. Remove it from the instruments.")


def _effects(rows: Design, factorization: Factorization, positions: list[int]) -> FittedParts:
    """The absorbed effects, if any, in the regression of the columns at `positions`."""
    if not isinstance(rows, AbsorbedDesign):
        return NO_PARTS
    return FittedParts(FittedEffects(rows, factorization, positions))
