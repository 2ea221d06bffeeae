"""The `benchlab` command: gathers the subcommands, and turns errors into exit statuses."""

import io
import signal
import sys
from typing import Annotated

import typer

from benchlab import __version__
from benchlab.cli import (
    bench,
    demo,
    design,
    desktop,
    exchange,
    instruments,
    lens,
    outpaint,
    pupil,
    render,
    report,
    study,
)
from benchlab.errors import BenchlabError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for module in (
    demo,
    study,
    instruments,
    bench,
    desktop,
    report,
    pupil,
    exchange,
    render,
    design,
    lens,
    outpaint,
):
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"benchlab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    debug: Annotated[bool, typer.Option("--debug", help="Show a traceback with any error.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Record, track and report eye-tracking slippage studies, on a real or virtual bench."""


def main() -> None:
    """Run the command line. Exit status: 0 done, 1 a fault while running, 2 bad input."""
    arguments = sys.argv[1:]
    # A script's background job starts with Ctrl-C ignored, but Ctrl-C must always stop the stages.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe's code page lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # --debug is taken out here so that it works after a subcommand as well as before it.
        app([argument for argument in arguments if argument != "--debug"], prog_name="benchlab")
    except Exception as error:
        if "--debug" in arguments:
            sys.excepthook(type(error), error, error.__traceback__)
        elif isinstance(error, BenchlabError | OSError):
            typer.echo(f"Error: {error}", err=True)
        else:
            typer.echo(f"Error: {error!r}. Run again with --debug to see where it arose.", err=True)
        sys.exit(error.exit_status if isinstance(error, BenchlabError) else 1)
