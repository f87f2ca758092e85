"""What instruments add to a fit as JSON values, and back. docs/saved-models.md states the form."""

from collections.abc import Callable

import numpy as np

from sumsq import json_values as values
from sumsq.design.spec import Spec
from sumsq.inference.estimate import Estimate
from sumsq.inference.instruments import Instruments
from sumsq.json_values import Json, require, typed
from sumsq.linalg import Factorization
from sumsq.linalg.two_stage import ReducedForm


def describe_instruments(instruments: Instruments, describe: Callable[[Estimate], Json]) -> Json:
    return {
        "first_stages": list(map(describe, instruments.first_stages.values())),
        "explained": values.of_array(instruments.reduced_form.explained),
        "residual": values.of_array(instruments.reduced_form.residual),
    }


def restore_instruments(
    stored: Json, spec: Spec, factorization: Factorization, restore: Callable[[Json], Estimate]
) -> Instruments:
    columns = spec.instrumented
    stages = list(map(restore, typed(stored["first_stages"], list)))
    first_stages = dict(zip((spec.names[j] for j in columns), stages, strict=True))
    width = len(spec.with_instruments.names) - len(columns)
    are_plain = not any(each.parts.instruments for each in stages)
    require(are_plain and {len(each.names) for each in stages} == {width}, "a first stage")
    for stage in stored["first_stages"]:  # which the summary tests
        for part in (*stage["factorization"]["l_inverse"], stage["covariance"]["root"] or []):
            require(_is_in_range(values.to_array(part)), "a first stage")

    instrumented = int(factorization.kept[columns].sum())
    explained, residual = (
        values.to_array(stored[name]).reshape(-1, instrumented + 1) for name in ReducedForm._fields
    )
    has_shape = instrumented <= len(explained) <= width and 0 < len(residual) <= instrumented + 1
    require(has_shape and _is_in_range(np.vstack([explained, residual])), "the reduced form")
    require(np.linalg.qr(explained[:, :-1]).R.diagonal().all(), "the reduced form")
    return Instruments(first_stages, ReducedForm(explained, residual))


def _is_in_range(array: np.ndarray) -> bool:
    return bool((np.abs(array) < values.LARGEST_SUMMAND).all())
