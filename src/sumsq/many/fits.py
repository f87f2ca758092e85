"""The result of many fits: arrays with a row for each, and any one of them on request."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sumsq import distributions
from sumsq.errors import SumsqError, counted, listed, quiet
from sumsq.formula import formula_text
from sumsq.json_values import json_ready
from sumsq.kernels.layout import SKIPPED, Outcomes
from sumsq.many.family import FEWER_ROWS, Family
from sumsq.many.keys import values_of
from sumsq.results.fit import Fit
from sumsq.sources.base import Labels
from sumsq.sources.changes import changed_data
from sumsq.sources.factorize import plain_level
from sumsq.sources.output_frames import make_table
from sumsq.typeset import for_stdout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fits:
    """`coef` and `se` are fits × terms; `r2` and `nobs` have one entry for each of `keys`."""

    def __init__(self, family: Family) -> None:
        self._hold(family, family.settle())

    def _hold(self, family: Family, outcomes: Outcomes) -> None:
        self._family, self._outcomes = family, outcomes
        self.coef, self.se, self.r2, self.nobs = self._outcomes[:4]
        for array in self._outcomes:
            array.setflags(write=False)

    def __getstate__(self) -> dict[str, Any]:
        return {"_family": self._family.without_rows(), "_outcomes": self._outcomes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(state["_family"], state["_outcomes"])

    @property
    def names(self) -> list[str]:
        return list(self._family.dense.spec.names)

    @cached_property
    def keys(self) -> Sequence[Any]:
        """Sorted keys of groups (tuples for several columns), row positions, or responses."""
        if self._family.ordered:
            return range(len(self))
        columns = [values_of(column) for column in self._family.keys.values()]
        return list(zip(*columns, strict=True)) if columns[1:] else columns[0]

    @cached_property
    def t(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.coef / self.se

    @cached_property
    def p(self) -> np.ndarray:
        return distributions.t_two_sided(self.t, self._outcomes.df[:, None].astype(np.float64))

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals, as fits × terms × (low, high)."""
        freedoms, which = np.unique(self._outcomes.df, return_inverse=True)
        critical = np.array([distributions.critical_t(level, df) for df in freedoms.tolist()])
        with np.errstate(all="ignore"):
            reach = critical[which, None] * self.se
            return np.stack([self.coef - reach, self.coef + reach], axis=-1)

    def __len__(self) -> int:
        return len(self.nobs)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: position for position, key in enumerate(self.keys)}

    def _position(self, key: Any) -> int:
        try:
            if self._family.ordered:
                return self.keys[operator.index(key)]
            if key in self._positions:
                return self._positions[key]
            plain = tuple(map(plain_level, key if isinstance(key, tuple) else [key]))
            return self._positions[plain if plain[1:] else plain[0]]
        except (LookupError, TypeError):
            known = f"0 to {len(self) - 1}" if self._family.ordered else listed(self.keys)
            raise SumsqError(
                f"There is no {self._family.noun} {key!r}. The keys are {known}."
            ) from None

    def __getitem__(self, key: Any) -> Fit:
        """One whole Fit, made from its rows when asked for."""
        family, outcomes, k = self._family, self._outcomes, self._position(key)
        if outcomes.status[k] == SKIPPED:
            rows = counted(int(self.nobs[k]), "usable row")
            remedy = FEWER_ROWS if family.ordered else "Choose another."
            raise SumsqError(f"There is no fit for {family.describe(k)}: it has {rows}. {remedy}")
        with quiet():
            fit = family.single(family.member(k, outcomes), int(outcomes.absent[k]))
        with np.errstate(invalid="ignore"):
            moved = abs(fit.coef - self.coef[k]) > 1e-9 * np.nanmax(abs(self.coef[k]), initial=0)
        if fit.nobs != self.nobs[k] or moved.any():
            raise changed_data()
        return fit

    def columns(self) -> dict[str, Any]:
        """What `table` holds, as arrays and coded labels."""
        terms = len(self.names)
        columns = {
            "term": Labels(np.tile(np.arange(terms), len(self)), self.names),
            **{name: getattr(self, name).flatten() for name in ("coef", "se", "t", "p")},
            **{name: np.repeat(getattr(self, name), terms) for name in ("r2", "nobs")},
        }
        keys = {
            name.rstrip("=") + "_key" * (name in columns): Labels(
                np.repeat(key.codes, terms), key.levels
            )
            for name, key in self._family.key_columns().items()
        }
        return keys | columns

    def table(self) -> Any:
        """A row per fit and term: the keys, `term`, `coef`, `se`, `t`, `p`, `r2` and `nobs`.

        In pandas, a window's rows have the index of the row that it ends at.
        """
        index = self._family.table_index()
        index = None if index is None else index.repeat(len(self.names))
        return make_table(self.columns(), self._family.library, index)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON-ready values, with None for NaN."""
        values = {name: getattr(self, name) for name in ("names", "coef", "se", "r2", "nobs")}
        return json_ready({"keys": list(self.keys), **values})

    def plot(self, level: float = 0.95) -> "Figure":
        """Each coefficient with its interval, across the groups or over time."""
        from sumsq.views.plots import coefficients_figure

        family, coef, ends = self._family, self.coef, self.conf_int(level)
        if family.ordered:
            label, keys, rows = family.axis()
            coef, ends = coef[rows], ends[rows]
        else:
            label, keys = ", ".join(name.rstrip("=") for name in family.keys), self.keys
        return coefficients_figure(
            keys,
            self.names,
            coef,
            ends[..., 0],
            ends[..., 1],
            axis_label=label,
            ordered=family.ordered,
            level=level,
        )

    def render(self, format: str = "text", most_rows: int | None = 20) -> str:
        """The table as "text", "markdown", "latex" or "html"."""
        from sumsq.views.tables import render_table

        formula = formula_text(self._family.dense.spec.formula)
        title = f"{formula}: {counted(len(self), self._family.noun)}"
        return render_table(self.columns(), format, title, most_rows)

    def __repr__(self) -> str:
        return for_stdout(self.render())

    def _repr_html_(self) -> str:
        return self.render("html")
