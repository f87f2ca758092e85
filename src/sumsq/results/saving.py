"""Models as versioned JSON, with no rows and no code. docs/saved-models.md states the format."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from typing import TypeVar

from sumsq import json_values as values
from sumsq.errors import SumsqError
from sumsq.inference.estimate import Estimate
from sumsq.json_values import Json
from sumsq.results.migrations import FORMAT, migrated
from sumsq.results.saved_form import describe, restore
from sumsq.writing import replacing

Model = TypeVar("Model")

_MOST_BYTES = 1 << 28
_MOST_BRACKETS = 10**6  # each costs far more memory than its byte, and a model has few of them
_DAMAGE = ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError


def _checksum(model: Json) -> str:
    canonical = json.dumps(model, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _brackets(data: bytes) -> int:
    return data.count(b"[") + data.count(b"{")


def _extent(estimate: Estimate) -> str:
    levels = sum(estimate.absorbed.values())
    return f"{len(estimate.names):,} columns" + (f" and {levels:,} levels" if levels else "")


def save(estimate: Estimate, path: str | os.PathLike[str]) -> None:
    model = describe(estimate)
    if estimate.settings.data_range:
        model["data_range"] = list(estimate.settings.data_range)
    write(model, _extent(estimate), path)


def write(model: Json, extent: str, path: str | os.PathLike[str]) -> None:
    """`extent` says how large the model is, for a refusal."""
    document = {"format": FORMAT, "checksum": _checksum(model), "model": model}
    data = json.dumps(document, allow_nan=False).encode()
    if len(data) > _MOST_BYTES:
        raise SumsqError(
            f"A model of {extent} needs {len(data) >> 20} MB as JSON, "
            f"and the limit is {_MOST_BYTES >> 20} MB. Pickle the fit instead."
        )
    if _brackets(data) >= _MOST_BRACKETS:
        raise SumsqError(
            f"A model of {extent} has too many parts, such as levels that are dates or times, "
            "to be read back from JSON. Pickle the fit instead."
        )
    with replacing(path) as stream:
        stream.write(data + b"\n")


def restored(model: Json) -> Estimate:
    estimate = restore(model)
    if "data_range" not in model:
        return estimate
    low, high = values.to_array(model["data_range"], 2).tolist()
    values.require(-math.inf < low <= high < math.inf, "its range")
    return estimate.with_data_range((low, high))


def read(path: str | os.PathLike[str], rebuild: Callable[[Json], Model]) -> Model:
    """`rebuild` takes the file's `model`, and raises ValueError, or a kin of it, for damage."""
    if not isinstance(path, str | os.PathLike):
        raise SumsqError(f"load takes the path of a saved model, not a {type(path).__name__}.")
    name = repr(os.fspath(path))
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            size = os.fstat(stream.fileno()).st_size or _MOST_BYTES  # a pipe has none
            data = stream.read(min(size, _MOST_BYTES) + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise SumsqError(f"Cannot read the model {name}: {cause}. Check the path.") from error
    try:
        values.require(len(data) <= _MOST_BYTES, "its size")
        values.require(_brackets(data) < _MOST_BRACKETS, "its structure")
        document = json.loads(data)
        if (version := values.typed(document["format"], int)) <= FORMAT:
            values.require(version >= 1, "its format")
            values.require(document["checksum"] == _checksum(document["model"]), "its checksum")
            return rebuild(migrated(document["model"], version))
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise SumsqError(
            f"{name} is not a whole sumsq model: {cause}. It may be cut short or edited; "
            "restore it, or fit and save again."
        ) from None
    raise SumsqError(
        f"{name} has format {version}, which is newer than the format {FORMAT} that this "
        "sumsq reads. Upgrade sumsq."
    )
