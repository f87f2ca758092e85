"""What a reader of the summary must know to take its numbers rightly, in plain words."""

import math
from collections.abc import Iterator

from sumsq.design.roles import described
from sumsq.errors import counted, dropped_rows, listed
from sumsq.estimators.penalties import RULES
from sumsq.formula.contrasts import CONTRASTS
from sumsq.formula.function_registry import Abbreviation, transform_of
from sumsq.formula.rewriting import learning_calls
from sumsq.formula.spelling import factor_text, spell
from sumsq.formula.tree import Number
from sumsq.formula.walk import factors_of, rounded_in
from sumsq.inference.estimate import Estimate
from sumsq.linalg import PROMISED_DIGITS, Weighting
from sumsq.views import remarks

_MOST_BASELINES = _MOST_LEARNED = 8  # that each get a sentence


def notes_on(estimate: Estimate) -> list[str]:
    topics = (
        _rows,
        _instruments,
        _effects,
        _columns,
        _learned,
        _baselines,
        _errors,
        _statistics,
        _accuracy,
    )
    return [sentence for topic in topics for sentence in topic(estimate)]


def _rows(estimate: Estimate) -> Iterator[str]:
    roles = estimate.settings.roles
    if roles.where is not None:
        yield f"The rows are chosen by {described(spell(roles.where))}."
    if estimate.dropped_rows:
        yield dropped_rows(estimate.dropped_rows)
    if count := estimate.singletons:
        yield (
            f"{counted(count, 'singleton')} {'was' if count == 1 else 'were'} dropped: a row alone "
            "at a level of an effect is fitted exactly, and says nothing of the coefficients."
        )
    if roles.weights and roles.weighting is Weighting.WEIGHTS:
        yield f"Rows are weighted by {described(roles.weights)}; a row of weight 0 counts nowhere."


def _instruments(estimate: Estimate) -> Iterator[str]:
    if estimate.parts.instruments:
        from sumsq.views.instrument_notes import notes_on_instruments

        yield from notes_on_instruments(estimate, estimate.parts.instruments)


def _effects(estimate: Estimate) -> Iterator[str]:
    if (effects := estimate.parts.effects) is None:
        return
    if not estimate.names:
        yield "The model is its effects alone. effects() (--effects) gives their values."
    elif math.isnan(estimate.r2_within):
        yield "The effects explain the whole response, so the within R-squared is undefined."
    elif estimate.df_model and estimate.settings.estimator.has_errors:
        yield "The within R-squared and F measure what the terms add to the effects."
    if not effects.counts.rank_is_exact:
        yield (
            "The count of the effects' degrees of freedom is cautious: among so many levels, some "
            "that others make redundant may be counted. So df may be too low, and errors that "
            "depend on it too large, but never the reverse."
        )


def _columns(estimate: Estimate) -> Iterator[str]:
    spec, settings = estimate.spec, estimate.settings
    if estimate.aliased:
        is_minimum_norm = settings.aliased == "pinv"
        outcome = (
            "Many sets of coefficients fit equally well: these are the pseudo-inverse's, "
            "the minimum-norm solution."
            if is_minimum_norm
            else "An aliased column is left out, and its coefficient is NaN."
        )
        dependent = remarks.dependent_terms(spec, estimate.factorization, is_minimum_norm)
        yield " ".join([remarks.aliased_columns(spec, estimate.factorization), outcome, *dependent])
    if settings.blank:
        blank = listed(spec.names[j] for j in settings.blank)
        yield f"The rows of this fit lack a level that {blank} would need, so NaN is shown."
    yield from remarks.single_levels(spec)
    if spec.times:
        yield (
            f"Dates and times in {listed(spec.times)} count days since 1970-01-01 UTC, "
            "and durations count days."
        )


def _learned(estimate: Estimate) -> Iterator[str]:
    formula, step = estimate.spec.formula, estimate.settings.roles.time_step
    for call in learning_calls(f.expression for f in factors_of(formula))[:_MOST_LEARNED]:
        function = transform_of(call)
        statistics = function.statistics(call)
        values = [f"{float(value):.6g}" for value in call.learned]
        if len(values) > 1 and isinstance(statistics[0], float):
            between = f", with knots at {', '.join(values[1:-1])}" if values[1:-1] else ""
            yield f"{spell(call)} spans {values[0]} to {values[-1]}{between}."
        elif isinstance(function, Abbreviation) and isinstance(function.definition(call), Number):
            yield f"{spell(call)} is {values[0]}."
        else:
            named = (f"the {name} {value}" for name, value in zip(statistics, values, strict=True))
            yield f"{spell(call)} uses {' and '.join(named)}."
    if step and (step.size != 1 or step.skips_weekends):
        size = "one weekday" if step.skips_weekends else f"{step.size:.4g}"
        yield f"For lags, a period of {described(str(estimate.settings.roles.order))} is {size}."


def _baselines(estimate: Estimate) -> Iterator[str]:
    spec = estimate.spec
    compared = dict.fromkeys(
        factor
        for term, contrasts in zip(spec.formula.terms, spec.contrasts, strict=True)
        for factor, contrast in zip(term, contrasts, strict=True)
        if contrast and len(spec.levels.get(factor, ())) > 1
    )
    for factor in list(compared)[:_MOST_BASELINES]:
        level = str(spec.levels[factor][0])
        if factor.contrasts:
            meaning = CONTRASTS[factor.contrasts].meaning
            yield f"In {factor_text(factor)}, each coefficient is {meaning}."
        elif len(factor.references) > 1:
            levels = listed(map(str, spec.baselines(factor)))
            yield f"In {factor_text(factor)}, the reference levels {levels} have no column."
        elif factor.part_of:
            yield f"In {factor_text(factor)}, the reference level is {level!r}: it has no column."
        else:
            yield (
                f"The baseline of {factor.label!r} is {level!r}: "
                "each other level's coefficient is its difference from that one."
            )
    if rest := [factor.label for factor in compared][_MOST_BASELINES:]:
        yield f"For {listed(rest)}, the baseline is the level that has no coefficient."


def _errors(estimate: Estimate) -> Iterator[str]:
    settings = estimate.settings
    yield from settings.estimator.notes()
    if tuning := settings.tuning:
        rule = RULES[tuning.rule].description
        edge = " It is the smallest that was tried." if tuning.is_least else ""
        yield (
            f"The {tuning.penalty} penalty was chosen by {tuning.folds:,}-fold cross-validation, "
            f"as {rule}. Its mean squared error on held-out rows is {tuning.mse:.6g}.{edge}"
        )
    if estimate.factorization.interchangeable is not None:
        yield remarks.not_unique(estimate.spec, estimate.factorization)
    if not estimate.rank:  # there are no errors to describe
        return
    sentences = settings.cov.notes(estimate.covariance, settings.roles)
    if settings.cov.is_robust and estimate.df_model:
        corrected = "" if estimate.covariance.small_sample is None else ", corrected likewise"
        sentences = [*sentences, f"F is the Wald test{corrected}."]
    if sentences:
        yield " ".join(sentences)


def _statistics(estimate: Estimate) -> Iterator[str]:
    formula = estimate.spec.formula
    if not formula.has_constant:
        yield (
            "With no intercept, R-squared is uncentred: it measures variation about 0, not about "
            "the mean, and cannot be compared with that of a model with an intercept."
        )
    if estimate.factorization.tss == 0:
        yield "The response does not vary, so R-squared is undefined."
    settings = estimate.settings
    if (
        not estimate.df_resid
        and settings.estimator.has_errors
        and not settings.cov.errors_are_known
    ):
        effects = estimate.parts.effects
        cause = "the model passes through every row"
        if effects is not None and not effects.counts.rank_is_exact:
            cause = "the effects, as counted, are as many as the rows"
        yield (
            f"There are 0 degrees of freedom: {cause}, which leaves nothing to estimate errors "
            "from. Add rows, or use fewer terms."
        )


def _accuracy(estimate: Estimate) -> Iterator[str]:
    if estimate.settings.roles.exact:
        factors = factors_of(estimate.spec.formula)
        rounded = dict.fromkeys(name for f in factors for name in rounded_in(f.expression))
        if rounded:
            yield (
                f"The values of {', '.join(rounded)} were rounded to float64 first, "
                "and the fractions are exact for those rounded values."
            )
    if estimate.digits < PROMISED_DIGITS:
        yield (
            f"The coefficients are vouched for to only {counted(estimate.digits, 'digit')}, "
            f"not the usual {PROMISED_DIGITS}. Centre or rescale the columns, "
            "or drop one that nearly repeats others."
        )
