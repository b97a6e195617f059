"""What a dry run knows about a tensor's memory. It is kept on the storage, for all views."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, NamedTuple

MOST_ZEROED = 1 << 14  # bytes


class Marks(NamedTuple):
    is_on_host: bool = False  # All else counts as the GPU's, so that no kernel is passed over.
    is_unknown: bool = False  # A kernel may have written it, or it was not computed.
    is_blank: bool = False  # Unknown, and it holds zeros in place of its data.


def of(tensor: Any) -> Marks:
    try:
        marks: Marks = tensor.untyped_storage().dry_run_marks
    except (AttributeError, RuntimeError):  # It is new, is sparse, or is no tensor.
        return Marks()
    return marks


def is_unknown(tensor: Any) -> bool:
    return of(tensor).is_unknown


def is_left_untouched(tensor: Any) -> bool:
    """Large blank floats are not even zeroed, since memory that is never touched costs nothing."""
    return bool(tensor.is_floating_point() and tensor.untyped_storage().nbytes() > MOST_ZEROED)


def whole_storage(tensor: Any, dtype: Any) -> Any:
    return sys.modules["torch"].ops.aten.empty([0], dtype=dtype).set_(tensor.untyped_storage())


def mark(tensor: Any, **changes: bool) -> Any:
    with contextlib.suppress(RuntimeError):
        tensor.untyped_storage().dry_run_marks = of(tensor)._replace(**changes)
    return tensor
