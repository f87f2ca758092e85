"""The result that users hold: an estimate, a way back to its rows, and ways to show it."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sumsq.covariance import Covariance
from sumsq.design.design import Design
from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, pass_on, quiet, unknown_name
from sumsq.formula.tree import Node
from sumsq.inference.estimate import NO_PARTS, Estimate, FittedParts, Settings
from sumsq.intake.array_input import is_frame
from sumsq.intake.column_options import Extras, spread_of_new_rows
from sumsq.intake.new_data import design_again, new_source
from sumsq.linalg import Factorization
from sumsq.results.foreign_names import missing_attribute
from sumsq.results.maketables_plugin import MaketablesPlugin
from sumsq.sources.base import Source
from sumsq.sources.output_frames import make_table
from sumsq.typeset import for_stdout
from sumsq.variants import require_choice
from sumsq.views import export
from sumsq.views.coefficient_choice import Names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from sumsq.inference.hypotheses import Test
    from sumsq.inference.instruments import Instruments
    from sumsq.inference.prediction import Predictor
    from sumsq.questions.cross_validation import CrossValidation
    from sumsq.questions.delta_method import FunctionEstimate
    from sumsq.questions.lack_of_fit import LackOfFit

Data: TypeAlias = Any  # lists, arrays, frames and paths, in more types than could be listed
Table: TypeAlias = Any  # a frame of pandas, polars or pyarrow, as the data was
Path = str | os.PathLike[str]

_NO_INSTRUMENTS = 'This fit has no instruments. Put them after a bar: "y ~ x | price ~ cost".'


class _FirstStages(dict[str, "Fit"]):
    def __missing__(self, name: str) -> "Fit":
        if not self:
            raise SumsqError(_NO_INSTRUMENTS)
        raise unknown_name(name, list(self), "instrumented column")


class Fit(MaketablesPlugin, Estimate):
    """A fitted linear model. It is immutable.

    Its size does not grow with the rows, but for absorbed effects' levels and CR2's clusters.
    Methods that need the rows read the source again. After loading or unpickling, pass them
    `data=`: a source, or (X, y) for a fit of arrays, or (X, y, weights).
    """

    _design: Design | None
    _last_predictor: "Predictor | None" = None

    def __init__(
        self,
        spec: Spec,
        factorization: Factorization,
        covariance: Covariance,
        settings: Settings,
        parts: FittedParts = NO_PARTS,
        design: Design | None = None,
    ) -> None:
        super().__init__(spec, factorization, covariance, settings, parts)
        self.__dict__["_design"] = design

    if not TYPE_CHECKING:  # or a type checker would allow any attribute

        def __getattr__(self, name: str) -> Any:
            raise missing_attribute(self, name)

    def _table(self, columns: dict[str, Any]) -> Table:
        return make_table(columns, self.settings.library)

    def _rows(self, data: Data) -> Design:
        if data is not None:
            return design_again(self.spec, self.settings.roles, data)
        if self._design is None:
            raise SumsqError(
                "This fit does not hold its rows: it was loaded, unpickled or accumulated. "
                "Pass the data that was fitted as data=."
            )
        self._design.require_unchanged()
        return self._design

    def _rows_if_any(self, data: Data, are_needed: bool = False) -> Design | None:
        has_rows = data is not None or self._design is not None
        return self._rows(data) if has_rows or are_needed else None

    def _row_table(self, columns: dict[str, Any], source: Source | None, given: Data) -> Table:
        """A table with a row for each of the source's, which the user has `given` or fitted."""
        library = self.settings.library
        if source is not None and (is_frame(given) or source.library == "pandas"):
            library = source.library
        index = source.index() if source is not None and library == "pandas" else None
        return make_table(columns, library, index)

    def predict(
        self,
        new: Data,
        interval: str | None = None,
        level: float = 0.95,
        *,
        unseen: str = "raise",
        weights: Data = None,
        y_err: Data = None,
        absorb: Data = None,
    ) -> np.ndarray | Table:
        """An array of predictions, or with `interval` a table of `fit`, `low` and `high`.

        `absorb` gives the new rows' levels as it gave the fit's, if `new` does not have them.
        """
        roles, source, column, expression = self.settings.roles, None, None, None
        if (spread := spread_of_new_rows(roles, weights, y_err)) is not None:
            extras = Extras(new_source(new, self.spec, roles.exact, absorb))
            column, expression = extras.weights(roles.weights_keyword, spread)
            source = extras.source
        predictor = self._predictor(interval, level, unseen, column, expression)
        if source is None and absorb is None and predictor.reads_in_place(new):
            parts = predictor.of_matrix(new)
        else:
            if source is None:
                source = new_source(new, self.spec, roles.exact, absorb)
            parts = [columns for columns, _ in predictor.of_source(source)]
            pass_on(source.notes())
        columns = parts[0]
        if len(parts) > 1:
            columns = {name: np.concatenate([part[name] for part in parts]) for name in columns}
        return self._row_table(columns, source, new) if interval else columns["fit"]

    def _predictor(
        self,
        interval: str | None,
        level: float,
        unseen: str,
        weights: str | None,
        weights_from: Node | None,
    ) -> "Predictor":
        """The last one is kept, since setting one up costs more than predicting a few rows."""
        from sumsq.inference.prediction import PredictOptions, Predictor

        options = PredictOptions(interval, level, unseen, weights, weights_from)
        options.check()
        if self._last_predictor is None or self._last_predictor.options != options:
            # Not self: the cycle would keep the rows in memory after the fit is gone.
            with quiet():  # the check above has warned of the level
                self.__dict__["_last_predictor"] = Predictor(Estimate(*self.fields), options)
        assert self._last_predictor is not None
        return self._last_predictor

    def effects(self) -> Table:
        """A table of each absorbed `effect`, its `level` and that level's `value`.

        The first effect holds the constant. Each later one is 0 at its first level, in every
        connected set of levels. A slope has rows of its own, as in "state[trend]", and is 0 for a
        level within which its variable is constant.
        """
        if self.parts.effects is None:
            raise SumsqError('This fit absorbs no effects. Put them after a bar: "y ~ x | firm".')
        return self._table(self.parts.effects.table(self.spec.formula))

    @property
    def first_stage(self) -> dict[str, "Fit"]:
        """For each instrumented column, its fit on the instruments and the exogenous columns."""
        stages = self.parts.instruments.first_stages if self.parts.instruments else {}
        return _FirstStages(
            (name, each if isinstance(each, Fit) else Fit(*each.fields))
            for name, each in stages.items()
        )

    def _instruments(self) -> "Instruments":
        if self.parts.instruments is None:
            raise SumsqError(_NO_INSTRUMENTS)
        return self.parts.instruments

    def iv_tests(self) -> Table:
        """A table of `test`, `statistic`, `df` and `p`, for an instrumented fit.

        The first stages are tested under the fit's covariance. The other tests are classical.
        """
        return self._table(self._instruments().table(self))

    def anderson_rubin(self, level: float = 0.95) -> list[tuple[float, float]]:
        """A confidence set for the one instrumented coefficient, however weak the instruments.

        It is a list of (low, high), which may be unbounded or empty. It assumes classical errors.
        """
        return self._instruments().anderson_rubin(self, level)

    def anova(self, type: int = 1) -> Table:
        """A table of `term`, `df`, `sum_sq`, `f` and `p`.

        Each term is tested after those before it (1), after all that do not contain it (2), or
        after all others under sum contrasts (3).
        """
        from sumsq.inference.anova import anova
        from sumsq.questions.type_three import type_three

        require_choice("type", type, (1, 2, 3))
        if type == 3:
            return self._table(type_three(self))
        return self._table(anova(self, type))

    def estimate(self, expression: str, level: float = 0.95) -> "FunctionEstimate":
        """A function of the coefficients, such as "a + b", or by the delta method "a / b".

        It has `.coef`, `.se`, `.t`, `.p`, `.low` and `.high`.
        """
        from sumsq.questions.delta_method import estimate_function

        return estimate_function(self, expression, level)

    def means(
        self,
        of: Names,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        *,
        level: float = 0.95,
        data: Data = None,
    ) -> Table:
        """A table of estimated marginal means, as emmeans gives them.

        Other categories are averaged over, with "equal" or "proportional" weights. Numeric columns
        are at their means, unless `at` gives values.
        """
        from sumsq.questions.marginal_means import MeansRequest, means

        request = MeansRequest(of, by, at, weights)
        return self._table(means(self, request, lambda: self._rows(data), level))

    def pairs(
        self,
        of: Names,
        by: Names = None,
        adjust: str = "tukey",
        *,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        level: float = 0.95,
        data: Data = None,
    ) -> Table:
        """A table of the differences between `means`: each earlier level less each later one.

        `adjust` is "tukey", "holm", "bonferroni" or "none".
        """
        from sumsq.questions.marginal_means import MeansRequest, pairs

        request = MeansRequest(of, by, at, weights)
        return self._table(pairs(self, request, lambda: self._rows(data), adjust, level))

    def slopes(
        self,
        of: Names = None,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
        data: Data = None,
    ) -> Table:
        """A table of average marginal effects, of some predictors or all.

        A category's are each level less the first. `by` averages within groups of rows, and `at`
        first gives every row the same values.
        """
        from sumsq.questions.marginal_effects import slopes

        return self._table(slopes(self, partial(self._rows_if_any, data), of, by, at, level))

    def inverse(
        self,
        y: Data,
        replicates: Data = 1,
        interval: str = "inversion",
        level: float = 0.95,
        weights: Data = None,
        y_err: Data = None,
        *,
        data: Data = None,
    ) -> Table:
        """Calibration: a table of `x`, `low` and `high` for each reading, or mean of `replicates`.

        Bare values are on the scale of `predict`. A table has the response's own column.
        """
        from sumsq.intake.readings import readings_in, source_of_readings
        from sumsq.questions.calibration import Calibration

        curve = Calibration(self, partial(self._rows_if_any, data), interval, level)
        source = source_of_readings(y)
        readings = readings_in(self, source, replicates, weights, y_err)
        parts = [curve.invert(each.values, each.spread, each.awaits_weights) for each in readings]
        curve.warn_of_extrapolation()
        pass_on(source.notes())
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._row_table(columns, source, y)

    def test(self, hypothesis: str | Sequence[str] | Data, equals: Data = None) -> "Test":
        """The Wald test, with `.f` and `.p`, of restrictions such as "a = b, c = 0".

        It also takes a whole term such as "g", a list of either, or the matrix R of R·b = `equals`.
        """
        from sumsq.inference import hypotheses

        return hypotheses.test(self, hypothesis, equals)

    def lack_of_fit(self, data: Data = None) -> "LackOfFit":
        """The F test, with `.f` and `.p`, against the pure error of rows with equal predictors."""
        from sumsq.questions.lack_of_fit import lack_of_fit

        return lack_of_fit(self, self._rows(data))

    def cross_validate(
        self, folds: int | Data = None, seed: int = 0, *, data: Data = None
    ) -> "CrossValidation":
        """`.mse` and `.r2` of rows that are held out: one at a time, or else by `folds`.

        `folds` is a count, or a column or array of labels.
        """
        from sumsq.intake.fold_option import folds_of
        from sumsq.questions import cross_validation

        if folds is None:
            return cross_validation.leave_one_out(self, self._rows(data))
        return cross_validation.by_folds(self, folds_of(self._rows(data), folds, seed))

    def vif(self) -> Table:
        """A table of `term` and its variance inflation factor `vif`."""
        from sumsq.inference.inflation import vif

        return self._table(vif(self))

    def residuals(self, data: Data = None) -> np.ndarray:
        """Unweighted, one for each input row, NaN where the row was left out."""
        from sumsq.inference import per_row

        return per_row.residuals(self, self._rows(data))

    def fitted(self, data: Data = None) -> np.ndarray:
        """One for each input row, NaN where the row was left out."""
        from sumsq.inference import per_row

        return per_row.fitted(self, self._rows(data))

    def influence(self, data: Data = None) -> Table:
        """A table of each row's `leverage`, `studentized` residual and `cooks_distance`."""
        from sumsq.inference.influence import influence

        design = self._rows(data)
        return self._row_table(influence(self, design), design.source, data)

    def diagnostics(
        self, tests: Sequence[str] | Data = None, data: Data = None, *, lags: int = 1
    ) -> Table:
        """A table of `test`, `statistic` and `p`: Durbin-Watson, Breusch-Pagan, Jarque-Bera.

        `tests` chooses among those, "Breusch-Godfrey" with its `lags`, and "RESET".
        """
        from sumsq.inference.diagnostics import diagnostics, lists_tests

        if tests is not None and not lists_tests(tests):  # the data may also come first
            tests, data = None, tests
        return self._table(diagnostics(self, self._rows(data), tests, lags))

    def table(self, level: float = 0.95) -> Table:
        """A table of `term`, `coef`, `se`, `t`, `p`, and the interval from `low` to `high`."""
        return self._table(export.coefficient_columns(self, level))

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON-ready values, with None for NaN and infinity."""
        return export.as_dict(self)

    def save(self, path: Path) -> None:
        """Write the model, without its rows, as JSON that `sumsq.load` reads."""
        from sumsq.design.holding import must_stream
        from sumsq.questions.curve import data_range, only_column
        from sumsq.results import saving

        estimate, column = Estimate(*self.fields), only_column(self.spec)
        if column and self._design and not must_stream(self._design.source):
            with contextlib.suppress(SumsqError, OSError):  # the rows may have changed or gone
                estimate = self.with_data_range(data_range(self, self._rows(None), column))
        saving.save(estimate, path)

    def __repr__(self) -> str:
        from sumsq.views import summary

        return for_stdout(summary.as_text(self))

    def _repr_html_(self) -> str:
        from sumsq.views import summary

        return summary.as_html(self)

    def to_markdown(self) -> str:
        from sumsq.views import summary

        return summary.as_markdown(self)

    def to_latex(self) -> str:
        from sumsq.views import summary

        return summary.as_latex(self)

    def plot(
        self,
        x: str | Data = None,
        by: str | None = None,
        interval: str | None = "confidence",
        level: float = 0.95,
        scale: str | None = None,
        ax: "Axes | None" = None,
        *,
        data: Data = None,
    ) -> "Figure":
        """The points with the fitted curve and its band, or observed against fitted.

        With `x`, that predictor's effect and its partial residuals, for each level of `by`.
        `interval` is "confidence", "prediction" or None. A transformed column is drawn straight
        with ticks in its own units, unless `scale` is "natural" or "model".
        """
        from sumsq.views import plots

        if data is None and plots.is_data(self, x):  # the data may also come first
            x, data = None, x
        return plots.fit_figure(self, self._rows(data), x, by, interval, level, scale, ax)

    def plot_coefficients(
        self, keep: Names = None, ax: "Axes | None" = None, *, level: float = 0.95
    ) -> "Figure":
        """The coefficients with their intervals; for i() of times, the event-study figure.

        `keep` names coefficients or terms, and may have * for any text.
        """
        from sumsq.views import plots
        from sumsq.views.coefficient_choice import coefficients_meant

        if keep is None:
            terms = plots.terms_to_plot([self], self.names)
        else:
            terms = coefficients_meant([self.spec], keep, "keep")
        return plots.coefficients_figure([self], [""], terms, terms, level, ax)

    def plot_diagnostics(self, data: Data = None) -> "Figure":
        """Residuals against fitted, Q-Q, scale-location, and leverage with Cook's distance."""
        from sumsq.views import plots

        return plots.diagnostics_figure(self, self._rows(data))

    def report(self, path: Path, data: Data = None) -> None:
        """Write one self-contained HTML file with the summary, the plots and the derivation."""
        from sumsq.views import report

        report.write_report(self, self._rows(data), path)
