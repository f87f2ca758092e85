"""What a way of estimating the covariance must say of itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import ClassVar, NamedTuple

from sumsq import statistics
from sumsq.covariance.matrix import Covariance
from sumsq.covariance.small_sample import SmallSampleTests
from sumsq.design.design import Design
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.linalg import Factorization
from sumsq.statistics import Numeric
from sumsq.variants import Registry, Variant


class Solved(NamedTuple):
    """A model with its coefficients and its rows, but no errors yet."""

    spec: Spec
    factorization: Factorization
    design: Design

    def parameters(self, nested: Collection[int] = ()) -> int:
        """K, for a small-sample factor such as (n - 1) / (n - K).

        As in fixest, the absorbed effects count as connected, and the `nested` ones as a constant.
        """
        effects = enumerate(
            zip(self.spec.formula.absorbed, self.design.absorbed_levels, strict=True)
        )
        count = self.factorization.rank + bool(self.spec.formula.absorbed)
        for number, (effect, levels) in effects:
            count += levels * len(effect.slopes) + (0 if number in nested else levels - 1)
        return count


class MeatFormula(NamedTuple):
    """A meat that is factor · Σ s·sᵀ, where each s is a row's score q·e or a sum of such scores."""

    factor: Callable[[Numeric, Numeric, Numeric], Numeric]  # of n, n - K and G, each maybe an array
    power: float = 0.0  # each residual is first divided by this power of 1 - h
    by_cluster: bool = False  # s is the sum over one of G clusters, and t has G - 1 df
    span: int = 1  # or else over each run of this many steps in time. Fewer rows are too few.


class CovarianceEstimator(Variant, ABC):
    """Its `name` is the fit's `cov_type`."""

    is_option: ClassVar[bool] = True  # whether cov= may name it
    cluster_ways: ClassVar[tuple[int, ...]] = (0,)  # how many columns cluster= may give
    is_usual_for_clusters: ClassVar[bool] = False  # so that naming the clusters says it all
    is_classical: ClassVar[bool] = False  # it is `without_rows` as that stands here
    is_robust: ClassVar[bool] = False  # it reads the rows again, and is no multiple of (XᵀWX)⁻¹
    needs_leverages: ClassVar[bool] = False  # so absorbed effects are swept out to more digits
    reads_time: ClassVar[bool] = False  # the order of the rows matters
    needs_order: ClassVar[bool] = False  # it cannot do without order=
    takes_panel: ClassVar[bool] = False  # panel= may go with it
    errors_are_known: ClassVar[bool] = False
    small_sample: ClassVar[type[SmallSampleTests] | None] = None  # the kind its covariances hold

    def estimate(self, fit: Solved) -> Covariance:
        return self.without_rows(fit.factorization)

    def meat_formula(self, roles: Roles) -> MeatFormula | None:
        """What lets many fits get these errors together. Without it, each is made singly."""
        return None

    def without_rows(self, factorization: Factorization) -> Covariance:
        """σ²·(XᵀWX)⁻¹, with σ² = Σ w·e² / (n - rank)."""
        df = factorization.df_resid
        if not df:
            return Covariance(df=math.nan, sigma=math.nan)
        variance = statistics.residual_variance(factorization.rss, df)
        return Covariance(df, math.sqrt(variance) if factorization.rss_is_known else math.nan)

    @abstractmethod
    def notes(self, covariance: Covariance, roles: Roles) -> list[str]:
        """Sentences for the summary."""


COVARIANCES = Registry[CovarianceEstimator]()
