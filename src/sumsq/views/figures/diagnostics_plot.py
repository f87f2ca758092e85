"""Four views of the residuals, as R's plot.lm draws them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtr, ndtri

from sumsq.design.design import Design
from sumsq.errors import SumsqError, counted
from sumsq.inference.estimate import Estimate
from sumsq.inference.influence import influence, residual_sigma
from sumsq.typeset import cell_width
from sumsq.views.figures import drawing, titles
from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.drawing import GREY, RED
from sumsq.views.figures.lettering import letter
from sumsq.views.figures.observations import Observations, observations
from sumsq.views.figures.row_names import Extremes, MarkedRow, marked, row_names
from sumsq.views.figures.smoother import smoothed

_ROUNDING = 1e-13  # a leverage this close to 1 is taken for 1
_QUANTILE_CELLS = 1 << 14
_MOST_ALONE = 5  # rows of leverage 1 that the caption names
_MOST_HELD_ROWS = 2_000_000  # the leverages of an absorbed fit come all at once
_SMOOTHED_ROWS = 6  # the fewest
_PANEL_WIDTH, _PANEL_HEIGHT = 280, 180  # in points, roughly
_CELL_WIDTH, _LINE_HEIGHT = 5.5, 11  # of a row's name, in points
_LONGEST_NAME = 24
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
    residuals, scales, leverages = Cloud(2), Cloud(2), Cloud(2)
    quantiles = Cloud(1, [_QUANTILE_CELLS])
    largest, outlying, influential = Extremes(), Extremes(), Extremes()
    alone: list[MarkedRow] = []  # no more than the rank, which the leverages add up to
    is_weighted, unit = bool(design.roles.weights), estimate.factorization.user_length(1.0)
    for rows in batches:
        complement = np.where(rows.leverage < 1 - _ROUNDING, 1 - rows.leverage, np.nan)
        standardised = rows.weighted_residual / (spread * np.sqrt(complement))
        residual = rows.weighted_residual * unit if is_weighted else rows.residual
        residuals.add(rows.fitted, residual)
        quantiles.add(standardised)
        scales.add(rows.fitted, np.sqrt(np.abs(standardised)))
        leverages.add(rows.leverage, standardised)
        largest.add(rows, np.abs(residual), rows.fitted, residual)
        outlying.add(rows, np.abs(standardised), rows.fitted, standardised)
        cooks = standardised**2 * rows.leverage / complement  # times the rank
        influential.add(rows, cooks, rows.leverage, standardised)
        alone += [marked(rows, row) for row in np.flatnonzero(np.isnan(complement)).tolist()]
    named = [*largest.rows, *outlying.rows, *influential.rows, *alone[:_MOST_ALONE]]
    names, naming = row_names(design.source, named)

    figure, panels = drawing.new_figure(9.6, 7.4, 4, 2)
    title = titles.equation(estimate) or f"Residuals of {titles.response_of(estimate)}"
    letter([figure.suptitle("", fontsize=12)], [f"{title}\n{titles.statistics_of(estimate)}"], None)
    vertical = "Standardised residual"
    plain = "Weighted residual, √w·e" if is_weighted else "Residual"
    drawing.label(panels[0], "Residuals against fitted", "Fitted value", plain)
    drawing.label(panels[1], "Normal Q-Q", "Normal quantile", vertical)
    drawing.label(panels[2], "Scale-location", "Fitted value", f"√|{vertical}|")
    drawing.label(panels[3], "Leverage and Cook's distance", "Leverage", vertical)
    is_smoothed = _along_fitted(panels[0], residuals)
    _name(panels[0], largest.rows, names)
    panels[0].axhline(0, **_GUIDE)
    if not quantiles.total:
        for axes in panels[1:]:
            _explain(axes, "The fit passes through every row,\nso the residuals have no spread.")
        return figure
    notes = [f"Labels name the most extreme rows, {naming}."]
    if is_smoothed:
        notes.append("Curves along the fitted values are lowess smoothers.")
    notes.append("Shaded: where each normal quantile lies in 95% of samples.")
    if estimate.parts.instruments:
        notes.append(
            "A slope in the first panel is no fault: an instrumented column is endogenous."
        )
    _normal_quantiles(panels[1], quantiles)
    _name(panels[1], _at_their_quantiles(outlying.rows, quantiles.total), names)
    _along_fitted(panels[2], scales)
    _name(panels[2], [row._replace(y=row.size**0.5) for row in outlying.rows], names)
    panels[2].set_ylim(bottom=0)
    if no_leverage:
        _explain(panels[3], no_leverage)
    else:
        rank = estimate.rank + estimate.factorization.absorbed
        notes.append(_leverage(panels[3], leverages, max(rank, 1)))
        _name(panels[3], influential.rows, names)
    if alone:
        places = ", ".join(names[row.position] for row in alone[:_MOST_ALONE])
        places += ", ..." * (len(alone) > _MOST_ALONE)
        rows_of = f"{counted(len(alone), 'row')} of leverage 1 (at {places})"
        notes.append(f"Only the first panel shows the {rows_of}. The fit follows such a row.")
    drawing.caption(figure, notes + drawing.thinning(residuals))
    return figure


def _explain(axes: Axes, reason: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, reason, color=GREY, ha="center", va="center", transform=axes.transAxes)


def _name(axes: Axes, rows: list[MarkedRow], names: dict[int, str]) -> None:
    """Each name lies on the side of its point that has more room, and clear of the others."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    taken: list[tuple[float, float, float]] = []  # each name's start, end and height, in points
    for row in sorted(rows, key=lambda row: -row.y):
        across = _PANEL_WIDTH * (row.x - left) / (right - left)
        up = _PANEL_HEIGHT * (row.y - bottom) / (top - bottom)
        width = 10 + _CELL_WIDTH * min(cell_width(names[row.position]), _LONGEST_NAME)
        side, gap = ("right", -5) if across > _PANEL_WIDTH / 2 else ("left", 5)
        start = across - width if side == "right" else across
        neighbours = [y for first, last, y in taken if first <= start + width and start <= last]
        height = min([up, *(y - _LINE_HEIGHT for y in neighbours)])
        taken.append((start, start + width, height))
        shift = gap, height - up
        text = axes.annotate(
            "", (row.x, row.y), shift, textcoords="offset points", ha=side, va="center", size=8
        )
        text.set_in_layout(False)
        letter([text], [names[row.position]], _LONGEST_NAME)


def _along_fitted(axes: Axes, cloud: Cloud) -> bool:
    """Returns whether the points got a smoother."""
    drawing.scatter(axes, cloud)
    if cloud.total < _SMOOTHED_ROWS or cloud.low[0] == cloud.high[0]:
        return False
    # Many rows can show a finer pattern than R's span of 2/3 would, and a few only a coarser.
    span = float(np.interp(cloud.total, [10, 20, 500, 5000], [1, 2 / 3, 2 / 3, 0.2]))
    drawing.line(axes, *smoothed(cloud, span), cloud)
    return True


def _normal_scores(ranks: np.ndarray, n: int) -> np.ndarray:
    margin = 3 / 8 if n <= 10 else 1 / 2  # R's ppoints
    return ndtri((ranks + 1 - margin) / (n + 1 - 2 * margin))


def _at_their_quantiles(rows: list[MarkedRow], n: int) -> list[MarkedRow]:
    """The rows come with the largest first, so each is the next from its own end."""
    lowest, highest = itertools.count(), itertools.count(n - 1, -1)
    ranks = np.array([next(lowest if row.y < 0 else highest) for row in rows])
    return [row._replace(x=x) for row, x in zip(rows, _normal_scores(ranks, n), strict=True)]


def _normal_quantiles(axes: Axes, cloud: Cloud) -> None:
    n, order = cloud.total, np.argsort(cloud.points[0])
    ends = np.cumsum(cloud.counts[order])

    def ranked(ranks: np.ndarray) -> np.ndarray:
        return cloud.points[0, order[np.searchsorted(ends, ranks, side="right")]]

    ranks = np.arange(n) if not cloud.thinned else _telling_ranks(n)
    normal = _normal_scores(ranks, n)
    shown = Cloud(2)
    shown.add(normal, ranked(ranks))
    drawing.scatter(axes, shown)
    # The line passes through the quartiles, so that outliers do not tilt it.
    places = np.array([0.25, 0.75]) * (n - 1)
    below, above = ranked(np.floor(places)), ranked(np.ceil(places))
    lower, upper = below + places % 1 * (above - below)
    slope = (upper - lower) / 2 / ndtri(0.75)
    middle = (lower + upper) / 2
    axes.plot(normal[[0, -1]], middle + slope * normal[[0, -1]], color=RED)
    # The k-th of n uniform values has the distribution Beta(k, n + 1 - k).
    steps = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 200)))
    low, high = ndtri(betaincinv(ranks[steps] + 1, n - ranks[steps], [[0.025], [0.975]]))
    drawing.band(axes, normal[steps], middle + slope * low, middle + slope * high, shown)


def _telling_ranks(n: int, each: int = 1000) -> np.ndarray:
    """Both tails in full, and between them ranks that lie evenly along the axis."""
    between = np.rint(ndtr(np.linspace(1, -1, each) * ndtri(each / n)) * n)
    return np.unique(np.r_[np.arange(each), between, np.arange(n - each, n)])


def _leverage(axes: Axes, cloud: Cloud, rank: int) -> str:
    """Returns what the caption must say of it."""
    drawing.scatter(axes, cloud)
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
