"""Numbers that stand for a missing value, such as -999."""

import math
import re
from contextlib import suppress

import numpy as np

from sumsq.errors import SumsqError
from sumsq.sources.base import Numbers
from sumsq.sources.files.columns.text_cells import Cells

# 99, 999.9 and 99900, or -9 and -9.99. Surveys add neighbours, such as 98 and -7.
_NINES = re.compile(r"99+(?:\.9+)?|-9+(?:\.9+)?|-?99+00+|-?9990")
_NEIGHBOURS = 3  # they lie less than this from the code
# Those of surveys (77, 888, -666666666), of loggers (7999), and the ends of 16 and 32 bits.
_OTHER_CODES = re.compile(r"-?(?:([6-8])\1+|[67]999|3276[78]|65535|214748364[78])")
_FILL_VALUE = 1e20  # and beyond, as in climate files and from overloaded instruments
_TIMES_THE_REST = 2.5  # 999 beside directions of up to 360 is a code
_OUTER_VALUES = 6  # at one end, that may be codes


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
            # 99 and -1 may be true values in another column.
            missing = {"na": spelled} if max(codes) <= -99 else {"na_in": {cells.name: spelled}}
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
    for end in filter(_looks_like_code, (low, high)):
        if codes := _codes_at(end, values[np.isfinite(values)]):
            return codes
    # Or else one round negative value, in a column that has no other or none nearly so large.
    if not (-math.inf < low < 0 and round(low, 2) == low):
        return []
    repeats = int(np.count_nonzero(values == low))
    if repeats == np.count_nonzero(values < 0):
        is_code = _is_far_below(low, repeats, values[values >= 0]) or (low < -99 and _is_nines(low))
    else:
        is_code = repeats > 1 and low % 100 == 0 and _are_far(np.array([low]), values[values > low])
    return [float(low)] if is_code else []


def _codes_at(end: float, values: np.ndarray) -> list[float]:
    """A code at one end of the values, and those next to it, if together they stand apart."""
    distinct, counts = np.unique(values, return_counts=True)
    outer = distinct[:_OUTER_VALUES] if end < 0 else distinct[-_OUTER_VALUES:]
    codes = [each for each in outer if _looks_like_code(each) and each / end > 0 and abs(each) > 9]
    is_code = np.isin(distinct, codes) | (distinct == end)
    is_code |= (np.abs(distinct - end) < _NEIGHBOURS) & ((distinct - end) % 1 == 0)
    if end == -9 and not (distinct[distinct < 0] % 1).any():  # surveys go on with -8 to -1
        is_code |= (distinct < 0) & (np.count_nonzero(distinct < 0) <= _OUTER_VALUES)
    if abs(end) < 1000 and not _is_nines(end) and counts[is_code].sum() < 2:
        return []  # one 77 is as likely a value
    return distinct[is_code].tolist() if _are_far(distinct[is_code], distinct[~is_code]) else []


def _looks_like_code(value: float) -> bool:
    is_other = _OTHER_CODES.fullmatch(f"{value:.15g}") or _FILL_VALUE <= abs(value) < math.inf
    return _is_nines(value) or bool(is_other)


def _is_nines(value: float) -> bool:
    return _NINES.fullmatch(f"{value:.15g}") is not None


def _is_plainly_code(value: float) -> bool:
    """-999 and -99.9 are taken for missing unasked, but not 999 or -99."""
    return value < 0 and _is_nines(value) and f"{value:.15g}".count("9") >= 3


def _are_far(codes: np.ndarray, rest: np.ndarray) -> bool:
    """`rest` are the other distinct values, in order."""
    code = codes[np.abs(codes).argmin()]  # the nearest to them
    if len(rest) < 2:
        return _is_plainly_code(code)
    if _is_plainly_code(code):  # the rest stay clear of it by half its size, and half their range
        return rest[0] > code / 2 and (rest[0] >= 0 or rest[0] - code > (rest[-1] - rest[0]) / 2)
    if code % 1 and np.isclose(rest % 1, code % 1).mean() > 0.5:  # prices, such as 4.99 and 99.99
        return False
    if codes[0] == -9:  # alone, only beside answers such as 0 and 1
        return rest[0] >= 0 and (rest[-1] < 9 or len(codes) > 1) and not (rest % 1).any()
    times = 1e10 if abs(code) >= _FILL_VALUE else _TIMES_THE_REST  # some data spans many powers
    return abs(code) / times > np.abs(rest).max()


def _is_far_below(code: float, repeats: int, rest: np.ndarray) -> bool:
    """Whether the gap is twice the range of the rest, or as wide as its lowest quarter."""
    distinct = np.unique(rest)
    if len(distinct) < 4 or repeats < 2:
        return False
    gap, above = distinct[0] - code, distinct - distinct[0]
    # Levels such as -10, 0, 10, 20 have a gap like any other, which would hold few of them.
    is_wide = gap > np.quantile(rest, 0.25) - distinct[0] and np.count_nonzero(above < gap) >= 10
    # Below counts of up to hundreds, -1 is near, but far more frequent than 1 and 2 are.
    near_zero = np.count_nonzero((rest > 0) & (rest <= 2))
    is_spike = code == -1 and len(distinct) >= 20 and repeats >= 5 * (near_zero + 1)
    return bool(gap > 2 * above[-1] or is_wide or is_spike)


def _masked(numbers: Numbers, is_code: np.ndarray) -> Numbers:
    if not is_code.any():
        return numbers
    missing = is_code if numbers.missing is None else is_code | numbers.missing
    if ratio := numbers.ratio:
        ratio = ratio._replace(numerators=np.where(is_code, 0, ratio.numerators))
    blank = math.nan if numbers.values.dtype.kind == "f" else 0
    return Numbers(np.where(is_code, blank, numbers.values), missing, ratio=ratio)
