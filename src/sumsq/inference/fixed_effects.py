"""A fit's absorbed effects: their levels and values, and their part in predictions."""

import functools
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from sumsq.design.absorbed import AbsorbedDesign, shortened
from sumsq.design.design import Design
from sumsq.design.effect_levels import EffectLevels, SortedLevels, matched
from sumsq.design.effects_reader import (
    EffectsReader,
    Subtraction,
    code_table,
    with_dense_columns,
)
from sumsq.design.new_rows import NewRows
from sumsq.design.spec import Spec
from sumsq.formula import Formula
from sumsq.linalg import Block, Factorization
from sumsq.linalg.absorption import Dummies, EffectValues, estimable_levels
from sumsq.sources.base import Batch, Labels
from sumsq.sources.batches import labels_in
from sumsq.sources.levels import Level, level_text


class EffectCounts(NamedTuple):
    levels: tuple[int, ...]  # of each effect
    singletons: int  # rows dropped
    rank_is_exact: bool


class FixedEffects(ABC):
    """Each effect's levels are sorted by their values."""

    counts: EffectCounts

    @property
    @abstractmethod
    def labels(self) -> list[list[Labels]]:
        """For each column of each effect, its value at each level."""

    @property
    @abstractmethod
    def singleton_cells(self) -> list[np.ndarray]:
        """For each effect, the codes of the combinations that were dropped: see `SortedLevels`."""

    @property
    @abstractmethod
    def values(self) -> EffectValues: ...

    @property
    @abstractmethod
    def null_vector(self) -> np.ndarray | None:
        """What tells an estimable combination of levels. None if they all are."""

    @functools.cached_property
    def _levels(self) -> list[EffectLevels]:
        return list(map(EffectLevels.of, self.labels, self.singleton_cells))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        fields = self.counts, self.labels, self.singleton_cells, self.values, self.null_vector
        return KnownEffects, fields

    def table(self, formula: Formula) -> dict[str, Labels | np.ndarray | list[Level]]:
        """A row for each level of each effect, and of each slope."""
        names, levels = list[str](), list[Level]()
        for effect, columns in zip(formula.absorbed, self.labels, strict=True):
            terms = [effect.label, *(f"{effect.label}[{slope.label}]" for slope in effect.slopes)]
            names += terms
            levels += _level_names(columns) * len(terms)
        by_term = self.values.of_terms()
        return {
            "effect": Labels(np.repeat(np.arange(len(names)), list(map(len, by_term))), names),
            "level": _as_one_column(levels),
            "value": np.concatenate(by_term),
        }

    def subtracted_from(self, design: Design, spec: Spec) -> Design:
        """The fitted rows with the effects taken from the response, so that residuals are right."""
        # With the instruments, since a row that lacks one was not fitted.
        subtraction = Subtraction(spec.with_instruments, self.values.subtracted)
        reader = EffectsReader(spec.formula, design.roles, self._levels, subtraction)
        return Design(reader, shortened(design.source, spec), design.threads)

    def of_new_rows(self, reader: NewRows, batch: Batch, block: Block) -> tuple[Block, int]:
        """The same for new rows. Those that are not estimable are left out, and counted."""
        codes, is_skipped = [], np.zeros(batch.rows, bool)  # for a missing or an unseen value
        for effect, levels in zip(reader.formula.absorbed, self._levels, strict=True):
            columns, numbers = labels_in(batch, effect.columns), []
            for name, column, known in zip(effect.columns, columns, levels.values, strict=True):
                numbers.append(matched(known, column))
                is_new = (numbers[-1] < 0) & (column.codes >= 0)
                reader.check_seen(batch, name, column, is_new, known.levels)
                is_skipped |= numbers[-1] < 0
            is_new = levels.is_new_cell(numbers)
            reader.check_cells_seen(batch, effect.label, columns, is_new)
            is_skipped |= is_new
            codes.append(levels.level_of(numbers))
        table, lacks_level = code_table(codes)
        dummies = Dummies(table, reader.slopes(batch))
        is_lost = np.zeros(batch.rows, bool) | lacks_level  # a singleton's, unless skipped
        if (null_vector := self.null_vector) is not None:
            is_lost |= ~estimable_levels(null_vector, self.values.table.columns, dummies)
        block = with_dense_columns(block, reader.spec, is_lost | is_skipped)
        return self.values.subtracted(block, dummies), int(np.sum(is_lost & ~is_skipped))


def _level_names(columns: list[Labels]) -> list[Level]:
    """The values of an effect's one column, or those of several joined as text."""
    values = [np.asarray(each.levels, object)[each.codes].tolist() for each in columns]
    if len(values) == 1:
        return values[0]
    return [", ".join(map(level_text, cell)) for cell in zip(*values, strict=True)]


def _as_one_column(levels: list[Level]) -> list[Level]:
    """As text, unless a table's column can hold them all as they are."""
    types = set(map(type, levels))
    is_too_long = any(type(level) is int and abs(level) >= 2**63 for level in levels)
    if is_too_long or (len(types) > 1 and types != {int, float}):
        return list(map(level_text, levels))
    return levels


class KnownEffects(FixedEffects):
    """Those of a fit that was loaded or unpickled."""

    def __init__(
        self,
        counts: EffectCounts,
        labels: list[list[Labels]],
        singleton_cells: list[np.ndarray],
        values: EffectValues,
        null_vector: np.ndarray | None,
    ) -> None:
        self.counts, self._labels, self._values = counts, labels, values
        self._singleton_cells, self._null_vector = singleton_cells, null_vector

    @property
    def labels(self) -> list[list[Labels]]:
        return self._labels

    @property
    def singleton_cells(self) -> list[np.ndarray]:
        return self._singleton_cells

    @property
    def values(self) -> EffectValues:
        return self._values

    @property
    def null_vector(self) -> np.ndarray | None:
        return self._null_vector


class FittedEffects(FixedEffects):
    """Those of a new fit. Most fits are never asked for them, so they are worked out on demand."""

    def __init__(
        self, design: AbsorbedDesign, factorization: Factorization, positions: list[int]
    ) -> None:
        """The regression is of the design's columns at `positions`."""
        self._as_read, self._absorption = design.reader.levels, design.absorption
        self._factorization = factorization
        self._positions = [j % len(design.spec.columns) for j in positions]
        incidence = design.absorption.incidence
        self.counts = EffectCounts(
            tuple(incidence.levels), incidence.singletons, design.absorption.rank_is_exact
        )

    @functools.cached_property
    def _sorted(self) -> list[SortedLevels]:
        return list(map(EffectLevels.sorted, self._as_read, self._absorption.incidence.was_seen))

    @property
    def labels(self) -> list[list[Labels]]:
        return [each.columns for each in self._sorted]

    @property
    def singleton_cells(self) -> list[np.ndarray]:
        return [each.singleton_cells for each in self._sorted]

    @functools.cached_property
    def values(self) -> EffectValues:  # type: ignore[override]
        orders = [each.order for each in self._sorted]
        return self._absorption.values(self._factorization, self._positions, orders)

    @functools.cached_property
    def null_vector(self) -> np.ndarray | None:  # type: ignore[override]
        if self._absorption.rank == self._absorption.incidence.columns.size:
            return None
        return self._absorption.null_vector([each.order for each in self._sorted])
