"""The command line. It parses, calls and renders, and imports the rest only once it runs."""

import os
import signal
import sys
import traceback
import warnings
from typing import Any

import click

from sumsq import __version__, progress
from sumsq.cli.derive_command import derive
from sumsq.cli.fit_command import fit
from sumsq.cli.output import discard_unwritable
from sumsq.cli.predict_command import predict
from sumsq.errors import SumsqError, SumsqWarning
from sumsq.typeset import for_encoding, for_terminal


def _say(kind: str, message: object) -> None:
    text = f"{kind}: " + "\n".join(map(for_terminal, str(message).split("\n")))
    progress.say(for_encoding(text, getattr(sys.stderr, "encoding", None) or "utf-8"))


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().main(*arguments, **options)
        except OSError as error:  # click could not print the help, or a mistake in the flags
            _say("Error", error)
            sys.exit(2)
        finally:
            discard_unwritable()

    def invoke(self, ctx: click.Context) -> Any:
        progress.always_announce = True
        # Each arena of polars' allocator hoards freed row groups. One is as quick, and far leaner.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
        before = signal.signal(signal.SIGTERM, _exit_on_signal)
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        with warnings.catch_warnings():
            warnings.simplefilter("default", SumsqWarning)
            warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click ends quietly
            except (SumsqError, OSError, KeyboardInterrupt) as error:
                # Ends any pass still under way, whose progress bar would erase the message.
                traceback.clear_frames(error.__traceback__)
                if isinstance(error, KeyboardInterrupt):
                    progress.say("Stopped.")
                    ctx.exit(130)
                _say("Error", error)
                ctx.exit(2)


def _exit_on_signal(number: int, _frame: object) -> None:
    """Unlike the default, this lets temporary files be removed."""
    sys.exit(128 + number)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sumsq")
def main() -> None:
    """Linear regression that is right to the last digits.

    \b
    Try: sumsq fit heights.csv "son ~ father"
    """


for _command in (fit, predict, derive):
    main.add_command(_command)
