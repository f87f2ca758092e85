"""folds=: a count, the name of a column of labels, or the labels."""

from typing import Any

import numpy as np

from sumsq.design.design import Design
from sumsq.design.folds import Folds
from sumsq.intake.array_input import is_single
from sumsq.intake.column_options import Extras


def folds_of(design: Design, folds: Any, seed: int) -> Folds:
    if is_single(folds) and not isinstance(folds, str):
        return Folds.random(design, folds, seed)
    is_chosen = None if isinstance(folds, str) else design.source.selected()
    if is_chosen is not None and len(folds) == len(is_chosen):  # where= has left some rows out
        folds = np.asarray(folds)[is_chosen]
    extras = Extras(design.source)
    name = extras.name("folds=", folds)
    return Folds.labelled(Design(design.reader, extras.source, design.threads), name)
