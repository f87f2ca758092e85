"""A column of text cells, with what it takes to read them and to point at one."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from sumsq.errors import SumsqError
from sumsq.sources.cell_patterns import MISSING_VALUE, PLAINLY_MISSING
from sumsq.sources.files.read_options import ReadOptions
from sumsq.sources.reading_notes import ReadingNotes, quoted
from sumsq.sources.text_rule import category_of, words_for_numbers

_MOST_STRAYS = 20  # that one remedy lists


class Decimals(NamedTuple):
    """What is known of a column's decimal mark before its cells are read."""

    mark: str | None = None
    presumes_point: bool = True  # false where 1.234 may well be 1234, as between semicolons


class Cells(NamedTuple):
    text: pl.Series
    name: str
    locate: Callable[[int], str]
    options: ReadOptions
    notes: ReadingNotes
    decimals: Decimals = Decimals()

    @property
    def na(self) -> tuple[str, ...]:
        return self.options.missing_in(self.name)

    @property
    def are_numbers(self) -> bool:
        """Whether the user says that the figures are to be taken as they stand."""
        return self.name in (self.options.numbers or ())

    def present(self) -> pl.Series:
        """The stripped cells, with null for what is missing among numbers and dates."""
        text = self.text.str.strip_chars()
        is_missing = text.str.contains(MISSING_VALUE) | text.is_in(self.na)
        return text.set(is_missing.fill_null(False), None)

    def note_missing(self, present: pl.Series) -> None:
        if present.null_count() > self.text.null_count():
            spellings = self.text.filter(present.is_null()).drop_nulls().str.strip_chars().unique()
            for cell in set(spellings) - {*PLAINLY_MISSING, *self.na}:
                self.note(f"Read {cell!r} as missing in")

    def note(self, before: str, after: str = ".") -> None:
        self.notes.add(before, self.name, after)

    def first(self, chosen: pl.Series) -> tuple[str, str]:
        """The first of the chosen cells, and a phrase such as "line 5 of 'a.csv' has 'x'"."""
        row = chosen.arg_true()[0]
        cell = self.text[row].strip()
        return cell, f"{self.locate(row)} has {quoted(cell)}"

    def stray(self, chosen: pl.Series, holds: str, may_be_category: bool = True) -> SumsqError:
        """For cells that are not of the column's kind."""
        _, where = self.first(chosen)
        strays = self.text.filter(chosen).str.strip_chars().unique(maintain_order=True)
        if not may_be_category and chosen.sum() == self.present().count() and len(strays) > 1:
            return words_for_numbers(self.name, where)
        remedies = "Correct the cell"
        if len(strays) <= _MOST_STRAYS:  # more are no spellings of a gap, but values
            remedies += f", or treat it as missing with {self.options.remedy(na=tuple(strays))}"
        else:
            remedies += f" and the {chosen.sum() - 1:,} like it"
        if may_be_category:
            remedies += f", or write {category_of(self.name)} to make the column a category"
        return SumsqError(f"Column {self.name!r} {holds}, but {where}. {remedies}.")
