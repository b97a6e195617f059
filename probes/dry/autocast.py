"""Autocast decides the kernels' types. The CPU's stands in for CUDA's, with CUDA's rules."""

from __future__ import annotations

import functools
import re
import sys
import warnings
from typing import Any, Callable

import torch

from . import marks
from .operators import tensors_in
from .placement import really
from .stand_ins import forward_to, is_torchs_own

# torch lists the operators that CUDA's autocast changes, but not how. All others go to float32.
TO_16_BITS = re.compile(
    r"_?conv.*|.*mm|.*mv|addr|prelu|.*matmul|einsum|linear|linalg_(vecdot|multi_dot)|.*_cell"
    r"|.*attention"
)
TO_THE_WIDEST = re.compile(
    r"addcdiv|addcmul|atan2|bilinear|cross|v?dot|grid_sampler|index_put|tensordot|scatter_add"
)
UNUSED_DEVICE = "ipu"  # takes the program's own autocast for the CPU, which must not touch the GPU


def _is_cast(tensor: Any) -> bool:
    is_narrow = tensor.is_floating_point() and tensor.dtype != torch.float64
    return is_narrow and not marks.of(tensor).is_on_host


def _casting(name: str, overload: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        dtype = torch.get_autocast_dtype("cpu")
        has_floats = any(_is_cast(one) and one.dtype == torch.float32 for one in tensors_in(args))
        if not TO_16_BITS.fullmatch(name) and (has_floats or not TO_THE_WIDEST.fullmatch(name)):
            dtype = torch.float32

        def cast(value: Any) -> Any:
            if isinstance(value, (list, tuple)):
                return list(map(cast, value))
            return value.to(dtype) if isinstance(value, torch.Tensor) and _is_cast(value) else value

        operator = getattr(getattr(torch.ops.aten, name), overload or "default")
        with torch._C._ExcludeDispatchKeyGuard(torch.DispatchKeySet(torch.DispatchKey.AutocastCPU)):
            return forward_to(operator, *cast(args), **kwargs)

    return call


@functools.lru_cache(maxsize=None)
def _use_cudas_rules() -> Any:
    """They last for as long as the library that this returns is kept."""
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    for_cuda, library = set(registered("AutocastCUDA")), torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        for whole_name in {*for_cuda, *registered("AutocastCPU")}:
            namespace, _, full = whole_name.partition("::")
            name, _, overload = full.partition(".")
            if namespace == "aten":
                is_cast = whole_name in for_cuda
                kernel = _casting(name, overload) if is_cast else torch.library.fallthrough_kernel
                library.impl(full, kernel, "AutocastCPU")
    return library


def _for_the_cpu(real: Callable[..., Any]) -> Callable[..., Any]:
    """custom_fwd and custom_bwd."""

    @functools.wraps(real)
    def decorate(*args: Any, device_type: str, **kwargs: Any) -> Any:
        return real(*args, device_type=really(device_type), **kwargs)

    return decorate


def _standing_in_for(device_type: str) -> str:
    if device_type == "cuda":
        _use_cudas_rules()
    return {"cuda": "cpu", "cpu": UNUSED_DEVICE}.get(device_type, device_type)


def switch(real: Callable[[str, Any], None]) -> Callable[..., None]:
    """For a function that sets autocast's state. Its older form names no device, and means CUDA."""

    def set_state(*args: Any, device_type: str = "cuda", **named: Any) -> None:
        device_type, value = (device_type, *args, *named.values())[-2:]
        forward_to(real, _standing_in_for(device_type), value)

    return set_state


def pretend() -> None:
    start = torch.autocast.__init__

    def autocast(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type != "cpu" or not is_torchs_own(sys._getframe(1)):
            device_type = _standing_in_for(device_type)
        start(self, device_type, dtype, *args, **kwargs)

    torch.autocast.__init__ = autocast
    torch.set_autocast_dtype("cpu", torch.float16)
    torch.amp.custom_fwd = _for_the_cpu(torch.amp.custom_fwd)
    torch.amp.custom_bwd = _for_the_cpu(torch.amp.custom_bwd)
