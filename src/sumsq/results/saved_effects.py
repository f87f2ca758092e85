"""Absorbed effects as JSON values, and back. docs/saved-models.md states the form."""

from collections.abc import Sized

import numpy as np

from sumsq import json_values as values
from sumsq.design.numbering import Levels
from sumsq.formula import Formula
from sumsq.inference.fixed_effects import EffectCounts, FixedEffects, KnownEffects
from sumsq.json_values import Json, require, typed
from sumsq.linalg import Factorization
from sumsq.linalg.absorption import DummyColumns, EffectTable, EffectValues, dummy_terms
from sumsq.results.saved_levels import describe_level, restore_level
from sumsq.sources.base import Labels


def describe_effects(effects: FixedEffects) -> Json:
    table, null_vector = effects.values.table, effects.null_vector
    return {
        "singletons": effects.counts.singletons,
        "rank_is_exact": effects.counts.rank_is_exact,
        "levels": [list(map(_describe_column, columns)) for columns in effects.labels],
        "singleton_cells": [cells.tolist() for cells in effects.singleton_cells],
        "origins": list(map(values.of_array, table.columns.origins)),
        "values": [values.of_array(table.high), values.of_array(table.low)],
        "null_vector": None if null_vector is None else values.of_array(null_vector),
    }


def _describe_column(column: Labels) -> Json:
    codes, levels, _ = column
    stored = levels.tolist() if isinstance(levels, np.ndarray) else [*map(describe_level, levels)]
    counts_up = np.array_equal(codes, np.arange(len(levels)))
    return {
        "values": stored,
        "codes": None if counts_up else codes.tolist(),
    }


def restore_effects(stored: Json, formula: Formula, factorization: Factorization) -> KnownEffects:
    labels = [list(map(_restore_column, columns)) for columns in stored["levels"]]
    for effect, columns in zip(formula.absorbed, labels, strict=True):
        require(len(columns) == len(effect.columns), "an effect")
        combinations = np.unique(np.array([column.codes for column in columns]), axis=1)
        require(combinations.shape[1] == len(columns[0].codes) > 0, "a list of levels")
    counts = EffectCounts(
        levels=tuple(len(columns[0].codes) for columns in labels),
        singletons=typed(stored["singletons"], int),
        rank_is_exact=typed(stored["rank_is_exact"], bool),
    )
    terms = dummy_terms(counts.levels, [len(effect.slopes) for effect in formula.absorbed])
    slopes = zip(DummyColumns(terms, ()).slope_terms, stored["origins"], strict=True)
    dummies = DummyColumns(terms, [values.to_array(each, term.levels) for term, each in slopes])

    # The effects on each aliased predictor, and then on the response.
    places = [*np.flatnonzero(~factorization.kept).tolist(), -1]
    high, low = (
        values.to_array(part).reshape(dummies.size, len(places)) for part in stored["values"]
    )
    null_vector = None
    if stored["null_vector"] is not None:
        null_vector = values.to_array(stored["null_vector"], dummies.size)
    singleton_cells = [
        np.array(
            [_restore_codes(codes, each.levels) for codes, each in zip(cells, columns, strict=True)]
        )
        for cells, columns in zip(stored["singleton_cells"], labels, strict=True)
    ]
    effect_values = EffectValues(EffectTable(dummies, high, low), places)
    return KnownEffects(counts, labels, singleton_cells, effect_values, null_vector)


def _restore_column(stored: Json) -> Labels:
    levels: Levels = list(map(restore_level, typed(stored["values"], list)))
    require(len(set(levels)) == len(levels), "a list of levels")
    if all(type(level) is int and abs(level) < 2**63 for level in levels):
        levels = np.array(levels, np.int64)
    if stored["codes"] is None:
        return Labels(np.arange(len(levels)), levels)
    return Labels(_restore_codes(stored["codes"], levels), levels)


def _restore_codes(stored: Json, levels: Sized) -> np.ndarray:
    codes = np.array([typed(code, int) for code in stored], np.int64)
    require(bool(np.all((codes >= 0) & (codes < len(levels)))), "a code")
    return codes
