"""Blocks in which every level has a column, so that all fits have the same shape."""

import numpy as np

from sumsq.design.reader import Reader, cell_masks
from sumsq.design.spec import Spec
from sumsq.formula.tree import Factor
from sumsq.intake.options import Options
from sumsq.kernels import layout
from sumsq.numerics.block import Block, Cell, ColumnView
from sumsq.numerics.column_arithmetic import parts_of, plus, times
from sumsq.sources.base import Batch
from sumsq.sources.levels import level_key, level_keys

_MOST_WATCHED = 62  # one bit each


class Dense:
    """Its columns: the plan's own, the model's cells, each category's baseline, the response."""

    def __init__(self, reader: Reader, spec: Spec, options: Options, min_nobs: int = 1) -> None:
        self.reader, self.spec = reader, spec
        self._cells = [column for column in spec.columns if isinstance(column, Cell)]
        self.dependants = _dependants(spec)
        first = len(spec.plan.products) + 1
        places = {cell: first + k for k, cell in enumerate(self._cells)}
        watched = first + len(places) + np.arange(len(self.dependants))
        self.columns = first + len(places) + len(watched) + 1
        order = [c % self.columns if isinstance(c, int) else places[c] for c in spec.columns]
        self.model = layout.Model(
            np.array(order), watched, spec.formula.intercept,
            float(options.estimator.quadratic_penalty),
            int(reader.roles.weighting), min_nobs, False,
        )  # fmt: skip

    def block(self, batch: Batch) -> Block:
        plan, coded = self.reader.code(batch)
        block = self.reader.block(batch, plan, coded)
        masks, nowhere = dict(cell_masks(block.indicators)), np.zeros(batch.rows, bool)
        flags = 0 if self.model.centred else layout.UNSHIFTED
        runs = list(block.views[:-1])
        for cell in self._cells:
            mask = masks.get(cell, nowhere)
            if not cell.covariate:
                runs.append(ColumnView(mask, flags=flags))
                continue
            high, low, input_error, own = block.views[cell.covariate - 1]
            low = None if low is None else np.where(mask, low, 0)
            runs.append(
                ColumnView(
                    np.where(mask, high, 0), low, input_error, own & layout.WHOLE_NUMBERS | flags
                )
            )
        for factor in self.dependants:
            codes, levels = coded[factor]
            keys, baseline = level_keys(levels), level_key(self.spec.levels[factor][0])
            mask = codes == keys.index(baseline) if baseline in keys else nowhere
            runs.append(ColumnView(mask, flags=layout.UNSHIFTED))
        return block._replace(columns=self.columns, views=[*runs, block.views[-1]], indicators=())

    def blank(self, absent: int) -> tuple[int, ...]:
        """The coefficients that have no meaning where these baselines are absent."""
        lists = (columns for k, columns in enumerate(self.dependants.values()) if absent >> k & 1)
        return tuple(sorted(set().union(*lists)))

    def less_fit(self, block: Block, coef: np.ndarray, fits: np.ndarray) -> Block:
        """The block with row r's response less its fitted value under coef[fits[r]]."""
        response, ones = block.views[-1], ColumnView(np.ones(block.rows))
        for j, column in enumerate(self.model.order[:-1].tolist()):
            factor = ColumnView(-np.nan_to_num(coef[:, j])[fits])
            term = times(factor, block.views[column - 1] if column else ones)
            response = plus(response, term)
        high, low = parts_of(response)
        return block._replace(
            views=[*block.views[:-1], ColumnView(high, low, flags=layout.UNSHIFTED)]
        )


def _dependants(spec: Spec) -> dict[Factor, set[int]]:
    """For each category with a baseline: its contrasts, and the columns they are measured from.

    A boolean that is constant in a fit's rows is aliased there, as a column of 0 and 1 is.
    """
    categories = spec.levels.keys() - spec.booleans
    terms = list(map(frozenset, spec.formula.terms))
    found: dict[Factor, set[int]] = {}
    for term, contrasts, columns in zip(
        spec.formula.terms, spec.contrasts, spec.term_columns, strict=True
    ):
        for factor in (
            f for f, contrast in zip(term, contrasts, strict=True) if contrast and f in categories
        ):
            margin = frozenset(term) - {factor}
            found.setdefault(factor, set()).update(columns)
            if margin in terms:
                found[factor].update(spec.term_columns[terms.index(margin)])
            elif not margin and spec.formula.intercept:
                found[factor].add(0)
            elif not margin:  # the first category stands in for the intercept
                whole = (k for k, t in enumerate(terms) if len(t) == 1 and t <= spec.levels.keys())
                found[factor].update(spec.term_columns[next(whole)])
    return dict(list(found.items())[:_MOST_WATCHED])
