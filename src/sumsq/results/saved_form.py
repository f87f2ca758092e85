"""An estimate as JSON values, and back. Reading raises ValueError, or a kin of it, for damage."""

import dataclasses
import importlib.util
import math
import sys
from collections.abc import Sequence

import numpy as np

from sumsq import json_values as values
from sumsq.covariance import COVARIANCES, Covariance, CovarianceEstimator
from sumsq.design.roles import Roles, TimeStep
from sumsq.design.spec import BOOLEAN, ColumnTypes, Spec
from sumsq.errors import SumsqError
from sumsq.estimators import ESTIMATORS
from sumsq.estimators.penalties import is_rule
from sumsq.formula.rewriting import with_factors
from sumsq.formula.tree import Factor
from sumsq.formula.walk import term_factors
from sumsq.inference.estimate import NO_PARTS, Estimate, FittedParts, Settings, Tuning
from sumsq.json_values import Json, require, typed
from sumsq.linalg import Factorization, Weighting, stored_form
from sumsq.results.saved_formula import (
    describe_expression,
    describe_formula,
    restore_expression,
    restore_formula,
)
from sumsq.results.saved_levels import describe_level, restore_level
from sumsq.variants import Registry, V, Variant

_WEIGHTINGS = {"none": Weighting.NONE, "weights": Weighting.WEIGHTS, "y_err": Weighting.ERRORS}
_MATRICES = ("root", "undefined", "clipping")


def describe(estimate: Estimate) -> Json:
    settings = estimate.settings
    return {
        **describe_spec(estimate.spec),
        "settings": _describe_settings(settings),
        "estimator": _describe_variant(settings.estimator),
        "cov": _describe_variant(settings.cov),
        "factorization": _describe_factorization(estimate),
        "covariance": _describe_covariance(estimate.covariance),
        **_describe_parts(estimate.parts),
    }


def restore(model: Json) -> Estimate:
    spec = restore_spec(model)
    settings = _restore_settings(model, spec)
    factorization = _restore_factorization(model["factorization"], spec, settings)
    require(not settings.estimator.rules(), "the penalty")
    require(settings.roles.clusters or 0 in settings.cov.cluster_ways, "the list of clusters")
    require(factorization.rank >= spec.formula.intercept, "kept")
    covariance = _restore_covariance(model["covariance"], settings.cov, spec, factorization)
    parts = _restore_parts(model, spec, factorization)
    return Estimate(spec, factorization, covariance, settings, parts)


def _describe_factorization(estimate: Estimate) -> Json:
    """It is read back at once, so that no file is written which could not be opened."""
    settings = estimate.settings
    stored = stored_form.store_factorization(estimate.factorization, settings.aliased == "pinv")
    try:
        _restore_factorization(stored, estimate.spec, settings)
    except ValueError:
        raise SumsqError(
            "This fit has numbers beyond the range of float64, so a saved model could not be "
            "opened. Rescale its columns, or pickle the fit instead."
        ) from None
    return stored


def _restore_factorization(stored: Json, spec: Spec, settings: Settings) -> Factorization:
    return stored_form.read_factorization(
        stored,
        spec.columns,
        minimum_norm=settings.aliased == "pinv",
        uses_pivots=settings.estimator.has_errors,
    )


def _describe_parts(parts: FittedParts) -> Json:
    if parts == NO_PARTS:
        return {"effects": None, "instruments": None}
    from sumsq.results.saved_effects import describe_effects
    from sumsq.results.saved_instruments import describe_instruments

    effects, instruments = parts
    return {
        "effects": effects and describe_effects(effects),
        "instruments": instruments and describe_instruments(instruments, describe),
    }


def _restore_parts(model: Json, spec: Spec, factorization: Factorization) -> FittedParts:
    if not spec.formula.has_bar:
        return NO_PARTS
    from sumsq.results.saved_effects import restore_effects
    from sumsq.results.saved_instruments import restore_instruments

    effects = instruments = None
    if spec.formula.absorbed:
        effects = restore_effects(model["effects"], spec.formula, factorization)
    if spec.formula.instruments:
        instruments = restore_instruments(model["instruments"], spec, factorization, restore)
    return FittedParts(effects, instruments)


def describe_spec(spec: Spec) -> Json:
    return {
        **describe_formula(spec.formula),
        "names": spec.names,
        "levels": [
            list(map(describe_level, spec.levels[factor])) if factor in spec.levels else None
            for factor in term_factors(spec.formula)
        ],
        "booleans": sorted(factor.label for factor in spec.booleans),
        "times": spec.times,
        "date_formats": dict(spec.types.date_formats),
        "time_zones": dict(sorted(spec.types.zones)),
        "boolean_columns": sorted(spec.types.booleans),
    }


def restore_spec(model: Json) -> Spec:
    formula = restore_formula(model)
    found = {
        factor: list(map(restore_level, typed(stored, list)))
        for factor, stored in zip(term_factors(formula), model["levels"], strict=True)
        if stored is not None
    }
    require(all(0 < len(each) == len(set(each)) for each in found.values()), "a list of levels")

    def with_levels(factor: Factor) -> Factor:
        if not factor.contrasts:
            return factor
        return dataclasses.replace(factor, levels=tuple(found[factor]))

    formula = with_factors(formula, with_levels)
    levels: dict[Factor, Sequence[object]] = {with_levels(f): each for f, each in found.items()}
    labels = typed(model["booleans"], list)
    booleans = [f for f in levels if f.label in labels and not f.category]
    require([levels[factor] for factor in booleans] == [list(BOOLEAN)] * len(labels), "booleans")
    require(all(f in levels for f in term_factors(formula) if f.category), "a list of levels")
    levels |= dict.fromkeys(booleans, BOOLEAN)
    formula = dataclasses.replace(
        formula,
        categories=frozenset(levels.keys() - booleans),
        booleans=frozenset(booleans),
        is_fitted=True,
    )
    times = [typed(name, str) for name in model["times"]]
    types = ColumnTypes(
        date_formats=_text_by_column(model["date_formats"]),
        zones=_text_by_column(model["time_zones"]),
        booleans=frozenset(typed(name, str) for name in model["boolean_columns"]),
    )
    require(all(len(zone) < 100 for _, zone in types.zones), "a time zone")
    spec = Spec(formula, levels, times, types=types)
    require(spec.names == model["names"], "names")
    return spec


def _text_by_column(stored: Json) -> frozenset[tuple[str, str]]:
    return frozenset((name, typed(text, str)) for name, text in typed(stored, dict).items())


def _describe_variant(variant: Variant) -> Json:
    return {"name": variant.name, **variant.options()}


def _restore_variant(stored: Json, registry: Registry[V]) -> V:
    require(stored["name"] in registry, f"the name {stored['name']!r:.40}")
    kind = registry[stored["name"]]
    options = {key.name: key.kind(stored[key.name]) for key in kind.keywords()}
    return kind(**{name: typed(stored[name], type(value)) for name, value in options.items()})


def _describe_settings(settings: Settings) -> Json:
    roles = settings.roles
    return {
        "weights": roles.weights,
        "weighting": next(name for name, each in _WEIGHTINGS.items() if each is roles.weighting),
        "clusters": list(roles.clusters),
        "order": roles.order,
        "panel": roles.panel,
        "drops_singletons": roles.drops_singletons,
        "rows_of": roles.rows_of and describe_formula(roles.rows_of),
        "weights_from": roles.weights_from and describe_expression(roles.weights_from),
        "where": roles.where and describe_expression(roles.where),
        "time_step": roles.time_step and roles.time_step._asdict(),
        "exact": roles.exact,
        "aliased": settings.aliased,
        "library": settings.library,
        "tuning": settings.tuning and _describe_tuning(settings.tuning),
        "blank": list(settings.blank),
        "predicts_any_row": settings.predicts_any_row,
    }


def _restore_settings(model: Json, spec: Spec) -> Settings:
    stored = model["settings"]
    roles = Roles(
        weights=typed(stored["weights"], str, None),
        weighting=_WEIGHTINGS[stored["weighting"]],
        clusters=tuple(typed(name, str) for name in stored["clusters"]),
        order=typed(stored["order"], str, None),
        exact=typed(stored["exact"], bool),
        panel=typed(stored["panel"], str, None),
        drops_singletons=typed(stored["drops_singletons"], bool),
        rows_of=None if stored["rows_of"] is None else restore_formula(stored["rows_of"]),
        weights_from=restore_expression(stored["weights_from"]),
        where=restore_expression(stored["where"]),
        time_step=restore_step(stored["time_step"]),
    )
    return Settings(
        roles=roles,
        estimator=_restore_variant(model["estimator"], ESTIMATORS),
        cov=_restore_variant(model["cov"], COVARIANCES),
        aliased=typed(stored["aliased"], str),
        library=restore_library(stored["library"]),
        tuning=None if stored["tuning"] is None else _restore_tuning(stored["tuning"]),
        blank=tuple(range(len(spec.names))[j] for j in stored["blank"]),
        predicts_any_row=typed(stored["predicts_any_row"], bool),
    )


def _describe_tuning(tuning: Tuning) -> Json:
    return tuning._asdict() | {"mse": values.of_number(tuning.mse)}


def _restore_tuning(stored: Json) -> Tuning:
    require(is_rule(stored["rule"]), "the rule for the penalty")
    return Tuning(
        penalty=typed(stored["penalty"], str),
        rule=stored["rule"],
        folds=typed(stored["folds"], int),
        mse=float(values.to_number(stored["mse"])),
        is_least=typed(stored["is_least"], bool),
    )


def restore_library(stored: Json) -> str:
    """That of the result tables, if it is installed here."""
    require(stored in ("polars", "pandas", "pyarrow"), "library")
    return stored if importlib.util.find_spec(stored) else "polars"


def restore_step(stored: Json) -> TimeStep | None:
    if stored is None:
        return None
    require(0 < typed(stored["size"], int, float) <= sys.float_info.max, "the time step")
    return TimeStep(stored["size"], typed(stored["skips_weekends"], bool))


def _describe_covariance(covariance: Covariance) -> Json:
    fields, changes, tests = covariance._asdict(), covariance.changes, covariance.small_sample
    return {
        **{name: values.of_number(fields[name]) for name in ("df", "sigma", "floor")},
        **{n: None if fields[n] is None else values.of_array(fields[n]) for n in _MATRICES},
        "changes": None if changes is None else stored_form.store_changes(changes),
        "n_clusters": list(covariance.n_clusters),
        "small_sample": None if tests is None else tests.stored(),
    }


def _restore_covariance(
    stored: Json, cov: CovarianceEstimator, spec: Spec, factorization: Factorization
) -> Covariance:
    root, undefined, clipping = (
        None
        if stored[name] is None
        else values.to_array(stored[name]).reshape(factorization.rank, -1)
        for name in _MATRICES
    )
    if root is not None:
        sizes = np.abs(root[np.isfinite(root)])  # the others only make a test NaN
        require(root.shape[1] and (sizes < values.LARGEST_SUMMAND).all(), "root")
    changes = None
    if stored["changes"] is not None:
        changes = stored_form.read_changes(stored["changes"], spec.columns)
        require(root is not None and len(changes), "changes")
    small_sample = None
    if cov.small_sample is not None and stored["small_sample"] is not None:
        small_sample = cov.small_sample.read(stored["small_sample"], factorization.rank)
    df, sigma, floor = (float(values.to_number(stored[name])) for name in ("df", "sigma", "floor"))
    require(root is None or (cov.is_robust and not math.isinf(df)), "root")
    return Covariance(
        df=int(df) if abs(df) < 2**63 else df,
        sigma=sigma,
        root=root,
        changes=changes,
        floor=floor,
        undefined=undefined,
        clipping=clipping,
        n_clusters=tuple(typed(count, int) for count in stored["n_clusters"]),
        is_perfect=factorization.is_perfect,
        small_sample=small_sample,
    )
