"""The keywords of `sumsq.fit`, checked. Estimators and covariances declare their own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sumsq.covariance import COVARIANCES, CovarianceEstimator
from sumsq.design.roles import Roles
from sumsq.errors import SumsqError, listed, unknown_name
from sumsq.estimators import ESTIMATORS, Estimator
from sumsq.inference.estimate import Settings, Tuning
from sumsq.linalg import Aliasing
from sumsq.variants import require_choice, require_count

_GENERAL = (
    "weights", "y_err", "intercept", "order", "panel", "cluster", "aliased", "missing", "exact",
    "absorb", "singletons", "threads", "where", "folds", "seed",
)  # fmt: skip


class Options(NamedTuple):
    """The columns among them are still as the user gave them: names, or values."""

    weights: Any = None
    y_err: Any = None
    intercept: bool = True
    order: Any = None
    panel: Any = None
    cluster: Any = None
    absorb: Any = None
    where: Any = None
    singletons: str = "drop"
    aliased: str = "drop"
    missing: str = "drop"
    exact: bool = False
    threads: int | None = None
    folds: Any = None
    seed: int = 0
    estimator: Estimator = ESTIMATORS["ols"]()
    cov: CovarianceEstimator = COVARIANCES["classical"]()
    tuning: Tuning | None = None  # once cross-validation has chosen the penalty
    free_intercept: bool = False  # leave it out of the pseudo-inverse's norm, as scikit-learn does

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        if not keywords:
            return _DEFAULTS
        known = option_names()
        for name in keywords:
            if name not in known:
                raise unknown_name(name, known, "option")
        general = {name: value for name, value in keywords.items() if name in _GENERAL}
        if general:
            _check_general(general)
        estimator = _estimator(keywords)
        if general.get("folds") is not None and not estimator.rules():
            raise SumsqError(
                'folds= applies only to lasso="cv" or ridge="cv". For the held-out error of a '
                "given fit, use fit.cross_validate(folds)."
            )
        if estimator.rules() and general.get("exact"):
            raise conflict("exact=True", "cross-validation", "the penalty is chosen in floats")
        return cls(**general, estimator=estimator, cov=_covariance(keywords, estimator))

    def keywords(self) -> dict[str, Any]:
        """The options again by their public names, with those of the other variants left out."""
        general = {name: getattr(self, name) for name in _GENERAL}
        return general | self.estimator.options() | self.cov.options()

    @property
    def aliasing(self) -> Aliasing:
        if self.aliased != "pinv":
            return Aliasing.DROP
        return Aliasing.MINIMUM_NORM_OF_SLOPES if self.free_intercept else Aliasing.MINIMUM_NORM

    def settings(self, roles: Roles, library: str) -> Settings:
        return Settings(roles, self.estimator, self.cov, self.aliased, library, tuning=self.tuning)


_DEFAULTS = Options()


def option_names() -> list[str]:
    return [*_GENERAL, "cov", *ESTIMATORS.keywords, *COVARIANCES.keywords]


def _check_general(given: Mapping[str, Any]) -> None:
    choices = {
        "aliased": ("drop", "pinv", "raise"),
        "missing": ("drop", "raise"),
        "singletons": ("drop", "keep"),
        "intercept": (True, False),
        "exact": (True, False),
    }
    for name in given.keys() & choices.keys():
        require_choice(name, given[name], choices[name])
    if given.get("threads") is not None:
        require_count("threads", given["threads"], 1)
    if given.get("y_err") is not None and given.get("weights") is not None:
        raise conflict("weights=", "y_err=", "y_err sets the weights to 1 / y_err²")


def _estimator(keywords: Mapping[str, Any]) -> Estimator:
    """An estimator is chosen by setting one of its keywords, as ridge=1 does."""
    if ESTIMATORS.keywords.keys().isdisjoint(keywords):
        return _DEFAULTS.estimator
    candidates = (kind.from_options(keywords) for kind in ESTIMATORS.values())
    chosen = [each for each in candidates if each.is_requested]
    given = {name for each in chosen for name in each.given_options()}
    # One that takes all the keywords serves alone, as the elastic net does for lasso= and ridge=.
    chosen = [each for each in chosen if given <= each.options().keys()][:1] or chosen
    if len(chosen) > 1:
        first, second = (each.selecting_keyword for each in chosen[:2])
        raise conflict(first, second, "each chooses an estimator of its own")
    return chosen[0] if chosen else _DEFAULTS.estimator


def _covariance(keywords: Mapping[str, Any], estimator: Estimator) -> CovarianceEstimator:
    kind = _named_covariance(keywords.get("cov"), keywords.get("cluster") is not None)
    for name, keyword in COVARIANCES.keywords.items():
        is_set = keywords.get(name, keyword.default) is not keyword.default
        if is_set and all(own.name != name for own in kind.keywords()):
            raise _applies_only_to(name, COVARIANCES.taking(name))
    _check_order(keywords, kind)
    chosen, errors_are_known = kind.from_options(keywords), keywords.get("y_err") is not None
    if chosen.is_classical:
        if not estimator.has_errors:
            return COVARIANCES["none"]()
        return COVARIANCES["known"]() if errors_are_known else chosen

    asked = "cluster=" if kind.is_usual_for_clusters else f"cov={kind.name!r}"
    if not estimator.has_errors:
        raise conflict(
            asked, estimator.selecting_keyword, f"a {estimator.name} fit has no standard errors"
        )
    if errors_are_known:
        raise conflict(asked, "y_err=", "y_err says that the errors are known")
    return chosen


def _check_order(keywords: Mapping[str, Any], kind: type[CovarianceEstimator]) -> None:
    has_panel = keywords.get("panel") is not None and kind.takes_panel
    if (kind.needs_order or has_panel) and keywords.get("order") is None:
        asked = f'cov="{kind.name}"' if kind.needs_order else "panel="
        raise SumsqError(f"{asked} needs the periods. Pass order= with the column of times.")


def idle_panel() -> SumsqError:
    owners = (f'cov="{each.name}"' for each in COVARIANCES.values() if each.takes_panel)
    return SumsqError(
        f"panel= applies only to {' or '.join(owners)}, and to lags such as lag(x). "
        "Add one of those, or leave panel= out."
    )


def _named_covariance(name: Any, has_clusters: bool) -> type[CovarianceEstimator]:
    if name is None:
        return COVARIANCES["cluster" if has_clusters else "classical"]
    if not (isinstance(name, str) and name in COVARIANCES and COVARIANCES[name].is_option):
        spellings = {each.lower(): each for each, kind in COVARIANCES.items() if kind.is_option}
        name = spellings.get(name.lower(), name) if isinstance(name, str) else name
        require_choice("cov", name, (None, *spellings.values()))
    kind = COVARIANCES[name]
    if has_clusters and not any(kind.cluster_ways):
        others = [each for each, other in COVARIANCES.items() if any(other.cluster_ways)]
        reason = f"the covariances for clusters are {listed(others)}"
        raise conflict(f"cov={name!r}", "cluster=", reason)
    if not has_clusters and 0 not in kind.cluster_ways:
        raise SumsqError(f'cov="{name}" needs the clusters. Pass cluster= with their column.')
    return kind


def _applies_only_to(name: str, owners: list[type[CovarianceEstimator]]) -> SumsqError:
    named = " or ".join(f'cov="{each.name}"' for each in owners)
    return SumsqError(f"{name}= applies only to {named}. Add that, or leave {name}= out.")


def conflict(one: str, other: str, reason: str) -> SumsqError:
    return SumsqError(f"{one} conflicts with {other}: {reason}. Leave one of them out.")
