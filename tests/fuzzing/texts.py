"""Random formulas, conditions and hypotheses: by their grammar, and then with tokens changed."""

from sumsq.formula.function_registry import FUNCTIONS
from sumsq.formula.tokens import TOKEN, quoted_if_needed
from sumsq.limits import FORMULA_CHARACTERS

_NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "10"]
_EXTREMES = ["64", "65", "-64", "499", "4999", "2022", "1e15", "1e19", "1e154"]
_EXTREMES += ["1e308", "-1e308", "1e-308", "1e999", "1/3", "Inf"]
_EXTREMES += ["9" * 300, "9" * 5000, "1." + "0" * 200 + "1", str(2**63), "TRUE", "pi"]
_TEXTS = ["a", "b", "low", "", "1 mg", "2022-03-27", "2022-03-27T02:30+01:00", "2022-13-01", "٣"]
_TEXTS += ["0001-01-01T00:00+14:00", "9999-12-31T23:59-14:00", "nan", "1e999", "\ud800", "{0}%s"]
_COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
_SIGNS = [*"+-*/^:|~()[],=.!&`'\"\\$#\n\0", "%%", "%/%", "%in%", "**", "not", "in", "c(", "::"]
_SIGNS += ["²", "٣", "\u202e", "\u0301", "\ud800", "\xa0", "−", "😀", "İ"]
_NESTS = ["(@)", "-(@)", "(!@)", "1/(@)", "(0 < @ < 9)", "pmin(@, 1)", "2^(@)", "ifelse(@, 1, 2)"]
_FUNCTIONS = list({each.name: each for each in FUNCTIONS.values()}.values())


class Grammar:
    """`names` are those of the columns, or of the coefficients."""

    def __init__(self, random, names):
        self._random, self._names = random, list(map(quoted_if_needed, names))

    def _one_of(self, *makers):
        return self._random.choice(makers)()

    def _several(self, make, signs, most=3):
        text = make()
        for _ in range(self._random.randrange(most)):
            text += self._random.choice(signs) + make()
        return text

    def name(self):
        return self._random.choice(self._names[: self._random.choice([4, None])])

    def number(self):
        return self._random.choice(_NUMBERS if self._random.random() < 0.7 else _EXTREMES)

    def text(self):
        return f'"{self._random.choice(_TEXTS)}"'

    def constant(self):
        return self._one_of(
            self.number,
            self.number,
            self.text,
            lambda: self._random.choice(["TRUE", "FALSE", "Sum", "Helmert", "Poly"]),
            lambda: f"c({self._several(self.number, [', '], 4)})",
            lambda: f"c({self._several(self.text, [', '])})",
            lambda: f"{self.number()}:{self.number()}",
            lambda: f"seq({self._several(self.number, [', '])})",
        )

    def call(self, depth):
        """Functions with options, or with several arguments, are chosen more often."""
        weights = [len(each.parameters) + 0.1 for each in _FUNCTIONS]
        (function,) = self._random.choices(_FUNCTIONS, weights)
        arguments = []
        for each in function.parameters:
            if each.required or self._random.random() < 0.25:
                is_constant = each.is_constant
                value = self.constant() if is_constant else self.arithmetic(depth - 1)
                arguments.append(f"{each.name}={value}" if is_constant else value)
        return f"{function.name}({', '.join(arguments)})"

    def arithmetic(self, depth=3):
        if depth <= 0 or self._random.random() < 0.4:
            return self.name() if self._random.random() < 0.8 else self.number()

        def inner():
            return self.arithmetic(depth - 1)

        return self._one_of(
            lambda: self.call(depth),
            lambda: self.call(depth),
            lambda: self._several(inner, [" + ", " - ", " * ", " / "], 4),
            lambda: f"({inner()}){self._random.choice(['^', ' %% ', ' %/% ', '*'])}{self.number()}",
            lambda: f"({inner()})^({inner()})",
            lambda: f"({self.condition(depth - 1)})",
        )

    def condition(self, depth=2):
        left, sign = self.arithmetic(depth), self._random.choice(_COMPARISONS)
        return self._one_of(
            lambda: f"{left} {sign} {self.arithmetic(depth)}",
            lambda: f"{left} {sign} {self.number()}",
            lambda: f"{left} {sign} {self.text()}",
            lambda: f"{left} %in% {self.constant()}",
            lambda: f"!is.na({left})",
            lambda: f"{left} {self._random.choice('&|')} {self.condition(depth - 1)}",
        )

    def term(self):
        return self._one_of(
            self.name,
            self.name,
            lambda: self.call(2),
            lambda: self.call(2),
            lambda: f"I({self.arithmetic()})",
            lambda: f"({self._several(self.name, [' + '])})^{self.number()}",
        )

    def terms(self):
        return self._several(self.term, [" + ", " + ", ":", " * ", " - ", " + 0 + "], 2)

    def formula(self):
        chance = self._random.random
        text = f"{'y' if chance() < 0.9 else self.arithmetic(2)} ~ {self.terms()}"
        if chance() < 0.15:
            text += f" | {self._several(self.name, [' + ', '^'])}"
            text += f"[{self.term()}]" if chance() < 0.4 else ""
        return f"{text} | {self.term()} ~ {self.terms()}" if chance() < 0.1 else text

    def hypothesis(self):
        def multiple():
            return self._several(self.number, ["*", "/"], 2) + "*" + self.name()

        def side():
            return self._one_of(self.name, self.number, lambda: self._several(multiple, "+-"))

        return self._several(side, [" = ", " = ", ", "], 4)


def mutated(random, text):
    """With a few tokens dropped, added, repeated or nested."""
    tokens = [match[0] for match in TOKEN.finditer(text)]
    for _ in range(random.randint(1, 2)):
        start = random.randrange(len(tokens) + 1)
        span = slice(start, start + random.choice([1, 1, 2, 2, 3, 4]))
        part, times = tokens[span], random.choice([2, 2, 12, 24, 48, 51, 400, 3000])
        opening, closing = random.choice([*_NESTS, f"{random.choice(_FUNCTIONS).name}(@)"]).split(
            "@"
        )
        sign, operand = random.choice("+*/^:&<,"), "".join(part[:1])[:50]
        chain = sign.join([random.choice([operand, f"sin({operand})"])] * times)
        tokens[span] = random.choice(
            [
                [],
                [random.choice(_SIGNS), *part],
                [random.choice(_EXTREMES)],
                [" ".join(part * times)],
                [opening * times, operand, closing * times, *part[1:]],
                [chain, *part[1:]],
                [f"pmax({chain})" if sign == "," else f"I({chain})", *part[1:]],
            ]
        )
    return random.choice([" ", " ", ""]).join(tokens)[: 2 * FORMULA_CHARACTERS]
