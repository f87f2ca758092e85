"""Whether an absorbed effect is nested in the clusters: each level within one of them."""

import numpy as np

from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.covariance_estimator import Solved
from sumsq.design.absorbed import AbsorbedDesign
from sumsq.linalg.absorption import used_rows
from sumsq.sources.base import Batch


def is_nested(fit: Solved, effect: int, clusters: Clustering) -> bool:
    design, (name,) = fit.design, clusters.names
    assert isinstance(design, AbsorbedDesign)
    reader, spec = design.reader, design.spec
    levels, count = design.absorbed_levels[effect], len(clusters.keys)
    if name in spec.formula.absorbed[effect].columns:
        return True
    if levels < count:
        return False

    def step(bounds: np.ndarray | None, batch: Batch) -> np.ndarray:
        """The least cluster at each level, and minus the greatest."""
        bounds = np.full((2, levels), count) if bounds is None else bounds
        block, dummies = reader.with_dummies(batch, spec)
        used, _ = used_rows(block)
        codes, numbers = dummies.codes[effect, used], clusters.numbers(batch)[used].astype(np.int64)
        np.minimum.at(bounds[0], codes, numbers)
        np.minimum.at(bounds[1], codes, -numbers)
        return bounds

    least, minus_greatest = design.fold_batches(step, lambda a, b: np.minimum(a, b))
    return bool((least == -minus_greatest).all())
