"""The functions of the formula language. To add one, write its file and register it here."""

from sumsq.formula.function_registry import register
from sumsq.formula.functions.as_is import AsIs, AsNumeric, QuotedName
from sumsq.formula.functions.category import AsCategory, Ordered, Relevel
from sumsq.formula.functions.choices import EXTREMES, IfElse, IsMissing
from sumsq.formula.functions.cut import Cut
from sumsq.formula.functions.date_parts import DATE_PARTS
from sumsq.formula.functions.days import Days, Years
from sumsq.formula.functions.elementary import ELEMENTARY
from sumsq.formula.functions.interaction import Interaction
from sumsq.formula.functions.lags import Difference, Lag, Lead
from sumsq.formula.functions.level_columns import LevelColumns
from sumsq.formula.functions.named_constants import NAMED_CONSTANTS
from sumsq.formula.functions.number import LeadingNumber
from sumsq.formula.functions.offset import Offset
from sumsq.formula.functions.poly import Poly
from sumsq.formula.functions.scaling import SUMMARIES, Center, Scale
from sumsq.formula.functions.splines import BSpline, NaturalSpline

register(*ELEMENTARY, *NAMED_CONSTANTS, AsIs(), AsNumeric(), QuotedName(), LeadingNumber())
register(IfElse(), IsMissing(), *EXTREMES)
register(Days(), Years(), *DATE_PARTS, Lag(), Lead(), Difference())
register(Center(), Scale(), *SUMMARIES, Poly(), BSpline(), NaturalSpline())
register(AsCategory(), Ordered(), Relevel(), Cut(), Interaction(), LevelColumns(), Offset())
