"""Four views of the residuals, as R's plot.lm draws them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from sumsq.design.design import Design
from sumsq.errors import SumsqError, counted, listed
from sumsq.inference.estimate import Estimate
from sumsq.inference.influence import influence, residual_sigma
from sumsq.views.figures import drawing
from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.drawing import GREY, RED
from sumsq.views.figures.lettering import letter
from sumsq.views.figures.observations import Observations, observations
from sumsq.views.summary import short_formula

_ROUNDING = 1e-13  # a leverage this close to 1 is taken for 1
_QUANTILE_CELLS = 1 << 14
_NAMED = 3
_MOST_HELD_ROWS = 2_000_000  # the leverages of an absorbed fit come all at once
_TREND_ROWS, _BIN_ROWS, _MOST_BINS = 90, 30, 20
_GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": "--"}


class _Rows(NamedTuple):
    batches: Iterator[Observations]
    no_leverage: str | None = None  # why the rows have none of their own


def _rows_of(estimate: Estimate, design: Design) -> _Rows:
    estimator = estimate.settings.estimator
    if not estimator.has_errors:
        reason = f"A {estimator.name} fit has no Cook's distance."
        return _Rows(observations(estimate, design), reason)
    if not estimate.spec.formula.has_bar:
        return _Rows(observations(estimate, design, leverage=True))
    batches, leverage = observations(estimate, design), _absorbed_leverage(estimate, design)
    if leverage is not None:
        return _Rows(rows._replace(leverage=leverage[rows.position]) for rows in batches)
    mean = 1 - estimate.df_resid / estimate.nobs
    fit = "a two-stage fit" if estimate.parts.instruments else "effects of this size"
    return _Rows(
        (rows._replace(leverage=np.full(len(rows.position), mean)) for rows in batches),
        f"Leverages are not drawn for {fit}.\nResiduals are standardised by their mean leverage.",
    )


def _absorbed_leverage(estimate: Estimate, design: Design) -> np.ndarray | None:
    if estimate.parts.instruments or estimate.nobs > _MOST_HELD_ROWS:
        return None
    try:
        return influence(estimate, design)["leverage"]
    except SumsqError:  # the effects have too many levels
        return None


def diagnostics_figure(estimate: Estimate, design: Design) -> Figure:
    spread, (batches, no_leverage) = residual_sigma(estimate), _rows_of(estimate, design)
    residuals, scales, leverages = Cloud(3), Cloud(3), Cloud(3)
    quantiles = Cloud(1, [_QUANTILE_CELLS])
    alone: list[int] = []  # no more than the rank, which the leverages add up to
    for rows in batches:
        complement = np.where(rows.leverage < 1 - _ROUNDING, 1 - rows.leverage, np.nan)
        standardised = rows.weighted_residual / (spread * np.sqrt(complement))
        residuals.add(rows.fitted, rows.residual, rows.position)
        quantiles.add(standardised)
        scales.add(rows.fitted, np.sqrt(np.abs(standardised)), rows.position)
        leverages.add(rows.leverage, standardised, rows.position)
        alone += rows.position[np.isnan(complement)].tolist()

    figure, panels = drawing.new_figure(9.6, 7.4, 4, 2)
    letter([figure.suptitle("", fontsize=12)], [short_formula(estimate)], 90)
    vertical = "Standardised residual"
    drawing.label(panels[0], "Residuals against fitted", "Fitted value", "Residual")
    drawing.label(panels[1], "Normal Q-Q", "Normal quantile", vertical)
    drawing.label(panels[2], "Scale-location", "Fitted value", f"√|{vertical}|")
    drawing.label(panels[3], "Leverage and Cook's distance", "Leverage", vertical)
    _along_fitted(panels[0], residuals)
    panels[0].axhline(0, **_GUIDE)
    notes = ["Numbers mark the most extreme rows, counted from 0."]
    if residuals.total >= _TREND_ROWS:
        notes[0] += " Solid lines along the fitted values join local means."
    if estimate.parts.instruments:
        notes.append(
            "A slope in the first panel is no fault: an instrumented column is endogenous."
        )
    if not quantiles.total:
        for axes in panels[1:]:
            _explain(axes, "The fit passes through every row,\nso the residuals have no spread.")
        return figure
    _normal_quantiles(panels[1], quantiles)
    _along_fitted(panels[2], scales)
    panels[2].set_ylim(bottom=0)
    if no_leverage:
        _explain(panels[3], no_leverage)
    else:
        rank = estimate.rank + estimate.factorization.absorbed
        notes.append(_leverage(panels[3], leverages, max(rank, 1)))
    if alone:
        rows_of = f"{counted(len(alone), 'row')} of leverage 1 (at {listed(alone, 5)})"
        notes.append(f"Only the first panel shows the {rows_of}. The fit follows such a row.")
    drawing.caption(figure, notes + drawing.thinning(residuals))
    return figure


def _explain(axes: Axes, reason: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, reason, color=GREY, ha="center", va="center", transform=axes.transAxes)


def _name_extremes(axes: Axes, cloud: Cloud, sizes: np.ndarray) -> None:
    largest = np.argsort(-sizes)[:_NAMED]
    points = cloud.points[:, largest[sizes[largest] > 0]]
    # The leftmost number goes to the left of its point, so that close ones seldom collide.
    for k, (x, y, position) in enumerate(points[:, np.argsort(points[0])].T):
        leftward = k == 0 and x > 0.9 * cloud.low[0] + 0.1 * cloud.high[0]
        shift, side = ((-4, 3), "right") if leftward else ((4, 3), "left")
        axes.annotate(f"{position:.0f}", (x, y), shift, textcoords="offset points", ha=side, size=8)


def _along_fitted(axes: Axes, cloud: Cloud) -> None:
    """The points, and their means in bins of about equal counts."""
    drawing.scatter(axes, cloud)
    _name_extremes(axes, cloud, np.abs(cloud.points[1]))
    if cloud.total < _TREND_ROWS:
        return
    (x, y, _), counts, bins = cloud.points, cloud.counts, min(cloud.total // _BIN_ROWS, _MOST_BINS)
    edges = np.quantile(x, np.arange(1, bins) / bins, weights=counts, method="inverted_cdf")
    members = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    x, y = (np.bincount(members, each * counts) / np.bincount(members, counts) for each in (x, y))
    drawing.line(axes, x, y, cloud)


def _normal_quantiles(axes: Axes, cloud: Cloud) -> None:
    n, order = cloud.total, np.argsort(cloud.points[0])
    ends = np.cumsum(cloud.counts[order])

    def ranked(ranks: np.ndarray) -> np.ndarray:
        return cloud.points[0, order[np.searchsorted(ends, ranks, side="right")]]

    ranks = np.arange(n) if not cloud.thinned else _telling_ranks(n)
    margin = 3 / 8 if n <= 10 else 1 / 2  # R's ppoints
    normal = ndtri((ranks + 1 - margin) / (n + 1 - 2 * margin))
    shown = Cloud(2)
    shown.add(normal, ranked(ranks))
    drawing.scatter(axes, shown)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    # The line passes through the quartiles, so that outliers do not tilt it.
    places = np.array([0.25, 0.75]) * (n - 1)
    below, above = ranked(np.floor(places)), ranked(np.ceil(places))
    lower, upper = below + places % 1 * (above - below)
    slope = (upper - lower) / 2 / ndtri(0.75)
    axes.plot(normal[[0, -1]], (lower + upper) / 2 + slope * normal[[0, -1]], color=RED)


def _telling_ranks(n: int, each: int = 1000) -> np.ndarray:
    """Both tails in full, and between them ranks that lie evenly along the axis."""
    between = np.rint(ndtr(np.linspace(1, -1, each) * ndtri(each / n)) * n)
    return np.unique(np.r_[np.arange(each), between, np.arange(n - each, n)])


def _leverage(axes: Axes, cloud: Cloud, rank: int) -> str:
    """Returns what the caption must say of it."""
    leverage, standardised, _ = cloud.points
    drawing.scatter(axes, cloud)
    _name_extremes(axes, cloud, standardised**2 * leverage / (1 - leverage))
    axes.axhline(0, **_GUIDE)
    widest, (bottom, top) = 1.08 * cloud.high[0] or 1.0, axes.get_ylim()
    axes.set(xlim=(0, widest), ylim=(bottom, top))
    grid = np.linspace(0, min(widest, 1), 200)[1:]
    for distance, style in ((0.5, ":"), (1, "--")):
        reach = np.sqrt(distance * rank * (1 - grid) / grid)
        contour = np.r_[grid, np.nan, grid], np.r_[reach, np.nan, -reach]
        axes.plot(*contour, style, color=RED, linewidth=1)
    if max(top, -bottom) ** 2 * grid[-1] > 0.5 * rank * (1 - grid[-1]):  # a curve is in view
        return "Cook's distance is 0.5 on the dotted curves, and 1 on the dashed ones."
    return "Every Cook's distance shown is below 0.5."
