"""What a reader of the summary must know to take its numbers rightly, in plain words."""

from collections.abc import Iterator

from sumsq.errors import counted, dropped_rows, listed
from sumsq.formula.walk import factors_of, rounded_in
from sumsq.inference.estimate import Estimate
from sumsq.kernels.layout import WEIGHTS
from sumsq.views import remarks
from sumsq.views.tables import number_text

_PROMISED_DIGITS = 14
_MOST_BASELINES = 8


def notes_on(estimate: Estimate) -> list[str]:
    topics = _rows, _columns, _baselines, _errors, _statistics, _accuracy
    return [sentence for topic in topics for sentence in topic(estimate)]


def _given(name: str) -> str:
    """An option passed as values is known by its keyword, such as "weights="."""
    return f"the values of {name}" if name.endswith("=") else repr(name)


def _rows(estimate: Estimate) -> Iterator[str]:
    roles = estimate.settings.roles
    if estimate.dropped_rows:
        yield dropped_rows(estimate.dropped_rows)
    if roles.weights and roles.weighting == WEIGHTS:
        yield f"Rows are weighted by {_given(roles.weights)}; a row of weight 0 counts nowhere."


def _columns(estimate: Estimate) -> Iterator[str]:
    spec, settings = estimate.spec, estimate.settings
    if estimate.aliased:
        outcome = (
            "Many sets of coefficients fit equally well: these are the pseudo-inverse's, "
            "the minimum-norm solution."
            if settings.aliased == "pinv"
            else "An aliased column is left out, and its coefficient is NaN."
        )
        dependent = remarks.dependent_terms(estimate)
        yield " ".join([remarks.aliased_columns(estimate), outcome, *dependent])
    if settings.blank:
        blank = listed(spec.names[j] for j in settings.blank)
        yield f"The rows of this fit lack a level that {blank} would need, so NaN is shown."
    yield from remarks.single_levels(estimate)
    if spec.times:
        yield (
            f"Dates and times in {listed(spec.times)} count days since 1970-01-01 UTC, "
            "and durations count days."
        )


def _baselines(estimate: Estimate) -> Iterator[str]:
    spec = estimate.spec
    compared = dict.fromkeys(
        factor
        for term, contrasts in zip(spec.formula.terms, spec.contrasts, strict=True)
        for factor, contrast in zip(term, contrasts, strict=True)
        if contrast and len(spec.levels.get(factor, ())) > 1
    )
    for factor in list(compared)[:_MOST_BASELINES]:
        yield (
            f"The baseline of {factor.label!r} is {str(spec.levels[factor][0])!r}: "
            "each other level's coefficient is its difference from that one."
        )
    if rest := [factor.label for factor in compared][_MOST_BASELINES:]:
        yield f"For {listed(rest)}, the baseline is the level that has no coefficient."


def _errors(estimate: Estimate) -> Iterator[str]:
    covariance, roles = estimate.covariance, estimate.settings.roles
    wald = " F is the Wald test." * bool(estimate.df_model)
    match covariance.kind:
        case "none":
            yield (
                f"Ridge adds {number_text(estimate.settings.ridge)} times the sum of the squared "
                "slopes to the sum of squares. That pulls the slopes towards 0 on purpose, so "
                "standard errors and p-values would mislead, and there are none."
            )
        case "classical":
            spread = "variances inverse to the weights" if roles.weights else "equal variance"
            yield f"Standard errors are classical: they assume independent errors of {spread}."
        case "known":
            yield (
                f"The errors of the response are known, from {_given(roles.weights or 'y_err=')}: "
                "standard errors are not rescaled by the residuals, tests use z, and chi2 tests "
                "whether the residuals are as small as those errors claim."
            )
        case "cluster":
            ways = " and by ".join(
                f"{_given(name)} ({counted(count, 'cluster')})"
                for name, count in zip(roles.clusters, covariance.n_clusters, strict=False)
            )
            df = min(covariance.n_clusters, default=1) - 1
            yield f"Standard errors are clustered by {ways}, with t on {df:,} df.{wald}"
        case "HAC":
            order = f"the order of {_given(roles.order)}" if roles.order else "row order"
            yield (
                f"Standard errors are HAC (Newey-West, {counted(covariance.lags or 0, 'lag')}, in "
                f"{order}): they allow for autocorrelation and unequal variance.{wald}"
            )
        case kind:
            yield f"Standard errors are robust ({kind}): they allow for unequal variance.{wald}"


def _statistics(estimate: Estimate) -> Iterator[str]:
    if not estimate.spec.formula.intercept:
        yield (
            "With no intercept, R-squared is uncentred: it measures variation about 0, not about "
            "the mean, and cannot be compared with that of a model with an intercept."
        )
    if estimate.solution.mss + estimate.solution.rss == 0:
        yield "The response does not vary, so R-squared is undefined."
    if not estimate.df_resid and estimate.cov_type not in ("none", "known"):
        yield (
            "There are 0 degrees of freedom: the model passes through every row, which leaves "
            "nothing to estimate errors from. Add rows, or use fewer terms."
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
    if estimate.digits < _PROMISED_DIGITS:
        yield (
            f"The coefficients are vouched for to only {counted(estimate.digits, 'digit')}, "
            f"not the usual {_PROMISED_DIGITS}. Centre or rescale the columns, "
            "or drop one that nearly repeats others."
        )
