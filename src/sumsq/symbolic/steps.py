"""The story of a derivation, as headings, sentences and formulas that any medium can set."""

import re
from collections.abc import Iterator, Sequence

from sympy.polys.rings import PolyElement

from sumsq.errors import counted, dropped_rows
from sumsq.formula.walk import factors_of, rounded_in
from sumsq.kernels.layout import ERRORS
from sumsq.symbolic import numerals
from sumsq.symbolic.calculus import Calculus, rational
from sumsq.symbolic.matrices import MatrixForm
from sumsq.symbolic.notation import (
    ELLIPSIS,
    Block,
    Grid,
    Heading,
    Line,
    Math,
    Prose,
    bracketed,
    joined,
    over,
    product,
    raised,
    signs,
    total,
    unknown,
    words,
)
from sumsq.symbolic.problem import Problem


def steps_of(problem: Problem, calculus: Calculus, matrix: MatrixForm) -> list[Block]:
    story = _Story(problem, calculus, matrix)
    steps = {
        "The model": story.model,
        "The loss": story.loss,
        "The partial derivatives": story.derivatives,
        "The equations": story.equations,
        "The solution": story.solution,
        "The same in matrix form": story.matrices,
    }
    blocks: list[Block] = []
    for count, (title, step) in enumerate(steps.items(), 1):
        blocks += [Heading(f"{count}. {title}"), *step()]
    if any(ELLIPSIS in each.text for block in blocks for each in _maths(block)):
        blocks.append(Prose(f"Digits are left out at {ELLIPSIS} for display only."))
    return blocks


class _Story:
    def __init__(self, problem: Problem, calculus: Calculus, matrix: MatrixForm) -> None:
        self.problem, self.calculus, self.matrix = problem, calculus, matrix
        self.formula = problem.spec.formula
        self.intercept = int(self.formula.intercept)
        self.unknowns = [unknown(name) for name in problem.unknowns]
        self.response = words(self.formula.response.label)
        self.weighted = problem.roles.weights is not None
        # It stays outside the brackets, so that the same sums show in every step.
        self.divisor = rational(problem.weight_sum)
        self.mean = numerals.reciprocal(self.divisor)

    def model(self) -> Iterator[Block]:
        problem, spec = self.problem, self.problem.spec
        yield Line([self.response, signs("≈"), *total(self._prediction())])
        roles = [f"{problem.unknowns[0]} is the intercept"] * self.intercept
        slopes = list(zip(problem.unknowns, spec.names, strict=True))[self.intercept :]
        roles += [f"{name} multiplies {column}" for name, column in slopes]
        sentences = [f"Here {_in_a_row(roles)}."]
        if spec.levels:
            sentences.append("A level in square brackets is 1 in its own rows and 0 in the rest.")
        if spec.times:
            sentences.append(f"Times in {_in_a_row(spec.times)} count days since 1970-01-01 UTC.")
        if any(any(rounded_in(factor.expression)) for factor in factors_of(self.formula)):
            sentences.append("Functions and roots are rounded to float64; all else is exact.")
        if problem.dropped:
            sentences.append(dropped_rows(problem.dropped))
        yield Prose(" ".join(sentences))

    def loss(self) -> Iterator[Block]:
        problem = self.problem
        sentences = [f"The loss L is the mean squared error over {counted(problem.nobs, 'row')}."]
        error = total([(False, self.response), *((True, term) for _, term in self._prediction())])
        *squares, last = bracketed(error)
        squares = [signs("Σ"), *[product(words("weight"), signs("×"))] * self.weighted, *squares]
        squares.append(raised(last, "2"))
        if self.weighted:
            sentences.append(f"{self._weights()} The mean divides by the sum of the weights.")
        if problem.ridge and (slopes := self.unknowns[self.intercept :]):
            sentences.append("The ridge adds a penalty on each squared slope.")
            ridge = numerals.number(problem.ridge)
            penalty = [joined("+ ", product(ridge, raised(slope, "2"))) for slope in slopes]
            squares = bracketed(squares + penalty)
        yield Prose(" ".join(sentences))
        yield Line([signs("L ="), product(self.mean, squares[0]), *squares[1:]])
        yield Prose("Multiply out the square, and add up each term over the rows:")
        yield Line([signs("L ="), *self._averaged(self.calculus.loss)])

    def derivatives(self) -> Iterator[Block]:
        yield Prose("Differentiate L by each unknown in turn, holding the others fixed:")
        for name, partial in zip(self.unknowns, self.calculus.gradient, strict=True):
            yield Line([over(signs("∂L"), joined("∂", name)), signs("="), *self._averaged(partial)])

    def equations(self) -> Iterator[Block]:
        yield Prose(
            "L is a sum of squares, so it is least where every derivative is 0. Set each to 0, "
            "drop the fraction in front, halve, and move the constant to the right:"
        )
        for partial in self.calculus.gradient:
            zero = partial * self.divisor / 2
            right = numerals.number(-zero.const())
            yield Line([*self._polynomial(zero - zero.const()), joined("= ", right)])

    def solution(self) -> Iterator[Block]:
        calculus = self.calculus
        if self.problem.aliased:
            yield from self._many_solutions()
        values = [value.const() for value in calculus.solution]
        for name, value in zip(self.unknowns, values, strict=True):
            yield Line([name, *numerals.answer(value)])
        yield Prose("So the fitted model is")
        sizes = [numerals.decimal(abs(value)) for value in values]
        terms = self._prediction(sizes, [value < 0 for value in values])
        yield Line([self.response, signs("≈"), *total(terms)])
        penalty = ", with its penalty," if self.problem.ridge else ""
        yield Prose(f"and the least loss{penalty} is")
        yield Line([signs("L"), *numerals.answer(calculus.least)])

    def matrices(self) -> Iterator[Block]:
        matrix, transposed = self.matrix, joined(raised("X", "T"), "W" * self.weighted)
        left, right = joined(transposed, "X"), joined(transposed, "y")
        if self.problem.ridge:
            left = joined(left, " + R")
        yield Prose(self._matrix_legend())
        grouped = joined("(", left, ")")
        factor = grouped if self.problem.ridge else left
        yield Line([product(factor, signs("θ")), joined("= ", right)])
        yield numerals.grid(left, matrix.XtX)
        yield numerals.grid(right, matrix.Xty)
        if matrix.invertible:
            yield Prose("Invert the matrix, and multiply:")
        else:
            yield Prose(
                "The columns are collinear, so the inverse does not exist. The pseudo-inverse, "
                "written with a +, takes its place and picks the shortest solution:"
            )
        inverse = raised(grouped, "−1" if matrix.invertible else "+")
        yield numerals.grid(inverse, matrix.inverse)
        answers = [[numerals.cell(value)] for value in matrix.solution]
        yield Grid(joined("θ = ", product(inverse, right)), answers)
        yield Prose(f"Both routes give the same {_in_a_row(self.problem.unknowns)}.")

    def _matrix_legend(self) -> str:
        problem = self.problem
        columns = ["ones"] * self.intercept + problem.spec.names[self.intercept :]
        response = " − ".join(
            [self.formula.response.label, *(_grouped(each.label) for each in self.formula.offsets)]
        )
        parts = [
            f"the columns of X be {_in_a_row(columns)}",
            f"y hold {response}",
            f"θ hold {_in_a_row(problem.unknowns)}",
            *["W have the weights on its diagonal"] * self.weighted,
            *["R have the ridge on its diagonal, once for each slope"] * bool(problem.ridge),
        ]
        return f"Let {'; let '.join(parts)}. Then the equations of step 4 are"

    def _many_solutions(self) -> Iterator[Block]:
        problem, names = self.problem, self.problem.spec.names
        causes = [
            f"{names[j]} is a linear combination of {_in_a_row([names[k] for k in others])}"
            if others
            else f"{names[j]} is 0 in every row"
            for j, others in problem.aliased.items()
        ]
        rounding = " That holds within the rounding of the data, and every step takes it as exact."
        free = _in_a_row([problem.unknowns[j] for j in problem.aliased])
        yield Prose(
            f"The equations have many solutions, because {'; '.join(causes)}."
            f"{rounding * problem.snapped} Choose {free} freely, and the rest follow:"
        )
        for j, value in enumerate(self.calculus.general):
            if j not in problem.aliased:
                yield Line([self.unknowns[j], signs("="), *self._polynomial(value)])
        yield Prose("The shortest solution, whose squares have the least sum, is")

    def _weights(self) -> str:
        roles = self.problem.roles
        given = str(roles.weights).removesuffix("=")
        if roles.weighting == ERRORS:
            return f"Each row is weighted by 1/{_grouped(given)}²."
        return f"Each row is weighted by {'the weights given' if given == 'weights' else given}."

    def _prediction(
        self, factors: Sequence[Math] = (), negative: Sequence[bool] = ()
    ) -> list[tuple[bool, Math]]:
        """The signed terms of the model, with the unknowns or with `factors` in their place."""
        terms = []
        for j, factor in enumerate(factors or self.unknowns):
            if j >= self.intercept:
                factor = joined(factor, "·", words(_grouped(self.problem.spec.names[j])))
            terms.append((bool(negative and negative[j]), factor))
        return terms + [(False, words(_grouped(each.label))) for each in self.formula.offsets]

    def _averaged(self, polynomial: PolyElement) -> list[Math]:
        first, *rest = bracketed(self._polynomial(polynomial * self.divisor))
        return [product(self.mean, first), *rest]

    def _polynomial(self, polynomial: PolyElement) -> list[Math]:
        terms = []
        for powers, coefficient in polynomial.terms("grlex"):
            factors = [
                name if power == 1 else raised(name, str(power))
                for name, power in zip(self.unknowns, powers, strict=True)
                if power
            ]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, numerals.number(abs(coefficient)))
            terms.append((coefficient < 0, product(*factors)))
        return total(terms)


def _maths(block: Block) -> Sequence[Math]:
    if isinstance(block, Grid):
        return [cell for row in block.rows for cell in row]
    return block.pieces if isinstance(block, Line) else ()


def _grouped(label: str) -> str:
    """A column's label, in brackets if it could be read as several terms."""
    return f"({label})" if re.search(r"[\s+-]", re.sub(r"\(.*?\)|\[.*?\]", "", label)) else label


def _in_a_row(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
