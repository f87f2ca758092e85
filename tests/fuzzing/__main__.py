"""A long run, from the folder `tests`: python -m fuzzing formula 10000 [first seed]."""

import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from random import Random

from fuzzing.cases import CASES

import sumsq

_MOST_SECONDS = 5  # of processor time, for one call
_MOST_BYTES = 4 << 30


class TooSlow(BaseException):
    """Not an Exception, so that no handler can swallow it."""


def _give_up(*_):
    raise TooSlow


def faults(calls):
    for call in calls:
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
        try:
            call()
        except sumsq.SumsqError:
            pass
        except (Exception, TooSlow) as error:
            yield error
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def main(name, count, first=0):
    """Print the first fault at each line of the source, and count the cases with any."""
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    signal.signal(signal.SIGPROF, _give_up)
    warnings.simplefilter("ignore", sumsq.SumsqWarning)
    # Forged numbers may well overflow, and NumPy is right to say so.
    warnings.simplefilter("ignore" if name == "model" else "error", RuntimeWarning)
    places, failed = set(), set()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(first), int(first) + int(count)):
            calls = CASES[name](Random(seed), Path(folder))
            given = next(calls)
            for error in faults(calls):
                failed.add(seed)
                frames = traceback.extract_tb(error.__traceback__)
                own = [
                    f"{Path(f.filename).name}:{f.lineno}" for f in frames if "sumsq" in f.filename
                ]
                if (place := (type(error), *own[-1:])) not in places:
                    places.add(place)
                    cause = error.__cause__ or error
                    print(f"{seed}: {given!a:.300}\n  {cause!a:.200}\n ", *own[-5:], flush=True)
            if (seed + 1) % 1000 == 0:
                print(f"Seed {seed} is done.", flush=True)
    print(f"{len(failed)} of {count} cases failed.")
    return bool(failed)


sys.exit(main(*sys.argv[1:]))
