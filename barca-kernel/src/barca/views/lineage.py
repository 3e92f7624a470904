"""One node's history: its definitions, its materializations and what they read."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca import reads
from barca.engine.definitions import source_of
from barca.engine.request import Request
from barca.errors import NotFound
from barca.model import Graph, NodeSpec
from barca.records import Result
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
        {"kind": kind, "name": name, **({"version": seen} if kind == reads.PACKAGE else {})}
        for kind, name, seen, _ in found
    ]


def lineage(kernel: Kernel, name: str, paths: Sequence[str] = (), limit: int = 100) -> Json:
    graph, ledger = kernel.graph(paths), kernel.reader
    id, node = find_lineage(ledger, graph, name)
    definitions = [
        {
            "definition_hash": row["definition"],
            "location": row["location"],
            "line": row["line"],
            "source": row["source"],
            "created_at": timestamp(row["created"]),
            "live": False,
        }
        for row in ledger.definitions(id)
    ]
    found: Json = {"id": id, "active": node is not None}
    if node:
        report = kernel.execute(Request(command="status", targets=[id], graph=graph))
        found.update(node_status(report, report.nodes[id]))
        live = {"definition_hash": node.definition, "location": node.location}
        if not definitions or any(definitions[0][field] != value for field, value in live.items()):
            source = source_of(kernel.loader.project(graph), node)
            definitions.insert(0, {**live, "line": node.line, "source": source, "created_at": None})
        definitions[0]["live"] = True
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
        **found,
        "definitions": definitions,
        "materializations": materializations,
        "reads": list(unique.values()),
    }
