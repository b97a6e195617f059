"""Tries fixes on the doctor's own probes. The user's environment is never changed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Callable

from ..diagnose.engine import diagnose
from ..gather.capacity import Capacity
from ..gather.plan import plan
from ..gather.runner import Runner
from ..gather.session import Session
from ..gather.threads import in_background
from ..model.errors import InputError
from ..model.evidence import Culprit, Evidence
from ..model.probes import Probe
from ..model.report import Finding, Remedy
from .attempts import SETTLED, Attempt, carried, got_as_far, merit, uncured, with_outcomes
from .narrowing import find_culprits

VARIABLE_CAUSE = "env-var-invalid"
UNEXPLAINED = ("import-failed", "probe-timeout", "unknown-failure")


class Trials:
    def __init__(
        self,
        session: Session,
        capacity: Capacity,
        probes: Sequence[Probe],
        devices: Sequence[int],
        announce: Callable[[str], None],
    ) -> None:
        self._session = session
        self._capacity = capacity
        self._probes = probes
        self._devices = devices
        self._announce = announce

    def rerun(self, before: Evidence, remedy: Remedy, only: Collection[str] = ()) -> Evidence:
        """The evidence with `remedy` applied. Probes that had passed are not run again."""
        runner = Runner(self._session, self._capacity, remedy)
        try:
            after = before
            if remedy.variables:
                after = self._session.gather(
                    runner.variables, self._devices, before.requested_archs
                )
            known = {r.key: r for r in sorted(before.probes, key=lambda r: r.failed)}
            tasks = plan(after, self._probes)
            again = [
                task
                for task in tasks
                if (not only or task.probe.name in only)
                and (task.key not in known or known[task.key].status not in SETTLED)
            ]
            known.update((r.key, r) for r in runner.run(after, again, confirm=False))
            return replace(after, probes=tuple(known[t.key] for t in tasks if t.key in known))
        except InputError:
            return before  # The change stops Python from starting, or hides the chosen device.
        finally:
            runner.close()

    def diagnose(
        self, evidence: Evidence, ignore: Collection[str]
    ) -> tuple[Evidence, list[Finding]]:
        """The findings, with their fixes tried in turn, and the faults that those uncover."""
        current = diagnose(evidence)
        findings = {finding.id: finding for finding in current}
        attempts: dict[str, list[Attempt]] = {}
        applied, state, cured = Remedy(), evidence, None
        while finding := next(
            (f for f in current if f.severity != "note" and f.id not in (*attempts, *ignore)), None
        ):
            attempts[finding.id] = self._attempt_all(findings[finding.id], state, applied)
            best = max(attempts[finding.id], key=merit, default=None)
            if best and best.helped:
                if best.fix.remedy is None or not best.fix.remedy.variables:
                    continue
                applied, state, cured = applied.then(best.fix.remedy), best.after, finding.id
                for earlier in attempts.values():
                    earlier[:] = [carried(attempt, applied, state) for attempt in earlier]
                current = diagnose(state)
            elif culprits := self._narrow(finding, state, applied):
                state = replace(state, culprits=(*state.culprits, *culprits))
                evidence = evidence if cured else state
                previous, current = current, diagnose(state)
                attempts.pop(VARIABLE_CAUSE, None)
                # The variable now accounts for failures that other findings had claimed.
                stale = {f.id for f in previous} - {f.id for f in current} | {VARIABLE_CAUSE}
                findings = {k: f for k, f in findings.items() if k not in stale}
            findings.update(_uncovered(current, findings, cured))
        first_seen = [finding.id for finding in diagnose(evidence)] + list(findings)
        ranked = sorted(findings.values(), key=lambda finding: first_seen.index(finding.id))
        return evidence, [with_outcomes(f, attempts.get(f.id, [])) for f in ranked]

    def _narrow(self, finding: Finding, state: Evidence, applied: Remedy) -> list[Culprit]:
        failed = [result for result in state.results(*finding.probes) if result.failed]
        if not failed or finding.id == VARIABLE_CAUSE or failed[0].name == "cache":
            return []
        result = min(failed, key=lambda result: result.seconds)
        task = next(task for task in plan(state, self._probes) if task.key == result.key)

        def passes(remedy: Remedy) -> bool:
            self._announce(f"{result.name} without some variables")
            runner = Runner(self._session, self._capacity, applied.then(remedy), fork=False)
            return runner.run(state, [task])[0].status == "passed"

        variables = Runner(self._session, self._capacity, applied, fork=False).variables
        wide = finding.id in UNEXPLAINED
        return find_culprits(result, state, variables, passes, wide)

    def _attempt_all(self, finding: Finding, state: Evidence, applied: Remedy) -> list[Attempt]:
        unsettled = {result.name for result in state.probes if result.status not in SETTLED}
        running = []
        for fix in finding.fixes:
            if fix.remedy is None:
                continue
            # An error with no failed probe is one that kept every kernel from being launched.
            stopped = finding.probes or ["launch"] * (finding.severity == "error")
            claims = [name for name in fix.remedy.cures or stopped if name in unsettled]
            if claims:
                self._announce(f"a fix for {finding.id}")
                remedy = applied.then(fix.remedy)
                running.append(
                    (fix, claims, in_background(self.rerun, state, remedy, fix.remedy.cures))
                )
        attempts = []
        for fix, claims, future in running:
            after = future.result()
            # A fault that names the very variable that the fix set is the fix's own doing.
            own = tuple(f"{name}=" for name in (fix.remedy.variables if fix.remedy else ()))
            remains = any(
                f.id == finding.id or any(line.startswith(own) for line in f.evidence)
                for f in diagnose(after)
                if f.severity != "note"
            )
            moved_on = not remains and got_as_far(state, after, claims)
            attempts.append(Attempt(fix, claims, moved_on or not uncured(after, claims), after))
        return attempts


def _uncovered(
    current: Sequence[Finding], known: Mapping[str, Finding], cured: str | None
) -> dict[str, Finding]:
    """The faults that are new, or were only predicted before."""
    lead = [f"uncovered by the fix for {cured}"] if cured else []
    return {
        found.id: replace(found, evidence=(*lead, *found.evidence))
        for found in current
        if found.severity != "note"
        and (found.id not in known or found.severity == "error" != known[found.id].severity)
    }
