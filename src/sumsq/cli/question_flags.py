"""The flags of `sumsq fit` that put a question to the fit, and the tables that answer them."""

import re
from typing import Any, NamedTuple

import click

from sumsq.cli.shared_flags import count_or_column, number_or_text, together
from sumsq.errors import SumsqError
from sumsq.results.fit import Fit
from sumsq.views.tables import label_text

question_options = together(
    click.option(
        "--anova", type=click.IntRange(1, 3), metavar="1|2|3", help="Add an analysis of variance."
    ),
    click.option(
        "--test",
        multiple=True,
        metavar="HYPOTHESIS",
        help='Add a test, such as "a = b", or of a term.',
    ),
    click.option(
        "--estimate", multiple=True, metavar="EXPR", help='Add an estimate, such as "a / b".'
    ),
    click.option(
        "--means", metavar="COL", help='Add marginal means: "g", or "g | h" within each h.'
    ),
    click.option("--pairs", metavar="COL", help="Add their pairwise differences."),
    click.option(
        "--adjust",
        type=click.Choice(["tukey", "holm", "bonferroni", "none"]),
        help="For --pairs; tukey by default.",
    ),
    click.option(
        "--slopes", metavar="COL", help='Add average marginal effects: "x, z", or "x | g".'
    ),
    click.option(
        "--at",
        multiple=True,
        metavar="COL=VALUE",
        help="For those three, as x=2 or x=2,3; repeatable.",
    ),
    click.option(
        "--lack-of-fit", is_flag=True, help="Add the test against the replicates' pure error."
    ),
    click.option(
        "--cross-validate", metavar="loo|N|COL", help="Add the error of held-out rows or folds."
    ),
    click.option("--diagnostics", is_flag=True, help="Add tests of the residuals."),
    click.option(
        "--breusch-godfrey", type=int, metavar="LAGS", help="Add that test of autocorrelation."
    ),
    click.option("--reset", is_flag=True, help="Add Ramsey's test of the functional form."),
    click.option("--effects", is_flag=True, help="Add the value of each absorbed level."),
    click.option(
        "--anderson-rubin", is_flag=True, help="Add a set that holds with weak instruments."
    ),
)


class FurtherTable(NamedTuple):
    key: str  # in JSON
    title: str
    columns: dict[str, Any]


class Questions(NamedTuple):
    anova: int | None
    test: tuple[str, ...]
    estimate: tuple[str, ...]
    means: str | None
    pairs: str | None
    adjust: str | None
    slopes: str | None
    at: tuple[str, ...]
    lack_of_fit: bool
    cross_validate: str | None
    diagnostics: bool
    breusch_godfrey: int | None
    reset: bool
    effects: bool
    anderson_rubin: bool

    @property
    def asked(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value]

    @property
    def folds(self) -> int | str | None:
        """Of --cross-validate: a count or a column, or None to leave one row out at a time."""
        given = self.cross_validate
        return count_or_column(given) if given and given != "loo" else None

    def check(self) -> None:
        if self.adjust and not self.pairs:
            raise SumsqError("--adjust applies only to --pairs. Add that, or leave it out.")
        if self.at and not (self.means or self.pairs or self.slopes):
            raise SumsqError("--at applies only to --means, --pairs and --slopes. Add one.")
        if not all("=" in each for each in self.at):
            raise SumsqError("--at takes a column and a value, as in --at x=2. Repeat it for more.")

    def tables(self, fit: Fit, level: float, seed: int) -> list[FurtherTable]:
        tables = []
        if self.anova:
            title = f"Analysis of variance, type {self.anova}"
            tables.append(FurtherTable("anova", title, _columns(fit.anova(self.anova))))
        if self.test:
            tables.append(FurtherTable("test", "Wald tests", _as_rows(*map(fit.test, self.test))))
        if self.estimate:
            columns = _as_rows(*(fit.estimate(each, level) for each in self.estimate))
            tables.append(FurtherTable("estimate", with_intervals("Estimates", level), columns))
        tables += self._marginal(fit, level)
        tables += self._checks(fit, seed)
        return tables + self._after_a_bar(fit, level)

    def _marginal(self, fit: Fit, level: float) -> list[FurtherTable]:
        at: dict[str, list[Any]] = {}
        for name, _, text in (each.partition("=") for each in self.at):
            values = _values_in(text.strip(), _levels_of(name.strip(), fit))
            at.setdefault(name.strip(), []).extend(values)
        tables = []
        if self.means:
            columns = _columns(fit.means(*_names(self.means), at=at, level=level))
            tables.append(FurtherTable("means", with_intervals("Marginal means", level), columns))
        if self.pairs:
            adjust = self.adjust or "tukey"
            columns = _columns(fit.pairs(*_names(self.pairs), adjust=adjust, at=at, level=level))
            title = with_intervals("Pairwise differences", level) + f"; adjustment: {adjust}"
            tables.append(FurtherTable("pairs", title, columns))
        if self.slopes:
            columns = _columns(fit.slopes(*_names(self.slopes), at=at, level=level))
            title = with_intervals("Average marginal effects", level)
            tables.append(FurtherTable("slopes", title, columns))
        return tables

    def _checks(self, fit: Fit, seed: int) -> list[FurtherTable]:
        tables = []
        if self.lack_of_fit:
            columns = _as_rows(fit.lack_of_fit())
            tables.append(FurtherTable("lack_of_fit", "Lack of fit, against pure error", columns))
        if self.cross_validate:
            columns = _as_rows(fit.cross_validate(self.folds, seed))
            tables.append(FurtherTable("cross_validate", "Cross-validation", columns))
        tests = ["Durbin-Watson", "Breusch-Pagan", "Jarque-Bera"] if self.diagnostics else []
        if self.breusch_godfrey is not None:
            tests.append("Breusch-Godfrey")
        if self.reset:
            tests.append("RESET")
        if tests:
            lags = 1 if self.breusch_godfrey is None else self.breusch_godfrey
            columns = _columns(fit.diagnostics(tests, lags=lags))
            tables.append(FurtherTable("diagnostics", "Tests of the residuals", columns))
        return tables

    def _after_a_bar(self, fit: Fit, level: float) -> list[FurtherTable]:
        tables = []
        if self.effects:
            columns = _columns(fit.effects())
            columns["level"] = list(map(label_text, columns["level"]))
            tables.append(FurtherTable("effects", "Absorbed effects", columns))
        if self.anderson_rubin:
            ends = fit.anderson_rubin(level)
            columns = {"low": [low for low, _ in ends], "high": [high for _, high in ends]}
            title = f"Anderson-Rubin {100 * level:g}% confidence set, for classical errors"
            tables.append(
                FurtherTable("anderson_rubin", title if ends else f"{title}: empty", columns)
            )
        return tables


def with_intervals(title: str, level: float) -> str:
    return f"{title}, with {100 * level:g}% intervals"


def _levels_of(name: str, fit: Fit) -> set[str]:
    """As text. A column of numbers has none."""
    from sumsq.questions.variables import Variables

    variables = Variables(fit.spec, exact=False)
    found = variables.find(name)
    if found is None or found not in variables.categories:
        return set()
    return set(map(str, variables.levels_of(found)))


def _values_in(text: str, levels: set[str]) -> list[int | float | str]:
    """Commas part several values. A level stays as it is typed, since 1.10 may not be 1.1."""
    if text in levels:
        return [text]
    parts = [part.strip() for part in text.split(",")]
    if any("=" in part for part in parts[1:]):
        raise SumsqError("--at takes one column. Repeat the flag, as in --at x=2 --at z=3.")
    if any(re.fullmatch("0[0-9]{2}", part) for part in parts[1:]) and parts[0].isdecimal():
        raise SumsqError(
            f"In --at, {text!r} may be one number or several. Write a number without commas, "
            "or repeat the flag for each value."
        )
    return [part if part in levels else _value_of(part) for part in parts]


def _columns(table: Any) -> dict[str, Any]:
    return dict(table.to_dict(as_series=False))


def _as_rows(*results: Any) -> dict[str, Any]:
    return dict(zip(results[0]._fields, map(list, zip(*results, strict=True)), strict=True))


def _names(text: str) -> tuple[list[str], list[str]]:
    """Those before and after a bar. A comma inside brackets, as in cut(x, 3), parts none."""
    sides = []
    for side in text.partition("|")[::2]:
        names: list[str] = []
        for part in side.split(","):
            is_inside = names and names[-1].count("(") > names[-1].count(")")
            names.append(f"{names.pop()},{part}" if is_inside else part)
        sides.append([name.strip() for name in names if name.strip()])
    return sides[0], sides[1]


def _value_of(text: str) -> int | float | str:
    """Only the plain spelling is a number, so that the level 007 stays as it is."""
    return text if re.match("0[0-9]", text) else number_or_text(text)
