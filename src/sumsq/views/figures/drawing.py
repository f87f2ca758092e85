"""The look that all figures share. It is set on each artist, and never in rcParams."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patheffects import AbstractPathEffect, withStroke

from sumsq.errors import SumsqError
from sumsq.typeset import cell_width
from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.lettering import letter

BLUE, RED, GREY = "#2a6aa8", "#d1492e", "#666666"
# After Okabe and Ito, so that readers with a colour deficiency tell the first levels apart.
_LEVELS = [BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]
_MOST_NAMED_LEVELS = 50
_DENSITY = LinearSegmentedColormap.from_list("density", ["#7fb0dc", BLUE, "#0b1f3a"])


class NotebookFigure(Figure):
    """A notebook or a window shows a plain Figure only if pyplot made it."""

    def show(self, warn: bool = True) -> None:
        """Open a window, as pyplot.show() does. Only this call imports pyplot."""
        from matplotlib import pyplot

        manager = self.canvas.manager
        if manager is None or not pyplot.fignum_exists(manager.num):
            pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        pyplot.show()

    def _repr_png_(self) -> bytes:
        return png_of(self, 100)


def png_of(figure: Figure, dpi: int) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=dpi)
    return stream.getvalue()


def new_figure(
    width: float, height: float, panels: int = 1, across: int = 1
) -> tuple[Figure, list[Axes]]:
    figure = NotebookFigure((width, height), layout=ConstrainedLayoutEngine(h_pad=0.09, w_pad=0.09))
    FigureCanvasAgg(figure)
    down = math.ceil(panels / across)
    all_axes = [figure.add_subplot(down, across, k + 1) for k in range(panels)]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelsize=9)
        axes.grid(color=GREY, alpha=0.15, linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, all_axes


def panel(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The user's axes, which keep their style, or those of a new figure."""
    if ax is None:
        figure, (axes,) = new_figure(width, height)
        return figure, axes
    root = ax.get_figure(root=True) if isinstance(ax, Axes) else None
    if root is None:
        raise SumsqError(
            f"ax= takes one matplotlib Axes, not {type(ax).__name__}. "
            "Make one with: figure, ax = plt.subplots()."
        )
    return root, ax


def subtitle(axes: Axes, text: str) -> None:
    """A line between the title and the panel."""
    title = axes.title.get_text()
    axes.set_title("", pad=19, fontsize=11)
    axes.title.set_text(title)
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
    line = axes.annotate("", (0.5, 1), (0, 6), ha="center", size=9, color=GREY, **place)
    letter([line], [text], 90)


def legend(axes: Axes, title: str, names: Sequence[str], handles: Sequence[Artist]) -> None:
    # `letter` puts in the names, since a legend would read $ in one as mathematics.
    box = axes.legend(
        handles,
        ["level"] * len(names),
        title="category" if title else None,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=9,
        labelspacing=0.35,
    )
    letter([box.get_title(), *box.get_texts()], [title, *names], 24)


def side_by_side(count: int) -> np.ndarray:
    """How far to move each of several marks that share a place, where places are 1 apart."""
    return (np.arange(count) - (count - 1) / 2) * min(0.2, 0.7 / count)


def label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.title.set_fontsize(11)
    letter([axes.title, axes.xaxis.label], [title, x])
    letter([axes.yaxis.label], [y], 45)


def name_ticks(axis: Axis, names: Sequence[str], **style: Any) -> None:
    """Put the names at 0, 1, 2, ..."""
    axes = axis.axes
    if axis is axes.xaxis:
        shared: list[Axis] = [each.xaxis for each in axes.get_shared_x_axes().get_siblings(axes)]
    else:
        shared = [each.yaxis for each in axes.get_shared_y_axes().get_siblings(axes)]
    axis.set_ticks(range(len(names)))
    # A user's axes may show its labels on either side, or leave them to one that it shares.
    for each in shared:
        ticks = each.get_major_ticks(len(names))
        letter([tick.label1 for tick in ticks], names, 28)
        letter([tick.label2 for tick in ticks], names, 28)
    # The formatter writes each label's text anew at every drawing.
    axis.set_ticklabels([tick.label1.get_text() for tick in ticks], **style)


def level_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Name the levels along the bottom: upright if they are crowded, and only some of many."""
    every = math.ceil(len(names) / _MOST_NAMED_LEVELS)
    is_crowded = len(names) * (max(map(cell_width, names)) + 1) > 70
    shown = [name if k % every == 0 else "" for k, name in enumerate(names)]
    name_ticks(axes.xaxis, shown, rotation=90 * is_crowded)
    axes.xaxis.grid(False)


def date_ticks(axis: Axis) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=8, tz="UTC")
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))


def caption(figure: Figure, sentences: Sequence[str]) -> None:
    """Sentences share a line while they fit in it."""
    room = int(14.5 * figure.get_figwidth())
    lines: list[str] = []
    for sentence in sentences:
        if lines and cell_width(f"{lines[-1]} {sentence}") <= room:
            lines[-1] += f" {sentence}"
        else:
            lines += textwrap.wrap(sentence, room)
    if lines:
        letter([figure.supxlabel("", fontsize=8.5, color=GREY)], ["\n".join(lines)], None)


def level_colours(count: int) -> np.ndarray:
    if count <= len(_LEVELS):
        return to_rgba_array(_LEVELS[:count])
    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def ordered_colours(count: int) -> np.ndarray:
    return colormaps["viridis"](np.linspace(0.05, 0.75, count))


def scatter(
    axes: Axes,
    cloud: Cloud,
    colours: Any = None,
    x: np.ndarray | None = None,
    y: np.ndarray | None = None,
) -> None:
    """Draw a cloud, shaded by density if it is thinned and has no `colours` of its own."""
    if x is None:
        x = cloud.points[0]
    if y is None:
        y = cloud.points[1]
    style: dict[str, Any] = {
        "s": np.interp(cloud.total, [30, 1000], [34, 12]),
        "alpha": np.interp(cloud.total, [30, 1000], [0.9, 0.5]),
    }
    # Thinned points come cell by cell, and would overlap like tiles.
    order = np.random.default_rng(0).permutation(len(y)) if cloud.thinned else np.arange(len(y))
    if colours is not None:
        style["c"] = colours[order]
        # Fainter, so that a curve stands out from the points of its own colour.
        style["alpha"] = np.interp(cloud.total, [30, 300, 5000], [0.8, 0.4, 0.3])
    elif cloud.thinned:
        order = np.argsort(cloud.counts)  # the densest on top
        norm = LogNorm(1, cloud.counts.max(initial=2))
        style |= {"c": cloud.counts[order], "cmap": _DENSITY, "norm": norm, "alpha": 1}
    else:
        style["color"] = BLUE
    axes.scatter(x[order], y[order], linewidths=0, rasterized=cloud.thinned, **style)


def halo(over: Cloud) -> list[AbstractPathEffect]:
    """Over a dense cloud, a white edge keeps a line visible."""
    return [withStroke(linewidth=4, foreground="white", alpha=0.8)] if over.total > 1000 else []


def line(axes: Axes, x: Any, y: Any, over: Cloud, colour: Any = RED) -> None:
    axes.plot(x, y, color=colour, linewidth=1.8, path_effects=halo(over))


def band(axes: Axes, x: Any, low: Any, high: Any, over: Cloud, colour: Any = RED) -> None:
    """It lies under the points, unless they would hide it."""
    order = 1.5 if over.thinned else 0.9
    alpha = 0.25 if over.thinned else 0.18
    axes.fill_between(x, low, high, color=colour, alpha=alpha, linewidth=0, zorder=order)


def error_bars(axes: Axes, x: np.ndarray, ends: np.ndarray, colours: Any = None) -> None:
    colours = BLUE if colours is None else colours
    axes.vlines(x, ends[0], ends[1], colors=colours, linewidth=1.1, alpha=0.7, zorder=0.95)


def thinning(cloud: Cloud, shaded: bool = True) -> list[str]:
    """What a caption must say of a cloud."""
    if not cloud.thinned:
        return []
    how = "as density, darker where there are more" if shaded else "as a sample of one per spot"
    return [f"{cloud.total:,} rows are drawn {how}. Outliers are kept."]


def keep_in_view(axes: Axes, low: float, high: float) -> None:
    """Stop a pole or a vast interval from flattening what lies between `low` and `high`."""
    bottom, top = axes.get_ylim()
    if (span := high - low) > 0:
        axes.set_ylim(max(bottom, low - span), min(top, high + span))
