"""Makes `device="cuda"` work on any build of torch. Those tensors really are on the CPU."""

from __future__ import annotations

import functools
import re
import sys
from types import FrameType
from typing import Any, Callable

import torch
from torch.utils import _device, _pytree

from . import marks
from .stand_ins import Idle, always, forward_to, is_torchs_own
from .values import guess

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")
LIKE = ("empty", "zeros", "ones", "full", "rand", "randn", "randint")
METHODS = ("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full", "new_tensor")
_is_cpu = torch.Tensor.is_cpu.__get__


class Handle(Idle):
    device = GPU
    elapsed_time, priority_range = guess(1.0), always((0, -5))


def is_gpu(device: Any) -> bool:
    is_named = isinstance(device, (str, torch.device)) and str(device).startswith("cuda")
    return is_named or type(device) is int


def really(device: Any) -> Any:
    return "cpu" if is_gpu(device) else device


def default_device() -> Any:
    modes = reversed(torch.overrides._get_current_function_mode_stack())
    return next((mode.device for mode in modes if isinstance(mode, _device.DeviceContext)), HOST)


def _asks_for_host(device: Any, caller: FrameType) -> bool | None:
    """None if it does not tell. torch's own code takes all our tensors for the CPU's."""
    if isinstance(device, torch.Tensor):
        return marks.of(device).is_on_host
    if is_gpu(device):
        return False
    is_meant = isinstance(device, str) or not is_torchs_own(caller)
    return True if str(device) == "cpu" and is_meant else None


def placed(tensor: Any, on_host: bool | None, source: Any = None) -> Any:
    if on_host is None or not _is_cpu(tensor):
        return tensor
    if marks.of(tensor).is_on_host != on_host:
        tensor = marks.mark(tensor.clone() if tensor is source else tensor, is_pinned=False)
    return marks.mark(tensor, is_on_host=on_host, is_placeless=False)


def _making(real: Callable[..., Any], is_new: bool) -> Callable[..., Any]:
    """Unless it `is_new`, it takes its place from its first argument."""

    @functools.wraps(real)
    def make(*args: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        device, source = kwargs.get("device"), args[0] if args else kwargs.get("data")
        on_host = _asks_for_host(device, sys._getframe(1))
        if (
            device is None
            and is_new
            and not isinstance(source, torch.Tensor)
            and "out" not in kwargs
        ):
            device = default_device()
            on_host = not is_gpu(device)
        elif device is None and real.__name__ in ("tensor", "new_tensor"):
            on_host = marks.of(source).is_on_host
        if is_gpu(device):
            kwargs["device"] = "cpu"
        made = placed(forward_to(real, *args, **kwargs), on_host, source)
        return marks.mark(made, is_pinned=True) if pin_memory else made

    torch.jit._builtins._register_builtin(make, f"aten::{real.__name__}")  # for TorchScript
    return make


def _moving(real: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def move(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device", next(iter([*args, *kwargs.values()]), None))
        on_host = _asks_for_host(device, sys._getframe(1))
        if "device" in kwargs:
            kwargs["device"] = really(device)
        moved = forward_to(real, tensor, *map(really, args[:1]), *args[1:], **kwargs)
        if on_host is None and device == HOST and marks.of(moved).is_on_host:
            # torch's own code wants it beside another tensor, which may be the GPU's.
            return marks.mark(placed(moved, False, tensor), is_placeless=True)
        return placed(moved, on_host, tensor)

    return move


def _moving_a_module(real: Callable[..., Any]) -> Callable[..., Any]:
    """Its tensors are moved by torch's own code, whose "cpu" tells nothing."""

    @functools.wraps(real)
    def move(module: Any, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device", args[0] if args else None)
        on_host = _asks_for_host(device, sys._getframe(1))
        moved = forward_to(real, module, *args, **kwargs)
        return moved.cpu() if on_host else moved

    return move


def _copying(real: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tensor, memo: marks.mark(real(tensor, memo), **marks.of(tensor)._asdict())


def _loading(real: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        loaded = forward_to(real, f, "cpu", *args, **kwargs)
        for leaf in _pytree.tree_leaves(loaded):
            if isinstance(leaf, torch.Tensor):
                placed(leaf, str(map_location) == "cpu")
        return loaded

    return load


def _name_of_type(kind: Any) -> str:
    return kind if isinstance(kind, str) else getattr(kind, "__qualname__", "")


def set_default_tensor_type(kind: Any) -> None:
    module, _, name = _name_of_type(kind).rpartition(".")
    forward_to(torch._C._set_default_tensor_type, getattr(torch, name, kind))
    torch.set_default_device(GPU if module == "torch.cuda" else None)


def _typing(real: Callable[..., Any]) -> Callable[..., Any]:
    """`Tensor.type`, which takes and gives names such as torch.cuda.HalfTensor."""

    def convert(tensor: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is None:
            return re.sub(r"^torch\.(?!cuda)", "torch." + "cuda." * tensor.is_cuda, real(tensor))
        name = _name_of_type(dtype)
        if not name.startswith("torch.cuda."):
            return forward_to(real, tensor, dtype, *args, **kwargs)
        return real(tensor, name.replace(".cuda.", ".")).cuda()

    return convert


def typed_tensor(name: str) -> type:
    """A class such as torch.cuda.HalfTensor."""

    class OnTheGpu(type):
        def __call__(cls, *args: Any, **_: Any) -> Any:
            return getattr(torch, name)(*args).cuda()

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, getattr(torch, name)) and value.is_cuda

    return OnTheGpu(name, (), {"__qualname__": f"torch.cuda.{name}"})


def _as_outsiders_see(name: str, answer: Any) -> property:
    real = getattr(torch.Tensor, name)

    def read(tensor: Any) -> Any:
        is_outsider = not is_torchs_own(sys._getframe(1))
        is_hidden = is_outsider and _is_cpu(tensor) and not marks.of(tensor).is_on_host
        return answer if is_hidden else real.__get__(tensor)

    named: property = type(name, (property,), {"__name__": name})(read)  # for torch.overrides
    return named


def pretend() -> None:
    tensor = torch.Tensor
    # This call also makes torch keep the real ones, by which `with torch.device(...)` knows them.
    new = [one.__name__ for one in _device._device_constructors()]
    for name in {*new, "normal", "empty_permuted"} & {*vars(torch)}:
        setattr(torch, name, _making(getattr(torch, name), is_new=True))
    for owner, names in ((torch, [f"{name}_like" for name in LIKE]), (tensor, METHODS)):
        for name in names:
            setattr(owner, name, _making(getattr(owner, name), is_new=False))
    from_numpy = torch.from_numpy
    torch.from_numpy = lambda array: placed(forward_to(from_numpy, array), True)
    tensor.to, tensor.type_as = _moving(tensor.to), _moving(tensor.type_as)
    torch.load, tensor.__deepcopy__ = _loading(torch.load), _copying(tensor.__deepcopy__)
    tensor.type = _typing(tensor.type)
    tensor.cuda = lambda one, *_, **__: placed(one, False, one)
    tensor.cpu = lambda one, *_, **__: placed(one, True, one)
    tensor.pin_memory = lambda one, *_, **__: marks.mark(one.clone(), is_pinned=True)
    tensor.is_pinned = lambda one, *_, **__: marks.of(one).is_pinned
    torch.nn.Module.to = _moving_a_module(torch.nn.Module.to)
    tensor.record_stream = always(None)
    for name, module in [*sys.modules.items()]:
        if name.startswith("torch.optim."):  # for capturable=True
            vars(module)["_get_capturable_supported_devices"] = always(["cpu"])
    seen = {"device": GPU, "is_cuda": True, "is_cpu": False, "get_device": always(0)}
    for name, answer in seen.items():
        setattr(tensor, name, _as_outsiders_see(name, answer))
