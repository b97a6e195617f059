"""Runs torch's operators in a dry run. Small ones on known values run on the CPU, since programs
take lengths and indices from them. For all others only the shapes and types are worked out."""

from __future__ import annotations

import functools
import math
import re
import sys
import threading
from typing import Any, Callable, Iterator, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import indices, marks
from .stand_ins import forward_to
from .values import Guesses

LARGE, LARGE_FOR_A_PRODUCT, LARGE_FOR_INDICES = 1 << 20, 1 << 14, 1 << 24  # elements
_PRODUCT = re.compile(r"mm\b|conv|attention")
_CHOOSES = re.compile(r"((arg|cum)?(max|min|sort)|topk|kthvalue|median|multinomial)\.")
_READS_NO_VALUES = re.compile(r"new_|\w+_like")
_CPU_LACKS_IT = re.compile(r"not implemented for|Could not run|only supported on|on CPU")
_is_cpu = torch.Tensor.is_cpu.__get__


class _Outline(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any


def _mapped(change: Callable[[Any], Any], value: Any, kind: type = torch.Tensor) -> Any:
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, (list, tuple)):
        return tuple(_mapped(change, item, kind) for item in value)
    return value


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


@functools.lru_cache(maxsize=4096, typed=True)
def _on_meta(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    def make(one: _Outline) -> Any:
        return torch.empty_strided(one.shape, one.strides, dtype=one.dtype, device="meta")

    named = {name: _mapped(make, value, _Outline) for name, value in kwargs.items()}
    if any(one.name == "device" and one.kwarg_only for one in operator._schema.arguments):
        named["device"] = torch.device("meta")
    return operator(*_mapped(make, args, _Outline), **named)


def _outlines(operator: Any, args: Any, kwargs: Any) -> Any:
    """The operator's result, as tensors with no memory."""

    def outline(tensor: Any) -> _Outline:
        return _Outline(tuple(tensor.shape), tensor.stride(), tensor.dtype)

    named = {name: _mapped(outline, value) for name, value in kwargs.items()}
    return _on_meta(operator, *_mapped(outline, args), **named)


def _written(operator: Any, args: Any, kwargs: Any) -> list[Any]:
    arguments = operator._schema.arguments
    given = {**dict(zip((one.name for one in arguments), args)), **kwargs}
    changed = (one for one in arguments if one.alias_info and one.alias_info.is_write)
    return list(tensors_in([given.get(one.name) for one in changed]))


def _uncomputed(operator: Any, args: Any, kwargs: Any) -> Any:
    """Zeros, as if every input were zero. Raises if the result's shape depends on values."""
    schema = operator._schema
    if schema.is_mutable and all(one.alias_info for one in schema.returns):
        written = _written(operator, args, kwargs)
        if not all(tensor.numel() for tensor in written):
            raise NotImplementedError("it sets the shape of its output")
        return None if not schema.returns else tuple(written) if schema.returns[1:] else written[0]

    def fill(like: Any) -> Any:
        tensor = torch.ops.aten.empty_strided(like.shape, like.stride(), dtype=like.dtype)
        if like.dtype == torch.bool and torch.Tag.pointwise in operator.tags:
            zeros = _mapped(lambda one: one.new_zeros(()), args)
            return tensor.fill_(operator(*zeros, **kwargs))
        return tensor if marks.is_left_untouched(tensor) else tensor.zero_()

    return _mapped(fill, _outlines(operator, args, kwargs))


def _is_worth_computing(operator: Any, args: Any, inputs: list[Any]) -> bool:
    if any(one.is_floating_point() and marks.is_unknown(one) for one in inputs):
        return False
    types = {one.dtype for one in inputs}
    is_on_indices = types <= {torch.int32, torch.int64} if types else "int" in operator.__name__
    limit = LARGE_FOR_INDICES if is_on_indices else LARGE
    limit = LARGE_FOR_A_PRODUCT if _PRODUCT.search(operator.__name__) else limit
    shapes = [one.shape for one in inputs] or [one for one in args if isinstance(one, list)]
    return all(math.prod(shape) <= limit for shape in shapes)


def _result(operator: Any, args: Any, kwargs: Any, inputs: list[Any]) -> tuple[Any, bool]:
    """And whether it was computed."""
    try:
        if not _is_worth_computing(operator, args, inputs):
            return _uncomputed(operator, args, kwargs), False
    except Exception:  # If that is the program's mistake, the real operator says so best.
        if any(map(marks.is_unknown, inputs)) and _reads_values(operator):
            Guesses.note()
    if operator is torch.ops.aten.histc.default:  # Routers count with it, and the CPU needs floats.
        return operator(args[0].double(), *args[1:], **kwargs).to(args[0].dtype), True
    try:
        return forward_to(operator, *args, **kwargs), True
    except Exception as error:
        if _CPU_LACKS_IT.search(str(error)) or any(marks.of(one).is_blank for one in inputs):
            try:
                return _uncomputed(operator, args, kwargs), False
            except Exception:
                pass
        raise


def _is_a_choice(operator: Any, inputs: list[Any], outputs: list[Any]) -> bool:
    if not _CHOOSES.match(operator.__name__) or outputs[-1].is_floating_point():
        return False
    return bool(inputs[0].is_floating_point() and inputs[0].numel() <= LARGE_FOR_INDICES)


def _choose_at_random(operator: Any, args: Any, kwargs: Any, outputs: list[Any]) -> None:
    """Zeros are no valid answer of `sort`, and would send every token to one expert."""
    chosen = operator(marks.made_up_floats(args[0].shape), *args[1:], **kwargs)
    for output, made in zip(outputs, tensors_in(chosen)):
        if not output.is_floating_point():
            marks.mark(output.copy_(made), is_blank=False)


def _reads_values(operator: Any) -> bool:
    return bool(
        {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*operator.tags}
    )


def _marked_result(
    operator: Any, args: Any, kwargs: Any, inputs: list[Any], place: dict[str, bool]
) -> Any:
    known = [marks.of(one) for one in inputs]
    result, was_computed = _result(operator, args, kwargs, inputs)
    written = _written(operator, args, kwargs) if operator._schema.is_mutable else []
    outputs = written or list(tensors_in(result))
    is_unknown = not was_computed or any(one.is_unknown for one in known)
    is_blank = not was_computed or any(one.is_blank for one in known)
    is_check = any(one.dtype == torch.bool for one in inputs[:1])
    is_check |= operator.overloadpacket is torch.ops.aten.count_nonzero
    for tensor in outputs:
        if not written or marks.of(tensor).is_placeless:
            marks.mark(tensor, **place)
        if is_unknown:
            is_data = is_blank and not is_check and tensor.dtype != torch.bool
            marks.mark(tensor, is_unknown=True, is_blank=is_data)
    if is_blank and not written and _is_a_choice(operator, inputs, outputs):
        _choose_at_random(operator, args, kwargs, outputs)
    return result


def _view(operator: Any, args: Any, kwargs: Any, known: list[marks.Marks]) -> Any:
    """With autograd off, `to` and `reshape` arrive whole. They count as views, and can copy."""
    result = forward_to(operator, *args, **kwargs)
    if isinstance(result, torch.Tensor) and known and marks.of(result) != known[0]:
        marks.mark(result, **known[0]._asdict())
    return result


def _pythons_kernel(operator: Any) -> str | None:
    """The dispatch key of a kernel that a library wrote in Python. It may launch Triton's."""
    namespace, name = operator.name().split("::")
    keys = (
        ("CUDA", "CompositeExplicitAutograd") if namespace not in ("aten", "prims") else ("CUDA",)
    )
    return next((key for key in keys if f"{namespace}/{name}/{key}" in torch.library._impls), None)


class _DryMode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch would import it, which takes seconds.

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind.__module__.startswith("torch._subclasses") for kind in types):
            return forward_to(operator, *args, **kwargs)  # torch is tracing, in a mode of its own.
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # The subclass then calls plain operators.
        if str(kwargs.get("device")).startswith("cuda"):
            with self:
                made = forward_to(operator, *args, **{**kwargs, "device": torch.device("cpu")})
            return marks.mark(made, is_on_host=False, is_placeless=False)
        inputs = list(tensors_in([args, *kwargs.values()]))
        is_plain = all(_is_cpu(one) and one.layout == torch.strided for one in inputs)
        is_plain &= str(kwargs.get("device") or "cpu") == "cpu"
        if not (is_plain and isinstance(operator, torch._ops.OpOverload)):
            return forward_to(operator, *args, **kwargs)
        known = [marks.of(one) for one in inputs]
        place = marks.place_of_a_result(known)
        if not place["is_on_host"] and (key := _pythons_kernel(operator)):
            with self:
                return operator._op_dk(getattr(torch.DispatchKey, key), *args, **kwargs)
        if torch.Tag.inplace_view in operator.tags:
            return forward_to(operator, *args, **kwargs)
        if operator is torch.ops.aten.lift_fresh.default:  # a list or a number, made a tensor
            return marks.mark(args[0], is_placeless=True)
        if operator.is_view:
            return _view(operator, args, kwargs, known)
        if "empty" in operator.__name__:  # A kernel may be meant to fill it with indices.
            result = forward_to(operator, *args, **kwargs)
            return marks.mark(
                result if marks.is_left_untouched(result) else result.zero_(), **place
            )
        if _READS_NO_VALUES.match(operator.__name__) and inputs[0].numel() <= LARGE:
            inputs = []
        indices.work_out(inputs)
        return _marked_result(operator, args, kwargs, inputs, place)


_main_threads_mode = _DryMode()  # Up to 2.8, torch crashes on a mode that nothing else holds.


def take_over() -> None:
    """On this thread, and on each that starts from now on."""
    real = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def start(thread: threading.Thread) -> None:
        with _DryMode():
            real(thread)

    @functools.wraps(torch._C.TensorBase.__new__)
    def new_tensor(kind: type, *args: Any, **kwargs: Any) -> Any:
        with torch._C._DisableTorchDispatch():  # Under a mode, torch cannot make a subclass.
            return forward_to(torch._C.TensorBase.__new__, kind, *args, **kwargs)

    # A CUDA build has Python kernels of its own, which fall back on those for a real GPU.
    if registry := sys.modules.get("torch._native.registry"):
        registry.deregister_op_overrides(disable_dispatch_keys="CUDA")
    torch.Tensor.__new__ = staticmethod(new_tensor)
    threading.Thread._bootstrap_inner = start  # type: ignore[attr-defined]
    _main_threads_mode.__enter__()
