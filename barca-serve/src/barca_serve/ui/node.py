"""The data of a node's page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.errors import BarcaError, NotFound
from barca.jobs import Call
from barca.records import Result
from barca_serve.ui.graph import overview
from barca_views import Document
from barca_views.history import step_entry
from barca_views.jsonable import jsonable
from barca_views.lineage import find_lineage, past, snapshots, source_changes
from barca_views.nodes import materialization

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph
    from barca.protocols import Ledger

RECENT_STEPS = 60


def detail(kernel: Kernel, graph: Graph, name: str, results: int) -> Document:
    id, node = find_lineage(kernel.reader, graph, name)
    found = past(kernel, graph, id, results + 1, None)
    made = found["materializations"]
    if node:
        about = {
            **overview(kernel, graph, [id])["nodes"][0],
            "inputs": node.upstreams,
            "consumers": graph.consumers[id],
            "tags": jsonable(node.options.tags),
        }
    else:
        why = "no file that loads defines it any more"
        about = {"id": id, "name": id.rpartition(":")[2], "state": "inactive", "why": why}
    steps = kernel.reader.steps_of_node(id, RECENT_STEPS)
    return {
        **about,
        **found,
        "active": node is not None,
        "materializations": made[:results],
        "more_materializations": len(made) > results,
        "steps": list(map(step_entry, steps)),
    }


def changes(kernel: Kernel, graph: Graph, name: str, position: int) -> Document:
    """How one of the node's definitions, counted from the newest, differs from the one before."""
    id, _ = find_lineage(kernel.reader, graph, name)
    pair = snapshots(kernel, graph, id)[position : position + 2]
    if len(pair) < 2:
        return {"changes": []}
    new, old = pair
    return {"changes": source_changes(kernel, graph, old, new)}


def _result(ledger: Ledger, id: str, run_hash: str, content_hash: str) -> Result | None:
    """The one that is named, else the current one, else the newest of any key."""
    if not run_hash:
        return next(iter(ledger.current([id], [""]) or ledger.history(id, limit=1)), None)
    for result in ledger.results(id, [run_hash]):
        if result.blob.digest == content_hash:
            return result
    raise NotFound(f"{id} has no such result", "It may have been removed by `barca gc`.")


def preview(kernel: Kernel, graph: Graph, name: str, run_hash: str, content_hash: str) -> Document:
    """Only a worker opens the value, since loading one may run any code."""
    ledger = kernel.reader
    id, node = find_lineage(ledger, graph, name)
    if not (result := _result(ledger, id, run_hash, content_hash)):
        return {"shape": "none"}
    try:
        call = Call("barca_serve.ui.summary:summarize", [result.blob])
        found: Document = kernel.call(graph, node, call)
    except BarcaError as error:
        found = {"shape": "unavailable", **error.envelope}
    return {**found, "result": materialization(result)}
