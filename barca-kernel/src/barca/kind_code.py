"""A digest of the code of a node kind that states no version."""

from __future__ import annotations

import inspect
import marshal
import os

from barca.digests import digest, digest_bytes, digest_file
from barca.plugins import PluginEntry
from barca.rules import NodeKind


def code_digest(kind: NodeKind, plugin: PluginEntry) -> str:
    """Of its plugin's files, its classes, and the plain settings that it was made with."""
    files = [file for file in plugin.stamps if os.path.isfile(file)]
    classes = [cls for cls in type(kind).__mro__ if vars(cls).get("version", "") is None]
    plain = (str, int, float, bool, tuple, list, dict, type(None))
    settings = {name: value for name, value in vars(kind).items() if isinstance(value, plain)}
    return digest(*map(digest_file, files), *map(_class_text, classes), repr(settings))


def _class_text(cls: type) -> str:
    try:
        return inspect.getsource(cls)
    except (OSError, TypeError):  # It was typed at a prompt.
        members = vars(cls).values()
        codes = [member.__code__ for member in members if inspect.isfunction(member)]
        return cls.__qualname__ + digest_bytes(marshal.dumps(codes))
