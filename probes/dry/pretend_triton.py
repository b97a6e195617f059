"""Gives Triton 3.0 or later a driver for a GPU that is not there."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any, Callable, Sequence

from ..protocol import PretendGpu
from .stand_ins import StandIn, always
from .values import unknown


def time_once(
    fn: Callable[[], object],
    *others: Any,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **__: Any,
) -> Any:
    fn()
    quantiles = quantiles or (others[3] if others[3:] else None)  # its place in do_bench
    times = [1.0] * len(quantiles or [0])
    times = times if sys._getframe(1).f_code.co_name == "_bench" else unknown(times)
    return times if times[1:] or return_mode == "all" else times[0]


class _Driver(StandIn):
    get_current_device = get_current_stream = always(0)
    set_current_device = clear_cache = always(None)
    get_benchmarker, is_active = always(time_once), always(True)

    def __init__(self, gpu: PretendGpu) -> None:
        self._gpu = gpu
        self.utils = self

    def get_current_target(self) -> Any:
        from ..kernels.compiling import gpu_target

        return gpu_target(self._gpu["arch"])

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return importlib.import_module("torch").cuda

    def get_empty_cache_for_benchmark(self) -> Any:
        return importlib.import_module("torch").empty(1, device="cuda")

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": self._gpu["shared_memory"],
            "max_num_regs": 65536,
            "multiprocessor_count": self._gpu["multiprocessors"],
            "warpSize": self._gpu["warp_size"],
            **dict.fromkeys(("sm_clock_rate", "mem_clock_rate"), 1_400_000),
            "mem_bus_width": 384,
        }


def pretend(triton: Any, gpu: PretendGpu) -> None:
    triton.runtime.driver.set_active(_Driver(gpu))
    tuner = vars(sys.modules["triton.runtime.autotuner"])  # Before 3.2, it imports these itself.
    tuner.update(dict.fromkeys(tuner.keys() & {"do_bench", "do_bench_cudagraph"}, time_once))


def never_launch(triton: Any) -> None:
    """A launch then really compiles its kernel, and ends there."""
    real = triton.JITFunction.run

    @functools.wraps(real)
    def run(*args: Any, **kwargs: Any) -> Any:
        return real(*args, **{**kwargs, "warmup": True})

    triton.JITFunction.run = run
