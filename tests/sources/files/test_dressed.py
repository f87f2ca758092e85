"""A clean table keeps its coefficients under random headings, units, totals and footers."""

import random
from itertools import pairwise
from pathlib import Path

import pytest
import xlsxwriter
from oracles import Exact, digits
from sources.files.loading import fitted

TITLES = [
    [["Survey of shops"]],
    [["Table 3.1: Sales by region, 2019 to 2024"], []],
    [["# written 2024-05-06 by logger 7"], ["#"]],
    [["Station", "North 12"], ["Height", 104.5], ["Started", "2024-01-02"], []],
    [["Instrument: X-200"], ["Gain = 4"], ["[Data]"]],
    [["Summary"], ["runs", "failed"], [12, 1], []],
]
UNITS = ["mg/L", "AU", "°C", "%", "kg m-2", "[V]", "(1000 t)", "EUR million", "counts", "1/s"]
FOOTERS = [
    [["Source: the office"]],
    [[], ["* provisional, 2024"], ["Figures may not add up"]],
    [["(6 rows)"]],
    [[], ["Notes"], ["1", "Includes estimates"], ["2", "Revised in 2023"]],
    [["-----"], ["End of report"]],
]
LABELS = ["Total", "TOTAL", "{} total", "Subtotal", "Total {}", "Summe", "合计"]


def clean_table(rng):
    rows, width = rng.randint(8, 70), rng.randint(2, 4)
    places = rng.choice([0, 1, 2, 3])
    low = rng.choice([1, 1, -400])
    numbers = [[rng.randint(low, 80_000) / 10**places for _ in range(width)] for _ in range(rows)]
    return ["y", "x", "u", "v"][:width], numbers, places


def with_totals(rng, rows, is_aligned):
    """The rows, whose first cells are labels, among their subtotals and their total."""

    def total(label, parts):
        return [label, *(sum(column) for column in list(zip(*parts, strict=True))[1:])]

    is_on_top = rng.random() < 0.3
    label = rng.choice(LABELS + ["{}"] + [""] * (not is_aligned))
    dressed = rows
    if rng.random() < 0.5:
        cuts = [0, *range(3, len(rows) - 2, rng.randint(3, 9)), len(rows)]
        dressed = []
        for number, (start, stop) in enumerate(pairwise(cuts)):
            subtotal = total(
                label.format(f"Zone{'ABCDEFGHIJKLMNOPQRSTUVWXYZ'[number]}"), rows[start:stop]
            )
            dressed += [subtotal, *rows[start:stop]] if is_on_top else [*rows[start:stop], subtotal]
    if dressed is rows or rng.random() < 0.5:
        grand = total(rng.choice(["Total", "Grand total", "All", "Yhteensä"]), rows)
        dressed = [grand, *dressed] if is_on_top else [*dressed, grand]
    return dressed


def dressed_lines(rng, names, numbers, is_aligned):
    header, rows = names, numbers
    if has_labels := rng.random() < 0.6:
        header = ["shop", *names]
        rows = [[rng.choice(["Elm", "Oak", "Ash"]) + f"_{k}", *row] for k, row in enumerate(rows)]
    if has_labels and rng.random() < 0.7:
        rows = with_totals(rng, rows, is_aligned)
    heading = [header]
    if rng.random() < 0.4:
        heading.append(["name"] * has_labels + rng.sample(UNITS, len(names)))
    if rng.random() < 0.2:
        cut = rng.randint(2, len(rows) - 1)
        rows = [*rows[:cut], [], *heading * rng.randint(0, 1), *rows[cut:]]
    below = rng.choice([[], [], *FOOTERS])
    if rng.random() < 0.15:
        other = [["Annual"] * has_labels + [rng.randint(1, 500) for _ in names] for _ in range(4)]
        below = [[], ["Annual values"], header, *other, *below]
    return [*rng.choice([[], [], *TITLES]), *heading, *rows, *below], len(header)


def save_text(rng, lines, width, separator, places):
    mark = rng.choice(".,") if separator in ";\t" and places != 3 else "."
    is_padded, is_quoted = rng.random() < 0.3, rng.random() < 0.2

    def spelled(cell):
        if isinstance(cell, float):
            cell = f"{cell:.{places}f}".replace(".", mark)
        elif (is_quoted and separator != " ") or (separator != " " and separator in str(cell)):
            cell = f'"{cell}"'
        return f"{cell:>16}" if separator == " " else str(cell)

    pad = [""] * width * (is_padded and separator != " ")
    text = [separator.join(map(spelled, [*line, *pad[len(line) :]])) for line in lines]
    Path("a.txt").write_text(rng.choice(["\n", "\r\n"]).join([*text, ""]), "utf-8", newline="")
    return "a.txt"


def save_workbook(rng, lines):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet, top, left = book.add_worksheet(), rng.randint(0, 3), rng.randint(0, 2)
        for place, line in enumerate(lines):
            sheet.write_row(top + place, left, line)
    return "a.xlsx"


def check(seed):
    rng = random.Random(seed)
    names, numbers, places = clean_table(rng)
    # Between semicolons, 1.234 is ambiguous.
    separator = rng.choice([",", ",", ";" if places < 3 else ",", "\t", "|", " ", None])
    lines, width = dressed_lines(rng, names, numbers, separator == " ")
    path = (
        save_text(rng, lines, width, separator, places) if separator else save_workbook(rng, lines)
    )
    fit, _ = fitted("y ~ x", path)
    assert fit.nobs == len(numbers)
    y, x = zip(*(row[:2] for row in numbers), strict=True)
    assert digits(fit.coef, Exact(x, y).coef) >= 13


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_dress_never_changes_the_fit(first):
    for seed in range(first, first + 50):
        check(seed)
