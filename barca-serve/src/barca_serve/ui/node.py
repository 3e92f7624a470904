"""The data of a node's page."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError, NotFound
from barca.records import Result
from barca.runtime.jsonable import jsonable
from barca.views.history import step_entry
from barca.views.lineage import find_lineage, past, snapshots, source_changes
from barca.views.nodes import describe, materialization
from barca_serve.ui.graph import overview

if TYPE_CHECKING:
    from barca.kernel import Kernel
    from barca.model import Graph
    from barca.protocols import Ledger

Json = dict[str, Any]
RECENT_STEPS = 60


def detail(kernel: Kernel, graph: Graph, name: str, results: int) -> Json:
    id, node = find_lineage(kernel.reader, graph, name)
    found = past(kernel, graph, id, results + 1)
    made = found["materializations"]
    if node:
        about = {
            **overview(kernel, graph, [id])["nodes"][0],
            "inputs": describe(node)["inputs"],
            "consumers": graph.consumers[id],
            "tags": jsonable(node.tags),
        }
    else:
        why = "no file that loads defines it any more"
        about = {"id": id, "name": id.rpartition(":")[2], "state": "inactive", "why": why}
    steps = kernel.reader.steps(node=id, limit=RECENT_STEPS)
    return {
        **about,
        **found,
        "active": node is not None,
        "materializations": made[:results],
        "more_materializations": len(made) > results,
        "steps": [step_entry(row) for row in steps],
    }


def changes(kernel: Kernel, graph: Graph, name: str, position: int) -> Json:
    """How one of the node's definitions, counted from the newest, differs from the one before."""
    id, _ = find_lineage(kernel.reader, graph, name)
    pair = snapshots(kernel, graph, id)[position : position + 2]
    return {"changes": source_changes(kernel, graph, id, pair[1], pair[0]) if pair[1:] else []}


def _result(ledger: Ledger, id: str, run_hash: str, content_hash: str) -> Result | None:
    """The one that is named, else the current one, else the newest of any key."""
    if not run_hash:
        return next(iter(ledger.heads([id], [""]) or ledger.materializations(id, limit=1)), None)
    for result in ledger.results(id, [run_hash]):
        if result.digest == content_hash:
            return result
    raise NotFound(f"{id} has no such result", "It may have been removed by `barca gc`.")


def preview(kernel: Kernel, graph: Graph, name: str, run_hash: str, content_hash: str) -> Json:
    """Only a worker opens the value, since loading one may run any code."""
    ledger = kernel.reader
    id, node = find_lineage(ledger, graph, name)
    if not (result := _result(ledger, id, run_hash, content_hash)):
        return {"shape": "none"}
    try:
        context = kernel.context(graph.sources)
        found: Json = kernel.call(context, node, "barca_serve.ui.summary:summarize", result.blob)
    except BarcaError as error:
        found = {"shape": "unavailable", **error.envelope}
    return {**found, "result": materialization(result)}
