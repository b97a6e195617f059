"""How `run` ends."""

from __future__ import annotations

import signal

from ..model.probes import describe_exit
from ..model.report import Report
from ..model.watch import Watch
from .grid import header
from .rows import Row
from .terminal import finding_rows, paragraphs, tally

STOPPED_FROM_OUTSIDE = (signal.SIGINT, signal.SIGTERM)


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"


def _coverage(watch: Watch) -> str:
    if watch.notes_lost:
        return "the watcher's notes are incomplete, since the temp folder filled up or was emptied"
    if not watch.python_started:
        return "no kernel could be watched: no Python loaded the watcher (-I, -E and -S stop it)"
    text = f"watched {_count(watch.kernels, 'Triton kernel')}"
    if watch.launches:
        text += f" in {_count(watch.launches, 'launch', 'es')}"
        text += f" by {watch.processes} processes" * (watch.processes > 1)
    elif not watch.triton_imported:
        text += " (no watched process imported Triton)"
    return text + " (torch.compile's are not seen)" * watch.inductor_imported


def run_rows(report: Report, watch: Watch, width: int, verbose: bool) -> list[Row]:
    parts = [_coverage(watch)]
    if watch.exit_code:
        parts.append(
            f"the program {'was ' * (watch.exit_code < 0)}{describe_exit(watch.exit_code)}"
        )
    if report.count("error") or report.count("warning"):
        parts.append(tally(report))
    elif watch.failed and -watch.exit_code not in STOPPED_FROM_OUTSIDE:
        parts.append("no known cause")
    elif watch.launches and not watch.notes_lost:
        parts.append("no fault seen")
    last: list[Row] = [[("tritondoctor: ", "bold"), ("; ".join(parts), "")]]
    if not report.findings:
        return last
    findings = (finding_rows(finding, width, verbose) for finding in report.findings)
    return [[], *paragraphs(header(report.environment, width), *findings, last)]
