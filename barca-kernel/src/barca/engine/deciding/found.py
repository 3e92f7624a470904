"""Orders the nodes of a run by what earlier runs have found them to read and write."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barca.engine.progress import Node

_HEAVIEST = 1 << 30  # A step that is heavier than the whole capacity runs alone.


def add_found_dependencies(
    nodes: Mapping[str, Node], found: Iterable[str], narrowed: Collection[str] = ()
) -> None:
    """`found` are the keys of `FOUND_DEPENDENCIES`. A reader only waits, and is given nothing."""
    for pair in found:
        reader, writer = map(nodes.get, pair.split("\n"))
        if reader and reader is writer:
            options = reader.spec.options._replace(weight=_HEAVIEST)
            reader.spec = reader.spec._replace(options=options)
        elif reader and writer and reader not in writer.consumers and not _leads_to(reader, writer):
            if writer.spec.id in narrowed and reader.spec.id not in narrowed:
                continue  # The narrowed nodes all wait for whatever gives any of them its keys.
            writer.consumers.append(reader)
            reader.waiting += 1


def _leads_to(start: Node, goal: Node) -> bool:
    pending, seen = [start], {start}
    for node in pending:
        fresh = {*node.consumers, *node.keyed_consumers} - seen
        seen |= fresh
        pending += fresh
    return goal in seen
