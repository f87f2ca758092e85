"""Which absorbed effects need coordinates, for a covariance that adjusts whole clusters.

Effects that are nested in the clusters leave with their cluster, and the demeaned rows are already
orthogonal to them within it. Those that cross the clusters link them, as any predictor does.
"""

from typing import NamedTuple

import numpy as np

from sumsq.covariance.clusters.cluster_blocks import Coordinates
from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.clusters.nesting import is_nested
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.leverage.effect_rows import Effects, WithEffects


class Crossing(NamedTuple):
    nested: list[int]  # the largest first
    crosses: bool  # whether any effect is not nested

    @classmethod
    def of(cls, fit: Solved, clusters: Clustering) -> "Crossing":
        levels = fit.design.absorbed_levels
        by_size = sorted(range(len(levels)), key=lambda effect: -levels[effect])
        nested = [effect for effect in by_size if is_nested(fit, effect, clusters)]
        return cls(nested, crosses=len(nested) < len(levels))

    def effects(self, fit: Solved) -> Effects:
        """With the largest nested effect first. Raises `NoLeverages`."""
        return Effects.of(fit.design, self.nested[0] if self.nested else None)

    def dense_columns(self, fit: Solved) -> int:
        """At most, with the largest nested effect left out."""
        effects = zip(fit.spec.formula.absorbed, fit.design.absorbed_levels, strict=True)
        columns = [levels * (1 + len(effect.slopes)) for effect, levels in effects]
        return sum(columns) - sum(columns[effect] for effect in self.nested[:1])

    def completed(self, coordinates: Coordinates, effects: Effects | None) -> Coordinates:
        """With those of all the effects but the largest nested one."""
        if effects is None:
            return coordinates
        return WithEffects(coordinates, effects, has_first=not self.nested)


def block_multiplications(clusters: Clustering, width: int, products: int) -> float:
    """To form every cluster's block of a hat matrix, and so many products of its size."""
    sides = np.minimum(clusters.sizes, width)
    return float(np.sum(clusters.sizes * sides * width + products * sides**3))
