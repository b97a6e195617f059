"""Runs probes, each in a process of its own, under one set of variables."""

from __future__ import annotations

import glob
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Callable

from ..model.evidence import Evidence
from ..model.probes import Key, Probe, ProbeResult
from ..model.steps import Step
from ..process.capacity import Capacity, slots_on
from ..process.session import Session
from ..process.threads import in_background
from ..process.worker import BOTH, Worker
from .gpus import name_alone
from .plan import Task, is_only_imported, obstacle, request_for
from .trial import Trial

Listener = Callable[[ProbeResult], None]
Confirm = Callable[[ProbeResult], bool]

_TOOLKIT = re.compile(r"lib(cu|nv|nccl)[^/]*$")


class Runner:
    """The probes run as if `steps` had been carried out.

    With a `watch_folder`, libraries on a GPU run under the watcher.
    """

    def __init__(
        self,
        session: Session,
        capacity: Capacity,
        steps: Sequence[Step] = (),
        fork: bool = True,
        watch_folder: str | None = None,
    ) -> None:
        self._watch_folder = watch_folder
        self._session = session
        self._folder = session.new_folder()
        self._trial = Trial.of(steps, session.target.variables, self._folder)
        self.variables = self._trial.variables
        private = {
            "CUDA_DEVICE_MAX_CONNECTIONS": "1",  # A context with one work queue opens sooner.
            **self.variables,
            "TMPDIR": self._folder,
            "TRITON_CACHE_DIR": os.path.join(self._folder, "triton"),
            "TORCHINDUCTOR_CACHE_DIR": os.path.join(self._folder, "inductor"),
            "TRITON_DUMP_DIR": os.path.join(self._folder, "dump"),
            "CUDA_CACHE_PATH": os.path.join(self._folder, "cuda"),
        }
        self._worker = Worker(session, capacity, private, BOTH if fork else ())
        self._in_real_folders = Worker(session, capacity, self.variables, ())
        self._lock = threading.Lock()
        self._running: dict[Key, tuple[Task, Future[ProbeResult]]] = {}

    def prepare_for(self, probes: Iterable[Probe]) -> None:
        """Starts to import torch if they need it, so call this before gathering the facts."""
        if any(probe.forks for probe in probes):
            self._worker.start_imports()

    def close(self) -> None:
        self._worker.close()

    def run(
        self,
        evidence: Evidence,
        tasks: Sequence[Task],
        listener: Listener = lambda _: None,
        confirm: Confirm = lambda _: True,
    ) -> list[ProbeResult]:
        """A forked probe that fails is run again in a fresh process, if `confirm` says so."""

        # These libraries mostly import each other, so one process for all costs no more than the
        # slowest. Only if that fails does each get its own.
        shared = [t for t in tasks if is_only_imported(t, evidence) and not obstacle(t, evidence)]
        together = None
        if len(shared) > 1:
            others = tuple(task.subject or "" for task in shared[1:])
            joint = replace(shared[0], more_subjects=others)
            together = in_background(lambda: self._first_attempt(joint, evidence)[0])

        def settle(task: Task) -> ProbeResult:
            if together and task in shared and together.result().status == "passed":
                result = replace(together.result(), subject=task.subject)
            else:
                result = obstacle(task, evidence) or self._settle(task, evidence, confirm)
            listener(result)
            return result

        with self._lock:  # So that every task is known before one looks for what it needs.
            self._running = {task.key: (task, in_background(settle, task)) for task in tasks}
        return [self._running[task.key][1].result() for task in tasks]

    def _settle(self, task: Task, evidence: Evidence, confirm: Confirm) -> ProbeResult:
        result, forked = self._first_attempt(task, evidence)
        if not result.failed or result.made_bad_access:
            return result
        if blocker := self._blocker(task, result):
            return task.skipped("earlier failure", f"{blocker.name} failed")
        may_be_shadowed = result.status == "failed" and "LD_LIBRARY_PATH" in self.variables
        if task.probe.tests_imports and may_be_shadowed:
            return self._with_loader_trace(task, evidence)
        if not (forked and confirm(result)):
            return result
        fresh = self._execute(task, evidence, may_fork=False)[0]
        if fresh.failed:
            return fresh
        kind = result.failure.kind if result.failure else "exception"
        return replace(
            fresh,
            facts={**fresh.facts, "unconfirmed_error": result.error, "unconfirmed_kind": kind},
        )

    def _first_attempt(self, task: Task, evidence: Evidence) -> tuple[ProbeResult, bool]:
        """The result, and whether its process was forked."""
        may_fork = task.probe.forks and "before imports" not in self._trial.code
        may_fork = may_fork and not self._folder_to_watch(task, evidence)
        imports = self._worker.start_up() if may_fork and evidence.has("torch") else None
        if imports is None:
            return self._execute(task, evidence, may_fork=False)
        start_up = imports.result(task.key)
        if start_up.failed:
            return start_up, False
        if start_up.seconds > self._session.timeout:
            start_up = replace(start_up, facts={"outlasted_deadline": True})
        result, forked = self._execute(task, evidence, may_fork=True)
        return _after(start_up, result) if forked and task.probe.tests_imports else result, forked

    def _folder_to_watch(self, task: Task, evidence: Evidence) -> str | None:
        in_depth = task.device and task.subject in evidence.chosen_libraries.named
        return self._watch_folder if in_depth else None

    def _blocker(self, task: Task, result: ProbeResult) -> ProbeResult | None:
        """The probe whose own failure accounts for this one. All start at once, for speed."""
        if task.probe.tests_imports:
            return None
        with self._lock:
            running = list(self._running.values())
        for other, outcome in running:
            same_import = other.probe.tests_imports and result.activity == "import"
            same_gpu = (
                other.probe.tests_gpu and not task.probe.tests_gpu and other.device in task.devices
            )
            if (
                (same_import or same_gpu)
                and (theirs := outcome.result()).failed
                and (same_gpu or theirs.error == result.error)
            ):
                return theirs
        return None

    def _with_loader_trace(self, task: Task, evidence: Evidence) -> ProbeResult:
        folder = self._session.new_folder()
        request, variables = request_for(task, evidence), tracing(self._worker.variables, folder)
        fresh = self._worker.run(request, variables, may_fork=False).result(task.key)
        if not fresh.failed:
            return fresh
        return replace(fresh, facts={**fresh.facts, "loaded_libraries": traced_libraries(folder)})

    def _execute(self, task: Task, evidence: Evidence, may_fork: bool) -> tuple[ProbeResult, bool]:
        request = request_for(task, evidence)._replace(
            fix_code=dict(self._trial.code), watch_folder=self._folder_to_watch(task, evidence)
        )
        overlay = {}
        if tuple(request.triton_release) < (2, 1):  # Its cache key leaves out the architecture.
            overlay["TRITON_CACHE_DIR"] = os.path.join(self._folder, f"triton-{request.arch}")
        # A fix's own code has to reach the GPU under the number that the user's program sees.
        if task.device and task.probe.starts_on_device_0 and "thread start" not in self._trial.code:
            alone = name_alone(evidence, task.device, self.variables)
            overlay.update(alone)
            request = request._replace(device=0) if alone else request
        if task.probe.uses_real_folders:
            outcome = self._in_real_folders.run(request, {})
        else:
            outcome = self._worker.run(request, overlay, slots_on(task.devices, evidence), may_fork)
        return outcome.result(task.key), outcome.was_forked


def _after(start_up: ProbeResult, result: ProbeResult) -> ProbeResult:
    """The import probe is the server's imports followed by its own."""
    return replace(
        result,
        seconds=round(start_up.seconds + result.seconds, 3),
        stages=start_up.stages + result.stages,
        facts={**start_up.facts, **result.facts},
        output="\n".join(filter(None, (start_up.output, result.output))) or None,
    )


def tracing(variables: Mapping[str, str], folder: str) -> dict[str, str]:
    """A failed dlopen unmaps its libraries again, so only the loader's own log shows them."""
    return {**variables, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": os.path.join(folder, "loader")}


def traced_libraries(folder: str) -> list[str]:
    chosen = []
    for log in glob.glob(os.path.join(glob.escape(folder), "loader.*")):
        for search in Path(log).read_text(errors="replace").split("find library=")[1:]:
            chosen += re.findall(r"trying file=(.+)", search)[-1:]
    return [
        path for path in dict.fromkeys(chosen) if _TOOLKIT.search(path) and os.path.exists(path)
    ]
