"""Gather, probe, diagnose, and try the fixes."""

from __future__ import annotations

import functools
import importlib
import time
from collections.abc import Sequence
from dataclasses import replace

from ..machine.facts import gather
from ..machine.plan import Task, plan
from ..machine.runner import Runner
from ..machine.selection import default_probes
from ..model.errors import InputError
from ..model.evidence import Evidence
from ..model.probes import PROBES, Probe, ProbeResult
from ..model.report import Report
from ..process.capacity import Capacity
from ..process.session import Session, require_deadline
from ..process.target import Target, choose_target
from .libraries import choose_libraries, prepare_cross_check, require_installed, with_cross_check
from .request import Request


class Progress:
    """Told what happens, possibly from several threads."""

    def chose(self, target: Target) -> None: ...

    def planned(self, evidence: Evidence, pending: Sequence[ProbeResult]) -> None: ...

    def finished(self, result: ProbeResult) -> None: ...

    def cross_checking(self, done: int, total: int) -> None: ...

    def trying(self, what: str) -> None: ...


def _while_children_start(progress: Progress, target: Target) -> None:
    """The first drawing and the rules both take a while to load."""
    progress.chose(target)
    importlib.import_module(".try_fixes", __package__)


def check(request: Request, progress: Progress | None = None) -> Report:
    validate(request)
    return check_target(choose_target(request.python), request, progress)


def check_target(target: Target, request: Request, progress: Progress | None = None) -> Report:
    started = time.monotonic()
    progress = progress or Progress()
    with Session(target, request.timeout) as session:
        capacity = Capacity()
        # Repeats look for flaky failures, which a second opinion in a fresh process would hide.
        fork = not request.quick and request.repeat == 1
        choice = choose_libraries(request)
        watched = prepare_cross_check(session) if choice.named else None
        runner = Runner(session, capacity, fork=fork, watch_folder=watched)
        runner.prepare_for(PROBES[name] for name in request.probes or PROBES)
        evidence = gather(
            session,
            runner.variables,
            request.devices,
            request.archs,
            ask_torch=not request.quick,
            meanwhile=functools.partial(_while_children_start, progress, target),
        )
        evidence = replace(evidence, chosen_libraries=choice)
        require_installed(choice.named, evidence)
        probes = _chosen_probes(request, evidence)
        tasks = plan(evidence, probes)
        progress.planned(evidence, [task.result("skipped") for task in tasks])
        results = [
            r for _ in range(request.repeat) for r in _run(runner, evidence, tasks, progress)
        ]
        runner.close()
        evidence = replace(evidence, probes=tuple(results))
        if watched:
            evidence = with_cross_check(evidence, session, watched, progress.cross_checking)

        from ..diagnose.verdict import conclude
        from .reruns import Reruns
        from .try_fixes import diagnose_and_try

        reruns = Reruns(session, capacity, probes, request.devices, progress.trying)
        evidence, findings = diagnose_and_try(evidence, reruns, request.ignore)
    return conclude(evidence, findings, request.ignore, time.monotonic() - started)


def _run(
    runner: Runner, evidence: Evidence, tasks: Sequence[Task], progress: Progress
) -> list[ProbeResult]:
    from ..diagnose.library_failures import judged

    judge = functools.partial(judged, evidence=evidence)
    results = runner.run(
        evidence, tasks, lambda one: progress.finished(judge(one)), lambda one: judge(one).failed
    )
    return list(map(judge, results))


def validate(request: Request) -> None:
    for name in request.probes:
        if name not in PROBES:
            raise InputError(f"unknown probe {name!r}; choose from {', '.join(PROBES)}")
    if request.quick and request.full:
        raise InputError("--quick and --full exclude each other; choose one")
    if request.libraries and request.no_libraries:
        raise InputError("--library and --no-libraries exclude each other; choose one")
    if request.quick and (request.libraries or request.imports):
        raise InputError("--quick runs nothing, so it cannot test a library; leave it out")
    choose_libraries(request)
    require_deadline(request.timeout)
    if request.ignore:
        from ..diagnose.verdict import require_known_causes

        require_known_causes(request.ignore, "--ignore")


def _chosen_probes(request: Request, evidence: Evidence) -> list[Probe]:
    if request.quick:
        return []
    if request.probes:
        return [probe for probe in PROBES.values() if probe.name in request.probes]
    extra = [probe for probe in PROBES.values() if request.full and not probe.default]
    return default_probes(evidence) + extra
