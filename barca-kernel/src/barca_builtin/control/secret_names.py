"""Finds the variables that a project's source asks `barca.secret` for, without running it."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence


def secret_names(sources: Sequence[bytes]) -> list[str]:
    """Each is written in the call, or is the text of a constant in any of the files."""
    asked = [name for source in sources if b"secret" in source for name in _arguments(source)]
    names = {str(name.value) for name in asked if isinstance(name, ast.Constant)}
    for constant in (name for name in asked if isinstance(name, ast.Name | ast.Attribute)):
        word = re.escape(ast.unparse(constant).rpartition(".")[2])
        assignment = re.compile(rf"""^{word} *(?::[^=\n]+)?= *["'](\w+)["']""".encode(), re.M)
        names |= {found.decode() for source in sources for found in assignment.findall(source)}
    return sorted(names)


def _arguments(source: bytes) -> Iterator[ast.expr]:
    try:
        with warnings.catch_warnings(action="ignore"):
            parts = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # Indexing says what is wrong with it.
        return
    spellings = {"secret", "barca.secret"}
    for alias in (part for part in parts if isinstance(part, ast.alias) and part.asname):
        if alias.name in ("secret", "barca"):
            spellings.add(f"{alias.asname}{'.secret' * (alias.name == 'barca')}")
    for call in (part for part in parts if isinstance(part, ast.Call)):
        if _spelling(call.func) in spellings:
            yield from [*call.args, *(keyword.value for keyword in call.keywords)]


def _spelling(function: ast.expr) -> str:
    match function:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(module), name):
            return f"{module}.{name}"
    return ""
