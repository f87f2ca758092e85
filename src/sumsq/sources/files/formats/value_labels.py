"""Codes that have labels, in files of Stata and SPSS: categories, or numbers with a few remarks."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl

from sumsq.errors import SumsqError, listed
from sumsq.limits import DESIGN_COLUMNS
from sumsq.sources.base import ColumnValues, Labels, Use
from sumsq.sources.codes import recode, without_unused
from sumsq.sources.column_request import ColumnRequest
from sumsq.sources.conversion import read_rows
from sumsq.sources.factorize import plain_level
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.text_rule import category_of

_NON_ANSWER = re.compile(r"-[0-9]+|[89]|9+[0-9]|7{2,}|8{2,}")  # the codes that surveys give them
_NO_ANSWER = re.compile(r"(?i)know|refus|missing|answer|applic|^dk\b|^n/?a\b")  # and the labels


@dataclass(frozen=True)
class ValueLabels:
    labels: Mapping[Any, str]  # of each code
    found: list[Any]  # the column's distinct values in order; of very many, those at the ends
    options: ReadOptions

    @classmethod
    def of(
        cls, labels: Mapping[Any, str], column: Iterable[pl.Series], options: ReadOptions
    ) -> "ValueLabels":
        """Takes a pass over the column."""
        labelled: set[Any] = set()
        others: list[Any] = []
        for series in column:
            distinct = set(series.drop_nulls().unique())
            labelled |= distinct & labels.keys()
            others = sorted(distinct.union(others) - labelled)
            del others[DESIGN_COLUMNS:-DESIGN_COLUMNS]
        found = [plain_level(value) for value in sorted([*labelled, *others])]
        return cls(labels, found, options)

    def __call__(self, series: pl.Series, request: ColumnRequest) -> ColumnValues:
        is_category = request.use is Use.AUTO and (series.dtype == pl.String or self._are_most())
        if is_category or request.wants_labels:
            return self._as_labels(series, request._replace(use=Use.CATEGORY))
        if series.dtype != pl.String:
            self._refuse_non_answers(request.name)
        if request.use is Use.AUTO and self.labels.keys() & self.found:
            request.note("Read as numbers", ", since few values have labels; C() makes a category.")
        return read_rows(series, request)

    def _are_most(self) -> bool:
        """Unlike an age with a label for 99, or a scale with a label at each end."""
        return 2 * len(self.labels.keys() & self.found) > len(self.found)

    def _as_labels(self, series: pl.Series, request: ColumnRequest) -> Labels:
        codes, values, _ = without_unused(cast(Labels, read_rows(series, request)))
        values = [plain_level(value) for value in values]
        order = sorted({*self.found, *values})
        places = {value: place for place, value in enumerate(order)}
        codes = recode(codes, np.array([places[value] for value in values], np.intp))
        return Labels(codes, self._levels(order), declared=True)

    def _levels(self, values: list[Any]) -> list[str]:
        """A value without a label stands for itself. Codes that share a label stay apart."""
        names = {value: str(value) for value in values} | dict(self.labels)
        counts = Counter(names.values())
        return [
            f"{names[value]} ({value})" if counts[names[value]] > 1 else names[value]
            for value in values
        ]

    def _refuse_non_answers(self, name: str) -> None:
        """A labelled code such as 99 or -9, apart from the other values, is seldom an amount."""
        codes = [v for v in self.found if v in self.labels and _NON_ANSWER.fullmatch(str(v))]
        others = [value for value in self.found if value not in codes]
        if name in (self.options.numbers or ()) or not others:
            return
        above = [code for code in codes if code > others[-1]]
        below = [code for code in codes if code < 0 <= others[0]]
        apart = above if above and above[0] > others[-1] + 1 else []
        apart += below if below and below[-1] < others[0] - 1 else []
        apart = apart or [code for code in below + above if _NO_ANSWER.search(self.labels[code])]
        if apart:
            words = [self.labels[code] for code in apart]
            remedy = self.options.remedy
            raise SumsqError(
                f"Column {name!r} runs from {others[0]} to {others[-1]}, but also has "
                f"{listed(apart)}, labelled {listed(words)}. Use "
                f"{remedy(na=tuple(words))} if that means a missing value, or "
                f"{remedy(numbers=(name,))} if it is a number; or write {category_of(name)}."
            )
