"""Notes what a dry run did not see: where the program stopped, and what it left out."""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import sys
import threading
import traceback
from typing import Any, Callable

from ..protocol import GUESSED_FILE, DryGap, GapKind
from ..system import PROBES_FOLDER
from ..watch.journal import launch_stack, write_json
from ..watch.observing import Observation, observe, observed
from .values import Guesses

CHAIN_LIMIT, TEXT_LIMIT = 20, 4000
# An attribute of the error that a launch raised: what to call if the program does not survive it.
ESCAPED = "_tritondoctor_escaped"
# Any other backend of torch.compile may be Inductor in a wrapper.
MAKE_NO_KERNELS = ("eager", "aot_eager", "aot_eager_decomp_partition")


class Gaps:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._noted: set[str] = set()
        self._has_compiled = False  # in this test
        atexit.register(self._exiting)
        observe(threading, "excepthook", self._thread_failed)

    def note(self, kind: GapKind, text: str = "", stack: Any = None, **details: Any) -> None:
        self._has_compiled |= kind == "torch.compile"
        stack = launch_stack() if stack is None else stack
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        same = (kind, text, stack[:1], test if kind == "skipped" else None)
        key = hashlib.sha256(repr(same).encode()).hexdigest()[:16]
        if key not in self._noted:
            self._noted.add(key)
            gap = DryGap(kind, text[:TEXT_LIMIT], stack, test or None, **details)
            write_json(self._folder, f"{key}.gap", gap)

    def _stopped(self, error: BaseException) -> None:
        frames = traceback.walk_tb(error.__traceback__)
        stack = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames]
        stack = [frame for frame in stack if not frame[0].startswith(PROBES_FOLDER)]
        is_a_kernels, cause = False, error
        for _ in range(CHAIN_LIMIT):
            if escaped := getattr(cause, ESCAPED, None):
                is_a_kernels = True
                escaped()
            cause = cause.__cause__ or cause.__context__ or cause
        lines = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        self.note(
            "stopped at a kernel" if is_a_kernels else "stopped",
            f"{type(error).__name__}: {error}".strip().partition("\n")[0].rstrip(": "),
            stack[::-1],
            traceback=lines[-TEXT_LIMIT:],
            has_guessed=Guesses.may_explain(error),
            has_compiled=self._has_compiled,
        )

    def _exiting(self) -> None:
        if Guesses.has_guessed:
            write_json(self._folder, GUESSED_FILE, True)
        # pytest keeps its last failure there too, for debuggers.
        if (error := getattr(sys, "last_value", None)) and "_pytest.runner" not in sys.modules:
            self._stopped(error)

    def _thread_failed(self, failure: Any) -> Observation:
        self._stopped(failure.exc_value)
        yield

    def watch_pytest(self, reports: Any) -> None:
        def reporting(_: Any, item: Any, call: Any) -> Observation:
            report = (yield).value
            if report.skipped:
                self._skipped(report)
            elif report.failed and not item.get_closest_marker("xfail"):
                self._stopped(call.excinfo.value)
            if call.when == "teardown":
                Guesses.forget()
                self._has_compiled = False
                os.utime(self._folder)  # A test that ends puts off the deadline.

        def collecting(report: Any, *_: Any, **__: Any) -> Observation:
            yield
            if report.skipped:
                self._skipped(report)
            elif report.failed:
                self.note("not collected", report.nodeid, [], traceback=str(report.longrepr))

        real = reports.TestReport.from_item_and_call.__func__
        reports.TestReport.from_item_and_call = classmethod(observed(real, reporting))
        observe(reports.CollectReport, "__init__", collecting)

    def _skipped(self, report: Any) -> None:
        file, line, reason = report.longrepr
        self.note("skipped", reason.replace("Skipped: ", "", 1), [(file, line, "")])

    def watch_compile(self, torch: Any) -> None:
        """Compiled code is run as it is written, so the kernels made for it are not seen."""
        real = torch.compile

        @functools.wraps(real)
        def compile(model: Any = None, **options: Any) -> Any:
            if model is None:
                return functools.partial(compile, **options)
            made = real(model, **options)
            if options.get("disable") or options.get("backend") in MAKE_NO_KERNELS:
                return made
            name = getattr(model, "__name__", type(model).__name__)
            if isinstance(made, torch.nn.Module):
                made.register_forward_pre_hook(lambda *_: self.note("torch.compile", name))
                return made
            return _calling_first(lambda: self.note("torch.compile", name), made)

        torch.compile = compile

    def watch_inductor(self, module: Any) -> None:
        """A program that calls it directly gets code for the CPU."""
        notify = functools.partial(self.note, "torch.compile", "Inductor")
        module.compile_fx = _calling_first(notify, module.compile_fx)


def _calling_first(notify: Callable[[], None], function: Callable[..., Any]) -> Callable[..., Any]:
    def observer(*_: Any, **__: Any) -> Observation:
        notify()
        yield

    return function if isinstance(function, type) else observed(function, observer)
