"""poly(x, 3): the raw powers x, x^2 and x^3, each a term."""

from collections.abc import Iterator
from fractions import Fraction

from sumsq.formula.function_registry import Parameter, TermFunction, is_whole
from sumsq.formula.spelling import factor_of
from sumsq.formula.tree import Call, Number, Power, Term


class Poly(TermFunction):
    name = "poly"
    parameters = (
        Parameter("x"),
        Parameter(
            "degree",
            is_constant=True,
            accepts=lambda degree: is_whole(degree) and degree >= 1,
            remedy="poly() takes one column, and needs a degree from 1 up: poly(x, 3).",
        ),
        Parameter(
            "raw",
            is_constant=True,
            keyword_only=True,
            required=False,
            accepts=lambda argument: argument is True,
            remedy="poly() gives raw powers, never orthogonal polynomials. Write poly(x, 3).",
        ),
    )

    def terms(self, call: Call) -> Iterator[Term]:
        (base,) = call.operands
        degree = call.constant("degree")
        assert isinstance(degree, Fraction)
        # One at a time, so that the parser can stop at the first power past the limit.
        yield (factor_of(base),)
        for exponent in range(2, int(degree) + 1):
            yield (factor_of(Power(base, Number(Fraction(exponent)))),)
