"""The functions of the formula language. To add one, write its file and register it here."""

from sumsq.formula.function_registry import register
from sumsq.formula.functions.as_is import AsIs
from sumsq.formula.functions.category import AsCategory
from sumsq.formula.functions.days import Days
from sumsq.formula.functions.elementary import ELEMENTARY
from sumsq.formula.functions.level_columns import LevelColumns
from sumsq.formula.functions.number import LeadingNumber
from sumsq.formula.functions.offset import Offset
from sumsq.formula.functions.poly import Poly

register(
    *ELEMENTARY, Days(), LeadingNumber(), AsIs(), AsCategory(), LevelColumns(), Poly(), Offset()
)
