"""Records each launch of a dry run, in every config that its autotuner would try.

Triton itself works out what to compile. We take the place of its compiler, and keep what it asks.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import sys
import threading
from dataclasses import asdict
from typing import Any, Callable, Hashable, NamedTuple, Sequence

from ..kernels.launch import Launch, options_among, tensors_of
from ..kernels.record import KernelRecord
from ..kernels.source import Unrecordable
from ..protocol import DRY_RUN_FILE, DryConfig, DryLaunch, PretendGpu
from ..watch.journal import launch_stack, write_json
from ..watch.observing import Observation, observe, observed
from . import asserts, indices, marks
from .builds import Build
from .gaps import ESCAPED, Gaps
from .pretend import pretend
from .stand_ins import forward_to
from .statements import catcher_of_tritons_errors
from .values import Guesses
from .writes import written_by


class _Attempt(NamedTuple):
    build: Build
    grid: Sequence[int]
    is_caught: bool = False  # It failed, and the program caught that.


class _Thread(threading.local):
    def __init__(self) -> None:
        self.call: tuple[Any, Any, Any] | None = None  # the kernel, and its arguments
        self.choosing: dict[Any, list[_Attempt]] = {}  # by kernel, while its autotuner runs
        self.refused: dict[str, list[_Attempt]] = {}  # by name, until a launch of it works
        self.chosen: _Attempt | None = None  # by the last autotuner


def _outline(value: Any) -> tuple[Any, ...]:
    """All of an argument that can change what is compiled, or the grid."""
    if isinstance(value, (tuple, list)):
        return tuple(map(_outline, value))
    if hasattr(value, "stride"):
        return value.dtype, value.shape, value.stride(), value.data_ptr() % 16
    if hasattr(value, "base"):  # a descriptor, or a wrapped pointer
        return _outline(list(vars(value).items()))
    return type(value), getattr(value, "__code__", None) or repr(value)


def _in_place_of_running(attempt: _Attempt, values: dict[str, Any]) -> None:
    """What the kernel writes to becomes blank. With no record of it, that may be any tensor."""
    Guesses.has_launched = True
    outputs, source = values, attempt.build.src
    if not isinstance(attempt.build.record, str):
        outputs = {name: values[name] for name in written_by(source.fn) & values.keys()}
        launch = Launch.of_source(source, values, options={}, grid=tuple(attempt.grid))
        indices.put_off(launch, tensors_of(outputs).values())
    for tensor in tensors_of(outputs).values():
        marks.mark(tensor, is_unknown=True, is_blank=True)


class DryRun:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, DRY_RUN_FILE)) as file:
            self._gpu: PretendGpu = json.load(file)
        self._thread, self._gaps = _Thread(), Gaps(folder)
        self._noted: dict[str, list[DryConfig]] = {}

    def imported(self, module: Any) -> None:
        pretend(module, self._gpu, lambda: self._gaps.note("blank integers"))
        if module.__name__ == "torch":
            self._gaps.watch_compile(module)
        elif module.__name__ == "torch._inductor.compile_fx":
            self._gaps.watch_inductor(module)
        elif module.__name__ == "_pytest.reports":
            self._gaps.watch_pytest(module)
        elif module.__name__ == "_pytest.assertion.rewrite":
            asserts.go_on_past_values(module)
        elif module.__name__ == "triton":
            module.compile = module.compiler.compile = self._in_place_of(module.compile)
            observe(module.JITFunction, "run", self._launching)
            tuner = module.runtime.Autotuner
            tuner.run = self._once_for_each_call(observed(tuner.run, self._choosing))

    def _in_place_of(self, real: Callable[..., Any]) -> Callable[..., Build]:
        def compile(src: Any, target: Any = None, options: Any = None, **_: Any) -> Build:
            from ..triton_api import skip_hashing_itself

            skip_hashing_itself()
            call, options = self._thread.call, options or {}
            record = self._record(src, Launch.of(*call).values if call else {}, options)
            later = functools.partial(real, src, target=target, options=options)
            build = Build(src, options, record, later, self._launched)
            if call is None:
                self._launched(build, (1, 1, 1), ())
            return build

        return compile

    def _record(self, src: Any, values: dict[str, Any], options: Any) -> KernelRecord | str:
        if not hasattr(src, "fn"):
            return "it is compiled from a file, and not from Python source"
        arch = self._gpu["arch"] if isinstance(self._gpu["arch"], int) else None
        try:
            record = Launch.of_source(src, values, options=options_among(options)).record(arch)
        except Unrecordable as error:
            return f"one of its constants is a {error}, which cannot be written as source"
        except Exception as error:
            return f"it could not be recorded ({type(error).__name__}: {error})"
        write_json(self._folder, f"{record.identity}.record", asdict(record))
        return record

    def _launching(self, kernel: Any, *args: Any, **kwargs: Any) -> Observation:
        self._thread.call = (kernel, args, kwargs)
        build = (yield).value
        self._thread.call = None
        if kwargs.get("warmup") and isinstance(build, Build):
            self._attempted(_Attempt(build, (1, 1, 1)))

    def _once_for_each_call(self, real: Callable[..., Any]) -> Callable[..., Any]:
        """A benchmark repeats one call thousands of times."""
        results: dict[Hashable, tuple[Any, _Attempt | None]] = {}

        def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            call = (tuner, _outline([*args, *kwargs.items()]))
            if call not in results:
                results[call] = forward_to(real, tuner, *args, **kwargs), self._thread.chosen
            result, chosen = results[call]
            if chosen and not kwargs.get("warmup"):
                _in_place_of_running(chosen, {**dict(zip(tuner.arg_names, args)), **kwargs})
            return result

        return run

    def _choosing(self, tuner: Any, *_: Any, **__: Any) -> Observation:
        tuner.cache.clear()  # Its last choice was made on times that mean nothing.
        tuner.cache_results = False
        attempts = self._thread.choosing[tuner.base_fn] = []
        yield
        del self._thread.choosing[tuner.base_fn]
        self._thread.chosen = attempts[-1] if attempts else None
        if attempts:
            self._note(attempts)

    def _launched(self, build: Build, grid: Sequence[int], args: Sequence[Any]) -> None:
        attempt = _Attempt(build, [int(size) for size in grid])
        is_tuned = self._rivals_of(build) is not None
        if not is_tuned:
            _in_place_of_running(attempt, build.by_name(args))
        if not is_tuned and (catcher := catcher_of_tritons_errors(sys._getframe())):
            self._try(attempt, is_expected_to_fail=catcher == "test")
        else:
            self._attempted(attempt)

    def _rivals_of(self, build: Build) -> list[_Attempt] | None:
        kernel = getattr(getattr(build.src, "fn", None), "fn", None)
        return self._thread.choosing.get(kernel)

    def _try(self, attempt: _Attempt, is_expected_to_fail: bool) -> None:
        """What the program does next depends on whether the launch works, so it is compiled now."""
        name = attempt.build.name
        before = self._thread.refused.pop(name, [])

        def note_as_fatal() -> None:
            self._note([*before, attempt], is_a_series=True)

        if not is_expected_to_fail:
            note_as_fatal()  # The compiler can abort.
        try:
            attempt.build.require_room(self._gpu)
        except Exception as error:
            vars(error)[ESCAPED] = note_as_fatal
            if not is_expected_to_fail:
                self._thread.refused[name] = [*before, attempt._replace(is_caught=True)]
                self._note(self._thread.refused[name], is_a_series=True)
            raise
        note_as_fatal()

    def _attempted(self, attempt: _Attempt) -> None:
        rivals = self._rivals_of(attempt.build)
        if rivals is not None:
            rivals.append(attempt)
        else:
            refused = self._thread.refused.pop(attempt.build.name, [])
            self._note([*refused, attempt], is_a_series=bool(refused))

    def _note(self, attempts: Sequence[_Attempt], is_a_series: bool = False) -> None:
        """A series of attempts, each after the last has failed, is noted again as it grows."""
        configs = list({repr(one): one for one in map(self._config, attempts)}.values())
        name = attempts[0].build.name
        same = (name, attempts[0].build.identity if is_a_series else configs)
        key = hashlib.sha256(repr(same).encode()).hexdigest()[:16]
        if self._noted.get(key) != configs:
            self._noted[key] = configs
            launch = DryLaunch(
                kernel=name,
                configs=configs,
                stack=launch_stack(),
                import_path=[os.path.abspath(entry) for entry in sys.path],
            )
            write_json(self._folder, f"{key}.launch", launch)

    def _config(self, attempt: _Attempt) -> DryConfig:
        """A grid is kept only if it is too large, so that each new size is no new launch."""
        build, limits = attempt.build, self._gpu["grid"]
        fits = all(0 <= size <= limit for size, limit in zip(attempt.grid, limits))
        return DryConfig(
            record=None if isinstance(build.record, str) else build.identity,
            why_none=build.record if isinstance(build.record, str) else None,
            grid=None if fits else list(attempt.grid),
            is_caught=attempt.is_caught,
        )


dry_run_for = functools.lru_cache(maxsize=None)(DryRun)
