"""A fit of data that arrives in batches and cannot be read again."""

from typing import Any, NamedTuple

from sumsq.core.moments import Moments, gather
from sumsq.core.solve import solve
from sumsq.design.design import Design, no_rows
from sumsq.design.reader import Roles
from sumsq.design.traits import Traits
from sumsq.errors import SumsqError, warn
from sumsq.fitting import pipeline
from sumsq.fitting.result import Fit
from sumsq.formula import formula_text
from sumsq.inference.estimate import Settings
from sumsq.intake import inputs
from sumsq.intake.options import Options
from sumsq.kernels.layout import VARIANCE_GOAL

_SECOND_PASS = ("cov", "cluster", "lags", "order", "exact")


class _Sums(NamedTuple):
    moments: Moments
    traits: Traits
    roles: Roles
    library: str


class Accumulator:
    """Add batches with `update`, join other accumulators with `merge`, and `fit` at any time.

    It takes `weights` (a column name), `missing`, `ridge` and `aliased`, and is picklable.
    """

    def __init__(self, formula: str, **options: Any) -> None:
        for name in _SECOND_PASS:
            if options.get(name) is not None and options[name] is not False:
                raise SumsqError(
                    f"{name}= needs the rows a second time, which an Accumulator does not keep. "
                    "Use sumsq.fit on the files or frames instead."
                )
        self._options = Options.of(options)
        for name in ("weights", "y_err"):
            if not isinstance(options.get(name), str | None):
                raise SumsqError(f"An Accumulator's {name}= must name a column of the batches.")
        if not isinstance(formula, str):
            raise SumsqError('An Accumulator takes a formula, such as "y ~ x + g".')
        self.formula = formula
        self._sums: _Sums | None = None
        self._dropped = 0  # from batches with no usable row, which say nothing of column types

    @property
    def nobs(self) -> int:
        return self._sums.moments.nobs if self._sums else 0

    def update(self, batch: Any) -> "Accumulator":
        """Add a frame, a dict of columns or any other source. A refused batch changes nothing."""
        formula, source = inputs.model_of(self.formula, batch, self._options)
        if self._sums:
            known = self._sums.traits.plan.formula
            if set(formula.terms) != set(known.terms):
                raise self._other_model(formula_text(formula))
            formula = known
        self.add_design(inputs.design_of(formula, source, self._options))
        return self

    def add_design(self, design: Design) -> None:
        moments = gather(design)
        if moments.dropped and self._options.missing == "raise":
            design.refuse_gaps()
        inputs.pass_on(design.notes())
        if moments.nobs:
            self._add(_Sums(moments, design.traits, design.roles, design.library))
        else:
            self._dropped += moments.dropped

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of another accumulator of the same model, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise SumsqError(
                f"merge takes an Accumulator, not a {type(other).__name__}. Use update."
            )
        mine, theirs = (each._options._replace(threads=None) for each in (self, other))
        if mine != theirs:
            name = next(f for f, a, b in zip(mine._fields, mine, theirs, strict=True) if a != b)
            raise SumsqError(
                f"The accumulators differ in {name}=. Make both with the same options."
            )
        if self._sums and other._sums:
            if (formula := other._sums.traits.plan.formula) != self._sums.traits.plan.formula:
                raise self._other_model(formula_text(formula))
        elif "".join(self.formula.split()) != "".join(other.formula.split()):
            raise self._other_model(other.formula)
        if other._sums:
            self._add(other._sums)
        self._dropped += other._dropped
        return self

    def _other_model(self, formula: str) -> SumsqError:
        mine = formula_text(self._sums.traits.plan.formula) if self._sums else self.formula
        return SumsqError(
            f"This accumulator holds {mine!r}, which {formula!r} cannot be added to. "
            "Use one formula, and the same columns in every batch."
        )

    def _add(self, new: _Sums) -> None:
        if old := self._sums:
            traits = old.traits.merged(new.traits)
            new = old._replace(moments=old.moments + new.moments, traits=traits)
        self._sums = new

    def fit(self) -> Fit:
        """The fit of all rows so far. More batches may follow."""
        if self._sums is None:
            raise no_rows(self._dropped)
        moments, traits, roles, library = self._sums
        if not moments.in_range:
            raise SumsqError(
                "The weights and values together span more magnitudes than one pass can hold. "
                "Rescale them, or use sumsq.fit, which can read the rows again."
            )
        spec, ridge = (
            pipeline.with_coefficients(traits.spec(moments.seen_cells())),
            float(self._options.ridge),
        )
        solution = solve(moments, spec.columns, ridge, None)
        assert solution is not None
        solution = pipeline.shortest(
            solution._replace(dropped=solution.dropped + self._dropped), self._options
        )
        fit = pipeline.plain_fit(
            spec, solution, Settings(roles, ridge, self._options.aliased, library), None
        )
        pipeline.remark_on(fit)
        if (
            solution.digits < 14
            or solution.rss_doubt
            or (solution.doubt > VARIANCE_GOAL and not ridge)
        ):
            warn(
                f"One pass vouches for {solution.digits} digits of the coefficients here, and for fewer "
                "than 12 of their errors; those that would be noise are NaN. "
                "For all digits use sumsq.fit, which can read the rows again."
            )
        return fit
