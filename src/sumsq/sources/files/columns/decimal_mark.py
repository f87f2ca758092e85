"""Which mark is the decimal one in each column, as the first rows of a table show."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import polars as pl

from sumsq.sources.files.columns.text_cells import Decimals
from sumsq.sources.number_text import OTHER_MARK, ambiguous, decimal_marks


class DecimalMarks:
    def __init__(
        self, fields: Mapping[int, pl.Series], valued: Sequence[int], separator: str
    ) -> None:
        self._fields, self._separator = fields, separator
        self._valued = [fields[place] for place in valued if place in fields]
        # One query asks this of all the columns, where a query for each takes 0.1 ms.
        table = pl.DataFrame({str(place): text for place, text in fields.items()})
        self._has_commas = _of_each(table, pl.all().str.contains(",", literal=True).any())
        self._is_grouped = _of_each(table, pl.all().str.contains(_grouped_by(".")).all())
        self._values_have_commas = any(self._has_commas.get(place) for place in valued)

    def of(self, place: int, later: Iterable[pl.Series]) -> Decimals:
        """By the column's own cells, else by the other columns, else by its later cells."""
        text = self._fields[place]
        marks_thousands = self._is_grouped[place] and _marks_thousands(text, ".")
        presumes_point = self._separator != ";" and not marks_thousands
        if presumes_point and not (self._values_have_commas or self._has_commas[place]):
            return Decimals()
        marks = self._shown_by(text) or self._shown_by_table
        if len(marks) != 1 and ambiguous(text.str.strip_chars(), presumes_point).any():
            marks = next(filter(None, map(decimal_marks, later)), set())
        return Decimals(min(marks) if len(marks) == 1 else None, presumes_point)

    def _shown_by(self, text: pl.Series) -> set[str]:
        # Between commas and tabs, 1.200 is a decimal so often that it is never taken for more.
        candidates = ",." if self._separator == ";" else ","
        implied = {OTHER_MARK[mark] for mark in candidates if _marks_thousands(text, mark)}
        return decimal_marks(text.str.strip_chars()) or implied

    @cached_property
    def _shown_by_table(self) -> set[str]:
        marks = set()
        for text in self._valued:
            # Between commas, a few cells such as "1,2" are as likely lists of answers.
            is_list = self._separator == "," and 2 * text.str.contains(",").sum() <= text.count()
            marks |= self._shown_by(text) - ({","} if is_list else set())
        return marks


def _of_each(table: pl.DataFrame, question: pl.Expr) -> dict[int, bool]:
    return {int(answer.name): answer.item() for answer in table.select(question)}


def _grouped_by(mark: str) -> str:
    """The pattern of a cell that is a whole number in groups of three digits, or has no digit."""
    grouped_integer = rf"-?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})*"
    return rf"^\s*(?:{grouped_integer}|0|\D*)\s*$"


def _marks_thousands(text: pl.Series, mark: str) -> bool:
    """Whether 1.200 stands beside 950. Whoever pads decimals with zeros would write 950.000."""
    if not text.str.contains(_grouped_by(mark)).all():
        return False
    is_padded = text.str.contains(rf"[{mark}][0-9][0-9]0\s*$").any()
    return is_padded and text.str.contains(r"^\s*-?[0-9]{3}\s*$").any()
