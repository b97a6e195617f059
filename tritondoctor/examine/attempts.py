"""Judges what happened when a fix was tried."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..diagnose.cause import last_line
from ..diagnose.causes import CAUSES
from ..model.evidence import Evidence
from ..model.probes import ProbeResult
from ..model.report import Finding, Fix, Remedy

SETTLED = ("passed", "unsupported")


@dataclass(frozen=True)
class Attempt:
    fix: Fix
    claims: Sequence[str]  # the probes that it should cure
    helped: bool  # its own fault went away, whatever came next
    after: Evidence


def uncured(after: Evidence, claims: Sequence[str]) -> list[ProbeResult]:
    return [result for result in after.results(*claims) if result.status not in SETTLED]


def got_as_far(before: Evidence, after: Evidence, claims: Sequence[str]) -> bool:
    """A fix that trades its fault for an earlier one has not helped."""

    def reach(evidence: Evidence) -> int:
        results = evidence.results(*claims)
        return sum(len(result.stages) + (result.status in SETTLED) for result in results)

    return reach(after) >= reach(before)


def merit(attempt: Attempt) -> tuple[bool, bool]:
    return (not uncured(attempt.after, attempt.claims), attempt.helped)


def carried(attempt: Attempt, applied: Remedy, state: Evidence) -> Attempt:
    """A fix that is still applied is judged by the latest state, where later faults are fixed."""
    variables = attempt.fix.remedy.variables if attempt.fix.remedy else {}
    in_use = attempt.helped and variables and variables.items() <= applied.variables.items()
    return replace(attempt, after=state) if in_use else attempt


def with_outcomes(finding: Finding, attempts: Sequence[Attempt]) -> Finding:
    by_fix = {attempt.fix: attempt for attempt in attempts}
    helpful: list[Fix] = []
    useless: list[Fix] = []
    for fix in finding.fixes:
        attempt = by_fix.get(fix)
        if attempt is None:
            helpful.append(fix)
            continue
        left = uncured(attempt.after, attempt.claims)
        if not left:
            verb = "passes" if len(attempt.claims) == 1 else "pass"
            outcome = f"{' and '.join(attempt.claims)} then {verb}"
        else:
            first = left[0]
            detail = last_line(first) if first.failed else f"skipped: {first.reason}"
            lead = "it clears this fault, but then" if attempt.helped else "it did not help;"
            outcome = f"{lead} {first.name}: {detail}"
        tried = replace(fix, verified=not left, outcome=outcome)
        (helpful if attempt.helped else useless).append(tried)
    if useless and not helpful:
        helpful.append(Fix(CAUSES[finding.id].advice))
    return replace(finding, fixes=(*helpful, *useless))
