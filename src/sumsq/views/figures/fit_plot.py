"""The plot of a fit: a predictor's effect, or else observed against fitted."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sumsq import distributions
from sumsq.design.design import Design
from sumsq.design.evaluation import Evaluator
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Weighting
from sumsq.questions.curve import noise_in
from sumsq.sources.base import Batch
from sumsq.variants import require_choice
from sumsq.views.figures import drawing, titles
from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.effect_plot import EffectPlot, PlotOptions
from sumsq.views.figures.observations import observations
from sumsq.views.figures.predictors import Predictors
from sumsq.views.figures.scales import AxisScale, transformation_of


def fit_figure(
    estimate: Estimate,
    design: Design,
    x: str | None = None,
    by: str | None = None,
    interval: str | None = "confidence",
    level: float = 0.95,
    scale: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    require_choice("interval", interval, (None, "confidence", "prediction"))
    require_choice("scale", scale, (None, "natural", "model"))
    distributions.require_level(level)
    predictors = Predictors(estimate, design)
    shown = predictors.by_default() if x is None and by is None else predictors.chosen(x, by)
    if interval == "prediction":
        _require_prediction_band(estimate, has_curve=shown is not None)
    figure, axes = drawing.panel(ax, 7, 4.8)
    if shown is None:
        notes = _against_fitted(axes, estimate, design, scale)
    else:
        options = PlotOptions(interval, level, scale)
        notes = EffectPlot(estimate, design, predictors, *shown, options).draw(axes)
    drawing.subtitle(axes, titles.statistics_of(estimate))
    if ax is None:
        drawing.caption(figure, notes)
    return figure


def _require_prediction_band(estimate: Estimate, has_curve: bool) -> None:
    estimate.require_errors("prediction band")
    if estimate.parts.effects:
        raise SumsqError(
            "A prediction band needs the errors of the effects, which absorbing them does not "
            "give. Leave interval= out, or write each effect as a term, C(firm)."
        )
    if not has_curve:
        raise SumsqError("A prediction band lies along one predictor. Name it with x=.")


def _against_fitted(axes: Axes, estimate: Estimate, design: Design, scale: str | None) -> list[str]:
    response, roles, cloud = estimate.spec.formula.response.expression, design.roles, Cloud(3)

    def values_of(batch: Batch) -> list[np.ndarray]:
        return [Evaluator(batch).value(response), noise_in(batch, roles)]

    for rows in observations(estimate, design, values_of):
        cloud.add(rows.fitted, *rows.values)
    fitted, observed, noise = cloud.points
    transformation = transformation_of(response)
    if transformation and not transformation.is_monotone_over(cloud.low):
        transformation = None
    side = AxisScale(titles.response_of(estimate), transformation, scale)
    drawing.scatter(axes, cloud, None, side.shown(fitted), side.shown(observed))
    ends = side.shown(np.array([cloud.low[0], cloud.high[0]]))
    drawing.line(axes, ends, ends, cloud)
    notes = ["On the line, observed equals fitted."]
    if roles.weighting is Weighting.ERRORS and not cloud.thinned:
        bars = side.limits_shown(np.array([observed - noise, observed + noise]), observed)
        drawing.error_bars(axes, side.shown(fitted), bars)
        notes.append("Bars: one standard error of each row.")
    side.apply(axes, "x", cloud.low[0], cloud.high[0])
    side.apply(axes, "y", cloud.low.min(), cloud.high.max())
    title = titles.equation(estimate) or f"Observed against fitted {side.label}"
    drawing.label(axes, title, f"Fitted {side.axis_label}", f"Observed {side.axis_label}")
    if estimate.parts.effects:
        notes.append("The fitted values include the absorbed effects.")
    return notes + drawing.thinning(cloud)
