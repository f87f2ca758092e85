"""`sumsq.compare`: several fits as one table for a paper, or as one figure."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from sumsq import distributions, document
from sumsq.errors import SumsqError, counted
from sumsq.formula.coefficient_names import CoefficientNames, factors_in
from sumsq.inference.estimate import Estimate
from sumsq.typeset import for_stdout
from sumsq.variants import require_choice, require_count
from sumsq.views.coefficient_choice import Names, coefficients_meant
from sumsq.views.regression_table import SHOWN, Layout, regression_table
from sumsq.views.tables import label_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL_STARS = (0.1, 0.05, 0.01)
_MOST_FITS = 50
_MOST_DIGITS = 15


class Comparison:
    """Fits side by side. It prints, shows in a notebook, and is saved for a paper."""

    def __init__(self, estimates: Sequence[Estimate], layout: Layout, has_keep: bool) -> None:
        self._estimates, self._layout, self._has_keep = estimates, layout, has_keep
        self._table = regression_table(estimates, layout)

    def __repr__(self) -> str:
        return for_stdout(self.render("text"))

    def render(self, format: str) -> str:
        """As "text", "markdown", "latex" or "html"."""
        return document.render(self._table, format)

    def to_markdown(self) -> str:
        return self.render("markdown")

    def to_latex(self) -> str:
        r"""A `tabular` to \input in a `table`. It needs \usepackage{booktabs}."""
        return self.render("latex")

    def to_html(self) -> str:
        return self.render("html")

    _repr_html_ = to_html

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .md, .tex, .html, .txt or .docx file."""
        from sumsq.document.saved_documents import save_document

        save_document(self._table, path)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The coefficients with their intervals, in a colour for each fit.

        Without `keep`, the intercept is left out, and i() of times gives the event-study figure.
        """
        from sumsq.views import plots

        estimates, layout = self._estimates, self._layout
        terms = layout.coefficients
        if not self._has_keep:
            terms = plots.terms_to_plot(estimates, terms, layout.name)
        names = list(map(layout.name, terms))
        return plots.coefficients_figure(estimates, layout.labels, terms, names, layout.level, ax)


def compare(
    fits: Any,
    labels: Sequence[str] | None = None,
    *,
    keep: Names = None,
    drop: Names = None,
    rename: Mapping[str, str] | None = None,
    digits: int = 3,
    stars: bool | Sequence[float] = False,
    show: str | None = "se",
    level: float = 0.95,
) -> Comparison:
    """Set fits side by side: a list of them, a dict of them by label, or `Fits`.

    `keep` and `drop` name coefficients, whole terms, or patterns such as "year*". `rename` maps
    coefficients, responses, effects and clusters to what the table calls them. Under each
    coefficient stands what `show` asks for: "se", "t", "p", "ci" or None. `stars` is True for
    p below 0.1, 0.05 and 0.01, or lists other thresholds.
    """
    estimates, own_labels = _labelled(fits)
    require_choice("show", show, tuple(SHOWN))
    require_count("digits", digits, 0)
    if digits > _MOST_DIGITS:
        raise SumsqError(f"digits can be {_MOST_DIGITS} at most, but is {digits}.")
    distributions.require_level(level)
    rows = _coefficients(estimates, keep, drop)
    layout = Layout(
        own_labels if labels is None else _checked_labels(labels, len(estimates)),
        rows,
        {} if rename is None else _renamed(rows, rename),
        digits,
        _thresholds(stars),
        show,
        level,
    )
    return Comparison(estimates, layout, has_keep=keep is not None)


def _labelled(fits: Any) -> tuple[list[Estimate], list[str]]:
    if isinstance(fits, Estimate):
        fits = [fits]
    is_keyed = isinstance(fits, Mapping) or (hasattr(fits, "keys") and hasattr(fits, "conf_int"))
    advice = "Pass a list of fits, as in sumsq.compare([small, large])."
    if not (is_keyed or isinstance(fits, list | tuple)) or not len(fits):
        raise SumsqError(f"There are no fits to compare. {advice}")
    if len(fits) > _MOST_FITS:
        raise SumsqError(
            f"A table has room for {_MOST_FITS} fits, but there are {len(fits):,}. "
            "Choose some, or use fits.table()."
        )
    estimates = [fits[key] for key in fits] if is_keyed else list(fits)
    for each in estimates:
        if not isinstance(each, Estimate):
            kind = type(each).__name__
            raise SumsqError(f"Only single fits can be compared, not a {kind}. {advice}")
    if is_keyed:
        return estimates, [label_text(key) for key in fits]
    return estimates, [f"({number})" for number in range(1, len(estimates) + 1)]


def _checked_labels(labels: Any, count: int) -> list[str]:
    if isinstance(labels, Estimate):
        raise SumsqError("Put the fits in a list, as in sumsq.compare([small, large]).")
    if isinstance(labels, str) or not hasattr(labels, "__len__") or len(labels) != count:
        raise SumsqError(f"labels= must be a list of {counted(count, 'label')}, one for each fit.")
    return list(map(label_text, labels))


def _coefficients(estimates: Sequence[Estimate], keep: Names, drop: Names) -> list[str]:
    """In the order of `keep`, or of the fits. Two spellings, such as a:b and b:a, share a row."""
    specs = [each.spec for each in estimates]
    dropped = [] if drop is None else coefficients_meant(specs, drop, "drop")
    spellings: dict[str, str] = {}  # each name, and the first that means the same
    for spec in specs:
        earlier = CoefficientNames(list(dict.fromkeys(spellings.values())))
        for name in spec.names:
            place = earlier.find(name)
            spellings.setdefault(name, name if place is None else earlier.names[place])
    kept = spellings if keep is None else coefficients_meant(specs, keep, "keep")
    left_out = {spellings[name] for name in dropped}
    rows = dict.fromkeys(spellings[name] for name in kept)
    return [name for name in rows if name not in left_out]


def _renamed(rows: list[str], rename: Any) -> dict[str, str]:
    """A name that no fit has is passed over, so that one dict can serve all of a paper's tables."""
    if not (isinstance(rename, Mapping) and all(isinstance(old, str) for old in rename)):
        raise SumsqError('rename= takes a dict, such as {"educ": "Years of schooling"}.')
    renamed = {old: str(new) for old, new in rename.items()}

    def factor_name(factor: str) -> str:
        variable, bracket, level = factor.partition("[")
        return renamed.get(factor, renamed.get(variable, variable) + bracket + level)

    for name in rows:  # a column's new name also serves in its levels and interactions
        factors = factors_in(name)
        if (new := list(map(factor_name, factors))) != factors:
            renamed.setdefault(name, " × ".join(new))
    names = CoefficientNames(rows)
    places = {old: names.find(old) for old in rename}
    return renamed | {rows[j]: str(rename[old]) for old, j in places.items() if j is not None}


def _thresholds(stars: Any) -> list[float]:
    if isinstance(stars, bool):
        return list(_USUAL_STARS) if stars else []
    if not isinstance(stars, list | tuple) or not all(
        isinstance(p, Real) and 0 < float(p) < 1 for p in stars
    ):
        raise SumsqError(
            f"stars= is True, False or a list of p-values such as [0.05, 0.01], not {stars!r}."
        )
    return sorted(set(map(float, stars)), reverse=True)
