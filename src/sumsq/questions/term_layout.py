"""A term's columns as products: a numeric column of each number, and a coding of each category."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sumsq.design.spec import Spec
from sumsq.formula import Factor, Node
from sumsq.formula.algebra import times, total
from sumsq.formula.contrasts import CONTRASTS
from sumsq.formula.function_registry import numeric_columns
from sumsq.formula.inputs import inputs_of
from sumsq.formula.tree import Name
from sumsq.linalg import PreciseMatrix


def coding_of(spec: Spec, factor: Factor, is_contrast: bool) -> np.ndarray:
    """The values of a category's columns, with a row for each level."""
    count = len(spec.levels[factor])
    if is_contrast and factor.contrasts:
        return CONTRASTS[factor.contrasts].matrix(count).astype(np.float64)
    return np.eye(count)[:, len(spec.baselines(factor)) if is_contrast else 0 :]


def columns_read(nodes: Sequence[Node]) -> dict[str, Name]:
    """The data's columns that these expressions use, by name."""
    return {each.column.name: each.column for node in nodes for each in inputs_of(node)}


class TermLayout(NamedTuple):
    products: list[Node]  # each multiplies one column from each of the term's numeric factors
    codings: dict[Factor, np.ndarray]
    places: np.ndarray  # among the model's columns: products × the categories' columns

    def weights(self, sums: PreciseMatrix, fixed: Mapping[Factor, np.ndarray]) -> PreciseMatrix:
        """The sums of the columns at `places`, from those of each product in each cell.

        The cells are those of the categories not `fixed`, which have these weights on their levels.
        """
        if not self.codings:
            return sums
        codings = [
            (fixed[f] @ each)[None] if f in fixed else each for f, each in self.codings.items()
        ]
        coding = PreciseMatrix.of(functools.reduce(np.kron, codings))
        return (sums.reshaped(len(sums) * len(self.products)) @ coding).reshaped(len(sums))


def term_layouts(spec: Spec) -> Iterator[TermLayout]:
    """A layout for each term that has columns, then one for any offsets, placed after them all."""
    for term, contrasts, columns in zip(
        spec.formula.terms, spec.contrasts, spec.term_columns, strict=False
    ):
        if not columns:
            continue
        pairs = zip(term, contrasts, strict=True)
        codings = {f: coding_of(spec, f, contrast) for f, contrast in pairs if f in spec.levels}
        numbers = {f: numeric_columns(f.expression) for f in term if f not in codings}
        widths = [codings[f].shape[1] if f in codings else len(numbers[f]) for f in term]
        places = np.reshape(columns, widths, order="F")  # R varies the first factor fastest
        places = places.transpose([term.index(f) for f in (*numbers, *codings)])
        products = [times(*nodes) for nodes in itertools.product(*numbers.values())]
        yield TermLayout(products, codings, places.reshape(len(products), -1))
    if offsets := spec.formula.offsets:
        added = total(*(("+", offset.expression) for offset in offsets))
        yield TermLayout([added], {}, np.array([[len(spec.names)]]))


def cell_numbers(
    codes: Sequence[np.ndarray], counts: Sequence[int]
) -> tuple[np.ndarray | None, int]:
    """A number for each row's combination of codes, the last varying fastest; and their count."""
    numbers = None
    for own, count in zip(codes, counts, strict=True):
        numbers = own.astype(np.intp, copy=False) if numbers is None else numbers * count + own
    return numbers, math.prod(counts)
