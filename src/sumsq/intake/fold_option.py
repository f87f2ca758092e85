"""folds=: a count, the name of a column of labels, or the labels."""

from typing import Any

from sumsq.design.design import Design
from sumsq.design.folds import Folds
from sumsq.design.selection import Selection
from sumsq.intake.array_input import is_single
from sumsq.intake.column_options import Extras


def folds_of(design: Design, folds: Any, seed: int) -> Folds:
    """Labels are given for all the user's rows, whichever where= has chosen."""
    if is_single(folds) and not isinstance(folds, str):
        return Folds.random(design, folds, seed)
    whole, where = design.source, None
    if isinstance(whole, Selection):
        whole, where = whole.unfiltered, design.roles.where
    extras = Extras(whole)
    name = extras.name("folds=", folds)
    source = extras.source if where is None else Selection(extras.source, where)
    return Folds.labelled(Design(design.reader, source, design.threads), name)
