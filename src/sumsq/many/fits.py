"""The result of many fits: arrays with a row for each, and any one of them on request."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sumsq.errors import NoFit, SumsqError, counted
from sumsq.formula import formula_text
from sumsq.json_values import json_ready
from sumsq.many.estimation import FEWER_ROWS, estimate_all
from sumsq.many.regressions import Regressions
from sumsq.results.fit import Fit
from sumsq.results.foreign_names import missing_attribute
from sumsq.sources.base import Labels
from sumsq.sources.changes import changed_data
from sumsq.sources.output_frames import make_table
from sumsq.typeset import for_stdout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fits:
    """`coef` and `se` are fits × terms; `r2` and `nobs` have one entry for each of `keys`."""

    def __init__(self, regressions: Regressions) -> None:
        self._estimates = estimate_all(regressions)
        self._naming, self._spec = regressions.naming, regressions.matrix.spec
        self._library = regressions.design.library
        self._regressions: Regressions | None = regressions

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

    def __getitem__(self, key: Any) -> Fit:
        """One whole Fit, made from its rows when asked for."""
        k, regressions = self._position(key), self._regressions
        if regressions is None:
            raise SumsqError(
                "Fits pickle without their rows, which a whole Fit is made from. "
                "Take fits[key] before pickling, or read the arrays and table()."
            )
        solutions, nobs = self._estimates.solutions, int(self.nobs[k])
        if solutions.is_skipped[k]:
            remedy = FEWER_ROWS if self._naming.is_series else "Choose another."
            raise SumsqError(
                f"There is no fit for {regressions.describe(k)}: "
                f"it has {counted(nobs, 'usable row')}. {remedy}"
            )
        design = regressions.lasting_design(k, nobs)
        try:
            fit = regressions.fit_singly(design, solutions.lacks_baseline[k])
        except NoFit as error:
            raise regressions.error_in(k, error) from None
        # The rows were read again, so this also notices changes that a sample of them would miss.
        if fit.nobs != nobs or fit.factorization.differs_from(self.coef[k]):
            raise changed_data()
        return fit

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
            "r2": np.repeat(self.r2, terms),
            "nobs": np.repeat(self.nobs, terms),
        }
        keys = {}
        for name, key in self._naming.columns().items():
            heading = f"{name}_key" if name in columns else name.rstrip("=")
            keys[heading] = Labels(np.repeat(key.codes, terms), key.levels)
        return keys | columns

    def table(self, level: float = 0.95) -> Any:
        """A row per fit and term: the keys, the columns of `Fit.table`, `r2` and `nobs`.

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
        return json_ready(keys | values | interval | {"r2": self.r2, "nobs": self.nobs})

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

        formula = formula_text(self._spec.formula)
        title = f"{formula}: {counted(len(self), self._naming.noun)}"
        title += f", with {100 * level:g}% intervals"
        return render_table(self.columns(level), format, title, most_rows)

    def __repr__(self) -> str:
        return for_stdout(self.render())

    def _repr_html_(self) -> str:
        return self.render("html")
