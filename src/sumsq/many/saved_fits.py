"""Many fits as JSON values, and back. Reading raises ValueError, or a kin of it, for damage."""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sumsq import statistics
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.inference.estimate import Estimate, frozen
from sumsq.json_values import Json, require, typed
from sumsq.linalg.stacked_coefficients import StackedCoefficients
from sumsq.many.estimates import Estimates
from sumsq.many.naming import Naming
from sumsq.many.predicting import Equations
from sumsq.many.saved_arrays import describe_array, restore_array, restore_positions
from sumsq.many.saved_naming import LoadedNaming, describe_naming
from sumsq.results import saved_form


class LoadedEstimates:
    """The arrays of `Estimates`, as they were saved."""

    def __init__(self, stored: Json, count: int, terms: int) -> None:
        self.coef = restore_array(stored["coef"], "f", (count, terms))
        self.se = restore_array(stored["se"], "f", (count, terms))
        self.t = restore_array(stored["t"], "f", (count, terms))
        self.r2 = restore_array(stored["r2"], "f", (count,))
        self.adj_r2 = restore_array(stored["adj_r2"], "f", (count,))
        self.sigma = restore_array(stored["sigma"], "f", (count,))
        self.nobs = restore_array(stored["nobs"], "i", (count,))
        self.df_t = restore_array(stored["df_t"], "f", (count, -1))
        require(self.df_t.shape[1] in (1, terms) and not (self.df_t < 0).any(), "df_t")

    @cached_property
    def p(self) -> np.ndarray:
        return frozen(statistics.p_value(self.t, self.df_t))

    def conf_int(self, level: float) -> np.ndarray:
        return statistics.confidence_limits(self.coef, self.se, self.df_t, level)


class SavedFits(NamedTuple):
    title: str  # the formula as it is printed
    spec: Spec
    roles: Roles  # only those that new rows need
    library: str
    naming: Naming
    estimates: Estimates | LoadedEstimates
    equations: Equations
    whole_fits: dict[int, Estimate]  # by position


def describe_fits(saved: SavedFits) -> Json:
    roles, equations = saved.roles, saved.equations
    arrays = "coef", "se", "t", "df_t", "r2", "adj_r2", "sigma", "nobs"
    return {
        **saved_form.describe_spec(_with_one_response(saved.spec)),
        "title": saved.title,
        "fits": len(saved.estimates.nobs),
        "settings": {
            "by": list(roles.keys),
            "order": roles.order,
            "panel": roles.panel,
            "time_step": roles.time_step and roles.time_step._asdict(),
            "exact": roles.exact,
            "library": saved.library,
        },
        "naming": describe_naming(saved.naming),
        "estimates": {name: describe_array(getattr(saved.estimates, name)) for name in arrays},
        "equations": {
            "fits": describe_array(equations.fits),
            "coef": describe_array(equations.coefficients.coef),
            "remainder": describe_array(equations.coefficients.remainder),
            "needs_whole_fit": describe_array(equations.needs_whole_fit),
        },
        "whole_fits": {str(k): saved_form.describe(each) for k, each in saved.whole_fits.items()},
    }


def _with_one_response(spec: Spec) -> Spec:
    """A saved formula has no cbind(). Its first response serves, since new rows need none."""
    if not spec.formula.responses:
        return spec
    formula = dataclasses.replace(spec.formula, response=spec.formula.responses[0], responses=())
    return Spec(formula, spec.levels, spec.times, types=spec.types)


def restore_fits(model: Json) -> SavedFits:
    spec, count = saved_form.restore_spec(model), typed(model["fits"], int)
    require(count > 0, "the count of fits")
    settings, naming = model["settings"], LoadedNaming(model["naming"], count)
    roles = _restore_roles(settings)
    whole_fits = {
        range(count)[int(k)]: saved_form.restore(each)
        for k, each in typed(model["whole_fits"], dict).items()
    }
    require(all(each.names == spec.names for each in whole_fits.values()), "names")
    equations = _restore_equations(model["equations"], count, len(spec.names))
    for name in roles.keys:
        require((naming.columns()[name].codes[equations.fits] >= 0).all(), "a key")
    is_all = np.array_equal(equations.fits, np.arange(count))
    require(len(equations.fits) if naming.ends_at_rows else is_all, "the list of equations")
    return SavedFits(
        title=typed(model["title"], str),
        spec=spec,
        roles=roles,
        library=saved_form.restore_library(settings["library"]),
        naming=naming,
        estimates=LoadedEstimates(model["estimates"], count, len(spec.names)),
        equations=equations,
        whole_fits=whole_fits,
    )


def _restore_roles(stored: Json) -> Roles:
    return Roles(
        keys=tuple(typed(name, str) for name in typed(stored["by"], list)),
        order=typed(stored["order"], str, None),
        panel=typed(stored["panel"], str, None),
        time_step=saved_form.restore_step(stored["time_step"]),
        exact=typed(stored["exact"], bool),
    )


def _restore_equations(stored: Json, count: int, terms: int) -> Equations:
    fits = restore_positions(stored["fits"], count)
    coef = restore_array(stored["coef"], "f", (len(fits), terms))
    remainder = restore_array(stored["remainder"], "f", (len(fits), terms))
    needs_whole_fit = restore_array(stored["needs_whole_fit"], "b", (len(fits),))
    return Equations(fits, StackedCoefficients(coef, remainder), needs_whole_fit)
