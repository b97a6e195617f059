"""Reads the program's source around a running line: is it a check, and who would catch an error?"""

from __future__ import annotations

import ast
import functools
import linecache
import re
from types import FrameType
from typing import Iterator, Literal

from ..system import PROBES_FOLDER
from .flow import parsed

Catcher = Literal["handler", "test"]  # A test expects the error, as with pytest.raises.

_GIVES_UP = re.compile(r"\b(exit|fail\w*)\(")
_TRITONS_ERRORS = re.compile(r"OutOfResources|Compil\w+(Error|Failure)|PTXASError|TritonError")
_ANY_ERROR = re.compile(r"\b(Base)?Exception\b")
# These catch everything in order to report it.
_RUNNERS = (
    *("torch", "_pytest", "pluggy", "xdist", "execnet", "unittest", "hypothesis"),
    *("threading", "concurrent", "multiprocessing", "asyncio", "IPython", "ipykernel"),
)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def is_the_programs(frame: FrameType) -> bool:
    is_ours = frame.f_code.co_filename.startswith(PROBES_FOLDER)
    return package_of(frame) not in _RUNNERS and not is_ours


@functools.lru_cache(maxsize=None)
def _statements(file: str) -> list[ast.stmt]:
    """Those that can be a check, or can catch an error."""
    kinds = (ast.Assert, ast.If, ast.Try, ast.With)
    return [node for node in ast.walk(parsed(file)) if isinstance(node, kinds)]


def _spans(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr, line: int) -> bool:
    return first.lineno <= line <= (last.end_lineno or 0)


def _text(file: str, node: ast.stmt | ast.expr) -> str:
    return "".join(linecache.getlines(file)[node.lineno - 1 : node.end_lineno])


def _to_be(outcome: bool, test: ast.expr) -> bool | None:
    """What each comparison in `test` must give, so that the whole of it has this outcome."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _to_be(not outcome, test.operand)
    if isinstance(test, ast.BoolOp):
        wanted = {_to_be(outcome, part) for part in test.values}
        return wanted.pop() if len(wanted) == 1 else None
    return outcome


@functools.lru_cache(maxsize=None)
def _passing_answer(file: str, line: int) -> bool | None:
    for node in _statements(file):
        if isinstance(node, ast.Assert) and _spans(node, node.test, line):
            return _to_be(True, node.test)
        if isinstance(node, ast.If) and _spans(node, node.test, line):
            for outcome, other_branch in ((False, node.body), (True, node.orelse)):
                last = other_branch[-1] if other_branch else None
                is_exit = isinstance(last, ast.Expr) and _GIVES_UP.search(_text(file, last))
                if is_exit or isinstance(last, ast.Raise):
                    return _to_be(outcome, node.test)
    return None


def passing_answer(frame: FrameType) -> bool | None:
    """If this line is an `assert`, or an `if` that gives up: the answer that gets past it."""
    if package_of(frame) == "torch":
        return None
    return _passing_answer(frame.f_code.co_filename, frame.f_lineno)


def _contexts(file: str, line: int) -> Iterator[str]:
    """The source of each `with` item that is in force on this line."""
    for node in _statements(file):
        if isinstance(node, ast.With) and _spans(node.body[0], node.body[-1], line):
            yield from (_text(file, item.context_expr) for item in node.items)


def expects_a_failed_check(frame: FrameType) -> bool:
    while frame.f_back and package_of(frame) == "torch":
        frame = frame.f_back
    contexts = _contexts(frame.f_code.co_filename, frame.f_lineno)
    return any("raises" in text.lower() and "AssertionError" in text for text in contexts)


def _catchers(file: str, line: int) -> Iterator[Catcher]:
    for node in _statements(file):
        if isinstance(node, ast.Try) and _spans(node.body[0], node.body[-1], line):
            for handler in node.handlers:
                names = _text(file, handler.type) if handler.type else "Exception"
                goes_on = not isinstance(handler.body[-1], ast.Raise)
                if _TRITONS_ERRORS.search(names) or (_ANY_ERROR.search(names) and goes_on):
                    yield "handler"
    for text in _contexts(file, line):
        if _TRITONS_ERRORS.search(text) or _ANY_ERROR.search(text):
            yield "test" if "raises" in text.lower() else "handler"


@functools.lru_cache(maxsize=None)
def _catcher(file: str, line: int) -> Catcher | None:
    return next(_catchers(file, line), None)


def catcher_of_tritons_errors(frame: FrameType | None) -> Catcher | None:
    """The nearest of the callers that would catch one."""
    while frame is not None:
        if is_the_programs(frame) and (found := _catcher(frame.f_code.co_filename, frame.f_lineno)):
            return found
        frame = frame.f_back
    return None
