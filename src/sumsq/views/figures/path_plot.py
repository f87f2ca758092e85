"""The slopes along a path of penalties, and the cross-validated error beneath them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sumsq.views.figures import drawing
from sumsq.views.figures.drawing import BLUE, GREY

_MOST_NAMED = 7  # slopes with a colour and a name; the others are grey


class ErrorCurve(NamedTuple):
    mse: np.ndarray
    se: np.ndarray
    chosen: dict[str, float]  # the penalty that each rule takes


def path_figure(
    penalty: str,
    values: np.ndarray,
    names: Sequence[str],
    slopes: np.ndarray,
    spreads: np.ndarray,
    errors: ErrorCurve | None,
) -> Figure:
    """`slopes` is penalties × columns, whose standard deviations are `spreads`."""
    figure, panels = drawing.new_figure(7, 6.6 if errors else 4.4, 2 if errors else 1)
    order = np.argsort(values)
    _draw_slopes(panels[0], values[order], names, (slopes * spreads)[order])
    drawing.label(panels[0], f"The {penalty} path", "", "Slope × standard deviation")
    if errors:
        mse, se = errors.mse[order], errors.se[order]
        panels[1].sharex(panels[0])
        panels[1].fill_between(values[order], mse - se, mse + se, color=BLUE, alpha=0.2, lw=0)
        panels[1].plot(values[order], mse, color=BLUE, linewidth=1.8)
        drawing.label(panels[1], "Cross-validated error", "", "Mean squared error ± 1 s.e.")
        _mark_choices(panels, errors.chosen)
    least = values[values > 0].min(initial=values.max() or 1)
    for axes in panels:
        if values.all():
            axes.set_xscale("log")
        else:  # 0 has a place on this scale
            axes.set_xscale("symlog", linthresh=least)
    panels[-1].set_xlabel(f"{penalty} (log scale)")
    return figure


def _draw_slopes(axes: Axes, values: np.ndarray, names: Sequence[str], slopes: np.ndarray) -> None:
    ranked = np.argsort(-np.abs(slopes).mean(axis=0), kind="stable")
    ranked = ranked[np.count_nonzero(slopes, axis=0)[ranked] > 0]
    named, others = ranked[:_MOST_NAMED], ranked[_MOST_NAMED:]
    marker = "o" if len(values) < 20 else ""
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(values, slopes[:, others], color=GREY, linewidth=0.7, alpha=0.4)
    lines = [
        axes.plot(values, slopes[:, j], color=colour, linewidth=1.8, marker=marker)[0]
        for j, colour in zip(named, drawing.level_colours(len(named)), strict=True)
    ]
    if lines:
        drawing.legend(axes, "", [names[j] for j in named.tolist()], lines)


def _mark_choices(panels: Sequence[Axes], chosen: dict[str, float]) -> None:
    lines = []
    for value, style in zip(chosen.values(), ("--", ":"), strict=True):
        marks = [axes.axvline(value, color=GREY, linestyle=style, linewidth=1.1) for axes in panels]
        lines.append(marks[-1])
    names = [f"{rule}: {value:.3g}" for rule, value in chosen.items()]
    drawing.legend(panels[-1], "", names, lines)
