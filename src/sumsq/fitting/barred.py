"""The way through for a formula with a bar: absorbed effects, instruments, or both."""

from typing import NamedTuple

from sumsq.covariance import Solved
from sumsq.design.absorbed import AbsorbedDesign, absorb_effects
from sumsq.design.design import Design
from sumsq.design.reader import Reader
from sumsq.design.spec import Spec
from sumsq.errors import NoFit, SumsqError, counted, listed, quiet, warn
from sumsq.fitting.level_column import WithLevelColumn
from sumsq.fitting.problems import problem_of, refuse_aliased
from sumsq.formula import Factor, Formula, columns_of, first_stage_formula
from sumsq.formula.assembly import column_factor
from sumsq.formula.spelling import factor_of
from sumsq.formula.tree import Product
from sumsq.formula.walk import term_factors
from sumsq.inference.estimate import BarParts
from sumsq.inference.fixed_effects import FittedEffects
from sumsq.inference.instruments import Instruments
from sumsq.intake.options import Options, conflict
from sumsq.linalg import Cell, ExactProblem, Factorization, RereadableProblem
from sumsq.linalg.two_stage import Stages, TwoStages
from sumsq.results.fit import Fit


def fit_barred(design: Design, options: Options, spec: Spec | None) -> Fit:
    check_options(design.formula, options)
    problem: RereadableProblem | ExactProblem
    rows = design
    if design.formula.absorbed:
        spec, rows, problem = absorb_effects(design, spec, options.cov.needs_leverages)
    else:
        spec, problem = problem_of(design, options, spec)
    model = _Model(spec, design, rows, options)

    stages, instruments = _stages_of(spec), None
    if spec.formula.instruments:
        two_stages = TwoStages(problem, stages)
        _require_identified(spec, stages, two_stages)
        factorization = two_stages.second()
        first_stages = {
            spec.names[j]: model.first_stage(j, first, [*stages.first_stage, j])
            for j, first in zip(stages.instrumented, two_stages.first, strict=True)
        }
        instruments = Instruments(first_stages, two_stages.reduced_form())
    else:
        factorization = options.estimator.solve(problem)
    if options.aliased == "raise":
        refuse_aliased(spec, factorization)

    covariance = options.cov.estimate(Solved(spec, factorization, rows))
    settings = options.settings(design.roles, design.library)
    parts = BarParts(model.effects(factorization, stages.structural), instruments)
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
    if formula.instruments and not options.estimator.has_errors:
        reason = "a penalty brings back the bias that instruments remove"
        raise conflict(options.estimator.selecting_keyword, "instruments", reason)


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


class _Model(NamedTuple):
    spec: Spec
    design: Design  # as it was given
    rows: Design  # with any effects swept out
    options: Options

    def effects(self, factorization: Factorization, positions: list[int]) -> FittedEffects | None:
        if not isinstance(self.rows, AbsorbedDesign):
            return None
        count = len(self.rows.spec.columns)
        return FittedEffects(self.rows, factorization, [j % count for j in positions])

    def first_stage(self, column: int, factorization: Factorization, positions: list[int]) -> Fit:
        """A fit with a formula of its own, whose rows are those of the second stage."""
        whole = self.spec.formula
        formula = first_stage_formula(whole, self._as_response(column))
        levels = {f: self.spec.levels[f] for f in term_factors(formula) if f in self.spec.levels}
        spec = Spec(formula, levels, set(self.spec.times) & set(columns_of(formula)))
        options = self.options
        if options.cov.errors_are_known:  # they are the response's, so here they are only weights
            options = options._replace(cov=Options().cov)
        with quiet():
            covariance = options.cov.estimate(Solved(spec, factorization, self.rows))

        complete = tuple(name for name in columns_of(whole) if name not in columns_of(formula))
        roles = self.design.roles._replace(complete=complete)
        design = self.design.read_by(Reader(spec.formula, roles))
        if isinstance(cell := self.spec.plan_columns[column], Cell):
            name = self.spec.names[column]  # such as g[b], which the data has no column for
            design.source = WithLevelColumn(design.source, name, self.design.reader, cell)
        settings = options.settings(roles, self.design.library)
        parts = BarParts(self.effects(factorization, positions))
        return Fit(
            spec, factorization.of_columns(spec.columns), covariance, settings, parts, design
        )

    def _as_response(self, column: int) -> Factor:
        if isinstance(self.spec.plan_columns[column], Cell):  # a level's, which no formula can say
            return column_factor(self.spec.names[column])
        pairs = zip(self.spec.formula.terms, self.spec.term_columns, strict=True)
        (term,) = (term for term, columns in pairs if column in columns)
        if len(term) == 1:
            return term[0]
        return factor_of(Product(tuple(("*", factor.expression) for factor in term)))
