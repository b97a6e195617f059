"""Child processes: bounded output, deadlines, and nothing left behind."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, Callable, Generic

from ..probes.job import Answer
from . import system
from .outcome import Outcome
from .threads import in_background

OUTPUT_LIMIT = 24_000
# An import that keeps moving is slow, not hung, and gets up to this many deadlines.
PATIENCE = 10
GRACE_SECONDS = 2.0
Echo = Callable[[str], None]


class Cancelled(Exception):
    """The run is being torn down, and starts nothing more."""


class Child(Generic[Answer]):
    """A process in its own group, with one pipe for its events and one for its output."""

    def __init__(self, supervisor: Supervisor, echo: Echo | None = None) -> None:
        self._echo = echo
        self.supervisor = supervisor
        self.pid: int | None = None
        # Once this is let go, Windows can give the id to another process, which `kill` would hit.
        self.handle: object = None
        self.exit_code: int | None = None
        self.exited = threading.Event()
        self.settled = threading.Event()  # It has reported its status, or exited.
        self.events: list[dict[str, Any]] = []
        self.started = time.time()
        self._output = self._first_output = b""
        self._moved_at = time.monotonic()
        self._page_ins = 0
        events, self.events_end = os.pipe()
        output, self.output_end = os.pipe()
        self._readers = [
            in_background(self._read_events, events),
            in_background(self._read_output, output),
        ]

    def close_write_ends(self) -> None:
        os.close(self.events_end)
        os.close(self.output_end)

    def mark_exited(self, code: int | None) -> None:
        self.exit_code = code
        self.exited.set()
        self.settled.set()

    def _read_events(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            for line in pipe:
                try:
                    event = dict(json.loads(line))
                except (ValueError, TypeError):
                    continue
                self._moved_at = time.monotonic()
                if "pulse" not in event:
                    self.events.append(event)
                if "status" in event:
                    self.settled.set()

    def _read_output(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                self._first_output += chunk[: OUTPUT_LIMIT - len(self._first_output)]
                self._output = (self._output + chunk)[-OUTPUT_LIMIT:]
                if self._echo:
                    self._echo(chunk.decode(errors="replace"))

    def await_status(self, timeout: float) -> bool:
        """False if the deadline passed, counted from the last sign of progress."""
        limit = time.monotonic() + timeout * PATIENCE
        while not self.settled.wait(min(timeout / 4, 1.0)):
            self._note_page_ins()
            if time.monotonic() > min(self._moved_at + timeout, limit):
                return False
        return True

    def _note_page_ins(self) -> None:
        """Loading one large library from a slow disk shows only as major page faults."""
        with contextlib.suppress(OSError, ValueError, IndexError):
            faults = int(Path(f"/proc/{self.pid}/stat").read_bytes().rsplit(b")", 1)[1].split()[9])
            if faults > self._page_ins:
                self._page_ins, self._moved_at = faults, time.monotonic()

    def begin_again(self) -> None:
        """For a child that takes one request after another."""
        self.events, self._output, self._first_output = [], b"", b""
        self.started, self._moved_at = time.time(), time.monotonic()
        self.settled.clear()
        if self.exited.is_set():
            self.settled.set()

    def wait(self, timeout: float) -> Outcome[Answer]:
        return self.end(self.await_status(timeout))

    def wait_for_answer(self, timeout: float) -> Outcome[Answer]:
        """As `wait`, but returns as soon as it has passed, so its output may be cut short."""
        in_time = self.await_status(timeout)
        if not self.has_passed:
            return self.end(in_time)
        self.dismiss()
        return self.outcome(time.time())

    @property
    def has_passed(self) -> bool:
        return any(event.get("status") == "passed" for event in self.events)

    def dismiss(self) -> None:
        """Kills it without waiting."""
        self.kill()
        self.supervisor.forget(self)

    def end(self, in_time: bool) -> Outcome[Answer]:
        ended = time.time()
        if not in_time and self.pid and self.events:
            system.ask_for_stacks(self.pid)
        self.kill()
        # A process stuck in the driver cannot die, so it is not waited for.
        self.exited.wait(GRACE_SECONDS)
        futures.wait(self._readers, GRACE_SECONDS / 4)
        self.supervisor.forget(self)
        return self.outcome(ended, timed_out=not in_time)

    def outcome(self, ended: float, timed_out: bool = False) -> Outcome[Answer]:
        first, last = (part.decode(errors="replace") for part in (self._first_output, self._output))
        times = self.started, ended
        return Outcome(tuple(self.events), first, last, self.exit_code, timed_out, *times)

    def kill(self) -> None:
        if self.pid is not None:
            system.kill_tree(self.pid, self.exited.is_set())


class Supervisor:
    """Starts children and ends them all on `close`, or through the reaper if we are killed."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._children: set[Child[Any]] = set()
        self.closed = False
        self._reaper = system.start_reaper()

    def clean_up_later(self, item: int | str, wanted: bool = True) -> None:
        """Have a process group killed, or a folder removed, if the doctor dies."""
        if self._reaper and self._reaper.stdin:
            with contextlib.suppress(OSError, ValueError):
                self._reaper.stdin.write(json.dumps([wanted, item]).encode() + b"\n")

    def adopt(self, child: Child[Any], pid: int) -> None:
        with self._lock:
            child.pid = pid
            self._children.add(child)
            self.clean_up_later(pid)
            if self.closed:
                child.kill()

    def forget(self, child: Child[Any]) -> None:
        with self._lock:
            self._children.discard(child)
            if child.pid:
                self.clean_up_later(child.pid, wanted=False)

    def spawn(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        keep: Sequence[int] = (),
        echo: Echo | None = None,
        folder: str | None = None,
    ) -> Child[Any]:
        with self._lock:
            if self.closed:
                raise Cancelled
            child: Child[Any] = Child(self, echo)
            try:
                process = subprocess.Popen(
                    command,
                    stdin=child.events_end,
                    stdout=child.output_end,
                    stderr=child.output_end,
                    env=variables,
                    cwd=folder,
                    pass_fds=keep,
                    **system.OWN_GROUP,
                )
            finally:
                child.close_write_ends()
            child.handle = process
            self.adopt(child, process.pid)
        in_background(lambda: child.mark_exited(process.wait()))
        return child

    def end_children(self) -> None:
        with self._lock:
            self.closed = True
            children = list(self._children)
        for child in children:
            child.kill()
        deadline = time.monotonic() + GRACE_SECONDS
        for child in children:
            child.exited.wait(max(0.0, deadline - time.monotonic()))
            child.settled.set()
            self.forget(child)

    def close(self) -> None:
        """End every child, then remove every folder that the reaper was given."""
        self.end_children()
        if self._reaper and self._reaper.stdin:
            self._reaper.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._reaper.wait(GRACE_SECONDS * 5)
