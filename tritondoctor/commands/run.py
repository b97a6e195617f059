"""Run a program under the watcher, then diagnose what it showed."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Callable

import msgspec

from ..kernels import captures
from ..kernels.sources import Kernel
from ..machine.facts import gather
from ..model.cross_check import DEFAULT_SHAPES
from ..model.errors import InputError
from ..model.evidence import Evidence
from ..model.probes import COMPILE_SETTING, DEFAULT_TIMEOUT, PROBES
from ..model.report import Finding, Report
from ..model.watch import FailedLaunch, Fit, Incident, Recorded, Watch
from ..process.inject import with_starter, with_watcher, without_watcher
from ..process.session import Session
from ..process.target import Target, choose_target
from ..secrets import scrub_command
from ..watch.journals import IncidentWithRecord, Journals, read_journals
from ..watch.program import run_program
from .request import Request

if TYPE_CHECKING:
    from ..kernels.experiment import Lab


@dataclass(frozen=True)
class RunRequest:
    command: Sequence[str]
    timeout: float = DEFAULT_TIMEOUT
    ignore: Collection[str] = ()
    always_gather: bool = False
    cross_check_up_to: int | None = None  # bytes of input for one kernel; None for no cross-check
    record_folder: str | None = None
    shapes: int = DEFAULT_SHAPES


def run(
    request: RunRequest, finished: Callable[[int], None], progress: Callable[[int, int], None]
) -> Report:
    """`finished` gets the program's exit code before anything else can go wrong."""
    started = time.monotonic()
    target = choose_target(None)
    if request.record_folder is not None:
        captures.prepare_record_folder(request.record_folder)
    with Session(target, request.timeout) as session:
        folder = session.new_folder()
        records = request.record_folder is not None or request.cross_check_up_to is not None
        if records:
            captures.ask_for_captures(folder, request.cross_check_up_to, request.shapes)
        command = with_starter(request.command, folder)
        code, stderr = run_program(command, with_watcher(folder, target.variables))
        finished(code)
        journals = read_journals(folder, code, stderr)
        watch = replace(journals.watch, command=scrub_command(request.command))
        wanted = records or request.always_gather
        if not (code or watch.incidents or watch.is_slow or wanted or _has_known_faults(watch)):
            return Report("unverified", (), Evidence("run", watch=watch))
        report = diagnose_run(session, request, journals, folder, stderr, progress)
    return replace(report, seconds=round(time.monotonic() - started, 2))


def _has_known_faults(watch: Watch) -> bool:
    from ..packages.faults import faults_of_kernel

    return any(map(faults_of_kernel, watch.library_kernels))


def diagnose_run(
    session: Session,
    request: RunRequest,
    journals: Journals,
    folder: str,
    stderr: str,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """The session's target becomes the Python that ran the program."""
    from ..diagnose.causes.compile_stack import INDUCTOR_FAILURE
    from ..diagnose.engine import diagnose
    from ..diagnose.verdict import conclude

    watch = replace(journals.watch, command=scrub_command(request.command))
    if journals.python:
        variables = without_watcher(journals.variables or session.target.variables, folder)
        session.target = Target(journals.python, "it ran the program", variables)
    evidence = _after_the_run(session, request, replace(journals, watch=watch), folder, progress)
    if watch.failed:
        evidence = _with_log(evidence, stderr, watch, journals.handled_errors)
    findings = diagnose(evidence)
    if watch.failed and (bad := _bad_compile_setting(session.target, stderr, request.timeout)):
        # The bad variable is why torch.compile raised, so the general finding would add nothing.
        explained = (bad.id, INDUCTOR_FAILURE.id)
        findings = (bad, *(one for one in findings if one.id not in explained))
    return conclude(evidence, findings, request.ignore)


def _after_the_run(
    session: Session,
    request: RunRequest,
    journals: Journals,
    folder: str,
    progress: Callable[[int, int], None],
) -> Evidence:
    """The facts, and all that replaying the program's kernels can add."""
    from ..kernels.cross_check import cross_check
    from ..kernels.experiment import Lab

    watch, evidence, launches = journals.watch, Evidence(), captures.read_captures(folder)
    checks = request.cross_check_up_to is not None
    lab = Lab(session, session.target.variables)
    if (checks and launches) or any(record for _, record in journals.incidents):
        lab.worker().start_imports()  # torch loads while the facts are gathered.
    with contextlib.suppress(InputError):
        evidence = lab.evidence = gather(session, session.target.variables)
    watch = replace(watch, incidents=_with_fits(lab, journals.incidents))
    if checks:
        evidence = cross_check(lab, folder, launches, watch.suspects, progress)
    lab.close()
    if request.record_folder is not None:
        kept = captures.keep_records(launches, request.record_folder)
        watch = replace(watch, recorded=Recorded(request.record_folder, kept, len(launches) - kept))
    return replace(evidence, source="run", watch=watch)


def _with_fits(lab: Lab, seen: Sequence[IncidentWithRecord]) -> tuple[Incident, ...]:
    """For kernels that were too large, the nearest configs that fit in shared memory."""
    from ..kernels.fit import KERNELS_FITTED, FitSharedMemory

    found: dict[object, tuple[Fit, ...] | None] = {}
    incidents = []
    for incident, record in seen:
        if record and isinstance(incident, FailedLaunch) and incident.shared_memory:
            key = (incident.kernel, incident.error)
            if key not in found and len(found) < KERNELS_FITTED:
                needs = incident.shared_memory
                found[key] = lab.run(FitSharedMemory(Kernel(record), *needs, tuned=incident.tuned))
            incident = msgspec.structs.replace(incident, fits=found.get(key))
        incidents.append(incident)
    return tuple(incidents)


def _with_log(evidence: Evidence, stderr: str, watch: Watch, handled: Sequence[str]) -> Evidence:
    from ..logs.reader import read_log
    from ..logs.source import split_text

    for error in filter(None, handled):
        stderr = stderr.replace(error, "(handled)")
    unprinted = [i.error for i in watch.incidents if isinstance(i, FailedLaunch)]
    text = "\n".join([stderr, *(error for error in unprinted if error not in stderr)])
    log = read_log(split_text(text))
    return replace(evidence, log=log.log, passages=log.passages, log_shows_failure=True)


def _bad_compile_setting(target: Target, stderr: str, timeout: float) -> Finding | None:
    """Found as `check` finds it, and only if the program died of that very error."""
    from .check import check_target

    settings = [(k, v) for k, v in target.variables.items() if COMPILE_SETTING.fullmatch(k)]
    if not any(name in stderr or (value and value in stderr) for name, value in settings):
        return None
    probes = [probe.name for probe in PROBES.values() if probe.tests_imports]
    with contextlib.suppress(InputError):
        report = check_target(target, Request(probes=probes, timeout=timeout))
        if any(result.message and result.message in stderr for result in report.probes):
            return next((one for one in report.findings if one.variables and one.probes), None)
    return None
