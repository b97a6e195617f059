"""The pretend GPU: what each module answers in a dry run, in place of the truth.

To carry another call, add its name here. A module that is new here also goes into `PRETENDED` in
watch/hooks.py. torch's own code still gets the true answers.
"""

from __future__ import annotations

import collections
import sys
import uuid
from typing import Any, Callable, Dict

from ..protocol import PretendGpu
from .pretend_triton import time_once
from .stand_ins import DoesNothing, Idle, StandIn, always, forward_to
from .values import are_close, guess

Answers = Dict[str, Any]
TENSOR_TYPES = (
    "Byte",
    "Char",
    "Short",
    "Int",
    "Long",
    "Half",
    "BFloat16",
    "Float",
    "Double",
    "Bool",
)


def _each(names: str, answer: Any) -> Answers:
    return dict.fromkeys(names.split(), answer)


def _properties(gpu: PretendGpu) -> Any:
    arch = gpu["arch"]
    major, minor = (int(arch[3:-2]), int(arch[-2])) if isinstance(arch, str) else divmod(arch, 10)
    is_amd = isinstance(arch, str)
    return StandIn(
        name=gpu["name"],
        gcnArchName=arch if is_amd else gpu["name"],
        major=major,
        minor=minor,
        uuid=uuid.UUID(int=0),
        total_memory=gpu["memory"],
        multi_processor_count=gpu["multiprocessors"],
        max_threads_per_block=1024,
        max_threads_per_multi_processor={75: 1024, 86: 1536, 89: 1536, 120: 1536}.get(arch, 2048),  # type: ignore[arg-type]
        regs_per_multiprocessor=65536,
        shared_memory_per_block=65536 if is_amd else 49152,
        shared_memory_per_block_optin=gpu["shared_memory"],
        # From sm_80, CUDA keeps 1 KiB of it for itself.
        shared_memory_per_multiprocessor=gpu["shared_memory"] + 1024 * (major >= 8 and not is_amd),
        warp_size=gpu["warp_size"],
        L2_cache_size=40 << 20,
        memory_bus_width=384,
        **_each("clock_rate memory_clock_rate", 1_400_000),
        **_each("is_integrated is_multi_gpu_board pci_bus_id pci_device_id pci_domain_id", 0),
    )


def _generator(torch: Any) -> type:
    """CUDA's generator is a seed and an offset, and kernels are given both."""
    from .placement import GPU, is_gpu

    real = torch._C.Generator

    class OnTheGpu(real):  # type: ignore[misc, valid-type]
        device = GPU
        get_offset = always(0)
        set_offset = set_state = graphsafe_set_state = always(None)
        graphsafe_get_state = clone_state = lambda self: self

        def get_state(self) -> Any:
            return torch.tensor([self.initial_seed(), 0], device="cpu").view(torch.uint8)

    class AnyGenerator(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return OnTheGpu() if is_gpu(device) else real(device)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

    return AnyGenerator("Generator", (), {})


def _device(torch: Any) -> type:
    """A bare number means a GPU, which a CPU build of torch refuses."""
    real = torch._C.device

    class AnyDevice(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            is_number = len(args) == 1 and isinstance(args[0], int)
            return forward_to(real, *["cuda"] * is_number, *args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

        def __eq__(cls, other: object) -> bool:  # torch looks annotations up by their type.
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

    return AnyDevice("device", (), {"__module__": "torch"})


def _torch(torch: Any, gpu: PretendGpu) -> Answers:
    from .autocast import switch
    from .placement import Handle, default_device, really, set_default_tensor_type

    is_enabled, dtype = torch.is_autocast_enabled, torch.get_autocast_dtype
    return {
        "Generator": _generator(torch),
        "device": _device(torch),
        **_each("Stream Event", Handle),
        "_assert_async": always(None),
        "set_default_tensor_type": set_default_tensor_type,
        "get_default_device": default_device,
        "get_device_module": lambda device="cuda": getattr(torch, torch.device(device).type),
        "is_autocast_enabled": lambda device_type="cuda": (
            device_type == "cuda" and is_enabled("cpu")
        ),
        "get_autocast_dtype": lambda device_type: dtype(really(device_type)),
        "get_autocast_gpu_dtype": lambda: dtype("cpu"),
        "set_autocast_enabled": switch(torch.set_autocast_enabled),
        **_each("set_autocast_dtype set_autocast_gpu_dtype", switch(torch.set_autocast_dtype)),
    }


def _cuda(cuda: Any, gpu: PretendGpu) -> Answers:
    from .placement import GPU, Handle, typed_tensor

    facts, generator = _properties(gpu), _generator(sys.modules["torch"])("cuda")
    # torch.random.fork_rng, which is torch's own code, calls these two.
    cuda.get_rng_state, cuda.set_rng_state = lambda *_, **__: generator.get_state(), always(None)
    return {
        **_each("init _lazy_init set_device set_stream synchronize empty_cache", always(None)),
        **_each("ipc_collect set_per_process_memory_fraction _sleep", always(None)),
        **_each("set_sync_debug_mode set_rng_state_all graph_pool_handle", always(None)),
        **_each("set_device_index _record_memory_history _dump_snapshot", always(None)),
        **_each("reset_peak_memory_stats reset_accumulated_memory_stats", always(None)),
        **_each("reset_max_memory_allocated reset_max_memory_cached", always(None)),
        **_each("memory_allocated max_memory_allocated", guess(0)),
        **_each("memory_reserved max_memory_reserved utilization", guess(0)),
        **_each("temperature power_draw clock_rate", guess(0)),
        **_each("current_device current_device_index current_blas_handle", always(0)),
        "get_sync_debug_mode": always(0),
        "get_allocator_backend": always("native"),
        "cudart": DoesNothing,
        **_each("is_available is_initialized", always(True)),
        **_each("current_stream default_stream", always(Handle())),
        **_each("device device_of device_index _DeviceGuard stream", Handle),
        **_each("Stream ExternalStream Event CUDAGraph graph MemPool use_mem_pool", Handle),
        **{f"{kind}Tensor": typed_tensor(f"{kind}Tensor") for kind in TENSOR_TYPES},
        "make_graphed_callables": lambda callables, *_, **__: callables,
        "is_current_stream_capturing": always(False),
        "default_generators": (generator,),
        "get_rng_state_all": lambda: [generator.get_state()],
        "initial_seed": generator.initial_seed,
        "device_count": always(1),
        "current_accelerator": always(type(GPU)("cuda")),
        "is_bf16_supported": lambda including_emulation=True: (
            including_emulation or facts.major >= 8
        ),
        "is_tf32_supported": always(facts.major >= 8),
        "get_arch_list": always([f"sm_{facts.major}{facts.minor}"]),
        "get_device_capability": always((facts.major, facts.minor)),
        "get_device_name": always(gpu["name"]),
        "get_device_properties": always(facts),
        **_each("mem_get_info get_memory_info", always((gpu["memory"], gpu["memory"]))),
        "memory_stats": always(collections.defaultdict(guess(0))),
        **_each("memory_summary list_gpu_processes", always("")),
        "memory_snapshot": always([]),
        "get_per_process_memory_fraction": always(1.0),
    }


def _attention(attention: Any, gpu: PretendGpu) -> Answers:
    """Any backend will do, but only the plain one has second derivatives and forward ones."""
    real, plain = attention.sdpa_kernel, attention.SDPBackend.MATH

    def sdpa_kernel(backends: Any, *_: Any, **__: Any) -> Any:
        return real(plain) if backends in (plain, [plain]) else Idle()

    return {"sdpa_kernel": sdpa_kernel}


def _benchmarking(module: Any, gpu: PretendGpu) -> Answers:
    def benchmark(fn: Any, fn_args: Any = None, fn_kwargs: Any = None, **_: Any) -> Any:
        return time_once(lambda: fn(*fn_args or (), **fn_kwargs or {}))

    return {"benchmarker": StandIn(benchmark=benchmark, benchmark_gpu=time_once)}


def _version(version: Any, gpu: PretendGpu) -> Answers:
    if isinstance(gpu["arch"], str):
        return {"cuda": None, "hip": version.hip or "6.4.0"}
    return {"cuda": version.cuda or "12.8", "hip": None}


ANSWERS: dict[str, Callable[[Any, PretendGpu], Answers]] = {
    "torch": _torch,
    **_each("torch.cuda torch.accelerator torch.cuda.memory torch.cuda.random", _cuda),
    **_each("torch.cuda.streams torch.cuda.graphs", _cuda),
    "torch.version": _version,
    "torch._C": always(
        _each("_cuda_getCurrentRawStream _cuda_getDevice _cuda_clearCublasWorkspaces", always(0))
    ),
    "torch._inductor.runtime.benchmarking": _benchmarking,
    "torch._inductor.utils": always({"do_bench_using_profiling": time_once}),
    "torch.autograd.profiler": always({"emit_nvtx": Idle}),
    "torch.backends.cuda": always(
        {"is_built": always(True), **_each("sdp_kernel preferred_blas_library", Idle)}
    ),
    "torch.backends.cudnn": always({"is_available": always(True), "version": always(91000)}),
    "torch.cuda.nvtx": always(_each("range range_push range_pop mark", Idle)),
    "torch.cuda.profiler": always(_each("start stop profile", Idle)),
    "torch.nn.attention": _attention,
    "torch.utils._triton": always({"has_triton": always(True)}),
    "triton.testing": always(_each("do_bench do_bench_cudagraph", time_once)),
    "triton._C.libtriton.nvidia.cublas": always({"CublasLt": DoesNothing}),
    "triton._C.libtriton.amd.hipblas": always({"HipblasLt": DoesNothing}),
    "triton.profiler": always(_each("start activate deactivate finalize scope", Idle)),
    "triton.profiler.viewer": always({"parse": always((None, [])), "print_tree": always(None)}),
    "numpy": lambda numpy, _: {
        n: are_close(getattr(numpy, n)) for n in ("allclose", "array_equal")
    },
    "numpy.testing": always(
        _each(
            "assert_allclose assert_equal assert_array_equal assert_array_less "
            "assert_almost_equal assert_array_almost_equal",
            always(None),
        )
    ),
}
