"""The summary of a fit: one document, in any format. It never reads the data."""

import math
from fractions import Fraction

import numpy as np

from sumsq.document import render
from sumsq.document.elements import (
    Bullets,
    Document,
    Element,
    Lines,
    Tabular,
    TabularColumn,
    Title,
    Unwrapped,
)
from sumsq.formula import FixedEffect, formula_text, spell
from sumsq.inference.estimate import Estimate
from sumsq.json_values import fraction_text
from sumsq.views.notes import notes_on
from sumsq.views.tables import DIGITS, number_text, shortened

_MOST_TERMS = 12  # of an equation; the table lists them all
_LONGEST_FORMULA = 200
_LONGEST_INTEGER = 20


def as_text(estimate: Estimate) -> str:
    return render(_document(estimate), "text")


def as_html(estimate: Estimate) -> str:
    return render(_document(estimate), "html")


def as_markdown(estimate: Estimate) -> str:
    return render(_document(estimate), "markdown")


def as_latex(estimate: Estimate) -> str:
    """A fragment for a document's body. It needs no package."""
    return render(_document(estimate), "latex")


def short_formula(estimate: Estimate) -> str:
    return shortened(formula_text(estimate.spec.formula), _LONGEST_FORMULA)


def equation(estimate: Estimate) -> str:
    """The fitted model, as in "y = 1.5 - 2 * x"."""
    formula = estimate.spec.formula
    digits = _usable_digits(estimate)
    terms = []
    for index, (name, coef) in enumerate(zip(estimate.names, estimate.coef.tolist(), strict=True)):
        if math.isnan(coef) or (coef == 0 and estimate.lasso):
            continue
        sign = "-" if coef < 0 else "+"
        term = f"{sign} {number_text(abs(coef), digits)}"
        is_intercept = formula.intercept and index == 0
        terms.append(term if is_intercept else f"{term} * {name}")
    if len(terms) > _MOST_TERMS:
        terms[3:-1] = [f"+ ... ({len(terms) - 4:,} more terms)"]
    terms += [f"+ {spell(offset.expression)}" for offset in formula.offsets]
    for effect in formula.absorbed:
        terms.append(f"+ effect({effect.label})")
        terms += [f"+ slope({effect.label}) * {slope.label}" for slope in effect.slopes]
    right = " ".join(terms) if terms else "+ 0"
    leading_sign = "-" if right.startswith("-") else ""
    return f"{formula.response.label} = {leading_sign}{right[2:]}"


def _usable_digits(estimate: Estimate) -> int:
    """So many that rounding the coefficients hardly moves a fitted value, however terms cancel."""
    factorization = estimate.factorization
    terms = float(factorization.contributions.sum())
    spread = math.sqrt(max(factorization.mss + factorization.rss, 0))
    residual = math.sqrt(max(factorization.rss, 0))
    # A change of 1% of the residuals' length, kept between 1e-7 and 1e-4 of the response's spread.
    unnoticed = min(1e-4 * spread, max(1e-2 * residual, 1e-7 * spread))
    if not unnoticed:
        return 15
    return math.ceil(math.log10(min(max(terms / unnoticed, 10.0**DIGITS), 1e17)))


def _document(estimate: Estimate) -> Document:
    elements: list[Element] = [
        Title(f"{_title(estimate)}: {short_formula(estimate)}"),
        Unwrapped(equation(estimate)),
        *_coefficients(estimate),
        _statistics(estimate),
        *_exact_coefficients(estimate),
        *_effects(estimate),
        *_instrument_tests(estimate),
        Bullets(notes_on(estimate)),
    ]
    return Document("summary", elements)


def _title(estimate: Estimate) -> str:
    formula = estimate.spec.formula
    title = "Two-stage least squares" if formula.instruments else estimate.settings.estimator.title
    return f"{title} with fixed effects" if formula.absorbed else title


def _numbers(name: str, values: np.ndarray, digits: int = DIGITS) -> TabularColumn:
    return TabularColumn(
        name, [number_text(value, digits) for value in values.tolist()], numeric=True
    )


def p_text(p: float) -> str:
    return "<1e-300" if p < 1e-300 else number_text(p, 3)


def _coefficients(estimate: Estimate) -> list[Tabular]:
    if not estimate.names:
        return []
    columns = [
        TabularColumn("Term", estimate.names, numeric=False),
        _numbers("Coefficient", estimate.coef, _usable_digits(estimate)),
    ]
    if estimate.settings.estimator.has_errors:
        low, high = estimate.conf_int().T
        # The two ends of a narrow interval must not look alike.
        largest_t = np.abs(estimate.t[np.isfinite(estimate.t)]).max(initial=1)
        digits = min(max(DIGITS, math.ceil(math.log10(largest_t)) + 2), 15)
        columns += [
            _numbers("Std. error", estimate.se),
            _numbers("z" if estimate.settings.cov.errors_are_known else "t", estimate.t, 4),
            *_degrees_of_freedom(estimate),
            TabularColumn("p", [p_text(p) for p in estimate.p.tolist()], numeric=True),
            _numbers("95% low", low, digits),
            _numbers("95% high", high, digits),
        ]
    return [Tabular(columns)]


def _degrees_of_freedom(estimate: Estimate) -> list[TabularColumn]:
    """No column where one number serves all the coefficients."""
    if np.allclose(estimate.df_t[np.isfinite(estimate.df_t)], estimate.covariance.df):
        return []
    return [TabularColumn("df", list(map(_df_text, estimate.df_t.tolist())), numeric=True)]


def _df_text(df: float) -> str:
    return f"{df:,.0f}" if df >= 100 else number_text(df, 3)


def _short_fraction(number: Fraction | None) -> str:
    def short(integer: str) -> str:
        digits = len(integer.lstrip("-"))
        if digits <= _LONGEST_INTEGER:
            return integer
        return f"{integer[:8]}...{integer[-4:]} ({digits:,} digits)"

    return "NaN" if number is None else "/".join(map(short, fraction_text(number).split("/")))


def _exact_coefficients(estimate: Estimate) -> list[Tabular]:
    """A table of their own: beside the other columns they would not fit a terminal or a page."""
    if not estimate.exact_coef:
        return []
    exact = TabularColumn(
        "Exact coefficient", list(map(_short_fraction, estimate.exact_coef)), numeric=True
    )
    return [Tabular([TabularColumn("Term", estimate.names, numeric=False), exact])]


def _effects(estimate: Estimate) -> list[Tabular]:
    if not (effects := estimate.spec.formula.absorbed):
        return []
    names = TabularColumn("Absorbed effect", list(map(effect_text, effects)), numeric=False)
    counts = [f"{count:,}" for count in estimate.absorbed.values()]
    return [Tabular([names, TabularColumn("Levels", counts, numeric=True)])]


def effect_text(effect: FixedEffect) -> str:
    slopes = ", ".join(slope.label for slope in effect.slopes)
    return f"{effect.label}[{slopes}]" if slopes else effect.label


def _instrument_tests(estimate: Estimate) -> list[Tabular]:
    if estimate.parts.instruments is None:
        return []
    # A test of no restrictions, as Sargan's is with no instrument to spare, has no row.
    tests = [each for each in estimate.parts.instruments.tests(estimate) if each.df]
    dfs = [
        f"{each.df:,}" + (f" and {_df_text(each.df_resid)}" if math.isfinite(each.df_resid) else "")
        for each in tests
    ]
    p = [p_text(each.p) if each.has_p else "" for each in tests]
    columns = [
        TabularColumn("Test of the instruments", [each.name for each in tests], numeric=False),
        _numbers("Statistic", np.array([each.statistic for each in tests])),
        TabularColumn("df", dfs, numeric=True),
        TabularColumn("p", p, numeric=True),
    ]
    if estimate.settings.cov.is_robust:
        kinds = ["classical" if each.is_classical else estimate.cov_type for each in tests]
        columns.append(TabularColumn("Covariance", kinds, numeric=False))
    return [Tabular(columns)]


def _r2_text(r2: float) -> str:
    """Only a perfect fit shows an R² of 1."""
    nines = math.floor(-math.log10(1 - r2)) if r2 < 1 else 0
    return number_text(r2, min(max(DIGITS, nines + 2), 15))


def _statistics(estimate: Estimate) -> Lines:
    lines = [_explained(estimate)]
    if has_errors := estimate.settings.estimator.has_errors:
        sigma = f"{number_text(estimate.sigma)} on {estimate.df_resid:,} df"
        lines += [{"Residual standard error (sigma)": sigma}, *_tests(estimate)]
    lines.append(_loss(estimate))
    if has_errors and not estimate.spec.formula.instruments:  # two stages maximise no likelihood
        values = {"Log-likelihood": estimate.loglik, "AIC": estimate.aic, "BIC": estimate.bic}
        lines.append({name: number_text(value) for name, value in values.items()})
    return Lines([", ".join(f"{name}: {text}" for name, text in line.items()) for line in lines])


def is_centred(estimate: Estimate) -> bool:
    """Whether R² is taken about the mean, and not about zero."""
    return estimate.spec.formula.has_constant


def _explained(estimate: Estimate) -> dict[str, str]:
    formula = estimate.spec.formula
    uncentred = "" if is_centred(estimate) else " (uncentred)"
    line = {f"R-squared{uncentred}": _r2_text(estimate.r2)}
    if estimate.settings.estimator.has_errors:
        line["Adjusted"] = _r2_text(estimate.adj_r2)
    if formula.absorbed and estimate.names:
        line["Within"] = _r2_text(estimate.r2_within)
    return line | {"Rows used": f"{estimate.nobs:,}"}


def _tests(estimate: Estimate) -> list[dict[str, str]]:
    tests = []
    if estimate.df_model:
        df = estimate.overall_test.df_resid
        freedom = f" on {estimate.df_model:,} and {_df_text(df)} df" if math.isfinite(df) else ""
        tests.append({f"F{freedom}": number_text(estimate.f), "p": p_text(estimate.f_p)})
    if estimate.settings.cov.errors_are_known:
        chi2 = number_text(estimate.chi2)
        tests.append({f"chi2 on {estimate.df_resid:,} df": chi2, "p": p_text(estimate.chi2_p)})
    return tests


def _loss(estimate: Estimate) -> dict[str, str]:
    """The divisor is named, since an ANOVA's mean square divides by the df instead."""
    divisor = "sum of weights" if estimate.settings.roles.weights else "n"
    return {
        "Residual sum of squares": number_text(estimate.rss),
        f"Mean squared error (RSS / {divisor})": number_text(estimate.mse),
    }
