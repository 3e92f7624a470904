"""A digest of the code of a node kind that states no version."""

from __future__ import annotations

import inspect
import os
import re
from functools import partial
from types import CodeType, FunctionType

from barca.digests import digest, digest_file
from barca.plugins import PluginEntry
from barca.rules import NodeKind


def code_digest(kind: NodeKind, plugin: PluginEntry) -> str:
    """Of its plugin's files, its classes, and the settings that it was made with."""
    files = [file for file in plugin.stamps if os.path.isfile(file)]
    classes = [cls for cls in type(kind).__mro__ if vars(cls).get("version", "") is None]
    return digest(*map(digest_file, files), _text(classes), _text(vars(kind)))


def _text(value: object, around: tuple[int, ...] = ()) -> str:
    """The same in every process. `around` has the ids of the objects that it was found in."""
    if id(value) in around:
        return "cycle"
    inner = partial(_text, around=(*around, id(value)))
    if isinstance(value, set | frozenset):
        return repr(sorted(map(inner, value)))
    if (parts := _parts(value)) is None:
        return re.sub(r" at 0x[0-9a-f]+>", ">", repr(value))
    return f"{type(value).__name__}({', '.join(map(inner, parts))})"


def _parts(value: object) -> list[object] | None:
    """None for a value that its `repr` describes."""
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple):
        return [*value]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):
        captured = inspect.getclosurevars(value).nonlocals
        return [value.__code__, value.__defaults__, value.__kwdefaults__, captured]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, type):
        try:
            return [inspect.getsource(value)]
        except (OSError, TypeError):  # It was typed at a prompt, or is built in.
            return [value.__qualname__, *filter(inspect.isfunction, vars(value).values())]
    if type(value).__repr__ is object.__repr__:
        return [type(value), object.__getstate__(value)]
    return None
