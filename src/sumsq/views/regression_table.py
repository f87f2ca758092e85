"""Several fits side by side, a column each, as journals print them."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sumsq.design.roles import is_given_as_values
from sumsq.document.elements import Cell, Document, JournalTable, Row
from sumsq.formula import FixedEffect
from sumsq.formula.spelling import spell
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Weighting
from sumsq.views.coefficient_choice import place_in, sharing_rows
from sumsq.views.summary import effect_text, is_centred

# What may stand under each coefficient, and how the note says so.
SHOWN = {
    "se": "Standard errors in parentheses.",
    "t": "t statistics in parentheses.",
    "p": "p-values in parentheses.",
    "ci": "{percent:g}% confidence intervals in brackets.",
    None: "",
}
_LARGEST_FIXED = 1e15  # larger numbers take an exponent
_SPARE_DIGITS = 3  # decimals stop at this many significant digits more than `digits`


class Layout(NamedTuple):
    """The user's choices."""

    labels: Sequence[str]
    coefficients: Sequence[str]
    renamed: Mapping[str, str]
    digits: int
    stars: Sequence[float]  # the p-values below which a coefficient gains a star
    show: str | None
    level: float

    def name(self, own: str) -> str:
        return self.renamed.get(own, own)


def regression_table(estimates: Sequence[Estimate], layout: Layout) -> Document:
    responses = [layout.name(each.spec.formula.response.label) for each in estimates]
    head = [_row("", layout.labels), _row("Response", responses)]
    limits = [_limits(each, layout) for each in estimates]
    coefficients = [
        row
        for names in sharing_rows(layout.coefficients, estimates, layout.name)
        for row in _coefficient(names, estimates, limits, layout)
    ]
    blocks = [coefficients, _effects(estimates, layout), _statistics(estimates, layout)]
    note = _note(estimates, layout)
    return Document("table", [JournalTable(head, [block for block in blocks if block], note)])


def decimal_text(number: float, digits: int, beside: Sequence[float] = ()) -> str:
    """With `digits` decimals, or that many significant digits where decimals would show too few.

    Large numbers drop decimals or take an exponent, in step with the numbers `beside` them.
    """
    if math.isnan(number):
        return "NaN"
    sizes = [abs(each) for each in (number, *beside) if math.isfinite(each) and each] or [0.0]
    significant = max(digits, 1)
    if max(sizes) >= _LARGEST_FIXED:
        return f"{number:.{significant - 1}e}"
    smallest_with_two_digits = 10.0 ** (min(digits, 2) - 1 - digits)
    if 0 < abs(number) < smallest_with_two_digits:
        return f"{number:#.{significant}g}".replace(".e", "e")
    whole_digits = len(str(int(min(sizes))))
    dropped = max(whole_digits - _SPARE_DIGITS, 0)
    return _fixed_text(number, max(digits - dropped, 0))


def _fixed_text(number: float, decimals: int) -> str:
    text = f"{number:.{decimals}f}"
    return text if float(text) else text.removeprefix("-")


def _row(label: str, texts: Sequence[str]) -> Row:
    return Row(label, [Cell(text) for text in texts])


def _limits(estimate: Estimate, layout: Layout) -> np.ndarray:
    """A row for each coefficient: the ends of its interval, or nothing if none is shown."""
    if layout.show == "ci" and estimate.settings.estimator.has_errors:
        return estimate.conf_int(layout.level)
    return np.empty((len(estimate.coef), 0))


def _coefficient(
    names: Sequence[str], estimates: Sequence[Estimate], limits: list[np.ndarray], layout: Layout
) -> list[Row]:
    cells = [_cells(fit, own, names, layout) for fit, own in zip(estimates, limits, strict=True)]
    rows = [Row(layout.name(names[0]), [above for above, _ in cells])]
    if any(below.text for _, below in cells):
        rows.append(Row("", [below for _, below in cells]))
    return rows


def _cells(
    estimate: Estimate, limits: np.ndarray, names: Sequence[str], layout: Layout
) -> tuple[Cell, Cell]:
    """The fit's coefficient of one of these names, and what stands under it."""
    if (place := place_in(estimate, names)) is None:
        return Cell(""), Cell("")
    coef, se, t, p = (
        float(each[place]) for each in (estimate.coef, estimate.se, estimate.t, estimate.p)
    )
    if math.isnan(coef):
        return Cell("aliased"), Cell("")

    together = [coef, se, *limits[place].tolist()]  # the numbers that are written alike
    coef_text, se_text, *ends = (decimal_text(each, layout.digits, together) for each in together)

    stars = sum(p < threshold for threshold in layout.stars)
    above = Cell(coef_text, is_number=True, stars=stars)
    if layout.show is None or not estimate.settings.estimator.has_errors:
        return above, Cell("")
    if layout.show == "ci":
        low, high = ends
        return above, Cell(f"[{low}, {high}]", is_number=True)
    if layout.show == "p":
        return above, Cell(f"({_p_text(p, layout.digits)})", is_number=True)
    below = se_text if layout.show == "se" else decimal_text(t, layout.digits)
    return above, Cell(f"({below})", is_number=True)


def _p_text(p: float, digits: int) -> str:
    digits = max(digits, 2)
    return f"<{10.0**-digits:.{digits}f}" if p < 10.0**-digits else f"{p:.{digits}f}"


def _effects(estimates: Sequence[Estimate], layout: Layout) -> list[Row]:
    effects = [effect for each in estimates for effect in each.spec.formula.absorbed]

    def common_name(effect: FixedEffect) -> str:
        """Of spellings such as f^g and g^f, the one that is renamed, or else the first."""
        spellings = [effect_text(other) for other in effects if _is_same_effect(effect, other)]
        return next((each for each in spellings if each in layout.renamed), spellings[0])

    absorbed = [list(map(common_name, each.spec.formula.absorbed)) for each in estimates]
    rows = []
    for names in sharing_rows(dict.fromkeys(chain(*absorbed)), absorbed, layout.name):
        answers = ["Yes" if set(names) & set(own) else "No" for own in absorbed]
        rows.append(_row(f"{layout.name(names[0])} effects", answers))
    return rows


def _is_same_effect(one: FixedEffect, other: FixedEffect) -> bool:
    return set(one.columns) == set(other.columns) and set(one.slopes) == set(other.slopes)


def _statistics(estimates: Sequence[Estimate], layout: Layout) -> list[Row]:
    """A row that would be blank for every fit is left out."""

    def words(label: str, text_of: Callable[[Estimate], str]) -> Row:
        return _row(label, [text_of(each) for each in estimates])

    def numbers(label: str, values: Sequence[float], text_of: Callable[[float], str]) -> Row:
        texts = ["" if math.isnan(value) else text_of(value) for value in values]
        return Row(label, [Cell(text, is_number=True) for text in texts])

    def r_squared(label: str, value_of: Callable[[Estimate], float], centred: bool = True) -> Row:
        values = [value_of(each) if is_centred(each) == centred else math.nan for each in estimates]
        return numbers(label, values, lambda r2: _fixed_text(r2, max(layout.digits, 2)))

    rows = [
        words("Weights", lambda each: layout.name(_weights(each))),
        words("Sample", lambda each: spell(where) if (where := each.settings.roles.where) else ""),
        words("Standard errors", lambda each: covariance_text(each, layout.name)),
        words("Clusters", lambda each: ", ".join(f"{n:,}" for n in each.covariance.n_clusters)),
        words("Observations", lambda each: f"{each.nobs:,}"),
        r_squared("R²", lambda each: each.r2),
        r_squared("Adjusted R²", lambda each: each.adj_r2),
        r_squared("Uncentred R²", lambda each: each.r2, centred=False),
        r_squared("Adjusted uncentred R²", lambda each: each.adj_r2, centred=False),
        r_squared("Within R²", lambda each: each.r2_within),
    ]
    if set(map(_estimator, estimates)) != {"OLS"}:
        rows.insert(0, words("Estimator", _estimator))
    first_stages = [_first_stage_f(each) for each in estimates]
    for names in sharing_rows(dict.fromkeys(chain(*first_stages)), first_stages, layout.name):
        values = [next((own[n] for n in names if n in own), math.nan) for own in first_stages]
        label = f"First-stage F, {layout.name(names[0])}"
        rows.append(numbers(label, values, lambda f: decimal_text(f, 1)))
    return [row for row in rows if any(cell.text for cell in row.cells)]


def _estimator(estimate: Estimate) -> str:
    if estimate.spec.formula.instruments:
        return "2SLS"
    options = estimate.settings.estimator.given_options().items()
    return ", ".join(name if v is True else f"{name} {v:.3g}" for name, v in options) or "OLS"


def _weights(estimate: Estimate) -> str:
    roles = estimate.settings.roles
    if roles.weights is None:
        return ""
    name = "given" if is_given_as_values(roles.weights) else roles.weights
    return name if roles.weighting is Weighting.WEIGHTS else f"errors {name}"


def covariance_text(estimate: Estimate, shown: Callable[[str], str] = str) -> str:
    """Such as "HC1", "by firm & year", "CR2 by firm" or "HAC, lags 4"."""
    cov, clusters = estimate.settings.cov, estimate.settings.roles.clusters
    if not estimate.settings.estimator.has_errors:
        return ""
    text = ", ".join([cov.name, *(f"{name} {value}" for name, value in cov.options().items())])
    if not estimate.covariance.n_clusters:
        return text
    names = " & ".join("cluster" if is_given_as_values(name) else shown(name) for name in clusters)
    return f"by {names}" if cov.is_usual_for_clusters else f"{text} by {names}"


def _first_stage_f(estimate: Estimate) -> dict[str, float]:
    if (instruments := estimate.parts.instruments) is None:
        return {}
    return {name: instruments.first_stage_test(name).statistic for name in instruments.first_stages}


def _note(estimates: Sequence[Estimate], layout: Layout) -> str:
    if not (layout.coefficients and any(each.settings.estimator.has_errors for each in estimates)):
        return ""
    sentences = [SHOWN[layout.show].format(percent=100 * layout.level)]
    if layout.stars:
        keys = [f"{'*' * (k + 1)} p < {p:g}" for k, p in enumerate(layout.stars)]
        sentences.append(", ".join(keys) + ".")
    return " ".join(filter(None, sentences))
