"""days(d, since="2022-01-01"): the days from a date to the dates in a column."""

from datetime import UTC, datetime, timedelta
from fractions import Fraction

from sumsq.formula.function_registry import Evaluates, Parameter, Transform, Value, is_column
from sumsq.formula.tree import Call, Constant, Node, Number, Sum

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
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


class Days(Transform):
    name = "days"
    parameters = (
        Parameter("d", accepts=is_column, remedy=_REMEDY),
        Parameter(
            "since", is_constant=True, keyword_only=True, accepts=_is_iso_date, remedy=_REMEDY
        ),
    )
    is_rounded = False
    needs_dates = True

    def evaluate(self, call: Call, evaluator: Evaluates[Value]) -> Value:
        (dates,) = call.operands  # in arithmetic, a date is its days from the epoch
        origin = Number(_days_from_epoch(str(call.constant("since"))))
        return evaluator.value(Sum((("+", dates), ("-", origin))))
