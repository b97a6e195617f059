"""The objects and helpers from which the pretend GPU is made."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any, Callable, Mapping, NoReturn


def always(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def forward_to(real: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The doctor knows this name in a traceback: an error here is torch's own, and not ours."""
    return real(*args, **kwargs)


def is_torchs_own(frame: FrameType) -> bool:
    """torch's own code is told the truth, so that it keeps to its CPU paths."""
    module = str(frame.f_globals.get("__name__", ""))
    return module.partition(".")[0] == "torch" and not module.startswith("torch.testing._internal")


def answer_outsiders(module: Any, answers: Mapping[str, Any]) -> None:
    """A test's own patch comes before our answer, until it puts back what it found."""
    kind: Any = type(module)
    real = {name: vars(module).get(name) for name in answers}
    in_force = dict(answers)

    def look_up(self: Any, name: str) -> Any:
        if name in in_force and not is_torchs_own(sys._getframe(1)):
            return in_force[name]
        return forward_to(kind.__getattribute__, self, name)

    def patch(self: Any, name: str, value: Any) -> None:
        if name in answers and not is_torchs_own(sys._getframe(1)):
            in_force[name] = answers[name] if value is real[name] else value
        else:
            forward_to(kind.__setattr__, self, name, value)

    methods = {"__getattribute__": look_up, "__setattr__": patch}
    module.__class__ = type(kind.__name__, (kind,), methods)


class StandIn:
    """What it lacks is a limit of the dry run, and no mistake of the program's."""

    def __init__(self, *_: Any, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"the pretend GPU has no answer for {name}")


class Idle(StandIn, contextlib.ContextDecorator):
    """A stream, an event, a graph, a device guard or a profiler's scope."""

    cuda_stream = cuda_event = stream_id = device_index = idx = priority = 0
    record = wait = synchronize = wait_stream = wait_event = always(None)
    capture_begin = capture_end = replay = reset = pool = register_generator_state = always(None)
    instantiate = enable_debug_mode = debug_dump = always(None)
    query = always(True)

    def record_event(self, event: Any = None) -> Any:
        return event or self

    def __enter__(self) -> Idle:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class DoesNothing:
    """Each of its methods does nothing, like those of a cuBLAS handle."""

    def __init__(self, *_: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Callable[..., None]:
        return always(None)
