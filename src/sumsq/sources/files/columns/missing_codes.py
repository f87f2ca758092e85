"""Numbers that stand for a missing value, such as -999."""

import math
import re
from contextlib import suppress

import numpy as np

from sumsq.errors import SumsqError
from sumsq.sources.base import Numbers
from sumsq.sources.files.columns.text_cells import Cells

# 99, 999.9 and 99900, or -9 and -9.99. Surveys add neighbours, such as 98 and -7.
_NINES = re.compile(r"99+(?:\.9+)?|-9+(?:\.9+)?|-?999+0+")
_NEIGHBOURS = 3  # they lie less than this from the code
_TIMES_THE_REST = 2.5  # 999 beside directions of up to 360 is a code


def without_codes(numbers: Numbers, cells: Cells) -> Numbers:
    """Mark as missing the codes in na=, however they are spelled, and those that are plainly so."""
    for cell in cells.na:
        with suppress(ValueError, OverflowError):
            code = int(cell) if cell.lstrip("-").isdecimal() else float(cell.replace(",", "."))
            numbers = _masked(numbers, numbers.values == code)
    while not cells.are_numbers and (codes := _suspects(numbers)):
        spelled = tuple(f"{code:.15g}" for code in codes)
        keep = cells.options.remedy(numbers=(cells.name,))
        is_code = np.isin(numbers.values, codes)
        if not all(map(_is_plainly_code, codes)):
            # 99 may be a true value in another column.
            missing = {"na": spelled} if codes[0] < 0 else {"na_in": {cells.name: spelled}}
            row = int(is_code.argmax())
            raise SumsqError(
                f"Column {cells.name!r} may have a code for missing values: {cells.locate(row)} "
                f"has {numbers.values[row]:.15g}, far from the rest. If it is missing, use "
                f"{cells.options.remedy(**missing)}. If it is a true value, use {keep}."
            )
        cells.note(f"Read {' and '.join(spelled)} as missing in", f"; to keep it, use {keep}.")
        numbers = _masked(numbers, is_code)
    return numbers


def _suspects(numbers: Numbers) -> list[float]:
    """The codes at one end of a batch. An ordinary one costs its least and its greatest value."""
    values = numbers.values if numbers.missing is None else numbers.values[~numbers.missing]
    low, high = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    for end in filter(_is_nines, (low, high)):
        distinct = np.unique(values[np.isfinite(values)])
        is_code = (np.abs(distinct - end) < _NEIGHBOURS) & ((distinct - end) % 1 == 0)
        outer = distinct[:3] if end < 0 else distinct[-3:]  # -99.9 may follow -999.9
        is_code |= np.isin(distinct, [code for code in outer[abs(outer) >= 99] if _is_nines(code)])
        if _nines_are_far(end, distinct[~is_code]):
            return distinct[is_code].tolist()
    # Or else one round negative value, repeated, in a column that has no other.
    is_round = math.isfinite(low) and round(low, 2) == low
    repeats = np.count_nonzero(values == low) if low < 0 and is_round else 0
    is_alone = repeats > 1 and repeats == np.count_nonzero(values < 0)
    return [float(low)] if is_alone and _is_far_below(low, values[values >= 0]) else []


def _is_nines(value: float) -> bool:
    return _NINES.fullmatch(f"{value:.15g}") is not None


def _is_plainly_code(value: float) -> bool:
    """-999 and -99.9 are taken for missing unasked, but not 999 or -99."""
    return value < 0 and f"{value:.15g}".count("9") >= 3


def _nines_are_far(code: float, rest: np.ndarray) -> bool:
    """`rest` are the other distinct values, in order."""
    if len(rest) < 2:
        return _is_plainly_code(code)
    if _is_plainly_code(code):  # the rest stay clear of it by half its size, and half their range
        return rest[0] > code / 2 and (rest[0] >= 0 or rest[0] - code > (rest[-1] - rest[0]) / 2)
    if code % 1 and np.isclose(rest % 1, code % 1).mean() > 0.5:  # prices, such as 4.99 and 99.99
        return False
    if code == -9:  # only beside answers such as 0 and 1
        return rest[0] >= 0 and rest[-1] < 9 and not (rest % 1).any()
    return abs(code) > _TIMES_THE_REST * np.abs(rest).max()


def _is_far_below(code: float, rest: np.ndarray) -> bool:
    """Whether the gap is twice the range of the rest, or as wide as its lowest quarter."""
    distinct = np.unique(rest)
    if len(distinct) < 4:
        return False
    gap, above = distinct[0] - code, distinct - distinct[0]
    # Levels such as -10, 0, 10, 20 have a gap like any other, which would hold few of them.
    is_wide = gap > np.quantile(rest, 0.25) - distinct[0] and np.count_nonzero(above < gap) >= 10
    return bool(gap > 2 * above[-1] or is_wide)


def _masked(numbers: Numbers, is_code: np.ndarray) -> Numbers:
    if not is_code.any():
        return numbers
    missing = is_code if numbers.missing is None else is_code | numbers.missing
    if ratio := numbers.ratio:
        ratio = ratio._replace(numerators=np.where(is_code, 0, ratio.numerators))
    blank = math.nan if numbers.values.dtype.kind == "f" else 0
    return Numbers(np.where(is_code, blank, numbers.values), missing, ratio=ratio)
