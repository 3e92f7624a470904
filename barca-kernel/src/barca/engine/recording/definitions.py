"""Keeps a snapshot of each definition."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from barca.records import HELPER_PARTS, HELPER_SOURCES, RECORDED_GRAPH, Definition

if TYPE_CHECKING:
    from barca.engine.recording.journal import Journal
    from barca.model import Graph, NodeSpec
    from barca.protocols import NodeSource

Sources = Callable[[Sequence["NodeSpec"]], Mapping[str, "NodeSource"]]


def record_definitions(
    graph: Graph, journal: Journal, sources_of: Sources, now: float
) -> list[NodeSpec]:
    """Add a snapshot of each node whose code or place is not its lineage's latest. Returns those."""
    journal.put(RECORDED_GRAPH, "recorded", graph.digest)
    latest = journal.ledger.lineages()
    changed = [n for n in graph.nodes.values() if latest.get(n.id) != (n.definition, n.location)]
    sources, uid, described = sources_of(changed) if changed else {}, time.time_ns(), set()
    for node in changed:
        source, code = sources[node.id], node.code
        place, text = (node.location, node.line, node.kind), source.text.replace("\0", "")
        journal.changes.definitions.append(
            Definition(node.id, uid, node.definition, *place, code.body, code.helpers, text, now)
        )
        if code.helpers not in described:
            described.add(code.helpers)
            helpers = source.helpers()
            parts = {label: part for label, (part, _) in helpers.items()}
            journal.put(HELPER_PARTS, code.helpers, parts)
            for part, helper_text in helpers.values():
                journal.put(HELPER_SOURCES, part, helper_text)
    return changed
