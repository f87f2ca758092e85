"""The coordinates in which CR2 sees the absorbed effects: as few of them as it can do with."""

from collections.abc import Callable, Iterator

from sumsq.covariance.clusters.cluster_blocks import Coordinates
from sumsq.covariance.clusters.cluster_sums import Clustering
from sumsq.covariance.covariance_estimator import Solved
from sumsq.covariance.cr2.nested_levels import NestedLevels, weights_vary
from sumsq.covariance.leverage.crossing import Crossing, block_multiplications
from sumsq.covariance.leverage.effect_rows import WithEffects
from sumsq.covariance.leverage.hat_coordinates import HatCoordinates
from sumsq.linalg import NoLeverages

_MOST_MULTIPLICATIONS = 5e11
_MOST_NESTED = 600  # dense columns, when they make every cluster dominant

Hat = HatCoordinates | NestedLevels


def absorbed_hats(fit: Solved, clusters: Clustering) -> Iterator[Callable[[Coordinates], Hat]]:
    """Ways to complete the whitened columns, in the order to try them. Raises `NoLeverages`.

    A nested effect can be left out if the weights do not vary within its levels, since the hat
    matrix is then symmetric along it (Pustejovsky and Tipton, 2018, and their corrigendum).
    """
    design, crossing, rank = fit.design, Crossing.of(fit, clusters), fit.factorization.rank
    varies = [weights_vary(design, effect) for effect in crossing.nested]
    if not (crossing.crosses or any(varies)):
        yield lambda columns: HatCoordinates(design, columns, rank)
        return

    def require_room(width: int) -> None:
        work = block_multiplications(clusters, width, products=20)
        if design.roles.weights is not None:
            work += fit.factorization.nobs * width**2
        if work > _MOST_MULTIPLICATIONS:
            raise NoLeverages(
                f"the absorbed effects would need {width:,} coordinates for each row, which is "
                "too many"
            )

    require_room(crossing.dense_columns(fit))
    effects = crossing.effects(fit)
    if len(crossing.nested) > 1 and effects.basis.rank > _MOST_NESTED:
        raise NoLeverages(
            "a second effect is nested in the clusters, and the effects would need more than "
            f"{_MOST_NESTED} dense columns"
        )

    def dense(orthonormal: Coordinates) -> Hat:
        require_room(orthonormal.rank * (1 if design.roles.weights is None else 2))
        return HatCoordinates(design, orthonormal, rank, effects.basis.rounding)

    def by_level(columns: Coordinates) -> Hat:
        hat = NestedLevels(design, clusters, columns, effects)
        require_room(hat.rank)
        return hat

    if not (varies and varies[0]):  # of the nested effect with the most levels
        yield lambda columns: dense(crossing.completed(columns, effects))
        return
    yield by_level
    if effects.basis.levels * effects.basis.terms + effects.basis.rank <= _MOST_NESTED:
        yield lambda columns: dense(WithEffects(columns, effects, has_first=True))
