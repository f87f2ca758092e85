"""The command line. It parses, calls and renders, and imports the rest only once it runs."""

import atexit
import gc
import importlib
import os
import signal
import sys
import traceback
import warnings
from typing import Any

import click

from sumsq import __version__, progress
from sumsq.errors import SumsqError, SumsqWarning

# Each is defined in cli/<name>_command.py, and its help starts with this sentence.
_COMMANDS = {
    "compare": "Set models that `sumsq fit --save` wrote side by side, as a table for a paper.",
    "derive": "Differentiate the mean squared error and solve it exactly, step by step.",
    "fit": "Fit a linear model to files, folders or globs; - reads standard input.",
    "predict": "Predict with a model that `sumsq fit --save` wrote, a row out for each row in.",
}
_CLOSED_PIPE = 141  # as a shell reports a program that SIGPIPE has ended


def _say(kind: str, message: object) -> None:
    from sumsq.cli.flag_spelling import with_flags
    from sumsq.typeset import for_encoding, for_terminal

    text = f"{kind}: " + "\n".join(map(for_terminal, with_flags(str(message)).split("\n")))
    progress.say(for_encoding(text, getattr(sys.stderr, "encoding", None) or "utf-8"))


class _Commands(click.Group):
    """Lists stand-ins, so that `sumsq --help` imports no command, nor NumPy behind it."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if name is not None:
            command = getattr(importlib.import_module(f"sumsq.cli.{name}_command"), name)
        return name, command, arguments

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            # On Windows click would expand --keep * into file names. Globs are expanded later.
            return super().main(*arguments, windows_expand_args=False, **options)
        except OSError as error:  # click could not print the help, or a mistake in the flags
            _say("Error", error)
            sys.exit(2)
        finally:
            _discard_unwritable()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except BrokenPipeError:  # while printing the help or the version
            ctx.exit(_CLOSED_PIPE)

    def invoke(self, ctx: click.Context) -> Any:
        progress.always_announce = True
        # Each arena of polars' jemalloc keeps the memory it frees. One is as quick, and far leaner.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
        # Collecting the libraries' objects at exit would take a tenth of a small fit's time.
        atexit.register(gc.freeze)
        before = signal.signal(signal.SIGTERM, _exit_on_signal)
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        with warnings.catch_warnings():
            warnings.simplefilter("default", SumsqWarning)
            warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
            try:
                return super().invoke(ctx)
            except (SumsqError, OSError, KeyboardInterrupt) as error:
                # Ends any pass still under way, whose progress bar would erase the message.
                traceback.clear_frames(error.__traceback__)
                # A file that is a pipe, such as /dev/stdout, reports it as the cause.
                if any(isinstance(each, BrokenPipeError) for each in (error, error.__cause__)):
                    ctx.exit(_CLOSED_PIPE)
                if isinstance(error, KeyboardInterrupt):
                    progress.say("Stopped.")
                    ctx.exit(130)
                _say("Error", error)
                ctx.exit(2)


def _exit_on_signal(number: int, _frame: object) -> None:
    """Unlike the default, this lets temporary files be removed."""
    sys.exit(128 + number)


def _discard_unwritable() -> None:
    """Python flushes both streams as it exits, and would turn a second failure into status 120."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not stream.closed:
            try:
                stream.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(
    cls=_Commands,
    commands=[click.Command(name, help=sentence) for name, sentence in _COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sumsq")
def main() -> None:
    """Linear regression that is right to the last digits.

    \b
    Try: sumsq fit heights.csv "son ~ father"
    """
