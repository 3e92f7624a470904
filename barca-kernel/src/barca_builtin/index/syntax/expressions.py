"""Decorator arguments and constants as plain tuples, so that they can be cached and evaluated."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

UNKNOWN = ("unknown",)
_SEQUENCES = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set"}
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}  # As `operator` names them.


def chain_of(node: ast.AST) -> str:
    """`a.b.c` for that expression, or "" if it is anything but names and attributes."""
    if type(node) is ast.Name:
        return node.id
    if type(node) is ast.Attribute and (base := chain_of(node.value)):
        return f"{base}.{node.attr}"
    return ""


def encode(node: ast.AST | None, special: Callable[[str, ast.Call], Any] | None = None) -> Any:
    """Calls are kept only if `special` is given, which may also encode one in its own way."""
    if type(node) is ast.Constant:
        return "constant", node.value
    if type(node) is ast.Dict:
        pairs = zip(node.keys, node.values, strict=True)
        return "dict", [(encode(key, special), encode(value, special)) for key, value in pairs]
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return _SEQUENCES[type(node)], [encode(item, special) for item in node.elts]
    if type(node) is ast.Call and special and (callee := chain_of(node.func)):
        return special(callee, node) or (
            "call",
            callee,
            [encode(argument, special) for argument in node.args],
            [(word.arg, encode(word.value, special), word.lineno) for word in node.keywords],
        )
    if type(node) is ast.BinOp and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)], encode(node.left, special), encode(node.right, special)
    if type(node) is ast.UnaryOp and type(node.op) is ast.USub:
        number = node.operand.value if type(node.operand) is ast.Constant else None
        return ("constant", -number) if isinstance(number, int | float) else UNKNOWN
    return ("name", name) if node and (name := chain_of(node)) else UNKNOWN


def is_flat(expression: Any) -> bool:
    """Whether it is a list or dict of constants, which nothing can change by looking inside."""
    form, items = (*(expression or UNKNOWN), ())[:2]
    values = [value for _, value in items] if form == "dict" else items
    return form in ("dict", "list") and all(value[0] == "constant" for value in values)
