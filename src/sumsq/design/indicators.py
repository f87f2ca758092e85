"""The dummy columns of a batch's categories."""

from collections.abc import Iterator, Sequence

import numpy as np

from sumsq.design.plan import Categories, Plan
from sumsq.linalg import Block, Cell, ColumnView, Indicator
from sumsq.sources.codes import compact
from sumsq.sources.levels import level_keys


def indicators_of(plan: Plan, coded: Categories) -> list[Indicator]:
    """For each term with categories, the combinations of levels in a batch and each row's."""
    indicators = []
    for term, covariate, factors in plan.category_terms:
        # A column that is all missing has no levels, and its rows are left out: None stands in.
        codes, levels = coded[factors[0]]
        combinations = [(key,) for key in level_keys(levels) or [None]]
        for factor in factors[1:]:
            more_codes, levels = coded[factor]
            keys = level_keys(levels) or [None]
            pairs = codes.astype(np.int64) * len(keys) + more_codes
            codes, present = compact(pairs, len(combinations) * len(keys))
            places = (divmod(pair, len(keys)) for pair in present.tolist())
            combinations = [(*combinations[earlier], keys[key]) for earlier, key in places]
        cells = [Cell(covariate, term, each) for each in combinations or [(None,)]]
        indicators.append(Indicator(codes, cells))
    return indicators


def cell_masks(indicators: Sequence[Indicator]) -> Iterator[tuple[Cell, np.ndarray]]:
    for codes, cells in indicators:
        for code, cell in enumerate(cells):
            yield cell, codes == code


def dummy_column(block: Block, cell: Cell) -> ColumnView:
    """One cell's column, spelled out."""
    ((codes, cells),) = (
        each
        for each in block.indicators
        if each.cells[0].term == cell.term and each.cells[0].covariate == cell.covariate
    )
    mask = codes == cells.index(cell) if cell in cells else np.zeros(block.rows, bool)
    if not cell.covariate:
        return ColumnView(mask)
    covariate = block.views[cell.covariate - 1]
    keeps = mask | ~np.isfinite(covariate.high)  # a missing cell drops its row at every level
    low = None if covariate.low is None else np.where(keeps, covariate.low, 0)
    return covariate._replace(high=np.where(keeps, covariate.high, 0), low=low)
