"""Looking for rows of totals in a text. A long one gets a pass for it only if its ends show any."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from sumsq.errors import SumsqError, counted
from sumsq.sources.cell_patterns import Look
from sumsq.sources.files.text.blocks import BlockParser, Fields
from sumsq.sources.files.text.streams import PlainStream, Span, TextBlock
from sumsq.sources.files.text.table_layout import TableLayout
from sumsq.sources.files.text.total_rows import SUMMARY, TOTAL, NumberRows, find_totals
from sumsq.sources.number_text import decimal_marks, plain_spelling
from sumsq.sources.reading_notes import quoted

_MOST_NUMBERS, _MOST_LABELS = 12, 6  # columns that are looked at
_WHOLE_BLOCKS = 2  # in later ones, a total without a label is found only at the very end
_TAIL_BYTES = 1 << 13
_STANDS_OUT = 10  # times the largest of the other rows


def number_places(layout: TableLayout) -> list[int]:
    """The fields of numbers that are added up, spread evenly over a wide table."""
    places = [k for k in layout.shape.valued if layout.shape.columns[k] is not Look.DATE]
    return places[:: len(places) // _MOST_NUMBERS + 1]


def _label_places(layout: TableLayout) -> list[int]:
    return [k for k in range(layout.needed) if k not in layout.shape.valued][:_MOST_LABELS]


def _number_rows(parser: BlockParser, fields: Fields) -> NumberRows:
    layout, first = parser.layout, parser.layout.shape.used[0]
    values = np.column_stack([_values(fields[place], parser) for place in number_places(layout)])
    is_present = np.abs(values) < 1e100  # not NaN, and safe to add up
    sums = np.where(is_present, values, 0)
    words = fields[first].clear(len(sums))
    if first in layout.shape.valued:
        words = fields[first].str.extract(r"^\s*(\p{L}.*)")
    text = [words, *(fields[place].str.strip_chars() for place in _label_places(layout))]
    labels = pl.DataFrame([each.alias(str(place)) for place, each in enumerate(text)])
    return NumberRows(sums, counts=is_present.astype(np.int64), peaks=np.abs(sums), labels=labels)


def ends_show_totals(parser: BlockParser, fields: Fields) -> bool:
    """Judged from the first rows, and from the last bytes if those can be had at once."""
    stream, tail = parser.stream, b""
    if isinstance(stream, PlainStream):
        tail = stream.read(max(stream.size - _TAIL_BYTES, 0), stream.size)
    is_labelled = pl.Series([tail.decode(errors="replace")]).str.contains(TOTAL).item()
    return bool(stream.options.totals or is_labelled) or may_have_totals(parser, fields)


def may_have_totals(parser: BlockParser, fields: Fields) -> bool:
    """Judged from some rows at one end of a table."""
    rows = _number_rows(parser, fields)
    if len(rows.sums) < 3:
        return False
    stands_out = rows.peaks[[0, -1]] > _STANDS_OUT * rows.peaks[1:-1].max(axis=0).clip(1e-300)
    return bool(stands_out.any() or rows.labelled(SUMMARY).any() or find_totals(rows).proven.any())


def total_spans(parser: BlockParser, parts: Iterable[tuple[TextBlock, Fields]]) -> list[Span]:
    """Where the totals are, given all the blocks of a table."""
    blocks, pieces, places = [], [], []  # a place is the number of a block, and of a row in it
    for number, (block, fields) in enumerate(parts):
        rows = _number_rows(parser, fields)
        starts = np.arange(len(rows.sums))
        if number >= _WHOLE_BLOCKS and len(starts) and not find_totals(rows).proven[1:-1].any():
            rows, starts = rows.condensed()
        blocks.append(block._replace(data=b""))
        pieces.append(rows)
        places.append(np.column_stack([np.full(len(starts), number), starts]))
    sums, counts, peaks, labels = zip(*pieces, strict=True)
    rows = NumberRows(np.vstack(sums), np.vstack(counts), np.vstack(peaks), pl.concat(labels))
    if not len(rows.sums):
        return []
    block_of, row_of = np.concatenate(places).T
    options, file = parser.stream.options, parser.stream.file.typed
    proven, suspected, doubtful = find_totals(rows)

    def described(chosen: np.ndarray) -> str:
        cells = [cell for cell in rows.labels.row(int(chosen.argmax())) if cell]
        labels = [cell for cell in cells if re.search(TOTAL, cell)] or cells
        return counted(int(chosen.sum()), "row") + (f" ({quoted(labels[0])})" if labels else "")

    if options.totals == "drop":
        proven |= suspected
    elif doubtful.any():
        first = doubtful.argmax()
        raise doubtful_total(parser, parser.locate(blocks[block_of[first]], row_of[first]))
    elif suspected.any():
        after = f"; to drop them, use {options.remedy(totals='drop')}."
        parser.notes.add(f"Kept {described(suspected)} that may be totals in", file, after)
    if proven.any():
        after = f"; to keep them, use {options.remedy(totals='keep')}."
        parser.notes.add(f"Skipped {described(proven)} of totals in", file, after)
    spans = []
    for number, block in enumerate(blocks):
        if chosen := set(row_of[proven & (block_of == number)].tolist()):
            records = (record for row, record in enumerate(parser.records(block)) if row in chosen)
            spans += [(block.start + record.start, block.start + record.stop) for record in records]
    return spans


def refuse_unseen_total(parser: BlockParser, block: TextBlock, values: np.ndarray) -> None:
    """In a table whose ends show none, a total is one row that outweighs its whole block."""
    with np.errstate(over="ignore"):
        squares = np.fmax(np.square(values, dtype=float), 0)  # which makes a gap 0
        has_giant = len(values) > 100 and 2 * squares.max() > squares.sum()
    if has_giant:
        row = int(squares.argmax())
        places = {parser.layout.shape.used[0], *_label_places(parser.layout)}
        for field in parser.text(block, sorted(places)).values():
            if re.search(TOTAL, field[row] or ""):
                raise doubtful_total(parser, parser.locate(block, row))


def doubtful_total(parser: BlockParser, place: str) -> SumsqError:
    remedy = parser.stream.options.remedy
    return SumsqError(
        f"The row on {place} seems to be a total, but the sums could not be "
        f"confirmed. If such rows are totals, use {remedy(totals='drop')}. If they are data, use "
        f"{remedy(totals='keep')}."
    )


def _values(text: pl.Series, parser: BlockParser) -> np.ndarray:
    values, mark = text.cast(pl.Float64, strict=False), parser.stream.options.decimal
    if values.null_count() > text.null_count() or mark == ",":
        text = text.str.strip_chars()
        marks = decimal_marks(text) or {"," if parser.layout.shape.separator == ";" else "."}
        values = plain_spelling(text, mark or max(marks)).cast(pl.Float64, strict=False)
    return values.to_numpy()
