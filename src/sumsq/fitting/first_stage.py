"""A first stage as a fit of its own formula, whose rows are those of the second stage."""

from sumsq.covariance import Solved
from sumsq.design.design import Design
from sumsq.design.reader import Reader
from sumsq.design.spec import Spec
from sumsq.errors import quiet
from sumsq.fitting.model_column import WithModelColumn
from sumsq.formula import Factor, columns_of, first_stage_formula
from sumsq.formula.assembly import column_factor
from sumsq.formula.function_registry import Basis, is_call_of
from sumsq.formula.spelling import factor_of
from sumsq.formula.tree import Product, Term
from sumsq.formula.walk import term_factors
from sumsq.inference.estimate import FittedParts
from sumsq.intake.options import Options
from sumsq.results.fit import Fit


def first_stage_fit(
    solved: Solved, column: int, parts: FittedParts, design: Design, options: Options
) -> Fit:
    """`solved` regresses one instrumented column, but has the whole model's spec and rows."""
    whole = solved.spec
    formula = first_stage_formula(whole.formula, _as_response(whole, column))
    levels = {f: whole.levels[f] for f in term_factors(formula) if f in whole.levels}
    spec = Spec(formula, levels, set(whole.times) & set(columns_of(formula)), types=whole.types)
    if options.cov.errors_are_known:  # they are the response's, so here they are only weights
        options = options._replace(cov=Options().cov)
    with quiet():
        covariance = options.cov.estimate(solved._replace(spec=spec))

    roles = design.roles._replace(rows_of=whole.formula)
    own_design = design.read_by(Reader(spec.formula, roles))
    if not _is_whole_term(whole, column):
        name = whole.names[column]  # such as g[b], which the data has no column for
        own_design.source = WithModelColumn(
            design.source, name, design.reader, whole.plan_columns[column]
        )
    factorization = solved.factorization.of_columns(spec.columns)
    settings = options.settings(roles, design.library)
    return Fit(spec, factorization, covariance, settings, parts, own_design)


def _term_of(spec: Spec, column: int) -> Term:
    pairs = zip(spec.formula.terms, spec.term_columns, strict=True)
    return next(term for term, columns in pairs if column in columns)


def _is_whole_term(spec: Spec, column: int) -> bool:
    """Unlike the column of one level, or one of a spline's, which no formula can say."""
    term = _term_of(spec, column)
    return not any(f in spec.levels or is_call_of(f.expression, Basis) for f in term)


def _as_response(spec: Spec, column: int) -> Factor:
    if not _is_whole_term(spec, column):
        return column_factor(spec.names[column])
    term = _term_of(spec, column)
    if len(term) == 1:
        return term[0]
    return factor_of(Product(tuple(("*", factor.expression) for factor in term)))
