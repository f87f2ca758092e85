"""center(x), scale(x), and summaries such as mean(x): all of the rows that the fit uses."""

from fractions import Fraction

from sumsq.errors import SumsqError
from sumsq.formula.algebra import ONE, as_number, times, total
from sumsq.formula.function_registry import Abbreviation, Parameter, Statistic, is_flag, option
from sumsq.formula.spelling import spell
from sumsq.formula.tree import Call, Node, Number


def _centred(x: Node, mean: Fraction) -> Node:
    """The mean is taken off in two floats, since one may be coarse beside the spread of x."""
    high = Fraction(float(mean))
    return as_number(total(("+", x), ("-", Number(high)), ("-", Number(mean - high))))


class Center(Abbreviation):
    name = "center"
    aliases = ("centre",)

    def statistics(self, call: Call) -> tuple[Statistic, ...]:
        return ("mean",)

    def definition(self, call: Call) -> Node:
        (mean,) = call.learned or (Fraction(0),)
        return _centred(call.operands[0], mean)


class Scale(Abbreviation):
    name = "scale"
    parameters = (
        Parameter("x"),
        option(
            "center",
            accepts=lambda argument: argument is True,
            remedy="scale() always centres. Write I(x / sd(x)) to divide alone.",
        ),
        option("scale", is_flag),
    )
    is_rounded = True  # in the standard deviation

    def expression(self, call: Call) -> Node:
        return Call("center" if call.constant("scale") is False else "scale", call.operands)

    def statistics(self, call: Call) -> tuple[Statistic, ...]:
        return "mean", "sd"

    def definition(self, call: Call) -> Node:
        mean, sd = call.learned or (Fraction(0), Fraction(1))
        if float(sd) < 1e-300:
            raise SumsqError(
                f"{spell(call)} is undefined, since its values do not vary. Remove it."
            )
        return times(_centred(call.operands[0], mean), Number(Fraction(float(1 / sd))))


class Summary(Abbreviation):
    """One number, the same in every row. Missing cells are always left out of it."""

    def __init__(self, name: str, statistic: Statistic | None = None) -> None:
        self.name, self._statistic, self.is_rounded = name, statistic, statistic != "mean"
        probability = Parameter(
            "probs",
            is_constant=True,
            accepts=lambda p: isinstance(p, Fraction) and 0 <= p <= 1,
            is_spelled_bare=True,
            remedy="Give one probability, as in quantile(x, 0.9).",
        )
        remedy = "It summarises one column. To compare in each row, write pmin(x, y) or pmax(x, y)."
        self.parameters = (
            Parameter("x"),
            *([probability] if statistic is None else []),
            option("na.rm", lambda flag: flag is True, keyword_only=True, remedy=remedy),
        )

    def statistics(self, call: Call) -> tuple[Statistic, ...]:
        probability = call.constant("probs")
        if isinstance(probability, Fraction):
            return (float(probability),)
        assert self._statistic is not None
        return (self._statistic,)

    def definition(self, call: Call) -> Node:
        return Number(call.learned[0]) if call.learned else ONE


SUMMARIES = (
    Summary("mean", "mean"),
    Summary("sd", "sd"),
    Summary("median", 0.5),
    Summary("min", 0.0),
    Summary("max", 1.0),
    Summary("quantile"),
)
