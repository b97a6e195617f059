"""Waits for the program to import torch or Triton. Until then, nothing else of ours is loaded."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow the start of every Python process.
if TYPE_CHECKING:
    from typing import Any

WATCHED = (
    "torch",
    "triton.runtime.jit",
    "triton.runtime.autotuner",
    "triton.compiler",
    "triton.compiler.compiler",
    "torch._inductor.runtime.triton_heuristics",
    "torch._dynamo.eval_frame",
    "torch._inductor.compile_fx",
    "_pytest.reports",
)
PRETENDED = (
    *("torch", "torch.nn.attention", "torch.utils._triton", "torch._inductor.compile_fx"),
    *("torch._inductor.runtime.benchmarking", "torch._inductor.utils"),
    *("triton", "triton.profiler", "triton.profiler.viewer"),
    *("numpy", "numpy.testing", "_pytest.reports", "_pytest.assertion.rewrite"),
)


class _Finders(list):  # type: ignore[type-arg]
    """Keeps ours first. pytest puts its own in front, and could then import torch unseen."""

    def insert(self, index: Any, finder: Any) -> None:
        super().insert(index, finder)
        self.sort(key=lambda one: not isinstance(one, _Finder))


class _Finder:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.is_dry = os.path.exists(os.path.join(folder, "dry-run.json"))
        self._asking: set[str] = set()

    def listener(self) -> Any:
        if self.is_dry:
            from ..dry.launches import dry_run_for

            return dry_run_for(self.folder)
        try:
            from .watcher import watcher_for

            return watcher_for(self.folder)
        except Exception:
            return None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in (PRETENDED if self.is_dry else WATCHED) or name in self._asking:
            return None
        self._asking.add(name)  # Some finders ask all the others in their turn.
        try:
            return self._wrapped_spec(name, path, target)
        finally:
            self._asking.discard(name)

    def _wrapped_spec(self, name: str, path: Any, target: Any) -> Any:
        for finder in sys.meta_path:
            find = getattr(finder, "find_spec", None)
            spec = find(name, path, target) if find and not isinstance(finder, _Finder) else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self)
                return spec
        return None


class _Loader:
    def __init__(self, real: Any, finder: _Finder) -> None:
        self._real = real
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        listener = self._finder.listener()  # Before the import, which can itself crash.
        try:
            self._real.exec_module(module)
        except BaseException as error:
            if error.__traceback__:  # The program's traceback stays as it was.
                error.__traceback__ = error.__traceback__.tb_next
            raise
        if listener:
            listener.imported(module)


def install(folder: str) -> None:
    if os.path.exists(listing := os.path.join(folder, "overlay")):
        from .overlay import hide_replaced

        hide_replaced(listing)
    sys.meta_path = _Finders([_Finder(folder), *sys.meta_path])
    with open(os.path.join(folder, "python-started"), "wb") as file:
        file.write(os.fsencode(sys.executable))
