"""Reads what each watched process wrote down."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..model.codec import decode
from ..model.probes import describe_exit
from ..model.secrets import scrub
from ..model.watch import Incident, Watch
from .target import PROBES_FOLDER

Event = dict[str, Any]
_FRAME = re.compile(r'^ +File "(.+)", line (\d+) in (\S+)', re.MULTILINE)
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_FRAMEWORK = re.compile(
    r"[/\\](triton[/\\](runtime|compiler|backends|common|testing)|torch[/\\]"
    r"|lib[/\\]python3[.\d]*[/\\](?!site|dist))|^<"
)
_CRASH_SIGNALS = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
STACK_SHOWN = 12


@dataclass
class Journals:
    watch: Watch
    python: str | None
    snapshots: list[Event | None] = field(default_factory=list)  # one for each incident
    handled_errors: list[str] = field(default_factory=list)


def _events(path: Path) -> Iterator[Event]:
    for line in path.read_text(errors="replace").splitlines():
        with contextlib.suppress(ValueError):  # A killed process can leave half a line.
            yield json.loads(line)


def _place(stack: Sequence[Sequence[Any]]) -> str | None:
    """The user's own line; failing that, the library's that called torch or Triton."""
    callers = [frame for frame in stack if not _FRAMEWORK.search(frame[0])]
    own = [frame for frame in callers if not _INSTALLED.search(frame[0])]
    return next((f"{file}:{line}" for file, line, _ in own or callers), None)


def _incident(event: Event, **changes: Any) -> Incident:
    stack = event.get("stack") or []
    frames = [f"{file}:{line} in {name}" for file, line, name in stack[:STACK_SHOWN]]
    error = event.get("error") and scrub(event["error"])
    return decode(
        Incident, {**event, "place": _place(stack), "stack": frames, "error": error, **changes}
    )


def _strays(events: Sequence[Event]) -> Iterator[Incident]:
    in_use = [event for event in events if event["kind"] == "in use"][-1:]
    for event in events:
        if event["kind"] == "context" and in_use and event["device"] not in in_use[0]["devices"]:
            yield _incident(
                event, kind="stray context", current=in_use[0]["devices"][0], rank=in_use[0]["rank"]
            )


def _crash(dump: str, events: Sequence[Event], in_flight: int) -> Incident:
    title = re.search(r"Fatal Python error: (.*)", dump)
    current = re.split(r"\n\n", dump.partition("Current thread")[2])[0]
    own = str(PROBES_FOLDER)
    stack = [
        frame for frame in _FRAME.findall(current) if not frame[0].startswith((own, "<frozen"))
    ]
    kernel = next((e["kernel"] for e in events if e.get("number") == in_flight), None)
    rank = events[-1]["rank"] if events else None
    error = title[1] if title else dump
    return _incident(
        {"kind": "crash", "stack": stack, "kernel": kernel, "rank": rank, "error": error}
    )


class _Process:
    def __init__(self, path: Path) -> None:
        self.events = list(_events(path))
        counters = memoryview(path.with_suffix(".counters").read_bytes()).cast("Q")
        self.launches, self.in_flight = counters
        crash = path.with_suffix(".crash")
        self.dump = crash.read_text(errors="replace") if crash.exists() else ""

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["kind"] == kind]

    def was_ended_by(self, failure: Event, exit_code: int, stderr: str) -> bool:
        if self.of_kind("unhandled"):  # It said which exception ended it, and handled the others.
            return bool(failure.get("fatal"))
        # multiprocessing catches a worker's exception, and prints it under this title.
        died = exit_code != 0 or f"Process {failure['process']}:" in stderr
        return died and _headline(failure) in stderr

    def handled_errors(self, exit_code: int, stderr: str) -> list[str]:
        failures = self.of_kind("failure")
        fatal = {f["error"] for f in failures if self.was_ended_by(f, exit_code, stderr)}
        return [_headline(f).partition(": ")[2] for f in failures if f["error"] not in fatal]

    def incidents(self, exit_code: int, stderr: str) -> Iterator[tuple[Incident, Event | None]]:
        for event in self.events:
            if event["kind"] == "other device" or (
                event["kind"] == "failure" and self.was_ended_by(event, exit_code, stderr)
            ):
                yield _incident(event), event.get("snapshot")
        yield from ((incident, None) for incident in _strays(self.events))
        # `| tee` hides the exit status, but not the dump.
        dump = self.dump or (self.in_flight and _dump_from_outside(exit_code, stderr))
        if dump:
            yield _crash(dump, self.events, self.in_flight), None


def _headline(failure: Event) -> str:
    return str(failure["error"].splitlines()[0])


def _crashed(exit_code: int) -> bool:
    return any(-exit_code == getattr(signal, name, None) for name in _CRASH_SIGNALS)


def _dump_from_outside(exit_code: int, stderr: str) -> str:
    """A program with its own fault handler prints the stack to stderr instead of to our file."""
    if "Fatal Python error" in stderr:
        return stderr[stderr.rfind("Fatal Python error") :]
    return describe_exit(exit_code) if _crashed(exit_code) else ""


def read_journals(folder: str, exit_code: int, stderr: str) -> Journals:
    processes = [_Process(path) for path in sorted(Path(folder).glob("*.events"))]
    incidents = [one for process in processes for one in process.incidents(exit_code, stderr)]
    if _crashed(exit_code) and not any(incident.kind == "crash" for incident, _ in incidents):
        incidents.append((_crash(_dump_from_outside(exit_code, stderr), [], 0), None))
    started = Path(folder, "python-started")
    watch = Watch(
        exit_code,
        python_started=started.exists(),
        triton_imported=any(process.of_kind("triton") for process in processes),
        inductor_imported=any(process.of_kind("inductor") for process in processes),
        processes=sum(process.launches > 0 for process in processes),
        kernels=len({event["kernel"] for p in processes for event in p.of_kind("kernel")}),
        launches=sum(process.launches for process in processes),
        incidents=tuple(incident for incident, _ in incidents),
    )
    pythons = [(p.launches, event["python"]) for p in processes for event in p.of_kind("process")]
    pythons += [(-1, os.fsdecode(started.read_bytes()))] if started.exists() else []
    return Journals(
        watch,
        max(pythons)[1] if pythons else None,
        [snapshot for _, snapshot in incidents],
        [error for process in processes for error in process.handled_errors(exit_code, stderr)],
    )
