"""Which of its tensors a kernel may write to, from its source. The others keep their values."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
import sys
from typing import Any, Dict, Iterator, Set

Pointers = Dict[str, Set[str]]  # for each name, the parameters whose address it may hold

_STORES = re.compile(r"store|atomic|scatter|reduce_add|shared_to_global")
_GIVES_DATA = re.compile(r"load|atomic|gather")
_TAKES_ANY_CODE = re.compile(r"asm|extern")
_written: dict[Any, frozenset[str]] = {}  # by function


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _resolved(node: ast.AST, scope: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_resolved(node.value, scope), node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _is_a_helper(callee: Any) -> bool:
    return hasattr(callee, "arg_names") and not callee.fn.__module__.startswith("triton.")


def _is_tritons_method(name: str) -> bool:
    language = sys.modules["triton.language"]
    kinds = (language.tensor, language.dtype, getattr(language, "tensor_descriptor", None))
    return any(hasattr(kind, name) for kind in kinds)


class _Kernel:
    def __init__(self, kernel: Any) -> None:
        closure = inspect.getclosurevars(kernel.fn).nonlocals
        self._scope = {**vars(builtins), **kernel.fn.__globals__, **closure}
        self._nodes = list(ast.walk(ast.parse(kernel.src)))
        self._pointers: Pointers = {name: {name} for name in kernel.arg_names}
        while self._follow_assignments():
            pass

    def _held_by(self, node: ast.AST) -> set[str]:
        if isinstance(node, ast.Name):
            return self._pointers.get(node.id, set())
        if isinstance(node, ast.Attribute) and node.attr in ("dtype", "type", "shape"):
            return set()
        if isinstance(node, ast.Call) and self._gives_data(node):
            return set()
        return {name for child in ast.iter_child_nodes(node) for name in self._held_by(child)}

    def _gives_data(self, call: ast.Call) -> bool:
        callee = _resolved(call.func, self._scope)
        return bool(_GIVES_DATA.search(_called(call))) and not _is_a_helper(callee)

    def _follow_assignments(self) -> bool:
        """Whether any name was found to hold more."""
        has_grown = False
        for node in self._nodes:
            if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
                held = self._held_by(node.value)
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                for part in (part for target in targets for part in ast.walk(target)):
                    if isinstance(part, ast.Name):
                        has_grown |= not held <= self._pointers.setdefault(part.id, set())
                        self._pointers[part.id] |= held
        return has_grown

    def _targets_of(self, call: ast.Call) -> Iterator[ast.AST]:
        callee, name = _resolved(call.func, self._scope), _called(call)
        is_a_method = callee is None and _is_tritons_method(name)
        is_known = str(getattr(callee, "__module__", "")).partition(".")[0] in (
            "triton",
            "builtins",
        )
        if _is_a_helper(callee) and not any(isinstance(one, ast.Starred) for one in call.args):
            given = dict(zip(callee.arg_names, call.args))
            given.update((one.arg, one.value) for one in call.keywords)
            yield from (given[one] for one in written_by(callee) & given.keys())
        elif _TAKES_ANY_CODE.search(name) or not (is_known or is_a_method):
            yield from ast.iter_child_nodes(call)
        elif _STORES.search(name):
            yield from (call.func, *(call.args[:1] or call.keywords))

    def written(self) -> Iterator[str]:
        for call in (node for node in self._nodes if isinstance(node, ast.Call)):
            for target in self._targets_of(call):
                yield from self._held_by(target)


def written_by(kernel: Any) -> frozenset[str]:
    """The names of those parameters. One that goes to code that cannot be read counts too."""
    if kernel.fn not in _written:
        _written[kernel.fn] = frozenset(kernel.arg_names)  # for a kernel that calls itself
        _written[kernel.fn] = frozenset(_Kernel(kernel).written())
    return _written[kernel.fn]
