"""Recognises the one way to memoise by hand that is sure to give what `functools.cache` would."""

from __future__ import annotations

import ast
import inspect
from functools import cache
from textwrap import dedent
from types import CodeType

from barca.observe import untracked


@cache
def variable_filled_by(code: CodeType) -> str | None:
    """The `NAME` of a function with no parameters: `if NAME is None: ...`, and `return NAME`."""
    try:
        with untracked():
            [definition] = ast.parse(dedent(inspect.getsource(code))).body
    except (OSError, SyntaxError, ValueError):
        return None
    if not isinstance(definition, ast.FunctionDef) or ast.unparse(definition.args):
        return None
    body = definition.body[bool(ast.get_docstring(definition)) :]
    match [statement for statement in body if not isinstance(statement, ast.Global)]:
        case [ast.If(test=test, orelse=[]) as filling, ast.Return(value=ast.Name(id=name))]:
            returns = any(isinstance(part, ast.Return) for part in ast.walk(filling))
            return name if ast.unparse(test) == f"{name} is None" and not returns else None
    return None
