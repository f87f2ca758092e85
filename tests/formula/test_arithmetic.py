"""Random arithmetic, against Python's own reading of the same text."""

import math
import operator
import random

import pytest

from sumsq.errors import SumsqError
from sumsq.formula import columns_of, formula_text, names_in, parse_equation, parse_formula, spell
from sumsq.formula.tree import Call, Name, Number, Power, Sum

VALUES = {"a": 1.25, "b": 0.7, "c": 2.3}
FUNCTIONS = {"sin": math.sin, "cos": math.cos}
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def random_text(draw, depth):
    if not depth:
        return draw.choice([*VALUES, *VALUES, "2.", "3.0", ".3", "1.5e-1"])
    shape = draw.choice(
        ["@+@", "@ - @", "@*@", "@ / @", "(@)", "-@", "sin(@)", "(@)**2.", "c**-(@)"]
    )
    return shape.replace("@", "{}").format(
        *(random_text(draw, draw.randrange(depth)) for _ in "ab")
    )


def value_of(node):
    match node:
        case Name():
            return VALUES[node.name]
        case Number():
            return float(node.value)
        case Call():
            return FUNCTIONS[node.function](*map(value_of, node.operands))
        case Power():
            return value_of(node.base) ** value_of(node.exponent)
    total = 0 if isinstance(node, Sum) else 1
    for sign, operand in node.parts:
        total = OPERATIONS[sign](total, value_of(operand))
    return total


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_means_what_it_does_in_python_and_spells_back(seed):
    draw = random.Random(seed)
    for _ in range(300):
        text = random_text(draw, 6)
        try:
            expected = eval(text, VALUES | FUNCTIONS)
        except ArithmeticError:
            continue
        _, node = parse_equation(f"y = {text}")
        assert value_of(node) == pytest.approx(expected, rel=1e-9, abs=1e-9), text
        assert parse_equation(f"y = {spell(node)}")[1] == node, text
        if names_in(node):
            formula = parse_formula(f"y + {text} ~ g:I({text}) + I({text}) + offset({text})", None)
            assert parse_formula(formula_text(formula), columns_of(formula)) == formula, text


def test_equations():
    left, right = parse_equation("`the y` = a*x**2 + b*np.sin(x) + c")
    assert (spell(left), spell(right)) == ("the y", "a * x^2 + b * sin(x) + c")
    assert names_in(right) == ("a", "x", "b", "c")
    for broken in ("y", "y = a = b", "y = 2x", "y ~ x"):
        with pytest.raises(SumsqError):
            parse_equation(broken)
