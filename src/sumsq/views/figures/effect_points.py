"""The points of an effect plot, gathered in one pass: the rows, or their residuals."""

from typing import Any, NamedTuple

import numpy as np

from sumsq.design.design import Design
from sumsq.design.evaluation import Evaluator
from sumsq.inference.estimate import Estimate
from sumsq.questions.curve import noise_in
from sumsq.sources.base import Batch
from sumsq.views.figures.cloud import PICTURE, Cloud
from sumsq.views.figures.observations import observations
from sumsq.views.figures.predictors import Plotted
from sumsq.views.figures.scales import (
    Transformation,
)

STRIP = 0.64  # the width of a level's, where levels are 1 apart
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over a strip


class Points(NamedTuple):
    """The fields of the cloud."""

    across: np.ndarray  # where a point lies: x, transformed or spread over its level's strip
    y: np.ndarray
    level: np.ndarray  # its place among those of by=
    x: np.ndarray
    noise: np.ndarray  # its standard deviation, in units of σ


class PlottedRows(NamedTuple):
    cloud: Cloud
    mean: float  # of x
    least: np.ndarray  # x at each level of by=
    greatest: np.ndarray


def curve_count(by: Plotted | None) -> int:
    return len(by.levels or ()) if by else 1


def shift_in_strip(level: Any, curves: int) -> Any:
    """From the middle of a strip to that of one level of by= within it."""
    return ((level + 0.5) / curves - 0.5) * STRIP


def plotted_rows(
    estimate: Estimate,
    design: Design,
    x: Plotted | None,
    by: Plotted | None,
    transformation: Transformation | None,
    is_partial: bool,
) -> PlottedRows:
    """With `is_partial`, y is the residual, to which the curve has yet to be added."""
    reader, response, curves = design.reader, estimate.spec.plan.response, curve_count(by)

    def values_of(batch: Batch) -> list[np.ndarray]:
        zeros = np.zeros(batch.rows)
        values = [each.values_in(batch, reader) if each else zeros for each in (x, by)]
        return [*values, Evaluator(batch).value(response), noise_in(batch, reader.roles)]

    cells: tuple[int, ...] = PICTURE
    if is_partial and by:  # the levels will be moved apart, so each needs its own cells
        cells = (*(round(each / curves**0.5) for each in PICTURE), curves)
    cloud, total = Cloud(len(Points._fields), cells), 0.0
    least, greatest = np.full(curves, np.inf), np.full(curves, -np.inf)
    for rows in observations(estimate, design, values_of):
        values, levels, y, noise = rows.values
        if x is None:
            values = rows.position.astype(float)
        across = values
        if x and x.levels:
            jitter = 0.8 * ((rows.position * _GOLDEN + 0.5) % 1 - 0.5)
            across = values + shift_in_strip(levels, curves) + jitter * STRIP / curves
        elif transformation:
            across = transformation.forward(values)
        cloud.add(across, rows.residual if is_partial else y, levels, values, noise)
        np.minimum.at(least, levels.astype(np.intp), values)
        np.maximum.at(greatest, levels.astype(np.intp), values)
        total += values.sum()
    if by and by.is_nearest:  # such a curve belongs to no rows of its own
        least[:], greatest[:] = least.min(), greatest.max()
    return PlottedRows(cloud, total / estimate.nobs, least, greatest)
