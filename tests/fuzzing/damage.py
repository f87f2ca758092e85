"""Random changes to a saved model. Most get a new checksum, or they would go no further."""

import base64
import hashlib
import json

from fuzzing.texts import mutated

_NUMBERS = [0, 1, -1, 2, 7, 10**6, 2**31, 2**63 - 1, 2**63, 10**400, 0.0, -1.0, 0.5, 5e-324, 1e-200]
_NUMBERS += [1e200, 1.7e308, -1.7e308, "nan", "inf", "-inf", "1/3", "1/0", "9" * 400]
_OTHERS = [None, True, False, "", "x", "\ud800", "\x1b[2J", [], {}, [[]], [None], [0], ["x"]]
_OTHERS += [{"date": "0001-01-01"}, {"float": "nan"}, {"microseconds": 1}, {"time": "01:00+01:00"}]
_OTHERS += [{"range": [0, 10**12, 1]}, {"datetime": "9999-12-31T23:59-14:00"}]
_NAMES = ["float32", "int8", "uint64", "bool", "datetime64[Y]", "datetime64[as]", "timedelta64[M]"]
_NAMES += ["pinv", "drop", "ols", "ridge", "penalised", "classical", "HC3", "CR2", "HAC", "y_err"]
_NAMES += ["weights", "polars", "g", "d"]


def with_checksum(document):
    text = json.dumps(document["model"], sort_keys=True, separators=(",", ":"))
    return json.dumps(document | {"checksum": hashlib.sha256(text.encode()).hexdigest()}).encode()


def damaged(random, data):
    """The bytes of the changed file, and what was changed."""
    if random.random() < 0.1:
        data = _with_bytes_changed(random, data)
        try:
            return with_checksum(json.loads(data)), "some bytes"
        except (ValueError, LookupError, TypeError, RecursionError):
            return data, "some bytes"
    document, changes = json.loads(data), []
    for _ in range(random.choice([1, 1, 1, 2])):
        places = list(_places(document["model"]))
        parent, key, path = random.choices(places, [1 / min(len(p[0]), 20) for p in places])[0]
        if random.random() < 0.05:
            del parent[key]
            changes.append(f"no {path}")
        else:
            other, its_key, _ = random.choice(places)
            parent[key] = json.loads(json.dumps(_changed(random, parent[key], other[its_key])))
            changes.append(f"{path} = {parent[key]!a:.200}")
    return with_checksum(document), "; ".join(changes)


def _places(node, path=""):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key, f"{path}/{key}"
        if isinstance(node[key], list | dict):
            yield from _places(node[key], f"{path}/{key}")


def _changed(random, value, another):
    """Mostly of the same type, since a wrong type is the first thing to be noticed."""
    if value is None or random.random() < 0.2:
        return random.choice([another, random.choice(_OTHERS), random.choice(_NUMBERS)])
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return random.choice([-value, value + 1, *_NUMBERS])
    if isinstance(value, str):
        return random.choice([mutated(random, value), random.choice(_NAMES)])
    if isinstance(value, list):
        filled = [random.choice(_NUMBERS)] * len(value)
        return random.choice([value[1:], value[::-1], value * 2, value + value[-1:], filled, []])
    for key in {"bytes", "float64"} & value.keys():
        try:
            data = bytearray(base64.b64decode(value[key]))
        except (TypeError, ValueError):  # it has been damaged already
            break
        start, fill = random.randrange(len(data) + 1), random.choice(b"\x00\x7f\x80\xff")
        data[start : start + 8] = bytes([fill]) * len(data[start : start + 8])
        return value | {key: base64.b64encode(data).decode()}
    return another


def _with_bytes_changed(random, data):
    start = random.randrange(len(data))
    stop = start + random.choice([0, 1, 1, 1, 20, len(data)])
    inserted = [b"", random.randbytes(1), b"9", b"-", b"e300", b"NaN", b"[" * 5000, b"9" * 5000]
    return data[:start] + random.choice(inserted) + data[stop:]
