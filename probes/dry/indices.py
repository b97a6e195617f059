"""Works out the indices and counts that a kernel writes, since later launches can depend on them.

Once the program uses them, the launches that they came from run in Triton's interpreter. That is
done in a forked copy of the program. If it fails or takes too long, the integers stay blank.
"""

from __future__ import annotations

import collections
import faulthandler
import os
import signal
import sys
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any, Collection, Iterable, NamedTuple, NoReturn, Sequence

from ..kernels import interpreter
from ..kernels.launch import Launch
from ..watch.observing import unseen_by_the_program
from . import marks

CPU_SECONDS, DEADLINE_SECONDS = 10, 60
LAUNCHES_KEPT = 64
MOST_BYTES = 1 << 29  # of one launch's tensors


class _PutOff(NamedTuple):
    launch: Launch
    outputs: set[int]  # the indices that it writes, by the address of their storage
    first: set[int]  # those of them that were not blank before


_lock = threading.RLock()
_put_off: collections.deque[_PutOff] = collections.deque(maxlen=LAUNCHES_KEPT)
_failed: set[tuple[Any, ...]] = set()


def _indices(tensors: Iterable[Any]) -> dict[int, Any]:
    """By the address of their storage. Integers of one byte are quantised data."""
    wide = (one for one in tensors if one.element_size() > 1 and not one.is_floating_point())
    return {one.untyped_storage().data_ptr(): one for one in wide}


def _blank_indices(tensors: Iterable[Any]) -> dict[int, Any]:
    return _indices(one for one in tensors if marks.of(one).is_blank)


def put_off(launch: Launch, outputs: Collection[Any]) -> None:
    """Call this before the outputs are marked."""
    if written := set(_indices(outputs)):
        with _lock:
            _put_off.append(_PutOff(launch, written, written - _blank_indices(outputs).keys()))


def _take_launches_of(wanted: dict[int, Any]) -> list[_PutOff]:
    """In their order. `wanted` grows by the other blank indices that they take."""
    size = 0
    while size < len(wanted):
        size = len(wanted)
        taken = [one for one in _put_off if one.outputs & wanted.keys()]
        for one in taken:
            wanted.update(_blank_indices(one.launch.tensors.values()))
    others = [one for one in _put_off if not one.outputs & wanted.keys()]
    _put_off.clear()
    _put_off.extend(others)
    return taken


def work_out(tensors: Iterable[Any]) -> None:
    if not (_put_off and (wanted := _blank_indices(tensors))):
        return
    with _lock, unseen_by_the_program():
        taken = _take_launches_of(wanted)
        launches = [one.launch for one in taken]
        kind = tuple((launch.name, launch.grid) for launch in launches)
        is_from_the_start = wanted.keys() <= {first for one in taken for first in one.first}
        if is_from_the_start and kind not in _failed and not _filled(launches, [*wanted.values()]):
            _failed.add(kind)


def _filled(launches: Sequence[Launch], wanted: Sequence[Any]) -> bool:
    sizes = (sum(one.nbytes() for one in launch.storages.values()) for launch in launches)
    if max(sizes) > MOST_BYTES or not hasattr(os, "fork"):
        return False
    torch = sys.modules["torch"]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a process with threads is forked
        answer = Path(folder, "answer")
        if not (child := os.fork()):
            _in_the_child(launches, wanted, answer)
        if os.waitpid(child, 0)[1] != 0:
            return False
        for tensor, data in zip(wanted, torch.load(answer)):
            marks.whole_storage(tensor, torch.uint8).copy_(data)
            marks.mark(tensor, is_blank=False)
    return True


def _keep_quiet_and_brief() -> None:
    import resource

    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    signal.alarm(DEADLINE_SECONDS)


def _as_an_input(tensor: Any) -> Any:
    if not tensor.is_floating_point():
        return tensor
    torch = sys.modules["torch"]
    data = marks.whole_storage(tensor, tensor.dtype).float()
    if marks.of(tensor).is_blank:
        data = marks.made_up_floats(data.shape)
    data = data if tensor.dtype == torch.bfloat16 else data.to(tensor.dtype)
    return data.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _in_the_child(launches: Sequence[Launch], wanted: Sequence[Any], answer: Path) -> NoReturn:
    try:
        _keep_quiet_and_brief()
        torch, tempfile.tempdir = sys.modules["torch"], str(answer.parent)
        torch.set_num_threads(1)
        records = [launch.record(None) for launch in launches]
        prepared = interpreter.prepare(sys.modules["triton"])
        for launch, record in zip(launches, records):
            tensors = {name: _as_an_input(one) for name, one in launch.tensors.items()}
            interpreter.run_whole(prepared, record, tensors)
        torch.save([marks.whole_storage(one, torch.uint8).clone() for one in wanted], answer)
        os._exit(0)
    finally:
        os._exit(1)
