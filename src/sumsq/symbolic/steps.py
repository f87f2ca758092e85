"""The steps of a derivation, as a document of headings, sentences and formulas."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sympy.polys.rings import PolyElement

from sumsq.document import plain_text
from sumsq.document.elements import DisplayMath, Document, Element, Heading, NamedMatrix, Paragraph
from sumsq.document.maths import (
    ELLIPSIS,
    Math,
    Quotient,
    Signs,
    UserText,
    bracketed,
    joined,
    product,
    raised,
    variable,
)
from sumsq.errors import counted, dropped_rows
from sumsq.formula.walk import factors_of, rounded_in
from sumsq.linalg import Weighting
from sumsq.symbolic import numerals
from sumsq.symbolic.calculus import Calculus, rational
from sumsq.symbolic.exercise import Exercise
from sumsq.symbolic.matrices import MatrixForm


class _Summand(NamedTuple):
    size: Math
    negative: bool = False


def steps_of(exercise: Exercise, calculus: Calculus, matrix: MatrixForm) -> Document:
    narrator = _Narrator(exercise, calculus, matrix)
    steps = {
        "The model": narrator.model,
        "The loss": narrator.loss,
        "The partial derivatives": narrator.derivatives,
        "The equations": narrator.equations,
        "The solution": narrator.solution,
        "The same in matrix form": narrator.matrices,
    }
    elements: list[Element] = []
    for count, (title, step) in enumerate(steps.items(), 1):
        elements += [Heading(f"{count}. {title}"), *step()]
    if any(map(_has_cut_number, elements)):
        elements.append(Paragraph(f"Digits are left out at {ELLIPSIS} for display only."))
    return Document("derivation", elements)


class _Narrator:
    def __init__(self, exercise: Exercise, calculus: Calculus, matrix: MatrixForm) -> None:
        self.exercise = exercise
        self.calculus = calculus
        self.matrix = matrix
        self.formula = exercise.spec.formula
        self.first_slope = 1 if self.formula.intercept else 0
        self.unknowns = [variable(name) for name in exercise.unknowns]
        self.response = UserText(self.formula.response.label)
        self.weighted = exercise.roles.weights is not None
        # The mean's 1/n stays outside the brackets, so that the same sums show in every step.
        self.divisor = rational(exercise.weight_sum)
        self.mean_factor = numerals.reciprocal(self.divisor)

    def model(self) -> Iterator[Element]:
        exercise = self.exercise
        spec = exercise.spec
        yield DisplayMath([self.response, Signs("≈"), *_sum(self._prediction())])
        roles = [f"{exercise.unknowns[0]} is the intercept"] if self.formula.intercept else []
        slopes = list(zip(exercise.unknowns, spec.names, strict=True))[self.first_slope :]
        roles += [f"{name} multiplies {column}" for name, column in slopes]
        sentences = [f"Here {_with_and(roles)}."]
        if spec.levels:
            sentences.append("A level in square brackets is 1 in its own rows and 0 in the rest.")
        if spec.times:
            sentences.append(f"Times in {_with_and(spec.times)} count days since 1970-01-01 UTC.")
        if any(any(rounded_in(factor.expression)) for factor in factors_of(self.formula)):
            sentences.append("Functions and roots are rounded to float64; all else is exact.")
        if exercise.dropped:
            sentences.append(dropped_rows(exercise.dropped))
        yield Paragraph(" ".join(sentences))

    def loss(self) -> Iterator[Element]:
        exercise = self.exercise
        sentences = [f"The loss L is the mean squared error over {counted(exercise.nobs, 'row')}."]
        subtracted = [_Summand(term.size, negative=True) for term in self._prediction()]
        error = bracketed(_sum([_Summand(self.response), *subtracted]))
        error[-1] = raised(error[-1], "2")
        squares: list[Math] = [Signs("Σ")]
        if self.weighted:
            sentences.append(f"{self._weights()} The mean divides by the sum of the weights.")
            squares.append(product(UserText("weight"), Signs("×")))
        squares += error
        if exercise.ridge and (slopes := self.unknowns[self.first_slope :]):
            sentences.append("The ridge adds a penalty on each squared slope.")
            ridge = numerals.number(exercise.ridge)
            penalty = [joined("+ ", product(ridge, raised(slope, "2"))) for slope in slopes]
            squares = bracketed(squares + penalty)
        yield Paragraph(" ".join(sentences))
        yield DisplayMath([Signs("L ="), product(self.mean_factor, squares[0]), *squares[1:]])
        yield Paragraph("Multiply out the square, and add up each term over the rows:")
        yield DisplayMath([Signs("L ="), *self._averaged(self.calculus.loss)])

    def derivatives(self) -> Iterator[Element]:
        yield Paragraph("Differentiate L by each unknown in turn, holding the others fixed:")
        for name, partial in zip(self.unknowns, self.calculus.gradient, strict=True):
            yield DisplayMath([_derivative_by(name), Signs("="), *self._averaged(partial)])

    def equations(self) -> Iterator[Element]:
        yield Paragraph(
            "L is a sum of squares, so it is least where every derivative is 0. Set each to 0, "
            "drop the fraction in front, halve, and move the constant to the right:"
        )
        for partial in self.calculus.gradient:
            halved = partial * self.divisor / 2
            right = numerals.number(-halved.const())
            yield DisplayMath([*_polynomial(halved - halved.const()), joined("= ", right)])

    def solution(self) -> Iterator[Element]:
        calculus = self.calculus
        if self.exercise.aliased:
            yield from self._many_solutions()
        values = [value.const() for value in calculus.solution]
        for name, value in zip(self.unknowns, values, strict=True):
            yield DisplayMath([name, *numerals.answer(value)])
        yield Paragraph("So the fitted model is")
        fitted = [_Summand(numerals.decimal(abs(value)), negative=value < 0) for value in values]
        terms = self._times_columns(fitted)
        yield DisplayMath([self.response, Signs("≈"), *_sum(terms)])
        penalty = ", with its penalty," if self.exercise.ridge else ""
        yield Paragraph(f"and the least loss{penalty} is")
        yield DisplayMath([Signs("L"), *numerals.answer(calculus.least_loss)])

    def matrices(self) -> Iterator[Element]:
        matrix = self.matrix
        transposed = raised("X", "T")
        if self.weighted:
            transposed = joined(transposed, "W")
        left, right = joined(transposed, "X"), joined(transposed, "y")
        if self.exercise.ridge:
            left = joined(left, " + R")
        yield Paragraph(self._matrix_legend())
        grouped = joined("(", left, ")")
        factor = grouped if self.exercise.ridge else left
        yield DisplayMath([product(factor, Signs("θ")), joined("= ", right)])
        yield numerals.named_matrix(left, matrix.XtX)
        yield numerals.named_matrix(right, matrix.Xty)
        if matrix.invertible:
            yield Paragraph("Invert the matrix, and multiply:")
        else:
            yield Paragraph(
                "The columns are collinear, so the inverse does not exist. The pseudo-inverse, "
                "written with a +, takes its place and picks the shortest solution:"
            )
        inverse = raised(grouped, "−1" if matrix.invertible else "+")
        yield numerals.named_matrix(inverse, matrix.inverse)
        answers = [[numerals.matrix_answer(value)] for value in matrix.solution]
        yield NamedMatrix(joined("θ = ", product(inverse, right)), answers)
        yield Paragraph(f"Both routes give the same {_with_and(self.exercise.unknowns)}.")

    def _matrix_legend(self) -> str:
        exercise = self.exercise
        columns = list(exercise.spec.names)
        if self.formula.intercept:
            columns[0] = "ones"
        response = " − ".join(
            [self.formula.response.label, *(_grouped(each.label) for each in self.formula.offsets)]
        )
        parts = [
            f"the columns of X be {_with_and(columns)}",
            f"y hold {response}",
            f"θ hold {_with_and(exercise.unknowns)}",
        ]
        if self.weighted:
            parts.append("W have the weights on its diagonal")
        if exercise.ridge:
            parts.append("R have the ridge on its diagonal, once for each slope")
        return f"Let {'; let '.join(parts)}. Then the equations of step 4 are"

    def _many_solutions(self) -> Iterator[Element]:
        exercise = self.exercise
        names = exercise.spec.names
        causes = [
            f"{names[j]} is a linear combination of {_with_and([names[k] for k in others])}"
            if others
            else f"{names[j]} is 0 in every row"
            for j, others in exercise.aliased.items()
        ]
        sentences = [f"The equations have many solutions, because {'; '.join(causes)}."]
        if exercise.snapped:
            sentences.append(
                "That holds within the rounding of the data, and every step takes it as exact."
            )
        free = _with_and([exercise.unknowns[j] for j in exercise.aliased])
        sentences.append(f"Choose {free} freely, and the rest follow:")
        yield Paragraph(" ".join(sentences))
        for j, value in enumerate(self.calculus.general):
            if j not in exercise.aliased:
                yield DisplayMath([self.unknowns[j], Signs("="), *_polynomial(value)])
        yield Paragraph("The shortest solution, whose squares have the least sum, is")

    def _weights(self) -> str:
        roles = self.exercise.roles
        given = str(roles.weights).removesuffix("=")
        if roles.weighting is Weighting.ERRORS:
            return f"Each row is weighted by 1/{_grouped(given)}²."
        return f"Each row is weighted by {'the weights given' if given == 'weights' else given}."

    def _prediction(self) -> list[_Summand]:
        return self._times_columns([_Summand(unknown) for unknown in self.unknowns])

    def _times_columns(self, coefficients: Sequence[_Summand]) -> list[_Summand]:
        """The terms of the model: each coefficient times its column, and then the offsets."""
        terms = list(coefficients)
        for j in range(self.first_slope, len(terms)):
            column = UserText(_grouped(self.exercise.spec.names[j]))
            terms[j] = _Summand(joined(terms[j].size, "·", column), terms[j].negative)
        return terms + [_Summand(UserText(_grouped(each.label))) for each in self.formula.offsets]

    def _averaged(self, polynomial: PolyElement) -> list[Math]:
        first, *rest = bracketed(_polynomial(polynomial * self.divisor))
        return [product(self.mean_factor, first), *rest]


def _polynomial(polynomial: PolyElement) -> list[Math]:
    terms, unknowns = [], [variable(each.name) for each in polynomial.ring.symbols]
    for powers, coefficient in polynomial.terms("grlex"):
        factors = [
            name if power == 1 else raised(name, str(power))
            for name, power in zip(unknowns, powers, strict=True)
            if power
        ]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, numerals.number(abs(coefficient)))
        terms.append(_Summand(product(*factors), negative=coefficient < 0))
    return _sum(terms)


def gradient_lines(exercise: Exercise, calculus: Calculus) -> list[Element]:
    """Each partial derivative, multiplied out."""
    return [
        DisplayMath([_derivative_by(variable(name)), Signs("="), *_polynomial(partial)])
        for name, partial in zip(exercise.unknowns, calculus.gradient, strict=True)
    ]


def _derivative_by(unknown: Math) -> Math:
    return Quotient(Signs("∂L"), joined("∂", unknown))


def _sum(terms: Sequence[_Summand]) -> list[Math]:
    """One piece for each term, with its sign."""
    if not terms:
        return [Signs("0")]
    first, *others = terms
    pieces = [joined("−", first.size) if first.negative else first.size]
    return pieces + [joined("− " if term.negative else "+ ", term.size) for term in others]


def _has_cut_number(element: Element) -> bool:
    match element:
        case DisplayMath(pieces):
            shown = pieces
        case NamedMatrix(rows=rows):
            shown = [cell for row in rows for cell in row]
        case _:
            return False
    return any(ELLIPSIS in plain_text.notation(math) for math in shown)


def _grouped(label: str) -> str:
    """A column's label, in brackets if it could be read as several terms."""
    outside_brackets = re.sub(r"\(.*?\)|\[.*?\]", "", label)
    return f"({label})" if re.search(r"[\s+-]", outside_brackets) else label


def _with_and(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
