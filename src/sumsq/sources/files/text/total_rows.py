"""Rows that sum others up. A label says where to look, and arithmetic decides.

A match is weighed by the digits that agree, which are the odds against a coincidence.
A run is the rows [start:stop]; with running sums S, it adds up to S[stop] − S[start].
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

_TOTAL_WORDS = (
    r"\b(?:(?:sub-?)?tota(?:l|ls|le|al|ux)|sum|summe|suma|soma|\w*gesamt\w*|итого|всего)\b"
    r"|[合总小][计計]|합계|Σ"
)
TOTAL = f"(?i){_TOTAL_WORDS}"
_ENDS_IN_TOTAL = rf"(?i)(?:{_TOTAL_WORDS})\W*$"  # "Total Recall" does not
_MEAN = r"(?i)^(?:mean|average|avg|mittelwert|moyenne|media|平均)\b"
_STATISTIC = r"(?i)^(?:min(?:imum)?|max(?:imum)?|median|count|n|s\.?d|s\.?e|st(?:d|d?.?dev)\w*)\W*$"
SUMMARY = f"{TOTAL}|{_MEAN}|{_STATISTIC}"
_LIKELY, _CERTAIN = 2.5, 4.5  # digits that agree
_MOST_OF_TABLE = 0.8  # the share of the rows that a set of subtotals must account for
_FEWEST_ROWS = 5  # of a table in which a row without a label may be a total
_LONGEST_LABEL = 50
_LOOSE_MATCH = 0.02  # relative: columns that add up this nearly may be standards or their readings
_MOST_SCATTER = 0.25  # of readings about a line through 0, relative to their length
_KEY_COLUMNS = 3  # whose running sums are searched


class NumberRows(NamedTuple):
    """A table's numbers. In a long one, a row may stand for a run of ordinary rows."""

    sums: np.ndarray  # rows × columns; 0 where missing
    counts: np.ndarray  # of the cells in each sum
    peaks: np.ndarray  # the largest of them in size
    labels: pl.DataFrame  # column 0: words among a first field's numbers; then the text fields

    def labelled(self, pattern: str) -> np.ndarray:
        found = np.zeros(len(self.sums), bool)
        for labels in self.labels:
            if labels.count():
                is_label = labels.str.contains(pattern) & (labels.str.len_chars() <= _LONGEST_LABEL)
                if is_label.sum() <= max(0.6 * len(found), 3):  # most rows cannot be totals
                    found |= is_label.fill_null(False).to_numpy()
        return found

    def only(self, chosen: np.ndarray) -> "NumberRows":
        labels = self.labels.filter(chosen)
        return NumberRows(self.sums[chosen], self.counts[chosen], self.peaks[chosen], labels)

    def condensed(self) -> tuple["NumberRows", np.ndarray]:
        """With each run of ordinary rows as one, and the starts of the runs."""
        is_kept = self.labelled(SUMMARY)
        is_kept[[0, -1]] = True
        starts = np.flatnonzero(is_kept | np.roll(is_kept, 1))
        sums, counts = (np.add.reduceat(each, starts) for each in (self.sums, self.counts))
        labels = self.labels.select(pl.when(pl.Series(is_kept)).then(pl.all()))[starts]
        return NumberRows(sums, counts, np.maximum.reduceat(self.peaks, starts), labels), starts


class Totals(NamedTuple):
    proven: np.ndarray
    suspected: np.ndarray  # by their labels, or by sums that may be chance
    doubtful: np.ndarray  # of those, the ones that are too large to pass for data


def find_totals(rows: NumberRows) -> Totals:
    proven, suspected, doubtful = np.zeros((3, len(rows.sums)), bool)
    if (is_summary := rows.labelled(SUMMARY)).any():
        suspected = rows.labelled(TOTAL)
        # "Total" in a column of years cannot be data, whatever the sums.
        proven = is_summary & rows.labels.to_series().is_not_null().to_numpy()
        proven |= _labelled_totals(rows, is_total=suspected, is_plain=~is_summary)
    while (~proven).sum() >= _FEWEST_ROWS:  # from subtotals up to the grand total
        found, may_be_data = _unlabelled_totals(rows.only(~proven))
        if may_be_data or not found.any():
            suspected[~proven] |= found
            break
        proven[~proven] = found
    if proven.any():
        grand_total = np.abs(rows.sums[proven]).max(axis=0)
        proven[~proven] = _second_breakdown(rows.sums[~proven], grand_total)
        is_at_foot = np.logical_and.accumulate(is_summary[::-1])[::-1]
        proven |= is_at_foot & np.logical_or.accumulate(proven & is_at_foot)  # Max, below Mean
    if len(proven) >= _FEWEST_ROWS and np.count_nonzero(last := rows.sums[-1]) > 1:
        suspected[-1] |= np.allclose(last, rows.sums[:-1].sum(axis=0), rtol=1e-9, atol=0)
    if (suspected := suspected & ~proven).any():
        doubtful = suspected & rows.labelled(_ENDS_IN_TOTAL)
        doubtful &= _are_large(rows.only(doubtful), rows.only(~(proven | doubtful)))
    return Totals(proven, suspected, doubtful)


def _are_large(rows: NumberRows, others: NumberRows) -> bool:
    """Whether one tops all others in half its columns, or they outweigh them in any."""
    exceeds = rows.peaks > others.peaks.max(axis=0, initial=0)
    outweighs = rows.peaks.sum(axis=0) > 0.9 * np.abs(others.sums).sum(axis=0)
    tops_half = 2 * exceeds.sum(axis=1) >= rows.counts.sum(axis=1).clip(1)
    return bool(tops_half.any() or (outweighs & exceeds).any())


def _labelled_totals(rows: NumberRows, is_total: np.ndarray, is_plain: np.ndarray) -> np.ndarray:
    """Totals and means that match the plain rows up to another label, or to an end of the table."""
    sums, counts = (_running(each * is_plain[:, None]) for each in (rows.sums, rows.counts))
    is_mean = rows.labelled(_MEAN)
    at = np.flatnonzero(is_total | is_mean)
    ends = np.flatnonzero(np.r_[True, ~is_plain[1:], True])
    stated, step, place = rows.sums[at], _resolution(rows.sums), np.searchsorted(ends, at)
    above, below = (ends[(place - 1).clip(0)], at), (at, ends[place + 1])
    whole = np.zeros_like(at), np.full_like(at, len(is_plain))
    # A mean must match in every column, and a total in half, since rates do not add up.
    needed = np.maximum(np.count_nonzero(stated, axis=1) / np.where(is_mean[at], 1, 2), 1)
    covered, is_likely = np.zeros(len(at)), np.zeros(len(at), bool)
    for start, stop in [above, below, whole, *_nearest_runs(sums, stated, at, ends)]:
        cells = (counts[stop] - counts[start]).clip(1)
        divisor, length = np.where(is_mean[at, None], cells, 1), cells.max(axis=1)
        # Cells rounded after they were added up are each off by up to half a step, at random.
        rounding = 0.51 * step.clip(max=1) * np.sqrt(cells / divisor)
        tolerance = np.maximum(rounding, 1e-3 * np.abs(stated))
        digits = _agreeing_digits(stated, (sums[stop] - sums[start]) / divisor, tolerance, step)
        matches = np.count_nonzero(digits, axis=1) >= needed
        covered = np.maximum(covered, matches * length)
        is_likely |= (digits.sum(axis=1) >= _LIKELY) & (matches | is_total[at]) & (length > 2)
    # Small numbers add up by chance, but not so as to cover the table.
    found = np.zeros(len(is_plain), bool)
    found[at] = is_likely | ((covered > 0) & (covered.sum() >= _MOST_OF_TABLE * counts[-1].max()))
    found &= is_total | found[is_mean].all()  # or else "average" is a level like any other
    # Totals may also stand apart from their parts, as in a long table that is sorted by sex.
    together, count = rows.sums[is_total].sum(axis=0), is_total.sum()
    digits = _agreeing_digits(together, sums[-1], 1e-3 * np.abs(together), step * count**0.5)
    return found | (is_total & (digits.sum() >= _LIKELY) & (3 * count <= len(found)))


def _unlabelled_totals(rows: NumberRows) -> tuple[np.ndarray, bool]:
    """The first or the last row, the rows that share a label, or else subtotals among labels.

    With them, whether they may be a top standard instead, which a set of subtotals cannot.
    """
    first_and_last = np.r_[1, np.zeros(len(rows.sums) - 2, int), 2]  # each a level of its own
    levels = [each.rank("dense").fill_null(0).to_numpy() for each in rows.labels if each.count()]
    for codes in [first_and_last, *levels]:
        if (found := _level_of_totals(rows, codes)).any():
            return found, _may_be_by_design(rows, found)
    if levels and not (found := _subtotals(rows)).any():
        found = _totals_on_top(rows)
    return found, found.sum() == 1 and _may_be_by_design(rows, found)


def _may_be_by_design(rows: NumberRows, found: np.ndarray) -> bool:
    """Standards of 0, 5, 10, 15, 20 and 50 add up, and so do readings in proportion to them.

    Standards are all round, in themselves or as multiples of a step. Their readings prove a total
    only by agreeing far better than they scatter about that line.
    """
    is_blank = rows.labels.select(pl.all().fill_null("") == "").to_numpy()
    if (is_blank == found[:, None]).all(axis=0).any():  # only these rows have no name
        return False
    stated, parts = rows.sums[found].sum(axis=0), rows.sums[~found]
    resolution = _resolution(rows.sums)
    step, miss = resolution * found.sum(), np.abs(stated - parts.sum(axis=0))
    matched = np.flatnonzero(miss < _LOOSE_MATCH * np.abs(stated))
    if not len(matched):
        return False
    coarsest = matched[np.argmin(np.abs(stated[matched]) / step[matched])]
    values = rows.sums[:, coarsest]
    if not (_are_round(values) | _are_round(values / resolution[coarsest])).all():
        return False
    standards, readings = parts[:, coarsest], matched[matched != coarsest]
    slopes = standards @ parts[:, readings] / (standards @ standards)
    scatter = np.linalg.norm(parts[:, readings] - np.outer(standards, slopes), axis=0)
    are_proportional = (scatter < _MOST_SCATTER * np.linalg.norm(parts[:, readings], axis=0)).all()
    digits = np.log10((scatter / np.maximum(step, 2 * miss)[readings]).clip(1))
    by_chance = 0.5 * (len(readings) - 1)  # each further column gains about half a digit
    return bool(are_proportional and digits.sum() < _LIKELY + by_chance)


def _are_round(values: np.ndarray) -> np.ndarray:
    """One digit, perhaps followed by a 5, as in 40 and 0.25: chosen, rather than measured."""
    sizes = np.where(values == 0, 1.0, np.abs(values))
    halves = 2 * sizes / 10.0 ** np.floor(np.log10(sizes))
    return np.isclose(halves, np.rint(halves), rtol=1e-9, atol=0)


def _totals_on_top(rows: NumberRows) -> np.ndarray:
    """The large ones among the first rows, if the very first is the exact sum of all the later.

    Such are a country and its regions, above the districts. Where some of those are suppressed,
    the first row alone may exceed their sum by as much as the largest could have been.
    """
    sums, total, places = rows.sums, rows.sums[0], np.arange(len(rows.sums))
    below = sums.sum(axis=0) - _running(sums)[1 : len(sums) // 2]
    digits = _agreeing_digits(total, below, 1e-9 * np.abs(total), _resolution(sums))
    # Any of these sums could match by chance, so they need that many more digits.
    is_proven = digits.sum(axis=1) >= _CERTAIN + np.log10(places[1 : len(below) + 1])
    if is_proven.any() and (rows.peaks[0] > rows.peaks[1:]).any(axis=1).all():
        is_on_top = places <= is_proven.argmax()
        return is_on_top & (rows.peaks > rows.peaks[~is_on_top].max(axis=0)).any(axis=1)
    gaps, largest = (rows.counts[1:] == 0).sum(axis=0), rows.peaks[1:].max(axis=0)
    miss = total - sums[1:].sum(axis=0)
    is_near = (miss >= 0) & (miss <= gaps * largest) & (miss < 0.1 * total) & (total > 10 * largest)
    return (places == 0) & is_near.all() & (len(total) > 1)


def _level_of_totals(rows: NumberRows, codes: np.ndarray) -> np.ndarray:
    """The rows of a label, such as "World" or none, that add up to as much as all others."""
    by_level = np.column_stack([np.bincount(codes, column) for column in rows.sums.T])
    others, sizes = by_level.sum(axis=0) - by_level, np.bincount(codes, rows.counts.max(axis=1))
    is_near = (np.abs(by_level - others) < 0.01 * np.abs(by_level)).any(axis=1)
    for level in np.flatnonzero(is_near & (3 * sizes <= sizes.sum())):  # two parts to a total
        stated, parts, size = by_level[level], rows.only(codes != level), sizes[level]
        # In 1, 2, 4, 8, … the last is all but the sum, so a near miss needs parts well below half.
        has_small_parts = parts.peaks.max(axis=0) < 0.45 * np.abs(stated) / size
        tolerance = np.where(has_small_parts, 0.01, 1e-9) * np.abs(stated)
        digits = _agreeing_digits(stated, others[level], tolerance, _resolution(rows.sums) * size)
        matched = (digits > 0) & (np.count_nonzero(parts.sums, axis=0) > 1)
        if not matched.any():
            continue
        # Columns that are multiples of each other prove no more than one.
        rank = np.linalg.matrix_rank(rows.sums[:, matched] / stated[matched], rtol=1e-9)
        needed = _LIKELY - 0.5 if rank > 1 else _LIKELY
        is_partial = matched.sum() < np.count_nonzero(stated)
        if digits[matched].mean() * rank >= (_CERTAIN if is_partial else needed):
            return codes == level
    return np.zeros(len(codes), bool)


def _subtotals(rows: NumberRows) -> np.ndarray:
    """Rows that equal the exact sum of two or more rows beside them.

    Among many rows some do so by chance. So they must cover the table, or be its largest row.
    """
    sums, count = rows.sums, len(rows.sums)
    running, nonzero = _running(sums), _running(sums != 0)
    tolerance, step = 1e-12 * np.abs(sums).sum(axis=0), _resolution(sums)
    is_largest = (rows.peaks == rows.peaks.max(axis=0)).sum(axis=1) > sums.shape[1] / 2
    for start, stop in _nearest_runs(running, sums, np.arange(count), np.arange(count + 1)):
        digits = _agreeing_digits(sums, running[stop] - running[start], tolerance, step)
        digits *= (nonzero[stop] - nonzero[start] > 1) & (rows.counts == 1)
        matches, proof = np.count_nonzero(digits, axis=1), digits.sum(axis=1)
        matches_all = (matches > 1) & (matches == np.count_nonzero(sums, axis=1))
        matches_most = matches == max(matches.max(), 1)
        for found, needed in ((matches_all, _LIKELY), (matches_most, 2 * _CERTAIN)):
            opened, closed = (np.bincount(end[found], minlength=count + 1) for end in (start, stop))
            is_in_run = np.cumsum(opened - closed)[:-1] != 0
            found = found & ~is_in_run  # one within another's run is chance, as in 1, 2, 3, 5, 8
            covers = _MOST_OF_TABLE * count <= (stop - start + 1)[found].sum() <= count
            # A design such as months 1, 2, 3, 6 adds up alike in every group, and so counts once.
            if covers and found.sum() > 1 and np.unique(proof[found]).sum() >= needed:
                return found
        if (found := is_largest & matches_all & (stop - start > 2) & (proof > 2 * _CERTAIN)).any():
            return found
    return np.zeros(count, bool)


def _second_breakdown(sums: np.ndarray, total: np.ndarray) -> np.ndarray:
    """A few rows that make up the grand total before many do so again, as regions before states."""
    running = _running(sums)
    # How many rows add up to the total, and to twice the total; 0 if none do.
    once, twice = (np.isclose(running, k * total, 1e-12, 0).all(axis=1).argmax() for k in (1, 2))
    return (np.arange(len(sums)) < once) & (twice > 2 * once)


def _nearest_runs(
    running: np.ndarray, stated: np.ndarray, at: np.ndarray, ends: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each row, the runs above and below it that stop at one of `ends` and come nearest."""
    for key in np.argsort(-np.abs(stated).sum(axis=0))[:_KEY_COLUMNS]:
        order = ends[np.argsort(running[ends, key], kind="stable")]
        middles = (running[order[1:], key] + running[order[:-1], key]) / 2
        start = order[np.searchsorted(middles, running[at, key] - stated[:, key])]
        stop = order[np.searchsorted(middles, running[at + 1, key] + stated[:, key])]
        yield np.minimum(start, at), at
        yield at + 1, np.maximum(stop, at + 1)


def _agreeing_digits(
    stated: np.ndarray, sums: np.ndarray, tolerance: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """log₁₀(size / miss), for a miss of at least a step. It is 0 only outside the tolerance."""
    miss, size = np.abs(stated - sums), np.abs(stated)
    digits = np.log10(np.maximum(size / np.maximum(step, 2 * miss).clip(1e-200), 1.01))
    return np.where((miss <= tolerance) & (size > 0), digits, 0)


def _resolution(sums: np.ndarray) -> np.ndarray:
    """Each column's greatest common divisor, to twelve digits: 25 for doses of 0, 25 and 100."""
    unit = 10.0 ** (np.ceil(np.log10(np.abs(sums).max(axis=0) + 1e-100)) - 12)
    return np.gcd.reduce(np.rint(sums / unit).astype(np.int64), axis=0).clip(1) * unit


def _running(values: np.ndarray) -> np.ndarray:
    """The sums of the rows above each place, and of all."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])
