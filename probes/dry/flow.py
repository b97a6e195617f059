"""Follows a value through the names of one function of the program, by its source."""

from __future__ import annotations

import ast
import functools
import linecache
import re
from types import CodeType, FrameType
from typing import Collection, Iterator, NamedTuple

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_HARMLESS = ("print", "abs", "min", "max", "sum", "len", "int", "float", "round")  # only look
_ADDS = ("append", "extend", "update")
_CHECKS = re.compile(r"print|assert")


class _Step(NamedTuple):
    """A statement, or the head of one that has a body."""

    statement: ast.stmt
    lines: range
    reads: set[str]
    changes: set[str]  # for a head, also all that its body changes


def _root(node: ast.AST) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _names_in(*nodes: ast.AST) -> set[str]:
    names = (one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Name))
    return {one.id for one in names if isinstance(one.ctx, ast.Load)}


def _changed_in(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        is_assigned = isinstance(getattr(node, "ctx", None), ast.Store)
        if is_assigned or getattr(node, "attr", "") in _ADDS:
            yield _root(node)


def _steps_in(parent: ast.AST) -> Iterator[_Step]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, SCOPES):  # It can read our names whenever it is called.
            yield _Step(node, range(0), _names_in(node), {node.name})
            continue
        if isinstance(node, ast.stmt):
            head = [one for one in ast.iter_child_nodes(node) if isinstance(one, ast.expr)]
            last = max((one.end_lineno or 0 for one in head), default=0)
            lines = range(node.lineno, last + 1)
            yield _Step(node, lines, _names_in(*head), set(_changed_in(node)))
        yield from _steps_in(node)


@functools.lru_cache(maxsize=None)
def parsed(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _steps(code: CodeType, file: str) -> list[_Step]:
    if code.co_name == "<module>":
        return list(_steps_in(parsed(file)))
    for node in (one for one in ast.walk(parsed(file)) if isinstance(one, SCOPES)):
        first_line = min(one.lineno for one in (node, *node.decorator_list))
        if (node.name, first_line) == (code.co_name, code.co_firstlineno):
            return list(_steps_in(node))
    return []


@functools.lru_cache(maxsize=None)
def _reached_from(lines: frozenset[int], code: CodeType, file: str) -> list[_Step]:
    """The steps on these lines, and those that read what they give.

    Code objects of two files can be equal, so the cache needs the file too.
    """
    steps = _steps(code, file)
    reached = [step for step in steps if any(line in step.lines for line in lines)]
    for step in reached:
        reached += [one for one in steps if one.reads & step.changes and one not in reached]
    return reached


def depends_on(lines: Collection[int], frame: FrameType, line: int) -> bool:
    reached = _reached_from(frozenset(lines), frame.f_code, frame.f_code.co_filename)
    return any(line in step.lines for step in reached)


def _passes_nothing_on(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and _root(node.func) not in _HARMLESS:
        return isinstance(node.func, ast.Attribute) and not (node.args or node.keywords)
    return all(map(_passes_nothing_on, ast.iter_child_nodes(node)))


def _only_looks(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        branches = statement.body + statement.orelse
        return _passes_nothing_on(statement.test) and all(map(_only_looks, branches))
    if isinstance(statement, ast.Assign):
        is_local = all(isinstance(target, ast.Name) for target in statement.targets)
        return is_local and _passes_nothing_on(statement.value)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return bool(_CHECKS.search(ast.dump(statement.value.func)))
    return isinstance(statement, (ast.Assert, ast.Raise))


def is_only_checked(frame: FrameType) -> bool:
    """Whether the value that this line reads goes nowhere but into checks and prints."""
    reached = _reached_from(frozenset([frame.f_lineno]), frame.f_code, frame.f_code.co_filename)
    return bool(reached) and all(_only_looks(step.statement) for step in reached)
