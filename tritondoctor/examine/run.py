"""Run a program under the watcher, then diagnose what it showed."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable

from ..gather.journals import Journals, read_journals
from ..gather.program import plant, run_program
from ..gather.results import to_result
from ..gather.session import Session
from ..gather.target import choose_target
from ..model.codec import decode
from ..model.errors import InputError
from ..model.evidence import Evidence
from ..model.report import Report
from ..model.watch import Fit, Incident, Watch

KERNELS_REFITTED = 3


def run(
    command: Sequence[str],
    timeout: float,
    ignore: Collection[str],
    always_gather: bool,
    finished: Callable[[int], None],
) -> Report:
    """`finished` gets the program's exit code before anything else can go wrong."""
    started = time.monotonic()
    target = choose_target(None)
    with Session(target, timeout) as session:
        folder = session.new_folder()
        code, stderr = run_program(command, plant(folder, target.variables))
        finished(code)
        journals = read_journals(folder, code, stderr)
        watch, evidence = journals.watch, Evidence()
        if not (code or watch.incidents or always_gather):
            return Report("unverified", (), Evidence("run", watch=watch))
        if journals.python:
            session.target = replace(target, path=journals.python, chosen_by="it ran the program")
        with contextlib.suppress(InputError):
            evidence = session.gather(target.variables)
        watch = _with_fits(session, journals)

    from ..diagnose.engine import diagnose
    from ..diagnose.verdict import conclude

    evidence = replace(evidence, source="run", watch=watch)
    if watch.failed:
        evidence = _with_log(evidence, stderr, watch, journals.handled_errors)
    return conclude(evidence, diagnose(evidence), ignore, time.monotonic() - started)


def _with_log(evidence: Evidence, stderr: str, watch: Watch, handled: Sequence[str]) -> Evidence:
    from ..logs.reader import read_log
    from ..logs.source import split_text

    for error in filter(None, handled):
        stderr = stderr.replace(error, "(handled)")
    unprinted = [i.error for i in watch.incidents if i.kind == "failure" and i.error]
    text = "\n".join([stderr, *(error for error in unprinted if error not in stderr)])
    log = read_log(split_text(text))
    return replace(evidence, log=log.log, log_shows_failure=True)


def _with_fits(session: Session, journals: Journals) -> Watch:
    found: dict[object, tuple[Fit, ...] | None] = {}
    incidents = []
    for incident, snapshot in zip(journals.watch.incidents, journals.snapshots):
        key = (incident.kernel, incident.error)
        if snapshot and key not in found and len(found) < KERNELS_REFITTED:
            found[key] = _refit(session, incident, snapshot)
        incidents.append(replace(incident, fits=found.get(key)))
    return replace(journals.watch, incidents=tuple(incidents))


def _refit(
    session: Session, incident: Incident, snapshot: dict[str, Any]
) -> tuple[Fit, ...] | None:
    sizes = incident.shared_memory
    if not sizes:
        return None
    folder = session.new_folder()
    path = os.path.join(folder, "kernel_copy.py")
    Path(path).write_text(snapshot["source"], encoding="utf-8")
    request = {
        **{key: snapshot[key] for key in ("kinds", "unaligned", "arch")},
        "module": "refit",
        "path": path,
        "options": incident.options,
        "required": sizes[0],
        "limit": sizes[1],
    }
    variables = {**session.target.variables, "TRITON_CACHE_DIR": folder, "TMPDIR": folder}
    result = to_result(session.start(request, variables).wait(session.timeout), "refit")
    fits = tuple(decode(Fit, fit) for fit in result.facts.get("fits", ()))
    return fits if fits or result.status == "passed" else None
