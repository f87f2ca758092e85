"""Formulas put together from their parts, and the rules that the parts must obey together."""

import dataclasses
from collections.abc import Iterable, Sequence

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.terms import TOO_MANY_TERMS
from sumsq.formula.tokens import shown
from sumsq.formula.tree import Factor, FixedEffect, Formula, Name, Term
from sumsq.formula.walk import names_in


def formula_of(
    response: str, predictors: Sequence[str], intercept: bool = True, absorb: Sequence[str] = ()
) -> Formula:
    """The formula of plain columns, however their names are spelled. Booleans are 0 and 1."""
    terms = tuple((column_factor(name),) for name in dict.fromkeys(predictors))
    # Without an intercept, a formula would give the first boolean a column for False as well.
    booleans: frozenset[Factor] | None = None if intercept else frozenset()
    formula = Formula(column_factor(response), terms, bool(intercept), booleans=booleans)
    return with_effects(formula, absorb) if absorb else checked(formula)


def column_factor(name: str) -> Factor:
    return Factor(Name(name), name)


def with_effects(formula: Formula, effects: Iterable[FixedEffect | str]) -> Formula:
    """Absorb further effects, or columns by name. The same cells twice are one effect."""
    by_cells: dict[frozenset[str], list[FixedEffect]] = {}
    for given in (*formula.absorbed, *effects):
        effect = FixedEffect((given,)) if isinstance(given, str) else given
        by_cells.setdefault(frozenset(effect.columns), []).append(effect)
    if not by_cells:
        return formula
    absorbed = tuple(map(_merged, by_cells.values()))
    return checked(
        dataclasses.replace(formula, absorbed=absorbed, intercept=False, booleans=frozenset())
    )


def _merged(repeats: list[FixedEffect]) -> FixedEffect:
    columns = dict.fromkeys(repeats[0].columns)
    slopes = dict.fromkeys(slope for effect in repeats for slope in effect.slopes)
    return FixedEffect(columns=tuple(columns), slopes=tuple(slopes))


def with_instruments(
    formula: Formula, instrumented: tuple[Term, ...], instruments: tuple[Term, ...]
) -> Formula:
    """Add instrumented terms to a formula whose terms are all exogenous."""
    exogenous_variables = list(map(_variables, formula.terms))
    instrument_variables = set(map(_variables, instruments))
    for term in instrumented:
        variables = _variables(term)
        for other, its_variables in zip(formula.terms, exogenous_variables, strict=True):
            if variables == its_variables:
                raise SumsqError(
                    f"'{_label(term)}' is instrumented, so it cannot be exogenous too. "
                    "Remove it from the terms before the first '|'."
                )
            if variables < its_variables:
                raise SumsqError(
                    f"'{_label(term)}' is instrumented, so '{_label(other)}' cannot be exogenous. "
                    "Instrument that too, as in y ~ x | p + p:x ~ z + z:x."
                )
        if variables in instrument_variables:
            raise SumsqError(
                f"'{_label(term)}' cannot be its own instrument. Remove it from the instruments, "
                "or if it is exogenous, move it before the first '|'."
            )
    exogenous = set(map(frozenset, formula.terms))
    excluded = tuple(term for term in instruments if frozenset(term) not in exogenous)
    if not excluded:
        raise SumsqError(
            f"There are too few instruments: 0 for {len(instrumented)} instrumented "
            f"{'term' if len(instrumented) == 1 else 'terms'}, since one that is also a predictor "
            "does not count. Add an instrument that is not among the predictors."
        )
    return dataclasses.replace(
        formula,
        terms=instrumented + formula.terms,
        instrumented=len(instrumented),
        instruments=excluded,
    )


def first_stage_formula(formula: Formula, response: Factor) -> Formula:
    """`response` on the exogenous terms and then the instruments, with the same effects."""
    return dataclasses.replace(
        formula,
        response=response,
        terms=formula.exogenous + formula.instruments,
        offsets=(),
        instrumented=0,
        instruments=(),
    )


def checked(formula: Formula) -> Formula:
    if len(formula.terms) + len(formula.instruments) > limits.DESIGN_COLUMNS:
        raise SumsqError(TOO_MANY_TERMS)
    if not (formula.terms or formula.has_constant):
        raise SumsqError("The model has nothing to fit. Add a predictor, or keep the intercept.")
    for response in formula.responses or (formula.response,):
        _refuse_response(response, formula.terms, "a predictor", "predictors")
    if formula.has_bar:
        _refuse_response(formula.response, formula.instruments, "an instrument", "instruments")
        for effect in formula.absorbed:
            factors = (*map(column_factor, effect.columns), *effect.slopes)
            _refuse_response(formula.response, [factors], "absorbed", "effects")
    return formula


def _refuse_response(response: Factor, terms: Iterable[Term], role: str, part: str) -> None:
    for term in terms:
        for factor in term:
            if factor.label == response.label and _variables([factor]) == _variables([response]):
                raise SumsqError(
                    f"'{shown(response.label)}' is the response, so it cannot be {role} too. "
                    f"Remove it from the {part}."
                )


def _variables(factors: Iterable[Factor]) -> frozenset[tuple[str, ...]]:
    """What factors measure, however they are coded: p, C(p) and the p of i(g, p) are alike."""
    return frozenset((factor.label, *names_in(factor.expression)) for factor in factors)


def _label(term: Term) -> str:
    return shown(":".join(factor.label for factor in term))
