"""One HTML file that holds a fit's summary, plots and derivation, and needs nothing else."""

import base64
import os
from importlib import resources

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from sumsq.design.design import Design
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.typeset import for_terminal
from sumsq.views import plots, summary
from sumsq.views.figures.drawing import png_of
from sumsq.writing import replacing

_MOST_DERIVED_COEFFICIENTS = 6
_MOST_DERIVED_ROWS = 100_000
_DPI = 160  # sharp on a dense screen


def write_report(estimate: Estimate, design: Design, path: str | os.PathLike[str]) -> None:
    source = resources.files("sumsq.views").joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        formula=for_terminal(summary.short_formula(estimate)),
        summary=Markup(summary.as_html(estimate)),
        fit=_encoded(plots.fit_figure(estimate, design)),
        diagnostics=_encoded(plots.diagnostics_figure(estimate, design)),
        derivation=_derivation(estimate, design),
    )
    with replacing(path) as stream:
        stream.write(page.encode())


def _encoded(figure: Figure) -> str:
    return base64.b64encode(png_of(figure, _DPI)).decode()


def _paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(for_terminal(text))


def _derivation(estimate: Estimate, design: Design) -> Markup:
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
        steps = Markup(derive_design(design, estimator.quadratic_penalty).to_html())
    except SumsqError as error:  # a fit in floats may have no exact counterpart of a sane size
        return _paragraph(f"The steps cannot be shown. {error}")
    if estimate.aliased and estimate.settings.aliased != "pinv":
        return steps + _paragraph(
            "The summary leaves the aliased columns out instead, so its coefficients differ from "
            "these. The fitted values are the same."
        )
    return steps
