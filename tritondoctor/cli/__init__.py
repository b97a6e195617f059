"""The command line: one thin function for each command."""

from __future__ import annotations

import os
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer

from ..model.errors import InputError
from ..version import __version__
from . import check, compare, compile, explain, fix, pin, run
from .output import complain, replace_closed_streams

BAD_INPUT, DOCTOR_FAILED = 2, 3

app = typer.Typer(
    help="Find out why Triton kernels fail here, by running them. Start with `tritondoctor check`.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# Arguments are hidden and described in each docstring, since typer prints their Python types.
app.command()(check.check)
app.command(cls=fix.WithCommand)(fix.fix)
app.command()(check.probe)
app.command()(pin.pin)
app.command()(explain.explain)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(compile.compile)
app.command()(compare.compare)
app.command()(compare.fleet)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tritondoctor {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _on_interruption(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def _exit_on_signal(number: int, _: object) -> NoReturn:
    _on_interruption(signal.SIG_IGN)  # A second signal must not interrupt the clean-up.
    sys.exit(128 + number)


def _fail(message: str, status: int) -> NoReturn:
    complain(message)
    sys.exit(status)


def _run() -> NoReturn:
    """Setting up the parser takes up to a fifth of `check --quick`, and switches need none."""
    arguments = sys.argv[1:]
    if arguments[:1] != ["check"] or not set(arguments[1:]) <= check.SWITCHES.keys():
        sys.exit(app(prog_name="tritondoctor"))
    switches: dict[str, Any] = {check.SWITCHES[switch]: True for switch in arguments[1:]}
    try:
        check.check(**switches)
    except typer.Exit as ending:
        sys.exit(ending.exit_code)
    sys.exit(0)


def main() -> None:
    _on_interruption(_exit_on_signal)
    replace_closed_streams()
    try:
        _run()
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except Exception as error:
        if os.environ.get("TRITONDOCTOR_DEBUG"):
            raise
        _fail(
            f"internal error, which says nothing about your environment: {type(error).__name__}: "
            f"{error} (TRITONDOCTOR_DEBUG=1 shows where)",
            DOCTOR_FAILED,
        )
    finally:
        # SystemExit during Python's shutdown would print a traceback.
        _on_interruption(signal.SIG_DFL)
