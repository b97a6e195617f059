"""`check`, and `probe`, which runs chosen parts of it."""

from typing import TYPE_CHECKING, Annotated, Optional

import typer

from ..commands.request import Request
from ..model.probes import DEFAULT_TIMEOUT, PROBES
from . import options as shared
from .output import Output, complain, is_failure

if TYPE_CHECKING:
    from ..model.report import Report

SWITCHES = {  # of `check`, with their parameters
    "--quick": "quick",
    "--full": "full",
    "--no-libraries": "no_libraries",
    "--require-gpu": "require_gpu",
    "--json": "as_json",
}


def check_and_show(request: Request, output: Output) -> "Report":
    with output.announcing(request.python):
        from .progress import check_with_progress

        report = check_with_progress(request, output)
    output.report(report)
    return report


def check(
    quick: shared.QuickOption = False,
    full: shared.FullOption = False,
    device: shared.DeviceOption = None,
    arch: shared.ArchOption = None,
    library: shared.LibraryOption = None,
    no_libraries: shared.NoLibrariesOption = False,
    imports: shared.ImportOption = None,
    require_gpu: shared.RequireGpuOption = False,
    python: shared.PythonOption = None,
    timeout: shared.TimeoutOption = DEFAULT_TIMEOUT,
    as_json: shared.JsonOption = False,
    format: shared.FormatOption = None,
    path: shared.OutputOption = None,
    fail_on: shared.FailOnOption = shared.FailOn.error,
    ignore: shared.IgnoreOption = None,
    shell: shared.ShellOption = None,
    verbose: shared.VerboseOption = False,
) -> None:
    """Run Triton kernels on every GPU and name what is wrong."""
    output = Output(as_json, format, path, verbose)
    request = Request(
        python=python,
        timeout=timeout,
        devices=device or (),
        archs=shared.archs_of(arch),
        quick=quick,
        full=full,
        ignore=ignore or (),
        libraries=library or (),
        no_libraries=no_libraries,
        imports=imports or (),
    )
    report = check_and_show(request, output)
    if is_failure(report, fail_on):
        raise typer.Exit(1)
    from ..diagnose.verdict import has_working_gpu

    if require_gpu and not has_working_gpu(report):
        complain("--require-gpu was not met: no GPU could be used")
        raise typer.Exit(3)


def probe(
    names: Annotated[
        Optional[list[str]],
        typer.Argument(
            metavar="NAME",
            hidden=True,
            autocompletion=lambda: list(PROBES),
        ),
    ] = None,
    device: shared.DeviceOption = None,
    repeat: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run each probe N times, in fresh processes.")
    ] = 1,
    describe: Annotated[bool, typer.Option("--list", help="Describe the probes.")] = False,
    arch: shared.ArchOption = None,
    python: shared.PythonOption = None,
    timeout: shared.TimeoutOption = DEFAULT_TIMEOUT,
    as_json: shared.JsonOption = False,
    format: shared.FormatOption = None,
    path: shared.OutputOption = None,
    fail_on: shared.FailOnOption = shared.FailOn.error,
    ignore: shared.IgnoreOption = None,
    shell: shared.ShellOption = None,
    verbose: shared.VerboseOption = False,
) -> None:
    """Run chosen probes and show their stages, timings and full errors.

    With no NAME, it runs the probes that `check` runs. --list describes them.
    """
    output = Output(as_json, format, path, verbose, stages=True)
    if describe:
        from ..render import catalog

        output.emit(catalog.probe_rows, catalog.probe_data, catalog.probe_markdown)
        return

    request = Request(
        python=python,
        timeout=timeout,
        devices=device or (),
        archs=shared.archs_of(arch),
        probes=names or (),
        repeat=repeat,
        ignore=ignore or (),
    )
    report = check_and_show(request, output)
    raise typer.Exit(int(is_failure(report, fail_on)))
