"""A fit of data that arrives in batches and cannot be read again."""

from typing import Any

from sumsq.design.design import no_rows
from sumsq.design.selection import NothingSelected
from sumsq.errors import SumsqError, pass_on
from sumsq.fitting.one_pass import Totals
from sumsq.formula import formula_text, parse_formula
from sumsq.formula.tokens import tokenize
from sumsq.intake import inputs
from sumsq.intake.array_input import is_single
from sumsq.intake.options import Options
from sumsq.results.fit import Fit

_SECOND_PASS = ("cov", "cluster", "lags", "order", "panel", "exact", "absorb")


def _asks_nothing(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, str) and value == "classical")


def _needs_rows(what: str) -> SumsqError:
    return SumsqError(
        f"{what} needs the rows a second time, which an Accumulator does not keep. "
        "Use sumsq.fit on the files or frames instead."
    )


def _refuse_bar(text: str) -> None:
    if any(token.kind == "|" for token in tokenize(text)):
        formula = parse_formula(text, columns=(), find=str)  # no batch has named any columns yet
        if formula.has_bar:
            raise _needs_rows("Absorbing effects" if formula.absorbed else "Instrumenting")


class Accumulator:
    """Add batches with `update`, join other accumulators with `merge`, and `fit` at any time.

    It takes `weights` and `where` (as text), `missing`, penalties and `aliased`, and is picklable.
    """

    def __init__(self, formula: str, **options: Any) -> None:
        for name in _SECOND_PASS:
            if not _asks_nothing(options.get(name)):
                raise _needs_rows(f"{name}=")
        self._options = Options.of(options)
        if self._options.estimator.rules():
            raise SumsqError(
                "An Accumulator keeps no folds, so it cannot choose a penalty. Give a number, "
                "or use sumsq.fit on the files or frames, which also reads them only once."
            )
        for name in ("weights", "y_err", "where"):
            given = options.get(name)
            if not (isinstance(given, str | None) or (name == "y_err" and is_single(given))):
                raise SumsqError(f"An Accumulator's {name}= must name a column of the batches.")
        if not isinstance(formula, str):
            raise SumsqError('An Accumulator takes a formula, such as "y ~ x + g".')
        _refuse_bar(formula)
        self.formula = formula
        self._totals: Totals | None = None
        self._dropped = 0  # from batches with no usable row, which say nothing of column types

    @property
    def nobs(self) -> int:
        return self._totals.moments.nobs if self._totals else 0

    def update(self, batch: Any) -> "Accumulator":
        """Add a frame, a dict of columns or any other source. A refused batch changes nothing."""
        formula, source = inputs.model_of(self.formula, batch, self._options)
        if self._totals:
            known = self._totals.formula
            if set(formula.terms) != set(known.terms):
                raise self._other_model(formula_text(formula))
            formula = known
        try:
            totals = Totals.of(inputs.design_of(formula, source, self._options, in_one_pass=True))
        except NothingSelected:
            return self
        pass_on(source.notes())
        if totals.moments.nobs:
            self._add(totals)
        else:
            self._dropped += totals.moments.dropped
        return self

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of another accumulator of the same model, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise SumsqError(
                f"merge takes an Accumulator, not a {type(other).__name__}. Use update."
            )
        mine, theirs = self._options.keywords(), other._options.keywords()
        for name in sorted((mine | theirs).keys() - {"threads"}):
            if mine.get(name) != theirs.get(name):
                raise SumsqError(
                    f"The accumulators differ in {name}=. Make both with the same options."
                )
        if self._totals and other._totals:
            if other._totals.formula != self._totals.formula:
                raise self._other_model(formula_text(other._totals.formula))
        elif "".join(self.formula.split()) != "".join(other.formula.split()):
            raise self._other_model(other.formula)
        if other._totals:
            self._add(other._totals)
        self._dropped += other._dropped
        return self

    def _other_model(self, formula: str) -> SumsqError:
        mine = formula_text(self._totals.formula) if self._totals else self.formula
        return SumsqError(
            f"This accumulator holds {mine!r}, which {formula!r} cannot be added to. "
            "Use one formula, and the same columns in every batch."
        )

    def _add(self, new: Totals) -> None:
        self._totals = self._totals.merged(new) if self._totals else new

    def fit(self) -> Fit:
        """The fit of all rows so far. More batches may follow."""
        if self._totals is None:
            raise no_rows(self._dropped)
        return self._totals.fit(self._options, self._dropped)
