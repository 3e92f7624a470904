"""The decorators that this process has run, beyond what `barca.nodes` itself keeps."""

from __future__ import annotations

from barca.nodes import DECLARED, SINKS, Declaration

# The declarations of nodes that no import can recreate, by definition hash.
LIVE: dict[str, Declaration] = {}


def forget(file: str) -> None:
    """Drop what a file declared, before it is run again."""
    DECLARED.pop(file, None)
    for key, declared in list(SINKS.items()):
        if getattr(declared.function, "__globals__", {}).get("__file__") == file:
            del SINKS[key]
