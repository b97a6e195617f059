"""Runs a sample of a launch's programs in Triton's interpreter, and compares with the GPU's result.

It patches Triton for good, and it follows raw pointers, so it gets a process of its own.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import math
import os
import random
import re
import sys
import threading
import time
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Iterator, NamedTuple, Sequence

from ..job import Job, Skipped
from .launcher import MARGIN
from .record import KernelRecord
from .replay import SavedKernel, argument_values, compiler_inputs, read_record
from .tensors import Difference, as_tensor, bits, difference, read_bytes, storage_path

SAMPLE_SECONDS, DEADLINE_SECONDS = 1.0, 6.0
MOST_PROGRAMS = 256
ALSO_IN_MATH = ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "erf", "sin", "cos", "floor", "ceil")


class Interpreted(NamedTuple):
    programs: int
    errors: dict[str, Difference]


class _OutOfTime(BaseException):
    pass


def sample_of(grid: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The last program and the first, where faults gather, and then others at random."""
    total = math.prod(grid)
    others = random.Random(0).sample(range(total), min(total, MOST_PROGRAMS))
    for number in dict.fromkeys([total - 1, 0, *others]):
        yield number % grid[0], number // grid[0] % grid[1], number // (grid[0] * grid[1])


@functools.lru_cache(maxsize=None)
def _interpreted(interpreter: Any, fn: Any) -> Any:
    if fn.__module__.startswith("recorded_kernel"):  # A loop's variable is a tensor too.
        fn.__globals__["range"] = lambda *ends: map(interpreter._implicit_cvt, range(*ends))
    return interpreter.InterpretedFunction(fn)


def prepare(triton: Any) -> Any:
    interpreter = importlib.import_module("triton.runtime.interpreter")
    language, patch = triton.language, interpreter._patch_lang_tensor
    patched: set[str] = set()

    def patch_tensor(tensor: Any, *others: Any) -> None:
        patch(tensor, *others)  # Some releases call int() on an array, which NumPy 2.4 refuses.
        tensor.__index__ = lambda self: int(self.handle.data.item())

    def patch_language(fn: Any, real: Any = interpreter._patch_lang) -> Any:
        if fn.__module__ not in patched:  # Triton repeats this slow step at each helper's call.
            real(fn)
            patched.add(fn.__module__)
        return SimpleNamespace(restore=lambda: None)

    def call(helper: Any, *args: Any, **kwargs: Any) -> Any:
        return _interpreted(interpreter, helper.fn)(*args, **kwargs)

    def convert(value: Any, real: Any = interpreter._implicit_cvt) -> Any:
        if not isinstance(value, float):
            return real(value)
        data = interpreter.np.array([value], dtype="float32")
        return language.tensor(interpreter.TensorHandle(data, language.float32), language.float32)

    def from_math(name: str) -> Any:
        return lambda x: getattr(language.math, name)(x)

    vars(interpreter).update(
        _patch_lang=patch_language, _patch_lang_tensor=patch_tensor, _implicit_cvt=convert
    )
    triton.JITFunction.__call__ = call
    # It has no libdevice, but it has the most common of those functions under other names.
    libdevice = vars(importlib.import_module("triton.language.extra.libdevice"))
    libdevice.update({name: from_math(name) for name in ALSO_IN_MATH})
    libdevice["tanh"] = lambda x: 2 / (1 + language.math.exp(-2 * x)) - 1
    return interpreter


def _interpret(interpreter: Any, record: KernelRecord, tensors: dict[str, Any]) -> int:
    """How many programs were run."""
    assert record.grid is not None
    builder, grid, programs = (
        interpreter.interpreter_builder,
        record.grid,
        list(sample_of(record.grid)),
    )
    set_index, set_size = builder.set_grid_idx, builder.set_grid_dim
    started, done = time.monotonic(), itertools.count()

    def next_program(number: int, *_: int) -> None:
        if number >= 2 and time.monotonic() - started > SAMPLE_SECONDS:
            raise _OutOfTime
        next(done)
        set_index(*programs[number])

    builder.set_grid_idx, builder.set_grid_dim = next_program, lambda *_: set_size(*grid)
    kernel = _interpreted(interpreter, compiler_inputs(record)[0].fn)
    with contextlib.suppress(_OutOfTime):
        kernel[(len(programs),)](**argument_values(record, tensors))
    return next(done)


def _without_bfloat16(record: KernelRecord) -> KernelRecord:
    """NumPy has none, so float32 takes its place."""

    def widened(text: str) -> str:
        text = re.sub(r"\.bfloat16\b", ".float32", re.sub("bf16x[36]", "tf32x3", text))
        return text.replace("_tl.dtype('bf16')", "_tl.dtype('fp32')")

    arguments = (replace(one, value=one.value and widened(one.value)) for one in record.arguments)
    return replace(record, source=widened(record.source), arguments=tuple(arguments))


def run_whole(interpreter: Any, record: KernelRecord, tensors: dict[str, Any]) -> None:
    """The tensors have float32 in place of bfloat16."""
    record = _without_bfloat16(record)
    kernel = _interpreted(interpreter, compiler_inputs(record)[0].fn)
    kernel[record.grid](**argument_values(record, tensors))


class Interpret(NamedTuple):
    kernel: SavedKernel
    outputs: list[int]  # storages that the kernel never reads

    def run(self, job: Job[Interpreted]) -> None:
        torch, folder = job.load("torch"), self.kernel.inputs or ""
        torch.set_num_threads(1)
        interpreter = prepare(job.load("triton"))
        sys.path += [entry for entry in self.kernel.import_path if entry not in sys.path]
        record = _without_bfloat16(read_record(self.kernel.path))
        before, expected, memory = {}, {}, {}
        for number in {view.storage for view in record.tensors.values()}:
            before[number] = expected[number] = read_bytes(storage_path(folder, number))
            if os.path.exists(storage_path(folder, number, "out")):
                expected[number] = read_bytes(storage_path(folder, number, "out"))
            if number in self.outputs:  # So that every write shows.
                before[number] = ~expected[number]

        tensors, starts = {}, {}
        for name, view in record.tensors.items():
            data = before[view.storage]
            if view.dtype == "bfloat16":
                data = data[: len(data) // 2 * 2].view(torch.bfloat16).float().view(torch.uint8)
                view = replace(view, dtype="float32")
            if view.storage not in memory:
                memory[view.storage] = torch.nn.functional.pad(data, (MARGIN, MARGIN))
            if len(memory[view.storage]) != len(data) + 2 * MARGIN or "float8" in view.dtype:
                raise Skipped("the interpreter lacks this type")
            tensors[name] = as_tensor(memory[view.storage][MARGIN:-MARGIN], view)
            starts[name] = as_tensor(data, view)

        job.stage("interpret")
        threading.Timer(DEADLINE_SECONDS, job.finish, ["timeout"]).start()
        programs, errors = _interpret(interpreter, record, tensors), {}
        for name, view in record.tensors.items():
            written = bits(tensors[name]) != bits(starts[name])
            if written.any():
                on_gpu = as_tensor(expected[view.storage], view)
                errors[name] = difference(tensors[name].to(on_gpu.dtype), on_gpu, written)
        job.answer(Interpreted(programs, errors))
