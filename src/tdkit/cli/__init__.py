"""The `tdkit` command. Each command imports the library only when it runs."""

import errno
import gc
import io
import os
import signal
import sys
import threading
import warnings

import typer

from tdkit import __version__
from tdkit.cli import (
    apply,
    destinations,
    evaluate,
    fit,
    listing,
    play,
    predict,
    reproduce,
    solve,
    sweep,
    train,
)
from tdkit.errors import InputError, UnseenStateWarning
from tdkit.signals import interruptible

_SIGNALLED = 128  # plus the signal's number is the exit code

app = typer.Typer(
    help="Temporal-difference learning that is fast enough to be exact about.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train.train)
app.command()(solve.solve)
app.command()(evaluate.evaluate)
app.command()(predict.predict)
app.command()(sweep.sweep)
app.command()(fit.fit)
app.command()(apply.apply)
app.command()(reproduce.reproduce)
app.command()(play.play)
app.command("list")(listing.list_names)


def run() -> int:
    """The entry point. Imports make many objects and little garbage, so it is seldom looked for."""
    gc.set_threshold(300_000)
    code = main()
    if code > _SIGNALLED and threading.active_count() > 1:
        os._exit(code)  # Python would wait for a thread that is still compiling
    gc.freeze()  # or Python would search them all once more as it exits
    return code


def main(arguments: list[str] | None = None) -> int:
    """Run one command line, and give its exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        print(f"tdkit {__version__}")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # some consoles have no arrows
    with interruptible() as signals, warnings.catch_warnings():
        warnings.simplefilter("always", UnseenStateWarning)
        warnings.showwarning = lambda message, *_: print(f"tdkit: {message}", file=sys.stderr)
        try:
            code = app(arguments or ["--help"], prog_name="tdkit", standalone_mode=False) or 0
            sys.stdout.flush()
        except typer.TyperException as error:
            code = _refuse(f"{error.format_message().rstrip('.')}; see --help.")
        except InputError as error:
            code = _refuse(str(error))
        except MemoryError:
            code = _refuse("The machine ran out of memory; use fewer runs or a smaller world.")
        except (KeyboardInterrupt, typer.Abort):
            code = _SIGNALLED + signal.SIGINT
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            sys.stdout = io.StringIO()  # or Python would try again as it exits
            code = _refuse("The disk is full; make room, or send the output elsewhere.")
        finally:
            destinations.at_risk.clear()
        return _SIGNALLED + signals[0] if signals else code


def _refuse(message: str) -> int:
    print(f"tdkit: {message}", file=sys.stderr)
    return 2
