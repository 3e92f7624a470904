"""Tells a node whose file does not load from one that was deleted."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from barca.files import content_of

if TYPE_CHECKING:
    from barca.model import Graph
    from barca.records import Json

Envelope = Mapping[str, "Json"]


class LoadErrors:
    """The errors of a graph that was loaded tolerantly."""

    def __init__(self, root: str, graph: Graph) -> None:
        self._root, self._origin = root, graph.origin
        self._loaded = {node.file for node in graph.nodes.values()}
        self.text_of = cache(self._read)

    def _read(self, file: str) -> str:
        with suppress(OSError):
            return content_of(os.path.join(self._root, file)).decode(errors="replace")
        return ""

    def of(self, file: str, name: str) -> Envelope | None:
        """What keeps out a node that was in this file, if an error does."""
        errors = self._origin.errors
        if own := [error for error in errors if error.get("file") == file]:
            return next((error for error in own if name in str(error["error"])), own[0])
        source = self._origin.sources.get(file)
        is_pipeline = file in self._origin.files or (source and source.is_pipeline)
        if not errors or not is_pipeline or file in self._loaded:
            return None
        # It imports something that is broken, and the error is placed there.
        named = (error for error in errors if _module(error) in self.text_of(file))
        return next(named, errors[0])


def _module(error: Envelope) -> str:
    return os.path.basename(str(error.get("file")).removesuffix(".py").removesuffix("/__init__"))
