"""Several fits side by side, a column each, as journals print them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sumsq.document.elements import Cell, Document, JournalTable, Row
from sumsq.formula.spelling import spell
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Weighting
from sumsq.views.summary import effect_text

# What may stand under each coefficient, and how the note says so.
SHOWN = {
    "se": "Standard errors in parentheses.",
    "t": "t statistics in parentheses.",
    "p": "p-values in parentheses.",
    "ci": "{percent:g}% confidence intervals in brackets.",
    None: "",
}
_LARGEST_FIXED = 1e9  # larger numbers take an exponent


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
    coefficients = [
        row for name in layout.coefficients for row in _coefficient(name, estimates, layout)
    ]
    blocks = [coefficients, _effects(estimates, layout), _statistics(estimates, layout)]
    note = _note(estimates, layout)
    return Document("table", [JournalTable(head, [block for block in blocks if block], note)])


def decimal_text(number: float, digits: int) -> str:
    """With `digits` decimals, or that many significant digits where decimals would show too few."""
    if math.isnan(number):
        return "NaN"
    significant = max(digits, 1)
    if abs(number) >= _LARGEST_FIXED:
        return f"{number:.{significant - 1}e}"
    if 0 < abs(number) < 10.0 ** (min(digits, 2) - 1 - digits):  # fewer than two would show
        return f"{number:#.{significant}g}".replace(".e", "e")
    return f"{number + 0.0:.{digits}f}"  # adding 0 turns -0.0 into 0.0


def _row(label: str, texts: Sequence[str]) -> Row:
    return Row(label, [Cell(text) for text in texts])


def _coefficient(name: str, estimates: Sequence[Estimate], layout: Layout) -> list[Row]:
    cells = [_cells(each, name, layout) for each in estimates]
    rows = [Row(layout.name(name), [above for above, _ in cells])]
    if any(below.text for _, below in cells):
        rows.append(Row("", [below for _, below in cells]))
    return rows


def _cells(estimate: Estimate, name: str, layout: Layout) -> tuple[Cell, Cell]:
    """The coefficient, and what stands under it."""
    if name not in estimate:
        return Cell(""), Cell("")
    own_name, coef, se, t, p = estimate[name]
    if math.isnan(coef):
        return Cell("aliased"), Cell("")
    stars = sum(p < threshold for threshold in layout.stars)
    above = Cell(decimal_text(coef, layout.digits), is_number=True, stars=stars)
    if layout.show is None or not estimate.settings.estimator.has_errors:
        return above, Cell("")
    if layout.show == "ci":
        limits = estimate.conf_int(layout.level)[estimate.spec.names.index(own_name)]
        low, high = (decimal_text(limit, layout.digits) for limit in limits.tolist())
        return above, Cell(f"[{low}, {high}]", is_number=True)
    if layout.show == "p":
        return above, Cell(f"({_p_text(p, layout.digits)})", is_number=True)
    number = se if layout.show == "se" else t
    return above, Cell(f"({decimal_text(number, layout.digits)})", is_number=True)


def _p_text(p: float, digits: int) -> str:
    digits = max(digits, 2)
    return f"<{10.0**-digits:.{digits}f}" if p < 10.0**-digits else f"{p:.{digits}f}"


def _effects(estimates: Sequence[Estimate], layout: Layout) -> list[Row]:
    absorbed = [list(map(effect_text, each.spec.formula.absorbed)) for each in estimates]
    return [
        _row(f"{layout.name(name)} effects", ["Yes" if name in own else "No" for own in absorbed])
        for name in dict.fromkeys(name for own in absorbed for name in own)
    ]


def _statistics(estimates: Sequence[Estimate], layout: Layout) -> list[Row]:
    """A row that would be blank for every fit is left out."""

    def words(label: str, text_of: Callable[[Estimate], str]) -> Row:
        return _row(label, [text_of(each) for each in estimates])

    def numbers(label: str, values: Sequence[float], digits: int = max(layout.digits, 2)) -> Row:
        texts = ["" if math.isnan(v) else decimal_text(v, digits) for v in values]
        return Row(label, [Cell(text, is_number=True) for text in texts])

    rows = [
        words("Weights", lambda each: layout.name(_weights(each))),
        words("Sample", lambda each: spell(where) if (where := each.settings.roles.where) else ""),
        words("Standard errors", lambda each: covariance_text(each, layout.name)),
        words("Clusters", lambda each: ", ".join(f"{n:,}" for n in each.covariance.n_clusters)),
        words("Observations", lambda each: f"{each.nobs:,}"),
        numbers("R²", [each.r2 if _is_centred(each) else math.nan for each in estimates]),
        numbers("Uncentred R²", [math.nan if _is_centred(each) else each.r2 for each in estimates]),
        numbers("Within R²", [each.r2_within for each in estimates]),
    ]
    if set(map(_estimator, estimates)) != {"OLS"}:
        rows.insert(0, words("Estimator", _estimator))
    first_stages = [_first_stage_f(each) for each in estimates]
    for name in dict.fromkeys(name for own in first_stages for name in own):
        values = [own.get(name, math.nan) for own in first_stages]
        rows.append(numbers(f"First-stage F, {layout.name(name)}", values, digits=1))
    return [row for row in rows if any(cell.text for cell in row.cells)]


def _is_centred(estimate: Estimate) -> bool:
    return estimate.spec.formula.intercept or bool(estimate.spec.formula.absorbed)


def _estimator(estimate: Estimate) -> str:
    if estimate.spec.formula.instruments:
        return "2SLS"
    options = estimate.settings.estimator.options()
    return ", ".join(f"{name} {value:g}" for name, value in options.items() if value) or "OLS"


def _weights(estimate: Estimate) -> str:
    roles = estimate.settings.roles
    if roles.weights is None:
        return ""
    name = "given" if roles.weights.endswith("=") else roles.weights
    return name if roles.weighting is Weighting.WEIGHTS else f"errors {name}"


def covariance_text(estimate: Estimate, shown: Callable[[str], str] = str) -> str:
    """Such as "HC1", "by firm & year", "CR2 by firm" or "HAC, lags 4"."""
    cov, clusters = estimate.settings.cov, estimate.settings.roles.clusters
    if not estimate.settings.estimator.has_errors:
        return ""
    text = ", ".join([cov.name, *(f"{name} {value}" for name, value in cov.options().items())])
    if not estimate.covariance.n_clusters:
        return text
    names = " & ".join("cluster" if name.endswith("=") else shown(name) for name in clusters)
    return f"by {names}" if text == "cluster" else f"{text} by {names}"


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
