"""Lets a test go on when its `assert` fails on a made-up value, in whatever form that got there.

pytest rewrites the asserts of test files, and so gives us a place to put a `try` around each.
"""

from __future__ import annotations

import ast
import builtins
import sys
from typing import Any

from .flow import depends_on
from .stand_ins import always
from .statements import expects_a_failed_check
from .values import Guesses

NOT_VALUES = ("shape", "size", "ndim", "stride", "dtype", "device", "requires_grad", "isinstance")
GUARD = """
try:
    pass
except (AssertionError, ArithmeticError):
    if not __tritondoctor_goes_on__():
        raise
"""


def _goes_on() -> bool:
    frame, traceback = sys._getframe(1), sys.exc_info()[2]
    if traceback is None or traceback.tb_next or expects_a_failed_check(frame):
        return False  # With `tb_next`, the error is from something that the assert called.
    return depends_on(Guesses.lines.get(frame.f_code, ()), frame, traceback.tb_lineno)


def _is_about_form(node: ast.AST) -> bool:
    """Such a check would fail in a real run too."""
    if isinstance(node, ast.Constant):
        return node.value is None
    return getattr(node, "attr", getattr(node, "id", "")) in NOT_VALUES


class _Guarding(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        if any(map(_is_about_form, ast.walk(node.test))):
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
