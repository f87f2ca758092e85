"""The look that all figures share. It is set on each artist, and never in rcParams."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patheffects import withStroke

from sumsq.views.figures.cloud import Cloud
from sumsq.views.figures.lettering import letter

BLUE, RED, GREY = "#2a6aa8", "#d1492e", "#666666"
_DENSITY = LinearSegmentedColormap.from_list("density", ["#7fb0dc", BLUE, "#0b1f3a"])


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has set up its backend."""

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


def label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.title.set_fontsize(11)
    letter([axes.title, axes.xaxis.label], [title, x])
    letter([axes.yaxis.label], [y], 45)


def name_ticks(axis: Axis, names: Sequence[str], **style: Any) -> None:
    """Put the names at 0, 1, 2, ..."""
    axis.set_ticks(range(len(names)))
    labels = axis.set_ticklabels([""] * len(names), **style)
    letter(labels, names, 28)
    # The formatter writes each label's text anew at every drawing.
    axis.set_ticklabels([each.get_text() for each in labels])


def date_ticks(axis: Axis) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=8, tz="UTC")
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))


def caption(figure: Figure, sentences: Sequence[str]) -> None:
    if sentences:
        figure.supxlabel("\n".join(sentences), fontsize=8.5, color=GREY, usetex=False)


def level_colours(count: int) -> np.ndarray:
    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def scatter(axes: Axes, cloud: Cloud, colours: Any = None, x: np.ndarray | None = None) -> None:
    """Draw a cloud, shaded by density if it is thinned and has no `colours` of its own."""
    if x is None:
        x = cloud.points[0]
    y = cloud.points[1]
    style: dict[str, Any] = {
        "s": np.interp(cloud.total, [30, 1000], [34, 12]),
        "alpha": np.interp(cloud.total, [30, 1000], [0.9, 0.5]),
    }
    # Thinned points come cell by cell, and would overlap like tiles.
    order = np.random.default_rng(0).permutation(len(y)) if cloud.thinned else np.arange(len(y))
    if colours is not None:
        style["c"] = colours[order]
    elif cloud.thinned:
        order = np.argsort(cloud.counts)  # the densest on top
        norm = LogNorm(1, cloud.counts.max(initial=2))
        style |= {"c": cloud.counts[order], "cmap": _DENSITY, "norm": norm, "alpha": 1}
    else:
        style["color"] = BLUE
    axes.scatter(x[order], y[order], linewidths=0, rasterized=cloud.thinned, **style)


def line(axes: Axes, x: Any, y: Any, over: Cloud, colour: Any = RED) -> None:
    """Over a dense cloud, a white edge keeps it visible."""
    edge = [withStroke(linewidth=4, foreground="white", alpha=0.8)] if over.thinned else []
    axes.plot(x, y, color=colour, linewidth=1.8, path_effects=edge)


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
