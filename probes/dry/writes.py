"""Which of its tensors a kernel may write to, from its source. The others keep their values."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
import sys
from typing import Any, Collection, Iterable, Iterator, NamedTuple

_STORES = re.compile(r"store|atomic|scatter|shared_to_global")
_TAKES_ANY_CODE = re.compile(r"asm|extern")
_GIVES_DATA = re.compile(r"load|atomic|gather")
_KNOWN_CODE = re.compile(r"triton\b|builtins$")


class _Effects(NamedTuple):
    """Names of parameters."""

    written: Collection[str]
    returned: Collection[str]  # as addresses


_effects: dict[Any, _Effects] = {}  # by function


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _resolved(node: ast.AST, scope: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_resolved(node.value, scope), node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _is_tritons_method(name: str) -> bool:
    language = sys.modules["triton.language"]
    kinds = (language.tensor, language.dtype, getattr(language, "tensor_descriptor", None))
    return any(hasattr(kind, name) for kind in kinds)


class _Kernel:
    def __init__(self, kernel: Any) -> None:
        closure = inspect.getclosurevars(kernel.fn).nonlocals
        self._scope = {**vars(builtins), **kernel.fn.__globals__, **closure}
        self._nodes = list(ast.walk(ast.parse(kernel.src)))
        # For each name, the parameters whose address it may hold.
        self._pointers = {name: {name} for name in kernel.arg_names}
        while self._follow_assignments():
            pass

    def _given_to_a_helper(self, call: ast.Call, effect: str) -> list[ast.expr] | None:
        """The arguments on which it has this effect. None if the call is of no helper."""
        callee = _resolved(call.func, self._scope)
        if not hasattr(callee, "arg_names") or _KNOWN_CODE.match(callee.fn.__module__ or ""):
            return None
        if any(isinstance(one, ast.Starred) for one in call.args):
            return call.args
        given = [*zip(callee.arg_names, call.args), *((k.arg, k.value) for k in call.keywords)]
        return [value for name, value in given if name in getattr(_effects_of(callee), effect)]

    def _held_by(self, nodes: Iterable[ast.AST]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, ast.Name):
                yield from self._pointers.get(node.id, ())
            else:
                yield from self._held_by(self._addresses_in(node))

    def _addresses_in(self, node: ast.AST) -> Iterable[ast.AST]:
        """The parts of an expression whose address its value may hold."""
        if isinstance(node, ast.Compare) or getattr(node, "attr", "") in ("dtype", "type", "shape"):
            return []
        if isinstance(node, ast.Call):
            if (returned := self._given_to_a_helper(node, "returned")) is not None:
                return returned
            if _GIVES_DATA.search(_called(node)):
                return []
        return ast.iter_child_nodes(node)

    def _follow_assignments(self) -> bool:
        """Whether any name was found to hold more."""
        has_grown = False
        for node in self._nodes:
            if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
                held = set(self._held_by([node.value]))
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                for part in (part for target in targets for part in ast.walk(target)):
                    if isinstance(part, ast.Name):
                        has_grown |= not held <= self._pointers.setdefault(part.id, set())
                        self._pointers[part.id] |= held
        return has_grown

    def _targets_of(self, call: ast.Call) -> Iterable[ast.AST]:
        if (written := self._given_to_a_helper(call, "written")) is not None:
            return written
        callee, name = _resolved(call.func, self._scope), _called(call)
        is_known = _KNOWN_CODE.match(str(getattr(callee, "__module__", "")))
        if _TAKES_ANY_CODE.search(name) or not (is_known or _is_tritons_method(name)):
            return ast.iter_child_nodes(call)
        return [call.func, *(call.args[:1] or call.keywords)] if _STORES.search(name) else []

    def effects(self) -> _Effects:
        calls = (node for node in self._nodes if isinstance(node, ast.Call))
        targets = (target for call in calls for target in self._targets_of(call))
        returns = (node for node in self._nodes if isinstance(node, ast.Return))
        return _Effects(set(self._held_by(targets)), set(self._held_by(returns)))


def _effects_of(kernel: Any) -> _Effects:
    if kernel.fn not in _effects:
        _effects[kernel.fn] = _Effects(kernel.arg_names, kernel.arg_names)  # It may call itself.
        _effects[kernel.fn] = _Kernel(kernel).effects()
    return _effects[kernel.fn]


def written_by(kernel: Any) -> set[str]:
    """The names of those parameters. One that goes to code that cannot be read counts too."""
    return set(_effects_of(kernel).written)
