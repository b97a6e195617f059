"""What `watching.py` measures: answers each task named on stdin with one number.

With `--as-on-eight-gpus`, the watcher is told of seven more GPUs, so that its thread looks for
contexts as it does on a real node. Each look still goes to the real driver.
"""

import os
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

layers = torch.nn.ModuleList(torch.nn.Linear(1024, 2048) for _ in range(12)).cuda().bfloat16()
optimiser = torch.optim.AdamW(layers.parameters(), 1e-5)
batch = torch.randn(16384, 1024, device="cuda", dtype=torch.bfloat16)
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


def microseconds_each(step, times):
    step()  # Wakes the GPU and the processor's caches after the other processes' turns.
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(times):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / times * 1e6


def peak_growth_kb(launches):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    microseconds_each(launch, launches)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def share_cores():
    cores = sorted(os.sched_getaffinity(0))[-4:]
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    return len(cores)


TASKS = {
    "share cores": share_cores,
    "launch": lambda: microseconds_each(launch, 2500),
    "CPU-bound step": lambda: microseconds_each(lambda: train(batch[:1024]), 8),
    "GPU-bound step": lambda: microseconds_each(lambda: train(batch), 4),
    "growth": lambda: peak_growth_kb(2_000_000),
}
for line in sys.stdin:
    print(TASKS[line.strip()](), flush=True)
