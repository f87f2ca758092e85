"""Each option that a message prints gets past that error, and keeps the good rows."""

import json
import random
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from oracles import Exact, digits
from sources.files.loading import fitted, load, pasted, remedies

import sumsq
from sumsq.cli import main


def lines_of(x, y, separator=",", spell_x=str, spell_y=str):
    return [
        f"x{separator}y",
        *(f"{spell_x(a)}{separator}{spell_y(b)}" for a, b in zip(x, y, strict=True)),
    ]


def with_line(rng, lines, *extra):
    place = rng.randint(2, len(lines) - 1)
    return [*lines[:place], *extra, *lines[place:]]


# Each spoils a table of whole numbers from 101 to 199, in a way that an option undoes.
def stray_words(rng, x, y):
    return with_line(rng, lines_of(x, y), *(f"5,{rng.choice('ABC')} {k}'s" for k in range(10)))


def code_of_nines(rng, x, y):
    return with_line(rng, lines_of(x, y), "5,9999")


def negative_code(rng, x, y):
    return with_line(rng, lines_of(x, y), "5,-700", "6,-700")


def thousands(rng, x, y):
    return lines_of(x, y, ";", spell_y=lambda value: f"{value},000")


def per_cents(rng, x, y):
    return lines_of(x, y, spell_y=lambda value: f"{100 * value}%" if value % 2 else value)


def currencies(rng, x, y):
    return lines_of(x, y, spell_y=lambda value: f"{'$€'[value % 2]}{value}")


def stopwatch(rng, x, y):
    return lines_of(x, y, spell_x=lambda days: f"{days * 1440}:00")


def short_row(rng, x, y):
    lines = [line + ",1" for line in lines_of(x, y)]
    lines[0], lines[3] = "x,y,z", lines[3][:-2]
    return lines


def cut_off(rng, x, y):
    return [*lines_of(x, y), '7,"8']


def wrong_total(rng, x, y):
    lines = [f"n{k},{line}" for k, line in enumerate(lines_of(x, y))]
    return with_line(rng, ["name,x,y", *lines[1:]], "Total,12345,23456")


def second_table(rng, x, y):
    return ["a,b", *(f"{k},{k * k}" for k in range(30)), "", "Later", *lines_of(x, y)]


def narrow_header(rng, x, y):
    return [line + ",7" * (k > 0) for k, line in enumerate(lines_of(x, y))]


def latin(rng, x, y):
    return ["Mesures d'été", *lines_of(x, y)]


FAULTS = [stray_words, code_of_nines, negative_code, thousands, per_cents, currencies, stopwatch]
FAULTS += [short_row, cut_off, wrong_total, second_table, narrow_header, latin]


def in_python(call):
    try:
        fit, _ = fitted("y ~ x", pasted(call))
    except sumsq.SumsqError as error:
        assert "--" not in str(error)
        return None, str(error), remedies(error)
    return (fit.coef, fit.nobs), "", []


def in_a_shell(command):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    if result.exit_code:
        assert "sumsq.read" not in result.output
        flags = re.findall(r"""(?:use|with) (--.*?)(?:\.(?: [A-Z]|\n)|, or )""", result.output)
        return None, result.output, [f"{command} {each}" for each in flags]
    found = json.loads(result.stdout)
    return (found["coef"], found["nobs"]), "", []


def fits_reached(run, call, before=None, depth=0):
    fit, message, calls = run(call)
    assert message != before, "the remedy changed nothing"
    if fit:
        return [fit]
    assert depth < 3, message
    return [each for call in calls for each in fits_reached(run, call, message, depth + 1)]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
@pytest.mark.parametrize(
    ("run", "call"), [(in_python, "sumsq.read('a.csv')"), (in_a_shell, "fit a.csv 'y ~ x' --json")]
)
def test_printed_remedies_lead_to_the_clean_fit(fault, run, call):
    for seed in range(4):
        rng = random.Random(seed)
        x, y = (rng.sample(range(101, 200), 16) for _ in "xy")
        encoding = "cp1252" if fault is latin else "utf-8"
        Path("a.csv").write_text("\n".join(fault(rng, x, y)) + "\n", encoding)
        assert run(call)[0] is None
        fits = fits_reached(run, call)
        assert any(rows == 16 and digits(coef, Exact(x, y).coef) > 12 for coef, rows in fits)


@pytest.mark.parametrize(("lines", "rows"), [("3:6", 3), ("3:", 4), (":6", 3), ("9:11", 2)])
def test_a_range_of_lines(opened, lines, rows):
    contents = "Title\n\nx,y\n1,2\n2,3\n3,5\n4,4\n\nx,y\n7,8\n9,12\n"
    contents = contents.replace("\n\nx,y\n7", "\nNext\nx,y\n7")
    assert fitted("y ~ x", opened(contents, range=lines))[0].nobs == rows


def test_a_second_table_far_down_is_named(opened, small_parts):
    rows = "".join(f"{k},{k % 7}\n" for k in range(1500))
    with pytest.raises(sumsq.SumsqError, match="Another table") as error:
        fitted("y ~ x", opened(f"x,y\n{rows}\na,b\n{rows}"))
    first, second = map(pasted, remedies(error.value))
    assert fitted("y ~ x", first)[0].nobs == fitted("b ~ a", second)[0].nobs == 1500


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_the_remedy_for_utf_16_reads_it_with_or_without_a_byte_order_mark(encoding, opened):
    with pytest.raises(sumsq.SumsqError) as refusal:
        opened("x,y\n1,2\n".encode(encoding))
    (call,) = remedies(refusal.value)
    assert load(pasted(call)) == {"x": [1], "y": [2]}
