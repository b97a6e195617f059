"""No kernel runs, so what it would write is unknown. This gets a program past its checks of that.

An unknown value reads as zero, and a comparison with one gives the answer that lets the program go
on. Checks of shapes and types never read a value, so they work as ever.
"""

from __future__ import annotations

import functools
import itertools
import math
import sys
import traceback
from types import CodeType, FrameType
from typing import Any, Callable, ClassVar

from ..watch.observing import unseen_by_the_program
from . import indices, marks
from .flow import depends_on, is_only_checked
from .stand_ins import forward_to
from .statements import expects_a_failed_check, is_the_programs, package_of, passing_answer

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
LIMITED_FUNCTIONS = ("log", "log2", "log10", "sqrt")  # of math
READERS = ("item", "tolist", "numpy", "__bool__", "__int__", "__index__", "__float__")


class Guesses:
    """Whether this test, or this program, has been given a value that a real run would not give."""

    has_launched = has_guessed = False
    has_passed_one_on = False  # to more than a check or a print
    lines: ClassVar[dict[CodeType, set[int]]] = {}  # that were running when one was given

    @classmethod
    def note(cls) -> None:
        cls.has_guessed = True
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        frames = list(itertools.takewhile(lambda one: package_of(one) != "pluggy", stack))
        for frame in frames:
            cls.lines.setdefault(frame.f_code, set()).add(frame.f_lineno)
        if not cls.has_passed_one_on:
            reader = next(filter(is_the_programs, frames), None)
            cls.has_passed_one_on = not (reader and _is_a_check(reader))

    @classmethod
    def may_explain(cls, error: BaseException) -> bool:
        """A value that was only checked can spoil no more than its own check."""
        places = [one for one in traceback.walk_tb(error.__traceback__) if is_the_programs(one[0])]
        if cls.has_passed_one_on or not places:
            return cls.has_guessed
        return cls.reach(*places[-1])

    @classmethod
    def reach(cls, frame: FrameType, line: int) -> bool:
        """Whether this line takes a made-up value, or anything that was made from one."""
        return depends_on(cls.lines.get(frame.f_code, ()), frame, line)

    @classmethod
    def forget(cls) -> None:
        cls.has_launched = cls.has_guessed = cls.has_passed_one_on = False
        cls.lines.clear()


def guess(value: Any) -> Callable[..., Any]:
    """A function that gives a made-up figure, such as a time."""
    return lambda *_, **__: unknown(value)


def unknown(value: Any) -> Any:
    Guesses.note()
    if isinstance(value, list):
        return list(map(unknown, value))
    return _UNKNOWN[type(value)](value) if type(value) in _UNKNOWN else value


def _steered(frame: FrameType, otherwise: Any) -> Any:
    Guesses.note()
    answer = passing_answer(frame)
    return otherwise if answer is None else answer


def _unknown_kind(kind: type) -> type:
    def comparing(name: str) -> Callable[..., Any]:
        return lambda *both: _steered(sys._getframe(1), getattr(kind, name)(*both))

    def computing(name: str) -> Callable[..., Any]:
        def compute(*operands: Any) -> Any:
            try:
                return unknown(getattr(kind, name)(*operands))
            except ZeroDivisionError:
                return unknown(0.0)

        return compute

    names = ("abs", "neg", *ARITHMETIC, *(f"r{name}" for name in ARITHMETIC))
    methods = {
        **{f"__{name}__": comparing(f"__{name}__") for name in COMPARISONS},
        **{f"__{name}__": computing(f"__{name}__") for name in names},
        "__hash__": kind.__hash__,
        "__reduce__": lambda self: (kind, (kind(self),)),
    }
    return type(kind.__name__, (kind,), methods)


_UNKNOWN = {kind: _unknown_kind(kind) for kind in (int, float)}


def are_close(real: Callable[..., Any]) -> Callable[..., Any]:
    """For `allclose` and `equal`. A kernel can also write through a pointer that we never see."""

    @functools.wraps(real)
    def compare(*args: Any, **kwargs: Any) -> Any:
        if any(map(marks.is_unknown, [*args, *kwargs.values()])):
            return _steered(sys._getframe(1), True)
        truth = forward_to(real, *args, **kwargs)
        return _steered(sys._getframe(1), truth) if Guesses.has_launched else truth

    return compare


def _for_any_unknown(real: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def compute(value: Any, *others: Any) -> Any:
        if type(value) in _UNKNOWN.values() or marks.is_unknown(value):
            return unknown(real(value, *others) if float(value) > 0 else 0.0)
        return forward_to(real, value, *others)

    return compute


def _compare_values(pair: Any, *_: Any) -> None:
    """A test can show that two tensors differ by expecting `assert_close` to fail."""
    if expects_a_failed_check(sys._getframe(1)):
        pair._fail(AssertionError, "in a dry run, values differ where a test expects that")


def _is_a_check(frame: FrameType) -> bool:
    return passing_answer(frame) is not None or is_only_checked(frame)


def watch_readers(torch: Any, blank_was_read: Callable[[], None]) -> None:
    """`blank_was_read` is told when the program takes integers that only a kernel would fill in."""

    def reading(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def read(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            indices.work_out([tensor])
            if marks.of(tensor).is_blank and marks.is_left_untouched(tensor):
                with unseen_by_the_program():
                    tensor.data.zero_()
            value, frame = forward_to(real, tensor, *args, **kwargs), sys._getframe(1)
            if not marks.is_unknown(tensor):
                if Guesses.has_launched:  # Through a table of pointers, it can write anywhere.
                    Guesses.note()
                return value
            if type(value) is bool:
                return _steered(frame, value)
            is_index = marks.of(tensor).is_blank and not tensor.is_floating_point()
            is_printed = frame.f_globals.get("__name__") == "torch._tensor_str"
            is_data = name == "numpy" and tensor.element_size() == 1
            if is_index and not is_data and not is_printed and not _is_a_check(frame):
                blank_was_read()
            Guesses.note()
            return value if name.startswith("__") else unknown(value)

        return read

    for name in READERS:
        setattr(torch.Tensor, name, reading(name, getattr(torch.Tensor, name)))
    for owner in (torch, torch.Tensor):
        owner.allclose, owner.equal = are_close(owner.allclose), are_close(owner.equal)
    math.isclose = are_close(math.isclose)
    vars(math).update({name: _for_any_unknown(vars(math)[name]) for name in LIMITED_FUNCTIONS})
    # assert_close still compares shapes and types.
    comparison = torch.testing._comparison
    comparison.TensorLikePair._compare_values = comparison.NumberPair.compare = _compare_values
    dtypes = comparison.NumberPair._TYPE_TO_DTYPE
    dtypes.update({ours: dtypes[kind] for kind, ours in _UNKNOWN.items()})
