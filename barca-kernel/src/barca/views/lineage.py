"""One node's history: its definitions, its materializations and what they read."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca import reads
from barca.engine.definitions import helpers_of, source_of
from barca.engine.request import Request
from barca.errors import NotFound
from barca.model import Graph, NodeSpec
from barca.records import Result
from barca.searches import shown
from barca.views.nodes import materialization, node_status
from barca.views.outcome import Json
from barca.views.times import timestamp

if TYPE_CHECKING:
    from barca.kernel import Kernel
    from barca.protocols import Ledger


def find_lineage(ledger: Ledger, graph: Graph, name: str) -> tuple[str, NodeSpec | None]:
    """The id that a name stands for, and the live node if there is one."""
    try:
        node = graph.find(name)
    except NotFound:
        ids = [id for id in ledger.lineages() if name in (id, id.rpartition(":")[2])]
        if len(ids) != 1 and name not in ids:
            raise
        return name if name in ids else ids[0], None
    return node.id, node


def inactive(ledger: Ledger, graph: Graph) -> list[Json]:
    """The lineages that no file of the project defines any more."""
    found = ledger.lineages().items()
    return [{"id": id, "location": place} for id, (_, place) in found if id not in graph.nodes]


def observed(result: Result) -> list[Json]:
    """A variable's fingerprint is left out, although it is salted."""
    found = json.loads(result.reads or "[]")
    return [
        {"kind": kind, "name": shown(name), **({"version": seen} if kind == reads.PACKAGE else {})}
        for kind, name, seen, _ in found
    ]


def snapshots(kernel: Kernel, graph: Graph, id: str) -> list[Json]:
    """Newest first. A live definition that no run has recorded yet has no `created`."""
    rows = kernel.reader.definitions(id)
    node = graph.nodes.get(id)
    recorded = rows and (rows[0]["definition"], rows[0]["location"])
    if node and recorded != (node.definition, node.location):
        source = source_of(kernel.loader.project(graph), node)
        place = {"location": node.location, "line": node.line}
        rows.insert(0, {"definition": node.definition, **place, "source": source, "created": None})
    return rows


def _sources(kernel: Kernel, graph: Graph, id: str, snapshot: Json) -> dict[str, str]:
    """The function's source under "", and each helper's under its label."""
    if snapshot["created"] is None:
        live = helpers_of(kernel.loader.project(graph), graph.nodes[id])
        helpers = {label: source for label, (_, source) in live.items()}
    else:
        ledger, name = kernel.reader, snapshot["helpers"]
        parts = ledger.notes("parts", [name]).get(name, {})
        sources = ledger.notes("source", list(parts.values()))
        helpers = {label: sources.get(part, "") for label, part in parts.items()}
    return {"": snapshot["source"], **helpers}


def source_changes(kernel: Kernel, graph: Graph, id: str, old: Json, new: Json) -> list[Json]:
    """How two `snapshots` differ: a unified diff of the function, then one of each helper."""
    from difflib import unified_diff

    before, after = _sources(kernel, graph, id, old), _sources(kernel, graph, id, new)
    changes = []
    for label in sorted({*before, *after}):
        was, now = before.get(label, "").splitlines(), after.get(label, "").splitlines()
        if lines := list(unified_diff(was, now, lineterm=""))[2:]:
            change = "changed" if was and now else "added" if now else "removed"
            name = label or new["location"]
            changes.append({"name": name, "change": change, "diff": "\n".join(lines)})
    return changes


def lineage(kernel: Kernel, name: str, paths: Sequence[str] = (), limit: int = 100) -> Json:
    graph = kernel.graph(paths)
    id, node = find_lineage(kernel.reader, graph, name)
    found: Json = {"id": id, "active": node is not None}
    if node:
        report = kernel.execute(Request(command="status", targets=[id], graph=graph))
        found.update(node_status(report, report.nodes[id]))
    return {**found, **past(kernel, graph, id, limit)}


def past(kernel: Kernel, graph: Graph, id: str, limit: int) -> Json:
    """The part of `lineage` that is on record, and so needs no look at the node's state."""
    ledger = kernel.reader
    definitions = [
        {
            "definition_hash": row["definition"],
            "location": row["location"],
            "line": row["line"],
            "source": row["source"],
            "created_at": timestamp(row["created"]),
            "live": False,
        }
        for row in snapshots(kernel, graph, id)
    ]
    if node := graph.nodes.get(id):
        definitions[0].update(live=True, line=node.line)
    results = ledger.materializations(id, limit=limit)
    heads = {(head.key, head.uid) for head in ledger.heads([id], list({r.key for r in results}))}
    materializations = [
        {
            **materialization(result),
            "definition_hash": result.definition,
            "current": (result.key, result.uid) in heads,
            "reads": observed(result),
        }
        for result in results
    ]
    current = (read for entry in materializations if entry["current"] for read in entry["reads"])
    unique = {(read["kind"], read["name"]): read for read in current}
    return {
        "definitions": definitions,
        "materializations": materializations,
        "reads": list(unique.values()),
    }
