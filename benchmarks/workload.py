"""What `watching.py` measures: answers each task named on stdin with a line of JSON.

With `--as-on-eight-gpus`, the watcher is told of seven more GPUs, so that its thread looks for
contexts as it does on a real node. Each look still goes to the real driver.
"""

import inspect
import json
import os
import random
import resource
import sys
import time

import torch
import triton
import triton.language as tl


@triton.jit
def gate(x, scale, out, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    tl.store(out + offsets, tl.load(x + offsets, inside) * tl.load(scale + offsets, inside), inside)


def multiply(x, scale):
    out = torch.empty_like(x)
    gate[(triton.cdiv(x.numel(), 1024),)](x.contiguous(), scale.contiguous(), out, x.numel(), 1024)
    return out


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        context.save_for_backward(x, scale)
        return multiply(x, scale)

    @staticmethod
    def backward(context, upstream):
        x, scale = context.saved_tensors
        return multiply(upstream, scale), multiply(upstream, x)


if "--as-on-eight-gpus" in sys.argv:
    libcuda = sys.modules["_tritondoctor_probes.libcuda"]
    ask_driver = libcuda.has_context
    libcuda.device_count = lambda: 8
    libcuda.has_context = lambda index: ask_driver(0) and index == 0

LAUNCHERS = triton.JITFunction.run, inspect.unwrap(triton.JITFunction.run)
ORDER = random.Random(os.getpid())
layers = torch.nn.ModuleList(torch.nn.Linear(1024, 2048) for _ in range(12)).cuda().bfloat16()
optimiser = torch.optim.AdamW(layers.parameters(), 1e-5)
batch = torch.randn(65536, 1024, device="cuda", dtype=torch.bfloat16)
small = torch.ones(1024, device="cuda")


def train(hidden):
    for layer in layers:
        value, weight = layer(hidden).chunk(2, -1)
        hidden = hidden + Gate.apply(value.contiguous(), weight.sigmoid())
    hidden.float().square().mean().backward()
    optimiser.step()
    optimiser.zero_grad()


def launch():
    gate[(1,)](small, small, small, 1024, BLOCK=1024)


def microseconds(step, times):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(times):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / times * 1e6


def turn(step, times, pairs):
    """Neighbouring samples: as the process stands, and with any wrapper taken off."""
    taken = [], []
    step()  # Wakes the GPU and the processor's caches after the other processes' turns.
    for _ in range(pairs):
        for index in ORDER.sample((0, 1), 2):
            triton.JITFunction.run = LAUNCHERS[index]
            taken[index].append(microseconds(step, times))
    triton.JITFunction.run = LAUNCHERS[0]
    return list(zip(*taken))


def large_turn():
    pairs = turn(lambda: train(batch), 1, 2)
    torch.cuda.empty_cache()  # Every copy at once would not fit.
    return pairs


def peak_growth_kb(launches):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    microseconds(launch, launches)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def share_a_core():
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), [max(os.sched_getaffinity(0))])
    return os.getpid()


TASKS = {
    "share a core": share_a_core,
    "launch": lambda: turn(launch, 250, 4),
    "CPU-bound step": lambda: turn(lambda: train(batch[:1024]), 1, 5),
    "GPU-bound step": large_turn,
    "growth": lambda: peak_growth_kb(2_000_000),
}
for _ in range(3):
    train(batch[:1024])
launch()
for line in sys.stdin:
    print(json.dumps(TASKS[line.strip()]()), flush=True)
