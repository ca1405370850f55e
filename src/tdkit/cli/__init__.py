"""The `tdkit` command. Each command imports the library only when it runs."""

import gc
import io
import sys

import typer

from tdkit.cli import apply, evaluate, fit, listing, play, predict, reproduce, solve, sweep, train
from tdkit.errors import InputError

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
    try:
        return main()
    finally:
        gc.freeze()  # or Python would search them all once more as it exits


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        from tdkit import __version__

        print(f"tdkit {__version__}")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # some consoles have no arrows
    try:
        return app(arguments or ["--help"], prog_name="tdkit", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _refuse(f"{error.format_message().rstrip('.')}; see --help.")
    except InputError as error:
        return _refuse(str(error))
    except MemoryError:
        return _refuse("The machine ran out of memory; use fewer runs or a smaller world.")
    except (KeyboardInterrupt, typer.Abort):
        return 130


def _refuse(message: str) -> int:
    print(f"tdkit: {message}", file=sys.stderr)
    return 2
