"""Run sumsq and its peers in turn on the same data, and print tables, worst ratio first."""

import argparse
import math
import warnings

import accuracy
import effects
import many_variants
import penalties
import streaming
import tasks
from measure import measure

SUITES = tasks.SUITES | {"effects": effects.effects, "robust-effects": effects.clustered_effects}
SUITES |= {"penalties": penalties.penalties, "many-variants": many_variants.many_variants}
TABLES = {
    "accuracy": accuracy.table,
    "streaming": streaming.table,
    "two-way": streaming.two_way_table,
    "streamed-effects": effects.streamed_table,
}
HEADER = (
    "| task | sumsq, ms | fastest peer | its ms | ratio | goal | extra MB | digits |\n"
    "|---|--:|---|--:|--:|--:|--:|--:|"
)


def both(ours, theirs, spec):
    return "" if math.isnan(ours) else f"{ours:{spec}} / {theirs:{spec}}"


def milliseconds(reading):
    value = reading.seconds * 1e3
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(task, rounds):
    readings = measure(task, rounds)
    ours = readings.pop("sumsq")
    name, peer = min(readings.items(), key=lambda item: item[1].seconds)
    ratio = peer.seconds / ours.seconds
    cells = [
        task.name,
        milliseconds(ours),
        name,
        milliseconds(peer),
        f"{ratio:,.2f}" if ratio < 10 else f"{ratio:,.0f}",
        f"{task.target:.3g}" + " (missed)" * (ratio < task.target),
        "" if task.name.startswith("command") else both(ours.megabytes, peer.megabytes, ".0f"),
        both(ours.digits, peer.digits, ".1f"),
    ]
    return ratio, f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(TABLES | SUITES)}")
    parser.add_argument("--only", default="", help="run the tasks whose names contain this")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each tool")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*TABLES, *SUITES}:
        parser.error(f"there is no suite {unknown.pop()!r}")
    warnings.simplefilter("ignore")
    for suite in arguments.suites or TABLES | SUITES:
        if suite in TABLES:
            lines = list(TABLES[suite]())
        else:
            chosen = (task for task in SUITES[suite]() if arguments.only in task.name)
            lines = [
                HEADER,
                *(text for _, text in sorted(line(task, arguments.rounds) for task in chosen)),
            ]
        print(f"### {suite}\n", *lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
