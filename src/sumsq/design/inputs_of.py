"""Which of a model's columns hold the data's own values."""

from sumsq.design.spec import Spec
from sumsq.formula.tree import Name, Node


def input_columns(spec: Spec) -> list[int | None]:
    """For each coefficient, the first column that holds the same input; None if it is computed.

    x:g[b] holds the values of x, where it is not 0. An indicator is its own input.
    """
    inputs: list[int | None] = [None] * spec.formula.intercept
    main_effects: dict[Node, int] = {}
    for term, columns in zip(spec.formula.terms, spec.term_columns, strict=True):
        numeric = [factor.expression for factor in term if factor not in spec.levels]
        if len(numeric) > 1 or not all(isinstance(node, Name) for node in numeric):
            inputs += [None] * len(columns)
        elif numeric and numeric[0] in main_effects:
            inputs += [main_effects[numeric[0]]] * len(columns)
        else:
            inputs += columns
            if len(term) == len(numeric):
                main_effects[numeric[0]] = columns[0]
    return inputs
