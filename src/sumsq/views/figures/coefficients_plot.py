"""The coefficients of one fit or several, with their intervals; or an event study."""

import re
from collections.abc import Callable, Sequence
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sumsq import distributions
from sumsq.design.spec import Spec, sorted_levels
from sumsq.errors import SumsqError
from sumsq.formula.tree import Factor
from sumsq.inference.estimate import Estimate
from sumsq.sources.levels import Level, level_text
from sumsq.views.coefficient_choice import place_in, sharing_rows
from sumsq.views.figures import drawing, titles
from sumsq.views.figures.drawing import BLUE, GREY
from sumsq.views.figures.lettering import letter

_MOST_ROWS = 100
_MOST_TICKS = 21
_MARKERS = "osD^vP"


class _Event(NamedTuple):
    """One i() term whose levels are numbers or dates."""

    factor: Factor
    level_of: dict[str, Level]  # by the name of its coefficient
    references: list[Level]


def _is_time(level: Level) -> bool:
    """A number, or a date, which may be text such as 2020-03 or 2020Q1."""
    if isinstance(level, Number):
        return not isinstance(level, bool)
    return bool(re.match(r"\d{4}(-\d\d|-?Q[1-4]|$)", level_text(level)))


def _events_in(spec: Spec) -> list[_Event]:
    events = []
    for term, columns in zip(spec.formula.terms, spec.term_columns, strict=True):
        for factor in term:
            if factor.part_of and factor in spec.levels and all(map(_is_time, spec.levels[factor])):
                levels, left_out = list(spec.levels[factor]), len(factor.references)
                if columns and len(columns) == len(levels) - left_out:
                    names = [spec.names[j] for j in columns]
                    level_of = dict(zip(names, levels[left_out:], strict=True))
                    events.append(_Event(factor, level_of, levels[:left_out]))
    return events


def terms_to_plot(
    estimates: Sequence[Estimate], names: Sequence[str], label_of: Callable[[str], str] = str
) -> list[str]:
    """Which of them to draw unasked: an event study's, or else all but the intercept."""
    events = [event for each in estimates for event in _events_in(each.spec)]
    labels = set(map(label_of, events[0].level_of)) if events else set()
    of_event = [name for name in names if label_of(name) in labels]
    return of_event or [name for name in names if name != "Intercept"] or list(names)


def coefficients_figure(
    estimates: Sequence[Estimate],
    labels: Sequence[str],
    terms: Sequence[str],
    names: Sequence[str],
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """The coefficients `terms`, shown as `names`. Those of one i() give the event-study figure."""
    distributions.require_level(level)
    if not terms:
        raise SumsqError("There is no coefficient to draw. Choose some with keep=.")
    label_of = dict(zip(terms, names, strict=True))
    rows = sharing_rows(terms, estimates, label_of.__getitem__)
    names = [label_of[row[0]] for row in rows]
    places = [[place_in(each, row) for row in rows] for each in estimates]
    intervals = np.array(
        [_intervals(each, own, level) for each, own in zip(estimates, places, strict=True)]
    )
    event = _event_of(estimates, rows)
    if event is None and len(rows) > _MOST_ROWS:
        raise SumsqError(
            f"A figure has room for {_MOST_ROWS} coefficients, and there are {len(rows):,}. "
            "Choose some with keep=."
        )
    row_height = 0.2 + 0.1 * len(estimates)
    figure, axes = drawing.panel(ax, 7, 4.4 if event else 1.9 + row_height * len(rows))
    colours = [BLUE] if len(estimates) == 1 else list(drawing.level_colours(len(estimates)))
    responses = list(dict.fromkeys(titles.response_of(each) for each in estimates))
    has_intervals = np.isfinite(intervals[:, 1]).any()
    quantity = (
        f"Coefficient, with its {100 * level:g}% interval" if has_intervals else "Coefficient"
    )
    is_aliased = np.isnan(intervals[:, 0]) & [[j is not None for j in own] for own in places]
    notes, aliased = [], [_aliased_note(in_row, labels) for in_row in is_aliased.T]
    if event:
        notes += [f"{name} is {note}." for name, note in zip(names, aliased, strict=True) if note]
        levels = [event.level_of[row[0]] for row in rows]
        marks = _draw_event_study(axes, levels, event.references, intervals, colours)
        title = f"Effect on {', '.join(responses)}, by {event.factor.label}"
        drawing.label(axes, title, event.factor.label, quantity)
        if event.references:
            references = " and ".join(map(level_text, event.references))
            notes.append(f"At the reference, {event.factor.label} = {references}, the effect is 0.")
    else:
        marks = _draw_rows(axes, names, intervals, colours)
        for row, note in enumerate(aliased):
            if note:
                _write_in_row(axes, row, note)
        if any(aliased):
            notes.append("An aliased column is a combination of others, and has no coefficient.")
        drawing.label(axes, f"Coefficients for {', '.join(responses)}", quantity, "")
    if len(estimates) > 1:
        drawing.legend(axes, "", labels, marks)
    else:
        drawing.subtitle(axes, titles.statistics_of(estimates[0]))
    if ax is None:
        drawing.caption(figure, notes)
    return figure


def _intervals(estimate: Estimate, places: Sequence[int | None], level: float) -> np.ndarray:
    """Rows of the coefficient, low and high. They are NaN for a term that the fit lacks."""
    table = np.full((3, len(estimate.names) + 1), np.nan)
    table[0, :-1] = estimate.coef
    if estimate.settings.estimator.has_errors:
        table[1:, :-1] = estimate.conf_int(level).T
    return table[:, [-1 if j is None else j for j in places]]


def _aliased_note(is_aliased: np.ndarray, labels: Sequence[str]) -> str:
    """Empty unless some fit has the term and could not estimate it."""
    if is_aliased.all():
        return "aliased"
    fits = [labels[k] for k in np.flatnonzero(is_aliased).tolist()]
    return f"aliased in {', '.join(fits)}" if fits else ""


def _write_in_row(axes: Axes, row: int, note: str) -> None:
    place = axes.get_yaxis_transform()
    text = axes.text(0.99, row, "", transform=place, ha="right", va="center", size=9, color=GREY)
    letter([text], [note], 50)


def _event_of(estimates: Sequence[Estimate], rows: list[list[str]]) -> _Event | None:
    """The i() term that has a level for each row of coefficients, with the levels of every fit."""
    terms = [term for row in rows for term in row]
    events = [
        event
        for estimate in estimates
        for event in _events_in(estimate.spec)
        if not event.level_of.keys().isdisjoint(terms)
    ]
    level_of = {name: level for event in events for name, level in event.level_of.items()}
    if len({event.factor.label for event in events}) != 1 or not level_of.keys() >= set(terms):
        return None
    if any(level_of[term] != level_of[row[0]] for row in rows for term in row):
        return None
    if len({level_of[row[0]] for row in rows}) < len(rows):  # as of i(t, a) + i(t, b)
        return None
    references = dict.fromkeys(level for event in events for level in event.references)
    return _Event(events[0].factor, level_of, list(references))


def _style(model: int, colour: Any) -> dict[str, Any]:
    marker = _MARKERS[model % len(_MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 5.5, "linestyle": "none", "zorder": 3}


def _draw_rows(
    axes: Axes, names: Sequence[str], intervals: np.ndarray, colours: list[Any]
) -> list[Line2D]:
    """Returns each fit's markers, for the legend."""
    marks = []
    for model, shift in enumerate(drawing.side_by_side(len(intervals))):
        (coef, low, high), places = intervals[model], np.arange(len(names)) + shift
        axes.hlines(places, low, high, color=colours[model], linewidth=1.6)
        marks += axes.plot(coef, places, **_style(model, colours[model]))
    axes.axvline(0, color=GREY, linewidth=0.9, zorder=1)
    if len(intervals) > 1:  # the points of one coefficient share a stripe
        axes.yaxis.grid(False)
        for row in range(0, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.09, linewidth=0, zorder=0)
    drawing.name_ticks(axes.yaxis, names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    return marks


def _places_of(levels: list[Level], references: list[Level]) -> dict[Level, float]:
    """Numbers lie at their values, and other levels at 0, 1, 2, ..."""
    if all(isinstance(each, Real) and np.isfinite(float(each)) for each in levels + references):
        # A far reference, such as -1000 for the never treated, is a code and not a time.
        ordered = sorted(levels)
        reach = 2 * np.diff(ordered).max() if len(levels) > 1 else np.inf
        near = [each for each in references if ordered[0] - reach <= each <= ordered[-1] + reach]
        return {each: float(each) for each in sorted({*levels, *near})}
    everything = list(dict.fromkeys(references + levels))
    if levels == sorted_levels(levels):  # or else the user has declared an order
        everything = sorted_levels(everything)
    return {each: float(k) for k, each in enumerate(everything)}


def _draw_event_study(
    axes: Axes,
    levels: list[Level],
    references: list[Level],
    intervals: np.ndarray,
    colours: list[Any],
) -> list[Line2D]:
    """Returns each fit's markers, for the legend."""
    place_of, marks = _places_of(levels, references), []
    ticks = list(place_of.values())
    step = np.diff(ticks).min() if len(ticks) > 1 else 1.0
    for model, shift in enumerate(drawing.side_by_side(len(intervals))):
        coef, low, high = intervals[model]
        places = np.array([place_of[each] for each in levels]) + shift * step
        axes.vlines(places, low, high, color=colours[model], linewidth=1.6)
        marks += axes.plot(places, coef, **_style(model, colours[model]))
    at_zero = [place_of[each] for each in references if each in place_of]
    axes.plot(at_zero, np.zeros(len(at_zero)), markerfacecolor="white", **_style(0, GREY))
    axes.axhline(0, color=GREY, linewidth=0.9, zorder=1)
    for place in at_zero:
        axes.axvline(place, color=GREY, linewidth=0.9, linestyle="--", zorder=1)
    axes.xaxis.grid(False)
    if ticks != list(place_of):
        drawing.level_ticks(axes, list(map(level_text, place_of)))
    elif len(ticks) <= _MOST_TICKS and max(len(f"{tick:g}") for tick in ticks) * len(ticks) < 65:
        axes.set_xticks(ticks)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return marks
