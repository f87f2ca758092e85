"""Reading rows together with their levels of the absorbed effects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.effect_levels import EffectLevels
from sumsq.design.indicators import dummy_column
from sumsq.design.reader import Reader
from sumsq.design.roles import Roles
from sumsq.design.spec import Spec
from sumsq.formula.tree import Formula
from sumsq.linalg import Block, Cell, column_arithmetic
from sumsq.linalg.absorption import Dummies
from sumsq.sources.base import Batch
from sumsq.sources.batches import labels_in


def code_table(codes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray | bool]:
    """The effects' codes as the kernels take them; and where one is -1, which becomes 0."""
    table = np.array(codes, np.int32)
    if table.min(initial=0) >= 0:
        return table, False
    return np.maximum(table, 0), table.min(axis=0) < 0


def with_dense_columns(block: Block, spec: Spec, skip: np.ndarray | bool) -> Block:
    """The block with a view for each of the spec's columns, since a demeaned dummy is dense."""
    if skip is False and not block.indicators and block.columns == len(spec.columns) + 1:
        return block
    views = [
        dummy_column(block, key) if isinstance(key, Cell) else block.views[key - 1]
        for key in spec.plan_columns
    ]
    response = block.views[-1]
    views.append(
        response if skip is False else column_arithmetic.blanked(response, np.asarray(skip))
    )
    return block._replace(columns=len(views) + 1, views=views, indicators=())


class Subtraction(NamedTuple):
    spec: Spec  # of the blocks' columns
    less_effects: Callable[[Block, Dummies], Block]


class EffectsReader(Reader):
    """It leaves out the rows at levels that the fit has not kept, which are the singletons."""

    def __init__(
        self,
        formula: Formula,
        roles: Roles,
        levels: Sequence[EffectLevels],
        subtraction: Subtraction | None = None,
    ) -> None:
        super().__init__(formula, roles)
        self.levels, self._subtraction = levels, subtraction

    def codes(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | bool]:
        """Each row's level of each effect, and which rows lack one."""
        effects = zip(self.levels, self.formula.absorbed, strict=True)
        return code_table(
            [levels.find(labels_in(batch, effect.columns)) for levels, effect in effects]
        )

    def with_dummies(self, batch: Batch, spec: Spec) -> tuple[Block, Dummies]:
        codes, is_unknown = self.codes(batch)
        block = with_dense_columns(super().read(batch), spec, is_unknown)
        return block, Dummies(codes, self.slopes(batch))

    def read(self, batch: Batch) -> Block:
        assert self._subtraction is not None
        return self._subtraction.less_effects(*self.with_dummies(batch, self._subtraction.spec))

    def screen(self, batch: Batch) -> tuple[np.ndarray, int]:
        usable, dropped = super().screen(batch)
        return usable & np.logical_not(self.codes(batch)[1]), dropped
