"""The points with the fitted curve and its band, or observed against fitted."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sumsq.design.design import Design
from sumsq.design.evaluation import Evaluator
from sumsq.formula import spell
from sumsq.formula.tree import Name
from sumsq.inference.estimate import Estimate
from sumsq.sources.base import Batch, Durations, Numbers
from sumsq.sources.levels import match_levels
from sumsq.typeset import cell_width
from sumsq.views.figures import drawing
from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.curves import Variables, curve, variables_of
from sumsq.views.figures.drawing import RED
from sumsq.views.figures.lettering import letter
from sumsq.views.figures.observations import observations
from sumsq.views.summary import equation, short_formula

_STEPS = 500
_MOST_BANDS, _MOST_IN_LEGEND = 10, 20
_LONGEST_TITLE = 64
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over a strip
_CALENDAR = (-350_000, 2_500_000)  # days: with margins, within matplotlib's years 1 to 9999


def fit_figure(estimate: Estimate, design: Design) -> Figure:
    figure, (axes,) = drawing.new_figure(7, 4.8)
    booleans = _columns_where(design, lambda column: column.values.dtype == bool)
    if (variables := variables_of(estimate.spec, booleans)) is None:
        notes = _against_fitted(axes, estimate, design)
    elif variables.category and variables.number is None:
        notes = _by_level(axes, estimate, design, variables)
    else:
        notes = _along_predictor(axes, estimate, design, variables)
    drawing.caption(figure, notes)
    return figure


def _columns_where(design: Design, test: Callable[[Numbers], bool]) -> list[str]:
    """The numeric columns whose first batch passes a test."""

    def names(batch: Batch) -> list[str]:
        columns = batch.columns.items()
        return [name for (name, _), each in columns if isinstance(each, Numbers) and test(each)]

    return next(design.map_batches(names))


def _label(axes: Axes, estimate: Estimate, x: str, y: str) -> None:
    title = equation(estimate)
    fits = cell_width(title) <= _LONGEST_TITLE
    drawing.label(axes, title if fits else short_formula(estimate), x, y)


def _against_fitted(axes: Axes, estimate: Estimate, design: Design) -> list[str]:
    response, cloud = estimate.spec.formula.response, Cloud(2)
    for rows in observations(
        estimate, design, lambda batch: [Evaluator(batch).value(response.expression)]
    ):
        cloud.add(rows.fitted, *rows.values)
    drawing.scatter(axes, cloud)
    ends = [cloud.low[0], cloud.high[0]]
    drawing.line(axes, ends, ends, cloud)
    _label(axes, estimate, f"Fitted {response.label}", f"Observed {response.label}")
    note = "On the line, observed equals fitted."
    if estimate.parts.effects:
        note += " The fitted values include the absorbed effects."
    return [note, *drawing.thinning(cloud)]


def _gather(estimate: Estimate, design: Design, variables: Variables) -> tuple[Cloud, np.ndarray]:
    """Points of x, y less any offset, and level; and the least and greatest x of each level."""
    spec, (number, category, levels), reader = estimate.spec, variables, design.reader

    def values_of(batch: Batch) -> list[np.ndarray]:
        evaluator, places = Evaluator(batch), np.zeros(batch.rows)
        if category and category not in spec.levels:  # a boolean, fitted as 0 and 1
            places = evaluator.value(category.expression)
        elif category:
            codes, found = reader.code(batch)[1][category]
            places = np.array(match_levels(found, levels) or [0])[codes]
        x = places if number is None else evaluator.value(Name(number))
        return [x, evaluator.value(spec.plan.response), places]

    cloud, ranges = Cloud(3), np.repeat([[np.inf], [-np.inf]], len(levels), axis=1)
    for rows in observations(estimate, design, values_of):
        x, y, places = rows.values
        if number is None and category:
            x = x + ((rows.position * _GOLDEN + 0.5) % 1 - 0.5) / 2
        elif number is None:
            x = rows.position.astype(float)
        cloud.add(x, y, places)
        np.minimum.at(ranges[0], places.astype(np.intp), x)
        np.maximum.at(ranges[1], places.astype(np.intp), x)
    return cloud, ranges.T


def _by_level(axes: Axes, estimate: Estimate, design: Design, variables: Variables) -> list[str]:
    assert variables.category
    cloud, ranges = _gather(estimate, design, variables)
    names, seen = list(map(str, variables.levels)), np.flatnonzero(np.isfinite(ranges[:, 0]))
    fit, low, high = curve(estimate, variables, np.zeros(len(seen)), seen)
    drawing.scatter(axes, cloud)
    axes.bar(seen, high - low, 0.64, low, color=RED, alpha=0.2, linewidth=0, zorder=0.9)
    axes.hlines(fit, seen - 0.32, seen + 0.32, color=RED, linewidth=2)
    axes.use_sticky_edges = False
    crowded = len(names) * (max(map(cell_width, names)) + 1) > 70
    drawing.name_ticks(axes.xaxis, names, rotation=90 * crowded)
    axes.xaxis.grid(False)
    _label(axes, estimate, variables.category.label, spell(estimate.spec.plan.response))
    band = ", with their 95% confidence intervals" if np.isfinite(low).any() else ""
    return [f"Lines are the fitted values{band}.", *drawing.thinning(cloud)]


def _along_predictor(
    axes: Axes, estimate: Estimate, design: Design, variables: Variables
) -> list[str]:
    spec, (number, category, levels) = estimate.spec, variables
    cloud, ranges = _gather(estimate, design, variables)
    is_time = number in spec.times
    is_date = is_time and number not in _columns_where(design, lambda c: isinstance(c, Durations))
    is_date = is_date and _CALENDAR[0] < cloud.low[0] and cloud.high[0] < _CALENDAR[1]

    def placed(x: np.ndarray) -> np.ndarray:
        return np.rint(x * 86_400e6).astype(np.int64).view("M8[us]") if is_date else x

    colours = drawing.level_colours(len(ranges)) if category else [RED]
    own = np.asarray(colours)[cloud.points[2].astype(int)] if category else None
    drawing.scatter(axes, cloud, own, placed(cloud.points[0]))
    # Steps follow the rows as well, or log(x) would be cut short where it bends most.
    steps = np.quantile(cloud.points[0], np.linspace(0, 1, _STEPS), method="nearest")
    banded = False
    for level, (start, stop) in enumerate(ranges):
        if start > stop:
            continue
        x = np.union1d(np.linspace(start, stop, _STEPS), steps.clip(start, stop))
        fit, low, high = curve(estimate, variables, x, np.full(len(x), level))
        drawing.line(axes, placed(x), fit, cloud, colours[level])
        if len(ranges) <= _MOST_BANDS and np.isfinite(low).any():
            axes.fill_between(
                placed(x), low, high, color=colours[level], alpha=0.16, linewidth=0, zorder=0.9
            )
            banded = True
    drawing.keep_in_view(axes, cloud.low[1], cloud.high[1])
    if is_date:
        drawing.date_ticks(axes.xaxis)
    elif number is None:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if category and len(ranges) <= _MOST_IN_LEGEND:
        _legend(axes, category.label, list(map(str, levels)))
    x_label = "Row" if number is None else number + " (days)" * (is_time and not is_date)
    _label(axes, estimate, x_label, spell(spec.plan.response))
    notes = ["Shaded: the 95% confidence band of the fit."] * banded
    notes += [f"A line for each of {len(ranges)} levels."] * (len(ranges) > _MOST_IN_LEGEND)
    return notes + drawing.thinning(cloud, shaded=not category)


def _legend(axes: Axes, title: str, names: list[str]) -> None:
    handles = [Line2D([], [], color=c, linewidth=2) for c in drawing.level_colours(len(names))]
    # Named afterwards, since a legend skips a name that starts with an underscore.
    legend = axes.legend(
        handles,
        ["level"] * len(names),
        title="category",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=9,
        labelspacing=0.35,
    )
    letter([legend.get_title(), *legend.get_texts()], [title, *names], 24)
