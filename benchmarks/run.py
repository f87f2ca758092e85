"""Run sumsq and its peers in turn on the same data, and print tables, worst ratio first.

The peers in R need an Rscript, on the path or in the variable RSCRIPT, that has car, emmeans,
estimatr, fixest, glmnet, marginaleffects and sandwich.
"""

import argparse
import gc
import logging
import math
import os
import sys
import time
import warnings
from typing import NamedTuple

import accuracy
import arrays
import avx2
import cliffs
import command
import covariances
import effects
import estimator
import exact
import files
import first_runs
import formulas
import inference
import instruments
import many
import penalties
import questions
import results
import streaming
from measure import Task, correct_digits, measure, shared_digits

# Each suite yields its tasks one at a time, so that only one's data is held.
SUITES = {
    "arrays": arrays.arrays,
    "wide": arrays.wide,
    "frames": arrays.frames,
    "cliffs": cliffs.cliffs,
    "refinement": cliffs.refinement,
    "formulas": formulas.formulas,
    "inference": inference.inference,
    "covariances": covariances.covariances,
    "questions": questions.questions,
    "results": results.results,
    "effects": effects.effects,
    "robust-effects": effects.clustered_effects,
    "instruments": instruments.instruments,
    "penalties": penalties.penalties,
    "many": many.many,
    "many-variants": many.variants,
    "estimator": estimator.estimator,
    "exact": exact.exact,
    "files": files.files,
    "formats": files.formats,
    "command": command.command,
}
TABLES = {
    "accuracy": accuracy.table,
    "first-runs": first_runs.table,
    "streaming": streaming.table,
    "two-way": streaming.two_way_table,
    "streamed-effects": streaming.effects_table,
}
HEADER = (
    "| task | sumsq, ms | fastest peer | its ms | ratio | goal | extra MB | digits |\n"
    "|---|--:|---|--:|--:|--:|--:|--:|"
)
LEAST_SHARED_DIGITS = 2.5  # the peers' iterative solvers stop at about 3


class Row(NamedTuple):
    ratio: float
    text: str
    is_baseline: bool


def milliseconds(reading):
    value = reading.seconds * 1e3
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def digits(task: Task, ours, fastest, peers):
    """Each side's correct digits where the truth is known; else the fewest shared with a peer."""
    if task.right is not None:
        right = task.right()
        return " / ".join(f"{correct_digits(each.answer, right):.1f}" for each in (ours, fastest))
    answers = {name: peer.answer for name, peer in peers.items() if peer.answer is not None}
    if task.is_baseline or ours.answer is None or not answers:
        return ""
    shared, name = min((shared_digits(ours.answer, each), name) for name, each in answers.items())
    return f"{shared:.1f}" + f" ({name} differs)" * (shared < LEAST_SHARED_DIGITS)


def row_of(task: Task, rounds):
    peers = measure(task, rounds)
    ours = peers.pop("sumsq")
    name, fastest = min(peers.items(), key=lambda item: item[1].seconds)
    ratio = fastest.seconds / ours.seconds
    shows_memory = not (task.name.startswith("command") or math.isnan(ours.megabytes))
    cells = [
        task.name,
        milliseconds(ours),
        name,
        milliseconds(fastest),
        f"{ratio:,.2f}" if ratio < 10 else f"{ratio:,.0f}",
        "none" if task.goal is None else f"{task.goal:.3g}" + " (missed)" * (ratio < task.goal),
        f"{ours.megabytes:.0f} / {fastest.megabytes:.0f}" * shows_memory,
        digits(task, ours, fastest, peers),
    ]
    return Row(ratio, f"| {' | '.join(cells)} |", task.is_baseline)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES | TABLES)}")
    parser.add_argument(
        "--only", default="", help="run the tasks whose names contain this, and no other table"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="turns for each tool; 0 only checks the answers"
    )
    parser.add_argument("--avx2", action="store_true", help="hold sumsq and the peers to AVX2")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*TABLES, *SUITES}:
        parser.error(f"there is no suite {unknown.pop()!r}")
    return arguments


def print_table(title, lines):
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def main():
    arguments = parse_arguments()
    if arguments.avx2:
        if not avx2.ENVIRONMENT.items() <= os.environ.items():  # libraries read it as they load
            os.execve(sys.executable, sys.orig_argv, os.environ | avx2.ENVIRONMENT)
        print(avx2.NOTE, end="\n\n")
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)  # or sklearnex would log each of its timed fits
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command might compile its imports
    gc.freeze()  # or each collection would walk all that the peers imported
    start = time.monotonic()

    def report(text):
        print(f"{time.monotonic() - start:5.0f} s  {text}", file=sys.stderr)
        return text

    against_peers = []
    for suite in arguments.suites or (SUITES if arguments.only else SUITES | TABLES):
        report(suite)
        if suite in TABLES:
            print_table(suite, [report(line) for line in TABLES[suite]()])
            continue
        rows = []
        for task in SUITES[suite]():
            if arguments.only in task.name:
                rows.append(row_of(task, arguments.rounds))
                report(rows[-1].text)
        if rows:
            print_table(suite, [HEADER, *(row.text for row in sorted(rows))])
        against_peers += [row for row in rows if not row.is_baseline]
    if against_peers:
        worst = sorted(against_peers)[:10]
        print_table("the worst ratios against other tools", [HEADER, *(row.text for row in worst)])


if __name__ == "__main__":
    main()
