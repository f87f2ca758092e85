"""The coefficients of many fits: a panel for each term, across groups or along windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sumsq.errors import SumsqError, counted
from sumsq.views.figures import drawing
from sumsq.views.figures.drawing import BLUE, GREY
from sumsq.views.figures.lettering import letter
from sumsq.views.tables import Values, cell_at, label_text

_MOST_PANELS = 12
_MOST_NAMED = 40
_PIXELS = 1000  # across a panel, roughly


class _Intervals(NamedTuple):
    """One term's coefficient in each fit, with the ends of its confidence interval."""

    coef: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, fits: np.ndarray | slice) -> "_Intervals":
        return _Intervals(self.coef[fits], self.low[fits], self.high[fits])


def many_fits_figure(
    keys: Values,
    names: Sequence[str],
    coef: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    *,
    axis_label: str,
    ordered: bool,
    level: float = 0.95,
) -> Figure:
    """The arrays are fits × terms. With `ordered`, the keys are numbers or times to plot along."""
    if not len(names):
        raise SumsqError("The model has no coefficient to draw. Add a term before the bar.")
    fits = len(coef)
    shown = min(len(names), _MOST_PANELS)
    named = not ordered and fits <= _MOST_NAMED
    across = min(shown, 4) if named else math.ceil(shown / 4)
    down = math.ceil(shown / across)
    if named:
        inches = (2 + 2.8 * across, 0.4 + (1.2 + 0.2 * fits) * down)
    else:
        inches = (4.5 + 3.5 * across, 1.2 + 2 * down)
    figure, panels = drawing.new_figure(*inches, shown, across)
    if ordered:
        positions, order = _in_order(np.asarray(keys))
    for term, axes in enumerate(panels):
        intervals = _Intervals(coef[:, term], low[:, term], high[:, term])
        at_bottom = term + across >= shown
        at_left = term % across == 0
        if ordered:
            axes.sharex(panels[0])
            _draw_along(axes, positions, intervals.at(order))
            drawing.label(axes, names[term], axis_label if at_bottom else "", "")
        elif named:
            _draw_named(axes, keys if at_left else [""] * fits, intervals)
            drawing.label(axes, "", "", axis_label if at_left else "")
            letter([axes.title], [names[term]], 30)
        else:
            _draw_ranked(axes, keys, intervals)
            x_label = f"{axis_label}, ranked by coefficient" if at_bottom else ""
            drawing.label(axes, names[term], x_label, "")
    confidence = f", with {100 * level:g}% confidence intervals" if np.isfinite(low).any() else ""
    notes = [f"Coefficients of {counted(fits, 'fit')}{confidence}."]
    if fits > 2 * _PIXELS:
        notes.append("Neighbouring fits are drawn as their extremes.")
    if shown < len(names):
        notes.append(f"Showing the first {shown} of {len(names):,} terms.")
    drawing.caption(figure, notes)
    return figure


def _in_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """The keys that are not missing, ascending, and their places."""
    if keys.dtype.kind == "m":
        keys = keys / np.timedelta64(1, "D")
    known = np.isfinite(keys)
    if known.all() and (keys[1:] >= keys[:-1]).all():
        return keys, slice(None)
    order = np.flatnonzero(known)[np.argsort(keys[known], kind="stable")]
    return keys[order], order


def _condensed(x: np.ndarray, intervals: _Intervals) -> tuple[np.ndarray, _Intervals]:
    """Of fits that share a column of the picture, only the extremes can be seen."""
    if len(x) <= 2 * _PIXELS:
        return x, intervals
    edges = x[0] + (x[-1] - x[0]) * (np.arange(_PIXELS) / _PIXELS)
    starts = np.unique(np.searchsorted(x, edges))
    ends = np.append(starts[1:], len(x)) - 1
    least = np.fmin.reduceat(intervals.coef, starts)
    greatest = np.fmax.reduceat(intervals.coef, starts)
    extremes = _Intervals(
        coef=np.column_stack([least, greatest]).ravel(),
        low=np.fmin.reduceat(intervals.low, starts).repeat(2),
        high=np.fmax.reduceat(intervals.high, starts).repeat(2),
    )
    return np.column_stack([x[starts], x[ends]]).ravel(), extremes


def _set_view(axes: Axes, intervals: _Intervals) -> None:
    """Show every coefficient and a typical interval. A fit of few rows may have a vast one."""
    known = intervals.coef[np.isfinite(intervals.coef)]
    if len(known):
        widths = intervals.high - intervals.low
        widths = widths[np.isfinite(widths)]
        reach = np.median(widths) / 2 if len(widths) else 0.0
        drawing.keep_in_view(axes, known.min() - reach, known.max() + reach)
    bottom, top = axes.get_ylim()
    if bottom < 0 < top:
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)


def _draw_along(axes: Axes, keys: np.ndarray, intervals: _Intervals) -> None:
    x, intervals = _condensed(keys, intervals)
    axes.fill_between(x, intervals.low, intervals.high, color=BLUE, alpha=0.2, linewidth=0)
    # A line does not show a fit whose neighbours are both undefined.
    known = np.pad(np.isfinite(intervals.coef), 1)
    lonely = np.flatnonzero(~known[:-2] & ~known[2:]).tolist()
    axes.plot(x, intervals.coef, color=BLUE, linewidth=1.2, marker=".", markevery=lonely)
    if keys.dtype.kind == "M":
        drawing.date_ticks(axes.xaxis)
    _set_view(axes, intervals)


def _draw_named(axes: Axes, keys: Values, intervals: _Intervals) -> None:
    coef = intervals.coef
    places = np.arange(len(coef))
    axes.hlines(places, intervals.low, intervals.high, color=BLUE, alpha=0.6, linewidth=1.6)
    axes.plot(coef, places, "o", color=BLUE, markersize=5)
    drawing.name_ticks(axes.yaxis, [label_text(cell_at(keys, k)) for k in range(len(coef))])
    axes.set_ylim(len(coef) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)
    left, right = axes.get_xlim()
    if left < 0 < right:
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)


def _draw_ranked(axes: Axes, keys: Values, intervals: _Intervals) -> None:
    defined = np.count_nonzero(~np.isnan(intervals.coef))
    order = np.argsort(intervals.coef)[:defined]  # NaN sorts last
    x, intervals = _condensed(np.arange(1, defined + 1), intervals.at(order))
    axes.vlines(x, intervals.low, intervals.high, color="#b9d2e8", linewidth=1)
    axes.plot(x, intervals.coef, ".", color=BLUE, markersize=4)
    _set_view(axes, intervals)
    if len(order):  # the curve rises, so its top left corner is free
        lowest, highest = (label_text(cell_at(keys, int(order[end]))) for end in (0, -1))
        texts = [axes.text(0.02, y, "", size=8, transform=axes.transAxes) for y in (0.92, 0.83)]
        letter(texts, [f"Highest: {highest}", f"Lowest: {lowest}"], 40)
