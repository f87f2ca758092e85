"""A first stage as a fit of its own formula, whose rows are those of the second stage."""

from sumsq.covariance import Solved
from sumsq.design.design import Design
from sumsq.design.reader import Reader
from sumsq.design.spec import Spec
from sumsq.errors import quiet
from sumsq.fitting.level_column import WithLevelColumn
from sumsq.formula import Factor, columns_of, first_stage_formula
from sumsq.formula.assembly import column_factor
from sumsq.formula.spelling import factor_of
from sumsq.formula.tree import Product
from sumsq.formula.walk import term_factors
from sumsq.inference.estimate import FittedParts
from sumsq.intake.options import Options
from sumsq.linalg import Cell
from sumsq.results.fit import Fit


def first_stage_fit(
    solved: Solved, column: int, parts: FittedParts, design: Design, options: Options
) -> Fit:
    """`solved` regresses one instrumented column, but has the whole model's spec and rows."""
    whole = solved.spec
    formula = first_stage_formula(whole.formula, _as_response(whole, column))
    levels = {f: whole.levels[f] for f in term_factors(formula) if f in whole.levels}
    spec = Spec(formula, levels, set(whole.times) & set(columns_of(formula)))
    if options.cov.errors_are_known:  # they are the response's, so here they are only weights
        options = options._replace(cov=Options().cov)
    with quiet():
        covariance = options.cov.estimate(solved._replace(spec=spec))

    unused = [name for name in columns_of(whole.formula) if name not in columns_of(formula)]
    roles = design.roles._replace(complete=tuple(unused))
    own_design = design.read_by(Reader(spec.formula, roles))
    if isinstance(cell := whole.plan_columns[column], Cell):
        name = whole.names[column]  # such as g[b], which the data has no column for
        own_design.source = WithLevelColumn(design.source, name, design.reader, cell)
    factorization = solved.factorization.of_columns(spec.columns)
    settings = options.settings(roles, design.library)
    return Fit(spec, factorization, covariance, settings, parts, own_design)


def _as_response(spec: Spec, column: int) -> Factor:
    if isinstance(spec.plan_columns[column], Cell):  # a level's, which no formula can say
        return column_factor(spec.names[column])
    pairs = zip(spec.formula.terms, spec.term_columns, strict=True)
    (term,) = (term for term, columns in pairs if column in columns)
    if len(term) == 1:
        return term[0]
    return factor_of(Product(tuple(("*", factor.expression) for factor in term)))
