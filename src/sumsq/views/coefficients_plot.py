"""The coefficients of many fits: a panel for each term, across groups or along windows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sumsq.errors import counted
from sumsq.views import drawing
from sumsq.views.drawing import BLUE, GREY
from sumsq.views.lettering import letter
from sumsq.views.tables import Values, cell_at, label_text

_MOST_PANELS = 12
_MOST_NAMED = 40
_COLUMNS = 1000  # about one to a pixel


def coefficients_figure(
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
    fits, shown = len(coef), min(len(names), _MOST_PANELS)
    named = not ordered and fits <= _MOST_NAMED
    across = min(shown, 4) if named else -(-shown // 4)
    down = -(-shown // across)
    size = (2 + 2.8 * across, 0.4 + (1.2 + 0.2 * fits) * down)
    if not named:
        size = (4.5 + 3.5 * across, 1.2 + 2 * down)
    figure, panels = drawing.new_figure(*size, shown, across)
    if ordered:
        keys, order = _in_order(np.asarray(keys))
    for term, axes in enumerate(panels):
        values = coef[:, term], low[:, term], high[:, term]
        last_row, first_column = term + across >= shown, term % across == 0
        if ordered:
            axes.sharex(panels[0])
            _along(axes, np.asarray(keys), *(each[order] for each in values))
            drawing.label(axes, names[term], axis_label * last_row, "")
        elif named:
            _named(axes, keys if first_column else [""] * fits, *values)
            drawing.label(axes, "", "", axis_label * first_column)
            letter([axes.title], [names[term]], 30)
        else:
            _ranked(axes, keys, *values)
            drawing.label(axes, names[term], f"{axis_label}, ranked by coefficient" * last_row, "")
    intervals = f", with {100 * level:g}% confidence intervals" * bool(np.isfinite(low).any())
    notes = [f"Coefficients of {counted(fits, 'fit')}{intervals}."]
    notes += ["Neighbouring fits are drawn as their extremes."] * (fits > 2 * _COLUMNS)
    notes += [f"Showing the first {shown} of {len(names):,} terms."] * (shown < len(names))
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


def _condensed(
    x: np.ndarray, coef: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Of fits that share a column of the picture, only the extremes can be seen."""
    if len(x) <= 2 * _COLUMNS:
        return x, coef, low, high
    edges = x[0] + (x[-1] - x[0]) * (np.arange(_COLUMNS) / _COLUMNS)
    starts = np.unique(np.searchsorted(x, edges))
    ends = np.append(starts[1:], len(x)) - 1
    extremes = np.fmin.reduceat(coef, starts), np.fmax.reduceat(coef, starts)
    return (
        np.column_stack([x[starts], x[ends]]).ravel(),
        np.column_stack(extremes).ravel(),
        np.fmin.reduceat(low, starts).repeat(2),
        np.fmax.reduceat(high, starts).repeat(2),
    )


def _frame(axes: Axes, coef: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Show every coefficient and a typical interval. A fit of few rows may have a vast one."""
    if len(known := coef[np.isfinite(coef)]):
        widths = (high - low)[np.isfinite(high - low)]
        reach = np.median(widths) / 2 if len(widths) else 0.0
        drawing.keep_in_view(axes, known.min() - reach, known.max() + reach)
    bottom, top = axes.get_ylim()
    if bottom < 0 < top:
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)


def _along(axes: Axes, keys: np.ndarray, *values: np.ndarray) -> None:
    x, coef, low, high = _condensed(keys, *values)
    axes.fill_between(x, low, high, color=BLUE, alpha=0.2, linewidth=0)
    # A line does not show a fit whose neighbours are both undefined.
    known = np.pad(np.isfinite(coef), 1)
    lonely = np.flatnonzero(~known[:-2] & ~known[2:]).tolist()
    axes.plot(x, coef, color=BLUE, linewidth=1.2, marker=".", markevery=lonely)
    if keys.dtype.kind == "M":
        drawing.date_ticks(axes.xaxis)
    _frame(axes, coef, low, high)


def _named(axes: Axes, keys: Values, coef: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    places = np.arange(len(coef))
    axes.hlines(places, low, high, color=BLUE, alpha=0.6, linewidth=1.6)
    axes.plot(coef, places, "o", color=BLUE, markersize=5)
    drawing.name_ticks(axes.yaxis, [label_text(cell_at(keys, k)) for k in range(len(coef))])
    axes.set_ylim(len(coef) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)
    left, right = axes.get_xlim()
    if left < 0 < right:
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)


def _ranked(axes: Axes, keys: Values, *values: np.ndarray) -> None:
    order = np.argsort(values[0])[: np.count_nonzero(~np.isnan(values[0]))]
    x, coef, low, high = _condensed(np.arange(1, len(order) + 1), *(v[order] for v in values))
    axes.vlines(x, low, high, color="#b9d2e8", linewidth=1)
    axes.plot(x, coef, ".", color=BLUE, markersize=4)
    _frame(axes, coef, low, high)
    if len(order):  # the curve rises, so its top left corner is free
        lowest, highest = (label_text(cell_at(keys, int(order[end]))) for end in (0, -1))
        texts = [axes.text(0.02, y, "", size=8, transform=axes.transAxes) for y in (0.92, 0.83)]
        letter(texts, [f"Highest: {highest}", f"Lowest: {lowest}"], 40)
