"""What a polars query's plan says of its runs. A step that is not listed here may do anything."""

import re
from typing import Any

import polars as pl

from sumsq.sources.query import Runs

# How the lines of a plan begin. A line that begins with a bracket lists expressions.
_ROW_WISE_STEPS = re.compile(
    r"DF \[|(Parquet|Csv|Ipc|NDJson) SCAN|PROJECT|ESTIMATED ROWS|SELECTION|SELECT|simple π"
    r"|WITH_COLUMNS|\[|FILTER|FROM|SLICE|ROW[ _]INDEX|EXPLODE|UNNEST|CACHE|RECHUNK|PLAN \d"
    r"|(END )?(UNION\[maintain_order: true|HCONCAT)"
)
_ORDERED_STEPS = re.compile(
    r"(AGGREGATE|SORT BY )\[.*maintain_order: true"
    r"|UNIQUE\[maintain_order: true, keep_strategy: (First|Last|None)"
    r"|(END )?ASOF JOIN|(LEFT|RIGHT) PLAN ON"
)
_ROW_WISE_FUNCTIONS = re.compile(
    r"col|alias|(strict_)?cast|when|then|otherwise|not|negate|is_\w+|fill_\w+|coalesce"
    r"|abs|sign|pow|sqrt|cbrt|exp|log\w*|(arc)?(sin|cos|tan|cot)[h2]?|degrees|radians"
    r"|round\w*|floor|ceil|clip\w*|cut|replace\w*|to_physical|as_struct|\w+_horizontal"
    r"|len|int_range|repeat|shift\w*|diff|pct_change|reverse|gather_every|slice|filter|drop_n\w+"
    r"|(str|dt|cat|struct)\.\w+|(list|arr)\.(get|len\w*|contains)"
)
_ORDERED_FUNCTIONS = re.compile(
    r"sum|mean|median|quantile|std|var|min|max|first|last|count|null_count|n_unique|any|all"
    r"|over|sort|qcut|interpolate\w*|(forward|backward)_fill|(cum|rolling|ewm)_\w+"
)
_JOIN = re.compile(r"(END )?(INNER|LEFT|RIGHT|FULL|CROSS|SEMI|ANTI) JOIN")
# The joins that have no rows but those of the side whose order they keep.
_ONE_SIDED_JOINS = {"left": ("Inner", "Left", "Semi", "Anti"), "right": ("Inner", "Right")}
# A plan shows neither how ties are ranked, nor whether a function is NumPy's or a random one.
_OPAQUE_FUNCTIONS = {"rank", "python_udf"}
# A plan does not escape a quote within text, as in 6", so a quote opens text only where it can.
_TEXT = re.compile(r'(?<=[(\[ ])"[^"\n]*"')
_CALL = re.compile(r"((?:[a-z_]\w*\.)?[a-z_]\w*)\(", re.IGNORECASE)


def runs_of(query: Any) -> Runs:
    plan = _TEXT.sub('""', query.explain(optimized=False))
    lines = [line.strip() for line in plan.splitlines() if line.strip()]
    steps = [line for line in lines if not _ROW_WISE_STEPS.match(line)]
    # Capitals mark types, as in Datetime('μs'), and the parentheses of paths are not calls.
    calls = {call for line in lines if " SCAN [" not in line for call in _CALL.findall(line)}
    functions = [
        call for call in calls if call.islower() and not _ROW_WISE_FUNCTIONS.fullmatch(call)
    ]
    if not steps and not functions:
        return Runs.IDENTICAL
    other_steps = [step for step in steps if not _ORDERED_STEPS.match(step)]
    other_functions = {call for call in functions if not _ORDERED_FUNCTIONS.fullmatch(call)}
    if not all(map(_JOIN.match, other_steps)) or other_functions - _OPAQUE_FUNCTIONS:
        return Runs.ANY
    joins = _runs_of_joins(query) if other_steps else {Runs.SAME_ORDER}
    if not joins or Runs.ANY in joins:
        return Runs.ANY
    return Runs.UNPROVEN if other_functions or Runs.UNPROVEN in joins else Runs.SAME_ORDER


def _runs_of_joins(query: Any) -> set[Runs]:
    """The printed plan omits a join's maintain_order. The walker that GPU engines use has it."""
    runs = set()
    try:
        walker = query._ldf.visit()
        pending = [walker.get_node()]
        while pending:
            walker.set_node(pending.pop())
            pending += walker.get_inputs()
            node = walker.view_current_node()
            if type(node).__name__ == "Join":
                runs.add(_runs_of_join(how=node.options[0], maintain_order=node.options[-1]))
    except (AttributeError, NotImplementedError, pl.exceptions.PolarsError):
        return {Runs.ANY}  # the walker is private, and does not know every step
    return runs


def _runs_of_join(how: Any, maintain_order: Any) -> Runs:
    if maintain_order in ("left_right", "right_left"):
        return Runs.SAME_ORDER
    # Keeping one side's order leaves open that of a row's several matches.
    return Runs.UNPROVEN if how in _ONE_SIDED_JOINS.get(maintain_order, ()) else Runs.ANY
