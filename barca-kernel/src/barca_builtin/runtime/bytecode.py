"""Compiles project files by content. Python's own `.pyc` files go by size and whole seconds."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import decode_source
from types import CodeType

from barca.digests import digest_bytes
from barca.files import content_of
from barca.plugins import Cache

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


def warm_up(paths: Sequence[str], cache: str | None) -> Iterator[None]:
    """Get a worker ahead while the coordinator reads the project. It may be stopped at any yield."""
    from importlib import import_module

    for module in "runtime.runtime", "formats", "kinds":
        import_module(f"barca_builtin.{module}")
    for path in paths:
        yield
        with suppress(Exception):  # Importing it will say what is wrong.
            if os.path.getsize(path) > 4096 and b"barca" in (source := content_of(path)):
                compiled(path, source, (), Cache(cache))
