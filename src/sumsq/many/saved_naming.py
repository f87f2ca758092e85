"""Any naming as JSON values, and back. It is read through its interface alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumsq.json_values import Json, require, typed
from sumsq.many.naming import ByKey, FitAxis, Naming
from sumsq.many.saved_arrays import (
    describe_array,
    describe_values,
    restore_positions,
    restore_values,
)
from sumsq.sources.base import Labels
from sumsq.sources.codes import without_unused


def describe_naming(naming: Naming) -> Json:
    axis, keys = naming.axis(), naming.keys
    return {
        "noun": naming.noun,
        "is_series": naming.is_series,
        "ends_at_rows": naming.ends_at_rows,
        "columns": [
            {
                "name": name,
                "codes": describe_array(column.codes),
                "levels": describe_values(column.levels),
                "declared": column.declared,
            }
            for name, column in naming.columns().items()
        ],
        "keys": describe_values(keys) if naming.ends_at_rows else None,
        "axis": {
            "label": axis.label,
            "values": None if axis.values is keys else describe_values(axis.values),
            "fits": describe_array(np.arange(len(keys))[axis.fits]),
        },
    }


class LoadedNaming(ByKey):
    def __init__(self, stored: Json, count: int) -> None:
        columns = {typed(each["name"], str): _labels(each, count) for each in stored["columns"]}
        require(columns, "the list of key columns")
        super().__init__(typed(stored["noun"], str), columns)
        self.is_series = typed(stored["is_series"], bool)
        self.ends_at_rows = typed(stored["ends_at_rows"], bool)
        self._keys: Any = None
        if self.ends_at_rows:
            self._keys = restore_values(stored["keys"])
            require(len(self._keys) == count, "the list of keys")
        else:
            require(all((each.codes >= 0).all() for each in columns.values()), "a key")

        axis = stored["axis"]
        values = self.keys if axis["values"] is None else restore_values(axis["values"])
        fits = restore_positions(axis["fits"], count)
        require(len(values) == len(fits), "the axis")
        self._axis = FitAxis(typed(axis["label"], str), values, fits)

    @property
    def keys(self) -> Sequence[Any]:  # type: ignore[override]
        if self._keys is None:
            self._keys = super().keys
        return self._keys

    def axis(self) -> FitAxis:
        return self._axis


def _labels(stored: Json, count: int) -> Labels:
    levels = restore_values(stored["levels"])
    codes = restore_positions(stored["codes"], len(levels), least=-1)
    require(len(codes) == count, "the length of a key column")
    labels = Labels(codes, levels, typed(stored["declared"], bool))
    # A range takes no room in the file, however long, but a table would spell it out.
    return without_unused(labels) if isinstance(levels, range) and len(levels) > count else labels
