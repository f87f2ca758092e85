"""Models as versioned JSON, with no rows and no code. docs/saved-models.md states the format."""

import dataclasses
import datetime
import hashlib
import importlib.util
import json
import math
import os
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from sumsq.design.reader import Roles
from sumsq.design.spec import BOOLEAN, Spec
from sumsq.errors import SumsqError
from sumsq.formula import formula_text, parse_formula
from sumsq.formula.tree import Factor, Name
from sumsq.formula.walk import term_factors
from sumsq.inference.covariance import Covariance
from sumsq.inference.estimate import Estimate, Settings
from sumsq.kernels.layout import ERRORS, UNWEIGHTED, WEIGHTS
from sumsq.numerics.solution import Solution
from sumsq.views.export import fraction_text
from sumsq.writing import replacing

FORMAT = 2
_MOST_BYTES = 1 << 28
_KINDS = ("classical", "known", "none", "cluster", "HC0", "HC1", "HC2", "HC3", "HAC")
_WEIGHTINGS = {"none": UNWEIGHTED, "weights": WEIGHTS, "y_err": ERRORS}
_TIMES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}
_VECTORS, _COUNTS = ("scale", "norm", "grain", "coef", "unit_se"), ("nobs", "dropped", "digits")
_NUMBERS = ("root_scale", "weight_sum", "log_weights", "rss", "mss", "doubt", "rss_doubt")


def _checksum(model: Any) -> str:
    return hashlib.sha256(
        json.dumps(model, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _number(value: float | Fraction | None) -> Any:
    if isinstance(value, Fraction):
        return fraction_text(value)
    return value if value is None or math.isfinite(value) else str(value)


def _numbers(array: np.ndarray) -> list[Any]:
    values = array.ravel().tolist()
    return values if np.isfinite(array).all() else list(map(_number, values))


def _level(level: Any) -> Any:
    if isinstance(level, datetime.timedelta):
        return {"microseconds": level // datetime.timedelta(microseconds=1)}
    for name, kind in _TIMES.items():
        if isinstance(level, kind):
            return {name: level.isoformat()}
    if isinstance(level, float) and not math.isfinite(level):
        return {"float": str(level)}
    return level if isinstance(level, str | int | float) else str(level)


def _describe(estimate: Estimate) -> dict[str, Any]:
    spec, solution, covariance = estimate.spec, estimate.solution, estimate.covariance
    roles, ridge, aliased, library, blank, predicts_any_row = estimate.settings
    lower, upper = np.tril_indices(len(spec.columns)), np.triu_indices(len(spec.columns))
    return {
        "formula": formula_text(spec.formula),
        "names": spec.names,
        "levels": [
            list(map(_level, spec.levels[f])) if f in spec.levels else None
            for f in term_factors(spec.formula)
        ],
        "booleans": sorted(factor.label for factor in spec.booleans),
        "times": spec.times,
        "settings": {
            "weights": roles.weights,
            "weighting": next(
                name for name, code in _WEIGHTINGS.items() if code == roles.weighting
            ),
            "clusters": list(roles.clusters),
            "order": roles.order,
            "exact": roles.exact,
            "ridge": ridge,
            "aliased": aliased,
            "library": library,
            "blank": list(blank),
            "predicts_any_row": predicts_any_row,
        },
        "solution": {
            **{name: _numbers(getattr(solution, name)) for name in _VECTORS},
            **{name: getattr(solution, name) for name in _COUNTS},
            **{name: _number(getattr(solution, name)) for name in _NUMBERS},
            "kept": solution.kept.tolist(),
            # The pseudo-inverse's basis is not triangular.
            "basis": [
                _numbers(part if aliased == "pinv" else part[lower]) for part in solution.basis
            ],
            "upper": [_numbers(part[upper]) for part in solution.upper],
            "sums": None if solution.sums is None else _numbers(solution.sums),
            "exact_coef": solution.exact_coef and list(map(_number, solution.exact_coef)),
        },
        "covariance": {
            "kind": covariance.kind,
            **{name: _number(getattr(covariance, name)) for name in ("df", "sigma", "floor")},
            **{
                name: None if (matrix := getattr(covariance, name)) is None else _numbers(matrix)
                for name in ("root", "undefined", "direct")
            },
            "n_clusters": list(covariance.n_clusters),
            "lags": covariance.lags and int(covariance.lags),
        },
    }


def save(estimate: Estimate, path: str | os.PathLike[str]) -> None:
    model = _describe(estimate)
    document = {"format": FORMAT, "checksum": _checksum(model), "model": model}
    data = json.dumps(document, allow_nan=False).encode()
    if len(data) > _MOST_BYTES:
        raise SumsqError(
            f"A model of {len(estimate.names):,} columns needs {len(data) >> 20} MB as JSON, "
            f"and the limit is {_MOST_BYTES >> 20} MB. Pickle the fit instead."
        )
    with replacing(path) as stream:
        stream.write(data + b"\n")


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid")


def _typed(value: Any, *kinds: type | None) -> Any:
    _require(type(value) in kinds or (value is None and None in kinds), repr(value)[:40])
    return value


def _read_number(value: Any) -> Any:
    if value in ("nan", "inf", "-inf"):
        return float(value)
    if not isinstance(value, str):
        return float(_typed(value, int, float))
    from flint import fmpq

    from sumsq.numerics.ball_arithmetic import to_fraction

    return to_fraction(fmpq(value))


def _read_array(values: Any, count: int | None = None) -> np.ndarray:
    array = np.array(
        [v if type(v) is float else float(_read_number(v)) for v in _typed(values, list)]
    )
    _require(count is None or len(array) == count, "the length of an array")
    return array


def _read_level(level: Any) -> Any:
    if not isinstance(level, dict):
        return _typed(level, str, int, float, bool)
    ((name, value),) = level.items()
    readers: dict[str, Callable[[Any], Any]] = {
        "microseconds": lambda count: datetime.timedelta(microseconds=count),
        "float": float,
    }
    return readers[name](value) if name in readers else _TIMES[name].fromisoformat(value)


def _read_solution(stored: Any, spec: Spec, settings: Settings) -> Solution:
    q, full = len(spec.columns), settings.aliased == "pinv"
    # Lengths are checked first, so that memory stays in proportion to the file.
    triangle = q * (q + 1) // 2
    parts = [_read_array(part, q * q if full else triangle) for part in stored["basis"]]
    upper_parts = [_read_array(part, triangle) for part in stored["upper"]]
    _require(len(parts) == len(upper_parts) == 2, "basis or upper")
    basis, upper = np.zeros((2, q, q)), np.zeros((2, q, q))
    basis[:, np.ones((q, q), bool) if full else np.tri(q, dtype=bool)] = parts
    upper[:, np.tri(q, dtype=bool).T] = upper_parts
    kept = np.array([_typed(each, bool) for each in stored["kept"]], bool)
    exact = stored["exact_coef"]
    _require(len(kept) == q - 1 and (exact is None or len(exact) == q - 1), "kept or exact_coef")
    fields: dict[str, Any] = {
        **{name: _read_array(stored[name], q - (name in ("coef", "unit_se"))) for name in _VECTORS},
        **{name: _typed(stored[name], int) for name in _COUNTS},
        **{name: _read_number(stored[name]) for name in _NUMBERS},
    }
    if (sums := stored.get("sums")) is not None:
        fields["sums"] = _read_array(sums, 2 * q).reshape(2, q)
    solution = Solution(
        columns=spec.columns,
        basis=basis,
        upper=upper,
        kept=kept,
        exact_coef=exact and [each and Fraction(_read_number(each)) for each in exact],
        **fields,
    )
    positive = [*solution.scale, solution.root_scale, solution.weight_sum, solution.nobs]
    if not settings.ridge:  # whose pivots go unused, and may be beyond float64
        positive += solution.pivots.tolist()
    _require(all(0 < each < math.inf for each in positive), "a scale, a pivot or a count")
    _require(0 <= solution.rss < math.inf and 0 <= solution.mss < math.inf, "a sum of squares")
    return solution


def _read_model(model: Any) -> tuple[Spec, Solution, Covariance, Settings]:
    formula = parse_formula(_typed(model["formula"], str), None, saved=True)
    levels: dict[Factor, Sequence[Any]] = {
        factor: list(map(_read_level, _typed(stored, list)))
        for factor, stored in zip(term_factors(formula), model["levels"], strict=True)
        if stored is not None
    }
    _require(all(0 < len(each) == len(set(each)) for each in levels.values()), "a list of levels")
    booleans = [Factor(Name(name), _typed(name, str)) for name in _typed(model["booleans"], list)]
    _require(all(levels.get(factor) == list(BOOLEAN) for factor in booleans), "booleans")
    levels |= dict.fromkeys(booleans, BOOLEAN)
    formula = dataclasses.replace(
        formula,
        categories=frozenset(levels.keys() - booleans),
        booleans=frozenset(booleans),
        is_fitted=True,
    )
    spec = Spec(formula, levels, [_typed(name, str) for name in model["times"]])
    _require(spec.names == model["names"], "names")

    stored = model["settings"]
    roles = Roles(
        weights=_typed(stored["weights"], str, None),
        weighting=_WEIGHTINGS[stored["weighting"]],
        clusters=tuple(_typed(name, str) for name in stored["clusters"]),
        order=_typed(stored["order"], str, None),
        exact=_typed(stored["exact"], bool),
    )
    blank = tuple(range(len(spec.names))[j] for j in stored["blank"])
    library = stored["library"]
    _require(library in ("polars", "pandas", "pyarrow"), "library")
    if importlib.util.find_spec(library) is None:
        library = "polars"
    settings = Settings(
        roles,
        _typed(stored["ridge"], float),
        _typed(stored["aliased"], str),
        library,
        blank,
        _typed(stored["predicts_any_row"], bool),
    )
    solution = _read_solution(model["solution"], spec, settings)

    stored = model["covariance"]
    _require(stored["kind"] in _KINDS, "the covariance's kind")
    root, undefined = (
        None if stored[name] is None else _read_array(stored[name]).reshape(solution.rank, -1)
        for name in ("root", "undefined")
    )
    _require(root is None or root.shape[1], "root")
    direct = stored["direct"] and _read_array(stored["direct"]).reshape(2, -1, len(spec.columns))
    _require(direct is None or (root is not None and len(direct)), "direct")
    df, sigma, floor = (float(_read_number(stored[name])) for name in ("df", "sigma", "floor"))
    covariance = Covariance(
        stored["kind"], int(df) if math.isfinite(df) else df, sigma, root, floor, undefined, direct,
        tuple(_typed(count, int) for count in stored["n_clusters"]),
        _typed(stored["lags"], int, None),
    )  # fmt: skip
    return spec, solution, covariance, settings


def _migrated(model: Any, version: int) -> Any:
    """A model of any format as one of the newest."""
    if version < 2:  # every boolean was a column of 0 and 1
        settings = model["settings"] | {"predicts_any_row": True}
        model = model | {"booleans": [], "settings": settings}
    return model


def read(path: str | os.PathLike[str]) -> tuple[Spec, Solution, Covariance, Settings]:
    if not isinstance(path, str | os.PathLike):
        raise SumsqError(f"load takes the path of a saved model, not a {type(path).__name__}.")
    name = repr(os.fspath(path))
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            data = stream.read(
                min(os.fstat(stream.fileno()).st_size or _MOST_BYTES, _MOST_BYTES) + 1
            )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise SumsqError(f"Cannot read the model {name}: {cause}. Check the path.") from error
    try:
        _require(len(data) <= _MOST_BYTES, "its size")
        # Each bracket costs far more memory than its byte, and a model has few of them.
        _require(data.count(b"[") + data.count(b"{") < 10**6, "its structure")
        document = json.loads(data)
        if (version := _typed(document["format"], int)) <= FORMAT:
            _require(version >= 1, "its format")
            _require(document["checksum"] == _checksum(document["model"]), "its checksum")
            return _read_model(_migrated(document["model"], version))
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        AttributeError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise SumsqError(
            f"{name} is not a whole sumsq model: {cause}. It may be cut short or edited; "
            "restore it, or fit and save again."
        ) from None
    raise SumsqError(
        f"{name} has format {version}, which is newer than the format {FORMAT} that this "
        "sumsq reads. Upgrade sumsq."
    )
