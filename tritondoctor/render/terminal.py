"""A report for a person."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.probes import ProbeResult
from ..model.report import SEVERITIES, Finding, Fix, Report
from .grid import cell, grid, header
from .rows import DOT, Row, wrapped

STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
    "broken": "bold red",
    "unverified": "bold yellow",
    "warnings": "bold yellow",
    "healthy": "bold green",
}
MARGIN = 9
BULKY_FACTS = ("loaded_libraries", "caches")


def paragraphs(*blocks: list[Row]) -> list[Row]:
    rows: list[Row] = []
    for block in filter(None, blocks):
        rows += [[], *block] if rows else block
    return rows


def labelled(label: str, text: str, width: int, style: str = "") -> list[Row]:
    return wrapped(text, width, (f"  {label}".ljust(MARGIN), "dim"), style)


def report_rows(report: Report, width: int, verbose: bool = False) -> list[Row]:
    evidence = report.environment
    return paragraphs(
        header(evidence, width),
        grid(evidence, report.probes, report.probes, width),
        *(_details(result, width) for result in report.probes if verbose),
        *(finding_rows(finding, width, verbose) for finding in report.findings),
        _conclusion(report, width),
    )


def finding_rows(
    finding: Finding, width: int, verbose: bool = False, subtitle: Sequence[Row] = ()
) -> list[Row]:
    kind = "ignored" if finding.ignored else finding.severity
    lead = (f"{kind}[{finding.id}]: ", STYLES.get(kind, "dim"))
    brief = finding.severity == "note" or finding.ignored
    rows = wrapped(finding.summary, width, lead, "" if brief else "bold", indent=MARGIN)
    if finding.ignored and not verbose:
        return rows
    rows += subtitle
    for number, line in enumerate(finding.evidence):
        rows += labelled("" if number else "seen", line, width)
    if finding.why and (verbose or not brief):
        rows += labelled("why", finding.why, width)
    for number, fix in enumerate(finding.fixes):
        rows += _fix_rows(fix, "or" if number else "fix", width)
    return rows


def _fix_rows(fix: Fix, label: str, width: int) -> list[Row]:
    summary = fix.summary
    for word in ("and", "or"):
        if summary.startswith(word + " "):
            label, summary = word, summary[len(word) + 1 :]
    copyable = [line for text in (fix.command, fix.code) if text for line in text.split("\n")]
    rows = labelled(label, summary + (":" if copyable else ""), width)
    # Never wrapped by us: a terminal's own wrapping survives copy and paste.
    rows += [[(" " * (MARGIN + 2), ""), (line, "cyan")] for line in copyable]
    if fix.outcome:
        rows += labelled(
            "", f"tried here: {fix.outcome}", width, "yellow" if fix.verified is False else "green"
        )
    return rows


def _details(result: ProbeResult, width: int) -> list[Row]:
    _, style = cell([result])
    note = f": {result.reason}" if result.reason else f" in {result.seconds:.2f} s"
    rows: list[Row] = [[(result.title + "  ", "bold"), (result.status, style), (note, "")]]
    for stage in result.stages:
        stopped = "  <- here" if result.failed and stage is result.stages[-1] else ""
        rows.append([(f"  {stage.seconds:6.2f} s  ", "dim"), (stage.name, ""), (stopped, style)])
    for name, value in result.facts.items():
        if value and (result.failed or name not in BULKY_FACTS):
            rows += wrapped(str(value), width, (f"  {name.replace('_', ' ')}: ", "dim"), indent=4)
    if result.failed:
        text = "\n".join(filter(None, (result.output, result.traceback or result.error)))
        rows += [[("  | ", "dim"), (line, "")] for line in text.splitlines()]
    return rows


def tally(report: Report) -> str:
    counts = [(report.count(severity), severity) for severity in SEVERITIES]
    parts = [f"{count} {name}{'s' * (count != 1)}" for count, name in counts if count]
    ignored = sum(finding.ignored for finding in report.findings)
    return ", ".join(parts + [f"{ignored} ignored"] * bool(ignored))


def _log_conclusion(report: Report, width: int) -> list[Row]:
    evidence = report.environment
    if report.count("error") or report.count("warning"):
        text = "from the text alone; `tritondoctor check` on that machine tests it"
        return wrapped(text, width, (tally(report) + ": ", STYLES[report.verdict]))
    if evidence.packages and not evidence.log_shows_failure:
        text = (
            "the table knows nothing against these versions; only `tritondoctor check` tests them"
        )
    else:
        text = (
            "nothing here points to the environment; `tritondoctor check` on that machine tests it"
        )
    return wrapped(text, width, ("no known cause: ", "bold"))


def _conclusion(report: Report, width: int) -> list[Row]:
    summary = tally(report)
    if report.environment.source == "log":
        return _log_conclusion(report, width)
    if report.verdict == "healthy":
        passed = sum(result.status == "passed" for result in report.probes)
        summary = ", ".join(filter(None, (f"{passed} probes passed", summary)))
    text = f"{summary or 'no fault found'}{DOT}{report.seconds:.1f} s"
    rows = wrapped(text, width, (report.verdict + ": ", STYLES[report.verdict]))
    for reason in report.untested if report.verdict == "unverified" else ():
        rows += wrapped(reason, width, ("  ", ""), "dim")
    return rows
