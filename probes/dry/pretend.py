"""Sets up the pretend GPU, as each module that it concerns is imported."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from ..protocol import PretendGpu
from ..watch.observing import Observation, observe
from . import pretend_triton, values
from .answers import ANSWERS
from .stand_ins import answer_outsiders

_answered: set[str] = set()


def _with_torchscript() -> Observation:
    """Some of torch's own forward derivatives are written in it."""
    state = sys.modules["torch"].jit._state
    state.enable()
    yield
    state.disable()


def pretend(
    module: Any, gpu: PretendGpu, blank_was_read: Callable[[], None] = lambda: None
) -> None:
    if module.__name__ == "torch":
        from . import autocast, operators, placement

        # Both compilers would make code for the CPU. Without them, the program's own kernels run.
        os.environ["TORCHDYNAMO_DISABLE"] = "1"
        module.jit._state.disable()
        observe(module.autograd.forward_ad, "_maybe_load_decompositions", _with_torchscript)
        placement.pretend()
        autocast.pretend()
        values.watch_readers(module, blank_was_read)
        operators.take_over()
    elif module.__name__ == "triton":
        pretend_triton.pretend(module, gpu)
    for name in (ANSWERS.keys() & sys.modules.keys()) - _answered:
        if f"{name}.".startswith(f"{module.__name__}."):
            _answered.add(name)
            answer_outsiders(sys.modules[name], ANSWERS[name](sys.modules[name], gpu))
