"""Lets a test go on when its `assert` fails on a made-up value, in whatever form that got there.

pytest rewrites the asserts of test files, and so gives us a place to put a `try` around each.
"""

from __future__ import annotations

import ast
import builtins
import re
import sys
import traceback
from typing import Any

from .stand_ins import always
from .statements import expects_a_failed_check, package_of
from .values import Guesses

NOT_VALUES = ("shape", "size", "ndim", "stride", "dtype", "device", "requires_grad", "isinstance")
UNITTESTS = re.compile(r"assert(?!Raises|Is)[A-Z]")
GUARD = """
try:
    pass
except (AssertionError, ArithmeticError):
    if not __tritondoctor_goes_on__():
        raise
"""


def _goes_on() -> bool:
    (frame, line), *called = traceback.walk_tb(sys.exc_info()[2])
    if any(package_of(one) != "unittest" for one, _ in called) or expects_a_failed_check(frame):
        return False
    return Guesses.reach(frame, line)


def _is_about_form(node: ast.AST) -> bool:
    """Such a check would fail in a real run too."""
    if isinstance(node, ast.Constant):
        return node.value is None
    return getattr(node, "attr", getattr(node, "id", "")) in NOT_VALUES


class _Guarding(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return self._guarded(node, node.test)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        method = getattr(getattr(node.value, "func", None), "attr", "")
        return self._guarded(node, node.value) if UNITTESTS.match(method) else node

    def _guarded(self, node: ast.stmt, check: ast.expr) -> ast.stmt:
        if any(map(_is_about_form, ast.walk(check))):
            return node
        guard: Any = ast.parse(GUARD).body[0]
        for part in ast.walk(guard):
            ast.copy_location(part, node)
        guard.body = [node]
        return guard  # type: ignore[no-any-return]


def go_on_past_values(rewrite: Any) -> None:
    if not {"rewrite_asserts", "_read_pyc", "_write_pyc"} <= vars(rewrite).keys():
        return
    real = rewrite.rewrite_asserts
    rewrite.rewrite_asserts = lambda tree, *rest: real(_Guarding().visit(tree), *rest)
    # Our version of a test must never be kept for a real run.
    rewrite._read_pyc = rewrite._write_pyc = always(None)
    vars(builtins)["__tritondoctor_goes_on__"] = _goes_on
