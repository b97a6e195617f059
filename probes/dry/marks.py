"""What a dry run knows about a tensor's memory. It is kept on the storage, for all views."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, NamedTuple

MOST_ZEROED, MOST_ZEROED_INTEGERS = 1 << 14, 1 << 26  # bytes


class Marks(NamedTuple):
    is_on_host: bool = False  # All else counts as the GPU's, so that no kernel is passed over.
    is_placeless: bool = False  # torch made it for itself, so it goes with any other tensor.
    is_pinned: bool = False
    is_unknown: bool = False  # A kernel may have written it, or it was not computed.
    is_blank: bool = False  # Unknown, and it holds zeros or stale values in place of its data.


def of(tensor: Any) -> Marks:
    try:
        marks: Marks = tensor.untyped_storage().dry_run_marks
    except (AttributeError, RuntimeError, ValueError):  # It is new, sparse, lazy or no tensor.
        return Marks()
    return marks


def is_unknown(tensor: Any) -> bool:
    return of(tensor).is_unknown


def place_of_a_result(inputs: list[Marks]) -> dict[str, bool]:
    placed = [one for one in inputs if not one.is_placeless]
    is_on_host = bool(placed) and all(one.is_on_host for one in placed)
    return {"is_on_host": is_on_host, "is_placeless": not placed}


def is_left_untouched(tensor: Any) -> bool:
    """Large blank tensors are not even zeroed, since memory that is never touched costs nothing."""
    limit = MOST_ZEROED if tensor.is_floating_point() else MOST_ZEROED_INTEGERS
    return bool(tensor.untyped_storage().nbytes() > limit)


def whole_storage(tensor: Any, dtype: Any) -> Any:
    return sys.modules["torch"].ops.aten.empty([0], dtype=dtype).set_(tensor.untyped_storage())


def made_up_floats(shape: Any) -> Any:
    """Random, so that a choice among them is a likely one, and the same in each run."""
    torch = sys.modules["torch"]
    return torch.ops.aten.rand(shape, generator=torch._C.Generator().manual_seed(0))


def mark(tensor: Any, **changes: bool) -> Any:
    with contextlib.suppress(RuntimeError, ValueError):
        tensor.untyped_storage().dry_run_marks = of(tensor)._replace(**changes)
    return tensor
