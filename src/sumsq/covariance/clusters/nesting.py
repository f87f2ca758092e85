"""Whether an absorbed effect is nested in the clusters: each level within one of them."""

from collections.abc import Callable

import numpy as np

from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.covariance_estimator import Solved
from sumsq.design.absorbed import AbsorbedDesign
from sumsq.design.cell_pass import used_rows
from sumsq.linalg import Block
from sumsq.sources.base import Batch


def is_nested(fit: Solved, effect: int, clusters: Clustering) -> bool:
    design, (name,) = fit.design, clusters.names
    assert isinstance(design, AbsorbedDesign)
    if name in design.spec.formula.absorbed[effect].columns:
        return True
    if design.absorbed_levels[effect] < clusters.n_clusters:
        return False
    return not varies_within_levels(design, effect, lambda batch, _: clusters.numbers(batch))


def varies_within_levels(
    design: AbsorbedDesign, effect: int, values_of: Callable[[Batch, Block], np.ndarray]
) -> bool:
    """Whether a number that each row has differs between two rows at some level of an effect."""
    reader, spec, levels = design.reader, design.spec, design.absorbed_levels[effect]

    def step(bounds: np.ndarray | None, batch: Batch) -> np.ndarray:
        """The least value at each level, and minus the greatest."""
        bounds = np.full((2, levels), np.inf) if bounds is None else bounds
        block, dummies = reader.with_dummies(batch, spec)
        used, _ = used_rows(reader, batch, block)
        codes, values = dummies.codes[effect, used], values_of(batch, block)[used].astype(float)
        np.minimum.at(bounds[0], codes, values)
        np.minimum.at(bounds[1], codes, -values)
        return bounds

    least, minus_greatest = design.fold_batches(step, lambda a, b: np.minimum(a, b))
    return bool((least != -minus_greatest).any())
