"""Which columns a model reads, and in which rows it then lacks a value."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from sumsq.design.columns import as_wanted, column_in, inputs_absent, with_leading
from sumsq.design.evaluation import Evaluator
from sumsq.design.roles import Roles
from sumsq.formula import spell
from sumsq.formula.inputs import Input, bare_column, inputs_of
from sumsq.formula.rewriting import learning_calls
from sumsq.formula.tree import Factor, Formula, Lagged, Name, Node
from sumsq.formula.walk import factors_of, term_factors
from sumsq.sources.base import Batch, Use, Wanted
from sumsq.sources.batches import absent


class Needs:
    def __init__(
        self, formula: Formula, roles: Roles, use_of: Callable[[Factor, bool], Use]
    ) -> None:
        """`use_of` says how to read a bare column, given whether arithmetic has it too."""
        self._formula, self._roles = formula, roles
        bare = {f: name for f in term_factors(formula) if (name := bare_column(f.expression))}
        self.computed = [factor for factor in term_factors(formula) if factor not in bare]
        self.computed_categories = [factor for factor in self.computed if factor.category]
        others = (formula.response, *formula.offsets)
        nodes = [factor.expression for factor in (*others, *self.computed, *formula.slopes)]
        inputs = [each for node in nodes for each in inputs_of(node)]
        for response in formula.responses:  # each of which drops rows from its own fit alone
            inputs += inputs_of(response.expression, is_required=False)
        # The formula's columns as batches name them, each with its name in the data.
        self.columns = {
            name.name: _unlagged(name)
            for name in (*bare.values(), *(each.column for each in inputs))
        }

        if roles.weights is not None:
            nodes.append(roles.weights_from or Name(roles.weights))
            inputs += inputs_of(nodes[-1])
        if roles.order is not None:
            inputs.append(Input(Name(roles.order), "number", is_required=True))
        leading = {each.column for each in inputs if each.read_as == "leading"}
        numeric = leading | {each.column for each in inputs if each.read_as == "number"}
        self.sources: dict[Factor, Wanted] = {}
        for factor, name in bare.items():
            use = use_of(factor, name in numeric)
            self.sources[factor] = (
                name.name,
                Use.LEADING if use is Use.NUMBER and name in leading else use,
            )

        required = [as_wanted(each) for each in inputs if each.is_required]
        required += self.sources.values()
        required += [(name, Use.LABEL) for name in (*formula.effect_columns, *roles.labels)]
        self.required = with_leading(required)
        # Those such as ifelse(is.na(x), 0, x), which are not missing wherever an input is.
        self._filling = [node for node in nodes if not all(e.is_required for e in inputs_of(node))]
        self.of_whole_model = None
        wanted = [*self.required, *map(as_wanted, inputs)]
        if whole := roles.rows_of:
            self.of_whole_model = Needs(whole, Roles(), partial(Needs.usual_use, whole))
            wanted += self.of_whole_model.wanted
        self.wanted: tuple[Wanted, ...] = with_leading(wanted)

    @staticmethod
    def usual_use(formula: Formula, factor: Factor, numeric: bool) -> Use:
        if factor.category:
            return Use.CATEGORY
        if factor in formula.categories:
            return Use.LABEL
        return Use.NUMBER if numeric or factor in (formula.booleans or ()) else Use.AUTO

    @cached_property
    def expressions(self) -> list[Node]:
        """All of the model's, with those of its weights and of any model that it is a stage of."""
        nodes = [factor.expression for factor in dict.fromkeys(factors_of(self._formula))]
        nodes += [self._roles.weights_from] if self._roles.weights_from else []
        return nodes + (self.of_whole_model.expressions if self.of_whole_model else [])

    @cached_property
    def lags(self) -> list[Lagged]:
        nodes = self.expressions + ([self._roles.where] if self._roles.where else [])
        nodes += [call.operands[0] for call in learning_calls(nodes)]
        columns = (each.column for node in nodes for each in inputs_of(node))
        return list(dict.fromkeys(each for each in columns if isinstance(each, Lagged)))

    @cached_property
    def to_learn(self) -> list[str]:
        """What needs a pass of its own before the fit: calls such as scale(x), and contrasts."""
        nodes = self.expressions + ([self._roles.where] if self._roles.where else [])
        calls = [spell(call) for call in learning_calls(nodes) if not call.learned]
        factors = (f for f in term_factors(self._formula) if f.contrasts and not f.levels)
        return calls + [f"C({factor.label}, {factor.contrasts})" for factor in factors]

    def gaps(self, batch: Batch) -> Iterator[tuple[str, np.ndarray | bool]]:
        """Each column or expression that can drop a row, and the rows where it is missing."""
        for wanted in self.required:
            yield wanted[0], absent(column_in(batch, wanted))
        evaluator, categories = Evaluator(batch), [f.expression for f in self.computed_categories]
        with np.errstate(all="ignore"):
            masks = [(node, evaluator.coded(node)[0] < 0) for node in categories]
            masks += [
                (node, np.isnan(evaluator.value(node)) & inputs_absent(batch, [node]))
                for node in self._filling
                if node not in categories
            ]
        yield from ((spell(node), mask) for node, mask in masks)
        if self.of_whole_model:
            yield from self.of_whole_model.gaps(batch)


def _unlagged(name: Name) -> str:
    return name.column if isinstance(name, Lagged) else name.name
