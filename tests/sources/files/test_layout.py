import random

import pytest
from sources.files.loading import load, said

from sumsq.errors import SumsqError

CLEAN = {"x": [1.5, 2, 4], "y": [10, 30, 25]}
BODY = "1.5,10\n2,30\n4,25\n"
NAMED = "name,x,y\nAl,1.5,10\nBo,2,30\nCy,4,25\n"


@pytest.mark.parametrize(
    "contents",
    [
        "x,y\n" + BODY,
        "x,y\n" + BODY.strip(),
        "\ufeffx,y\r\n1.5,10\r\n2,30\r\n4,25\r\n\r\n",
        "x,y\r1.5,10\r2,30\r4,25\r",
        "x;y\n1.5;10\n2;30\n4;25\n",
        "x\ty\n1.5\t10\n2\t30\n4\t25\n",
        "x|y\n1.5|10\n2|30\n4|25\n",
        "  x    y\n1.5   10\n  2 \t 30 \n  4   25\n",
        '"x","y"\n"1.5","10"\n"2","30"\n"4","25"\n',
        '"x", "y"\n1.5, "10"\n2, "30"\n4, "25"\n',
        " x , y \n1.5 , 10\n2 , 30\n4 , 25\n",
        "x,y,\n1.5,10,\n2,30,\n4,25,\n,,\n",
        "x,y\n1.5,10,\n2,30,\n4,25\n",
        "x,y,\n" + BODY,
        ",x,,y\n,1.5,,10\n,2,,30\n,4,,25\n",
        "# x y\n1.5 10\n2 30\n4 25\n",
    ],
)
def test_plain_layouts_need_no_note(opened, contents):
    source = opened(contents)
    assert load(source) == CLEAN
    assert source.notes() == []


@pytest.mark.parametrize(
    ("contents", "note"),
    [
        ("Heights\n\nx,y\n" + BODY, "Skipped 1 line ('Heights') above"),
        ("Heights, by year\n\nx,y\n" + BODY, "above"),
        ("Source: a, b\nx,y\n" + BODY, "above"),
        ("Heights,\n,\nx,y\n" + BODY, "above"),
        ("# made,2024\n# by,me\nx,y\n" + BODY, "Skipped 2 lines"),
        ("Rows,3\nStation,12\n\nx,y\n" + BODY, "Skipped 2 lines"),
        ('He said "hi\nx,y\n' + BODY, "above"),
        ("sep=;\nx;y\n1.5;10\n2;30\n4;25\n", "above"),
        ("x,y\n(m),kg\n" + BODY, "Skipped 1 line ('(m)') above the data"),
        ("| x | y |\n|---|---|\n| 1.5 | 10 |\n| 2 | 30 |\n| 4 | 25 |\n", "above the data"),
        ("x,y\n1.5,10\n\n2,30\n,\n4,25\n", "Skipped 2 empty rows"),
        (
            "x,y\n" + BODY + "\nSource: Office, 2021\nprovisional\n",
            "from 'Source: Office' on, below",
        ),
        ("x,y\n" + BODY + "Data are provisional,\n", "below"),
        ("x,y\n" + BODY + "Total,65\n", "1 row ('Total') of totals"),
        (NAMED + "Total,7.5,65\nMean,2.5,21.67\n\n* estimated\n", "2 rows ('Total') of totals"),
        (NAMED + "Source: the office\n", "below"),
        (NAMED + "\nProvisional\n", "below"),
        ('"","x","y"\n"1",1.5,10\n"2",2,30\n"3",4,25\n', "row names"),
        ('"x" "y"\n"a" 1.5 10\n"b" 2 30\n"c" 4 25\n', "row names"),
        (",x,y\n0,1.5,10\n1,2,30\n2,4,25\n", "row names"),
    ],
)
def test_what_is_skipped_is_said_once(opened, contents, note):
    source = opened(contents)
    table, notes = load(source, "x", "y"), source.notes()
    assert table == CLEAN
    assert note in said(source)
    load(source, "y")
    assert source.notes() == notes


def test_without_a_header_the_columns_are_numbered(opened):
    source = opened("Heights\n" + BODY)
    assert load(source) == {"x1": CLEAN["x"], "x2": CLEAN["y"]}
    assert "no header" in said(source)


def test_years_can_be_names_or_data(opened):
    assert opened("land,2019,2020\nA,1.5,2\nB,3,4\n").names == ["land", "2019", "2020"]
    assert len(load(opened("A,2019,2020\nB,2001,2004\nC,1999,2010\n"))["x1"]) == 3


def test_a_first_row_that_could_be_either_asks_for_the_option(opened):
    contents = "id,400,410\n1,0.5,0.25\n2,0.75,1\n"
    with pytest.raises(SumsqError, match=r"line 1 of 'a.csv'.*header=True"):
        opened(contents)
    assert opened(contents, header=True).names == ["id", "400", "410"]


def test_options_overrule_the_evidence(opened):
    contents = "a,b\n7,8\nx,y\n" + BODY + "5,6\n\n"
    assert load(opened(contents, skip_rows=2, skip_footer=1)) == CLEAN
    assert load(opened(contents, skip_rows=3, header=False))["x2"] == [10, 30, 25, 6]
    assert load(opened("x:y\n1.5:10\n2:30\n4:25\n", separator=":")) == CLEAN
    assert load(opened(NAMED + "Total,7.5,65\n", skip_footer=0))["y"][-1] == 65


def test_tables_of_one_column_or_of_words(opened):
    assert load(opened("unit price\n1\n\n2\n")) == {"unit price": [1, None, 2]}
    assert load(opened("x\n1,5\n2,25\n")) == {"x": [1.5, 2.25]}
    assert load(opened("g,h\na,b\nc d,e\n")) == {"g": ["a", "c d"], "h": ["b", "e"]}
    assert load(opened("city\nNew York\nOslo\n")) == {"city": ["New York", "Oslo"]}


def test_wide_gaps_separate_cells_that_hold_spaces(opened):
    table = load(opened("city name   unit price\nNew York    1.5\nOslo        2\nLa Paz      3\n"))
    assert table == {"city name": ["New York", "Oslo", "La Paz"], "unit price": [1.5, 2, 3]}


@pytest.mark.parametrize("last", ["Total,3,20", "Average,3,20", "Dee,7.5,65", "Total Recall,9,90"])
def test_a_last_row_stays_without_evidence(opened, last):
    assert len(load(opened(NAMED + last + "\n"))["x"]) == 4


def test_numbers_that_happen_to_add_up_stay(opened):
    source = opened("x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n")
    assert load(source)["x"] == [1, 2, 3, 4, 10]
    assert "Kept 1 row that may be totals" in said(source)


def test_unlabelled_sums_and_subtotals_go(opened):
    assert load(opened(NAMED + "Dee,3,5\n,10.5,70\n"))["y"] == [10, 30, 25, 5]
    assert load(opened(NAMED + "Total,7.5,65\nDee,3,5\nTotal,3,5\n"))["y"] == [10, 30, 25, 5]


def test_a_first_row_of_short_words_is_no_row_of_units(opened):
    assert load(opened("sex,size,y\nm,s,\nf,s,1\nm,l,2\n"))["y"] == [None, 1, 2]


def test_a_total_that_does_not_add_up_is_refused(opened):
    with pytest.raises(SumsqError, match=r"line 5 of 'a.csv'.*totals='drop'"):
        load(opened(NAMED + "Total,9,90\n"))


@pytest.mark.parametrize(
    ("contents", "line"),
    [
        ("x,y\n" + BODY + "7", 5),
        ("x,y\n" + BODY + "7\n", 5),
        ("x,y\n" + BODY + "-", 5),
        ("x,y\n" + BODY + "N", 5),
        ("x,y\n" + BODY + '7,"8', 5),
        ("x,y\n" + BODY + "7\nSource: me\n", 5),
        (NAMED + "De", 5),
        (NAMED + "Dee,3\n", 5),
        (NAMED + '"Dee and', 5),
        ("x,y\n7\n" + BODY, 2),
        ("x,y,z\n" + BODY, 2),
        ("x,y\n1,5,2,5\n2,5,3,5\n", 2),
        ("x,y\n1,2\n3,4,5\n6\n7,8\n9,1\n", 3),
        ("x,y,\n1,2,\n3,4,\n5,6,7,8\n", 4),
        ("x,y\n1,2\n3,\0\n", 3),
    ],
)
def test_ragged_and_cut_off_lines_are_named(opened, contents, line):
    with pytest.raises(SumsqError, match=f"line {line} of 'a.csv'"):
        load(opened(contents), "x")


@pytest.mark.parametrize(
    ("row", "first"),
    [
        *[(row, first) for row in ("oops,7", "7,oops") for first in (True, False)],
        ("oops,bad", False),
    ],
)
def test_a_stray_word_is_neither_title_nor_footnote(opened, row, first):
    contents = f"x,y\n{row}\n{BODY}" if first else f"x,y\n{BODY}{row}\n"
    with pytest.raises(SumsqError, match=f"line {2 if first else 5} of 'a.csv' has 'oops'"):
        load(opened(contents))


def test_a_cut_inside_the_last_number_is_noted(opened):
    source = opened("x,y\n" + "1,2.345\n3,-1.500\n" * 10 + "5,6.7")
    load(source)
    assert "may be cut off" in said(source)


def test_names_match_loosely_but_never_twice(opened):
    source = opened("Unit  Price,a,A,b,b\n1,2,3,4,5\n")
    assert source.find(" unit price") == "Unit  Price"
    assert (source.find("a"), source.find("A"), source.find("a ")) == ("a", "A", None)
    assert load(source, "UNIT PRICE") == {"UNIT PRICE": [1]}
    with pytest.raises(SumsqError, match=r"Several columns have that name.*'x4', 'x5'"):
        load(source, "b")
    with pytest.raises(SumsqError, match=r"'a.csv'.*no column 'unit prize'.*Did you mean"):
        load(source, "unit prize")


@pytest.mark.parametrize(
    ("contents", "cause"), [("", "is empty"), (" \n\n", "is empty"), ("x,y\n", "has no rows")]
)
def test_a_file_without_rows_says_so(opened, contents, cause):
    with pytest.raises(SumsqError, match=f"'a.csv' {cause}"):
        load(opened(contents))


def untidy_table(rng):
    """Random columns, and their text with a random choice of habits."""
    separator = rng.choice([",", ";", "\t", "   "])
    has_commas = separator in (";", "\t") and rng.random() < 0.5
    rows, width = rng.randint(3, 25), rng.randint(2, 5)
    table = {
        f"v{place}": [rng.randint(-99_999, 99_999) / 100 for _ in range(rows)]
        for place in range(width)
    }
    words = ["north", "south", "east"] + ["New York", 'a "b", c'] * (separator != "   ")
    if has_labels := rng.random() < 0.5:
        table = {"g": [rng.choice(words) for _ in range(rows)], **table}

    def line(cells):
        spelled = [
            f"{cell:.2f}".replace(".", "," if has_commas else ".")
            if isinstance(cell, float)
            else '"' + cell.replace('"', '""') + '"' if '"' in cell else cell
            for cell in cells
        ]  # fmt: skip
        return separator.join(spelled) + trailing

    trailing = separator * (rng.random() < 0.3)
    lines = [line(row) for row in zip(*table.values(), strict=True)]
    if rng.random() < 0.3:
        lines.insert(rng.randint(1, rows), "")
    if has_labels and rng.random() < 0.4:
        lines.append(line(["Total", *(sum(table[name]) for name in list(table)[1:])]))
    titles = rng.choice([[], ["Report"], ["Sales by region, 2024", ""], ["# a", "# b; c"]])
    footnotes = rng.choice([[], ["Source: the office"], ["", "* provisional, 2024", "more"]])
    return table, rng.choice(["\n", "\r\n"]).join([*titles, line(table), *lines, *footnotes, ""])


def test_any_mix_of_habits_gives_the_clean_table(opened):
    for seed in range(150):
        table, contents = untidy_table(random.Random(seed))
        assert load(opened(contents)) == table, contents


def damaged(rng):
    contents = bytearray(untidy_table(rng)[1].encode())
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(contents) + 1)
        stop = start + rng.choice([0, 1, 5, 1000])
        contents[start:stop] = rng.choices(b',;\t "\n\r.-#0a\xff', k=rng.randint(0, 3))
    return bytes(contents)


def test_damage_ends_in_a_table_or_an_error(opened):
    for seed in range(150):
        try:
            load(opened(damaged(random.Random(seed))))
        except SumsqError as error:
            assert "'a.csv'" in str(error)
