"""What a dry run gives Triton in place of a compiled kernel."""

from __future__ import annotations

import functools
import importlib
from typing import Any, Callable, Sequence

from ..kernels.launch import passed_to
from ..kernels.record import KernelRecord
from ..protocol import PretendGpu
from .stand_ins import StandIn, always
from .values import guess

LEADING_ARGUMENTS = 6  # of `run`, after the grid: the stream, the function, metadata and hooks


class BadLaunchError(TypeError):
    """A real launcher would refuse this too."""


class _Metadata:
    def __init__(self, build: Build, known: dict[str, Any]) -> None:
        vars(self).update(known, _build=build)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._build.real.metadata, name)


class Build(StandIn):
    """It is compiled for real only if the program asks about the result."""

    function = module = 0
    packed_metadata, n_max_threads = (), 1024
    n_regs, n_spills = property(guess(32)), property(guess(0))
    _init_handles = launch_metadata = always(None)

    def __init__(
        self,
        src: Any,
        options: dict[str, Any],
        record: KernelRecord | str,
        compile: Callable[[], Any],
        launched: Callable[[Build, Sequence[int], Sequence[Any]], None],
    ) -> None:
        """`record` can be the reason why there is none."""
        self.src, self.name, self.record = src, str(getattr(src, "name", src)), record
        self.identity = self.hash = record if isinstance(record, str) else record.identity
        self.metadata = _Metadata(self, {**options, "name": self.name})
        self._compile, self._launched = compile, launched

    @functools.cached_property
    def real(self) -> Any:
        return self._compile()

    @property
    def asm(self) -> Any:
        return self.real.asm

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        self._launched(self, (x, y, z), rest[LEADING_ARGUMENTS:])

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def launch(*args: Any, **_: Any) -> None:
            from ..triton_api import release

            # Triton 3.3 began to take the constants too. From 3.7, its launcher no longer counts.
            kinds = getattr(self.src, "signature", args)
            if len(args) != len(kinds) and release() < (3, 7):
                raise BadLaunchError(f"{self.name} takes {len(kinds)} arguments, not {len(args)}")
            self._launched(self, (*grid, 1, 1)[:3], args)

        return launch

    def by_name(self, args: Sequence[Any]) -> dict[str, Any]:
        return passed_to(self, args) if hasattr(self.src, "fn") else {"arguments": tuple(args)}

    def require_room(self, gpu: PretendGpu) -> None:
        """Raises what a real launch would."""
        from ..kernels.compiling import resources

        for name, needed in resources(self.real, gpu["warp_size"]).items():
            if needed > gpu["limits"][name]:
                triton = importlib.import_module("triton")
                raise triton.OutOfResources(needed, gpu["limits"][name], name)
