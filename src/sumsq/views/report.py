"""One HTML file with a fit's figures, summary, tests and derivation. It needs nothing else.

The sections are HTML from `document`, which has escaped their text.
"""

import base64
import math
import os
from collections.abc import Mapping, Sequence
from importlib import resources

import jinja2
from matplotlib.figure import Figure

from sumsq import __version__
from sumsq.design.design import Design
from sumsq.document import render
from sumsq.document.elements import Document, Paragraph
from sumsq.errors import SumsqError
from sumsq.inference.anova import anova
from sumsq.inference.diagnostics import diagnostics
from sumsq.inference.estimate import Estimate
from sumsq.sources.base import Source
from sumsq.typeset import for_terminal
from sumsq.views import plots, summary
from sumsq.views.figures.drawing import png_of
from sumsq.views.tables import Values, number_text, render_table
from sumsq.writing import replacing

_MOST_DERIVED_COEFFICIENTS = 6
_MOST_DERIVED_ROWS = 100_000
_MOST_FILES = 3  # that are all named
_DPI = 160  # sharp on a dense screen


def write_report(estimate: Estimate, design: Design, path: str | os.PathLike[str]) -> None:
    source = resources.files("sumsq.views").joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        formula=for_terminal(summary.short_formula(estimate)),
        source=for_terminal(_source_text(design.source)),
        version=__version__,
        anova=_anova(estimate),
        residual_tests=_residual_tests(estimate, design),
        summary=summary.as_html(estimate),
        fit=_encoded(plots.fit_figure(estimate, design)),
        diagnostics=_encoded(plots.diagnostics_figure(estimate, design)),
        derivation=_derivation(estimate, design),
    )
    with replacing(path) as stream:
        stream.write(page.encode())


def _encoded(figure: Figure) -> str:
    return base64.b64encode(png_of(figure, _DPI)).decode()


def _paragraph(text: str) -> str:
    return render(Document("table", [Paragraph(text)]), "html")


def _source_text(source: Source) -> str:
    """Files by their names alone: a report is passed on, and a folder may say too much."""
    names = [os.path.basename(path) for path in source.paths()]
    if len(names) > _MOST_FILES:
        return f"{len(names):,} files, from {names[0]} to {names[-1]}"
    return ", ".join(names) or "a table given in Python"


def _cell_text(column: str, number: float) -> str:
    """What does not apply is blank."""
    if math.isnan(number):
        return ""
    return summary.p_text(number) if column == "p" else number_text(number)


def _table(columns: Mapping[str, Values], heads: Sequence[str]) -> str:
    headed = dict(zip(heads, columns.values(), strict=True))
    return render_table(headed, "html", float_text=_cell_text)


def _anova(estimate: Estimate) -> str:
    is_robust = estimate.settings.cov.is_robust
    try:
        columns = anova(estimate, 2 if is_robust else 1)
    except SumsqError as error:
        return _paragraph(str(error))
    if is_robust:
        rule = "by Wald's test, after all the terms that do not contain it (type 2)"
    else:
        rule = "after the terms above it (type 1)"
    table = _table(columns, ["Term", "df", "Sum of squares", "F", "p"])
    return _paragraph(f"Each term is tested {rule}.") + table


def _residual_tests(estimate: Estimate, design: Design) -> str:
    try:
        columns = diagnostics(estimate, design)
    except SumsqError as error:
        return _paragraph(str(error))
    return _table(columns, ["Test", "Statistic", "p"]) + _paragraph(
        "Durbin-Watson is near 2 where neighbouring rows' errors are unrelated. A small p points "
        "to unequal variance in Breusch-Pagan, and to errors that are not normal in Jarque-Bera."
    )


def _derivation(estimate: Estimate, design: Design) -> str:
    if estimate.spec.formula.has_bar:
        return _paragraph("The steps are shown only for a model with no effects or instruments.")
    if len(estimate.names) > _MOST_DERIVED_COEFFICIENTS or estimate.nobs > _MOST_DERIVED_ROWS:
        return _paragraph(
            f"A report shows the steps for up to {_MOST_DERIVED_COEFFICIENTS} coefficients and "
            f"{_MOST_DERIVED_ROWS:,} rows. For a larger model, use sumsq.derive."
        )
    if not (estimator := estimate.settings.estimator).is_quadratic:
        return _paragraph(f"A {estimator.name} fit has no closed form, so there are no steps.")
    from sumsq.symbolic import derive_design

    try:
        steps = derive_design(design, estimator.quadratic_penalty).to_html()
    except SumsqError as error:  # a fit in floats may have no exact counterpart of a sane size
        return _paragraph(f"The steps cannot be shown. {error}")
    if estimate.aliased and estimate.settings.aliased != "pinv":
        return steps + _paragraph(
            "The summary leaves the aliased columns out instead, so its coefficients differ from "
            "these. The fitted values are the same."
        )
    return steps
