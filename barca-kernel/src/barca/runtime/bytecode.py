"""Compiles project files by content. Python's own `.pyc` files go by size and whole seconds."""

from __future__ import annotations

import ast
import os
from collections.abc import Sequence
from types import CodeType

from barca.cache import Cache
from barca.digests import digest_bytes

_compiled: dict[str, tuple[str, CodeType]] = {}


def compiled(path: str, source: bytes, skipped: Sequence[int], cache: Cache) -> CodeType:
    """The file's code, without the top-level statements that end on the `skipped` lines."""
    version = f"{digest_bytes(source)} {list(skipped)}"
    known = _compiled.get(path) or cache.load(f"bytecode {path}")
    if not known or known[0] != version:
        tree: bytes | ast.Module = source
        if skipped:
            tree = ast.parse(source, path)
            tree.body = [
                statement for statement in tree.body if statement.end_lineno not in skipped
            ]
        known = version, compile(tree, path, "exec", dont_inherit=True)
        if len(source) > 4096 and cache.folder and os.path.isdir(cache.folder):
            cache.save(f"bytecode {path}", known)
    _compiled[path] = known
    return known[1]
