"""days(d, since="2022-01-01") and years(): the time from a date to the dates in a column."""

from datetime import UTC, datetime, timedelta
from fractions import Fraction

from sumsq.formula.function_registry import Abbreviation, Parameter
from sumsq.formula.inputs import bare_column
from sumsq.formula.tree import Call, Constant, Node, Number, Product, Sum

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DAYS_IN_YEAR = Fraction("365.25")
_REMEDY = 'Give a column and a date, with its year first, as in days(d, since="2022-01-01").'


def _days_from_epoch(date: str) -> Fraction:
    """A time without a zone is in UTC."""
    moment = datetime.fromisoformat(date)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return Fraction((moment - _EPOCH) // _MICROSECOND, timedelta(days=1) // _MICROSECOND)


def _is_iso_date(argument: Node | Constant) -> bool:
    if not isinstance(argument, str):
        return False
    try:
        datetime.fromisoformat(argument)
    except ValueError:
        return False
    return True


def is_column_or_lag(argument: Node | Constant) -> bool:
    return isinstance(argument, Node) and bare_column(argument) is not None


class Days(Abbreviation):
    name = "days"
    parameters = (
        Parameter("d", accepts=is_column_or_lag, remedy=_REMEDY),
        Parameter(
            "since", is_constant=True, keyword_only=True, accepts=_is_iso_date, remedy=_REMEDY
        ),
    )
    needs_dates = True

    def definition(self, call: Call) -> Node:
        (dates,) = call.operands  # in arithmetic, a date is its days from the epoch
        origin = Number(_days_from_epoch(str(call.constant("since"))))
        return Sum((("+", dates), ("-", origin)))


class Years(Days):
    name = "years"

    def definition(self, call: Call) -> Node:
        return Product((("*", super().definition(call)), ("/", Number(_DAYS_IN_YEAR))))
