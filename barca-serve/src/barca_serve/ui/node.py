"""The data of a node's page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.errors import NotFound
from barca.records import Result, StepStatus
from barca.tuples import NamedTuple
from barca_serve.ui.cards import cards_of
from barca_views import Document, previews
from barca_views.jsonable import jsonable
from barca_views.lineage import find_lineage, past, snapshots, source_changes
from barca_views.nodes import materialization

if TYPE_CHECKING:
    from barca.model import Graph, NodeSpec
    from barca_serve.service import Service

_STEPS_SEARCHED = 20  # For the last one that succeeded.


class ResultName(NamedTuple):
    """How a page names one of a node's results: by these fields of its `materialization`."""

    run_hash: str
    content_hash: str
    run_id: str


def find(service: Service, graph: Graph, name: str) -> tuple[str, NodeSpec | None]:
    """The id that a name stands for, and the node if it loads."""
    if name not in graph.nodes and (unloaded := service.source.unloaded_named(name)):
        return unloaded.spec.id, None
    return find_lineage(service.kernel.reader, graph, name)


def detail(service: Service, graph: Graph, name: str, results: int) -> Document:
    kernel, (id, node), report = service.kernel, find(service, graph, name), None
    if node:
        cards, _, report = cards_of(service, graph, [node])
        tags = jsonable(node.options.tags)
        about = {**cards[id], "consumers": graph.consumers[id], "tags": tags}
    elif unloaded := service.source.unloaded.get(id):
        about = unloaded.status
    else:
        why = "no file that loads defines it any more"
        about = {"id": id, "name": id.rpartition(":")[2], "state": "inactive", "why": why}
    found = past(kernel, graph, id, results + 1, report.nodes[id] if report else None)
    made, steps = found["materializations"], kernel.reader.steps_of_node(id, _STEPS_SEARCHED)
    if not node:  # Nothing serves it, so it shows what it last had.
        about["last_materialization"] = next((each for each in made if each["current"]), None)
    return {
        **about,
        **found,
        "active": node is not None,
        "materializations": made[:results],
        "more_materializations": len(made) > results,
        "last_took": next((step.elapsed for step in steps if step.status is StepStatus.RAN), None),
    }


def changes(service: Service, graph: Graph, name: str, position: int) -> Document:
    """How one of the node's definitions, counted from the newest, differs from the one before."""
    id, _ = find(service, graph, name)
    pair = snapshots(service.kernel, graph, id)[position : position + 2]
    if len(pair) < 2:
        return {"changes": []}
    new, old = pair
    return {"changes": source_changes(service.kernel, graph, old, new)}


def result_named(service: Service, graph: Graph, name: str, which: ResultName) -> Result:
    id, _ = find(service, graph, name)
    for result in service.kernel.reader.results(id, [which.run_hash]):
        if (result.blob.digest, result.run_id) == (which.content_hash, which.run_id):
            return result
    raise NotFound(f"{id} has no such result", "It may have been removed by `barca gc`.")


def preview(service: Service, graph: Graph, name: str, which: ResultName) -> Document:
    """Of that result, or else of the one that `get` would serve."""
    if not which.run_hash:
        if not (served := detail(service, graph, name, 1).get("last_materialization")):
            return {"shape": "none"}
        which = ResultName._make(served[field] for field in ResultName._fields)
    result = result_named(service, graph, name, which)
    found = previews.preview(service.kernel, graph, graph.nodes.get(result.node), result)
    return {**found, "result": materialization(result)}
