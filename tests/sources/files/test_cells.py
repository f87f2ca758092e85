import math
import random
from datetime import datetime, timedelta
from fractions import Fraction

import pytest
from sources.files.loading import batches, load, said

from sumsq.errors import SumsqError
from sumsq.sources.base import Request, Use


@pytest.fixture
def column(opened):
    """A file whose column v has these cells."""

    def save(cells, separator=",", **options):
        rows = (f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        return opened(f"row{separator}v\n" + "".join(rows), **options)

    return save


def days(*parts):
    since = datetime(*parts) - datetime(1970, 1, 1)
    return Fraction(since // timedelta(microseconds=1), 86_400 * 10**6)


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["-.18", "3504.", "+1e3", "inf"], [-0.18, 3504, 1000, math.inf], ""),
        (["1", "", "NA", "NaN"], [1, None, None, None], ""),
        (["1", "n/a", "#DIV/0!", ".", "?"], [1, None, None, None, None], "'#DIV/0!' as missing"),
        (["1,5", "1,234", "2"], [1.5, 1.234, 2], "decimal commas"),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567], "thousands"),
        (["1.234,5", "1.234", "1\u00a0234,5"], [1234.5, 1234, 1234.5], "thousands"),
        (["$5", "-$6.5", "7", "($1,000.25)", "$ -"], [5, -6.5, 7, -1000.25, 0], "unit '$'"),
        (["5%", "−2.5 %", "0"], [5, -2.5, 0], "5% is 5"),
        (["10 kg", "12.5 kg", "9kg"], [10, 12.5, 9], "unit 'kg'"),
        (["950", "1.5K", "2.25M", "3B"], [950, 1500, 2.25e6, 3e9], "K, M, B"),
        (["1", "2 b", "3.5*", "4 (p)", ": c"], [1, 2, 3.5, 4, None], "flags"),
        (["950", "1,200", "12,000"], [950, 1200, 12000], "thousands"),
        (["(5)", "6"], [-5, 6], "brackets"),
        (["TRUE", "false", "NA"], [True, False, None], ""),
        ([str(2**53 + 1), "", "-3"], [2**53 + 1, None, -3], ""),
        ([str(2**64 - 1), "3"], [2**64 - 1, 3], ""),
    ],
)
@pytest.mark.parametrize("separator", [",", ";"])
def test_spellings_of_numbers(column, cells, values, note, separator):
    source = column(cells, separator)
    assert load(source)["v"] == values
    assert note in said(source) if note else source.notes() == []


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_mark_asks_for_the_option(column, cell, separator):
    with pytest.raises(SumsqError, match=r"line 3 of 'a.csv'.*decimal=.*decimal="):
        load(column(["7", cell], separator))
    assert load(column(["7", cell], separator, decimal=cell[1]))["v"] == [7, 1.234]
    other = ",.".replace(cell[1], "")
    assert load(column(["7", cell], separator, decimal=other))["v"] == [7, 1234]


def test_other_columns_settle_the_mark(opened):
    assert load(opened("a;b\n1,5;1.234\n2;7\n"))["b"] == [1234, 7]
    assert load(opened('a,b\n1.5,"1,234"\n2,7\n'))["b"] == [1234, 7]
    assert load(opened('a,b\n"1,2",1.234\n2,7.125\n'))["b"] == [1.234, 7.125]


@pytest.mark.parametrize("cells", [["1.5", "2,5"], ["1.5", "2", "1,2,3"], ["1", "2", "1 2"]])
def test_cells_that_contradict_the_rest_are_named(column, cells):
    with pytest.raises(SumsqError, match=f"line {len(cells) + 1} of 'a.csv' has '{cells[-1]}'"):
        load(column(cells, ";"))


def test_na_names_further_missing_cells(column):
    assert load(column(["1", "oops", "-999.0", "NA"], na=["oops", -999]))["v"] == [1] + [None] * 3
    assert load(column(["1", "-999"], na=-999))["v"] == [1, None]


def dressed_number(rng, mark, thousands, unit):
    places = rng.choice([0, 1, 2, 4, 20])
    digits = rng.randrange(10 ** rng.randint(1, places + 9))
    whole, fraction = divmod(digits, 10**places)
    cell = f"{whole:,}".replace(",", thousands) + f"{mark}{fraction:0{places}}" * bool(places)
    cell = unit.format(cell)
    sign, form = rng.choice([(1, "{}"), (1, " {} "), (-1, "-{}"), (-1, "({})"), (-1, "−{}")])
    return form.format(cell), Fraction(sign * digits, 10**places)


def test_any_spelling_of_a_number_reads_back(column):
    for seed in range(40):
        rng = random.Random(seed)
        mark = rng.choice(".,")
        thousands = rng.choice(["", " ", "'", ",.".replace(mark, "")])
        unit = rng.choice(["{}", "${}", "{} €", "{}%", "{} kg"])
        pairs = [(unit.format(f"0{mark}5"), Fraction(1, 2))]
        pairs += [dressed_number(rng, mark, thousands, unit) for _ in range(30)]
        source = column([cell for cell, _ in pairs], rng.choice(",;\t"))
        assert load(source, "v", exact=True)["v"] == [value for _, value in pairs]
        assert load(source, "v")["v"] == [float(value) for _, value in pairs]


@pytest.mark.parametrize("cells", [["1.51", "-2e3"], ["1e-400", "1"], ["0." + "3" * 60, "2"]])
def test_exact_cells_mean_what_they_spell(column, cells):
    assert load(column([*cells, ""]), exact=True)["v"] == [*map(Fraction, cells), None]


@pytest.mark.parametrize("cell", ["1e999999999", "1e-999999999"])
def test_vast_exponents_are_refused_when_exact(column, cell):
    with pytest.raises(SumsqError, match=r"line 3 of 'a.csv'"):
        load(column(["1", cell]), exact=True)


@pytest.mark.parametrize(
    "cell",
    [
        *["2021-03-24", "2021/3/24", "24/03/2021", "3/24/2021", "24.03.21", "24-Mar-21"],
        *["24 March 2021", "Mar 24, 2021", "Wednesday, March 24th, 2021", "24MAR2021"],
        *["2021-03-24 00:00:00", "2021-03-24T02:00:00+02:00", "2021-03-23T22:30-0130"],
        *["3/24/2021 12:00 AM", "2021-03-24T00:00:00.000Z"],
    ],
)
def test_spellings_of_a_date(column, cell):
    source = column([cell, "", cell])
    assert load(source)["v"] == [days(2021, 3, 24), None, days(2021, 3, 24)]
    assert source.dates() == ["v"]
    assert source.notes() == [] or not cell.startswith("2021")


def test_times_keep_their_fractions(column):
    cells = ["2021-03-24 13:05:07.25", "2021-03-24", "2021-03-24 1:05 pm"]
    expected = [days(2021, 3, 24, 13, 5, 7, 250_000), days(2021, 3, 24), days(2021, 3, 24, 13, 5)]
    assert load(column(cells))["v"] == expected
    assert load(column(["1970-01-01T00:00:00.000000001"]))["v"] == [Fraction(1, 86_400 * 10**9)]


def test_ambiguous_dates_ask_for_the_option(column):
    cells = ["01/01/2021", "03/04/2021"]
    with pytest.raises(SumsqError, match=r"line 3 of 'a.csv'.*date_format='%d/%m/%Y'"):
        load(column(cells))
    assert column(cells).dates() == []
    assert load(column(cells, date_format="%m/%d/%Y"))["v"][1] == days(2021, 3, 4)
    assert load(column(["20210304"] * 2, date_format="%Y%m%d")) == {
        "row": [0, 1],
        "v": [days(2021, 3, 4)] * 2,
    }


@pytest.mark.parametrize("cell", ["2021-02-30", "soon"])
def test_a_bad_date_is_named(column, cell):
    with pytest.raises(SumsqError, match=f"line 4 of 'a.csv' has '{cell}'"):
        load(column(["2021-02-01", "2021-02-02", cell]))


@pytest.mark.parametrize(
    ("use", "levels"),
    [
        (Use.CATEGORY, ["1.50", "1.5", "007", 7, "a", None, None]),
        (Use.LABEL, ["1.50", 1.5, "007", 7, "a", None, None]),
        (Use.TEXT, ["1.50", "1.5", "007", "7", " a ", None, "NA"]),
    ],
)
def test_levels_by_use(column, use, levels):
    found = load(column(["1.50", "1.5", "007", "7", " a ", "", "NA"]), "v", use=use)["v"]
    assert found == levels
    assert list(map(type, found)) == list(map(type, levels))


def test_words_that_may_be_levels_are_never_dropped_in_silence(column):
    cells = ["None", "-", "EU", "NA"]
    source = column(cells)
    assert load(source)["v"] == ["None", "-", "EU", None]
    assert "'NA' as missing in 'v'; to make it a level, use sumsq.read('a.csv', na='')" in said(
        source
    )
    source = column(cells, na="")
    assert (load(source)["v"], source.notes()) == (cells, [])


def test_text_where_numbers_are_needed_is_named(column):
    with pytest.raises(SumsqError, match=r"must hold numbers, but line 2 of 'a.csv' has 'a'"):
        load(column(["a", "b"]), "v", use=Use.NUMBER)


def test_one_column_serves_two_uses(column):
    wanted = (("V", Use.AUTO), ("v", Use.LABEL))
    (part,) = column(["007", "7"]).parts(Request(wanted))
    numbers, labels = (part().columns[each] for each in wanted)
    assert (numbers.values.tolist(), set(labels.levels)) == ([7, 7], {"007", 7})


@pytest.mark.usefixtures("small_parts")
class TestLateSurprises:
    @pytest.mark.parametrize(
        ("early", "late", "separator", "first", "last"),
        [
            ("3", "0.5", ",", 3, 0.5),
            ("3", "0,5", ";", 3, 0.5),
            ("3", str(2**53 + 1), ",", 3, 2**53 + 1),
            ("3", "$1,234.5", ",", 3, 1234.5),
            ("1,234", "0,5", "\t", 1.234, 0.5),
            ("1,234", "0.5", ",", 1234, 0.5),
            ("", "2.5", ",", None, 2.5),
            ("", "north", ",", None, "north"),
            ("03/04/2021", "13/04/2021", ",", days(2021, 4, 3), days(2021, 4, 13)),
            ("03/04/2021", "04/13/2021", ",", days(2021, 3, 4), days(2021, 4, 13)),
        ],
    )
    def test_are_read(self, column, early, late, separator, first, last):
        source = column([early] * 1500 + [late], separator)
        assert load(source)["v"] == [first] * 1500 + [last]
        assert len({type(batch.columns["v", Use.AUTO]) for batch in batches(source, "v")}) == 1

    @pytest.mark.parametrize(
        ("early", "late", "remedy"),
        [
            ("3", "oops", r"na='oops'.*C\(v\)"),
            ("3", "1,234", "decimal="),
            ("1.234", "0,5", "decimal="),
            ("TRUE", "maybe", r"C\(v\)"),
            ("2021-01-01", "03/04/2021", "date_format="),
            ("13/04/2021", "04/13/2021", "na='04/13/2021'"),
        ],
    )
    def test_are_named(self, column, early, late, remedy):
        with pytest.raises(SumsqError, match=f"line 1502 of 'a.csv' has '{late}'") as error:
            load(column([early] * 1500 + [late]))
        assert error.match(remedy)

    def test_words_before_numbers_are_no_category(self, column):
        cells = ["pending"] * 200 + ["2.5"] * 1500
        with pytest.raises(SumsqError, match=r"line 2 of 'a.csv' has 'pending'"):
            load(column(cells))
        assert load(column(cells, na="pending"))["v"] == [None] * 200 + [2.5] * 1500
