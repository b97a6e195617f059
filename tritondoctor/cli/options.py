"""Options that several commands share."""

import enum
from typing import Annotated, Optional

import typer


class Format(str, enum.Enum):
    text = "text"
    json = "json"
    markdown = "markdown"


class FailOn(str, enum.Enum):
    error = "error"
    warning = "warning"


def cause_ids() -> list[str]:
    from ..diagnose.causes import CAUSES

    return list(CAUSES)


def _known_causes(context: typer.Context, ids: Optional[list[str]]) -> list[str]:
    if ids and not context.resilient_parsing:  # A half-typed line is being completed.
        from ..diagnose.verdict import require_known_causes

        require_known_causes(ids, "--ignore")
    return ids or []  # typer 0.15 fails on None.


PythonOption = Annotated[
    Optional[str],
    typer.Option("--python", metavar="PATH", help="The interpreter or environment to examine."),
]
TimeoutOption = Annotated[
    float,
    typer.Option("--timeout", metavar="SECONDS", help="How long a probe may go without progress."),
]
DeviceOption = Annotated[
    Optional[list[int]],
    typer.Option("--device", metavar="N", help="Use only cuda:N. Can be repeated."),
]
ArchOption = Annotated[
    Optional[list[str]],
    typer.Option("--arch", metavar="sm_86", help="Also compile for this GPU architecture."),
]
QuickOption = Annotated[bool, typer.Option("--quick", help="Read facts only; launch nothing.")]
FullOption = Annotated[bool, typer.Option("--full", help="Add torch.compile, fp8 and NCCL.")]
RequireGpuOption = Annotated[
    bool, typer.Option("--require-gpu", help="Exit 3 unless every selected GPU ran a kernel.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="The same as --format json.")]
FormatOption = Annotated[
    Optional[Format],
    typer.Option("--format", help="Markdown is for bug reports, and leaves out who you are."),
]
OutputOption = Annotated[
    Optional[str],
    typer.Option("-o", "--output", metavar="FILE", help="Save the report, as JSON by default."),
]
FailOnOption = Annotated[FailOn, typer.Option("--fail-on", help="The severity that exits 1.")]
IgnoreOption = Annotated[
    Optional[list[str]],
    typer.Option(
        "--ignore",
        metavar="CAUSE-ID",
        help="Do not count this. Can be repeated.",
        callback=_known_causes,
        autocompletion=cause_ids,
    ),
]
VerboseOption = Annotated[bool, typer.Option("-v", "--verbose", help="Show every detail.")]
# Accepted, so that one set of flags works for every command.
NoMoreDetailOption = Annotated[bool, typer.Option("-v", "--verbose", hidden=True)]
