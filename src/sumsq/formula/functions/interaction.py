"""interaction(a, b): one category with a level for each combination, such as "north.2"."""

import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from sumsq.errors import SumsqError
from sumsq.formula.function_registry import (
    Classifier,
    Coded,
    Evaluates,
    Parameter,
    Value,
)
from sumsq.formula.spelling import spell
from sumsq.formula.tree import Call


class Interaction(Classifier):
    name = "interaction"
    parameters = (Parameter("a", is_category=True), Parameter("b", is_category=True, repeats=True))
    reads = "category"

    def classify(self, call: Call, evaluator: Evaluates[Value]) -> Coded:
        codes, levels = evaluator.coded(call.operands[0])
        for operand in call.operands[1:]:
            more_codes, more = evaluator.coded(operand)
            is_present = (codes >= 0) & (more_codes >= 0)
            pairs = codes[is_present].astype(np.int64) * len(more) + more_codes[is_present]
            codes = np.full(len(codes), -1)
            found, codes[is_present] = np.unique(pairs, return_inverse=True)
            levels = [f"{levels[k // len(more)]}.{more[k % len(more)]}" for k in found.tolist()]
        if len(set(levels)) < len(levels):
            raise SumsqError(f"Two cells of {spell(call)} have one name. Write C(a):C(b) instead.")
        return codes, levels

    def in_order(self, call: Call, levels: Iterable[str]) -> list[str]:
        """The first column varies fastest, as in R."""
        return sorted(levels, key=lambda level: list(map(_sort_key, reversed(level.split(".")))))


def _sort_key(part: str) -> tuple[Decimal, str]:
    """Words come first, and then whole numbers by their values."""
    return Decimal(part if re.fullmatch("-?[0-9]+", part) else "-Infinity"), part
