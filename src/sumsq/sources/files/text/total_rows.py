"""Rows that sum others up. A label says where to look, and arithmetic decides.

A match is weighed by the digits that agree, which are the odds against a coincidence.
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
_LONGEST_LABEL = 50
_KEY_COLUMNS = 3  # whose running sums are searched


class NumberRows(NamedTuple):
    """A table's numbers. In a long one, a row may stand for a run of ordinary rows."""

    sums: np.ndarray  # rows × columns; 0 where missing
    counts: np.ndarray  # of the cells in each sum
    peaks: np.ndarray  # the largest of them in size
    labels: pl.DataFrame  # first any words in a leading column of numbers, then the text columns

    def labelled(self, pattern: str) -> np.ndarray:
        found = np.zeros(len(self.sums), bool)
        for labels in self.labels:
            if labels.count():
                is_label = labels.str.contains(pattern) & (labels.str.len_chars() <= _LONGEST_LABEL)
                if is_label.sum() <= max(0.6 * len(found), 3):  # most rows cannot be totals
                    found |= is_label.fill_null(False).to_numpy()
        return found

    def only(self, chosen: np.ndarray) -> "NumberRows":
        sums, counts, peaks, labels = self
        return NumberRows(sums[chosen], counts[chosen], peaks[chosen], labels.filter(chosen))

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
        is_total = rows.labelled(TOTAL)
        proven |= is_summary & rows.labels.to_series().is_not_null().to_numpy()
        proven |= _labelled_totals(rows, is_total, rows.labelled(_MEAN), ~is_summary)
        suspected |= is_total
    while (~proven).sum() > 4:  # from subtotals up to the grand total
        if not (found := _unlabelled_totals(rows.only(~proven))).any():
            break
        proven[~proven] = found
    if proven.any():
        proven[~proven] = _second_breakdown(
            rows.sums[~proven], np.abs(rows.sums[proven]).max(axis=0)
        )
        last_ones = np.logical_and.accumulate(is_summary[::-1])[::-1]  # Min and Max, below Mean
        proven |= last_ones & np.logical_or.accumulate(proven & last_ones)
    last, above = rows.sums[-1], rows.sums[:-1].sum(axis=0)
    suspected[-1] |= (
        len(proven) > 4 and np.count_nonzero(last) > 1 and np.allclose(last, above, 1e-9, 0)
    )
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


def _labelled_totals(
    rows: NumberRows, is_total: np.ndarray, is_mean: np.ndarray, is_plain: np.ndarray
) -> np.ndarray:
    """Those that match the plain rows up to another labelled row, or to an end of the table."""
    sums, counts = (_running(each * is_plain[:, None]) for each in (rows.sums, rows.counts))
    at = np.flatnonzero(is_total | is_mean)
    ends = np.flatnonzero(np.r_[True, ~is_plain[1:], True])
    stated, step, place = rows.sums[at], _steps(rows.sums), np.searchsorted(ends, at)
    above, below = (ends[(place - 1).clip(0)], at), (at, ends[place + 1])
    whole = np.zeros_like(at), np.full_like(at, len(is_plain))
    needed = np.maximum(np.count_nonzero(stated, axis=1) / np.where(is_mean[at], 1, 2), 1)
    covered, is_likely = np.zeros(len(at)), np.zeros(len(at), bool)
    for low, high in [above, below, whole, *_nearest_runs(sums, stated, at, ends)]:
        cells = (counts[high] - counts[low]).clip(1)
        share = np.where(is_mean[at, None], cells, 1)
        # Each cell may have been rounded after it was added up.
        rounding = np.maximum(
            0.51 * step.clip(max=1) * np.sqrt(cells / share), 1e-3 * np.abs(stated)
        )
        digits = _digits(stated, (sums[high] - sums[low]) / share, rounding, step)
        matches = np.count_nonzero(digits, axis=1) >= needed
        covered = np.maximum(covered, matches * cells.max(axis=1))
        is_likely |= (
            (digits.sum(axis=1) >= _LIKELY) & (matches | is_total[at]) & (cells.max(axis=1) > 2)
        )
    # Small numbers add up by chance, but not so as to cover the table.
    found = np.zeros(len(is_plain), bool)
    found[at] = is_likely | ((covered > 0) & (covered.sum() >= 0.8 * counts[-1].max()))
    found &= is_total | found[is_mean].all()  # or else "average" is a level like any other
    # Totals may also stand apart from their parts, as in a long table that is sorted by sex.
    together = rows.sums[is_total].sum(axis=0)
    digits = _digits(together, sums[-1], 1e-3 * np.abs(together), step * is_total.sum() ** 0.5)
    return found | (is_total & (digits.sum() >= _LIKELY) & (3 * is_total.sum() <= len(found)))


def _unlabelled_totals(rows: NumberRows) -> np.ndarray:
    """The first or the last row, the rows that share a label, or else subtotals among labels."""
    ends = np.r_[1, np.zeros(len(rows.sums) - 2, int), 2]
    levels = [each.rank("dense").fill_null(0).to_numpy() for each in rows.labels if each.count()]
    for codes in [ends, *levels]:
        if (found := _level_of_totals(rows, codes)).any():
            return found
    return _subtotals(rows) if levels else found


def _level_of_totals(rows: NumberRows, codes: np.ndarray) -> np.ndarray:
    """The rows of a label, such as "World" or none, that add up to as much as all others."""
    by_level = np.column_stack([np.bincount(codes, column) for column in rows.sums.T])
    others, sizes = by_level.sum(axis=0) - by_level, np.bincount(codes, rows.counts.max(axis=1))
    is_near = (np.abs(by_level - others) < 0.01 * np.abs(by_level)).any(axis=1)
    for level in np.flatnonzero(is_near & (3 * sizes <= sizes.sum())):
        stated, parts = by_level[level], rows.only(codes != level)
        # In 1, 2, 4, 8, … the last is all but the sum, so a near miss needs small parts.
        has_small_parts = parts.peaks.max(axis=0) < 0.45 * np.abs(stated) / sizes[level]
        tolerance = np.where(has_small_parts, 0.01, 1e-9) * np.abs(stated)
        digits = _digits(stated, others[level], tolerance, _steps(rows.sums) * sizes[level])
        matched = (digits > 0) & (np.count_nonzero(parts.sums, axis=0) > 1)
        if not matched.any():
            continue
        # Columns that are multiples of each other prove no more than one.
        columns = rows.sums[:, matched] / stated[matched]
        proofs = np.linalg.matrix_rank(columns, rtol=1e-9)
        needed = (
            _CERTAIN if matched.sum() < np.count_nonzero(stated) else _LIKELY - (proofs > 1) / 2
        )
        if digits[matched].mean() * proofs >= needed:
            return codes == level
    return np.zeros(len(codes), bool)


def _subtotals(rows: NumberRows) -> np.ndarray:
    """Rows that equal the exact sum of a run beside them.

    Among many rows some do so by chance. So they must cover the table, or be its largest row.
    """
    sums, count = rows.sums, len(rows.sums)
    running, nonzero, at = _running(sums), _running(sums != 0), np.arange(count)
    tolerance, step = 1e-12 * np.abs(sums).sum(axis=0), _steps(sums)
    is_largest = (rows.peaks == rows.peaks.max(axis=0)).sum(axis=1) > sums.shape[1] / 2
    for low, high in _nearest_runs(running, sums, at, np.arange(count + 1)):
        digits = _digits(sums, running[high] - running[low], tolerance, step)
        digits *= (nonzero[high] - nonzero[low] > 1) & (rows.counts == 1)
        matches, proof = np.count_nonzero(digits, axis=1), digits.sum(axis=1)
        is_whole = (matches > 1) & (matches == np.count_nonzero(sums, axis=1))
        is_best = matches == max(matches.max(), 1)
        for found, needed in ((is_whole, _LIKELY), (is_best, 2 * _CERTAIN)):
            starts, stops = (np.bincount(end[found], minlength=count + 1) for end in (low, high))
            runs = np.cumsum(starts - stops)[:-1]  # that each row is in
            found = found & (runs == 0)  # one within another's run is chance, as in 1, 2, 3, 5, 8
            covers = 0.8 * count <= (high - low + 1)[found].sum() <= count
            # A design such as months 1, 2, 3, 6 adds up alike in every group, and so counts once.
            if covers and found.sum() > 1 and np.unique(proof[found]).sum() >= needed:
                return found
        if (found := is_largest & is_whole & (high - low > 2) & (proof > 2 * _CERTAIN)).any():
            return found
    return np.zeros(count, bool)


def _second_breakdown(sums: np.ndarray, total: np.ndarray) -> np.ndarray:
    """A few rows that make up the grand total before many do so again, as regions before states."""
    running = _running(sums)
    once, twice = (np.isclose(running, times * total, 1e-12, 0).all(axis=1) for times in (1, 2))
    is_first = once.any() and twice.argmax() > 2 * once.argmax()
    return (np.arange(len(sums)) < once.argmax()) & is_first


def _nearest_runs(
    running: np.ndarray, stated: np.ndarray, at: np.ndarray, ends: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each row, the runs above and below it that stop at one of `ends` and come nearest."""
    for key in np.argsort(-np.abs(stated).sum(axis=0))[:_KEY_COLUMNS]:
        order = ends[np.argsort(running[ends, key], kind="stable")]
        middles = (running[order[1:], key] + running[order[:-1], key]) / 2
        low = order[np.searchsorted(middles, running[at, key] - stated[:, key])]
        high = order[np.searchsorted(middles, running[at + 1, key] + stated[:, key])]
        yield np.minimum(low, at), at
        yield at + 1, np.maximum(high, at + 1)


def _digits(
    stated: np.ndarray, sums: np.ndarray, tolerance: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """How many digits agree: more than 0 if the miss is within the tolerance, and else 0."""
    miss, size = np.abs(stated - sums), np.abs(stated)
    digits = np.log10(np.maximum(size / np.maximum(step, 2 * miss).clip(1e-200), 1.01))
    return np.where((miss <= tolerance) & (size > 0), digits, 0)


def _steps(sums: np.ndarray) -> np.ndarray:
    """Each column's greatest common divisor, to twelve digits: 25 for doses of 0, 25 and 100."""
    unit = 10.0 ** (np.ceil(np.log10(np.abs(sums).max(axis=0) + 1e-100)) - 12)
    return np.gcd.reduce(np.rint(sums / unit).astype(np.int64), axis=0).clip(1) * unit


def _running(values: np.ndarray) -> np.ndarray:
    """The sums of the rows above each place, and of all."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])
