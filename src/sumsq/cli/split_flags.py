"""The flags of `sumsq fit` that split the rows among many fits: groups and windows."""

from typing import TYPE_CHECKING, Any, NamedTuple

import click

from sumsq import api
from sumsq.cli.shared_flags import number_or_text, together
from sumsq.errors import SumsqError
from sumsq.sources.base import Source

if TYPE_CHECKING:
    from sumsq.many.fits import Fits


split_options = together(
    click.option("--by", multiple=True, metavar="COL", help="One fit for each value; repeatable."),
    click.option(
        "--window",
        type=number_or_text,
        metavar="N|TIME",
        help="One fit for each N rows, or each 30D.",
    ),
    click.option("--expanding", is_flag=True, help="One fit for the rows up to each row."),
    click.option(
        "--halflife", type=number_or_text, metavar="N|TIME", help="The age at which weights halve."
    ),
    click.option("--step", type=int, metavar="N", help="Keep only every Nth window."),
    click.option("--min-nobs", type=int, metavar="N", help="The fewest usable rows in a window."),
)


class Split(NamedTuple):
    by: tuple[str, ...]
    window: int | str | None
    expanding: bool
    min_nobs: int | None
    halflife: float | str | None
    step: int | None

    @property
    def is_rolling(self) -> bool:
        return self.window is not None or self.expanding or self.halflife is not None

    def check(self) -> None:
        if self.window is not None and self.expanding:
            raise SumsqError("--window conflicts with --expanding. Leave one of them out.")
        for flag, value in (("--min-nobs", self.min_nobs), ("--step", self.step)):
            if value is not None and not self.is_rolling:
                raise SumsqError(
                    f"{flag} applies only to --window, --expanding and --halflife. "
                    "Add one, or leave it out."
                )

    def fits(self, formula: str, source: Source, options: dict[str, Any]) -> "Fits":
        if not self.is_rolling:
            return api.fit_groups(formula, source, list(self.by), **options)
        return api.fit_rolling(
            formula,
            source,
            self.window,
            by=list(self.by) or None,
            min_nobs=self.min_nobs,
            halflife=self.halflife,
            step=self.step,
            **options,
        )
