"""Finds the files and folders that a value names, as a path or as text, at any depth."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from barca.reads import Files

_LONGEST_PATH = 4096
_PLAIN = frozenset({int, float, bool, type(None), complex})
_TEXT_COLUMNS = "object", "str", "String", "large_string", "<U", "category", "Object"


def paths_named(value: Any, written: Collection[str], files: Files) -> set[str]:
    """Those that are among `written`, hold some of them, or are a pattern that may match some."""
    wanted = set(written)
    for name in written:
        while (name := os.path.dirname(name)) and name not in wanted:
            wanted.add(name)
    last_parts = set(map(os.path.basename, wanted))
    named = set()
    for text in texts_in(value):
        last = text.rstrip(os.sep).rpartition(os.sep)[2]
        is_pattern = "*" in last and last != "*" * len(text)
        if (last in last_parts or is_pattern) and len(text) < _LONGEST_PATH:
            name = files.name(os.path.normpath(files.path(text.removeprefix("file://"))))
            if name in wanted or is_pattern:
                named.add(name)
    return named


def texts_in(value: Any) -> Iterator[str]:
    pending, seen = [value], {}
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif type(item) in _PLAIN or id(item) in seen:
            continue
        elif isinstance(item, os.PathLike):
            yield os.fsdecode(item)
        else:
            seen[id(item)] = item  # Held, so that nothing else gets its id.
            pending += _parts(item)


def _parts(item: Any) -> list[Any]:
    if isinstance(item, Mapping):
        return [*item.keys(), *item.values()]
    if isinstance(item, list | tuple | set | frozenset):
        return list(item)
    if isinstance(item, type | ModuleType | FunctionType | bytes):
        return []
    if type(item).__module__.partition(".")[0] in ("numpy", "pandas", "polars", "pyarrow"):
        return _cells(item)
    import gc

    return gc.get_referents(item)  # Its attributes and slots, without running any of its code.


def _cells(item: Any) -> list[Any]:
    """The columns of a table, or the cells of a column or an array that can hold text."""
    if type(item).__name__ in ("DataFrame", "Table", "RecordBatch"):
        if hasattr(item, "items"):
            return [column for _, column in item.items()]
        return list(item.get_columns() if hasattr(item, "get_columns") else item.columns)
    kind = getattr(item, "dtype", getattr(item, "type", ""))
    if not str(kind).startswith(_TEXT_COLUMNS):
        return []
    listed = (getattr(item, name, None) for name in ("tolist", "to_list", "to_pylist"))
    return [next(filter(None, listed), list)()]
