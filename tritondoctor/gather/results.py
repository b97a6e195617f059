"""Turns what a child reported, or how it died, into a probe result."""

from __future__ import annotations

from typing import Any

from ..model.probes import ProbeResult, Stage, Status, describe_exit
from ..model.secrets import scrub, scrub_all
from .process import Outcome


def to_result(
    outcome: Outcome,
    name: str,
    device: int | None = None,
    arch: int | None = None,
    subject: str | None = None,
) -> ProbeResult:
    facts: dict[str, Any] = {}
    for event in outcome.events:
        facts.update(scrub_all(event.get("facts", {})))
    marks = [(event["stage"], event["at"]) for event in outcome.events if "stage" in event]
    ends = [at for _, at in marks[1:]] + [outcome.ended]
    stages = tuple(Stage(stage, round(end - at, 3)) for (stage, at), end in zip(marks, ends))
    final = next((event for event in outcome.events if "status" in event), None)
    seconds = outcome.ended - outcome.started
    status: Status
    if final is not None:
        status, error = final["status"], final.get("error")
    elif outcome.timed_out:
        status, error = "timeout", f"stopped at its deadline, after {seconds:.0f} s"
    else:
        status, error = "crashed", describe_exit(outcome.exit_code)
    details = final or {}
    return ProbeResult(
        name,
        device,
        status,
        round(seconds, 3),
        arch=arch,
        subject=subject,
        reason=details.get("reason"),
        stages=stages,
        error=scrub(error) if error else None,
        traceback=scrub(details.get("traceback", "")) or None,
        output=scrub(outcome.output.strip()) or None,
        exit_code=outcome.exit_code if status == "crashed" else None,
        facts=facts,
    )
