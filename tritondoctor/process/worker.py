"""Runs jobs in the examined Python, each in a process of its own or in one that stays."""

from __future__ import annotations

import contextlib
import itertools
import json
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..probes.job import Answer, Request, pack
from ..probes.server import Serve, TakeTurns
from . import system
from .capacity import Capacity, GpuSlots
from .children import Cancelled, Child
from .outcome import Outcome
from .session import Session

BOTH = ("torch", "triton")


class Worker:
    """The jobs that it forks share one import of `preload`."""

    def __init__(
        self,
        session: Session,
        capacity: Capacity,
        variables: Mapping[str, str],
        preload: Sequence[str] = BOTH,
    ) -> None:
        self._session, self._capacity, self.variables = session, capacity, variables
        self._preload = preload if system.CAN_FORK else ()
        self._server: _ForkServer | None = None
        self._lock = threading.Lock()
        self._residents: dict[int, _Resident] = {}  # by the thread that uses it

    def start_imports(self) -> None:
        """The first job that is forked does this too. Call it earlier to save time."""
        with self._lock:
            if self._preload and not self._server:
                self._server = _ForkServer(self._session, self.variables, self._preload)

    def start_up(self) -> Outcome[bool] | None:
        """How the shared imports went, if there are any. This waits for them."""
        self.start_imports()
        return self._server.start_up() if self._server else None

    def run(
        self,
        request: Request[Answer],
        changes: Mapping[str, str],
        gpus: GpuSlots = (),
        may_fork: bool = True,
    ) -> Outcome[Answer]:
        """`changes` are variables for this job alone. It opens a context on each of `gpus`."""
        with self._turn(gpus, may_fork):
            child, was_forked = self._start(request, changes, may_fork)
            return replace(child.wait(self._session.timeout), was_forked=was_forked)

    def run_in_resident(
        self, request: Request[Answer], changes: Mapping[str, str], gpus: GpuSlots
    ) -> Outcome[Answer]:
        """In a process that stays for this thread's next request, unless this one fails."""
        with self._turn(gpus):
            thread = threading.get_ident()
            if thread in self._residents and self._residents[thread].changes != changes:
                self.dismiss_resident()
            if thread not in self._residents:
                folder = self._session.new_folder()
                child = self._start(TakeTurns(folder), changes)[0]
                self._residents[thread] = _Resident(child, folder, changes, itertools.count())
            child, folder, _, numbers = self._residents[thread]
            child.begin_again()
            Path(folder, "draft").write_text(json.dumps(pack(request)))
            Path(folder, "draft").rename(Path(folder, str(next(numbers))))
            in_time = child.await_status(self._session.timeout)
            if child.has_passed:
                return child.outcome(time.time())
            del self._residents[thread]
            return child.end(in_time)

    def dismiss_resident(self) -> None:
        if resident := self._residents.pop(threading.get_ident(), None):
            resident.child.end(in_time=True)

    @contextlib.contextmanager
    def _turn(self, gpus: GpuSlots, may_fork: bool = True) -> Iterator[None]:
        if may_fork:
            self.start_up()
        with self._capacity.room_for(gpus):
            if self._session.supervisor.closed:
                raise Cancelled
            yield

    def _start(
        self, request: Request[Answer], changes: Mapping[str, str], may_fork: bool = True
    ) -> tuple[Child[Answer], bool]:
        """The child, and whether it was forked."""
        forked = self._server.fork(request, changes) if may_fork and self._server else None
        return forked or self._session.start(request, {**self.variables, **changes}), bool(forked)

    def close(self) -> None:
        self.dismiss_resident()
        if self._server:
            self._server.close()


class _Resident(NamedTuple):
    child: Child[Any]
    folder: str
    changes: Mapping[str, str]
    numbers: Iterator[int]


class _ForkServer:
    """The doctor's end of probes/server.py."""

    def __init__(
        self, session: Session, variables: Mapping[str, str], modules: Sequence[str]
    ) -> None:
        self._supervisor = session.supervisor
        self._timeout = session.timeout
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            request = Serve(theirs.fileno(), list(modules))
            self._server = session.start(request, variables, keep=[theirs.fileno()])
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._children: dict[int, Child[Any]] = {}
        self._start_up: Outcome[bool] | None = None
        self._serving = False

    def start_up(self) -> Outcome[bool]:
        """Wait for the imports. The server is a fresh process, so a failure here is a real one."""
        with self._lock:
            if self._start_up is None:
                in_time = self._server.await_status(self._timeout)
                events = self._server.events
                self._serving = in_time and any(event.get("answer") for event in events)
                if self._serving:
                    self._start_up = self._server.outcome(events[-1]["at"])
                    threading.Thread(target=self._listen, daemon=True).start()
                else:
                    self._start_up = self._server.end(in_time)
            return self._start_up

    def fork(self, request: Request[Answer], variables: Mapping[str, str]) -> Child[Answer] | None:
        """None when the caller has to start a fresh process instead."""
        with self._lock:
            if not self._serving or self._supervisor.closed:
                return None
            number, child = next(self._numbers), Child[Answer](self._supervisor)
            order = json.dumps({"id": number, "request": pack(request), "variables": variables})
            try:
                socket.send_fds(
                    self._socket, [order.encode()], [child.events_end, child.output_end]
                )
            except OSError:
                return None
            finally:
                child.close_write_ends()
            self._children[number] = child
            return child

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            while message := self._socket.recv(1024):
                reply = json.loads(message)
                with self._lock:
                    if "pid" in reply:
                        self._supervisor.adopt(self._children[reply["id"]], reply["pid"])
                    else:
                        self._children.pop(reply["id"]).mark_exited(reply["exit"])
        with self._lock:
            self._serving = False
            for child in self._children.values():
                child.mark_exited(None)

    def close(self) -> None:
        self._server.dismiss()
        self._socket.close()
