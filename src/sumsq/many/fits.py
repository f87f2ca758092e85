"""The result of many fits: arrays with a row for each, and any one of them on request."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sumsq.errors import NoFit, SumsqError, counted, pass_on
from sumsq.formula import formula_text
from sumsq.inference.estimate import Estimate
from sumsq.intake.column_options import Extras
from sumsq.intake.new_data import new_source
from sumsq.json_values import Json, json_ready
from sumsq.linalg.stacked import Solutions
from sumsq.many.estimates import Estimates
from sumsq.many.estimation import FEWER_ROWS, estimate_all
from sumsq.many.regressions import Regressions, require_same_fit
from sumsq.results.fit import Data, Fit, Path
from sumsq.results.foreign_names import missing_attribute
from sumsq.sources.base import Labels
from sumsq.sources.output_frames import make_table
from sumsq.typeset import for_stdout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sumsq.many.predicting import Equations, FitsPredictor
    from sumsq.many.saved_fits import LoadedEstimates


class Fits:
    """`coef` and `se` are fits × terms; `r2` and `nobs` have one entry for each of `keys`."""

    def __init__(self, regressions: Regressions) -> None:
        self._estimates: Estimates | LoadedEstimates = estimate_all(regressions)
        self._naming, self._spec = regressions.naming, regressions.matrix.spec
        self._library, self._roles = regressions.design.library, regressions.design.roles
        self._title = formula_text(self._spec.formula)
        self._regressions: Regressions | None = regressions
        self._equations: Equations | None = None  # made when first needed, as are the next
        self._whole_fits: dict[int, Estimate | None] = {}  # None if it cannot be made

    @classmethod
    def restored(cls, model: Json) -> Self:
        """From the `model` of a file that `save` wrote."""
        from sumsq.many.saved_fits import restore_fits

        saved, fits = restore_fits(model), cls.__new__(cls)
        fits._estimates, fits._naming, fits._spec = saved.estimates, saved.naming, saved.spec
        fits._library, fits._roles, fits._regressions = saved.library, saved.roles, None
        fits._title = saved.title
        fits._equations = equations = saved.equations
        wanted = equations.fits[equations.needs_whole_fit].tolist()
        fits._whole_fits = {k: saved.whole_fits.get(k) for k in wanted}
        return fits

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_regressions": None}  # which holds the rows

    if not TYPE_CHECKING:  # or a type checker would allow any attribute

        def __getattr__(self, name: str) -> Any:
            raise missing_attribute(self, name, is_many=True)

    @property
    def names(self) -> list[str]:
        return list(self._spec.names)

    @property
    def keys(self) -> Sequence[Any]:
        """Sorted keys of groups (tuples for several columns), row positions, or responses."""
        return self._naming.keys

    @property
    def coef(self) -> np.ndarray:
        return self._estimates.coef

    @property
    def se(self) -> np.ndarray:
        return self._estimates.se

    @property
    def t(self) -> np.ndarray:
        return self._estimates.t

    @property
    def p(self) -> np.ndarray:
        return self._estimates.p

    @property
    def r2(self) -> np.ndarray:
        return self._estimates.r2

    @property
    def adj_r2(self) -> np.ndarray:
        return self._estimates.adj_r2

    @property
    def sigma(self) -> np.ndarray:
        """Each fit's residual standard deviation."""
        return self._estimates.sigma

    @property
    def nobs(self) -> np.ndarray:
        return self._estimates.nobs

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals, as fits × terms × (low, high)."""
        return self._estimates.conf_int(level)

    def __len__(self) -> int:
        return len(self.nobs)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    def _position(self, key: Any) -> int:
        naming = self._naming
        try:
            return naming.position(key)
        except (LookupError, TypeError):
            raise SumsqError(
                f"There is no {naming.noun} {key!r}. The keys are {naming.listed_keys()}."
            ) from None

    def _rows(self, purpose: str, remedy: str) -> Regressions:
        if self._regressions is None:
            raise SumsqError(
                f"Fits pickle without their rows, and are saved without them, which {purpose}. "
                f"{remedy} before pickling or saving, or read the arrays and table()."
            )
        return self._regressions

    @property
    def _solutions(self) -> Solutions:
        assert isinstance(self._estimates, Estimates)  # and not loaded
        return self._estimates.solutions

    def __getitem__(self, key: Any) -> Fit:
        """One whole Fit, made from its rows when asked for."""
        regressions = self._rows("a whole Fit is made from", "Take fits[key]")
        k = self._position(key)
        solutions, nobs = self._solutions, int(self.nobs[k])
        if solutions.is_skipped[k]:
            remedy = FEWER_ROWS if self._naming.is_series else "Choose another."
            raise SumsqError(
                f"There is no fit for {regressions.describe(k)}: "
                f"it has {counted(nobs, 'usable row')}. {remedy}"
            )
        design = regressions.lasting_design(k, nobs)
        try:
            fit = regressions.fit_singly(k, design, solutions)
        except NoFit as error:
            raise regressions.error_in(k, error) from None
        require_same_fit(fit, k, solutions)
        return fit

    def fitted(self) -> np.ndarray:
        """One for each input row, NaN where the row was left out; rows × fits for responses.

        A row has the value of its group's fit, or of the window that ends at it.
        """
        return self._row_values(are_residuals=False)

    def residuals(self) -> np.ndarray:
        """The response less `fitted()`, unweighted."""
        return self._row_values(are_residuals=True)

    def _row_values(self, are_residuals: bool) -> np.ndarray:
        from sumsq.many.fitted_rows import FittedRows

        regressions = self._rows("fitted values and residuals need", "Take those")
        return FittedRows(regressions, self._solutions, are_residuals).values()

    def predict(
        self, new: Data, *, by: Data = None, unseen: str = "raise", absorb: Data = None
    ) -> np.ndarray:
        """Each new row by its group's fit, or by the last window of its series.

        For responses the result is rows × fits. `by` and `absorb` give the new rows' keys and
        levels, if `new` does not have them. With unseen="nan", a new key or level gives NaN.
        """
        extras = Extras(new_source(new, self._spec, self._roles.exact, absorb))
        keys = extras.names("by", by)
        source, predictor = extras.source, self.predictor()
        parts = [values for values, _ in predictor.of_source(source, unseen, keys)]
        pass_on(source.notes())
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def predictor(self) -> "FitsPredictor":
        """What `predict` uses, and the command line a batch at a time."""
        from sumsq.many.predicting import Equations, FitsPredictor

        spec, roles, naming = self._spec, self._roles, self._naming
        if self._equations is None:
            self._equations = Equations.of(self._solutions, spec, naming, roles)
        return FitsPredictor(spec, roles, naming, self._equations, self._whole)

    def _whole(self, fits: np.ndarray) -> dict[int, Estimate]:
        """Those of some fits that can be made. They are kept, without their rows."""
        known = self._whole_fits
        if new := [k for k in fits.tolist() if k not in known]:
            purpose = "predictions from a fit with absorbed effects or an aliased column need"
            regressions = self._rows(purpose, "Predict")
            regressions.require_unchanged()
            made = regressions.whole_fits(np.array(new), self._solutions)
            known.update(dict.fromkeys(new) | {k: Estimate(*fit.fields) for k, fit in made})
        return {k: estimate for k in fits.tolist() if (estimate := known[k]) is not None}

    def average(self, lags: int | None = None, level: float = 0.95) -> Any:
        """Fama and MacBeth's table: each coefficient's mean over the fits, as in `Fit.table`.

        The errors come from the fits' spread. With `lags` they are Newey and West's, along the
        sorted keys. The column `fits` counts those that were averaged.
        """
        from sumsq.many.averaging import average_columns

        if lags is None and self._naming.ends_at_rows:
            raise SumsqError(
                "Windows that overlap are not independent, so their average needs lags= that reach "
                "well past the overlap. If they do not overlap, pass lags=0."
            )
        if lags and len(self._roles.keys) + self._naming.ends_at_rows > 1:
            raise SumsqError(
                "lags= needs fits that form one series in time, and these are of several. "
                "Leave it out, or fit groups by the period alone."
            )
        columns = average_columns(self.names, self.coef, self._naming, lags, level)
        return make_table(columns, self._library)

    def save(self, path: Path) -> None:
        """Write the fits, without their rows, as JSON that `sumsq.load` reads."""
        from sumsq.results import saving

        saving.write(self._described(), counted(len(self), self._naming.noun), path)

    def _described(self) -> Json:
        from sumsq.many.saved_fits import SavedFits, describe_fits

        equations = self.predictor().equations
        saved = SavedFits(
            title=self._title,
            spec=self._spec,
            roles=self._roles,
            library=self._library,
            naming=self._naming,
            estimates=self._estimates,
            equations=equations,
            whole_fits=self._whole(equations.fits[equations.needs_whole_fit]),
        )
        return describe_fits(saved)

    def _statistics(self) -> dict[str, np.ndarray]:
        return {"r2": self.r2, "adj_r2": self.adj_r2, "sigma": self.sigma, "nobs": self.nobs}

    def columns(self, level: float = 0.95) -> dict[str, Any]:
        """What `table` holds, as arrays and coded labels."""
        terms, limits = len(self.names), self.conf_int(level)
        columns = {
            "term": Labels(np.tile(np.arange(terms), len(self)), self.names),
            "coef": self.coef.flatten(),
            "se": self.se.flatten(),
            "t": self.t.flatten(),
            "p": self.p.flatten(),
            "low": limits[..., 0].flatten(),
            "high": limits[..., 1].flatten(),
        }
        columns |= {name: np.repeat(values, terms) for name, values in self._statistics().items()}
        keys = {}
        for name, key in self._naming.columns().items():
            heading = f"{name}_key" if name in columns else name.rstrip("=")
            keys[heading] = Labels(np.repeat(key.codes, terms), key.levels)
        return keys | columns

    def table(self, level: float = 0.95) -> Any:
        """A row per fit and term: the keys, the columns of `Fit.table`, and the fit's statistics.

        In pandas, a window's rows have the index of the row that it ends at.
        """
        index = self._naming.index
        index = None if index is None else index.repeat(len(self.names))
        return make_table(self.columns(level), self._library, index)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The attributes as JSON-ready values, with None for NaN."""
        keys = {"keys": list(self.keys), "names": self.names}
        values = {"coef": self.coef, "se": self.se, "t": self.t, "p": self.p}
        interval = {"conf_int": self.conf_int(level), "level": float(level)}
        return json_ready(keys | values | interval | self._statistics())

    def plot(self, level: float = 0.95) -> "Figure":
        """Each coefficient with its interval, across the groups or over time."""
        from sumsq.views.plots import many_fits_figure

        axis = self._naming.axis()
        limits = self.conf_int(level)[axis.fits]
        return many_fits_figure(
            axis.values,
            self.names,
            self.coef[axis.fits],
            limits[..., 0],
            limits[..., 1],
            axis_label=axis.label,
            ordered=self._naming.is_series,
            level=level,
        )

    def render(self, format: str = "text", most_rows: int | None = 20, level: float = 0.95) -> str:
        """The table as "text", "markdown", "latex" or "html"."""
        from sumsq.views.tables import render_table

        title = f"{self._title}: {counted(len(self), self._naming.noun)}"
        title += f", with {100 * level:g}% intervals"
        columns = self.columns(level)
        for name in ("adj_r2", "sigma"):  # with these, the lines would be too long for a terminal
            columns.pop(name, None)
        return render_table(columns, format, title, most_rows)

    def __repr__(self) -> str:
        return for_stdout(self.render())

    def _repr_html_(self) -> str:
        return self.render("html")
