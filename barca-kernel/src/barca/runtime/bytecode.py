"""Compiles project files by content. Python's own `.pyc` files go by size and whole seconds."""

from __future__ import annotations

import ast
import os
from collections.abc import Sequence
from importlib.util import decode_source
from types import CodeType

from barca.cache import Cache
from barca.digests import digest_bytes

_compiled: dict[str, tuple[str, CodeType]] = {}


def compiled(path: str, source: bytes, skipped: Sequence[int], cache: Cache) -> CodeType:
    """The file's code, without the top-level statements that end on the `skipped` lines."""
    version = f"{digest_bytes(source)} {list(skipped)}"
    known = _compiled.get(path) or cache.load(f"bytecode {path}")
    if not known or known[0] != version:
        text = _without(source, path, skipped) if skipped else source
        known = version, compile(text, path, "exec", dont_inherit=True)
        if len(source) > 4096 and cache.folder and os.path.isdir(cache.folder):
            cache.save(f"bytecode {path}", known)
    _compiled[path] = known
    return known[1]


def _without(source: bytes, path: str, skipped: Sequence[int]) -> str:
    """Every other statement keeps its place. Python cannot compile a deep tree, only deep text."""
    text = decode_source(source)
    lines = [line.encode() for line in text.split("\n")]
    for statement in reversed(ast.parse(text, path).body):
        if (last := statement.end_lineno) and last in skipped:
            first = statement.lineno
            before, after = lines[first - 1][: statement.col_offset], lines[last - 1]
            empty = (
                before + b"(" + b"\n" * (last - first) + b")" + after[statement.end_col_offset :]
            )
            lines[first - 1 : last] = empty.split(b"\n")
    return b"\n".join(lines).decode()
